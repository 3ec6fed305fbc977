//! Running a schedule on three streams.

use super::{Bench, Job, Matrices};
use crate::cuda::{Block, Error, Event, Result, Side, Stream, View};
use crate::tiling::{self, Lane, Op, Operand, Problem, Schedule, Tile, Tiling};

pub(super) fn plan(bench: &Bench, problem: &Problem, job: &Job) -> Result<Tiling> {
    tiling::plan(problem, bench.workspace_budget()?, &job.speeds)
        .ok_or(Error::OutOfMemory { call: "the tile planner", bytes: job.case.bytes() })
}

pub(super) struct Pipeline<'a> {
    bench: &'a Bench,
    spare_events: Vec<Event>,
}

impl<'a> Pipeline<'a> {
    pub fn new(bench: &'a Bench) -> Self {
        Self { bench, spare_events: Vec::new() }
    }

    /// Has `queue` put each op on its stream, between the waits that the schedule asks for.
    pub fn run(
        &mut self,
        schedule: &Schedule,
        queue: impl Fn(Op, &Stream) -> Result<()>,
    ) -> Result<()> {
        // A schedule knows nothing of the work before it.
        self.bench.gpu.settle()?;
        let mut ended: Vec<Option<Event>> = Vec::with_capacity(schedule.steps.len());
        for (index, step) in schedule.steps.iter().enumerate() {
            let stream = match step.op.lane() {
                Lane::In => &self.bench.inward,
                Lane::Compute => &self.bench.blas.stream,
                Lane::Out => &self.bench.outward,
            };
            for earlier in step.after.into_iter().flatten() {
                stream.wait_for(ended[earlier].as_ref().ok_or(Error::Misuse("a lost event"))?)?;
                // A wait is for the event as it was recorded then, so it can be recorded again.
                if schedule.steps[earlier].last_waiter == Some(index) {
                    self.spare_events.extend(ended[earlier].take());
                }
            }
            queue(step.op, stream)?;
            ended.push(step.last_waiter.map(|_| self.record(stream)).transpose()?);
        }
        Ok(())
    }

    fn record(&mut self, stream: &Stream) -> Result<Event> {
        let event = self.spare_events.pop().map_or_else(|| Event::new(&self.bench.gpu), Ok)?;
        stream.record(&event)?;
        Ok(event)
    }
}

/// Pinned matrices, and device memory for tiles of them.
pub(super) struct Workspace<'a> {
    pub host: Matrices,
    /// Bytes copied in and out since `scrub`.
    pub moved: (u64, u64),
    /// Bytes a second at which C goes home while inputs are still to come. `None` is full speed.
    pub pace: Option<f64>,
    job: Job,
    device: Block,
    pipeline: Pipeline<'a>,
}

impl<'a> Workspace<'a> {
    pub fn new(bench: &'a Bench, job: Job, bytes: u64) -> Result<Self> {
        let device = Block::device(&bench.gpu, bytes)?;
        let host = Matrices::pinned_quickly(job.case, &bench.gpu)?;
        Ok(Self { host, moved: (0, 0), pace: None, job, device, pipeline: Pipeline::new(bench) })
    }

    pub fn scrub(&mut self) -> Result<()> {
        self.moved = (0, 0);
        self.pipeline.bench.blas.stream.poison(self.device.whole())
    }

    pub fn run(&mut self, schedule: &Schedule) -> Result<()> {
        let (bench, job, host, device) = (self.pipeline.bench, &self.job, &self.host, &self.device);
        let view = |tile| tile_view(device, tile);
        self.pipeline.run(schedule, |op, stream| match op {
            Op::Load(operand, tile) => {
                stream.copy(host.part(operand, tile.part)?, view(tile)?, Side::Device)
            }
            Op::Store(tile) => {
                let (from, to) = (view(tile)?, host.part(Operand::C, tile.part)?);
                match self.pace.filter(|_| tile.part.item + 1 < job.case.batch) {
                    Some(rate) => bench.paced_copy()?.run(stream, from, to, rate),
                    None => stream.copy(to, from, Side::Host),
                }
            }
            Op::Multiply { a, b, c } => {
                let mut gemm = job.chunk(a.part.column, [view(a)?, view(b)?, view(c)?]);
                gemm.wide = c.element != a.element;
                if gemm.wide && a.part.column == 0 {
                    // The old C is added when the sum is narrowed.
                    gemm.beta = 0.0;
                }
                bench.blas.gemm(gemm)
            }
            Op::Narrow { sum, c } => {
                let beta = job.workload.scalars().1;
                bench.narrow(job.case.dtype)?.run(stream, view(sum)?, view(c)?, beta)
            }
        })?;
        let (inward, outward) = schedule.moved();
        self.moved = (self.moved.0 + inward, self.moved.1 + outward);
        Ok(())
    }
}

fn tile_view(device: &Block, tile: Tile) -> Result<View<'_>> {
    let width = tile.part.rows * tile.element;
    device.view(tile.offset, width, tile.part.columns, width)
}
