//! One series as curves, against size or against the ratio to capacity.

use super::{caption, scales};
use crate::report::draw::{Absence, Axis, Bracket, Chart, Curve, Dot, Lines, Panel, Scale};
use crate::report::findings::Findings;
use crate::report::outcome::{self, Amount};
use crate::report::section::Section;
use crate::report::text::{exact_time, list, significant};
use itertools::Itertools;
use oversub_advice::cost::Cost;
use oversub_advice::crossover::{Crossover, Kind};
use oversub_advice::series::{Cell, Point};
use oversub_model::{Bytes, Figure, Status, Strategy, Workload};
use std::collections::BTreeMap;

const MOST_BRACKETS: usize = 6;
/// Sizes further below capacity would squeeze those that matter into a corner.
const LEAST_RATIO: f64 = 0.25;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum View {
    Time,
    Relative,
    Throughput,
    /// Throughput against the ratio to capacity.
    Capacity,
    Slowdown,
    Link,
}

impl View {
    fn is_rate(self) -> bool {
        matches!(self, Self::Throughput | Self::Capacity)
    }

    /// Its name in a chart's path, its title and its scale. A rate is of `amount`.
    pub fn describe(self, timed: &str, amount: Option<Amount>) -> (&'static str, String, Scale) {
        let in_bytes = matches!(amount, Some(Amount::Gigabytes(_)));
        let rate = if in_bytes { scales::BANDWIDTH } else { scales::TFLOPS };
        let relative = "Time relative to device (cudaMalloc and pageable copies)";
        match self {
            Self::Time => ("time", format!("Time of {timed}"), scales::TIME),
            Self::Relative => ("relative", relative.into(), scales::RELATIVE),
            Self::Throughput if in_bytes => ("bandwidth", format!("Bandwidth of {timed}"), rate),
            Self::Throughput => ("tflops", format!("Throughput of {timed}"), rate),
            Self::Capacity => ("capacity", "Throughput around and past capacity".into(), rate),
            Self::Slowdown => {
                ("slowdown", format!("Slowdown past capacity of {timed}"), scales::SLOWDOWN)
            }
            Self::Link => ("link", caption::LINK_TITLE.into(), scales::LINK),
        }
    }
}

pub(super) struct Plot<'f, 'a> {
    findings: &'f Findings<'a>,
    view: View,
    strategies: Vec<Strategy>,
    across: Scale,
    /// Each size shown, at its place on the horizontal axis.
    places: Vec<(f64, &'f Point<'a>)>,
}

pub(super) fn chart(gpu: &Section, findings: &Findings, view: View) -> Option<Chart> {
    let plot = Plot::new(findings, view, Strategy::ALL)?;
    let (mut lines, (name, title, scale)) = (plot.lines(), plot.describe());
    let in_flops = scale.name == scales::TFLOPS.name;
    let left_out = lines.brackets.split_off(lines.brackets.len().min(MOST_BRACKETS)).len();
    let external = findings.key().workload == Workload::External;
    let basis = match view {
        View::Slowdown => caption::SLOWDOWN,
        View::Link => caption::LINK,
        _ => caption::spread(findings),
    };
    let notes = [
        (true, basis),
        (view == View::Slowdown && findings.beat_its_floor(), outcome::FLOOR_BEATEN),
        (!lines.brackets.is_empty(), "a → b: b takes over from a within the bracket."),
        (lines.brackets.iter().any(|bracket| bracket.decisive), "Shading: the fastest changes."),
        (left_out > 0, &caption::not_drawn(left_out, "crossover").unwrap_or_default()),
        (external && in_flops, "Each imported time is taken to be of one GEMM."),
    ];
    let note = notes.iter().filter_map(|(holds, note)| holds.then_some(note)).join(" ");
    Some(caption::around([Panel::of_lines(lines)], (gpu, findings), [name, &title, &note]))
}

