//! GEMM, and the strategies that cut it into tiles.

pub(crate) mod cublasxt;
pub(crate) mod evict;
pub(crate) mod managed_tiled;
mod matrices;
mod reference;
pub(crate) mod streamed;
mod workspace;

pub(super) use reference::{Reference, tolerance};

use super::{Benchmark, Started};
use crate::placement::Piece;
use matrices::Matrices;
use oversub_model::{Case, Strategy};
use oversub_runtime::cuda::{Block, Context, Error, Result};
use oversub_runtime::gemm::tiling::Operand;

pub(super) fn start(context: &Context, case: Case) -> Started<'_> {
    Ok(Box::new(Multiply { context, case }))
}

struct Multiply<'a> {
    context: &'a Context,
    case: Case,
}

impl Benchmark for Multiply<'_> {
    fn launch(&self, buffers: &[Block], Piece { count, at, .. }: Piece) -> Result<()> {
        let (matrices, blas) = (Matrices(self.case, buffers), &self.context.blas);
        if self.case.batch > 1 {
            (at..at + count).try_for_each(|item| blas.gemm(matrices.gemm(item)?))
        } else {
            blas.gemm(matrices.columns(at, count)?)
        }
    }

    fn check(&mut self, buffers: &mut [Block], passes: u32) -> Result<Option<String>> {
        let c = buffers[Operand::C as usize].host()?;
        Ok(Reference::shared(self.case).check(c, passes).err())
    }
}

fn require_gemm(case: Case) -> Result<()> {
    match case.workload.is_steady() {
        true => Err(Error::Unsupported("this strategy runs only GEMM")),
        false => Ok(()),
    }
}

/// The most that `Placement::variants` can be, for a case that takes `seconds`.
pub(crate) fn most_variants(case: Case, seconds: f64) -> usize {
    match case.strategy {
        Strategy::CublasXt => cublasxt::most_blocks(seconds > cublasxt::LONG_GEMM),
        Strategy::Streamed if case.batch > 1 => 2,
        _ => 1,
    }
}
