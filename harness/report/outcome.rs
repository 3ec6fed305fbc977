//! Cases and runs, in figures and in words.

use super::text::{exact_time, shortened, significant, without_paths};
use itertools::Itertools;
use oversub_advice::managed::Verdict;
use oversub_advice::record::{Machine, Run, Source};
use oversub_advice::series::{Cell, Point};
use oversub_model::{Bytes, Figure, Row, Status, Workload, median};

pub(super) fn was_not_tried(status: Status) -> bool {
    matches!(status, Status::Refused | Status::Skipped | Status::Unsupported)
}

/// Whether a case says nothing about its strategy, as opposed to having been tried.
pub(super) fn unmeasured(cell: &Cell) -> bool {
    let is_silent = was_not_tried(cell.row.status) || cell.row.status == Status::Ok;
    time(cell).is_none() && is_silent && cell.row.suspect.is_none()
}

/// Why a case has no time.
pub(super) fn absence(row: &Row) -> String {
    match (row.status, row.suspect) {
        (Status::OutOfMemory, _) if row.case.capacity.is_some() => {
            "out of memory under the ballast".into()
        }
        (status, _) if was_not_tried(status) => {
            format!("not measured ({})", row.status)
        }
        (Status::Ok, Some(suspect)) => format!("left out as suspect ({suspect})"),
        (Status::Ok, None) => "not measured (no time given)".into(),
        (status, _) => status.name().replace('-', " "),
    }
}

pub(super) fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Yes => "Yes",
        Verdict::No => "No",
        Verdict::NotMeasured => "Not measured",
    }
}

/// `words`, followed by a row's own reason if it has one.
pub(super) fn with_reason(words: &str, row: &Row) -> String {
    match shortened(&without_paths(&row.reason), 240) {
        reason if reason.is_empty() => words.to_owned(),
        reason => format!("{words}: {reason}"),
    }
}

/// The time that the charts show: the workload's headline.
pub(super) fn time(cell: &Cell) -> Option<Figure> {
    if cell.row.case.workload.is_steady() { cell.times?.steady } else { Some(cell.times?.first) }
}

/// The least that the hardware allows that time to be.
fn floor_of(row: &Row) -> Option<f64> {
    if row.case.workload.is_steady() { row.steady_floor_s } else { row.floor_s }
}

/// What one pass gets done, in the unit that suits it.
#[derive(Clone, Copy)]
pub(super) enum Amount {
    Teraflops(f64),
    Gigabytes(f64),
}

impl Amount {
    /// `None` where others' times cover more than a GEMM, or an unknown share of the bytes.
    pub fn of(point: &Point) -> Option<Self> {
        /// With fewer columns than this, `gemv` waits for memory and not for arithmetic.
        const MANY_COLUMNS: u64 = 32;
        let &(run, row) = point.cells.values().next()?.origins.first()?;
        let (workload, work) = (row.case.workload, row.case.work());
        match workload.has_rows() || (workload == Workload::Gemv && point.shape.n < MANY_COLUMNS) {
            true => (run.machine.source == Source::Measured)
                .then_some(Self::Gigabytes((work.bytes_in + work.bytes_out) / 1e9)),
            false => (workload != Workload::UnifiedMemoryPerf)
                .then_some(Self::Teraflops(work.operations / 1e12)),
        }
    }

    pub fn rate(self, seconds: f64) -> f64 {
        let (Self::Teraflops(amount) | Self::Gigabytes(amount)) = self;
        amount / seconds
    }

    pub fn rate_in_words(self, seconds: f64, digits: i32) -> String {
        let unit = if matches!(self, Self::Teraflops(_)) { "TFLOP/s" } else { "GB/s" };
        format!("{} {unit}", significant(self.rate(seconds), digits))
    }
}

/// The least time that the hardware allows any strategy at this size.
pub(super) fn floor(point: &Point) -> Option<f64> {
    let floors = point.cells.values().filter_map(|cell| floor_of(cell.row));
    floors.filter(|floor| *floor > 0.0).min_by(f64::total_cmp)
}

/// The bytes that NVML counted in and out in one steady pass.
pub(super) fn link_bytes(cell: &Cell) -> Option<(u64, u64)> {
    cell.times.and(cell.row.link_in_bytes.zip(cell.row.link_out_bytes))
}

pub(super) fn link_in_words(cell: &Cell) -> Option<String> {
    link_bytes(cell)
        .map(|(inward, outward)| format!("{} in, {} out", Bytes(inward), Bytes(outward)))
}

