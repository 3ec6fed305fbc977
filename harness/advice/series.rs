//! Rows grouped into series whose figures can be compared.

use super::cost::{Cost, Times, with_pooled_setup};
use super::family::Family;
use super::floor::{Demand, Peaks, Speeds};
use super::models::{self, Model, grouped, middle};
use super::ranking::{self, Entry};
use super::tie;
use crate::record::{Run, Source};
use oversub_model::{
    Bytes, Case, Dtype, Figure, MemoryClass, Row, Shape, Status, Strategy, Workload,
};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// Running out from this share of free memory on is the device's limit, and not the host's.
pub(super) const NEARLY_FULL: f64 = 0.95;
/// Free memory within this factor of a run's is taken to be the same.
const SAME_MEMORY: f64 = 1.05;

/// What the rows of one series share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Key<'a> {
    /// These three are its `Model`'s.
    pub gpu: &'a str,
    pub memory_class: Option<MemoryClass>,
    pub memory: Option<u64>,
    pub builtin: bool,
    pub source: Source,
    pub workload: Workload,
    pub dtype: Dtype,
    #[serde(flatten)]
    pub family: Family,
    /// What a ballast left free. Out of memory under one says nothing of the card's own limit.
    #[serde(rename = "ballast_free_bytes")]
    pub capacity: Option<u64>,
}

/// Comparable figures against size. It is ragged: not every strategy has a cell at every size.
#[derive(Debug, Clone)]
pub struct Series<'a> {
    pub key: Key<'a>,
    /// Every run with a row here.
    pub runs: Vec<&'a Run>,
    /// In order of bytes, each size once.
    pub points: Vec<Point<'a>>,
    /// How many of them fitted in device memory.
    pub fitting: usize,
    pub(crate) peaks: Peaks,
}

/// Every strategy at one size.
#[derive(Debug, Clone)]
pub struct Point<'a> {
    /// The number that its family's label names.
    pub n: u64,
    pub shape: Shape,
    pub batch: u64,
    pub bytes: u64,
    /// The median over its rows.
    pub free_bytes: Option<u64>,
    pub cells: BTreeMap<Strategy, Cell<'a>>,
    /// Times that can be divided by each other, with estimates for strategies that did not run here.
    pub(crate) entries: BTreeMap<Strategy, Entry>,
    pub(crate) fits: bool,
    /// The memory that was free. Failing a figure, the bytes of the first point that did not fit.
    pub(crate) room: u64,
    demand: Demand,
}

/// One case, in all the runs that hold it.
#[derive(Debug, Clone)]
pub struct Cell<'a> {
    /// Medians over runs, so not to be divided by another cell's. `None` unless `row` ran.
    pub times: Option<Times>,
    /// Stands for them all: the gravest fault, or else the middle one of those that ran.
    pub row: &'a Row,
    pub origins: Vec<Origin<'a>>,
}

type Origin<'a> = (&'a Run, &'a Row);

/// The series of every model.
pub fn group<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Vec<Series<'a>> {
    models::group(runs).into_iter().flat_map(|model| model.series).collect()
}

impl<'a> Model<'a> {
    /// Every row of its runs, in order of key.
    pub(crate) fn series(&self) -> Vec<Series<'a>> {
        let (gpu, memory_class, memory) = (self.name, self.class, self.memory);
        let key = |(run, row): Origin, family| {
            let Case { workload, dtype, capacity, .. } = row.case;
            let (builtin, source) = (run.builtin, run.machine.source);
            Key { gpu, memory_class, memory, builtin, source, workload, dtype, family, capacity }
        };
        let size = |(_, row): &Origin| (row.case.shape, row.case.batch);
        let origins = self.runs.iter().flat_map(|&run| run.rows.iter().map(move |row| (run, row)));
        let mut groups = BTreeMap::new();
        for (kind, origins) in grouped(origins, |&origin| key(origin, Family::SQUARES)) {
            let families = Family::assign(kind.workload, &origins.iter().map(size).collect());
            groups.extend(grouped(origins, |origin| key(*origin, families[&size(origin)])));
        }
        let free = self.free_bytes().or(self.spec.capacity.map(|capacity| capacity.bytes));
        let peaks = Peaks::new(&self.spec, self.likely_class(), &self.runs);
        groups.into_iter().map(|(key, origins)| Series::new(key, origins, free, peaks)).collect()
    }
}

