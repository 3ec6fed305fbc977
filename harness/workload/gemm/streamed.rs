//! `streamed`: tiles copied in, multiplied and copied out, all at once.

use super::workspace::{Workspace, plan, speeds};
use crate::placement::{self, Allocated, Job, Launch, Movement, Placement};
use oversub_runtime::cuda::{Block, Error, PacedCopy, Result};
use oversub_runtime::gemm::tiling::{Problem, Schedule, Tiling, pace};

struct Streamed<'a> {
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

pub(crate) fn start(job: Job<'_>) -> Allocated<'_> {
    if job.case.workload.is_steady() {
        return placement::offload::everything(job);
    }
    let problem = Problem::of(job.case);
    let tiling = plan(job, &problem)?;
    let workspace = Workspace::new(job, tiling.workspace_bytes(&problem))?;
    let schedule = tiling.schedule(&problem);
    let pacing = match pace(&problem, &schedule, &speeds(job), PacedCopy::WORD) {
        Some(rate) => {
            job.context.paced_copy().map_or_else(Pacing::Unavailable, |_| Pacing::Tried(rate))
        }
        None => Pacing::Pointless,
    };
    Ok(Box::new(Streamed { tiling, schedule, pacing, workspace }))
}

impl Placement for Streamed<'_> {
    fn host(&mut self) -> &mut [Block] {
        &mut self.workspace.host
    }

    fn scrub(&mut self) -> Result<()> {
        self.workspace.scrub()
    }

    fn run(&mut self, _: &Launch) -> Result<()> {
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
        format!("{}{pacing}; {} memory", self.tiling, self.workspace.host[0].kind())
    }
}
