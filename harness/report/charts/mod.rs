//! Which charts there are, and which of them the page shows.

mod across_gpus;
mod caption;
mod curves;
mod labelled;
mod managed;
mod overflow;
mod panels;
mod phases;
mod points;
pub(super) mod programs;
mod scales;
mod single;
#[cfg(test)]
mod tests;

use super::draw::Chart;
use super::findings::Findings;
use super::section::{Section, unique};
use curves::View;
use oversub_advice::record::{Source, slug};
use std::collections::HashSet;

/// Drawing takes nearly all of a report's time, so the page has no more charts of single GPUs.
pub(super) const MOST_ON_PAGE: usize = 40;
/// A series with more sizes than this would be a smear.
const MOST_SIZES: usize = 400;

/// Where on the page a chart goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// The index of a section.
    Gpu(usize),
    Managed,
    AcrossGpus,
}

/// The charts that the page shows, and with `all` the others too, which have no place.
pub(super) fn select(sections: &[Section], all: bool) -> Vec<(Option<Place>, Chart)> {
    /// Of the first series: its time, that against `device`, its throughput and its phases.
    const LEADING_VIEWS: usize = 4;
    let (mut charts, mut paths, mut on_page) = (Vec::new(), HashSet::new(), 0);
    let mut programs = HashSet::new();
    for (index, gpu) in sections.iter().enumerate() {
        if on_page == MOST_ON_PAGE && !all {
            break;
        }
        let mut add = |mut chart: Chart, is_wanted: bool| {
            // The first GPU to have a chart such as `headline` gets the bare name.
            let path = &mut chart.path;
            if !paths.insert(path.clone()) {
                *path = unique(format!("{}/{path}", gpu.folder), &mut paths);
            }
            let place = (is_wanted && on_page < MOST_ON_PAGE).then_some(Place::Gpu(index));
            on_page += usize::from(place.is_some());
            if all || place.is_some() {
                charts.push((place, chart));
            }
        };
        let overflows = gpu.overflows();
        if gpu.source != Source::Published {
            let summaries = [overflow::headline(gpu), programs::all(gpu)];
            summaries.into_iter().flatten().for_each(|chart| add(chart, true));
            let details = [overflow::slowdown(gpu), overflow::link(gpu)];
            details.into_iter().flatten().for_each(|chart| add(chart, index == 0));
        }
        for profile in &gpu.profiles {
            let Some(chart) = programs::one(gpu, profile) else { continue };
            let path =
                unique(format!("{}/program-{}", gpu.folder, slug(profile.program)), &mut programs);
            add(Chart { path, ..chart }, gpu.is_local || gpu.profiles.len() == 1);
        }
        for (order, findings) in gpu.series.iter().enumerate() {
            let shown = match order {
                0 if index == 0 || gpu.is_local => LEADING_VIEWS,
                0 => usize::from(gpu.source != Source::Published),
                _ if overflows.iter().any(|it| it.stem == findings.stem) => 0,
                _ => usize::from(gpu.is_local && order < MOST_ON_PAGE),
            };
            let own = if all || shown > 0 { of_series(gpu, findings) } else { Vec::new() };
            own.into_iter().enumerate().for_each(|(view, chart)| add(chart, view < shown));
        }
    }
    let managed = [managed::others(sections), managed::hints(sections)].into_iter().flatten();
    charts.extend(managed.map(|chart| (Some(Place::Managed), chart)));
    charts.extend(
        across_gpus::all(sections).into_iter().map(|chart| (Some(Place::AcrossGpus), chart)),
    );
    charts
}

/// The most telling first.
fn of_series(gpu: &Section, findings: &Findings) -> Vec<Chart> {
    let phases = phases::chart(gpu, findings);
    let charts = match &findings.series.points[..] {
        [only] => {
            let chart = |view| single::chart(gpu, findings, only, view);
            vec![chart(View::Time), chart(View::Throughput), phases]
        }
        points if points.len() > MOST_SIZES => return Vec::new(),
        points => {
            let chart = |view| curves::chart(gpu, findings, view);
            let ballast = findings.key().capacity.is_some();
            let overflows = points.iter().any(|point| point.ratio() > Some(1.0));
            let by_ratio = chart(View::Capacity).filter(|_| ballast || overflows);
            // Under a ballast, the chart by ratio says all that these two would.
            let [relative, throughput] = [View::Relative, View::Throughput]
                .map(|view| chart(view).filter(|_| !ballast || by_ratio.is_none()));
            let [slowdown, time, link] = [View::Slowdown, View::Time, View::Link].map(chart);
            vec![slowdown, time, relative, throughput, phases, by_ratio, link]
        }
    };
    let named = |mut chart: Chart| {
        chart.path.insert_str(0, &format!("{}-", findings.stem));
        chart
    };
    charts.into_iter().flatten().map(named).collect()
}