impl<'f, 'a> Plot<'f, 'a> {
    /// `None` if it would have no figure in it, or only `device` beside itself.
    pub fn new(findings: &'f Findings<'a>, view: View, among: &[Strategy]) -> Option<Self> {
        let (key, points) = (findings.key(), findings.series.points.iter());
        let by_ratio = matches!(view, View::Capacity | View::Slowdown)
            || (view == View::Link && (key.capacity.is_some() || findings.curve.is_some()));
        let (across, place): (_, fn(&Point) -> Option<f64>) = match key.family.is_squares() {
            _ if by_ratio => (scales::RATIO, |point| point.ratio()),
            true => (scales::N, |point| Some(point.n as f64)),
            false => (scales::BYTES, |point| Some(point.bytes as f64)),
        };
        let mut places: Vec<_> = points.filter_map(|point| Some((place(point)?, point))).collect();
        places.sort_by(|a, b| a.0.total_cmp(&b.0));
        if by_ratio {
            let far = places.partition_point(|(ratio, _)| *ratio < LEAST_RATIO);
            places.drain(..far.min(places.len().saturating_sub(2)));
        }
        if view == View::Relative {
            let last = places.iter().rposition(|(_, at)| at.status(Strategy::Device).is_some());
            places.truncate(last? + 1);
        }
        let strategies = findings.shown.iter().copied().filter(|it| among.contains(it)).collect();
        let plot = Self { findings, view, strategies, across, places };
        let says_something =
            |curve: &Curve| view != View::Relative || curve.strategy != Strategy::Device;
        plot.curves().iter().any(says_something).then_some(plot)
    }

    fn is_by_ratio(&self) -> bool {
        self.across.name == scales::RATIO.name
    }

    fn describe(&self) -> (&'static str, String, Scale) {
        let amount = self.places.first().and_then(|at| Amount::of(at.1));
        self.view.describe(caption::timed(self.findings), amount)
    }

    /// Where a figure is drawn. For a rate, the figure is still a time.
    fn dot(&self, (x, point): (f64, &Point), figure: Figure) -> Option<Dot> {
        let amount = if self.view.is_rate() { Some(Amount::of(point)?) } else { None };
        let value = |figure: f64| amount.map_or(figure, |amount| amount.rate(figure));
        let spread = figure.interval.map(|(low, high)| (value(low), value(high)));
        Some(Dot { x, y: value(figure.median), spread, case: Some(point.n) })
    }

    fn dot_of(&self, strategy: Strategy, (x, point): (f64, &Point)) -> Option<Dot> {
        let cell = point.cells.get(&strategy)?;
        let time = outcome::time(cell)?;
        let scaled = |Figure { median, interval }, by: f64| Figure {
            median: median * by,
            interval: interval.map(|(low, high)| (low * by, high * by)),
        };
        let figure = match self.view {
            View::Time | View::Throughput | View::Capacity => time,
            View::Relative => {
                let cost = Cost::headline(self.findings.key().workload);
                let (own, device) = point.against(strategy, Strategy::Device, cost)?;
                scaled(own, 1.0 / device.median)
            }
            View::Slowdown => scaled(time, self.findings.slowdown(strategy, point)? / time.median),
            View::Link => {
                let (inward, outward) = outcome::link_bytes(cell)?;
                Figure::without_spread((inward as f64 + outward as f64) / point.bytes as f64)
            }
        };
        self.dot((x, point), figure)
    }

