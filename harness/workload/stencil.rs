//! `stencil`: one damped Jacobi sweep with five points, from one `f32` grid into another. Rows wrap
//! round, and the input has a boundary row at each end. The check is exact.

use super::values::Element;
use super::{Benchmark, Started};
use crate::placement::Piece;
use oversub_model::Case;
use oversub_runtime::cuda::{Block, Context, Patterns, Result};
use rayon::prelude::*;

const INPUT: usize = 0;
const OUTPUT: usize = 1;
const WIDTH: usize = 1024;
const ROW_BYTES: u64 = (WIDTH * size_of::<f32>()) as u64;
/// Rows that are checked together, from one copy of their inputs that stays in a core's cache.
const CHECKED_ROWS: usize = 16;

pub(super) fn start(context: &Context, _: Case) -> Started<'_> {
    Ok(Box::new(Stencil { context, kernels: context.patterns()? }))
}

struct Stencil<'a> {
    context: &'a Context,
    kernels: &'a Patterns,
}

impl Benchmark for Stencil<'_> {
    fn launch(&self, buffers: &[Block], Piece { count, at, .. }: Piece) -> Result<()> {
        let rows = |grid: usize, count| buffers[grid].range(at * ROW_BYTES, count * ROW_BYTES);
        let (input, output) = (rows(INPUT, count + 2)?, rows(OUTPUT, count)?);
        self.kernels.stencil(&self.context.blas.stream, input, output)
    }

    fn check(&mut self, buffers: &mut [Block], _: u32) -> Result<Option<String>> {
        Ok(wrong_point(bytemuck::cast_slice(buffers[OUTPUT].host()?)))
    }
}

/// The weights are powers of two, so a fused multiply-add rounds as this does.
fn relax_row(input: &[f32]) -> [f32; WIDTH] {
    let [north, centre, south] = [0, 1, 2].map(|row| &input[row * WIDTH..][..WIDTH]);
    std::array::from_fn(|x| {
        let (west, east) = (centre[(x + WIDTH - 1) % WIDTH], centre[(x + 1) % WIDTH]);
        0.5 * centre[x] + 0.125 * ((north[x] + south[x]) + (west + east))
    })
}

fn wrong_point(output: &[f32]) -> Option<String> {
    output.par_chunks(CHECKED_ROWS * WIDTH).enumerate().find_map_first(|(chunk, rows)| {
        let first = chunk * CHECKED_ROWS;
        let places = first * WIDTH..(first + 2) * WIDTH + rows.len();
        let input = Vec::from_iter(places.map(|place| f32::at(INPUT, place as u64)));
        rows.chunks(WIDTH).enumerate().find_map(|(y, got)| {
            let expected = relax_row(&input[y * WIDTH..]);
            let x = (0..WIDTH).find(|&x| got[x] != expected[x])?;
            Some(format!("point {x} of row {} is {}, not {}", first + y, got[x], expected[x]))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_unwritten_or_shifted_point_is_named() {
        let at = |x: usize, y: usize| f32::at(INPUT, (y * WIDTH + x % WIDTH) as u64);
        let point = |place: usize| {
            let (x, y) = (WIDTH + place % WIDTH, 1 + place / WIDTH);
            at(x, y) / 2.0 + ((at(x, y - 1) + at(x, y + 1)) + (at(x - 1, y) + at(x + 1, y))) / 8.0
        };
        let mut output = Vec::from_iter((0..19 * WIDTH).map(point));
        assert_eq!(wrong_point(&output), None);
        assert!(wrong_point(&output[WIDTH..]).unwrap().starts_with("point 0 of row 0 "));
        output[19 * WIDTH - 1] = f32::NAN;
        assert!(wrong_point(&output).unwrap().starts_with("point 1023 of row 18 "));
    }
}
