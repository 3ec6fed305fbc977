//! `streamed`: tiles copied in, multiplied and copied out, all at once.

use super::pipeline::{Workspace, plan};
use super::{Bench, Job, Matrices, Movement, Trial};
use crate::cuda::{PacedCopy, Result};
use crate::tiling::{Schedule, Tiling, pace};

pub(super) struct Streamed<'a> {
    tiling: Tiling,
    schedule: Schedule,
    /// Tried beside full speed, since what it gains depends on the host.
    pace: Option<f64>,
    workspace: Workspace<'a>,
}

impl<'a> Streamed<'a> {
    pub fn new(bench: &'a Bench, job: Job) -> Result<Self> {
        let problem = job.problem();
        let tiling = plan(bench, &problem, &job)?;
        let workspace = Workspace::new(bench, job, tiling.workspace_bytes(&problem))?;
        let schedule = tiling.schedule(&problem);
        let pace = pace(&problem, &schedule, &job.speeds, PacedCopy::WORD)
            .filter(|_| bench.paced_copy().is_ok());
        Ok(Self { tiling, schedule, pace, workspace })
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

    fn variants(&self) -> usize {
        1 + usize::from(self.pace.is_some())
    }

    fn choose(&mut self, variant: usize) -> Result<()> {
        self.workspace.pace = self.pace.filter(|_| variant > 0);
        Ok(())
    }

    fn detail(&self) -> String {
        let pacing = match (self.workspace.pace, self.pace) {
            (Some(rate), _) => format!(", C paced at {:.1} GB/s", rate / 1e9),
            (None, Some(_)) => ", C at full speed after trying pacing".to_owned(),
            (None, None) => String::new(),
        };
        format!("{}{pacing}; {}", self.tiling, self.workspace.host.pinning())
    }
}
