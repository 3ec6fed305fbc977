//! The loop over a run's sizes. Whatever happens to a case becomes its row.

use super::budget::{self, Priority};
use super::estimate::{Estimate, Estimator};
use super::paging;
use super::plan::{self, Stage, pages_past_capacity};
use super::rounds::Pending;
use super::{Error, Gate, Readiness, Request, Workers};
use crate::clock::Uptime;
use oversub_advice::cost::Cost;
use oversub_advice::record::{Machine, Run, Settings, Writer};
use oversub_advice::refine;
use oversub_model::{
    Case, Dtype, InSweep, MemoryClass, Oversubscription, Row, Sample, Shape, Status, Strategy,
    check_capacity,
};
use oversub_runtime::support::unsupported;
use std::collections::BTreeSet;

/// The share of the default sweep's budget that is planned for. The rest allows for wrong estimates
/// and the report.
const PLANNED_SHARE: f64 = 0.94;
/// The share of it that the coarse sizes leave for bisection.
const REFINING_SHARE: f64 = 0.14;
/// In the default sweep, a GEMM that takes over this share of the budget and is `FAR_BEHIND` times
/// slower than streaming gets only the time that the others leave.
const COSTLY_SHARE: f64 = 0.025;
const FAR_BEHIND: f64 = 12.0;

pub(crate) trait Observer {
    /// `left` is an estimate, in seconds.
    fn starting(&self, case: Case, done: usize, total: usize, left: f64);
    fn oversubscribed(&self, warning: Oversubscription);
    /// Another process is using the GPU.
    fn sharing(&self);
}

pub(crate) struct Sweep<'a> {
    pub workers: Workers,
    pub gate: Gate,
    /// With the rows already written, when it is resumed.
    pub run: Run,
    pub settings: Settings,
    pub writer: Writer,
    /// The `Uptime` from which the budget counts. Stalls and hangs move it on.
    pub began: f64,
    pub observer: &'a dyn Observer,
    pub estimator: Estimator,
}

