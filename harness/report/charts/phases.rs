//! Where the time goes, at a small, a middling and a large size.

use super::{caption, scales};
use crate::report::draw::{Axis, Bar, Bars, Chart, Fill, Form, Lane, Panel, Tone};
use crate::report::findings::Findings;
use crate::report::outcome;
use crate::report::section::Section;
use crate::report::text::{exact_time, time};
use itertools::Itertools;
use oversub_advice::series::{Cell, Point};
use oversub_model::{Phases, Strategy};

const PARTS: [&str; 5] = ["in", "GEMM", "out", "overlapped or not told apart", "host read"];
const NOTE: &str = "Bars show shares, with the whole time above them. Telling phases apart takes a \
                    wait after each, so at small sizes they add up to more than that time.";

/// Phases are parts of the cold time, so a series that is shown warm has no such chart.
pub(super) fn chart(gpu: &Section, findings: &Findings) -> Option<Chart> {
    let sizes = sizes(&findings.series.points);
    let ran = |strategy: &&Strategy| {
        sizes.iter().flat_map(|at| at.times()).any(|ran| ran.0 == **strategy)
    };
    let ran: Vec<_> = findings.shown.iter().filter(ran).collect();
    if ran.is_empty() || findings.is_warm() {
        return None;
    }
    let panels = sizes.iter().map(|point| {
        let lanes = ran.iter().map(|&&strategy| lane(point, strategy)).collect();
        let bars = Bars { axis: Axis::new(scales::SHARE, [100.0]), lanes, limit: None };
        Panel::new(findings.span(point.n, point.n), Form::Bars(bars))
    });
    Some(caption::around(panels, (gpu, findings), ["phases", "Where the time goes", NOTE]))
}

fn parts(cell: &Cell) -> [Option<f64>; 5] {
    let Phases { inward, gemm, outward, host_read } = cell.row.phases;
    [inward, gemm, outward, None, host_read].map(|part| part.filter(|_| cell.times.is_some()))
}

/// Up to three sizes, from those where nearly the most strategies have more than a host read.
fn sizes<'p, 'a>(points: &'p [Point<'a>]) -> Vec<&'p Point<'a>> {
    let phased = |point: &Point| {
        point.cells.values().filter(|cell| parts(cell)[..3].iter().any(Option::is_some)).count()
    };
    let most = points.iter().map(phased).max().unwrap_or(0);
    let full: Vec<_> = points.iter().filter(|point| phased(point) + 1 >= most.max(2)).collect();
    let ends = [0, full.len() / 2, full.len().saturating_sub(1)].into_iter().dedup();
    ends.filter_map(|index| full.get(index).copied()).collect()
}

fn lane(point: &Point, strategy: Strategy) -> Lane {
    let cell = point.cells.get(&strategy);
    let Some((cell, times)) = cell.and_then(|cell| Some((cell, cell.times?))) else {
        let why = cell.map_or("not measured".to_owned(), |cell| outcome::absence(cell.row));
        return Lane { label: (Tone::Muted, format!("{strategy}: {why}")), bars: Vec::new() };
    };
    let mut parts = parts(cell);
    let timed = PARTS.iter().zip(parts).filter_map(|(name, part)| Some((name, part?)));
    let mut reading = vec![outcome::reading(cell, None)];
    reading.extend(timed.map(|(name, part)| format!("{name}: {}", exact_time(part))));
    // Phases are medians of their own, from one run, so they need not add up to the time shown.
    let known: f64 = parts.iter().flatten().sum();
    if parts.iter().flatten().count() < 4 || known == 0.0 {
        parts[3] = Some((cell.row.first.unwrap_or(times.first).median - known).max(0.0));
    }
    let (whole, mut to) = (parts.iter().flatten().sum::<f64>(), 0.0);
    let bars = (0..).zip(parts).filter_map(|(index, part)| {
        let from = to;
        to += part.filter(|part| *part > 0.0)? / whole * 100.0;
        let (case, bytes, fill) = (point.n, point.bytes, Fill::Part(index, PARTS[index]));
        Some(Bar { strategy, case, bytes, from, to, fill, reading: reading.clone() })
    });
    Lane {
        label: (Tone::Plain, format!("{strategy}: {}", time(times.first.median))),
        bars: bars.collect(),
    }
}
