//! Choosing tile sizes: every likely tiling that fits is simulated, and the fastest wins.

use super::{Problem, Speeds, Tiling};
use crate::case::Shape;

/// Tilings with more GEMMs than this are simulated only if memory leaves no other choice.
const USUAL_GEMMS: u64 = 256;
/// Past this, the schedule itself would take more memory and time than is reasonable.
const MOST_GEMMS: u64 = 1_000_000;
/// Simulated GEMMs for all candidates together, which bounds the time that planning takes.
const SEARCH_GEMMS: u64 = 200_000;
/// A batch is steady by this many matrices, and the rest is extrapolated.
const SIMULATED_BATCH: u64 = 3;
const KERNEL_SIDE: u64 = 256;

/// The fastest tiling whose workspace is at most `budget` bytes, if there is one.
pub(crate) fn plan(problem: &Problem, budget: u64, speeds: &Speeds) -> Option<Tiling> {
    let gemms = |tiling: &Tiling| tiling.gemms(problem.shape);
    let mut tilings = candidates(problem, budget, speeds);
    tilings.sort_by_key(gemms);
    let fewest = gemms(tilings.first()?);
    let most = USUAL_GEMMS.max(fewest.saturating_mul(4)).min(MOST_GEMMS / problem.batch);
    let mut searched = 0;
    let affordable = tilings.into_iter().take_while(|tiling| {
        let before = searched;
        searched = gemms(tiling).saturating_add(before);
        gemms(tiling) <= most && before < SEARCH_GEMMS
    });
    let timed = affordable.map(|tiling| (seconds(&tiling, problem, speeds), tiling));
    timed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, tiling)| tiling)
}

pub(super) fn seconds(tiling: &Tiling, problem: &Problem, speeds: &Speeds) -> f64 {
    let of =
        |batch| speeds.seconds(&tiling.schedule(&Problem { batch, ..*problem }), problem.shape);
    if problem.batch <= SIMULATED_BATCH {
        return of(problem.batch);
    }
    let (before, last) = (of(SIMULATED_BATCH - 1), of(SIMULATED_BATCH));
    last + (last - before) * (problem.batch - SIMULATED_BATCH) as f64
}

fn candidates(problem: &Problem, budget: u64, speeds: &Speeds) -> Vec<Tiling> {
    let Shape { m, n, k } = problem.shape;
    let smallest = ((budget / problem.element).isqrt() / 16).clamp(1, KERNEL_SIDE);
    let [heights, widths, mut depths] = [m, n, k].map(|length| splits(length, smallest));
    depths.retain(|&depth| depth == k || depth * 2 <= k);
    let mut tilings = Vec::new();
    for &lead in &widths {
        // Panels with A kept need not be wider than the one that hides A's arrival.
        let kept = widths.iter().filter(|&&width| width <= lead && lead < n).step_by(2).take(5);
        for kept_width in kept.map(|&width| Some(width)).chain([None]) {
            for &depth in depths.iter().filter(|&&depth| depth <= problem.longest_depth).step_by(2)
            {
                let whole = (lead, depth) == (n, k);
                for &ramped in if whole { &[false, true][..] } else { &[true] } {
                    let tall = |&rows: &u64| Tiling { rows, lead, depth, kept_width, ramped };
                    let fits = |tiling: &Tiling| tiling.workspace_bytes(problem) <= budget;
                    // Shorter blocks than memory allows help only where B is cheap to send again.
                    let shorter = if m > 2 * n { 4 } else { 1 };
                    for tiling in heights.iter().map(tall).filter(fits).step_by(3).take(shorter) {
                        let filled = fill_waves(tiling, n, speeds);
                        tilings.push(if fits(&filled) { filled } else { tiling });
                    }
                }
            }
        }
    }
    tilings
}

/// Sizes that cut `length` into nearly equal pieces, largest first, down to `smallest`.
fn splits(length: u64, smallest: u64) -> Vec<u64> {
    let counts = (0..32).flat_map(|power| [2u64 << power, 3 << power]);
    let mut sizes = vec![length];
    for size in counts.map(|count| length.div_ceil(count)).take_while(|&size| size >= smallest) {
        let unit = if size >= KERNEL_SIDE { KERNEL_SIDE } else { 1 << (size.ilog2() / 2) };
        sizes.push(size.next_multiple_of(unit).min(length));
    }
    sizes.dedup();
    sizes
}

/// Narrows the panels with A kept by up to a quarter, to the width that best fills the GPU's last wave.
fn fill_waves(tiling: Tiling, n: u64, speeds: &Speeds) -> Tiling {
    let best = |width: u64| {
        let narrower = (0..=width / 4 / KERNEL_SIDE).rev().map(|steps| width - steps * KERNEL_SIDE);
        let efficiency = |width: &u64| speeds.efficiency(tiling.rows, *width);
        narrower.max_by(|a, b| efficiency(a).total_cmp(&efficiency(b))).unwrap_or(width)
    };
    let kept_width = tiling.kept_width.map(|width| best(width.min(n - tiling.lead)));
    Tiling { kept_width, ..tiling }
}
