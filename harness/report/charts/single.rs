//! One size of a series, as bars.

use super::caption;
use super::curves::View;
use crate::report::draw::{Axis, Bar, Bars, Chart, Fill, Form, Lane, Panel, Scale, Spacing, Tone};
use crate::report::findings::Findings;
use crate::report::outcome::{self, Amount};
use crate::report::section::Section;
use crate::report::text::{percent, slowdown, time};
use oversub_advice::series::{Cell, Point};

/// `view` is the time, the throughput or the slowdown.
pub(super) fn chart(
    gpu: &Section,
    findings: &Findings,
    point: &Point,
    view: View,
) -> Option<Chart> {
    let amount = if view == View::Throughput { Some(Amount::of(point)?) } else { None };
    let value = |seconds: f64| amount.map_or(seconds, |amount| amount.rate(seconds));
    let words = |seconds| amount.map_or_else(|| time(seconds), |it| it.rate_in_words(seconds, 3));
    let limit_name = if amount.is_some() { "ceiling" } else { "floor" };
    let (mut ends, untried) = (Vec::new(), findings.never_measured());
    let lane = |cell: &Cell| {
        let (strategy, reading) = (cell.row.case.strategy, outcome::reading(cell, None));
        let Some(time) = outcome::time(cell) else {
            let tone = if outcome::unmeasured(cell) { Tone::Muted } else { Tone::Alert };
            return Some(Lane { label: (tone, reading), bars: Vec::new() });
        };
        let (to, spread, label) = if view == View::Slowdown {
            let times = findings.slowdown(strategy, point)?;
            (times, None, format!("{} slower", slowdown(times)))
        } else {
            let share = outcome::share(cell);
            let share = share.map(|share| format!(", {} of {limit_name}", percent(share)));
            let spread = time.interval.map(|(a, b)| (value(a), value(b)));
            (value(time.median), spread, words(time.median) + &share.unwrap_or_default())
        };
        ends.push(spread.map_or(to, |(a, b)| a.max(b).min(1.5 * to).max(to)));
        let (fill, reading, &Point { n: case, bytes, .. }) =
            (Fill::Strategy(spread), vec![reading], point);
        let bars = vec![Bar { strategy, case, bytes, from: 0.0, to, fill, reading }];
        Some(Lane { label: (Tone::Plain, format!("{strategy}: {label}")), bars })
    };
    let tried = findings.shown.iter().filter(|it| !untried.contains_key(it));
    let mut lanes: Vec<Lane> =
        tried.filter_map(|it| point.cells.get(it)).filter_map(lane).collect();
    lanes.sort_by_key(|lane| lane.bars.is_empty());
    lanes.first()?.bars.first()?;
    let floor = outcome::floor(point).filter(|_| view != View::Slowdown);
    let limit = floor.map(|floor| (value(floor), limit_name, words(floor)));
    ends.extend(limit.as_ref().map(|limit| limit.0));
    let (name, title, scale) = view.describe(caption::timed(findings), amount);
    let are_merged = limit.is_some() && point.cells.values().any(|cell| cell.origins.len() > 1);
    let notes = [
        Some(if view == View::Slowdown { caption::SLOWDOWN } else { caption::spread(findings) }),
        are_merged.then_some("Each run's share is of its own floor. The line is one run's."),
        findings.beat_its_floor().then_some(outcome::FLOOR_BEATEN),
    ];
    let note = Vec::from_iter(notes.into_iter().flatten()).join(" ");
    let axis = Axis::new(Scale { spacing: Spacing::FromZero, ..scale }, ends);
    let panel = Panel::new(outcome::size(point), Form::Bars(Bars { axis, lanes, limit }));
    Some(caption::around([panel], (gpu, findings), [name, &title, &note]))
}
