//! The seconds that each piece would cost on the host.
//!
//! A kernel's arguments say where its operands start, and its time says how far they reach. Where
//! it ran with an operand on the host, the time lost says how often it crosses the link.

use super::{Extent, Launch, Operand, PieceState, Rates, Trace};
use std::collections::{HashMap, HashSet};

/// What two events measure around a kernel that does nothing.
const LAUNCH_SECONDS: f64 = 6e-6;
/// Until it is measured, a tiled kernel is taken to read its operands this often.
const TILED_PASSES: f64 = 3.0;
/// An assumption weighs as much as measurements of this many seconds on the link.
const PRIOR_SECONDS: f64 = 1e-4;
/// Few measurements must not make anything look free.
const FEWEST_PASSES: f64 = 0.7;
/// An operand of this many pieces may be a table with hot rows.
const TABLE_PIECES: usize = 32;
/// Where the host's part of one takes more passes than this, its other parts are worth a try.
const UNEVEN_PASSES: f64 = 3.0;
/// The share of a GEMM's time in which its strips can be copied. The last is multiplied after.
const OVERLAP: f64 = 0.75;
/// The most of a strip's link time that overlap saves, since a cut GEMM is less efficient.
const MOST_HIDDEN: f64 = 0.8;
/// The GPU catches up with the CPU's launches in this last share of the way to a wait.
const CATCHING_UP: f64 = 0.25;
/// How much more a pass costs there, since the program then waits for all of it.
const LATE: f64 = 1.3;

#[derive(Debug, Clone, Copy)]
pub(super) struct PieceCost {
    pub seconds: f64,
    /// The index of the first launch that uses it.
    pub first_use: usize,
}

/// Seconds lost, and the seconds that one pass over the same host bytes takes.
#[derive(Debug, Clone, Copy, Default)]
struct Passes {
    lost: f64,
    once: f64,
}

impl Passes {
    fn or_about(self, prior: f64) -> f64 {
        (self.lost + prior * PRIOR_SECONDS) / (self.once + PRIOR_SECONDS)
    }
}

/// What the traces so far have shown of each kernel.
#[derive(Debug, Default)]
pub(super) struct Traffic {
    /// By function and grid, the latest time with nothing on the host.
    resident: HashMap<(u64, u64), f64>,
    /// By function, for each slot and for all together.
    passes: HashMap<(u64, Option<u32>), Passes>,
    /// The pieces that have been measured on the host.
    tried: HashSet<u64>,
    /// By function and address, how far a table reaches. A quick launch would not show it.
    tables: HashMap<(u64, u64), u64>,
}

impl Traffic {
    /// One for each of the trace's pieces.
    pub fn costs(&mut self, trace: &Trace) -> Vec<PieceCost> {
        let host = HostBytes::new(&trace.pieces);
        let is_resident = |launch: &Launch| host.within_reach(launch, u64::MAX) == 0;
        for launch in trace.launches.iter().filter(|launch| is_resident(launch)) {
            self.resident.insert((launch.function, launch.grid), busy_seconds(launch));
        }
        let reaches: Vec<_> =
            trace.launches.iter().map(|launch| self.learn(launch, &host, trace.rates)).collect();
        self.tried.extend(trace.pieces.iter().filter(|it| it.is_on_host).map(|it| it.address));
        let mut costs = vec![PieceCost { seconds: 0.0, first_use: usize::MAX }; trace.pieces.len()];
        let is_late = shortly_before_waits(&trace.launches);
        for (index, (launch, reach)) in trace.launches.iter().zip(reaches).enumerate() {
            for operand in &launch.operands {
                let is_exposed = is_late[index] && operand.extent == Extent::Once;
                let passes =
                    self.passes_over(launch, operand) * if is_exposed { LATE } else { 1.0 };
                let key = (launch.function, operand.address);
                let bytes = length(operand, reach.max(self.tables.get(&key).copied().unwrap_or(0)));
                let (start, end) = (operand.address, operand.address + bytes);
                let first = trace.pieces.partition_point(|it| it.address + it.bytes <= start);
                let touched = first..trace.pieces.partition_point(|it| it.address < end).max(first);
                let once = host.between(start, bytes) as f64 / trace.rates.link;
                let may_be_uneven = operand.extent == Extent::AtMost
                    && once > 0.0
                    && passes.min(launch.seconds / once) > UNEVEN_PASSES
                    && touched.len() >= TABLE_PIECES;
                if may_be_uneven {
                    self.tables.insert(key, bytes);
                }
                // It hides only so much, so a little of each input is cheaper than all of a few.
                let mut overlap = match operand.extent {
                    Extent::Overlapped => OVERLAP * self.arithmetic(launch, &host, trace.rates),
                    _ => 0.0,
                };
                for (piece, cost) in
                    trace.pieces[touched.clone()].iter().zip(&mut costs[touched]).rev()
                {
                    let bytes = end.min(piece.address + piece.bytes) - start.max(piece.address);
                    let is_untried = may_be_uneven && !self.tried.contains(&piece.address);
                    let passes = if is_untried { passes.sqrt() } else { passes };
                    let seconds = bytes as f64 * passes / trace.rates.link;
                    let hidden = overlap.min(MOST_HIDDEN * seconds);
                    overlap -= hidden;
                    cost.seconds += seconds - hidden;
                    cost.first_use = cost.first_use.min(index);
                }
            }
        }
        costs
    }

    /// A GEMM's time with nothing on the host, or the least that it can be.
    fn arithmetic(&self, launch: &Launch, host: &HostBytes, rates: Rates) -> f64 {
        let on_link = host.within_reach(launch, u64::MAX) as f64 / rates.link;
        let known = self.resident.get(&(launch.function, launch.grid)).copied();
        known.unwrap_or((busy_seconds(launch) - on_link).max(0.0))
    }

