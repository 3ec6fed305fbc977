//! What went wrong or was left out on one GPU, in sentences.

use super::outcome::{was_not_tried, with_reason};
use super::section::Section;
use super::text::{count, list, shortened, without_paths};
use itertools::Itertools;
use oversub_advice::record::{ProgramRow, Run, Source};
use oversub_advice::slow_cards::{self, SlowCard};
use oversub_model::{Bytes, Row, Status};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Only of the reader's own fleet.
pub(super) fn slow_cards<'a>(gpu: &Section<'a>) -> Vec<SlowCard<'a>> {
    let is_fleet = gpu.is_local && gpu.source != Source::Published && gpu.model.runs.len() > 1;
    if is_fleet { slow_cards::find(&gpu.model.series) } else { Vec::new() }
}

/// The refused and skipped cases of the newest run that has any, by cause.
pub(super) fn unmeasured(gpu: &Section) -> Vec<String> {
    let runs = gpu.model.runs.iter().sorted_by_key(|run| Reverse(&run.machine.started));
    let mut counted = runs.map(|run| (run, causes(run)));
    let Some((run, causes)) = counted.find(|(_, causes)| !causes.is_empty()) else {
        return Vec::new();
    };
    let place = match gpu.model.runs.len() {
        1 => "Not measured".to_owned(),
        _ => format!("In run {}", shortened(&run.name, 80)),
    };
    causes.iter().map(|cause| format!("{place}: {cause}")).collect()
}

/// No command repeats a run that oversub did not make, so that has its own reasons in place of one.
fn causes(run: &Run) -> Vec<String> {
    if run.machine.settings.is_some() {
        return crate::sweep::unmeasured(run, None);
    }
    let untried = run.rows.iter().filter(|row| was_not_tried(row.status));
    let reasons = untried.map(|row| with_reason(row.status.name(), row)).counts();
    reasons.into_iter().sorted().map(|(reason, cases)| format!("{cases} {reason}")).collect()
}

/// The faults, and then the slow cards.
pub(super) fn alerts(gpu: &Section) -> Vec<String> {
    let slow = slow_cards(gpu).into_iter().map(|it| format!("Slow card: {}", slow_card(&it)));
    faults(gpu).iter().map(|it| format!("Fault: {it}")).chain(slow).collect()
}

/// Wrong results, leaks, failures, time-outs and suspect figures, gravest first.
pub(super) fn faults(gpu: &Section) -> Vec<String> {
    let mut faults: BTreeMap<_, (usize, String)> = BTreeMap::new();
    for run in &gpu.model.runs {
        for row @ Row { case, status, leaked_bytes, .. } in &run.rows {
            let leak = leaked_bytes.filter(|bytes| *bytes > 0);
            let verbs = [
                (*status == Status::WrongResult).then(|| "gave a wrong result".to_owned()),
                leak.map(|bytes| format!("leaked {}", Bytes(bytes))),
                (*status == Status::Failed).then(|| "failed".to_owned()),
                (*status == Status::TimedOut).then(|| "timed out".to_owned()),
                row.suspect.map(|suspect| format!("is suspect ({suspect})")),
            ];
            for (rank, verb) in (0..).zip(verbs).filter_map(|(rank, verb)| Some((rank, verb?))) {
                let (strategy, run) = (case.strategy, shortened(&run.name, 120));
                let place = match case.workload.is_steady() {
                    true => format!("{} at {}", case.workload, Bytes(row.bytes)),
                    false => format!("{} at size {}", case.dtype, case.shape),
                };
                let words = format!("{strategy} {verb} in {place}, run {run}");
                faults.entry((rank, strategy)).or_insert((0, with_reason(&words, row))).0 += 1;
            }
        }
    }
    let line = |(cases, example)| match cases {
        1 => example,
        _ => format!("{example} (and {})", count(cases - 1, "more case")),
    };
    let programs = gpu.model.runs.iter().flat_map(|run| &run.programs);
    let programs = programs.filter(|row| row.status != Status::Ok && !was_not_tried(row.status));
    let programs = programs.map(|ProgramRow { program, memory, status, reason, .. }| {
        shortened(
            &without_paths(&format!("{program} with {memory} ended as {status}: {reason}")),
            300,
        )
    });
    faults.into_values().map(line).chain(programs.unique()).collect()
}

fn slow_card(slow: &SlowCard) -> String {
    let SlowCard { slower, ratio, worst: (case, worst), .. } = slow;
    let node = slow.label.map(|label| format!(" on {}", shortened(label, 40))).unwrap_or_default();
    let (card, runs) = (shortened(slow.card, 40) + &node, shortened(&list(&slow.runs), 160));
    format!(
        "card {card} is slower than others of its model in {slower} of {}: typically {ratio:.2}×, \
         and {worst:.2}× for {} at size {} (run {runs})",
        count(slow.compared, "case"),
        case.strategy,
        case.shape,
    )
}
