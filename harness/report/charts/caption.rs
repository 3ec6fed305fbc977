//! The words around a chart.

use super::points::is_traffic;
use crate::report::draw::{Chart, Panel, Tone};
use crate::report::findings::Findings;
use crate::report::outcome::{caveat, time, who_measured, with_reason};
use crate::report::section::Section;
use crate::report::text::{count, list, shortened};
use itertools::Itertools;
use oversub_advice::record::Source;
use oversub_model::Strategy;
use std::collections::BTreeMap;

pub(super) const SLOWDOWN: &str = "Slowdown is the time for each byte or operation, over the \
    same run's best when the data fitted in GPU memory.";
pub(super) const FLOOR: &str =
    "The floor is the least that the measured memory, link and arithmetic rates allow.";
pub(super) const LINK_TITLE: &str = "Traffic between the host and the GPU";
pub(super) const LINK: &str =
    "Bytes in and out in one warm pass, from NVML's counters, which count PCIe's own overhead too.";

/// What the charts' times are of.
pub(super) fn timed(findings: &Findings) -> &'static str {
    match findings.key().family.is_batched() {
        true => "one pass over the batch, host to host",
        false => findings.key().workload.properties().timed,
    }
}

/// Which of several workloads are timed cold and which warm.
pub(super) fn timings(shown: &[&Findings]) -> String {
    let kinds = [
        (true, "Warm, a further pass over the same data"),
        (false, "Cold, from the host and back"),
    ];
    let sentences = kinds.into_iter().filter_map(|(is_warm, words)| {
        let alike = shown.iter().filter(|it| it.is_warm() == is_warm);
        let names = list(alike.map(|it| it.workload().replace(", ", " ")));
        (!names.is_empty()).then(|| format!("{words}: {names}."))
    });
    sentences.chain(["Allocation is not counted.".to_owned()]).join(" ")
}

/// For a chart of several series, where each credit must say which GPU it is for.
pub(super) fn credits<'f>(shown: impl Iterator<Item = &'f Findings<'f>>) -> Vec<String> {
    let credit = |it: &Findings| {
        Some(format!("{}. {}", shortened(it.key().gpu, 60), who_measured(&it.series.runs)?))
    };
    shown.filter_map(credit).dedup().collect()
}

pub(super) fn tone(gpu: &Section) -> Tone {
    if gpu.source == Source::Measured { Tone::Plain } else { Tone::Credit }
}

pub(super) fn not_drawn(number: usize, noun: &str) -> Option<String> {
    (number > 0).then(|| format!("{} not drawn.", count(number, &format!("further {noun}"))))
}

pub(super) fn spread(findings: &Findings) -> &'static str {
    let has_spread = findings.cells().filter_map(time).any(|time| time.interval.is_some());
    match (has_spread, findings.key().source) {
        (false, Source::Measured) => "One sample each, so there is no spread.",
        (false, _) => "The source gives no spread.",
        (true, _) => "Medians, with their intervals where wide enough to see.",
    }
}

/// A chart of one series, with its words.
pub(super) fn around(
    panels: impl IntoIterator<Item = Panel>,
    (gpu, findings): (&Section, &Findings),
    [path, title, note]: [&str; 3],
) -> Chart {
    let mut reasons: BTreeMap<String, Vec<Strategy>> = BTreeMap::new();
    for (strategy, row) in findings.never_measured() {
        if findings.shown.contains(&strategy) {
            reasons.entry(with_reason(row.status.name(), row)).or_default().push(strategy);
        }
    }
    let untried =
        reasons.iter().map(|(why, what)| format!("Not measured: {} ({why}).", list(what)));
    let (runs, panels) = (&findings.series.runs, Vec::from_iter(panels));
    let data = if panels.iter().any(is_traffic) { "warm" } else { findings.data() };
    let subject = [gpu.title(), count(runs.len(), "run"), findings.name()].join(" · ");
    let subject = vec![(tone(gpu), format!("{subject} · {data}, reusing buffers"))];
    let mut chart = Chart::new(path, title, subject, note);
    chart.notes.extend(untried);
    chart.credits.extend(who_measured(runs));
    for panel in panels {
        let caveat = caveat(runs).unwrap_or_default();
        chart.add_series(Panel { caveat, ..panel }, &[(gpu, findings)]);
    }
    chart
}
