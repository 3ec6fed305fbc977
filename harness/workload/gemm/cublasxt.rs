//! `cublasxt` and `cublasxt-default`: NVIDIA's own tiling, on the same host memory as `streamed`.

use super::matrices::Matrices;
use crate::placement::{Allocated, Job, Launch, Movement, Placement};
use oversub_model::Shape;
use oversub_runtime::cuda::{Block, Error, Result, Xt};
use oversub_runtime::pinning::pin_quickly;

/// A GEMM longer than this many seconds gets the shorter search.
pub(super) const LONG_GEMM: f64 = 5.0;

struct CublasXt<'a> {
    job: Job<'a>,
    /// Block sizes to try. `None` is the library's default.
    blocks: Vec<Option<u64>>,
    /// Absent only while one handle is replaced by the next.
    xt: Option<Xt>,
    host: Vec<Block>,
}

pub(crate) fn default_block(job: Job<'_>) -> Allocated<'_> {
    start(job, vec![None])
}

pub(crate) fn best_block(job: Job<'_>) -> Allocated<'_> {
    // It keeps two sets of three tiles.
    let largest = (job.context.workspace_budget()? / 6 / job.case.dtype.bytes()).isqrt();
    let is_long = job.case.flops() / job.rates.flops > LONG_GEMM;
    start(job, blocks_to_try(job.case.shape, largest, is_long).into_iter().map(Some).collect())
}

fn start(job: Job<'_>, blocks: Vec<Option<u64>>) -> Allocated<'_> {
    super::require_gemm(job.case)?;
    let xt = Some(Xt::new(&job.context.blas, blocks[0])?);
    Ok(Box::new(CublasXt { job, blocks, xt, host: job.allocate(pin_quickly)? }))
}

pub(super) fn most_blocks(is_long: bool) -> usize {
    if is_long { 3 } else { 6 }
}

/// Powers of two near the size that suits the shape and the memory, and sizes that split it evenly.
fn blocks_to_try(shape: Shape, largest: u64, is_long: bool) -> Vec<u64> {
    let side = shape.m.max(shape.n);
    let largest = largest.min(side).clamp(1, 32768);
    let even =
        |limit: u64| side.div_ceil(side.div_ceil(limit.max(1))).next_multiple_of(128).min(largest);
    let power = 1 << largest.min(16384).ilog2();
    let mut blocks = vec![power, even(power), even(largest), power / 2, even(power / 2), power / 4];
    blocks.truncate(most_blocks(is_long));
    blocks.retain(|&block| block >= largest.min(256));
    blocks.sort_unstable();
    blocks.dedup();
    if blocks.is_empty() { vec![largest] } else { blocks }
}

impl Placement for CublasXt<'_> {
    fn host(&mut self) -> &mut [Block] {
        &mut self.host
    }

    fn run(&mut self, _: &Launch) -> Result<()> {
        let xt = self.xt.as_ref().ok_or(Error::Misuse("cuBLASXt has no handle"))?;
        let matrices = Matrices(self.job.case, &self.host);
        (0..self.job.case.batch).try_for_each(|item| xt.gemm(matrices.gemm(item)?))
    }

    fn movement(&self) -> Movement {
        Movement::EveryTime
    }

    fn variants(&self) -> usize {
        self.blocks.len()
    }

    fn choose(&mut self, variant: usize) -> Result<()> {
        // The old handle's tiles must go before the new one's come.
        self.xt = None;
        self.xt = Some(Xt::new(&self.job.context.blas, self.blocks[variant])?);
        Ok(())
    }

    fn detail(&self) -> String {
        let block = self.xt.as_ref().and_then(|xt| xt.block().ok());
        let block = block.map_or("unknown".to_owned(), |side| side.to_string());
        let tried: Vec<_> = self.blocks.iter().flatten().map(u64::to_string).collect();
        let choice = match tried.is_empty() {
            true => "the default".to_owned(),
            false => format!("the best of {}", tried.join(" ")),
        };
        format!("block {block} ({choice}); {} memory", self.host[0].kind())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_spans_powers_of_two_and_even_splits_that_fit() {
        assert_eq!(blocks_to_try(Shape::square(86016), 59000, true), [14336, 16384, 28672]);
        assert_eq!(
            blocks_to_try(Shape::square(19840), 12953, false),
            [2048, 3968, 4096, 6656, 8192, 9984]
        );
        assert_eq!(blocks_to_try(Shape::square(1), 100, false), [1]);
    }
}