    /// A line breaks at a case with no time. It passes a size that was never planned for it, or
    /// whose run has nothing to hold the time to.
    /// The plainer markers come last, so that they show on top of those that they tie with.
    fn curves(&self) -> Vec<Curve> {
        let curve = |strategy: Strategy| {
            let dots = self.places.iter().filter_map(|&(x, point)| {
                let has_time =
                    |strategy| Some(outcome::time(point.cells.get(&strategy)?).is_some());
                let reference =
                    if self.view == View::Relative { Strategy::Device } else { strategy };
                match has_time(strategy)? & has_time(reference)? {
                    true => self.dot_of(strategy, (x, point)).map(Some),
                    false => Some(None),
                }
            });
            let colour = strategy.properties().colour;
            // Paging sets in abruptly, so a long line across capacity would make up its figures.
            let is_cliff = |a: &Dot, b: &Dot| {
                self.is_by_ratio() && strategy.is_paged() && a.x < 1.0 && b.x > (1.5 * a.x).max(1.0)
            };
            let whole = segments(dots);
            let parts = whole.iter().flat_map(|dots| dots.chunk_by(|a, b| !is_cliff(a, b)));
            Curve { strategy, segments: parts.map(<[_]>::to_vec).collect(), colour, label: None }
        };
        let curves = self.strategies.iter().copied().rev().map(curve);
        curves.filter(|curve| !curve.segments.is_empty()).collect()
    }

    /// At small sizes the floor lies far below every time, so it is cut off at `least`.
    fn floor(&self, least: f64) -> Vec<Vec<Dot>> {
        let floor = |point: &Point| match self.view {
            View::Relative => outcome::share(point.cells.get(&Strategy::Device)?),
            View::Slowdown => self.findings.least_slowdown(point),
            View::Link => None,
            _ => outcome::floor(point),
        };
        let dots =
            self.places.iter().filter_map(|&at| self.dot(at, Figure::without_spread(floor(at.1)?)));
        let (mut shown, mut previous) = (Vec::new(), None::<Dot>);
        for dot in dots {
            if let Some(last) = previous.replace(dot).filter(|it| (it.y < least) != (dot.y < least))
            {
                let x = last.x * (dot.x / last.x).powf((least / last.y).log(dot.y / last.y));
                shown.push(Some(Dot { x, y: least, spread: None, case: None }));
            }
            shown.push((dot.y >= least).then_some(dot));
        }
        segments(shown.into_iter())
    }

    /// Where the data just fills free memory, unless that is far from every size shown.
    fn capacity(&self) -> Option<(f64, String)> {
        let mut ratios =
            self.places.iter().filter_map(|&(x, point)| Some((point.ratio()?, x, point)));
        let (ratio, x, point) =
            ratios.clone().min_by(|a, b| a.0.ln().abs().total_cmp(&b.0.ln().abs()))?;
        let x = match self.findings.key().family.is_squares() {
            _ if self.is_by_ratio() => 1.0,
            _ if ratios.all(|(ratio, ..)| ratio < 0.4) => return None,
            true => x / ratio.sqrt(),
            false => x / ratio,
        };
        Some(match self.findings.key().capacity {
            Some(free) => (x, format!("capacity: {} left free by a ballast", Bytes(free))),
            None => (x, format!("capacity: {} free", Bytes(point.free_bytes?))),
        })
    }

    /// Those that change the winner come first.
    fn brackets(&self) -> Vec<Bracket> {
        let place = |n| Some(self.places.iter().find(|(_, point)| point.n == n)?.0);
        let bracket = |(found, above): &(Crossover, Vec<Strategy>)| {
            let (from, to) = (place(found.from_n)?, place(found.to_n)?);
            let cause = if found.kind == Kind::Capacity { " runs out" } else { "" };
            let span = match self.findings.key().family.is_squares() {
                _ if self.is_by_ratio() => {
                    format!("{}–{}×", significant(from, 3), significant(to, 3))
                }
                true => format!("{from}–{to}"),
                false => format!("{} to {}", Bytes(from as u64), Bytes(to as u64)),
            };
            let above = list(above.iter().filter(|it| self.strategies.contains(it)));
            let label = format!("{}{cause} → {above}: {span}", found.below);
            let is_shown = self.strategies.contains(&found.below) && !above.is_empty();
            is_shown.then_some(Bracket { from, to, label, decisive: found.changes_winner })
        };
        let crossovers = self.findings.crossovers.iter().filter(|_| self.view != View::Link);
        crossovers.filter_map(bracket).sorted_by_key(|it| !it.decisive).collect()
    }

