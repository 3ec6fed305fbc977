//! Can managed memory be the default on this architecture?

use crate::cost::Cost;
use crate::models::{Model, grouped, trust};
use crate::recommend::Advisor;
use crate::recommend::gpu::Gpu;
use crate::record::Source;
use crate::series::{Key, Point, Series, broke};
use crate::{oversubscription, tie};
use oversub_model::named::named_enum;
use oversub_model::{Bound, Bytes, Dtype, MemoryClass, Row, Status, Strategy, Workload};
use serde::Serialize;
use std::cmp::Reverse;

named_enum! {
    /// An answer that may be unknown.
    pub enum Verdict: "a verdict" {
        /// Measurements support it.
        Yes = "yes",
        /// Nothing speaks against it, but too little was measured.
        NotMeasured = "not-measured",
        /// A measurement or the hardware rules it out.
        No = "no",
    }
}

/// Whether plain managed memory can stand in for plain device memory at every size.
///
/// It goes by the GPU's own runs, and where those do not settle it, by others of its architecture
/// and memory class.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ManagedDefault {
    /// The answer for the job that was asked about. Allocation is left out where it was not measured.
    pub answer: Verdict,
    /// The answer for a program that reuses its buffers.
    pub kept_buffers: Verdict,
    /// The answer with allocating and freeing counted.
    pub with_setup: Verdict,
    /// Whether it is as fast on data that fits and that the CPU has just written.
    pub cold: Verdict,
    /// The least and most bytes at which that was measured.
    pub cold_bytes: Option<[u64; 2]>,
    /// Whether it is as fast on data that fits and is already on the GPU.
    pub warm: Verdict,
    /// The least and most bytes at which that was measured.
    pub warm_bytes: Option<[u64; 2]>,
    /// The verdicts for cold and warm data with their sizes, in a sentence.
    pub summary: String,
    /// Its cost when the data fits, how much it holds, and what happens past capacity.
    pub reasons: Vec<String>,
}

/// The verdict from all GPUs of one architecture and memory class.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ArchitectureVerdict {
    pub architecture: String,
    pub gpus: Vec<String>,
    pub verdict: ManagedDefault,
}

/// Managed memory may cost this much more and still be worth its convenience.
const TOLERATED: f64 = 1.1;
/// A yes needs figures from `LARGE` or over, and for cold data from `SMALL` or under, where faults show.
const SMALL: u64 = 3 << 19;
const LARGE: u64 = 24 << 20;

struct Finding {
    verdict: Verdict,
    reason: String,
    bytes: Option<[u64; 2]>,
    source: Source,
}

fn finding(verdict: Verdict, reason: impl Into<String>) -> Finding {
    Finding { verdict, reason: reason.into(), bytes: None, source: Source::Measured }
}

impl Advisor<'_> {
    /// The verdict that `recommend` gives for a model.
    pub fn managed(&self, model: &Model, dtype: Dtype, cost: Cost) -> ManagedDefault {
        self.managed_on(&self.gpu_of(model), dtype, cost)
    }

    /// The verdict for each architecture and memory class that has runs, oldest first.
    pub fn managed_by_architecture(&self) -> Vec<ArchitectureVerdict> {
        let mut groups = Vec::from_iter(grouped(&self.models, |model| model.architecture()));
        groups.sort_by_key(|(_, alike)| alike[0].compute_capability());
        let of = |(key, alike): (Option<_>, Vec<&Model>)| {
            let (_, name, class): (_, String, Option<_>) = key?;
            let unusual = class.filter(|&class| class != MemoryClass::Full);
            Some(ArchitectureVerdict {
                architecture: unusual.map(|class| format!("{name} ({class})")).unwrap_or(name),
                gpus: alike.iter().map(|model| model.name.to_owned()).collect(),
                verdict: verdict(&alike, |_| true, class, Dtype::F32, Cost::job(1)),
            })
        };
        groups.into_iter().filter_map(of).collect()
    }

    pub(crate) fn managed_on(&self, gpu: &Gpu, dtype: Dtype, cost: Cost) -> ManagedDefault {
        let alike = Vec::from_iter(self.models.iter().filter(|model| gpu.is_like(model)));
        verdict(&alike, |model| gpu.is_model(model), gpu.class, dtype, cost)
    }
}