pub(super) const FLOOR_BEATEN: &str =
    "A run beat its floor, so the rates that it measured were too low and the floor is too high.";

pub(super) fn beat_its_floor(cell: &Cell) -> bool {
    shares(cell).iter().any(|&share| share > 1.0)
}

/// The floor over the case's time. Each run is held to its own.
pub(super) fn share(cell: &Cell) -> Option<f64> {
    median(&shares(cell))
}

fn shares(cell: &Cell) -> Vec<f64> {
    let ran = cell.origins.iter().filter(|(_, row)| row.status == Status::Ok);
    ran.filter_map(|(_, row)| Some(floor_of(row)? / row.headline()?.median)).collect()
}

/// A size, with the memory that it takes.
pub(super) fn size(point: &Point) -> String {
    let ratio = point.ratio().filter(|ratio| *ratio >= 0.01);
    let ratio = ratio.map(|ratio| format!(", {}× capacity", significant(ratio, 3)));
    if point.cells.values().any(|cell| cell.row.case.workload.has_rows()) {
        return format!("{}{}", Bytes(point.bytes), ratio.unwrap_or_default());
    }
    let batch = if point.batch > 1 { format!(", batch of {}", point.batch) } else { String::new() };
    let prefix = if point.shape.is_square() { "n = " } else { "" };
    format!("{prefix}{}{batch} ({}{})", point.shape, Bytes(point.bytes), ratio.unwrap_or_default())
}

/// One line for a hover: the strategy, the value plotted if that says more, and the time.
pub(super) fn reading(cell: &Cell, value: Option<String>) -> String {
    let timed = |time: Figure| {
        let interval =
            time.interval.map(|(a, b)| format!(" ({} to {})", exact_time(a), exact_time(b)));
        let parts = [value.map(|value| value + ", "), Some(exact_time(time.median)), interval];
        parts.into_iter().flatten().collect()
    };
    let words = time(cell).map_or_else(|| absence(cell.row), timed);
    format!("{}: {words}", cell.row.case.strategy)
}

/// Who the figures of these runs, which have one source, are owed to.
pub(super) fn who_measured(runs: &[&Run]) -> Option<String> {
    let (origin, uncredited) = match runs.first()?.machine.source {
        Source::Measured => return None,
        Source::Published => ("Published by others", "no credit was given"),
        Source::Imported => ("Imported from another tool", "not measured by oversub"),
    };
    let credits = runs.iter().filter_map(|run| run.machine.credit.as_deref());
    let credits = without_paths(&credits.sorted().dedup().join("; "));
    Some(format!("{origin}: {}", if credits.is_empty() { uncredited } else { &credits }))
}

/// What their figures must not be read without.
pub(super) fn caveat(runs: &[&Run]) -> Option<String> {
    let caveats = runs.iter().filter_map(|run| run.machine.caveat.as_deref()).unique().join(" ");
    (!caveats.is_empty()).then(|| shortened(&format!("Caveat: {}", without_paths(&caveats)), 900))
}

pub(super) fn credit(runs: &[&Run]) -> Option<String> {
    Some(who_measured(runs).into_iter().chain(caveat(runs)).join(". ")).filter(|it| !it.is_empty())
}

/// The hardware and software that a run had.
pub(super) fn conditions(machine: &Machine) -> String {
    let rate = |bytes_a_second: f64| significant(bytes_a_second / 1e9, 3);
    let known = [
        machine.started.as_ref().map(|started| format!("started {started}")),
        machine.card.as_ref().map(|card| format!("card {card}")),
        machine.compute_capability.map(|capability| format!("compute capability {capability}")),
        machine.free_bytes.map(|free| format!("{} free", Bytes(free))),
        machine.link_rates.map(|link| {
            let [inward, outward, duplex] = [link.inward, link.outward, link.duplex].map(rate);
            format!("link {inward} GB/s in, {outward} out, {duplex} both ways")
        }),
        machine.memory_rate.map(|memory| format!("memory {} GB/s", rate(memory))),
        machine.settings.as_ref().map(|settings| format!("managed policy {}", settings.managed)),
    ];
    let environment = machine.environment.iter().map(|(name, value)| format!("{name}: {value}"));
    without_paths(&known.into_iter().flatten().chain(environment).collect::<Vec<_>>().join("; "))
}
