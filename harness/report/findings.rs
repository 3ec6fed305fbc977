//! A series with what analysis found in it, and the names that the report gives it.

use super::outcome::{beat_its_floor, unmeasured};
use super::text::{list, significant};
use itertools::Itertools;
use oversub_advice::cost::Cost;
use oversub_advice::crossover::{self, Crossover, Kind};
use oversub_advice::oversubscription::Curve;
use oversub_advice::ranking::{Origin, Ranking, Winner};
use oversub_advice::record::Source;
use oversub_advice::series::{Cell, Key, Point, Series};
use oversub_model::{Bytes, Row, Strategy, Workload};
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub(super) struct Findings<'a> {
    pub series: Series<'a>,
    /// In buffers that already exist, which is what the charts show.
    pub winners: Vec<WinningRange>,
    /// Those that change the winner, the first where memory runs out, and those of `zero-copy`
    /// against plain and pinned copies. Each has every strategy that takes over there.
    pub crossovers: Vec<(Crossover, Vec<Strategy>)>,
    /// If it passes capacity, and has a resident run to be held to.
    pub curve: Option<Curve<'a>>,
    /// The strategies to draw.
    pub shown: Vec<Strategy>,
    /// The start of its charts' paths.
    pub stem: String,
    /// At each point: the strategy that `recommend` names, and whether it had no rival there.
    advised: Vec<Option<(Strategy, bool)>>,
}

/// One of the ranking's winners, with what to know before calling it the fastest.
#[derive(serde::Serialize)]
pub(super) struct WinningRange {
    pub strategy: Strategy,
    pub from_n: u64,
    pub to_n: u64,
    pub from_bytes: u64,
    pub to_bytes: u64,
    /// Those that tie with it at half the sizes or more, of those where it had a rival.
    pub tied: Vec<Strategy>,
    /// The size from which no other strategy has a time.
    pub alone_from_n: Option<u64>,
}

/// A size past capacity, with the strategy that is advised there.
pub(super) struct Overflow<'p, 'a> {
    pub point: &'p Point<'a>,
    pub ratio: f64,
    pub strategy: Strategy,
    pub slowdown: f64,
    pub ran_alone: bool,
}

impl<'a> Findings<'a> {
    pub fn new(series: Series<'a>, curve: Option<Curve<'a>>, shown: &[Strategy]) -> Self {
        let ranking = Ranking::new(&series, Cost::headline(series.key.workload));
        let advised = ranking.standings.iter().map(|at| Some((at.winner?, at.ran() < 2))).collect();
        let winners = winners(&series, &ranking);
        let crossovers = crossovers(&series, &winners);
        let is_shown = |it: &Strategy| shown.is_empty() || shown.contains(it);
        let shown = series.strategies().into_iter().filter(is_shown).collect();
        Self { crossovers, winners, series, curve, shown, advised, stem: String::new() }
    }

