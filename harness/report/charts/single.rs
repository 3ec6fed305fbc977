//! A series with one size, as bars.

use super::{caption, spread_note, timed};
use crate::analysis::series::{Cell, Point};
use crate::report::draw::{Axis, Bar, Bars, Caption};
use crate::report::outcome;
use crate::report::study::Study;
use crate::report::text::{percent, round_time, significant, time};

pub(super) fn lay_out(study: &Study, point: &Point) -> (Bars, Caption) {
    let rate = |seconds: f64| {
        Some(format!("{} TFLOP/s", significant(study.teraflops(point)? / seconds, 3)))
    };
    let bar = |cell: &Cell| {
        let first = cell.times.map(|times| times.first);
        let label = match first.map(|first| first.median) {
            None => outcome::absence(cell.row.status, study.key()).to_owned(),
            Some(seconds) => {
                rate(seconds).map_or(time(seconds), |rate| format!("{}, {rate}", time(seconds)))
            }
        };
        let reached = outcome::share(cell, |row| row.floor_s);
        let reached = reached.map(|share| format!("{} of the floor reached", percent(share)));
        Bar {
            strategy: cell.row.case.strategy,
            length: first.map(|first| first.median),
            spread: first.and_then(|first| first.interval),
            label,
            failed: !outcome::unmeasured(cell.row.status),
            reading: [outcome::reading(study, cell, rate)].into_iter().chain(reached).collect(),
        }
    };
    let noted = super::never_measured(study);
    let cells = point.cells.iter().filter(|(strategy, _)| !noted.contains_key(strategy));
    let bars: Vec<Bar> = cells.map(|(_, cell)| bar(cell)).collect();
    let floor = outcome::floor(point);
    let ends = bars.iter().filter_map(|bar| bar.spread.map(|(_, high)| high).or(bar.length));
    let axis = Axis::from_zero("time (lower is better)", ends.chain(floor), round_time);
    let floor = floor.map(|floor| (floor, format!("hardware floor: {}", time(floor))));
    let mut caption = caption(study, format!("Time of {}", timed(study)), spread_note(study));
    caption.subject = format!("{} · {}", caption.subject, outcome::size(point));
    (Bars { axis, bars, floor }, caption)
}
