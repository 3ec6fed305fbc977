//! What `profile` prints before, while and after it measures.

use crate::cli::progress::Progress;
use crate::cli::{console, text};
use crate::profile::{Plan, Point, Profiler};
use itertools::Itertools;
use oversub_advice::record::{self, Run};
use oversub_model::Status;

/// Says how many times the command will run, and in what memory.
pub(super) fn plan(plan: &Plan, verb: &str) -> anyhow::Result<()> {
    let (due, program) = (plan.due(), &plan.settings.program);
    let (planned, refused): (Vec<_>, Vec<_>) =
        plan.points().into_iter().partition(|&point| plan.refusal(point).is_none());
    let left = planned.into_iter().filter(|&point| due.iter().any(|run| run.0 == point));
    console::print(match (due.len(), listed(left.collect())) {
        (0, _) => format!("No run of {program} is left to make."),
        (1, points) => format!("{verb} {program} once: {points}."),
        (count, points) => format!("{verb} {program} {count} times: {points}."),
    })?;
    if plan.settings.has_warm_up() && plan.first().is_none() {
        console::note("the first run is a warm-up, whose time does not count");
    }
    if !refused.is_empty() {
        let (policy, points) = (plan.managed.policy(), listed(refused));
        console::note(format_args!("the managed policy is {policy}, which refuses {points}"));
    }
    Ok(())
}

/// As in "whole GPU; spill at 1.1x, 2x".
fn listed(points: Vec<Point>) -> String {
    let alike = |a: &Point, b: &Point| a.memory == b.memory && a.ratio.is_some();
    let group = |points: &[Point]| {
        let further = points[1..].iter().filter_map(|point| point.ratio);
        format!("{}{}", points[0], further.map(|ratio| format!(", {ratio}x")).join(""))
    };
    points.chunk_by(alike).map(group).join("; ")
}

/// A bar on a terminal, and elsewhere a line for each run.
pub(super) fn starting(progress: &Progress, plan: &Plan, point: Point) {
    let (done, total) = (plan.samples.len(), plan.samples.len() + plan.due().len());
    let left = plan.time_left().map(humantime::format_duration);
    let message = left.map_or(point.to_string(), |left| format!("{point}, about {left} left"));
    if !progress.show(done, total, &message) {
        console::note(format_args!("run {} of {total}: {message}", done + 1));
    }
}

/// The table, the conclusion and the chart, after the cause of each run that gave no time.
pub(super) fn results(run: &Run, profiler: &Profiler) -> anyhow::Result<()> {
    let faults = profiler.plan.samples.iter().filter(|sample| sample.status != Status::Ok);
    for sample in faults {
        let (point, reason) = (Point::of(sample), &sample.reason);
        let file = profiler.output_file(point, sample.round, "stderr");
        let output = sample.wall_s.map_or(String::new(), |_| format!("; see {}", file.display()));
        let is_error = point == Point::FIRST && sample.status != Status::Skipped
            || matches!(sample.status, Status::Failed | Status::WrongResult);
        let say = if is_error { console::error } else { console::note };
        say(format!("{point}: {reason}{output}"));
    }
    let folder = &profiler.writer.dir;
    for profile in run.profiles().iter().filter(|profile| profile.peak().is_some()) {
        let (header, rows) = profile.table();
        let table = text::figures(2, header, rows.into_iter());
        console::print(format_args!("\n{table}\n\n{}", profile.conclusion()))?;
        if profile.is_whole_command() {
            console::note("start-up hides slowdowns; --time-from leaves it out");
        }
        if let Some(svg) = crate::report::profile_chart(profile) {
            let path = folder.join("profile.svg");
            record::replace(&path, svg.as_bytes(), false)?;
            console::print(format_args!("Chart: {}", path.display()))?;
        }
    }
    console::print(format_args!("Results: {}", folder.display()))
}
