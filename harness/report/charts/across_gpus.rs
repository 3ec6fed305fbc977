//! Square GEMMs on several GPUs. A chart holds one program, so that only the GPU differs in it.

use super::curves::{Plot, View};
use super::panels::{Draft, side_by_side};
use super::{caption, scales};
use crate::report::draw::{Axis, Bar, Bars, Chart, Fill, Form, Lane, Lines, Panel, Tone};
use crate::report::findings::{Findings, WinningRange};
use crate::report::outcome::caveat;
use crate::report::section::{self, Section};
use crate::report::text::list;
use itertools::Itertools;
use oversub_advice::record::Source;
use oversub_model::{Strategy, Workload};
use std::collections::BTreeSet;

const MOST_ROWS: usize = 20;
const COMPARED: [Strategy; 4] =
    [Strategy::Device, Strategy::Pinned, Strategy::Managed, Strategy::ManagedPrefetch];

type Series<'s, 'a> = (&'s Section<'a>, &'s Findings<'a>);

/// The charts of the first program get the bare names.
pub(super) fn all(sections: &[Section]) -> Vec<Chart> {
    let series = section::series(sections).filter(|(gpu, findings)| {
        let workload = findings.key().workload;
        // Each of those who published from a harness of their own had a different one.
        let is_one_of_a_kind = workload == Workload::External && gpu.source == Source::Published;
        findings.key().is_plain() && workload.resembles() == Workload::Gemm && !is_one_of_a_kind
    });
    let programs = series.into_group_map_by(|(_, findings)| findings.key().workload);
    let programs = programs.into_iter().sorted_by_key(|(workload, _)| *workload).collect_vec();
    let mut charts = Vec::new();
    for kind in [architectures, winners] {
        let drawn =
            programs.iter().filter_map(|(workload, series)| Some((workload, kind(series)?)));
        for (order, (workload, mut chart)) in drawn.enumerate() {
            chart.path.extend((order > 0).then(|| format!("-{workload}")));
            charts.push(chart);
        }
    }
    charts
}

fn subject((gpu, findings): Series) -> Vec<(Tone, String)> {
    vec![(caption::tone(gpu), format!("Times of {}, reusing buffers", caption::timed(findings)))]
}

/// Pinned and managed time over cudaMalloc's. The reader's own GPUs lead, and then the oldest.
fn architectures(series: &[Series]) -> Option<Chart> {
    let drafts = series.iter().filter_map(|&series @ (gpu, findings)| {
        let mut lines = Plot::new(findings, View::Relative, &COMPARED)?.lines();
        lines.absences.retain(|absence| absence.failed);
        let lines = Lines { limit: Default::default(), capacity: None, ..lines };
        let lacks_managed = findings.shown.contains(&Strategy::Managed)
            && lines.absences.is_empty()
            && !lines.curves.iter().any(|curve| curve.strategy.is_paged());
        let detail = list([
            gpu.architecture_name().unwrap_or_default().as_str(),
            &gpu.origin(),
            findings.key().dtype.name(),
            findings.data(),
            if lacks_managed { "managed not measured" } else { "" },
        ]);
        Some(Draft { series, title: gpu.name.clone(), detail, lines })
    });
    let drafts = drafts.unique_by(|draft| &draft.series.0.folder).sorted_by_key(|draft| {
        (!draft.series.0.is_local, draft.series.0.model.compute_capability().ok_or(()))
    });
    let title = "Pinned and managed memory against cudaMalloc, by GPU";
    let note = "Each panel divides times from one machine, whose host and link count too.";
    let chart = Chart::new("architectures", title, subject(*series.first()?), note);
    side_by_side(chart, drafts.collect())
}

fn winners(series: &[Series]) -> Option<Chart> {
    let is_mapped = |(_, it): &&Series| {
        !it.is_warm()
            && it.series.strategies().iter().any(|strategy| strategy.must_fit())
            && !it.winners.is_empty()
            && it.winners.iter().all(|won| it.shown.contains(&won.strategy))
    };
    let mut rows = series.iter().filter(is_mapped).copied().collect_vec();
    let left_out = rows.split_off(rows.len().min(MOST_ROWS)).len();
    let lanes = rows.iter().copied().map(lane).collect_vec();
    let bars = lanes.iter().flat_map(|lane| &lane.bars);
    let axis = Axis::new(scales::N, bars.flat_map(|bar| [bar.from / 1.1, bar.to * 1.1]));

    let untried = BTreeSet::from_iter(rows.iter().flat_map(|it| it.1.never_measured().into_keys()));
    let gaps = "The fastest changes somewhere in each gap. Markers after its name tie with it.";
    let title = "The fastest way to allocate, by GPU and size";
    let mut chart = Chart::new("winners", title, subject(*rows.first()?), gaps);
    chart.notes.extend(caption::not_drawn(left_out, "row"));
    chart.credits = caption::credits(rows.iter().map(|row| row.1));
    let mut panel = Panel::new(String::new(), Form::Bars(Bars { axis, lanes, limit: None }));
    if !untried.is_empty() {
        panel.caveat = format!("* Not measured there, and perhaps faster: {}.", list(&untried));
    }
    chart.add_series(panel, &rows);
    Some(chart)
}

fn lane((gpu, findings): Series) -> Lane {
    let bar = |won: &WinningRange| {
        let &WinningRange { strategy, from_n, to_n, from_bytes: bytes, .. } = won;
        let tied = won.tied.iter().copied().filter(|it| findings.shown.contains(it));
        let mut reading = vec![format!("{}: {strategy}", findings.span(from_n, to_n))];
        reading.extend(won.tied.first().map(|_| format!("often tied with {}", list(&won.tied))));
        let (from, to, fill) = (from_n as f64, to_n as f64, Fill::Winner(tied.collect()));
        Bar { strategy, case: from_n, bytes, from, to, fill, reading }
    };
    let partial = if findings.never_measured().is_empty() { "" } else { " *" };
    let caveat = caveat(&findings.series.runs).map(|it| format!(". {it}")).unwrap_or_default();
    let label = format!("{}, {}{partial}{caveat}", gpu.title(), findings.key().dtype);
    Lane { label: (Tone::Plain, label), bars: findings.winners.iter().map(bar).collect() }
}
