//! Interleaving the rounds of every strategy at one size, so that drift hits them all alike.

use super::estimate::Estimate;
use super::gate::SHARED_GPU;
use super::{Error, Request, Sweep};
use crate::clock::Uptime;
use crate::measure::{Round, RoundResult, check_row};
use oversub_model::{
    Bytes, FEW_SAMPLES, MOST_PER_ROUND, MOST_ROUNDS, MemoryClass, ROUNDS_TO_SETTLE, Rates, Row,
    Samples, Status, Strategy, Timing,
};

/// A round whose estimate was low may take this many times its allowance to get its samples.
const MOST_OVERRUN: f64 = 3.0;
/// Seconds of silence that any case is allowed, and the multiple of its slowest step on top.
const TIMEOUT: (f64, f64) = (30.0, 10.0);
/// The same where the driver pages past capacity, which others have found hundreds of times slower.
const PAGING_TIMEOUT: (f64, f64) = (120.0, 10.0);
/// A GEMM longer than this many seconds is compared with an equally long resident run.
const SUSTAINED: f64 = 1.0;

/// A case that is being measured. Times are in seconds.
pub(super) struct Pending {
    row: Row,
    rates: Rates,
    estimate: Estimate,
    allowance: f64,
    samples: Samples,
    /// Chosen by its first round in this worker.
    variant: Option<usize>,
    spent: f64,
    last_round: f64,
    /// Whether another process was using the GPU when it began.
    was_shared: bool,
}

impl Pending {
    pub fn new(
        row: Row,
        rates: Rates,
        estimate: Estimate,
        allowance: f64,
        was_shared: bool,
    ) -> Self {
        let (samples, variant, spent, last_round) = Default::default();
        Self { row, rates, estimate, allowance, samples, variant, spent, last_round, was_shared }
    }

    fn crosses_the_link_each_pass(&self) -> bool {
        let Row { case, bytes, free_bytes, .. } = self.row;
        !case.strategy.must_fit() && free_bytes.is_some_and(|free| bytes > free)
    }

    fn next_round(&self, remaining: f64) -> Round {
        let Estimate { first, three, .. } = self.estimate;
        let affordable = self.allowance / f64::from(ROUNDS_TO_SETTLE) / three * FEW_SAMPLES as f64;
        let spread = (affordable as usize).clamp(FEW_SAMPLES, MOST_PER_ROUND);
        Round {
            case: self.row.case,
            rates: self.rates,
            free: self.row.free_bytes.unwrap_or(0),
            index: self.samples.rounds(),
            variant: self.variant,
            expected: self.samples.figure(Timing::First).map_or(first, |figure| figure.median),
            samples: if self.allowance < three && three > 0.0 { 1 } else { spread },
            limit: remaining.min(MOST_OVERRUN * self.allowance),
        }
    }

    /// Short cases that have settled go on while others at their size have not, to share their drift.
    fn is_finished(&self, all_settled: bool) -> bool {
        let rounds = self.samples.rounds();
        let is_spent = rounds >= MOST_ROUNDS || self.spent + self.last_round > self.allowance;
        let is_settled = all_settled || self.samples.is_long() && self.samples.is_settled();
        rounds > 0 && (is_spent || is_settled)
    }
}