/// `witnesses` are of the GPU's architecture, and those that pass `is_own` are the GPU itself.
fn verdict(
    witnesses: &[&Model],
    is_own: impl Fn(&Model) -> bool,
    class: Option<MemoryClass>,
    dtype: Dtype,
    cost: Cost,
) -> ManagedDefault {
    let tried = |row: &Row| {
        row.case.strategy.is_managed() && (row.status == Status::Ok || broke(row.status))
    };
    let series =
        witnesses.iter().flat_map(|own| own.series.iter().zip(std::iter::repeat(is_own(own))));
    let mut series = Vec::from_iter(series.filter(|(series, _)| {
        let mut cells = series.points.iter().flat_map(|point| point.cells.values());
        series.key.workload != Workload::CheckBlas && cells.any(|cell| tried(cell.row))
    }));
    series.sort_by_key(|(series, _)| (series.key.dtype != dtype, !series.key.is_plain()));
    // The worst finding of the nearest and most trusted runs that settle the question.
    let worst = |find: &dyn Fn(&Series) -> Option<Finding>| {
        let found =
            series.iter().filter_map(|&(it, is_own)| Some((!is_own, trust(it.runs[0]), find(it)?)));
        let found = found.min_by_key(|&(is_other, trust, Finding { verdict, .. })| {
            (verdict == Verdict::NotMeasured, is_other, trust, Reverse(verdict))
        });
        found.map(|(.., finding)| finding)
    };
    let unmeasured =
        |what: &str| finding(Verdict::NotMeasured, format!("{what} was not measured."));
    let [cold, with_setup] = [false, true]
        .map(|setup| worst(&|series| fitting(series, Cost { setup, warm: false, ..cost })));
    let counts_setup = cost.setup && with_setup.is_some();
    let cold = cold.unwrap_or_else(|| unmeasured("Its cost on cold data"));
    let with_setup = with_setup.unwrap_or_else(|| unmeasured("Its cost with allocation"));
    let warm = worst(&|series| fitting(series, Cost::STEADY));
    let warm = warm.unwrap_or_else(|| unmeasured("Its cost on warm data"));
    let past = worst(&|series| past_capacity(series, cost));
    let own = witnesses.iter().copied().filter(|model| is_own(model));
    let holds = holding(own, class, past.is_some());
    let safety = match (worst(&harm).or(past), class) {
        (_, Some(MemoryClass::NoManaged)) => {
            finding(Verdict::No, "This GPU has no managed memory.")
        }
        (Some(found), _) => found,
        (None, Some(class)) if !class.can_oversubscribe() => finding(
            Verdict::Yes,
            format!("With memory class {class}, it cannot exceed device memory."),
        ),
        (None, _) => unmeasured("What happens past capacity"),
    };
    let overall = |speed: &Finding| speed.verdict.max(holds.verdict).max(safety.verdict);
    let summary = match [&holds, &safety].into_iter().find(|it| it.verdict == Verdict::No) {
        Some(against) => format!("No. {}", against.reason),
        None if cold.bytes.or(warm.bytes).is_none() => {
            "Not measured against device memory.".to_owned()
        }
        None => format!("On cold data: {}. On warm data: {}.", in_short(&cold), in_short(&warm)),
    };
    ManagedDefault {
        answer: overall(if cost.warm {
            &warm
        } else if counts_setup {
            &with_setup
        } else {
            &cold
        }),
        kept_buffers: overall(&cold),
        with_setup: overall(&with_setup),
        cold: cold.verdict,
        cold_bytes: cold.bytes,
        warm: warm.verdict,
        warm_bytes: warm.bytes,
        summary,
        reasons: [cold, with_setup, warm, holds, safety].map(|finding| finding.reason).into(),
    }
}

fn in_short(speed: &Finding) -> String {
    let verdict = match speed.verdict {
        Verdict::Yes => "as fast as device memory",
        Verdict::NotMeasured => "not settled",
        Verdict::No => "slower than device memory",
    };
    let source = speed.source;
    match speed.bytes.map(|ends| ends.map(Bytes)) {
        Some([from, to]) if from == to => format!("{verdict}, in one {source} job of {from}"),
        Some([from, to]) => format!("{verdict}, in {source} jobs of {from} to {to}"),
        None => "not measured".to_owned(),
    }
}

fn fitting(series: &Series, cost: Cost) -> Option<Finding> {
    let was_timed = |point: &&Point| {
        let ran = point.cells.values().filter(|cell| cell.times.is_some());
        let mut times = ran.map(|cell| if cost.warm { cell.row.steady } else { cell.row.first });
        times.all(|time| time.is_some()) && (!cost.setup || point.has_setup())
    };
    let those =
        |wanted: fn(Strategy) -> bool| Strategy::ALL.iter().copied().filter(move |&s| wanted(s));
    let pairs =
        those(Strategy::is_managed).flat_map(|a| those(Strategy::must_fit).map(move |b| (a, b)));
    let (managed, plain, compared) = pairs.into_iter().find_map(|(managed, plain)| {
        let compared: Vec<_> = (series.side(true).iter().filter(was_timed))
            .filter_map(|point| Some((point.bytes, point.against(managed, plain, cost)?)))
            .map(|(bytes, (ours, theirs))| {
                (bytes, ours.median / theirs.median, tie::order(ours, theirs))
            })
            .collect();
        (!compared.is_empty()).then_some((managed, plain, compared))
    })?;
    let (small, large) = (compared.first()?, compared.last()?);
    let worst = (compared.iter().filter(|at| at.1 > TOLERATED))
        .max_by(|a, b| a.2.cmp(&b.2).then(a.1.total_cmp(&b.1)));
    let (verdict, gap) = match worst {
        Some(at) if at.2.is_gt() => (Verdict::No, ""),
        Some(_) => (Verdict::NotMeasured, " The figures are too noisy to tell."),
        None if small.0 > SMALL && !cost.warm => {
            (Verdict::NotMeasured, " Small sizes were not measured.")
        }
        None if large.0 < LARGE => (Verdict::NotMeasured, " Large sizes were not measured."),
        None => (Verdict::Yes, ""),
    };
    let mut ratios: Vec<_> = ([Some(small), worst, Some(large)].into_iter().flatten())
        .map(|&(bytes, ratio, _)| format!("{ratio:.2}x at {}", Bytes(bytes)))
        .collect();
    ratios.dedup();
    let (ratios, origin) = (ratios.join(", "), origin(series));
    let data = match cost {
        Cost { warm: true, .. } => "On warm data",
        Cost { setup: true, .. } => "With allocation",
        _ => "On cold data",
    };
    let reason = format!("{data}, {managed} against {plain} costs {ratios} ({origin}).{gap}");
    Some(Finding { verdict, reason, bytes: Some([small.0, large.0]), source: series.key.source })
}

