//! Whether a better placement is worth moving to, judged again by each new trace.

use super::Trace;
use super::choice::{Choice, Placement};
use super::traffic::Traffic;
use std::collections::HashSet;

/// A gain of less than this share of a step is within the error of the estimate.
const LEAST_GAIN: f64 = 0.04;
/// A move that added this share to the step is undone.
const WORSE: f64 = 0.1;
/// After a move that gained nothing, the next must be this many times better paid for.
const BACKOFF: f64 = 4.0;

#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    /// Addresses of pieces.
    pub to_host: Vec<u64>,
    pub to_device: Vec<u64>,
    /// Seconds until a move that is not paid for yet would be.
    pub due_in: Option<f64>,
    /// For each piece, the seconds that a byte of it costs a step on the host.
    pub heat: Vec<(u64, f64)>,
}

#[derive(Debug, Default)]
pub struct Tuner {
    traffic: Traffic,
    /// Moves in a row that gained nothing.
    failures: i32,
    before_move: Option<Before>,
    savings: Savings,
}

/// What the last move saves, which may pay for the next.
#[derive(Debug, Default, Clone, Copy)]
struct Savings {
    /// Seconds saved in each second since.
    rate: f64,
    /// Seconds that the move took.
    cost: f64,
}

#[derive(Debug)]
struct Before {
    moving_seconds: f64,
    launches: usize,
    seconds: f64,
    in_launches: f64,
    on_host: HashSet<u64>,
}

impl Tuner {
    /// Pieces move once staying put has cost as much as moving will, or the last move has saved as
    /// much. So however soon the program ends, moving at most doubles what the host costs it.
    pub fn decide(&mut self, trace: &Trace) -> Decision {
        let costs = self.traffic.costs(trace);
        let choice = Choice::new(trace, &costs);
        let current: Placement = trace.pieces.iter().map(|piece| piece.is_on_host).collect();
        let heat = trace.pieces.iter().zip(&costs);
        let heat = heat.map(|(piece, cost)| (piece.address, cost.seconds / piece.bytes as f64));
        let stay = Decision { heat: heat.collect(), ..Decision::default() };
        if let Some(earlier) =
            self.judge_last_move(trace).filter(|it| choice.is_within_capacity(it))
        {
            return moving_to(trace, &earlier, stay);
        }
        let mut candidates = choice.candidates();
        if !choice.is_within_capacity(&current) {
            return moving_to(trace, &candidates.swap_remove(0), stay);
        }
        let now = choice.seconds(&current);
        let rated = candidates.into_iter().filter_map(|placement| {
            let gain = ((now - choice.seconds(&placement)) / trace.seconds).min(1.0);
            let moved =
                trace.pieces.iter().zip(&placement).filter(|(it, on)| it.is_on_host != **on);
            let moving = moved.map(|(it, _)| it.bytes).sum::<u64>() as f64 / trace.rates.moving;
            let Savings { rate, cost } = self.savings;
            let owed = moving * BACKOFF.powi(self.failures);
            let age_needed = (owed / gain).min((owed + cost) / (gain + rate));
            (gain >= LEAST_GAIN).then_some((gain, age_needed, placement, moving))
        });
        let (paid, unpaid): (Vec<_>, Vec<_>) = rated.partition(|it| it.1 <= trace.age);
        let Some((_, _, best, moving_seconds)) =
            paid.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))
        else {
            let due_in = unpaid.iter().map(|it| it.1 - trace.age).reduce(f64::min);
            return Decision { due_in, ..stay };
        };
        let on_host = trace.pieces.iter().filter(|it| it.is_on_host).map(|it| it.address).collect();
        self.before_move = Some(Before {
            moving_seconds,
            launches: trace.launches.len(),
            seconds: trace.seconds,
            in_launches: seconds_in_launches(trace),
            on_host,
        });
        moving_to(trace, &best, stay)
    }

    /// The placement to go back to, if the last move made the same step slower.
    fn judge_last_move(&mut self, trace: &Trace) -> Option<Placement> {
        let before = self.before_move.take()?;
        self.savings = Savings::default();
        // A few launches come and go, as stale bytes in their arguments look like pointers.
        if before.launches.abs_diff(trace.launches.len()) > before.launches / 50 {
            return None;
        }
        let rate = (before.seconds / trace.seconds - 1.0).max(0.0);
        self.savings = Savings { rate, cost: before.moving_seconds };
        let has_gained = trace.seconds < before.seconds * (1.0 - LEAST_GAIN / 2.0);
        self.failures = if has_gained { 0 } else { self.failures + 1 };
        let earlier = trace.pieces.iter().map(|piece| match piece.is_movable {
            true => before.on_host.contains(&piece.address),
            false => piece.is_on_host,
        });
        // A busy CPU lengthens the gaps between launches, which is no fault of the move.
        let added =
            (trace.seconds - before.seconds).min(seconds_in_launches(trace) - before.in_launches);
        (added > before.seconds * WORSE).then(|| earlier.collect())
    }
}

fn seconds_in_launches(trace: &Trace) -> f64 {
    trace.launches.iter().map(|launch| launch.seconds).sum()
}

fn moving_to(trace: &Trace, placement: &Placement, decision: Decision) -> Decision {
    let arriving = |on_host: bool| {
        let pieces = trace.pieces.iter().zip(placement);
        let moved = pieces.filter(|(it, wanted)| **wanted == on_host && it.is_on_host != on_host);
        moved.map(|(it, _)| it.address).collect()
    };
    Decision { to_host: arriving(true), to_device: arriving(false), ..decision }
}