impl Key<'_> {
    /// Whether it is of single square GEMMs with the whole card to themselves.
    pub fn is_plain(&self) -> bool {
        self.family.is_squares() && self.capacity.is_none()
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let class = self.memory_class.filter(|&class| class != MemoryClass::Full);
        let details = [
            self.memory.map(|bytes| format!("the card of {}", Bytes(bytes))),
            class.map(|class| format!("memory class {class}")),
            (self.workload != Workload::Gemm).then(|| format!("{} workload", self.workload)),
            (!self.family.is_squares() && !self.workload.resembles().has_rows())
                .then(|| self.family.to_string()),
            self.capacity.map(|free| format!("under a ballast that leaves {} free", Bytes(free))),
            self.builtin.then(|| "built in".to_owned()),
        ];
        write!(f, "{}, {}, {}", self.gpu, self.dtype, self.source)?;
        details.iter().flatten().try_for_each(|detail| write!(f, ", {detail}"))
    }
}

impl<'a> Series<'a> {
    fn new(key: Key<'a>, mut origins: Vec<Origin<'a>>, free: Option<u64>, peaks: Peaks) -> Self {
        let mut runs: Vec<&Run> = origins.iter().map(|&(run, _)| run).collect();
        runs.dedup_by(|a, b| std::ptr::eq(*a, *b));
        let size = |(_, row): &Origin| key.family.size(row.case.shape, row.case.batch);
        origins.sort_by_key(|origin| (size(origin), origin.1.case.strategy));
        let sizes = origins.chunk_by(|a, b| size(a) == size(b));
        let mut points: Vec<Point> = sizes.map(|at| Point::new(size(&at[0]), at)).collect();
        let fits = |point: &Point| point.fitted(key.capacity.or(free));
        let from =
            points.iter().rposition(|point| fits(point) == Some(true)).map_or(0, |at| at + 1);
        let unsure = points[from..].iter().take_while(|point| fits(point).is_none()).count();
        let fitting = from + unsure;
        let ran_out = points.get(fitting).map_or(u64::MAX, |first| first.bytes);
        for (index, point) in points.iter_mut().enumerate() {
            point.fits = index < fitting;
            point.room = point.free_bytes.or(key.capacity).or(free).unwrap_or(ran_out);
        }
        let mut series = Self { key, runs, fitting, points, peaks };
        ranking::complete(&mut series);
        series
    }

    /// The points up to the last that fitted in device memory, or those past it.
    pub(crate) fn side(&self, fits: bool) -> &[Point<'a>] {
        if fits { &self.points[..self.fitting] } else { &self.points[self.fitting..] }
    }

    pub(crate) fn has_times(&self) -> bool {
        self.points.iter().any(|point| !point.entries.is_empty())
    }

    /// Whether its shares can be carried to another discrete GPU.
    pub(crate) fn can_lend(&self) -> bool {
        self.key.source == Source::Measured && self.peaks.can_lend(self.key.dtype)
    }

    pub fn point(&self, n: u64) -> Option<&Point<'a>> {
        self.points.get(self.points.binary_search_by_key(&n, |point| point.n).ok()?)
    }

    /// Its source, with the credit and caveat that must stay beside any of its figures.
    pub(crate) fn attribution(&self) -> String {
        let machines = || self.runs.iter().map(|run| &run.machine);
        let credits = BTreeSet::from_iter(machines().filter_map(|it| it.credit.as_deref()));
        let caveats = BTreeSet::from_iter(machines().filter_map(|it| it.caveat.as_deref()));
        let parts = [self.key.source.name()].into_iter().chain(credits).chain(caveats);
        Vec::from_iter(parts.map(|part| part.trim_end_matches('.'))).join("; ")
    }

    /// A point's size, for people to read.
    pub(crate) fn size(&self, point: &Point) -> String {
        match self.key.workload.resembles().is_steady() {
            true => Bytes(point.bytes).to_string(),
            false => format!("{} = {}", self.key.family.label(), point.n),
        }
    }

    /// Every strategy with a row of any status.
    pub fn strategies(&self) -> BTreeSet<Strategy> {
        self.points.iter().flat_map(|point| point.cells.keys().copied()).collect()
    }
}

