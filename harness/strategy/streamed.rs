//! `streamed`: tiles copied in, multiplied and copied out, all at once.

use super::pipeline::{Workspace, plan};
use super::{Bench, Job, Matrices, Movement, Trial};
use crate::cuda::Result;
use crate::tiling::{Schedule, Tiling};

pub(super) struct Streamed<'a> {
    tiling: Tiling,
    schedule: Schedule,
    workspace: Workspace<'a>,
}

impl<'a> Streamed<'a> {
    pub fn new(bench: &'a Bench, job: Job) -> Result<Self> {
        let problem = job.problem();
        let tiling = plan(bench, &problem, &job)?;
        let workspace = Workspace::new(bench, job, tiling.workspace_bytes(&problem))?;
        Ok(Self { tiling, schedule: tiling.schedule(&problem), workspace })
    }
}

impl Trial for Streamed<'_> {
    fn matrices(&mut self) -> &mut Matrices {
        &mut self.workspace.host
    }

    fn scrub(&mut self) -> Result<()> {
        self.workspace.scrub()
    }

    fn multiply(&mut self) -> Result<()> {
        self.workspace.run(&self.schedule)
    }

    fn movement(&self) -> Movement {
        Movement::EveryTime
    }

    fn moved(&self) -> Option<(u64, u64)> {
        Some(self.workspace.moved)
    }

    fn detail(&self) -> String {
        format!("{}; {}", self.tiling, self.workspace.host.pinning())
    }
}
