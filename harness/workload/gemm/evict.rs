//! `evict`: a cache of whole matrices on the device, as a library's memory manager would keep.

use super::workspace::Workspace;
use crate::placement::{Allocated, Job, Launch, Movement, Placement};
use oversub_runtime::cuda::{Block, Error, Result};
use oversub_runtime::gemm::tiling::{Cache, Problem};

struct Evict<'a> {
    batch: u64,
    cache: Cache,
    workspace: Workspace<'a>,
}

pub(crate) fn start(job: Job<'_>) -> Allocated<'_> {
    super::require_gemm(job.case)?;
    let bytes = job.case.shape.bytes(job.case.dtype);
    let cache = Cache::new(Problem::of(job.case), job.context.workspace_budget()?)
        .ok_or(Error::OutOfMemory { call: "the cache of whole matrices", bytes })?;
    let workspace = Workspace::new(job, cache.workspace_bytes())?;
    Ok(Box::new(Evict { batch: job.case.batch, cache, workspace }))
}

impl Placement for Evict<'_> {
    fn host(&mut self) -> &mut [Block] {
        &mut self.workspace.host
    }

    fn scrub(&mut self) -> Result<()> {
        self.cache.clear();
        self.workspace.scrub()
    }

    fn run(&mut self, _: &Launch) -> Result<()> {
        self.workspace.run(&self.cache.multiply(0..self.batch))
    }

    fn store(&mut self) -> Result<()> {
        self.workspace.run(&self.cache.flush())
    }

    fn movement(&self) -> Movement {
        Movement::OnDemand
    }

    fn moved(&self) -> Option<(u64, u64)> {
        Some(self.workspace.moved)
    }

    fn detail(&self) -> String {
        let pinning = self.workspace.host[0].kind();
        format!("{} of {} GEMMs cached; {pinning} memory", self.cache.places, self.batch)
    }
}
