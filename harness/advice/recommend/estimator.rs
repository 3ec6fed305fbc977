//! The one model. A strategy's time is its floor over the share of it that the runs reached, and
//! the winner is the least time among the strategies that can run.

use super::gpu::Gpu;
use super::obstacles::{self, Trials};
use super::shares::{self, Lender, REACH, Sample, Shares};
use super::{Advisor, Basis, Job, Query};
use crate::cost::Cost;
use crate::floor::{Demand, Speeds};
use crate::models::Model;
use crate::ranking::{self, is_resident};
use crate::series::Series;
use oversub_model::{GpuMemory, Strategy};

/// A time may lie this little under that of a smaller job. With `ranking::TIE` that is within 5%.
const SLACK: f64 = 0.99;
/// A strategy that was not compared is worth a mention if its estimate is this much better.
const PROMISING: f64 = 1.5;

/// Times the jobs of one kind, on one GPU, at one cost.
pub(crate) struct Estimator<'a> {
    pub gpu: &'a Gpu<'a>,
    pub(super) query: Query,
    pub(super) advisor: &'a Advisor<'a>,
    speeds: Speeds,
    /// For data past capacity, and for data that fits.
    sides: [Side<'a>; 2],
    /// Of a steady pass over device memory, however the data came there.
    resident: Shares<'a>,
    trials: Trials,
    has_runs: bool,
}

struct Side<'a> {
    candidates: Vec<Candidate<'a>>,
    counts_setup: bool,
}

struct Candidate<'a> {
    strategy: Strategy,
    shares: Shares<'a>,
    /// From these bytes on, nearer runs compared others without it, and it cannot beat their best.
    compared_until: u64,
}

/// The strategies that can run a job, and the one to use.
pub(crate) struct Choice {
    pub strategy: Strategy,
    pub fits: bool,
    /// Whether the cost has setup in it.
    pub counts_setup: bool,
    /// Empty if only paged memory is left and it has no runs, since its time is never modelled.
    pub(super) timed: Vec<Timed>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Timed {
    pub strategy: Strategy,
    pub seconds: f64,
    pub is_compared: bool,
    /// Whether runs of other jobs make it much quicker than the best of those that were compared.
    pub is_promising: bool,
}

impl Choice {
    pub(super) fn seconds(&self) -> Option<f64> {
        self.timed.iter().find(|own| own.strategy == self.strategy).map(|own| own.seconds)
    }
}

/// Where data fits, `spill`, `offload` and `evict` allocate what `registered` does.
pub(super) fn placed_as(strategy: Strategy, fits: bool) -> Strategy {
    let is_registered = fits && is_resident(strategy) && !strategy.must_fit();
    if is_registered { Strategy::Registered } else { strategy }
}

fn those(wanted: impl Fn(Strategy) -> bool) -> Vec<Strategy> {
    Strategy::ALL.iter().copied().filter(|&own| wanted(own)).collect()
}

fn alike(strategy: Strategy, fits: bool) -> Vec<Strategy> {
    those(|own| placed_as(own, fits) == placed_as(strategy, fits))
}

impl<'a> Estimator<'a> {
    pub fn new(advisor: &'a Advisor<'a>, gpu: &'a Gpu<'a>, query: &Query) -> Self {
        Self::by_runs_of(gpu.model, advisor, gpu, query.clone())
    }

    /// As if the GPU had the runs of `model`, and links as good as theirs.
    fn by_runs_of(model: Option<&Model>, advisor: &'a Advisor, gpu: &'a Gpu, query: Query) -> Self {
        let (job, cost) = (query.job, query.cost);
        let lenders = shares::lenders(&advisor.models, model, gpu, &query);
        let series = || model.iter().flat_map(|model| &model.series);
        let hosts = series().next().map_or(gpu.peaks, |own| own.peaks);
        let speeds = gpu.peaks.on_hosts_of(hosts).speeds(job.dtype, query.link());
        let side = |fits: bool| {
            let can_run = |&own: &Strategy| {
                obstacles::unsuited(own, gpu, job).is_none() && (fits || !own.must_fit())
            };
            let strategies = query.among.iter().copied().filter(can_run);
            let ranked = strategies.map(|own| (own, compared_in(&lenders, own, fits, cost)));
            let ranked = Vec::from_iter(ranked);
            let candidate = |&(strategy, (rank, _)): &(Strategy, (usize, u64))| {
                let nearer = ranked.iter().filter(|(_, other)| other.0 < rank);
                let start = |from: u64| if fits && rank < lenders.len() { from / REACH } else { 0 };
                Candidate {
                    strategy,
                    shares: Shares::new(&lenders, gpu, speeds, fits, &alike(strategy, fits)),
                    compared_until: nearer.map(|it| start(it.1.1)).min().unwrap_or(u64::MAX),
                }
            };
            let candidates = Vec::from_iter(ranked.iter().map(candidate));
            let lacks_setup = |own: &Candidate| {
                own.compared_until == u64::MAX
                    && own.shares.nearest_runs().is_some()
                    && own.shares.at(0, 1.0, false, false).is_none()
            };
            Side { counts_setup: cost.setup && !candidates.iter().any(lacks_setup), candidates }
        };
        let ran =
            |own: &Lender, fits| own.entries(fits, &those(|it| !it.is_paged())).next().is_some();
        Self {
            sides: [false, true].map(side),
            resident: Shares::new(&lenders, gpu, speeds, true, &those(is_resident)),
            trials: Trials::new(series().filter(|it| it.key.workload.resembles() == job.workload)),
            has_runs: lenders.iter().any(|own| own.is_own && (ran(own, true) || ran(own, false))),
            gpu,
            query,
            advisor,
            speeds,
        }
    }

