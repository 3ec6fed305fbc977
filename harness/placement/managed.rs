//! `managed`, `managed-prefetch` and `managed-advise`, and what all paged placements share.

use super::{Allocated, Job, Launch, Movement, Placement};
use oversub_model::BufferSpec;
use oversub_runtime::cuda::{Advice, Block, Error, Result, Side, View};
use oversub_runtime::pinning::touch_pages;

pub(crate) fn faulted(job: Job<'_>) -> Allocated<'_> {
    Ok(Box::new(Managed::new(job)?))
}

pub(crate) fn prefetched(job: Job<'_>) -> Allocated<'_> {
    let room = job.context.workspace_budget()?;
    Ok(Box::new(Managed { hint: Hint::Prefetch { room }, ..Managed::prefetching(job)? }))
}

pub(crate) fn advised(job: Job<'_>) -> Allocated<'_> {
    Ok(Box::new(Managed { hint: Hint::ReadMostly, ..Managed::new(job)? }))
}

/// What a sample tells the driver. Page faults move the rest.
#[derive(Clone, Copy)]
enum Hint {
    None,
    /// Of at most `room` bytes: more than fits would only push out what came first.
    Prefetch {
        room: u64,
    },
    /// Given and taken back inside each sample. Left on, it would make rewriting the inputs fault
    /// once a page, at a cost that no figure showed.
    ReadMostly,
}

/// Buffers that the driver pages.
pub(crate) struct Managed<'a> {
    job: Job<'a>,
    buffers: Vec<BufferSpec>,
    pub blocks: Vec<Block>,
    hint: Hint,
    /// Why they cannot be prefetched, even between samples.
    no_prefetch: Option<Error>,
}

impl<'a> Managed<'a> {
    /// Managed memory that both sides have touched, since the driver allocates at the first touch.
    pub fn new(job: Job<'a>) -> Result<Self> {
        let (free, room) = (job.context.gpu.free_bytes()?, job.context.workspace_budget()?);
        let blocks = job.allocate(|gpu, bytes| Block::managed(gpu, bytes, job.managed))?;
        Self::of(job, blocks, if job.case.bytes() <= free { free } else { room })
    }

    /// As `new`, for a strategy that cannot do without prefetches.
    pub fn prefetching(job: Job<'a>) -> Result<Self> {
        let managed = Self::new(job)?;
        managed.no_prefetch.clone().map_or(Ok(managed), Err)
    }

    /// The GPU touches up to `on_gpu` bytes of the fresh blocks, and then the CPU all of them.
    pub fn of(job: Job<'a>, blocks: Vec<Block>, on_gpu: u64) -> Result<Self> {
        let mut managed =
            Self { job, buffers: job.case.buffers(), blocks, hint: Hint::None, no_prefetch: None };
        let stream = &job.context.blas.stream;
        let arrive = |(view, _)| stream.prefetch(view, Side::Device);
        let round_trip = managed.leading(on_gpu)?.into_iter().try_for_each(arrive);
        match round_trip.and_then(|()| managed.prefetch_to_host(|_| true)) {
            Err(error) if error.is_unsupported() => managed.no_prefetch = Some(error),
            other => other?,
        }
        managed.blocks.iter_mut().try_for_each(|block| block.host().map(touch_pages))?;
        Ok(managed)
    }

    /// Up to `room` bytes in all: the same leading share of each buffer, which a batch needs first.
    fn leading(&self, room: u64) -> Result<Vec<(View<'_>, &BufferSpec)>> {
        let all = u128::from(self.job.case.bytes());
        let share = |block: &Block| u128::from(block.bytes()) * all.min(room.into()) / all;
        let blocks = self.blocks.iter().zip(&self.buffers).filter(|(block, _)| share(block) > 0);
        blocks.map(|(block, buffer)| Ok((block.range(0, share(block) as u64)?, buffer))).collect()
    }

    fn those(&self, wanted: impl Fn(&BufferSpec) -> bool) -> impl Iterator<Item = &Block> {
        let all = self.blocks.iter().zip(&self.buffers);
        all.filter(move |(_, buffer)| wanted(buffer)).map(|(block, _)| block)
    }

    fn prefetch_to_host(&self, wanted: impl Fn(&BufferSpec) -> bool) -> Result<()> {
        let stream = &self.job.context.blas.stream;
        self.those(wanted).try_for_each(|block| stream.prefetch(block.whole(), Side::Host))
    }

    fn advise_inputs(&self, advice: Advice) -> Result<()> {
        let gpu = &self.job.context.gpu;
        // Advice is not ordered with streams.
        gpu.settle()?;
        self.those(|buffer| !buffer.written).try_for_each(|block| gpu.advise(block, advice))
    }
}

impl Placement for Managed<'_> {
    fn host(&mut self) -> &mut [Block] {
        &mut self.blocks
    }

    /// The CPU's writes would bring the pages to the host too, but the driver takes faults in quick
    /// succession for thrashing, and stalls them. A prefetch makes it forget.
    fn scrub(&mut self) -> Result<()> {
        self.prefetch_to_host(|_| self.no_prefetch.is_none())
    }

    fn load(&mut self) -> Result<()> {
        let stream = &self.job.context.blas.stream;
        match self.hint {
            Hint::None => Ok(()),
            Hint::Prefetch { room } => {
                self.leading(room)?.into_iter().try_for_each(|(view, buffer)| {
                    if !buffer.read {
                        stream.discard(view)?;
                    }
                    stream.prefetch(view, Side::Device)
                })
            }
            Hint::ReadMostly => self.advise_inputs(Advice::ReadMostly),
        }
    }

    fn run(&mut self, workload: &Launch) -> Result<()> {
        workload.whole(&self.blocks)
    }

    fn store(&mut self) -> Result<()> {
        match self.hint {
            Hint::None => Ok(()),
            Hint::Prefetch { .. } => self.prefetch_to_host(|buffer| buffer.written),
            Hint::ReadMostly => self.advise_inputs(Advice::NotReadMostly),
        }
    }

    fn movement(&self) -> Movement {
        match self.hint {
            Hint::Prefetch { room } if room >= self.job.case.bytes() => Movement::Staged,
            _ => Movement::OnDemand,
        }
    }

    fn detail(&self) -> String {
        let is_unusual = self.job.context.gpu.device.has_concurrent_managed;
        let refusal = self.no_prefetch.as_ref().filter(|_| is_unusual);
        refusal.map_or_else(String::new, |why| format!("{why}, so small cases may time its stalls"))
    }
}