impl<'a> Point<'a> {
    /// `origins` are not empty, and in order of strategy.
    fn new(n: u64, origins: &[Origin<'a>]) -> Self {
        let free_bytes = middle(origins.iter().filter_map(|(_, row)| row.free_bytes));
        let cells = (origins.chunk_by(|a, b| a.1.case.strategy == b.1.case.strategy))
            .filter_map(|same| Some((same[0].1.case.strategy, Cell::merge(same.to_vec())?)))
            .collect();
        let case = origins[0].1.case;
        let (Case { shape, batch, .. }, bytes, demand) = (case, case.bytes(), Demand::of(case));
        let entries = BTreeMap::new();
        Self { n, shape, batch, bytes, free_bytes, cells, entries, fits: true, room: 0, demand }
    }

    /// A strategy's floors for setup, first and steady.
    pub(crate) fn floors(&self, strategy: Strategy, speeds: Speeds) -> [f64; 3] {
        self.demand.floors(strategy, (!self.fits).then_some(self.room), speeds)
    }

    /// The strategies whose entries are no estimates.
    pub(crate) fn measured(&self) -> impl Iterator<Item = Strategy> {
        let measured =
            self.entries.iter().filter(|(_, own)| own.origin == ranking::Origin::Measured);
        measured.map(|(strategy, _)| *strategy)
    }

    fn rows(&self) -> impl Iterator<Item = Origin<'a>> {
        self.cells.values().flat_map(|cell| cell.origins.iter().copied())
    }

    fn fitted(&self, free: Option<u64>) -> Option<bool> {
        let ended = |status| {
            self.rows().any(|(_, row)| row.case.strategy.must_fit() && row.status == status)
        };
        match (self.free_bytes, free) {
            _ if ended(Status::Ok) => Some(true),
            (None, _) if ended(Status::OutOfMemory) => Some(false),
            _ if ended(Status::OutOfMemory) => Some(self.ratio()? < NEARLY_FULL),
            (own, card) => Some(self.bytes <= own.or(card)?),
        }
    }

    /// Bytes needed over bytes free.
    pub fn ratio(&self) -> Option<f64> {
        self.free_bytes.filter(|&free| free > 0).map(|free| self.bytes as f64 / free as f64)
    }

    /// Whether it ran with about this much memory free.
    pub(crate) fn had_free(&self, free: Option<u64>) -> bool {
        let same = |(a, b): (u64, u64)| tie::apart(a as f64, b as f64) <= SAME_MEMORY.ln();
        self.free_bytes.zip(free).is_some_and(same)
    }

    /// The times of every strategy that ran.
    pub fn times(&self) -> impl Iterator<Item = (Strategy, &Times)> {
        self.cells.iter().filter_map(|(&strategy, cell)| Some((strategy, cell.times.as_ref()?)))
    }

    /// Whether every row that ran has a setup time.
    pub fn has_setup(&self) -> bool {
        self.rows().filter_map(|(_, row)| Times::of(row)).all(|times| times.setup.is_some())
    }

    /// The costs of the wanted strategies, merged as ratios. Setup counts for all or for none.
    fn costs(&self, cost: Cost, wanted: impl Fn(Strategy) -> bool) -> tie::Figures {
        let cost = Cost { setup: cost.setup && self.has_setup(), ..cost };
        let rows = self.rows().filter(|(_, row)| wanted(row.case.strategy));
        let runs = grouped(rows, |&(run, _)| std::ptr::from_ref(run)).into_values().map(|rows| {
            let times =
                rows.iter().filter_map(|(_, row)| Some((row.case.strategy, Times::of(row)?)));
            let times = Vec::from_iter(times);
            times.iter().map(|own| (own.0, cost.of(&with_pooled_setup(*own, &times)))).collect()
        });
        tie::merge_as_ratios(runs.collect()).unwrap_or_default()
    }

    /// The times of the strategies that worked, each of the three merged as ratios.
    pub(crate) fn comparable_times(&self) -> BTreeMap<Strategy, Times> {
        let costs = |cost| self.costs(cost, |strategy| !self.broke(strategy));
        let (setups, passes) = (self.has_setup().then(|| costs(Cost::SETUP)), costs(Cost::STEADY));
        let times = |(strategy, first)| {
            let setup = setups.as_ref().and_then(|setups| setups.get(&strategy).copied());
            let steady = self.cells[&strategy].times?.steady.and(passes.get(&strategy).copied());
            Some((strategy, Times { setup, first, steady }))
        };
        costs(Cost::FIRST).into_iter().filter_map(times).collect()
    }

    /// The median rate at which its runs copied to the GPU.
    pub(crate) fn link_rate(&self) -> Option<f64> {
        let links = self.rows().filter_map(|(run, _)| run.machine.link_rates);
        oversub_model::median(&Vec::from_iter(links.map(|link| link.inward)))
    }