impl Sweep<'_> {
    /// Records the largest allocations, unless the run already has them. On a large host that takes
    /// minutes, so it is not charged to the budget.
    pub fn find_limits(&mut self, now: Readiness) -> anyhow::Result<()> {
        if self.run.machine.limits.is_none() {
            let start = Uptime::read().seconds;
            let limits = self.workers.get()?.ask(self.gate.limits(now))?;
            self.edit_machine(|machine| machine.limits = Some(limits))?;
            self.began += Uptime::read().seconds - start;
        }
        Ok(())
    }

    /// Measures every case that has no row yet, or that lacked the time which it is now given.
    pub fn measure(&mut self) -> anyhow::Result<()> {
        let host_memory = self.settings.host_memory;
        if self.run.machine.settings.as_ref().is_some_and(|old| old.host_memory != host_memory) {
            self.edit_machine(|it| {
                it.settings.iter_mut().for_each(|it| it.host_memory = host_memory)
            })?;
        }
        self.calibrate()?;
        let time = |settings: &Settings| (settings.budget_s, settings.timeout_s);
        let (stored, given) = (self.run.machine.settings.as_ref().map(time), time(&self.settings));
        let has_more_time = stored.is_some_and(|old| given.0 > old.0 || given.1 > old.1);
        if has_more_time {
            self.run.rows.retain(|row| !matches!(row.status, Status::Skipped | Status::TimedOut));
        }
        let free = self.run.machine.free_bytes.unwrap_or(0);
        let cases = plan::cases(&self.settings, self.run.machine.workload, free);
        let mut end = self.settings.budget_s;
        if self.settings.default_sweep {
            let whole_card =
                cases.partition_point(|case| Stage::of(case, free) == Stage::WholeCard);
            let refining = REFINING_SHARE * end;
            end *= PLANNED_SHARE;
            self.measure_first(whole_card, &cases, end - refining)?;
            self.refine(end.min(end - self.remaining(end) + refining))?;
        }
        self.measure_first(cases.len(), &cases, end)?;
        if has_more_time {
            // Only now, so that the same flags continue a retry that is interrupted.
            let settings = self.settings.clone();
            self.edit_machine(|machine| machine.settings = Some(settings))?;
        }
        Ok(self.workers.stop()?)
    }

    fn calibrate(&mut self) -> anyhow::Result<()> {
        let mut dtypes = self.settings.dtypes.clone();
        if self.settings.workloads.iter().any(|each| each.has_rows())
            && !dtypes.contains(&Dtype::F32)
        {
            dtypes.push(Dtype::F32);
        }
        dtypes.retain(|&dtype| unsupported(&self.gate.device, Strategy::Device, dtype).is_none());
        let estimator = &mut self.estimator;
        estimator.free = self.run.machine.free_bytes;
        estimator.budget = self.settings.budget_s;
        estimator.rates = self.workers.calibrate(dtypes)?;
        self.run.rows.iter().for_each(|row| estimator.learn(row));
        let rates = estimator.rates.values().next();
        let (link, memory) = (rates.map(|rates| rates.link), rates.and_then(|rates| rates.memory));
        if self.run.machine.link_rates.is_none() {
            self.edit_machine(|machine| {
                (machine.link_rates, machine.memory_rate) = (link, memory)
            })?;
        }
        Ok(())
    }

    /// Bisects the changes of winner, by `first` and then by whole jobs, until `end`.
    fn refine(&mut self, end: f64) -> anyhow::Result<()> {
        for cost in [Cost::FIRST, Cost::job(1)] {
            while let Some(probe) = refine::next_sizes(&self.run.rows, cost).into_iter().next() {
                let size = Case::new(Strategy::Device, probe.dtype, Shape::square(probe.n));
                let cases = plan::at_size(&self.settings, &probe.strategies, size);
                let needed: f64 =
                    cases.iter().map(|&case| self.estimator.estimate(case).three).sum();
                let before = self.run.rows.len();
                if 2.0 * needed < self.remaining(end) {
                    self.measure_first(cases.len(), &cases, end)?;
                }
                if self.run.rows.len() == before {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Seconds until the budget has run for `end`.
    pub(super) fn remaining(&self, end: f64) -> f64 {
        end - (Uptime::read().seconds - self.began)
    }

    /// Measures those of the first `count` cases that have no row, leaving time for the others.
    fn measure_first(&mut self, count: usize, cases: &[Case], end: f64) -> anyhow::Result<()> {
        let done: BTreeSet<Case> = self.run.rows.iter().map(|row| row.case).collect();
        let is_due = |case: &&Case| !done.contains(case);
        let count = cases[..count].iter().filter(is_due).count();
        let cases: Vec<Case> = cases.iter().filter(is_due).copied().collect();
        let mut later = &cases[..];
        for size in cases[..count].chunk_by(|a, b| *a == Case { strategy: a.strategy, ..*b }) {
            match self.prepare(size[0].capacity)? {
                Ok(now) => self.measure_size(size, later, now, end)?,
                Err(error) => size.iter().try_for_each(|&case| {
                    self.record(Row::new(case, Status::Failed, error.to_string()), &[])
                })?,
            }
            later = &later[size.len()..];
        }
        Ok(())
    }

    /// A second try, with a new worker, keeps a size from being blamed for what an earlier one left
    /// behind. The inner error is the size's own, and the outer one ends the run.
    fn prepare(&mut self, capacity: Option<u64>) -> Result<Result<Readiness, Error>, Error> {
        let mut attempt = || self.workers.attempt(|worker| worker.ask(Request::Prepare(capacity)));
        if let Ok(now) = attempt()? { Ok(Ok(now)) } else { attempt() }
    }

    /// `size` holds the first of `all` the cases that are still to come.
    fn measure_size(
        &mut self,
        size: &[Case],
        all: &[Case],
        now: Readiness,
        end: f64,
    ) -> anyhow::Result<()> {
        if let Some(warning) = check_capacity(size[0].bytes(), now.free) {
            self.observer.oversubscribed(warning.in_benchmark());
        }
        let claims: Vec<_> = all.iter().map(|&case| self.claim(case, now)).collect();
        let allowances = budget::allowances(&claims, self.remaining(end));
        let (done, left) = (self.run.rows.len(), allowances.iter().flatten().sum());
        self.observer.starting(size[0], done, done + all.len(), left);

        let mut pending = Vec::new();
        for (&case, allowance) in size.iter().zip(allowances) {
            let row =
                |status, why| Row { free_bytes: Some(now.free), ..Row::new(case, status, why) };
            let rates = self.estimator.rates.get(&case.dtype).copied();
            match (self.objection(case, now), allowance.zip(rates)) {
                (Some((status, reason)), _) => self.record(row(status, reason), &[])?,
                (None, Some((allowance, rates))) => {
                    let (row, shared) = (row(Status::Ok, String::new()), now.shared == Some(true));
                    pending.push(Pending::new(
                        row,
                        rates,
                        self.estimator.estimate(case),
                        allowance,
                        shared,
                    ));
                }
                (None, None) => {
                    let reason = "predicted to overrun the budget; raise --budget".to_owned();
                    self.record(row(Status::Skipped, reason), &[])?;
                }
            }
        }
        self.interleave(pending, end)
    }

    pub(super) fn record(&mut self, row: Row, samples: &[Sample]) -> anyhow::Result<()> {
        self.writer.append(&row, samples)?;
        self.estimator.learn(&row);
        self.run.rows.push(row);
        self.workers.fatal.take().map_or(Ok(()), |error| Err(error.into()))
    }

    fn objection(&self, case: Case, now: Readiness) -> Option<(Status, String)> {
        let has_hung =
            |row: &&Row| row.status == Status::TimedOut && row.case.strategy == case.strategy;
        let hangs: Vec<_> = self.run.rows.iter().filter(has_hung).collect();
        let was_paging = |row: &&Row| pages_past_capacity(row.case, row.free_bytes.unwrap_or(0));
        let reason = if let Some(objection) = self.gate.objection(case, now) {
            return Some(objection);
        } else if pages_past_capacity(case, now.free) && hangs.iter().any(was_paging) {
            "it has already timed out past capacity in this run"
        } else if hangs.len() > 1 {
            "it has already timed out twice in this run"
        } else {
            return None;
        };
        Some((Status::Skipped, reason.to_owned()))
    }

    /// Never paged memory: how badly that does is what a user came to see.
    fn is_far_behind(&self, case: Case) -> bool {
        let streamed = self.estimator.estimate(Case { strategy: Strategy::Streamed, ..case });
        let estimate = self.estimator.estimate(case);
        self.settings.default_sweep
            && !case.strategy.is_paged()
            && !case.workload.is_steady()
            && estimate.one > COSTLY_SHARE * self.settings.budget_s
            && estimate.first > FAR_BEHIND * streamed.first
    }

    /// A case's claim on the budget, which is nothing if it will not get as far as a launch.
    fn claim(&self, case: Case, now: Readiness) -> (Priority, Estimate) {
        let free = case.capacity.or(self.run.machine.free_bytes).unwrap_or(now.free);
        // On Windows and WSL, device memory can spill to the host.
        let may_spill = self.gate.device.memory_class == MemoryClass::Limited;
        let will_fail = case.strategy.must_fit() && case.bytes() > free && !may_spill;
        let is_free = will_fail || self.objection(case, Readiness { free, ..now }).is_some();
        let priority = match case.strategy.properties().in_sweep {
            _ if pages_past_capacity(case, free)
                && case.bytes() as f64 > paging::NEAR * free as f64 =>
            {
                Priority::Secondary
            }
            _ if pages_past_capacity(case, free) => Priority::Paging,
            InSweep::Always if self.settings.default_sweep => Priority::Core,
            _ if self.is_far_behind(case) => Priority::Last,
            _ if self.settings.default_sweep && case.capacity.is_some() && case.bytes() > free => {
                Priority::Core
            }
            _ => Priority::Ordinary,
        };
        let least = match plan::is_secondary(&self.settings, case.workload) {
            true => Priority::Secondary,
            false => Priority::Negligible,
        };
        (
            priority.max(least),
            if is_free { Estimate::default() } else { self.estimator.estimate(case) },
        )
    }

    pub(super) fn note_sharing(&mut self) -> anyhow::Result<()> {
        const NOTE: &str =
            "Another process used the GPU during this run; the rows affected say so.";
        self.observer.sharing();
        if !self.run.machine.notes.iter().any(|note| note == NOTE) {
            self.edit_machine(|machine| machine.notes.push(NOTE.to_owned()))?;
        }
        Ok(())
    }

    fn edit_machine(&mut self, edit: impl FnOnce(&mut Machine)) -> anyhow::Result<()> {
        edit(&mut self.run.machine);
        Ok(self.run.machine.write(&self.writer.dir)?)
    }
}
