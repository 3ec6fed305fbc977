//! `scan`, `update` and `gather`, on rows of random 64-bit words. Their checks are exact.

use super::{Benchmark, Started, values};
use crate::placement::Piece;
use oversub_model::{Case, Dtype, ROW_BYTES, ROWS_PER_DRAW};
use oversub_runtime::cuda::{Block, Context, Patterns, Result, Rows};
use rayon::prelude::*;

const DATA: usize = 0;
const SUMS: usize = 1;
const WORDS_IN_ROW: u64 = ROW_BYTES / 8;

pub(super) fn scan(context: &Context, case: Case) -> Started<'_> {
    start(context, case, Access::Scan)
}

pub(super) fn update(context: &Context, case: Case) -> Started<'_> {
    start(context, case, Access::Update)
}

pub(super) fn gather(context: &Context, case: Case) -> Started<'_> {
    start(context, case, Access::Gather)
}

fn start(context: &Context, case: Case, access: Access) -> Started<'_> {
    let (kernels, rows) = (context.patterns()?, case.units());
    Ok(Box::new(Pattern { context, kernels, access, rows, checksum: None }))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Scan,
    Update,
    Gather,
}

struct Pattern<'a> {
    context: &'a Context,
    kernels: &'a Patterns,
    access: Access,
    rows: u64,
    /// Made at the first check, so that a case that cannot allocate does not wait for it.
    checksum: Option<u64>,
}

impl Benchmark for Pattern<'_> {
    fn launch(&self, buffers: &[Block], Piece { first, count, at }: Piece) -> Result<()> {
        let rows = Rows { view: buffers[DATA].range(at * ROW_BYTES, count * ROW_BYTES)?, first };
        let (kernels, stream) = (self.kernels, &self.context.blas.stream);
        match self.access {
            Access::Update => kernels.update(stream, rows),
            Access::Gather => {
                kernels.gather(stream, rows, buffers[SUMS].whole(), self.rows, draws(self.rows))
            }
            Access::Scan => kernels.scan(stream, rows, buffers[SUMS].whole()),
        }
    }

    fn fill(&self, _: usize, bytes: &mut [u8], _: Dtype) {
        values::in_chunks(bytemuck::cast_slice_mut(bytes), |start, words: &mut [u64]| {
            (start as u64..).zip(words).for_each(|(index, word)| *word = mix(index));
        });
    }

    fn check(&mut self, buffers: &mut [Block], passes: u32) -> Result<Option<String>> {
        if self.access == Access::Update {
            return Ok(wrong_update(bytemuck::cast_slice(buffers[DATA].host()?), passes.into()));
        }
        let expected = *self.checksum.get_or_insert_with(|| checksum(self.access, self.rows));
        let sums: &[u64] = bytemuck::cast_slice(buffers[SUMS].host()?);
        let got = sums[..self.kernels.sums()].iter().copied().fold(0, u64::wrapping_add);
        Ok((got != expected).then(|| format!("the checksum is {got:#x}, not {expected:#x}")))
    }
}

fn draws(rows: u64) -> u64 {
    rows.div_ceil(ROWS_PER_DRAW)
}

/// Word `index` of the data, and the source of draw `index`. It is `mix` of `patterns.cu`.
fn mix(index: u64) -> u64 {
    let x = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// Word i counts 2i + 1 times, so that the right words in the wrong place give another sum.
fn checksum(access: Access, rows: u64) -> u64 {
    let is_gather = access == Access::Gather;
    let of_read = |read: u64| {
        let drawn = || ((u128::from(mix(read)) * u128::from(rows)) >> 64) as u64;
        let first = WORDS_IN_ROW * if is_gather { drawn() } else { read };
        let terms = (first..first + WORDS_IN_ROW).map(|i| mix(i).wrapping_mul(2 * i + 1));
        terms.fold(0, u64::wrapping_add)
    };
    let reads = if is_gather { draws(rows) } else { rows };
    (0..reads).into_par_iter().map(of_read).reduce(|| 0, u64::wrapping_add)
}

/// Each pass adds 1 to every word.
fn wrong_update(words: &[u64], passes: u64) -> Option<String> {
    let length = values::CHUNK_BYTES / 8;
    words.par_chunks(length).enumerate().find_map_first(|(chunk, words)| {
        ((chunk * length) as u64..).zip(words).find_map(|(index, &word)| {
            let expected = mix(index).wrapping_add(passes);
            (word != expected).then(|| format!("word {index} is {word:#x}, not {expected:#x}"))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missed_doubled_or_misplaced_row_changes_the_checksum() {
        // The sum that a kernel gives when place i holds row `order[i]`.
        let scanned = |order: &[u64]| {
            let words = order.iter().flat_map(|row| (0..64).map(move |j| mix(row * 64 + j)));
            words
                .zip(0..)
                .fold(0u64, |sum, (word, i)| sum.wrapping_add(word.wrapping_mul(2 * i + 1)))
        };
        assert_eq!(scanned(&[0, 1, 2, 3]), checksum(Access::Scan, 4));
        for wrong in [&[0, 1, 2][..], &[0, 1, 1, 3], &[0, 2, 1, 3]] {
            assert_ne!(scanned(wrong), checksum(Access::Scan, 4), "{wrong:?}");
        }
    }

    #[test]
    fn a_word_updated_too_seldom_or_too_often_is_named() {
        let mut words: Vec<u64> = (0..200_000).map(|index| mix(index).wrapping_add(3)).collect();
        assert_eq!(wrong_update(&words, 3), None);
        assert!(wrong_update(&words, 4).unwrap().starts_with("word 0 "));
        words[199_999] += 1;
        assert!(wrong_update(&words, 3).unwrap().starts_with("word 199999 "));
    }
}
