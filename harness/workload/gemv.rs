//! `gemv`: Y = W X, for large weights W and a few columns X. W is stored row after row, as a
//! language model keeps it.

use super::values::{Element, for_dtype};
use super::{Benchmark, Started, gemm};
use crate::placement::Piece;
use oversub_model::{Case, Dtype, Shape};
use oversub_runtime::cuda::{Block, Context, Error, Gemm, Result};
use rayon::prelude::*;

const W: usize = 0;
const X: usize = 1;
const Y: usize = 2;
/// The most weights in one call. From 2^31, cuBLAS 13 leaves its GEMV kernels for a GEMM kernel that
/// is five times slower on one column.
const MOST_WEIGHTS: u64 = 1 << 30;
/// With one column, calls of this size get a kernel that reads over the link 8% faster.
const MOST_WEIGHTS_FOR_ONE: u64 = 1 << 27;
/// Rows of Y that are summed together, so that each of its columns is read in order.
const CHECKED_ROWS: usize = 1024;

pub(super) fn start(context: &Context, case: Case) -> Started<'_> {
    if case.batch > 1 {
        return Err(Error::Unsupported("gemv takes more columns, not a batch"));
    }
    let gemv = Gemv { context, case, reference: None };
    match gemv.load_kernels() {
        Err(error) if !error.is_out_of_memory() => Err(error),
        _ => Ok(Box::new(gemv)),
    }
}

struct Gemv<'a> {
    context: &'a Context,
    case: Case,
    /// Made at the first check, so that a case that cannot allocate does not wait for it.
    reference: Option<Reference>,
}

impl Gemv<'_> {
    /// cuBLAS loads a kernel into device memory at its first use, which must come before a case
    /// that fills the device.
    fn load_kernels(&self) -> Result<()> {
        let Self { context, case, .. } = *self;
        let budget = context.workspace_budget()?;
        let m = case.shape.m / case.bytes().div_ceil(budget.max(1));
        if m == 0 || m == case.shape.m {
            return Ok(());
        }
        let case = Case { shape: Shape { m, ..case.shape }, ..case };
        let blocks = case.buffers().into_iter().map(|each| Block::device(&context.gpu, each.bytes));
        let blocks = blocks.collect::<Result<Vec<_>>>()?;
        Self { context, case, reference: None }.launch(&blocks, Piece::in_place(0, m))
    }
}

impl Benchmark for Gemv<'_> {
    fn launch(&self, buffers: &[Block], piece: Piece) -> Result<()> {
        let Case { dtype, shape: Shape { m, n, k }, .. } = self.case;
        let (element, row) = (dtype.bytes(), k * dtype.bytes());
        let most = if n == 1 { MOST_WEIGHTS_FOR_ONE } else { MOST_WEIGHTS };
        piece.split(most / k).try_for_each(|Piece { first, count, at }| {
            let a = buffers[W].view(at * row, row, count, row)?;
            let b = buffers[X].view(0, row, n, row)?;
            let c = buffers[Y].view(first * element, count * element, n, m * element)?;
            let gemm = Gemm { dtype, wide: false, alpha: 1.0, beta: 0.0, a, b, c };
            self.context.blas.gemm_transposing_a(gemm)
        })
    }

    fn check(&mut self, buffers: &mut [Block], _: u32) -> Result<Option<String>> {
        let (case, y) = (self.case, buffers[Y].host()?);
        let reference =
            self.reference.get_or_insert_with(|| for_dtype!(case.dtype, reference(case.shape)));
        Ok(for_dtype!(case.dtype, wrong_row(case, reference, y)))
    }
}

/// Host memory that the check takes.
pub(super) fn check_bytes(Shape { m, k, .. }: Shape) -> u64 {
    m.saturating_add(2 * k).saturating_mul(8)
}

/// A weighted sum of each row of Y, made in `f64` for the price of one column.
struct Reference {
    sums: Vec<f64>,
    /// The size of a typical sum, with which its rounding errors grow.
    scale: f64,
}

/// Each column has its own, so that two in each other's places show.
fn weight(column: u64, columns: u64) -> f64 {
    1.0 + column as f64 / columns as f64
}

fn reference<T: Element>(Shape { m, n, k }: Shape) -> Reference {
    let row_of_x = |p: u64| {
        let terms = (0..n).map(|j| weight(j, n) * T::at(X, j * k + p).into());
        terms.fold((0.0, 0.0), |(sum, squares), term| (sum + term, squares + term * term))
    };
    let (x, squares): (Vec<f64>, Vec<f64>) = (0..k).into_par_iter().map(row_of_x).unzip();
    let dot = |i: u64| (i * k..).zip(&x).map(|(index, x)| x * T::at(W, index).into()).sum::<f64>();
    // The mean square of a value in W is a third.
    let scale = (squares.iter().sum::<f64>() / 3.0).sqrt();
    Reference { sums: (0..m).into_par_iter().map(dot).collect(), scale }
}

fn wrong_row<T: Element>(case: Case, reference: &Reference, y: &[u8]) -> Option<String> {
    let (Shape { m, n, k }, y) = (case.shape, bytemuck::cast_slice::<u8, T>(y));
    let relative = 2.0 * gemm::tolerance(case.dtype, k);
    reference.sums.par_chunks(CHECKED_ROWS).enumerate().find_map_first(|(chunk, expected)| {
        let (first, mut sums) = (chunk * CHECKED_ROWS, vec![0.0; expected.len()]);
        for (j, column) in (0..).zip(y.chunks(m as usize)) {
            for (sum, &element) in sums.iter_mut().zip(&column[first..]) {
                *sum += weight(j, n) * element.into();
            }
        }
        (first..).zip(sums).zip(expected).find_map(|((row, got), expected)| {
            let allowed = relative * (reference.scale + expected.abs());
            let is_right = (got - expected).abs() <= allowed;
            (!is_right).then(|| {
                format!("row {row} of Y sums to {got:.6e}, not {expected:.6e} within {allowed:.1e}")
            })
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use oversub_model::Strategy;

    #[test]
    fn any_wrong_unwritten_or_misplaced_part_of_y_is_caught() {
        let (m, n, k) = (37, 3, 29);
        let case = Case::new(Strategy::Device, Dtype::F32, Shape::new(m, n, k));
        let dot = |i, j| (0..k).map(|p| f32::at(W, i * k + p) * f32::at(X, j * k + p)).sum();
        let right: Vec<f32> = (0..m * n).map(|index| dot(index % m, index / m)).collect();
        let reference = reference::<f32>(case.shape);
        let is_caught = |spoil: &dyn Fn(&mut [f32])| {
            let mut y = right.clone();
            spoil(&mut y);
            wrong_row::<f32>(case, &reference, bytemuck::cast_slice(&y)).is_some()
        };
        assert!(!is_caught(&|_| {}));
        assert!(is_caught(&|y| y.rotate_left(m as usize)));
        for index in 0..right.len() {
            assert!(is_caught(&|y| y[index] = f32::NAN) && is_caught(&|y| y[index] += 0.01));
        }
    }
}