    /// The costs of `a` and `b`, from the runs in which both ran.
    pub fn against(&self, a: Strategy, b: Strategy, cost: Cost) -> Option<(Figure, Figure)> {
        let costs = self.costs(cost, |strategy| strategy == a || strategy == b);
        Some((*costs.get(&a)?, *costs.get(&b)?))
    }

    /// Whether the strategy was tried here and did not work.
    pub(crate) fn broke(&self, strategy: Strategy) -> bool {
        self.status(strategy).is_some_and(broke)
    }

    pub fn status(&self, strategy: Strategy) -> Option<Status> {
        self.cells.get(&strategy).map(|cell| cell.row.status)
    }
}

impl<'a> Cell<'a> {
    pub(super) fn merge(origins: Vec<Origin<'a>>) -> Option<Self> {
        use Status::*;
        const GRAVEST_FIRST: [Status; 7] =
            [WrongResult, TimedOut, Failed, OutOfMemory, Ok, Unsupported, Refused];
        let rows = || origins.iter().map(|&(_, row)| row);
        let gravest = GRAVEST_FIRST.iter().find_map(|&status| rows().find(|r| r.status == status));
        let gravest = gravest.or(rows().next())?;
        let mut ran: Vec<_> = rows().filter_map(|row| Some((row, Times::of(row)?))).collect();
        ran.retain(|_| gravest.status == Ok);
        ran.sort_by(|a, b| a.1.first.median.total_cmp(&b.1.first.median));
        let merged = |part: fn(&Times) -> Option<Figure>| {
            tie::merge(&ran.iter().filter_map(|(_, times)| part(times)).collect::<Vec<_>>())
        };
        let times = merged(|times| Some(times.first)).map(|first| Times {
            setup: merged(|times| times.setup),
            first,
            steady: merged(|times| times.steady),
        });
        let row = ran.get(ran.len() / 2).map_or(gravest, |middle| middle.0);
        Some(Self { times, row, origins })
    }
}

/// Whether a case was tried and did not work.
pub(crate) fn broke(status: Status) -> bool {
    !matches!(status, Status::Ok | Status::Skipped | Status::Refused)
}

#[cfg(test)]
mod tests {
    use super::super::synthetic::{absent, job, ran, run};
    use super::*;
    use Strategy::{Device, Pinned};

    #[test]
    fn only_like_is_grouped_with_like() {
        let changes: [fn(&mut Run); 10] = [
            |run| run.builtin = true,
            |run| run.machine.gpu = "Tesla T40".into(),
            |run| run.machine.source = Source::Published,
            |run| run.machine.total_bytes = Some(8 << 30),
            |run| run.machine.memory_class = Some(MemoryClass::Limited),
            |run| run.rows[0].case.workload = Workload::CheckBlas,
            |run| run.rows[0].case.dtype = Dtype::Tf32,
            |run| run.rows[0].case.batch = 2,
            |run| run.rows[0].case.capacity = Some(1 << 30),
            |run| run.rows[0].case.shape.k = 8,
        ];
        let mut base = run("Tesla T4", [ran(Device, 64, 1.0)]);
        base.machine.total_bytes = Some(16 << 30);
        for change in changes {
            let mut other = base.clone();
            change(&mut other);
            assert_eq!(group([&base, &other]).len(), 2, "{other:?}");
        }
    }

    #[test]
    fn repeats_merge_but_a_fault_outlasts_any_good_run() {
        let runs = [
            run("Tesla T4", [ran(Device, 64, 1.0), ran(Device, 128, 1.0)]),
            run("t4", [ran(Device, 64, 2.0), absent(Device, 128, Status::WrongResult)]),
            run("NVIDIA T4", [absent(Device, 64, Status::Skipped)]),
        ];
        let [series] = &group(&runs)[..] else { panic!("one model is one series") };
        let [good, bad] = [0, 1].map(|index| &series.points[index].cells[&Device]);
        assert_eq!(good.times.unwrap().first, Figure { median: 1.5, interval: Some((1.0, 2.0)) });
        assert_eq!((series.runs.len(), good.origins.len()), (3, 3));
        assert_eq!((bad.row.status, bad.times), (Status::WrongResult, None));
    }

    #[test]
    fn a_missing_setup_flatters_no_strategy() {
        let runs = [run("T4", [job(Device, 64, [9.0, 1.0, 1.0]), ran(Pinned, 64, 2.0)])];
        assert_eq!(group(&runs)[0].points[0].costs(Cost::job(1), |_| true)[&Device].median, 1.0);
    }
}
