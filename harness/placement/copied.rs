//! `device`, `pinned`, `registered` and `pool`: whole inputs copied in, and outputs copied back.

use super::{Allocated, Job, Launch, Movement, Placement};
use oversub_model::{BufferSpec, Bytes};
use oversub_runtime::cuda::{Block, Gpu, Result, Side, Stream};
use oversub_runtime::pinning::{touch_pages, touched};
use std::sync::Arc;

type Allocate = fn(&Arc<Gpu>, u64) -> Result<Block>;

pub(crate) fn device(job: Job<'_>) -> Allocated<'_> {
    copied(job, Block::device, |gpu, bytes| touched(Block::pageable(gpu, bytes)?))
}

pub(crate) fn pinned(job: Job<'_>) -> Allocated<'_> {
    copied(job, Block::device, |gpu, bytes| touched(Block::pinned(gpu, bytes)?))
}

pub(crate) fn registered(job: Job<'_>) -> Allocated<'_> {
    copied(job, Block::device, |gpu, bytes| Block::registered(gpu, bytes, touch_pages))
}

pub(crate) fn pool(job: Job<'_>) -> Allocated<'_> {
    copied(job, Block::pool, |gpu, bytes| touched(Block::pinned(gpu, bytes)?))
}

fn copied(job: Job<'_>, on_device: Allocate, on_host: Allocate) -> Allocated<'_> {
    // The device comes first: running out there is quick, and pinning is slow.
    let (device, host) = (job.allocate(on_device)?, job.allocate(on_host)?);
    Ok(Box::new(Copied::new(job, device, host)))
}

pub(super) struct Copied<'a> {
    stream: &'a Stream,
    buffers: Vec<BufferSpec>,
    device: Vec<Block>,
    host: Vec<Block>,
}

impl<'a> Copied<'a> {
    pub fn new(job: Job<'a>, device: Vec<Block>, host: Vec<Block>) -> Self {
        Self { stream: &job.context.blas.stream, buffers: job.case.buffers(), device, host }
    }

    /// The host and device blocks of each buffer that goes that way.
    fn going(&self, to: Side) -> impl Iterator<Item = (&Block, &Block)> {
        let goes =
            move |spec: &BufferSpec| if to == Side::Device { spec.read } else { spec.written };
        let pairs = self.host.iter().zip(&self.device);
        pairs.zip(&self.buffers).filter(move |(_, spec)| goes(spec)).map(|(pair, _)| pair)
    }

    fn copy(&self, to: Side) -> Result<()> {
        self.going(to)
            .try_for_each(|(host, device)| self.stream.copy(host.whole(), device.whole(), to))
    }
}

impl Placement for Copied<'_> {
    fn host(&mut self) -> &mut [Block] {
        &mut self.host
    }

    fn scrub(&mut self) -> Result<()> {
        self.device.iter().try_for_each(|block| self.stream.poison(block.whole()))
    }

    fn load(&mut self) -> Result<()> {
        self.copy(Side::Device)
    }

    fn run(&mut self, workload: &Launch) -> Result<()> {
        workload.whole(&self.device)
    }

    fn store(&mut self) -> Result<()> {
        self.copy(Side::Host)
    }

    fn movement(&self) -> Movement {
        Movement::Staged
    }

    fn moved(&self) -> Option<(u64, u64)> {
        let bytes = |to| self.going(to).map(|(host, _)| host.bytes()).sum();
        Some((bytes(Side::Device), bytes(Side::Host)))
    }

    fn detail(&self) -> String {
        match self.device.iter().map(Block::spilled_bytes).sum() {
            0 => String::new(),
            bytes => format!("{} on the host", Bytes(bytes)),
        }
    }
}
