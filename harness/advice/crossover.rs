//! The sizes between which one strategy overtakes another.

use super::cost::Cost;
use super::models::grouped;
use super::ranking::{Ranking, Winner, simplicity, winner};
use super::record::Profile;
use super::series::{Key, Point, Series};
use super::tie;
use oversub_model::named::named_enum;
use oversub_model::{Status, Strategy, Workload};
use std::collections::BTreeMap;

/// Sizes within this factor are one ratio, reached with different numbers of columns.
const SAME_RATIO: f64 = 1.015;

named_enum! {
    /// Why one strategy gives way to another.
    pub enum Kind: "a kind of crossover" {
        Speed = "speed",
        /// `below` runs out of memory and `above` goes on, whichever was faster before.
        Capacity = "capacity",
    }
}

/// A bracket between two measured sizes: `below` wins at `from_n`, and `above` at `to_n`.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub struct Crossover {
    pub kind: Kind,
    pub below: Strategy,
    pub above: Strategy,
    pub from_n: u64,
    pub to_n: u64,
    pub from_bytes: u64,
    pub to_bytes: u64,
    /// Bytes needed over bytes free.
    pub from_ratio: Option<f64>,
    pub to_ratio: Option<f64>,
    /// Whether `from_n` and `to_n` are columns of `gemv`, at one ratio.
    pub in_columns: bool,
    /// The sizes inside the bracket where the two tied.
    pub ties: Vec<u64>,
    /// Whether the best of all strategies changes here. One crossover is flagged for each change.
    pub changes_winner: bool,
}

impl Crossover {
    fn new(kind: Kind, pair: [Strategy; 2], from: &Point, to: &Point) -> Self {
        let [from, to] = [from, to].map(|point| (point.n, point.bytes, point.ratio()));
        Self::between(kind, pair, from, to)
    }

    fn between(
        kind: Kind,
        [below, above]: [Strategy; 2],
        (from_n, from_bytes, from_ratio): (u64, u64, Option<f64>),
        (to_n, to_bytes, to_ratio): (u64, u64, Option<f64>),
    ) -> Self {
        Self {
            kind,
            below,
            above,
            from_n,
            to_n,
            from_bytes,
            to_bytes,
            from_ratio,
            to_ratio,
            in_columns: false,
            ties: Vec::new(),
            changes_winner: false,
        }
    }
}

/// The crossovers of every pair of strategies, and every change of winner, in order of size.
pub fn find(series: &Series, cost: Cost) -> Vec<Crossover> {
    let strategies = series.strategies();
    let mut found = Vec::new();
    for &a in &strategies {
        for &b in strategies.iter().filter(|&&b| b != a) {
            found.extend(capacity(series, a, b));
            if a < b {
                found.extend(speed(series, cost, a, b));
            }
        }
    }
    let ranking = Ranking::new(series, cost);
    for change in ranking.winners().windows(2) {
        flag(&ranking, change[0], change[1], &mut found);
    }
    found.sort_by_key(|found| (found.from_n, found.to_n, found.below, found.above));
    found
}

/// Flags the bracket of a change of winner. It is added where the change is into or out of a tie.
fn flag(ranking: &Ranking, old: Winner, new: Winner, found: &mut Vec<Crossover>) {
    let (series, pair) = (ranking.series, [old.strategy, new.strategy]);
    let (from, to) = (&series.points[old.last], &series.points[new.first]);
    let spans = |own: &&mut Crossover| {
        let (first, last) = (series.points[old.first].n, series.points[new.last].n);
        [own.below, own.above] == pair
            && (first..=from.n).contains(&own.from_n)
            && (to.n..=last).contains(&own.to_n)
    };
    let full = new.first >= series.fitting && old.strategy.must_fit();
    if let Some(own) = found.iter_mut().find(spans) {
        own.changes_winner = true;
    } else if full || ranking.standings[new.first].costs.contains_key(&old.strategy) {
        let kind = if full { Kind::Capacity } else { Kind::Speed };
        found.push(Crossover { changes_winner: true, ..Crossover::new(kind, pair, from, to) });
    }
}

