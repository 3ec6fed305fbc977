//! How long a case will take to measure. These predictions only share out the budget: each is corrected
//! by the strategy's last measured size, and none is ever recorded as a figure.

use super::paging;
use super::plan::pages_past_capacity;
use crate::measure::warm_up_runs;
use crate::workload::gemm::most_variants;
use oversub_model::{
    Case, Dtype, Figure, GpuMemory, LONG_SAMPLE, MOST_PER_ROUND, MOST_ROUNDS, Rates, Row, Strategy,
    Transfer, Workload,
};
use std::collections::BTreeMap;

/// Bytes a second at which the host writes inputs and checks outputs.
const HOST_RATE: f64 = 20e9;
const PINNING_RATE: f64 = 2e9;
const TOUCHING_RATE: f64 = 8e9;
/// Seconds that a round takes even at the smallest size, with room to spare.
const ROUND_OVERHEAD: f64 = 0.008;
/// Seconds for one GEMM's calls, whatever its size.
const LAUNCH: f64 = 3e-5;
/// Below this many seconds, latency hides how far off a prediction is.
const LATENCY_BOUND: f64 = 2e-3;
const TILE_SIDE: f64 = 128.0;
/// Rounds past the third are worth no more seconds than this.
const MOST_FOR_ROUNDS: f64 = 0.7;
/// The most of the budget that one sample is taken to need, until one of its kind is measured.
const UNMEASURED_SHARE: f64 = 1.0 / 60.0;

/// Seconds that measuring a case takes.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Estimate {
    /// One `first`.
    pub first: f64,
    /// With the fewest samples.
    pub one: f64,
    /// With three, which give a spread.
    pub three: f64,
    /// With all the samples that are worth taking.
    pub ample: f64,
}

#[derive(Default)]
pub(crate) struct Estimator {
    pub rates: BTreeMap<Dtype, Rates>,
    /// Device memory with no ballast.
    pub free: Option<u64>,
    /// Seconds for the whole run.
    pub budget: f64,
    /// Measured over predicted. Paging past capacity is a kind of its own.
    setups: BTreeMap<Strategy, f64>,
    firsts: BTreeMap<(Workload, Strategy, Dtype, bool), f64>,
}

impl Estimator {
    pub fn learn(&mut self, row: &Row) {
        let Some([setup, first]) = self.predict(row.case) else { return };
        let (strategy, kind) = (row.case.strategy, self.kind(row.case));
        let correction = |figure: Option<Figure>, predicted: f64| {
            figure.filter(|_| predicted > LATENCY_BOUND).map(|figure| figure.median / predicted)
        };
        self.setups.extend(correction(row.setup, setup).map(|by| (strategy, by)));
        self.firsts.extend(correction(row.first, first).map(|by| (kind, by)));
    }

    pub(super) fn estimate(&self, case: Case) -> Estimate {
        let Some([setup, first]) = self.predict(case) else { return Estimate::default() };
        let setup = setup * self.setups.get(&case.strategy).unwrap_or(&1.0);
        let first = match self.firsts.get(&self.kind(case)) {
            Some(correction) => first * correction,
            // Thrashing is only assumed, so it is no reason not to try.
            None => {
                let least = self.without_thrashing(case).map_or(first, |[_, first]| first);
                first.min(UNMEASURED_SHARE * self.budget).max(least)
            }
        };
        let sample = first + case.bytes() as f64 / HOST_RATE;
        let variants = most_variants(case, first);
        // A single warm-up of over a second is one of the samples.
        let warm_ups = (variants * warm_up_runs(variants, first) - usize::from(first > 1.0)) as f64;
        // Data that stays is written and loaded once more, for all of its `steady` samples.
        let pass = if case.strategy.is_paged() {
            first
        } else {
            first.min(self.computing(case) + self.rereading(case))
        };
        let steady =
            |samples| if case.strategy.stays_on_device() { sample + samples * pass } else { 0.0 };
        let round = |samples: f64| setup + sample * (warm_ups + samples) + steady(samples);
        let three = round(3.0);
        let every_round = f64::from(MOST_ROUNDS) * (round(MOST_PER_ROUND as f64) + ROUND_OVERHEAD);
        let ample =
            three * if first < LONG_SAMPLE && !case.workload.is_steady() { 3.0 } else { 1.5 };
        // Quick cases get three samples, whatever the budget.
        let one = if sample < 0.6 { three } else { round(1.0) };
        Estimate { first, one, three, ample: every_round.min(MOST_FOR_ROUNDS).max(ample) }
    }

    fn computing(&self, case: Case) -> f64 {
        self.rates.get(&case.dtype).map_or(0.0, |rates| case.work().operations / rates.flops)
    }

    /// Under `spill`, a matrix that does not fit is read over the link again for each tile.
    fn rereading(&self, case: Case) -> f64 {
        let spills = case.strategy.properties().gpu_memory == GpuMemory::Spill;
        let Some((rates, free)) = self.rates.get(&case.dtype).zip(case.capacity.or(self.free))
        else {
            return 0.0;
        };
        let work = case.work();
        let on_host = if spills { (1.0 - free as f64 / work.bytes_in).max(0.0) } else { 0.0 };
        on_host * work.operations / TILE_SIDE * case.dtype.bytes() as f64 / rates.link.inward
    }

    fn pages_past_capacity(&self, case: Case) -> bool {
        case.capacity.or(self.free).is_some_and(|free| pages_past_capacity(case, free))
    }

    fn kind(&self, case: Case) -> (Workload, Strategy, Dtype, bool) {
        (case.workload, case.strategy, case.dtype, self.pages_past_capacity(case))
    }

    fn thrashing(&self, case: Case) -> Option<f64> {
        paging::thrashing(case, *self.rates.get(&case.dtype)?)
            .filter(|_| self.pages_past_capacity(case))
    }

    /// Setup and first, where the dtype has been calibrated.
    fn predict(&self, case: Case) -> Option<[f64; 2]> {
        let [setup, first] = self.without_thrashing(case)?;
        Some([setup, first.max(self.thrashing(case).unwrap_or(0.0))])
    }

    /// The same if no page thrashes.
    fn without_thrashing(&self, case: Case) -> Option<[f64; 2]> {
        let (rates, row) = (self.rates.get(&case.dtype)?, case.strategy.properties());
        let (bytes, passes) = (case.bytes() as f64, f64::from(case.workload.passes()));
        let operations = case.work().operations;
        let (compute, link) = (operations / rates.flops, bytes / rates.link.inward);
        let first = match row.transfer {
            Transfer::Once => compute + link + self.rereading(case),
            Transfer::OnceSlowly => compute + 6.0 * link,
            Transfer::EveryPass(side) => {
                let again = side.map_or(0.0, |side| operations / f64::from(side));
                compute
                    .max(again * case.dtype.bytes() as f64 / rates.link.inward)
                    .max(passes * link)
            }
        };
        let rate = if row.host_alloc { PINNING_RATE } else { TOUCHING_RATE };
        Some([bytes / rate, first + passes * case.batch as f64 * LAUNCH])
    }
}
