//! What going past capacity costs on one GPU, with its workloads together.

use super::curves::{Plot, View};
use super::panels::{Draft, side_by_side};
use super::{caption, labelled, scales};
use crate::report::draw::{Axis, Chart, Curve, LINE_COLOURS, Label, Panel, Tone};
use crate::report::findings::{Findings, Overflow};
use crate::report::outcome::{FLOOR_BEATEN, caveat};
use crate::report::section::Section;
use crate::report::text::{significant, slowdown as times};
use itertools::Itertools;
use oversub_model::Strategy;

const MOST_LINES: usize = 4;
/// From just short of capacity to twice it.
const RATIOS: std::ops::Range<f64> = 0.85..2.1;

/// A line for each of a few workloads, with the strategy that is advised at its far end.
pub(super) fn headline(gpu: &Section) -> Option<Chart> {
    let distance = |it: &Overflow| (it.ratio / 2.0).ln().abs();
    let line = |findings| {
        let far =
            Findings::overflow(findings).min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        let mut curve =
            Plot::new(findings, View::Slowdown, &[far.strategy])?.lines().curves.pop()?;
        let ratios = RATIOS.start..RATIOS.end.max(1.01 * far.ratio);
        curve.segments.iter_mut().for_each(|dots| dots.retain(|dot| ratios.contains(&dot.x)));
        curve.segments.retain(|dots| !dots.is_empty());
        let end = curve.segments.last()?.last()?.y.max(1.0);
        let (workload, with) = (findings.key().workload, format!("with {}", far.strategy));
        let details = vec![format!("{}, {with}", workload.description()), with];
        let label = Some(Label { name: format!("{} {workload}", times(end)), details });
        Some((findings, end, Curve { label, ..curve }))
    };
    let mut lines = gpu.overflows().into_iter().filter_map(line).collect_vec();
    // The best and the worst always show, so that the others lie between lines that are drawn.
    let (best, worst) = lines.iter().map(|line| line.1).minmax().into_option()?;
    lines.sort_by_key(|(_, end, _)| ![best, worst].contains(end));
    lines.truncate(MOST_LINES);
    lines.sort_by_key(|(findings, ..)| findings.key().workload);
    let shown = lines.iter().map(|line| line.0).collect_vec();
    let named = lines.into_iter().zip(LINE_COLOURS).map(|((findings, _, curve), colour)| {
        (findings.key().workload.to_string(), Curve { colour, ..curve })
    });
    let mut lines =
        labelled::lines(named.collect(), scales::SLOWDOWN, |y| significant(y, 3) + "×", []);
    lines.y = lines.y.and(&Axis::new(scales::SLOWDOWN, [1.0]));

    let title = "What it costs when the data does not fit on the GPU";
    let mut chart = Chart::new("headline", title, subject(gpu, &shown), &caption::timings(&shown));
    chart.credits = caption::credits(shown.iter().copied());
    let panel =
        Panel { caveat: caveat(&gpu.model.runs).unwrap_or_default(), ..Panel::of_lines(lines) };
    chart.add_series(panel, &shown.iter().map(|&findings| (gpu, findings)).collect_vec());
    Some(chart)
}

pub(super) fn slowdown(gpu: &Section) -> Option<Chart> {
    let shown = gpu.overflows();
    let beaten = shown.iter().any(|it| it.beat_its_floor()).then_some(FLOOR_BEATEN);
    let timings = caption::timings(&shown);
    let note = [caption::SLOWDOWN, caption::FLOOR, &timings].into_iter().chain(beaten).join(" ");
    by_workload(gpu, View::Slowdown, ["oversubscription", "Every strategy past capacity", &note])
}

pub(super) fn link(gpu: &Section) -> Option<Chart> {
    let note = format!("{} Each panel has its own scale.", caption::LINK);
    by_workload(gpu, View::Link, ["link", caption::LINK_TITLE, &note])
}

fn by_workload(gpu: &Section, view: View, [path, title, note]: [&str; 3]) -> Option<Chart> {
    let draft = |findings| {
        let mut lines = Plot::new(findings, view, &without_repeats(findings))?.lines();
        lines.absences.retain(|absence| !absence.expected);
        let detail = findings.key().workload.description().to_owned();
        Some(Draft { series: (gpu, findings), title: findings.workload(), detail, lines })
    };
    let drafts = gpu.overflows().into_iter().filter_map(draft).collect_vec();
    let subject = subject(gpu, &drafts.iter().map(|draft| draft.series.1).collect_vec());
    side_by_side(Chart::new(path, title, subject, note), drafts)
}

/// The conditions, which stay when a paper leaves out the notes.
fn subject(gpu: &Section, shown: &[&Findings]) -> Vec<(Tone, String)> {
    let mut cells = shown.iter().flat_map(|it| &it.series.points).flat_map(|at| at.times());
    let paged = cells.any(|(strategy, _)| strategy.is_paged());
    let managed = if paged { "" } else { " · managed memory not measured" };
    let mut lines = vec![(Tone::Plain, format!("{}{managed}", gpu.title()))];
    lines.extend(crate::report::answer::ballast(shown).map(|ballast| (Tone::Muted, ballast)));
    lines
}

/// Strategies that must fit all lie at the resident rate, so the simplest stands for them.
fn without_repeats(findings: &Findings) -> Vec<Strategy> {
    let ran = |it: &Strategy| {
        findings.cells().any(|cell| cell.times.is_some() && cell.row.case.strategy == *it)
    };
    let resident = findings.shown.iter().copied().filter(|it| it.must_fit()).find(ran);
    findings.shown.iter().copied().filter(|it| !it.must_fit() || Some(*it) == resident).collect()
}