    pub fn free(&self) -> u64 {
        self.gpu.free.unwrap_or(u64::MAX)
    }

    /// The least host memory that a strategy needs.
    pub(super) fn host_bytes(&self, strategy: Strategy, job: Job, free: u64) -> u64 {
        let is_in_place = self.query.cost.warm && is_resident(strategy);
        let holds_excess = strategy.moves_only_the_excess() || is_in_place && job.bytes <= free;
        if holds_excess { job.bytes.saturating_sub(free) } else { job.bytes }
    }

    /// Why a strategy cannot run the job in `free` bytes, if it cannot.
    pub(super) fn obstacle(&self, strategy: Strategy, job: Job, free: u64) -> Option<String> {
        let lacking = obstacles::unsuited(strategy, self.gpu, job)
            .or_else(|| obstacles::too_large(strategy, self.gpu, job, free));
        (lacking.map(str::to_owned).or_else(|| self.trials.against(strategy, job, free)))
            .or_else(|| obstacles::host_limit(self.host_bytes(strategy, job, free), &self.query))
    }

    /// `None` when nothing can run.
    pub fn choose(&self, job: Job, free: u64) -> Option<Choice> {
        let fits = job.bytes <= free;
        let (side, timed) = (&self.sides[usize::from(fits)], self.timed(job, free, false));
        let preference = |own: &Timed| {
            // With one memory for both, a copy buys nothing. With two, device memory should not lie idle.
            let is_wasteful = match own.strategy.properties().gpu_memory {
                GpuMemory::Mapped => !fits,
                memory => memory == GpuMemory::Device && self.gpu.is_integrated(),
            };
            let (is_paged, complexity) = ranking::simplicity(own.strategy);
            (!own.is_compared, is_paged, is_wasteful, complexity)
        };
        let winner = ranking::winner(timed.iter().map(|own| (own, own.seconds)), preference);
        let mut all = side.candidates.iter().map(|own| own.strategy);
        let strategy = (winner.map(|own| own.strategy))
            .or_else(|| all.find(|&own| self.obstacle(own, job, free).is_none()))?;
        Some(Choice { strategy, fits, counts_setup: side.counts_setup, timed })
    }

    /// The strategies that can run, by their times or by their envelopes.
    fn timed(&self, job: Job, free: u64, envelope: bool) -> Vec<Timed> {
        let (fits, demand) = (job.bytes <= free, Demand::of(job.case(Strategy::Device)));
        let side = &self.sides[usize::from(fits)];
        let counts = Cost { setup: side.counts_setup, ..self.query.cost }.counts();
        let time = |&Candidate { strategy, ref shares, compared_until }: &Candidate| {
            let floors = demand.floors(strategy, (!fits).then_some(free), self.speeds);
            let (is_paged, has_runs) = (strategy.is_paged(), shares.nearest_runs().is_some());
            let at = |shares: &Shares, part| shares.at(part, floors[part], is_paged, envelope);
            let lent = |part| match part {
                2 if fits && is_resident(strategy) => at(&self.resident, 2),
                // Where only first passes were timed, each further pass costs as much.
                2 => at(shares, 2).or_else(|| at(shares, 1)),
                _ => at(shares, part),
            };
            let parts = (0..3).filter(|&part| counts[part] > 0.0);
            (has_runs || !is_paged).then(|| Timed {
                strategy,
                seconds: parts.map(|part| counts[part] * lent(part).unwrap_or(floors[part])).sum(),
                is_compared: job.bytes < compared_until || compared_until == u64::MAX,
                is_promising: has_runs,
            })
        };
        let mut timed = Vec::from_iter(side.candidates.iter().filter_map(time));
        let compared = |timed: &[Timed], how: fn(f64, f64) -> f64| {
            timed.iter().filter(|own| own.is_compared).map(|own| own.seconds).reduce(how)
        };
        let slowest = compared(&timed, f64::max).unwrap_or(0.0);
        timed.retain(|own| self.obstacle(own.strategy, job, free).is_none());
        let best = compared(&timed, f64::min);
        for own in &mut timed {
            own.is_promising &= best.is_some_and(|best| PROMISING * own.seconds < best);
            own.seconds = own.seconds.max(best.unwrap_or(slowest));
        }
        timed
    }