/// At each ratio past capacity, the columns of `gemv` from which `offload` clearly beats `spill`.
/// Both ends are the fewest columns measured, where it does so from the start.
pub fn in_columns<'a>(series: &[Series<'a>]) -> Vec<(Key<'a>, Crossover)> {
    let pair @ [spill, offload] = [Strategy::Spill, Strategy::Offload];
    let mut trials: BTreeMap<_, Vec<(&Point, Key, bool)>> = BTreeMap::new();
    for own @ &Series { key, .. } in series.iter().filter(|own| own.key.workload == Workload::Gemv)
    {
        let rest = (key.gpu, key.memory_class, key.memory, key.builtin, key.source, key.dtype);
        for point in own.side(false) {
            if let Some(costs) = point.against(offload, spill, Cost::STEADY) {
                let ahead = tie::order(costs.0, costs.1).is_lt() && !point.broke(offload);
                trials.entry((rest, key.capacity)).or_default().push((point, key, ahead));
            }
        }
    }
    let mut found = Vec::new();
    for mut all in trials.into_values() {
        all.sort_by_key(|(point, ..)| point.bytes);
        for alike in all.chunk_by_mut(|a, b| b.0.bytes as f64 <= SAME_RATIO * a.0.bytes as f64) {
            alike.sort_by_key(|(point, ..)| point.shape.n);
            let behind = alike.iter().rposition(|(.., ahead)| !ahead);
            let from = alike[behind.unwrap_or(0)].0;
            let Some(&(to, key, _)) = alike.get(behind.map_or(0, |last| last + 1)) else {
                continue;
            };
            let (from_n, to_n) = (from.shape.n, to.shape.n);
            let sizes = Crossover::new(Kind::Speed, pair, from, to);
            found.extend(
                (alike.len() > 1)
                    .then_some((key, Crossover { from_n, to_n, in_columns: true, ..sizes })),
            );
        }
    }
    found
}

/// Where a program starts to spill, and where the quickest kind of memory changes as capacity
/// shrinks. `from_n` and `to_n` are capacities in bytes.
pub fn of_profile(profile: &Profile) -> Vec<Crossover> {
    let Some(peak) = profile.peak() else { return Vec::new() };
    let timed = profile.rows.iter().filter_map(|row| Some((row.capacity_bytes?, row, row.time?)));
    let mut last = profile.resident().map(|_| (Strategy::Device, peak));
    let mut found = Vec::new();
    for (capacity, rows) in grouped(timed, |&(capacity, ..)| capacity).into_iter().rev() {
        let times = rows.iter().map(|(_, row, time)| match row.host_bytes {
            Some(0) => (Strategy::Device, time.median),
            _ => (row.strategy(), time.median),
        });
        let Some(above) = winner(times.clone(), simplicity) else { continue };
        let before = last.replace((above, capacity));
        let Some((below, from)) = before.filter(|&(below, _)| below != above) else { continue };
        let still_runs = times.clone().any(|(strategy, _)| strategy == below);
        let kind = if still_runs { Kind::Speed } else { Kind::Capacity };
        let [from, to] = [from, capacity].map(|n| (n, peak, Some(peak as f64 / n as f64)));
        found.push(Crossover {
            changes_winner: true,
            ..Crossover::between(kind, [below, above], from, to)
        });
    }
    found
}

fn speed(series: &Series, cost: Cost, a: Strategy, b: Strategy) -> Vec<Crossover> {
    let (mut found, mut ties, mut last_win) = (Vec::new(), Vec::new(), None);
    for point in series.points.iter().filter(|point| !point.broke(a) && !point.broke(b)) {
        let Some((ours, theirs)) = point.against(a, b, cost) else { continue };
        let order = tie::order(ours, theirs);
        if order.is_eq() {
            ties.push(point.n);
            continue;
        }
        let (ties, pair) = (std::mem::take(&mut ties), if order.is_gt() { [a, b] } else { [b, a] });
        if let Some((from, _)) = last_win.replace((point, order)).filter(|last| last.1 != order) {
            found.push(Crossover { ties, ..Crossover::new(Kind::Speed, pair, from, point) });
        }
    }
    found
}

fn capacity(series: &Series, below: Strategy, above: Strategy) -> Option<Crossover> {
    let points = &series.points;
    let last = points.iter().rposition(|point| point.status(below) == Some(Status::Ok))?;
    let beyond = (points[last..].iter())
        .skip_while(|point| point.status(below) != Some(Status::OutOfMemory))
        .find(|point| point.status(above) == Some(Status::Ok))?;
    Some(Crossover::new(Kind::Capacity, [below, above], &points[last], beyond))
}