    pub fn key(&self) -> &Key<'a> {
        &self.series.key
    }

    /// The winners when each GEMM pays for its own buffers. None unless setup was timed throughout.
    pub fn winners_with_setup(&self) -> Vec<WinningRange> {
        let timed =
            !self.key().workload.is_steady() && self.series.points.iter().all(Point::has_setup);
        let ranking = timed.then(|| Ranking::new(&self.series, Cost::job(1)));
        ranking.map_or(Vec::new(), |ranking| winners(&self.series, &ranking))
    }

    pub fn cells(&self) -> impl Iterator<Item = &Cell<'a>> + Clone {
        self.series.points.iter().flat_map(|point| point.cells.values())
    }

    /// Its workload, with what changes the work: for a title.
    pub fn workload(&self) -> String {
        let Key { dtype, family, workload, .. } = *self.key();
        let columns = self.series.points.iter().map(|point| point.shape.n).all_equal_value();
        match (workload, columns) {
            _ if workload.has_rows() => workload.to_string(),
            (Workload::Gemv, Ok(columns)) => {
                format!("gemv, {dtype}, batch size {columns}")
            }
            (Workload::External, _) => format!("GEMM, {dtype}"),
            _ => list([workload.name(), dtype.name(), &family.to_string()]),
        }
    }

    /// What tells it from the other series of its GPU.
    pub fn name(&self) -> String {
        let Key { dtype, family, capacity, workload, .. } = *self.key();
        let gemm = |program: &str| list([dtype.name(), program, &family.to_string()]);
        let work = match workload {
            Workload::Gemm => gemm(""),
            Workload::UnifiedMemoryPerf => gemm("UnifiedMemoryPerf"),
            Workload::External => gemm("another harness"),
            _ => self.workload(),
        };
        list([
            work,
            capacity.map(|free| format!("ballast leaving {}", Bytes(free))).unwrap_or_default(),
        ])
    }

    /// Whether its charts show a further pass over data that is in place. Some sources time no other.
    pub fn is_warm(&self) -> bool {
        let mut timed = self.cells().filter(|cell| cell.times.is_some()).peekable();
        self.key().workload.is_steady()
            || timed.peek().is_some() && timed.all(|cell| cell.row.first.is_none())
    }

    pub fn data(&self) -> &'static str {
        if self.is_warm() { "warm" } else { "cold" }
    }

    /// Whether a whole card, at the same ratio to capacity, would be slower.
    pub fn is_flattered_by_ballast(&self) -> bool {
        self.key().capacity.is_some() && self.key().workload.slows_with_excess()
    }

    /// How many times slower a strategy was than the same run's resident rate.
    pub fn slowdown(&self, strategy: Strategy, point: &Point) -> Option<f64> {
        let line = self.curve.as_ref()?.lines.get(&strategy)?;
        Some(line.iter().find(|on_curve| on_curve.n == point.n)?.slowdown)
    }

    pub fn least_slowdown(&self, point: &Point) -> Option<f64> {
        let (ratio, floor) = (point.ratio()?, &self.curve.as_ref()?.floor);
        Some(floor.iter().find(|(at, _)| (at / ratio - 1.0).abs() < 1e-3)?.1)
    }

    pub fn beat_its_floor(&self) -> bool {
        self.cells().any(beat_its_floor)
    }

    pub fn overflow(&self) -> impl Iterator<Item = Overflow<'_, 'a>> {
        self.series.points.iter().zip(&self.advised).filter_map(|(point, advised)| {
            let ((strategy, ran_alone), ratio) =
                ((*advised)?, point.ratio().filter(|it| *it > 1.0)?);
            // Paging can hang a GPU, so it is named only where it beat our own kernel without it.
            let has_rival = point.times().any(|(rival, _)| !rival.is_paged());
            let is_advised =
                !strategy.is_paged() || has_rival && self.key().source == Source::Measured;
            let slowdown = self.slowdown(strategy, point).filter(|_| is_advised)?;
            // Under 1 is noise, or the better overlap of a larger job. It is never promised.
            let slowdown = slowdown.max(1.0);
            Some(Overflow { point, ratio, strategy, slowdown, ran_alone })
        })
    }

    /// The strategies that were not tried at any size, each with its first row.
    pub fn never_measured(&self) -> BTreeMap<Strategy, &'a Row> {
        let by_strategy = self.cells().into_group_map_by(|cell| cell.row.case.strategy).into_iter();
        let untried = by_strategy.filter(|(_, cells)| cells.iter().copied().all(unmeasured));
        untried.map(|(strategy, cells)| (strategy, cells[0].row)).collect()
    }

    /// A range of sizes: as multiples of capacity under a ballast, where n alone would mislead.
    pub fn span(&self, from_n: u64, to_n: u64) -> String {
        let (key, sizes) = (self.key(), [from_n, to_n].into_iter().dedup());
        let points = [from_n, to_n].into_iter().dedup().filter_map(|n| self.series.point(n));
        let ratio = |n| Some(significant(self.series.point(n)?.ratio()?, 3));
        match (key.capacity, ratio(from_n), ratio(to_n)) {
            (Some(_), Some(from), Some(to)) => {
                format!("{}× capacity", [from, to].iter().dedup().join("–"))
            }
            _ if key.workload.has_rows() => points.map(|point| Bytes(point.bytes)).join(" to "),
            _ => format!("{} = {}", key.family.label(), sizes.format("–")),
        }
    }
}

fn crossovers(series: &Series, winners: &[WinningRange]) -> Vec<(Crossover, Vec<Strategy>)> {
    let mut crossovers = crossover::find(series, Cost::headline(series.key.workload));
    let leaves_the_winner = |found: &&Crossover| {
        let there = |won: &&WinningRange| (won.from_n..=won.to_n).contains(&found.to_n);
        found.kind == Kind::Capacity
            && winners.iter().filter(there).any(|won| won.strategy == found.above)
    };
    let running_out = (crossovers.iter().filter(leaves_the_winner))
        .min_by_key(|found| (!found.changes_winner, found.to_n, Reverse(found.from_n), found.below))
        .cloned();
    crossovers.retain(|found| {
        let involves = |strategy| [found.below, found.above].contains(&strategy);
        let copying = involves(Strategy::Device) || involves(Strategy::Pinned);
        found.changes_winner
            || Some(found) == running_out.as_ref()
            || (found.kind == Kind::Speed && involves(Strategy::ZeroCopy) && copying)
    });
    let place = |found: &Crossover| (found.from_n, found.to_n, found.below, found.kind);
    crossovers.sort_by_key(|found| (place(found), !found.changes_winner));
    let alike = crossovers.chunk_by(|a, b| place(a) == place(b));
    alike.map(|alike| (alike[0].clone(), alike.iter().map(|found| found.above).collect())).collect()
}

/// Where a strategy ran alone throughout its range, it won nothing.
fn winners(series: &Series, ranking: &Ranking) -> Vec<WinningRange> {
    let range = |Winner { strategy, first, last }| {
        let [(from_n, from_bytes), (to_n, to_bytes)] =
            [first, last].map(|at| (series.points[at].n, series.points[at].bytes));
        let standings = &ranking.standings[first..=last];
        let opposed = standings.iter().rposition(|at| at.ran() > 1)? + 1;
        let alone_from_n = series.points[first..=last].get(opposed).map(|point| point.n);
        let ties = standings[..opposed].iter().flat_map(|at| {
            at.tied().into_iter().filter(|tied| at.costs[tied].origin == Origin::Measured)
        });
        let ties = ties.collect_vec();
        let times = |strategy: &Strategy| ties.iter().filter(|tied| *tied == strategy).count();
        let mut tied = Strategy::ALL.to_vec();
        tied.retain(|strategy| 2 * times(strategy) >= opposed);
        Some(WinningRange { strategy, from_n, to_n, from_bytes, to_bytes, tied, alone_from_n })
    };
    ranking.winners().into_iter().filter_map(range).collect()
}