    fn passes_over(&self, launch: &Launch, operand: &Operand) -> f64 {
        if let Some(passes) = operand.extent.known_passes() {
            return passes;
        }
        let measured =
            |slot| self.passes.get(&(launch.function, slot)).copied().unwrap_or_default();
        let prior = if launch.is_tiled { TILED_PASSES } else { 1.0 };
        measured(Some(operand.slot)).or_about(measured(None).or_about(prior)).max(FEWEST_PASSES)
    }

    /// Notes what the launch lost to the host, and gives how far its operands of unknown size reach.
    fn learn(&mut self, launch: &Launch, host: &HostBytes, rates: Rates) -> u64 {
        let seconds = busy_seconds(launch);
        let in_memory = |reach| {
            launch.operands.iter().map(|it| length(it, reach)).sum::<u64>() as f64 / rates.memory
        };
        if host.within_reach(launch, u64::MAX) == 0 {
            return reach_within(launch, seconds, in_memory);
        }
        let known = self.resident.get(&(launch.function, launch.grid)).map(|it| it.min(seconds));
        let as_placed =
            |reach| in_memory(reach) + host.within_reach(launch, reach) as f64 / rates.link;
        // A launch that lost much has reached the host, even if others of its grid would not have.
        let reach = known
            .map(|resident| (resident, reach_within(launch, resident, in_memory)))
            .filter(|&(resident, it)| host.within_reach(launch, it) > 0 || seconds < 2.0 * resident)
            .map_or_else(|| reach_within(launch, seconds, as_placed), |(_, reach)| reach);
        let once = |it: &Operand| host.between(it.address, length(it, reach)) as f64 / rates.link;
        let (fixed, open): (Vec<&Operand>, Vec<&Operand>) =
            launch.operands.iter().partition(|it| it.extent.known_passes().is_some());
        let [fixed_once, open_once] = [&fixed, &open].map(|list| {
            list.iter().map(|it| once(it) * it.extent.known_passes().unwrap_or(1.0)).sum::<f64>()
        });
        let resident = known.unwrap_or_else(|| in_memory(reach));
        // With no resident time to compare, arithmetic would pass for traffic: a GEMM's always, and
        // any kernel's beside a few host bytes.
        let is_telling = open.iter().all(|it| it.extent == Extent::AtMost)
            && open_once > PRIOR_SECONDS.min(seconds / 20.0);
        if open_once > 0.0 && (known.is_some() || is_telling) {
            let passes = (seconds - resident - fixed_once).max(0.0) / open_once;
            for operand in open {
                for slot in [Some(operand.slot), None] {
                    let sum = self.passes.entry((launch.function, slot)).or_default();
                    sum.lost += passes * once(operand);
                    sum.once += once(operand);
                }
            }
        }
        reach
    }
}

/// For each launch of a step that repeats, whether the next wait is near.
fn shortly_before_waits(launches: &[Launch]) -> Vec<bool> {
    let mut is_late = vec![false; launches.len()];
    let waits = Vec::from_iter((0..launches.len()).filter(|&it| launches[it].follows_wait));
    let nexts = waits.iter().skip(1).copied().chain(waits.first().map(|it| it + launches.len()));
    for (start, end) in waits.iter().zip(nexts) {
        let count = (CATCHING_UP * (end - start) as f64) as usize;
        (end - count..end).for_each(|index| is_late[index % launches.len()] = true);
    }
    is_late
}

fn busy_seconds(launch: &Launch) -> f64 {
    (launch.seconds - LAUNCH_SECONDS).max(launch.seconds / 8.0)
}

fn length(operand: &Operand, reach: u64) -> u64 {
    match operand.extent {
        Extent::AtMost => operand.bytes.min(reach),
        Extent::Whole | Extent::Once | Extent::Overlapped | Extent::Times(_) => operand.bytes,
    }
}

/// The longest reach, to a thousandth of the most that it could be, that takes at most `seconds`.
fn reach_within(launch: &Launch, seconds: f64, time: impl Fn(u64) -> f64) -> u64 {
    let (mut low, mut high) = (1, launch.operands.iter().map(|it| it.bytes).max().unwrap_or(1));
    if time(high) <= seconds {
        return high;
    }
    while high.saturating_sub(low) > 1 + high / 1000 {
        let middle = low.midpoint(high);
        *(if time(middle) <= seconds { &mut low } else { &mut high }) = middle;
    }
    low
}

/// The pieces on the host, each with the bytes of those before it.
struct HostBytes(Vec<(PieceState, u64)>);

impl HostBytes {
    fn new(pieces: &[PieceState]) -> Self {
        let with_sum = |sum: &mut u64, piece: &PieceState| {
            Some((*piece, std::mem::replace(sum, *sum + piece.bytes)))
        };
        Self(pieces.iter().filter(|piece| piece.is_on_host).scan(0, with_sum).collect())
    }

    fn below(&self, address: u64) -> u64 {
        let last = self.0[..self.0.partition_point(|(piece, _)| piece.address < address)].last();
        last.map_or(0, |(piece, before)| before + piece.bytes.min(address - piece.address))
    }

    fn between(&self, address: u64, bytes: u64) -> u64 {
        self.below(address + bytes) - self.below(address)
    }

    fn within_reach(&self, launch: &Launch, reach: u64) -> u64 {
        launch.operands.iter().map(|it| self.between(it.address, length(it, reach))).sum()
    }
}
