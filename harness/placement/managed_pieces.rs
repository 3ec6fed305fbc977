//! `managed-tiled`, for a workload with no tiling of its own: the plan of `offload`, with prefetches
//! for its copies. Every chunk is sent back to the host, or the driver would evict the resident part.

use super::managed::Managed;
use super::pieces::{Layout, Pipeline};
use super::{Allocated, Job, Launch, Movement, Piece, Placement};
use oversub_model::BufferSpec;
use oversub_runtime::cuda::{Block, Result, Side, Stream};

pub(crate) fn start(job: Job<'_>) -> Allocated<'_> {
    let layout = Layout::plan(job, job.context.workspace_budget()?, true)?;
    let (managed, pipeline) = (Managed::prefetching(job)?, Pipeline::new(job.context, layout)?);
    let (stream, buffers) = (&job.context.blas.stream, job.case.buffers());
    Ok(Box::new(Prefetched { stream, buffers, managed, pipeline }))
}

struct Prefetched<'a> {
    stream: &'a Stream,
    buffers: Vec<BufferSpec>,
    managed: Managed<'a>,
    pipeline: Pipeline<'a>,
}

impl Prefetched<'_> {
    fn blocks(&self) -> impl Iterator<Item = (&BufferSpec, &Block)> {
        self.buffers.iter().zip(&self.managed.blocks)
    }

    fn prefetch(&self, stream: &Stream, piece: Piece, to: Side) -> Result<()> {
        for (buffer, block) in self.blocks().filter(|(each, _)| each.divided && piece.count > 0) {
            let unit = buffer.share(self.pipeline.layout.units);
            // A halo is also the start of the next piece, so it stays.
            let bytes = piece.count * unit + if to == Side::Device { buffer.halo } else { 0 };
            stream.prefetch(block.range(piece.first * unit, bytes)?, to)?;
        }
        Ok(())
    }
}

impl Placement for Prefetched<'_> {
    fn host(&mut self) -> &mut [Block] {
        self.managed.host()
    }

    fn scrub(&mut self) -> Result<()> {
        self.managed.scrub()
    }

    fn load(&mut self) -> Result<()> {
        for (_, block) in self.blocks().filter(|(buffer, _)| !buffer.divided) {
            self.stream.prefetch(block.whole(), Side::Device)?;
        }
        self.prefetch(self.stream, Piece::in_place(0, self.pipeline.layout.resident), Side::Device)
    }

    fn run(&mut self, workload: &Launch) -> Result<()> {
        self.pipeline.run(
            true,
            |stream, chunk, to| self.prefetch(stream, chunk, to),
            |Piece { first, count, .. }| {
                (workload.piece)(&self.managed.blocks, Piece::in_place(first, count))
            },
        )
    }

    fn store(&mut self) -> Result<()> {
        let mut written = self.blocks().filter(|(buffer, _)| buffer.written);
        written.try_for_each(|(_, block)| self.stream.prefetch(block.whole(), Side::Host))
    }

    fn movement(&self) -> Movement {
        Movement::Staged
    }

    fn detail(&self) -> String {
        self.pipeline.layout.to_string()
    }
}
