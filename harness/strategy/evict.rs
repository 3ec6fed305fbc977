//! `evict`: a cache of whole matrices on the device, as a library's memory manager would keep.

use super::pipeline::Workspace;
use super::{Bench, Job, Matrices, Movement, Trial};
use crate::cuda::{Error, Result};
use crate::tiling::Cache;

pub(super) struct Evict<'a> {
    batch: u64,
    cache: Cache,
    workspace: Workspace<'a>,
}

impl<'a> Evict<'a> {
    pub fn new(bench: &'a Bench, job: Job) -> Result<Self> {
        let bytes = job.case.shape.bytes(job.case.dtype);
        let cache = Cache::new(job.problem(), bench.workspace_budget()?)
            .ok_or(Error::OutOfMemory { call: "the cache of whole matrices", bytes })?;
        let workspace = Workspace::new(bench, job, cache.workspace_bytes())?;
        Ok(Self { batch: job.case.batch, cache, workspace })
    }
}

impl Trial for Evict<'_> {
    fn matrices(&mut self) -> &mut Matrices {
        &mut self.workspace.host
    }

    fn scrub(&mut self) -> Result<()> {
        self.cache.clear();
        self.workspace.scrub()
    }

    fn multiply(&mut self) -> Result<()> {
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
        let pinning = self.workspace.host.pinning();
        format!("{} of {} GEMMs cached; {pinning}", self.cache.places, self.batch)
    }
}