fn holding<'a>(
    own: impl Iterator<Item = &'a Model<'a>>,
    class: Option<MemoryClass>,
    ran_past_capacity: bool,
) -> Finding {
    let limits = (own.flat_map(|model| &model.runs).filter_map(|run| run.machine.limits.as_ref()))
        .max_by_key(|limits| (limits.managed_holds_less(), limits.managed.bytes));
    if let Some(limits) = limits {
        let [managed, device] = [&limits.managed, &limits.device].map(|l| l.bytes.unwrap_or(0));
        if limits.managed.bound == Bound::Driver || managed >= device.max(1) {
            let verdict = if limits.managed_holds_less() { Verdict::No } else { Verdict::Yes };
            let (managed, device) = (Bytes(managed), Bytes(device));
            return finding(
                verdict,
                format!("It held {managed}, where device memory held {device}."),
            );
        }
    }
    if ran_past_capacity {
        finding(Verdict::Yes, "It held more than device memory.")
    } else if class.is_some_and(MemoryClass::can_oversubscribe) {
        finding(Verdict::Yes, "How much it holds was not measured, but this memory class can page.")
    } else {
        finding(Verdict::NotMeasured, "How much it holds was not measured.")
    }
}

/// A hang, a wrong result or a failure of any managed strategy, or plain managed memory not
/// working where device memory does. Running out past capacity is no worse than device memory.
fn harm(series: &Series) -> Option<Finding> {
    series.points.iter().find_map(|point| {
        let device_ran = point.times().any(|(strategy, _)| strategy.must_fit());
        let (strategy, cell) =
            point.cells.iter().find(|&(&strategy, cell)| match cell.row.status {
                Status::TimedOut | Status::WrongResult | Status::Failed => strategy.is_managed(),
                status => broke(status) && strategy == Strategy::Managed && device_ran,
            })?;
        let (place, status) = (place(series, point), cell.row.status);
        Some(finding(Verdict::No, format!("{place}, {strategy} ended as {status}.")))
    })
}

fn past_capacity(series: &Series, cost: Cost) -> Option<Finding> {
    let ran = |point: &&Point| {
        point.times().any(|(strategy, _)| strategy == Strategy::Managed)
            && point.ratio().is_none_or(|ratio| ratio > 1.0)
    };
    let point = series.side(false).iter().rfind(ran)?;
    let ratios = point.cells.keys().filter(|other| !other.is_paged()).filter_map(|&other| {
        let (ours, theirs) = point.against(Strategy::Managed, other, cost)?;
        Some((other, ours.median / theirs.median))
    });
    let against = (ratios.max_by(|a, b| a.1.total_cmp(&b.1)))
        .map_or_else(String::new, |(other, ratio)| format!(", at {ratio:.2}x the cost of {other}"));
    let curve = oversubscription::curve(series);
    let own = curve.and_then(|curve| curve.lines.get(&Strategy::Managed)?.last().copied());
    let slowdown =
        own.map_or_else(String::new, |own| format!(" in {:.1}x its resident time", own.slowdown));
    let place = place(series, point);
    Some(finding(Verdict::Yes, format!("{place}, managed still ran{slowdown}{against}.")))
}

fn place(series: &Series, point: &Point) -> String {
    match point.ratio().filter(|&ratio| ratio > 1.0) {
        Some(ratio) => format!("At {ratio:.2} times capacity ({})", origin(series)),
        None => format!("At {} ({})", series.size(point), origin(series)),
    }
}

fn origin(series: &Series) -> String {
    let Key { gpu, workload, dtype, .. } = series.key;
    format!("{gpu}, {workload}, {dtype}; {}", series.attribution())
}
