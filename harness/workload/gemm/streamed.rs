//! `streamed`: tiles copied in, multiplied and copied out, all at once.

use super::workspace::Workspace;
use crate::placement::{self, Allocated, Job, Launch, Movement, Placement};
use oversub_runtime::cuda::{Block, Error, PacedCopy, Result};
use oversub_runtime::gemm::tiling::{Problem, Schedule, Speeds, Tiling, pace, plan};

struct Streamed<'a> {
    tiling: Tiling,
    schedule: Schedule,
    /// Bytes a second, where pacing may help. It is tried beside full speed, since what it gains
    /// depends on the host.
    pacing: Option<Result<f64>>,
    workspace: Workspace<'a>,
}

pub(crate) fn start(job: Job<'_>) -> Allocated<'_> {
    if job.case.workload.is_steady() {
        return placement::offload::everything(job);
    }
    let problem = Problem::of(job.case);
    let multiprocessors = job.context.gpu.device.multiprocessors;
    let speeds = Speeds { link: job.rates.link, flops: job.rates.flops, multiprocessors };
    let tiling = plan(&problem, job.context.workspace_budget()?, &speeds)
        .ok_or(Error::OutOfMemory { call: "the tile planner", bytes: job.case.bytes() })?;
    let workspace = Workspace::new(job, tiling.workspace_bytes(&problem))?;
    let schedule = tiling.schedule(&problem);
    let rate = pace(&problem, &schedule, &speeds, PacedCopy::WORD);
    let pacing = rate.map(|rate| job.context.paced_copy().map(|_| rate));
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
        1 + usize::from(matches!(self.pacing, Some(Ok(_))))
    }

    fn choose(&mut self, variant: usize) -> Result<()> {
        self.workspace.pace = self.pacing.clone().and_then(Result::ok).filter(|_| variant > 0);
        Ok(())
    }

    fn detail(&self) -> String {
        let pacing = match (self.workspace.pace, &self.pacing) {
            (Some(rate), _) => format!(", C paced at {:.1} GB/s", rate / 1e9),
            (None, Some(Ok(_))) => ", C at full speed after trying pacing".to_owned(),
            (None, Some(Err(error))) => format!(", C at full speed ({error})"),
            (None, None) => String::new(),
        };
        format!("{}{pacing}; {} memory", self.tiling, self.workspace.host[0].kind())
    }
}
