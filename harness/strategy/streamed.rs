//! `streamed`: tiles copied in, multiplied and copied out, all at once.

use super::pipeline::{Workspace, plan};
use super::{Bench, Job, Matrices, Movement, Trial};
use crate::cuda::{Error, PacedCopy, Result};
use crate::tiling::{Schedule, Tiling, pace};

pub(super) struct Streamed<'a> {
    tiling: Tiling,
    schedule: Schedule,
    pacing: Pacing,
    workspace: Workspace<'a>,
}

enum Pacing {
    Pointless,
    Unavailable(Error),
    /// Bytes a second, tried beside full speed, since what it gains depends on the host.
    Tried(f64),
}

impl<'a> Streamed<'a> {
    pub fn new(bench: &'a Bench, job: Job) -> Result<Self> {
        let problem = job.problem();
        let tiling = plan(bench, &problem, &job)?;
        let workspace = Workspace::new(bench, job, tiling.workspace_bytes(&problem))?;
        let schedule = tiling.schedule(&problem);
        let pacing = match pace(&problem, &schedule, &job.speeds, PacedCopy::WORD) {
            Some(rate) => {
                bench.paced_copy().map_or_else(Pacing::Unavailable, |_| Pacing::Tried(rate))
            }
            None => Pacing::Pointless,
        };
        Ok(Self { tiling, schedule, pacing, workspace })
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
        1 + usize::from(matches!(self.pacing, Pacing::Tried(_)))
    }

    fn choose(&mut self, variant: usize) -> Result<()> {
        self.workspace.pace = match self.pacing {
            Pacing::Tried(rate) if variant > 0 => Some(rate),
            _ => None,
        };
        Ok(())
    }

    fn detail(&self) -> String {
        let pacing = match (self.workspace.pace, &self.pacing) {
            (Some(rate), _) => format!(", C paced at {:.1} GB/s", rate / 1e9),
            (None, Pacing::Tried(_)) => ", C at full speed after trying pacing".to_owned(),
            (None, Pacing::Unavailable(error)) => format!(", C at full speed ({error})"),
            (None, Pacing::Pointless) => String::new(),
        };
        format!("{}{pacing}; {}", self.tiling, self.workspace.host.pinning())
    }
}
