//! `zero-copy`: the kernel reads and writes mapped pinned memory over the link.

use super::{Bench, Job, Matrices, Movement, Trial};
use crate::cuda::{Block, Result};

pub(super) struct ZeroCopy<'a> {
    bench: &'a Bench,
    job: Job,
    matrices: Matrices,
}

impl<'a> ZeroCopy<'a> {
    pub fn new(bench: &'a Bench, job: Job) -> Result<Self> {
        let matrices = Matrices::on_host(job.case, |bytes| Block::pinned(&bench.gpu, bytes))?;
        Ok(Self { bench, job, matrices })
    }
}

impl Trial for ZeroCopy<'_> {
    fn matrices(&mut self) -> &mut Matrices {
        &mut self.matrices
    }

    fn multiply(&mut self) -> Result<()> {
        self.job.multiply_in_place(self.bench, &self.matrices)
    }

    fn movement(&self) -> Movement {
        Movement::EveryTime
    }
}