    /// Strategies that lack a time at the same sizes, for the same reason, share a strip.
    fn absences(&self) -> Vec<Absence> {
        let (noted, mut gaps) = (self.findings.never_measured(), BTreeMap::<_, Vec<f64>>::new());
        for (x, point) in &self.places {
            for (strategy, cell) in point.cells.iter().filter(|it| self.strategies.contains(it.0)) {
                if outcome::time(cell).is_none() && !noted.contains_key(strategy) {
                    let expected = strategy.must_fit() && cell.row.status == Status::OutOfMemory;
                    let kind = (
                        outcome::absence(cell.row),
                        !outcome::unmeasured(cell),
                        expected,
                        *strategy,
                    );
                    gaps.entry(kind).or_default().push(*x);
                }
            }
        }
        let mut absences: Vec<Absence> = Vec::new();
        for ((why, failed, expected, strategy), places) in gaps.into_iter().rev() {
            let why = format!(": {why}");
            match absences.iter_mut().find(|it| it.places == places && it.label.ends_with(&why)) {
                Some(alike) => {
                    alike.label.insert_str(0, &format!("{strategy}, "));
                    alike.expected &= expected;
                }
                None => absences.insert(
                    0,
                    Absence { label: format!("{strategy}{why}"), places, failed, expected },
                ),
            }
        }
        absences
    }

    fn reading(&self, (x, point): (f64, &Point)) -> (f64, Vec<String>) {
        let line = |cell: &Cell| {
            let dot = self.dot_of(cell.row.case.strategy, (x, point));
            let value = dot.and_then(|dot| match self.view {
                View::Time => None,
                View::Relative | View::Slowdown => Some(significant(dot.y, 4) + "×"),
                View::Link => outcome::link_in_words(cell),
                _ => Some(Amount::of(point)?.rate_in_words(outcome::time(cell)?.median, 4)),
            });
            outcome::reading(cell, value)
        };
        let time = |cell: &Cell| outcome::time(cell).map_or(f64::MAX, |time| time.median);
        let cells = self.strategies.iter().filter_map(|strategy| point.cells.get(strategy));
        let cells = cells.sorted_by(|a, b| time(a).total_cmp(&time(b))).map(line);
        let floor = outcome::floor(point).map(|floor| format!("floor: {}", exact_time(floor)));
        (x, [outcome::size(point)].into_iter().chain(cells).chain(floor).collect())
    }

    pub fn lines(&self) -> Lines {
        let (curves, capacity) = (self.curves(), self.capacity());
        let dots = curves.iter().flat_map(Curve::dots);
        let least = dots.clone().map(|dot| dot.y).fold(f64::MAX, f64::min);
        let limit = match self.view {
            _ if self.view.is_rate() => (self.floor(0.0), "ceiling"),
            View::Slowdown => (self.floor(0.0), "floor"),
            _ => (self.floor(least / 2.0), "floor"),
        };
        let y =
            Axis::new(self.describe().2, dots.chain(limit.0.iter().flatten()).flat_map(Dot::reach));
        let across = self.places.iter().map(|at| at.0).chain(capacity.as_ref().map(|line| line.0));
        let (x, brackets, absences) =
            (Axis::new(self.across, across), self.brackets(), self.absences());
        let readings = self.places.iter().map(|&at| self.reading(at)).collect();
        Lines { x, y, curves, limit, capacity, brackets, absences, readings }
    }
}

/// Splits a line where a dot is missing.
pub(super) fn segments(dots: impl Iterator<Item = Option<Dot>>) -> Vec<Vec<Dot>> {
    let dots: Vec<_> = dots.collect();
    let unbroken = dots.split(Option::is_none).filter(|segment| !segment.is_empty());
    unbroken.map(|segment| segment.iter().flatten().copied().collect()).collect()
}
