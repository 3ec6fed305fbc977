//! Which cases a run has, and in what order.

use super::sizes;
use itertools::Itertools;
use oversub_advice::record::Settings;
use oversub_model::{
    Case, Dtype, InSweep, ManagedPolicy, RunBy, Shape, SizeUnit, Strategy, Workload,
};
use std::ops::Range;
use std::time::Duration;

pub(crate) const DEFAULT_BUDGET: Duration = Duration::from_secs(180);
/// Small enough that a GEMM under `zero-copy` at twice this takes seconds.
const DEFAULT_CAPACITY: u64 = 3 << 29;

/// The ratios that show the step at capacity.
const NEXT_TO_CAPACITY: Range<f64> = 0.9..1.05;

/// Paging gets few points, so none is at 1.02, which a moving free count can put under capacity.
/// A GEMM on managed memory can hold its rate until one matrix no longer fits, at 3 times capacity.
pub(crate) fn default_ratios(managed: ManagedPolicy) -> Vec<f64> {
    match managed {
        ManagedPolicy::Over => vec![0.5, 0.95, 1.1, 1.25, 1.5, 2.0, 2.7, 3.5],
        _ => vec![0.5, 0.95, 1.02, 1.1, 1.5, 2.0],
    }
}

pub(crate) fn default_shapes() -> Vec<Shape> {
    (4..=14).map(|power| Shape::square(1 << power)).collect()
}

pub(crate) fn default_workloads() -> Vec<Workload> {
    Workload::runnable().filter(|workload| workload.is_in_default_sweep()).collect()
}

pub(crate) fn default_strategies(batch: u64) -> Vec<Strategy> {
    let is_default = |strategy: &Strategy| {
        strategy.properties().in_sweep != InSweep::WhenNamed
            && (batch > 1 || !strategy.is_only_for_batches())
    };
    Strategy::ALL.iter().copied().filter(is_default).collect()
}

/// 1.5 GiB, or less where the card or the host could not take twice that with room to spare.
pub(crate) fn default_capacity(free: u64, usable_host: u64) -> u64 {
    let most = DEFAULT_CAPACITY.min(free / 4 * 3).min(usable_host / 5 * 2).max(1);
    let unit = (1 << most.ilog2()) / 4;
    most - most % unit.max(1)
}

/// Every case of the coarse sweep. `free` is what ratios refer to where there is no ballast.
///
/// Sizes go up, since each predicts the next one's cost. Rows that name no workload are `fallback`'s.
pub(crate) fn cases(settings: &Settings, fallback: Workload, free: u64) -> Vec<Case> {
    let mut cases = Vec::new();
    for workload in settings.workloads_or(fallback) {
        let dtypes = if workload.has_rows() { &[Dtype::F32] } else { &settings.dtypes[..] };
        let has_columns = workload.properties().size == SizeUnit::Weights;
        let columns = if has_columns { &settings.columns[..] } else { &[1] };
        for (&dtype, &columns) in dtypes.iter().cartesian_product(columns) {
            let square = Case { workload, ..Case::new(Strategy::Device, dtype, Shape::square(1)) };
            for size in sizes_of(settings, smallest(settings, square, columns, free), free) {
                cases.extend(at_size(settings, &strategies_at(settings, size), size));
            }
        }
    }
    // The least risk comes first, whatever the ballast and the dtype.
    let risk = |case: &Case| match Stage::of(case, free) {
        Stage::Paging => case.bytes() as f64 / case.capacity.unwrap_or(free) as f64,
        // A GEMM past capacity can take far longer than predicted, so it leaves the others their time.
        Stage::Ballasted if !case.workload.is_steady() => 1.0,
        _ => 0.0,
    };
    let stage = |case: &Case| Stage::of(case, free);
    let order = |a: &Case, b: &Case| stage(a).cmp(&stage(b)).then(risk(a).total_cmp(&risk(b)));
    cases.into_iter().unique().sorted_by(order).collect()
}

/// The case that a workload's sizes grow from. `square` has its workload and dtype.
fn smallest(settings: &Settings, square: Case, columns: u64, free: u64) -> Case {
    match square.workload.properties().size {
        SizeUnit::Bytes(unit) => Case::of_bytes(square.workload, square.strategy, unit),
        SizeUnit::Weights => {
            let capacity = settings.capacity.unwrap_or(free) as f64;
            let by_ratio = settings.ratios.iter().map(|ratio| (ratio * capacity) as u64);
            let least = by_ratio.chain(settings.bytes.iter().copied()).min().unwrap_or(0);
            let row_length = sizes::row_length(least / square.dtype.bytes());
            Case { shape: Shape::new(1, columns, row_length), ..square }
        }
        SizeUnit::Matrices => Case { batch: settings.batch, ..square },
    }
}

