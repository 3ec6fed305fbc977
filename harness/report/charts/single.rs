//! A series with one size, as bars.

use super::curves::Quantity;
use super::{caption, spread_note, timed};
use crate::analysis::series::{Cell, Point};
use crate::report::draw::{Axis, Bar, Bars, Caption};
use crate::report::outcome;
use crate::report::study::Study;
use crate::report::text::{percent, round, round_time, significant, time};

/// Time, or throughput where the series has one.
pub(super) fn lay_out(study: &Study, point: &Point, quantity: Quantity) -> Option<(Bars, Caption)> {
    let teraflops = match quantity {
        Quantity::Throughput => Some(study.teraflops(point)?),
        _ => None,
    };
    let value = |seconds: f64| teraflops.map_or(seconds, |teraflops| teraflops / seconds);
    let words = |seconds: f64| match teraflops {
        Some(_) => format!("{} TFLOP/s", significant(value(seconds), 3)),
        None => time(seconds),
    };
    let bar = |cell: &Cell| {
        let first = cell.times.map(|times| times.first);
        let reached = outcome::share(cell, |row| row.floor_s);
        let label = match (first, reached) {
            (None, _) => outcome::absence(cell.row.status, study.key()).to_owned(),
            (Some(first), None) => words(first.median),
            (Some(first), Some(share)) => {
                format!("{}, {} of floor", words(first.median), percent(share))
            }
        };
        Bar {
            strategy: cell.row.case.strategy,
            length: first.map(|first| value(first.median)),
            spread: first
                .and_then(|first| first.interval)
                .map(|(low, high)| (value(low), value(high))),
            label,
            failed: !outcome::unmeasured(cell.row.status),
            reading: vec![outcome::reading(study, cell, |_| None)],
        }
    };
    let noted = super::never_measured(study);
    let cells = point.cells.iter().filter(|(strategy, _)| !noted.contains_key(strategy));
    let mut bars: Vec<Bar> = cells.map(|(_, cell)| bar(cell)).collect();
    bars.sort_by_key(|bar| bar.length.is_none());
    let floor = outcome::floor(point)
        .map(|floor| (value(floor), format!("at the floor: {}", words(floor))));
    let ends = bars.iter().filter_map(|bar| {
        let (length, (a, b)) = (bar.length?, bar.spread.unwrap_or_default());
        Some(a.max(b).min(1.5 * length).max(length))
    });
    let ends = ends.chain(floor.as_ref().map(|floor| floor.0));
    let (title, axis) = match teraflops {
        Some(_) => ("Throughput", Axis::from_zero("TFLOP/s (higher is better)", ends, round)),
        None => ("Time", Axis::from_zero("time (lower is better)", ends, round_time)),
    };
    let mut caption = caption(study, format!("{title} of {}", timed(study)), spread_note(study));
    caption.subject.push(outcome::size(point));
    if floor.is_some() && point.cells.values().any(|cell| cell.origins.len() > 1) {
        let note = "Each run is held to its own floor, and the shares are their medians. The line is one run's.";
        caption.notes.push(note.to_owned());
    }
    if point.cells.values().any(outcome::beat_its_floor) {
        caption.notes.push(outcome::FLOOR_BEATEN.to_owned());
    }
    Some((Bars { axis, bars, floor }, caption))
}
