//! Managed memory pages only when memory is really short, so a worker holds the rest of the GPU.

use super::plan::{Plan, Point};
use super::runner::Fault;
use crate::sweep::{Error, Gate, Readiness, Request, Worker};
use anyhow::{bail, ensure};
use oversub_model::{Case, GpuMemory, Status, Strategy, Workload};

/// The worker that holds the ballast, if `point` needs one.
pub(super) fn take(
    point: Point,
    plan: &Plan,
    gate: &Gate,
    device: usize,
) -> anyhow::Result<Option<Worker>> {
    let (GpuMemory::Managed, Some(first), Some(peak), Some(capacity)) =
        (point.memory, plan.first(), plan.peak(), plan.capacity(point))
    else {
        return Ok(None);
    };
    let refusal = |reason: &str| Fault(Status::Refused, reason.to_owned());
    let several = "a ballast cannot give each of several processes or GPUs its own capacity";
    ensure!(first.processes <= Some(1), refusal(several));
    let has_hung =
        plan.samples.iter().any(|it| (it.memory, it.status) == (point.memory, Status::TimedOut));
    ensure!(!has_hung, refusal("managed memory has already timed out in this profile"));

    let start = || Worker::start(device).map_err(failure);
    let prepare = |worker: &mut Worker, capacity| {
        worker.ask::<Readiness>(Request::Prepare(capacity)).map_err(failure)
    };
    let mut holder = start()?;
    let alone = prepare(&mut holder, None)?;
    let case = Case::of_bytes(Workload::Scan, Strategy::Managed, peak);
    let case = Case { capacity: Some(capacity), ..case };
    if let Some((status, reason)) = gate.objection(case, Readiness { free: capacity, ..alone }) {
        bail!(Fault(status, reason));
    } else if point.ratio.is_none() {
        return Ok(None);
    }
    // The command's context comes out of what is left free. A second worker shows what one
    // context takes, and so what is free with none.
    let idle = alone.free + alone.free.saturating_sub(prepare(&mut start()?, None)?.free);
    let command_context = idle.saturating_sub(first.capacity_bytes.unwrap_or(idle));
    prepare(&mut holder, Some(capacity.saturating_add(command_context)))?;
    Ok(Some(holder))
}

fn failure(error: Error) -> anyhow::Error {
    match error {
        Error::Interrupted | Error::Unkillable(_) => error.into(),
        _ => Fault(Status::Failed, format!("the ballast could not be taken: {error}")).into(),
    }
}
