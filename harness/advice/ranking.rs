//! Every strategy's times at each size of a series, and the one rule for who wins.

use crate::cost::{Cost, Times};
use crate::floor::Speeds;
use crate::series::{Point, Series};
use crate::tie::{self, apart};
use oversub_model::{Figure, HostMemoryKind, Status, Strategy, median};
use std::collections::BTreeMap;

/// Times within this factor of the least are a tie, which goes to the simplest strategy.
pub(crate) const TIE: f64 = 1.04;
/// A strategy that was skipped at a size is taken to be at least this much slower than the best there.
const SKIPPED: f64 = 1.05;
/// Times of the very same copies and kernel differ by up to this factor, or by these seconds.
const SCATTER: f64 = 1.15;
const JITTER_S: f64 = 8e-6;

/// Where a time comes from, from the firmest down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Measured,
    /// From sizes on both sides.
    Interpolated,
    Extrapolated,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry {
    pub times: Times,
    pub origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub figure: Figure,
    pub origin: Origin,
}

/// The strategies that have a cost at one size, and the one to use.
#[derive(Debug, Clone, Default)]
pub struct Standing {
    pub costs: BTreeMap<Strategy, Estimate>,
    /// `None` where nothing ran, or only paged memory did.
    pub winner: Option<Strategy>,
}

/// A strategy that wins from one point to another, by index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Winner {
    pub strategy: Strategy,
    pub first: usize,
    pub last: usize,
}

#[derive(Debug, Clone)]
pub struct Ranking<'a> {
    pub series: &'a Series<'a>,
    /// One for each point of the series.
    pub standings: Vec<Standing>,
}

/// Of the entries that tie with the quickest, the first by `preference`.
pub(crate) fn winner<T: Copy, K: Ord>(
    times: impl Iterator<Item = (T, f64)> + Clone,
    preference: impl Fn(T) -> K,
) -> Option<T> {
    let least = times.clone().map(|(_, seconds)| seconds).reduce(f64::min)?;
    let tied = times.filter(|&(_, seconds)| seconds <= TIE * least);
    tied.map(|(entry, _)| entry).min_by_key(|&entry| preference(entry))
}

/// Paged memory can hang a GPU, so it wins no tie.
pub(crate) fn simplicity(strategy: Strategy) -> (bool, u32) {
    (strategy.is_paged(), strategy.properties().complexity)
}

/// Whether data that fits is then in ordinary device memory, where a pass takes the same time.
pub(crate) fn is_resident(strategy: Strategy) -> bool {
    strategy.stays_on_device() && !strategy.is_paged()
}

impl<'a> Ranking<'a> {
    pub fn new(series: &'a Series<'a>, cost: Cost) -> Self {
        let standing = |point: &Point| {
            let cost = Cost { setup: cost.setup && point.has_setup(), ..cost };
            let estimate =
                |&Entry { times, origin }: &Entry| Estimate { figure: cost.of(&times), origin };
            let costs =
                BTreeMap::from_iter(point.entries.iter().map(|(s, own)| (*s, estimate(own))));
            let winner = winner(costs.iter().map(|(s, own)| (*s, own.figure.median)), simplicity);
            Standing { winner: winner.filter(|own| !own.is_paged() || costs.len() > 1), costs }
        };
        Self { series, standings: series.points.iter().map(standing).collect() }
    }

    pub fn winners(&self) -> Vec<Winner> {
        let mut ranges: Vec<Winner> = Vec::new();
        for (index, standing) in self.standings.iter().enumerate() {
            match (standing.winner, ranges.last_mut()) {
                (Some(strategy), Some(range)) if range.strategy == strategy => range.last = index,
                (Some(strategy), _) => ranges.push(Winner { strategy, first: index, last: index }),
                (None, _) => {}
            }
        }
        ranges
    }
}

impl Standing {
    /// Every strategy with its cost in seconds, cheapest first.
    pub(crate) fn ranked(&self) -> Vec<(Strategy, f64)> {
        let mut ranked = Vec::from_iter(self.costs.iter().map(|(s, own)| (*s, own.figure.median)));
        ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
        ranked
    }

    /// The others that are not clearly slower than the winner, cheapest first.
    pub fn tied(&self) -> Vec<Strategy> {
        let Some(winner) = self.winner else { return Vec::new() };
        let ties =
            |other| tie::order(self.costs[&winner].figure, self.costs[&other].figure).is_ge();
        let ranked = self.ranked().into_iter().map(|(strategy, _)| strategy);
        ranked.filter(|&other| other != winner && ties(other)).collect()
    }

    /// How many strategies were measured here.
    pub fn ran(&self) -> usize {
        self.costs.values().filter(|own| own.origin == Origin::Measured).count()
    }
}

type Measured = BTreeMap<Strategy, Times>;

