//! A case's pinned matrices, and the device memory that their tiles pass through.

use super::matrices::Matrices;
use crate::placement::Job;
use oversub_runtime::cuda::{Block, Result, Side};
use oversub_runtime::gemm::pipeline::{Arithmetic, Pipeline, tile_view};
use oversub_runtime::gemm::tiling::{Op, Operand, Schedule};
use oversub_runtime::pinning::pin_quickly;

/// Pinned matrices, and device memory for tiles of them.
pub(super) struct Workspace<'a> {
    pub host: Vec<Block>,
    /// Bytes copied in and out since `scrub`.
    pub moved: (u64, u64),
    /// Bytes a second at which C is copied out while inputs are still to come. `None` is full speed.
    pub pace: Option<f64>,
    job: Job<'a>,
    device: Block,
    pipeline: Pipeline<'a>,
}

impl<'a> Workspace<'a> {
    pub fn new(job: Job<'a>, bytes: u64) -> Result<Self> {
        let context = job.context;
        let device = Block::device(&context.gpu, bytes)?;
        let host = job.allocate(pin_quickly)?;
        Ok(Self { host, moved: (0, 0), pace: None, job, device, pipeline: Pipeline::new(context) })
    }

    pub fn scrub(&mut self) -> Result<()> {
        self.moved = (0, 0);
        self.job.context.blas.stream.poison(self.device.whole())
    }

    pub fn run(&mut self, schedule: &Schedule) -> Result<()> {
        let Job { context, case, .. } = self.job;
        let (host, device) = (Matrices(case, &self.host), &self.device);
        let view = |tile| tile_view(device, tile);
        let (alpha, beta) = case.workload.scalars();
        let arithmetic = Arithmetic { context, workspace: device, dtype: case.dtype, alpha, beta };
        self.pipeline.run(schedule, |op, stream| match op {
            Op::Load(operand, tile) => {
                stream.copy(host.part(operand, tile.part)?, view(tile)?, Side::Device)
            }
            Op::Store(tile) => {
                let (from, to) = (view(tile)?, host.part(Operand::C, tile.part)?);
                match self.pace.filter(|_| tile.part.item + 1 < case.batch) {
                    Some(rate) => context.paced_copy()?.run(stream, from, to, rate),
                    None => stream.copy(to, from, Side::Host),
                }
            }
            _ => arithmetic.queue(op),
        })?;
        let (inward, outward) = schedule.moved();
        self.moved = (self.moved.0 + inward, self.moved.1 + outward);
        Ok(())
    }
}