impl Sweep<'_> {
    /// Gives each of `cases` its row.
    pub(super) fn interleave(&mut self, mut cases: Vec<Pending>, end: f64) -> anyhow::Result<()> {
        let mut random = fastrand::Rng::with_seed(self.settings.seed);
        if cases.iter().any(Pending::crosses_the_link_each_pass) {
            // A shared host's link drifts, and a floor from a slow moment would flatter these.
            if let Ok(link) = self.workers.attempt(|worker| worker.ask(Request::Link))? {
                cases.iter_mut().for_each(|case| case.rates.link = case.rates.link.max(link));
            }
        }
        while !cases.is_empty() {
            let mut turn = 0;
            while let Some(case) = cases.get_mut(turn) {
                self.round(case, end)?;
                // An error can poison a context, and a leak would spoil the next reading of free memory.
                let Row { status, leaked_bytes, .. } = case.row;
                let needs_restart = leaked_bytes.is_some_and(|bytes| bytes > 0)
                    || matches!(status, Status::Failed | Status::TimedOut | Status::WrongResult);
                if needs_restart || status != Status::Ok || case.is_finished(false) {
                    self.finish(cases.remove(turn), needs_restart)?;
                } else {
                    turn += 1;
                }
                if needs_restart {
                    self.workers.stop()?;
                    cases.iter_mut().for_each(|case| case.variant = None);
                }
            }
            let all_settled = cases.iter().all(|case| case.samples.is_settled());
            let finished = Vec::from_iter(cases.extract_if(.., |it| it.is_finished(all_settled)));
            finished.into_iter().try_for_each(|case| self.finish(case, false))?;
            // What runs before a case moves it by microseconds.
            random.shuffle(&mut cases);
        }
        Ok(())
    }

    /// Whatever goes wrong in the round goes on the case's row. The error is one that ends the run.
    fn round(&mut self, case: &mut Pending, end: f64) -> Result<(), Error> {
        let round = case.next_round(self.remaining(end));
        let pages_past_capacity =
            super::plan::pages_past_capacity(round.case, case.row.free_bytes.unwrap_or(u64::MAX));
        // A neighbour may have come since the size began.
        if pages_past_capacity && self.workers.is_shared() {
            let free_bytes = case.row.free_bytes;
            case.row = Row { free_bytes, ..Row::new(round.case, Status::Refused, SHARED_GPU) };
            return Ok(());
        }
        let (least, factor) = if pages_past_capacity { PAGING_TIMEOUT } else { TIMEOUT };
        let (chosen, one) = (self.settings.timeout_s, case.estimate.one);
        let timeout = |slowest: f64| chosen.unwrap_or(least + factor * one.max(slowest));
        let worker = self.workers.get()?;
        let began = Uptime::read();
        let outcome = worker.converse(Request::Measure(round, self.settings.managed), &timeout);
        let ended = Uptime::read();
        let seconds = ended.seconds - began.seconds;
        let mut row = match outcome {
            // One of its samples may span the pause, so the round is run again.
            Ok((RoundResult { row, .. }, _))
                if row.status == Status::Ok && ended.suspensions > began.suspensions =>
            {
                return Ok(());
            }
            Ok((RoundResult { row, variant, stalled }, samples)) => {
                case.samples.0.extend(samples);
                (case.variant, case.last_round) = (Some(variant), seconds - stalled);
                case.spent += case.last_round;
                self.began += stalled;
                row
            }
            Err(error @ (Error::Interrupted | Error::Io(_))) => return Err(error),
            Err(error @ (Error::TimedOut(_) | Error::Unkillable(_))) => {
                self.began += seconds;
                let row = Row::new(round.case, Status::TimedOut, error.to_string());
                self.workers.fatal = matches!(error, Error::Unkillable(_)).then_some(error);
                row
            }
            Err(error) => Row::new(round.case, Status::Failed, error.to_string()),
        };
        // Paging uses whatever is free, so where the count moves, the ratio is of the most it was.
        let seen = row.free_bytes.filter(|_| round.case.strategy.is_paged());
        row.free_bytes = case.row.free_bytes.max(seen);
        if round.index > 0 && row.status == Status::Ok {
            (row.link_in_bytes, row.link_out_bytes) =
                (case.row.link_in_bytes, case.row.link_out_bytes);
            row.suspect = case.row.suspect;
        }
        case.row = row;
        Ok(())
    }

    fn finish(&mut self, case: Pending, needs_restart: bool) -> anyhow::Result<()> {
        let Pending { mut row, samples, rates, was_shared, .. } = case;
        let (work, mut kept) = (row.case.work(), Vec::new());
        if let Some(bytes @ 1..) = row.leaked_bytes {
            row.remark(format_args!("leaked {}", Bytes(bytes)));
        }
        if row.status == Status::Ok {
            kept = samples.summarise(&mut row);
            // Memory that is the host's own crosses no link.
            let has_link = self.gate.device.memory_class != MemoryClass::Integrated;
            row.floor_s = has_link.then(|| rates.floor(work));
            let (free, cached) = (row.free_bytes.filter(|_| has_link), self.gate.device.l2_bytes);
            row.steady_floor_s = free.map(|free| rates.steady_floor(row.case, free, cached));
            check_row(&mut row);
            let seconds = work.operations / rates.flops;
            let is_named = row.case.strategy == Strategy::Streamed && !self.settings.default_sweep;
            if is_named && seconds > SUSTAINED && !needs_restart {
                let timeout = TIMEOUT.0 + TIMEOUT.1 * seconds;
                let request = Request::Resident(row.case.dtype, work.operations);
                let answer =
                    self.workers.attempt(|worker| worker.converse(request, &|_| timeout))?;
                row.resident_s = answer.ok().map(|(seconds, _)| seconds);
            }
        }
        if matches!(row.status, Status::Ok | Status::OutOfMemory)
            && (was_shared || self.workers.is_shared())
        {
            row.remark("another process was using the GPU");
            self.note_sharing()?;
        }
        self.record(row, &kept)
    }
}