    /// What a choice rests on, and the measured point nearest to the job.
    pub fn basis(&self, job: Job, choice: &Choice) -> (Basis, Option<&Sample<'a>>) {
        let &Choice { strategy, fits, .. } = choice;
        let mut candidates = self.sides[usize::from(fits)].candidates.iter();
        let shares = match candidates.find(|own| own.strategy == strategy) {
            Some(own) if !(fits && self.query.cost.warm && is_resident(strategy)) => &own.shares,
            _ => &self.resident,
        };
        let free = (!fits).then(|| self.free());
        let floor = Demand::of(job.case(strategy)).floors(strategy, free, self.speeds)[2];
        let (basis, nearest) = shares.basis(job, floor, self.gpu);
        (if self.query.link().is_some() { Basis::Rule } else { basis }, nearest)
    }

    /// The winner's time, held to the floor and to the times of all easier jobs. With neither rates
    /// nor runs of this GPU there is a choice, but no time.
    pub(super) fn seconds(&self, free: u64, choice: &Choice) -> Option<f64> {
        let (job, own, floor) = (self.query.job, choice.seconds()?, self.floor(free));
        let is_own = || self.basis(job, choice).1.is_some_and(|nearest| nearest.is_own);
        let floor = floor.or_else(|| is_own().then_some(0.0))?;
        let least = if self.peers().next().is_some() { ranking::TIE } else { SLACK };
        Some(own.max(least * self.envelope(free)).max(floor))
    }

    pub(super) fn floor(&self, free: u64) -> Option<f64> {
        let Query { job, cost, .. } = self.query;
        self.gpu.peaks.floor(job.case(Strategy::Device), free, cost, self.query.link())
    }

    /// A GPU with no runs of such jobs is no quicker than it would be with those of any of these.
    pub(super) fn peers(&self) -> impl Iterator<Item = &'a Model<'a>> {
        let borrows = !self.has_runs && !self.gpu.is_integrated();
        self.advisor
            .models
            .iter()
            .filter(move |it| borrows && it.series.iter().any(Series::can_lend))
    }

    /// A least time that never falls with more bytes, columns or passes, nor with less free memory.
    fn envelope(&self, free: u64) -> f64 {
        let (advisor, gpu, mut narrow) = (self.advisor, self.gpu, self.query.clone());
        let narrow = (narrow.job.columns() > 1).then(|| {
            narrow.job = narrow.job.with_columns(1);
            Self::new(advisor, gpu, &narrow).envelope(free)
        });
        let least = |own: &Self| {
            let easier = own.trials.easier(own.query.job, free).into_iter();
            let times = easier.map(|(job, free)| own.timed(job, free, true).into_iter());
            times.filter_map(|all| all.map(|it| it.seconds).reduce(f64::min)).fold(0.0, f64::max)
        };
        let peers =
            self.peers().map(|it| Self::by_runs_of(Some(it), advisor, gpu, self.query.clone()));
        peers.map(|peer| least(&peer)).chain(narrow).fold(least(self), f64::max)
    }

    /// The bytes around which the choice may change.
    pub fn landmarks(&self) -> impl Iterator<Item = u64> {
        let limits = self.gpu.free.into_iter().flat_map(|free| [free / 2, free]);
        limits.chain(self.trials.sizes(self.free()))
    }
}

/// The nearest lender in which a strategy ran beside a rival, and the least bytes at which it did.
fn compared_in(lenders: &[Lender], strategy: Strategy, fits: bool, cost: Cost) -> (usize, u64) {
    let alike = alike(strategy, fits);
    let is_rival = |own: Strategy| !(alike.contains(&own) || own.is_paged() && strategy.is_paged());
    let nearest = lenders.iter().enumerate().find_map(|(rank, lender)| {
        let points = lender.entries(fits, &alike).map(|(_, point, ..)| point);
        let compared = points.filter(|point| point.measured().any(is_rival));
        Some((rank, compared.map(|point| point.bytes).min()?))
    });
    match nearest {
        // Paged memory that was never compared wins nothing.
        None if strategy.is_paged() => (usize::MAX, 0),
        // Nothing that crosses the link on each pass keeps up with device memory.
        Some(nearest) if !(fits && cost.warm) => nearest,
        _ => (lenders.len(), 0),
    }
}