/// Gives each point its entries.
pub(crate) fn complete(series: &mut Series) {
    let measured = Vec::from_iter(series.points.iter().map(Point::comparable_times));
    let speeds = series.peaks.speeds(series.key.dtype, None);
    for index in 0..measured.len() {
        let entry = |&strategy: &Strategy| match measured[index].get(&strategy) {
            Some(&times) => Some((strategy, Entry { times, origin: Origin::Measured })),
            None => Some((strategy, estimate(series, &measured, strategy, index, speeds)?)),
        };
        let mut entries = BTreeMap::from_iter(series.strategies().iter().filter_map(entry));
        let point = &mut series.points[index];
        if point.fits {
            pool(&mut entries, is_resident, |times| times.steady.as_mut(), |_, _| true);
            // `streamed` too copies a small job whole, and the link's rate says how small.
            let first = |strategy| point.floors(strategy, speeds)[1];
            let copies_alike = |own: Strategy| {
                own.properties().host_memory == HostMemoryKind::Pinned
                    && (is_resident(own)
                        || series.peaks.link.is_some() && first(own) == first(Strategy::Pinned))
            };
            let ties =
                |own: f64, all| apart(own, all) < SCATTER.ln() || (own - all).abs() < JITTER_S;
            pool(&mut entries, copies_alike, |times| Some(&mut times.first), ties);
        }
        point.entries = entries;
    }
}

/// Gives strategies that do the same work the median of their measured times, so that noise crowns none.
fn pool(
    entries: &mut BTreeMap<Strategy, Entry>,
    is_alike: impl Fn(Strategy) -> bool,
    part: impl Fn(&mut Times) -> Option<&mut Figure>,
    applies: impl Fn(f64, f64) -> bool,
) {
    let alike = entries.iter_mut().filter(|(strategy, _)| is_alike(**strategy));
    let alike =
        Vec::from_iter(alike.filter_map(|(_, own)| Some((part(&mut own.times)?, own.origin))));
    let measured = alike.iter().filter(|(_, origin)| *origin == Origin::Measured);
    let Some(all) = median(&Vec::from_iter(measured.map(|(own, _)| own.median))) else { return };
    for (own, origin) in alike {
        if origin == Origin::Interpolated || origin == Origin::Measured && applies(own.median, all)
        {
            *own = tie::scaled(*own, all / own.median);
        }
    }
}

/// A strategy's times at a point that it missed, from the nearest points below and above where it
/// ran, with neither a fault nor capacity between.
fn estimate(
    series: &Series,
    measured: &[Measured],
    strategy: Strategy,
    index: usize,
    speeds: Speeds,
) -> Option<Entry> {
    let (points, here) = (&series.points, &measured[index]);
    let is_clear =
        |at: &usize| points[*at].fits == points[index].fits && !points[*at].broke(strategy);
    let ran = |at: &usize| measured[*at].contains_key(&strategy);
    let below = (0..=index).rev().take_while(is_clear).find(ran);
    let above = (index..points.len()).take_while(is_clear).find(ran);
    let (low, high) = (below.or(above)?, above.or(below)?);
    let origin = if low == high { Origin::Extrapolated } else { Origin::Interpolated };
    let bytes = |at: usize| points[at].bytes as f64;
    let share = |strategy, at: usize, part: usize| {
        Some(
            points[at].floors(strategy, speeds)[part] / measured[at].get(&strategy)?.parts()[part]?,
        )
    };
    // It keeps its share of its floor, but for the change in that of the rival nearest in time:
    // another cuBLAS kernel, or another host, moves both.
    let project = |from: usize, part: usize| {
        let seconds = |strategy| measured[from].get(&strategy)?.parts()[part];
        let own = seconds(strategy)?;
        let changes = here.keys().filter_map(|&rival| {
            let change = share(rival, index, part)? / share(rival, from, part)?;
            Some((apart(seconds(rival)?, own), change))
        });
        let change = changes.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |(_, change)| change);
        Some(points[index].floors(strategy, speeds)[part] / share(strategy, from, part)? / change)
    };
    let weight = apart(bytes(index), bytes(low)) / apart(bytes(high), bytes(low)).max(1e-9);
    let headline = |times: &Times| Cost::headline(series.key.workload).of(times).median;
    let best = here.values().min_by(|a, b| headline(a).total_cmp(&headline(b)))?.parts();
    let skipped = points[index].status(strategy) == Some(Status::Skipped);
    let is_held_back = here.len() > 1 && (skipped || origin == Origin::Extrapolated);
    let [setup, first, steady] = [0, 1, 2].map(|part| {
        let (low, high) = (project(low, part)?, project(high, part)?);
        let least = best[part].filter(|_| is_held_back).map_or(0.0, |best| SKIPPED * best);
        Some(Figure::without_spread((low * (high / low).powf(weight)).max(least)))
    });
    let times = Times { setup, first: first?, steady };
    (low != high || !strategy.is_paged()).then_some(Entry { times, origin })
}
