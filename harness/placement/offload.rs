//! `offload`: what fits stays on the device, and only the excess is copied on each pass.

use super::pieces::{Layout, Pipeline};
use super::{Allocated, Job, Launch, Movement, Piece, Placement};
use oversub_model::BufferSpec;
use oversub_runtime::cuda::{Block, Result, Side, Stream};
use oversub_runtime::pinning::pin_quickly;
use std::cell::Cell;

pub(crate) fn start(job: Job<'_>) -> Allocated<'_> {
    offload(job, true)
}

/// `streamed`, for a workload with no tiling of its own: nothing that can be divided stays.
pub(crate) fn everything(job: Job<'_>) -> Allocated<'_> {
    offload(job, false)
}

fn offload(job: Job<'_>, keeps: bool) -> Allocated<'_> {
    let (context, buffers) = (job.context, job.case.buffers());
    let (layout, device) = job.fill_device(|room| {
        let rounding = buffers.len() as u64 * room.page;
        let layout = Layout::plan(job, room.bytes.saturating_sub(rounding), keeps)?;
        let held = |buffer: &BufferSpec| match buffer.divided {
            true => buffer.share(layout.units) * layout.held(),
            false => buffer.bytes,
        };
        let blocks = buffers.iter().map(|buffer| Block::device(&context.gpu, held(buffer)));
        Ok((layout, blocks.collect::<Result<_>>()?))
    })?;
    let (host, pipeline) = (job.allocate(pin_quickly)?, Pipeline::new(context, layout)?);
    let stream = &context.blas.stream;
    Ok(Box::new(Offload { stream, buffers, device, host, pipeline, moved: Cell::default() }))
}

struct Offload<'a> {
    stream: &'a Stream,
    buffers: Vec<BufferSpec>,
    /// A divided buffer's block holds its resident units, then its slots.
    device: Vec<Block>,
    host: Vec<Block>,
    pipeline: Pipeline<'a>,
    moved: Cell<(u64, u64)>,
}

impl Offload<'_> {
    /// Copies `piece` of each divided buffer that goes that way, and the others if `undivided`.
    fn copy(&self, stream: &Stream, piece: Piece, undivided: bool, to: Side) -> Result<()> {
        for ((buffer, host), device) in self.buffers.iter().zip(&self.host).zip(&self.device) {
            let unit = buffer.share(self.pipeline.layout.units);
            let (on_host, on_device, bytes) = match buffer.divided {
                true if piece.count == 0 => continue,
                true => (piece.first * unit, piece.at * unit, piece.count * unit + buffer.halo),
                false => (0, 0, if undivided { buffer.bytes } else { 0 }),
            };
            let (inward, outward) = self.moved.get();
            match to {
                Side::Device if buffer.read => self.moved.set((inward + bytes, outward)),
                Side::Host if buffer.written => self.moved.set((inward, outward + bytes)),
                _ => continue,
            }
            if bytes > 0 {
                stream.copy(host.range(on_host, bytes)?, device.range(on_device, bytes)?, to)?;
            }
        }
        Ok(())
    }

    fn copy_resident(&self, to: Side) -> Result<()> {
        self.copy(self.stream, Piece::in_place(0, self.pipeline.layout.resident), true, to)
    }
}

impl Placement for Offload<'_> {
    fn host(&mut self) -> &mut [Block] {
        &mut self.host
    }

    fn scrub(&mut self) -> Result<()> {
        self.moved.take();
        self.device.iter().try_for_each(|block| self.stream.poison(block.whole()))
    }

    fn load(&mut self) -> Result<()> {
        self.copy_resident(Side::Device)
    }

    fn run(&mut self, workload: &Launch) -> Result<()> {
        self.pipeline.run(
            self.buffers.iter().any(|buffer| buffer.divided && buffer.written),
            |stream, chunk, to| self.copy(stream, chunk, false, to),
            |piece| (workload.piece)(&self.device, piece),
        )
    }

    fn store(&mut self) -> Result<()> {
        self.copy_resident(Side::Host)
    }

    fn movement(&self) -> Movement {
        Movement::Staged
    }

    fn moved(&self) -> Option<(u64, u64)> {
        Some(self.moved.get())
    }

    fn detail(&self) -> String {
        format!("{}; {} memory", self.pipeline.layout, self.host[0].kind())
    }
}