#[cfg(test)]
mod tests {
    use super::super::series::group;
    use super::super::synthetic::{SIZES, absent, curve, noisy, ran, run};
    use super::*;
    use Strategy::{Device, Managed, Pinned, Pool, ZeroCopy};
    use oversub_model::Row;

    fn crossovers(rows: impl IntoIterator<Item = Row>) -> Vec<Crossover> {
        find(&group([&run("T4", rows)])[0], Cost::FIRST)
    }

    #[test]
    fn a_bracket_spans_the_ties_between_two_wins() {
        let times = [(16, 0.5), (32, 0.9), (64, 0.98), (128, 1.02), (256, 2.0)];
        let rows = times.map(|(n, time)| [ran(ZeroCopy, n, time), ran(Pinned, n, 1.0)]);
        let [found] = &crossovers(rows.concat())[..] else { panic!("one crossover") };
        assert_eq!((found.kind, found.below, found.above), (Kind::Speed, ZeroCopy, Pinned));
        assert_eq!((found.from_n, &found.ties[..], found.to_n), (32, &[64, 128][..], 256));
    }

    #[test]
    fn one_crossover_is_flagged_for_one_change_of_winner() {
        let rows = [
            curve(ZeroCopy, &SIZES, |n| n / 100.0),
            curve(Pinned, &SIZES, |_| 1.0),
            curve(Pool, &SIZES, |n| 1.0 + 0.01 * n.sin()),
            curve(Device, &SIZES, |_| 7.0),
        ];
        let found: Vec<_> = (crossovers(rows.concat()).iter())
            .map(|found| (found.above, found.from_n, found.changes_winner))
            .collect();
        assert_eq!(found, [(Pinned, 64, true), (Pool, 64, false), (Device, 512, false)]);
    }

    #[test]
    fn a_change_of_winner_out_of_a_tie_is_listed_too() {
        let rows = [curve(Pinned, &SIZES, |_| 1.0), curve(Pool, &SIZES, |n| 1f64.min(1024.0 / n))];
        let [found] = &crossovers(rows.concat())[..] else { panic!("one crossover") };
        assert_eq!((found.above, found.to_n, found.changes_winner), (Pool, 2048, true));
    }

    #[test]
    fn only_running_out_of_memory_is_a_capacity_crossover_even_after_a_tie() {
        let after = |status| {
            let mut rows = curve(Managed, &[100, 200], |n| n);
            rows.extend([ran(Device, 100, 100.0), absent(Device, 200, status)]);
            crossovers(rows)
        };
        let [found] = &after(Status::OutOfMemory)[..] else { panic!("one crossover") };
        assert_eq!((found.kind, found.below, found.above), (Kind::Capacity, Device, Managed));
        assert_eq!((found.from_n, found.to_n, found.changes_winner), (100, 200, false));
        assert_eq!(after(Status::Skipped), []);
    }

    /// The crossovers of 1,000 seeded pairs, with 1 to 10% noise on 3 to 30 samples a case.
    /// The second curve is `(n / planted) ^ slope` times the first.
    fn noisy_pairs(slope: f64) -> impl Iterator<Item = (f64, Vec<Crossover>)> {
        (0..1000).map(move |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let (noise, samples) = (0.01 + 0.09 * random.f64(), random.usize(3..=30));
            let planted = 64.0 * 64f64.powf(random.f64());
            let mut rows = Vec::new();
            for n in SIZES {
                let time = 2e-5 + 1e-10 * (n * n) as f64;
                let other = time * (n as f64 / planted).powf(slope);
                rows.push(noisy(Pinned, n, time, noise, samples, &mut random));
                rows.push(noisy(ZeroCopy, n, other, noise, samples, &mut random));
            }
            (planted, speed(&group([&run("T4", rows)])[0], Cost::FIRST, Pinned, ZeroCopy))
        })
    }

    #[test]
    fn noisy_pairs_seldom_cross_by_chance_and_bracket_a_planted_crossover() {
        let crossed = noisy_pairs(0.0).filter(|(_, found)| !found.is_empty()).count();
        let brackets = |only: &Crossover, n| (only.from_n as f64..=only.to_n as f64).contains(n);
        let pairs = Vec::from_iter(noisy_pairs(0.3));
        let inside = pairs.iter().filter(|(n, all)| all.len() == 1 && brackets(&all[0], n)).count();
        println!("of 1000, {crossed} equal pairs crossed and {inside} planted ones were bracketed");
        assert!(crossed < 10 && inside >= 950);
    }
}
