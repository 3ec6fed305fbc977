//! `zero-copy`: the kernel reads and writes mapped pinned memory over the link.

use super::{Allocated, Job, Launch, Movement, Placement};
use oversub_runtime::cuda::{Block, Result};
use oversub_runtime::pinning::touched;

pub(crate) fn zero_copy(job: Job<'_>) -> Allocated<'_> {
    Ok(Box::new(Mapped(job.allocate(|gpu, bytes| touched(Block::pinned(gpu, bytes)?))?)))
}

struct Mapped(Vec<Block>);

impl Placement for Mapped {
    fn host(&mut self) -> &mut [Block] {
        &mut self.0
    }

    fn run(&mut self, workload: &Launch) -> Result<()> {
        workload.whole(&self.0)
    }

    fn movement(&self) -> Movement {
        Movement::EveryTime
    }
}