fn sizes_of(settings: &Settings, like: Case, free: u64) -> Vec<Case> {
    let is_gemm = !like.workload.is_steady();
    let shapes = settings.shapes.iter().filter(|_| is_gemm || !settings.default_sweep);
    let named = shapes.map(|&shape| match like.workload.has_rows() {
        true => sizes::within(like, shape.bytes(Dtype::F32), 0),
        false => Case { shape, ..like },
    });
    let by_bytes = settings.bytes.iter().map(|&bytes| sizes::within(like, bytes, 0));
    let capacity = settings.capacity.filter(|_| !settings.default_sweep);
    let mut all = Vec::from_iter(named.chain(by_bytes).map(|size| Case { capacity, ..size }));

    let is_format_1 = settings.workloads.is_empty();
    let at_ratio = if is_format_1 { sizes::at_ratio_in_format_1 } else { sizes::at_ratio };
    let is_thin = |shape: &&Shape| is_gemm && !is_format_1 && !shape.is_square();
    let thin = settings.shapes.iter().filter(is_thin).map(|&shape| Case { shape, ..like });
    let is_coarse = is_secondary(settings, like.workload);
    for like in thin.chain([like]).map(|like| Case { capacity: settings.capacity, ..like }) {
        let ratios =
            settings.ratios.iter().filter(|r| !(is_coarse && NEXT_TO_CAPACITY.contains(r)));
        all.extend(ratios.map(|&r| at_ratio(like, r, like.capacity.unwrap_or(free))));
    }
    all.sort_by_key(|size| (size.capacity, size.bytes(), size.shape));
    all
}

/// Whether `workload` gets fewer ratios, and its time after the others.
pub(super) fn is_secondary(settings: &Settings, workload: Workload) -> bool {
    settings.default_sweep
        && settings.workloads.len() > 1
        && workload.properties().run_by == RunBy::DefaultSweepSecondary
}

/// The default sweep has a strategy only where it does more than repeat `pinned`'s timed code.
fn strategies_at(settings: &Settings, size: Case) -> Vec<Strategy> {
    let may_choose = settings.default_sweep
        && !settings.workloads.is_empty()
        && settings.strategies.contains(&Strategy::Pinned);
    let adds_nothing =
        if size.capacity.is_some() { InSweep::WholeCard } else { InSweep::AtCapacity };
    let is_left_out = |strategy: &Strategy| {
        may_choose && strategy.properties().in_sweep == adds_nothing
            || strategy.is_only_for_batches() && size.workload.is_steady() && settings.batch > 1
    };
    settings.strategies.iter().copied().filter(|strategy| !is_left_out(strategy)).collect()
}

/// The parts of a run, in the order that they come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    WholeCard,
    /// Nothing without a ballast is timed after this, since freeing one slows copies for a while.
    Ballasted,
    /// Paged memory past capacity, which can hang the GPU.
    Paging,
}

impl Stage {
    pub fn of(case: &Case, free: u64) -> Self {
        match case.capacity {
            _ if pages_past_capacity(*case, case.capacity.unwrap_or(free)) => Self::Paging,
            Some(_) => Self::Ballasted,
            None => Self::WholeCard,
        }
    }
}

/// Whether `case` takes paged memory past the `free` bytes that it finds.
pub(super) fn pages_past_capacity(case: Case, free: u64) -> bool {
    case.strategy.is_paged() && case.bytes() > free
}

/// The cases of one size, shuffled the same way whenever the run is resumed.
pub(super) fn at_size(settings: &Settings, strategies: &[Strategy], size: Case) -> Vec<Case> {
    let case = |&strategy| Case { strategy, ..size };
    let mut cases: Vec<Case> = strategies.iter().map(case).collect();
    fastrand::Rng::with_seed(settings.seed ^ size.bytes()).shuffle(&mut cases);
    cases
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    #[test]
    fn a_small_card_or_host_gets_a_smaller_capacity() {
        assert_eq!(default_capacity(78 * GIB, 100 * GIB), 3 * GIB / 2);
        assert_eq!(default_capacity(GIB, 100 * GIB), 3 * GIB / 4);
        assert_eq!(default_capacity(78 * GIB, 3 * GIB), GIB);
    }

    #[test]
    fn the_order_follows_the_seed_and_ends_with_managed_memory_past_capacity() {
        let settings = |seed| Settings {
            default_sweep: true,
            shapes: default_shapes(),
            workloads: vec![Workload::Gemm, Workload::Scan],
            bytes: Vec::new(),
            columns: vec![1],
            ratios: default_ratios(ManagedPolicy::Over),
            strategies: default_strategies(1),
            dtypes: vec![Dtype::F32, Dtype::Bf16],
            batch: 1,
            capacity: Some(4 * GIB),
            managed: ManagedPolicy::Over,
            budget_s: 180.0,
            timeout_s: None,
            seed,
            host_memory: None,
            device: None,
            all_devices: false,
        };
        let plan = cases(&settings(1), Workload::Gemm, 78 * GIB);
        assert_eq!(plan, cases(&settings(1), Workload::Gemm, 78 * GIB));
        assert_ne!(plan, cases(&settings(2), Workload::Gemm, 78 * GIB));
        assert!(plan.is_sorted_by_key(|case| case.capacity));
        let paged = default_strategies(1).iter().filter(|strategy| strategy.is_paged()).count();
        // Six ratios, of two GEMMs and one scan.
        let risky = &plan[plan.len() - 6 * 3 * paged..];
        assert!(risky.iter().all(|case| case.strategy.is_paged() && case.bytes() > 4 * GIB));
        assert!(risky.is_sorted_by_key(Case::bytes));
    }
}
