//! What the runs say about managed memory, each figure with the series and caveat that it is from.

use super::findings::Findings;
use super::outcome::caveat;
use super::section::{self, Section};
use super::text::{count, list, shortened, significant, slowdown};
use itertools::Itertools;
use oversub_advice::cost::Cost;
use oversub_advice::managed::{ArchitectureVerdict, Verdict};
use oversub_advice::series::Point;
use oversub_model::Strategy::{Device, Managed, ManagedHost};
use oversub_model::{Bytes, Row};

/// From this share of capacity on, the driver's own needs can make managed memory page.
const NEAR_CAPACITY: f64 = 0.96;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Situation {
    FitsCold,
    FitsWarm,
    NearCapacity,
    PastCapacity,
}

/// Plain managed memory in one series and situation.
pub(super) struct Evidence<'s, 'a> {
    pub gpu: &'s Section<'a>,
    pub findings: &'s Findings<'a>,
    pub situation: Situation,
    /// Its time over cudaMalloc's where the data fits, and otherwise its slowdown. Not empty.
    figures: Vec<(&'s Point<'a>, f64)>,
}

fn range(values: impl Iterator<Item = f64>, digits: i32) -> String {
    let ends = values.minmax().into_option().into_iter().flat_map(<[f64; 2]>::from);
    ends.map(|end| significant(end, digits)).dedup().join("–") + "×"
}

fn sizes<'p>(points: impl Iterator<Item = &'p Point<'p>>) -> String {
    let ends = points.map(|point| point.bytes).minmax().into_option().into_iter();
    ends.flat_map(<[u64; 2]>::from).dedup().map(Bytes).join(" to ")
}

impl Evidence<'_, '_> {
    /// The data, and how much of it there was.
    pub fn conditions(&self) -> String {
        let points = self.figures.iter().map(|figure| figure.0);
        let (ratios, data) =
            (range(points.clone().filter_map(Point::ratio), 3), self.findings.data());
        match self.situation {
            Situation::FitsCold => format!("cold, {}", sizes(points)),
            Situation::FitsWarm => format!("warm, {}", sizes(points)),
            Situation::NearCapacity => format!("{data}, near capacity ({ratios})"),
            Situation::PastCapacity => format!("{data}, past capacity ({ratios})"),
        }
    }

    pub fn took(&self) -> String {
        let fits = self.situation < Situation::NearCapacity;
        let unit = if fits { "cudaMalloc's time" } else { "its time if it fitted" };
        format!("{} {unit}", range(self.figures.iter().map(|figure| figure.1), 2))
    }
}

pub(super) fn evidence<'s, 'a>(sections: &'s [Section<'a>]) -> Vec<Evidence<'s, 'a>> {
    use Situation::*;
    let figure = |findings: &Findings, index, point: &Point, situation| {
        let fits = index < findings.series.fitting && point.ratio() < Some(NEAR_CAPACITY);
        let is_past = point.ratio() > Some(1.0);
        let against_device = |warm| {
            let is_timed =
                |row: &Row| if warm { row.steady.is_some() } else { row.first.is_some() };
            [Managed, Device]
                .iter()
                .try_for_each(|it| is_timed(point.cells.get(it)?.row).then_some(()))?;
            let (managed, device) = point.against(Managed, Device, Cost { warm, ..Cost::FIRST })?;
            Some(managed.median / device.median)
        };
        match situation {
            FitsCold | FitsWarm => against_device(situation == FitsWarm).filter(|_| fits),
            NearCapacity => findings.slowdown(Managed, point).filter(|_| !fits && !is_past),
            PastCapacity => findings.slowdown(Managed, point).filter(|_| is_past),
        }
    };
    let all = section::series(sections).cartesian_product([
        FitsCold,
        FitsWarm,
        NearCapacity,
        PastCapacity,
    ]);
    let all = all.map(|((gpu, findings), situation)| {
        let points = findings.series.points.iter().enumerate();
        let figures =
            points.filter_map(|(at, point)| Some((point, figure(findings, at, point, situation)?)));
        Evidence { gpu, findings, situation, figures: figures.collect() }
    });
    all.filter(|it| !it.figures.is_empty()).collect()
}

/// Those of one series go together, since they share its credit and caveat.
pub(super) fn by_series<'e, 's, 'a>(
    all: &'e [Evidence<'s, 'a>],
) -> impl Iterator<Item = &'e [Evidence<'s, 'a>]> {
    all.chunk_by(|a, b| a.findings.stem == b.findings.stem)
}

pub(super) struct Finding {
    pub sentence: String,
    /// Whether managed memory cost more than a tenth extra anywhere in it.
    pub is_slower: bool,
}

/// A sentence for each situation. Where the reader's GPU has figures, they speak alone.
/// A figure that has a caveat is never given here, where that would not be beside it.
pub(super) fn findings(sections: &[Section]) -> Vec<Finding> {
    use Situation::*;
    type Test<'t> = &'t dyn Fn(&Evidence) -> bool;
    let all = evidence(sections);
    let overflows = |it: &Evidence, is_memory_bound| {
        it.situation >= NearCapacity && it.findings.key().workload.is_steady() == is_memory_bound
    };
    let kinds: [(&str, Test); 4] = [
        ("Cold", &|it| it.situation == FitsCold),
        ("Warm", &|it| it.situation == FitsWarm),
        ("Overflowing, memory-bound", &|it| overflows(it, true)),
        ("Overflowing, GEMM", &|it| overflows(it, false)),
    ];
    let findings = kinds.into_iter().filter_map(|(subject, is_alike)| {
        let mut alike = all.iter().filter(|it| is_alike(it)).collect_vec();
        let first = *alike.iter().min_by_key(|it| !it.gpu.is_yours())?;
        alike.retain(|it| !first.gpu.is_yours() || it.gpu.anchor == first.gpu.anchor);
        let has_caveat = |it: &Evidence| caveat(&it.findings.series.runs).is_some();
        let all_have_caveats = alike.iter().all(|it| has_caveat(it));
        alike.retain(|it| all_have_caveats || !has_caveat(it));

        let figures = alike.iter().flat_map(|it| &it.figures);
        let (points, times) = (figures.clone().map(|it| it.0), figures.map(|it| it.1));
        let ends = times.clone().minmax().into_option()?;
        let sources = alike.iter().map(|it| it.gpu.source).unique().join(" and ");
        let whose = match alike.iter().unique_by(|it| &it.gpu.name).count() {
            _ if first.gpu.is_yours() && first.gpu.anchor == sections[0].anchor => {
                "yours".to_owned()
            }
            gpus => format!("{}, {sources}", count(gpus, "GPU")),
        };
        let sentence = if all_have_caveats {
            format!("{subject}: {} ({whose}, with caveats).", roughly(ends))
        } else if first.situation >= NearCapacity {
            format!("{subject}: {} its time if it fitted ({whose}).", range(times, 2))
        } else {
            format!(
                "{subject}, {}: {} cudaMalloc's time ({whose}).",
                sizes(points),
                range(times, 2)
            )
        };
        Some(Finding { sentence, is_slower: ends.1 > 1.1 })
    });
    findings.collect()
}

fn roughly((least, most): (f64, f64)) -> &'static str {
    match (least, most) {
        (100.0.., _) => "over 100× slower",
        (10.0.., _) => "over 10× slower",
        (1.1.., _) => "slower",
        (_, ..1.1) => "no slower",
        _ => "sometimes slower",
    }
}

/// What a GPU's verdict rests on, unless there is none or its own figures show it.
pub(super) fn reason(gpu: &Section) -> Option<String> {
    let own = evidence(std::slice::from_ref(gpu));
    let has_figures = own.iter().any(|it| it.situation == Situation::FitsCold);
    let is_needed = match gpu.managed.answer {
        Verdict::No => !has_figures || gpu.managed.cold != Verdict::No,
        Verdict::Yes => !has_figures,
        Verdict::NotMeasured => false,
    };
    is_needed.then(|| shortened(gpu.managed.summary.trim_start_matches("No. "), 240))
}

pub(super) fn architectures<'s>(sections: &'s [Section]) -> Vec<&'s ArchitectureVerdict> {
    let oldest_first =
        sections.iter().sorted_by_key(|gpu| gpu.model.compute_capability().ok_or(()));
    oldest_first.map(|gpu| &gpu.architecture).unique_by(|it| &it.architecture).collect()
}

pub(super) fn verdict(sections: &[Section]) -> String {
    let all = architectures(sections);
    let judged = |verdict| all.iter().filter(move |it| it.verdict.answer == verdict);
    let kinds = [(Verdict::Yes, "supported"), (Verdict::No, "ruled out")];
    let clauses = kinds.into_iter().filter_map(|(verdict, words)| {
        let names = shortened(&list(judged(verdict).map(|it| &it.architecture)), 200);
        let largest =
            judged(verdict).map(|it| it.verdict.cold_bytes.filter(|_| it.verdict.cold == verdict));
        let largest =
            largest.collect::<Option<Vec<_>>>().and_then(|all| all.concat().into_iter().max());
        let sizes = largest.map(|bytes| format!(", by cold jobs of up to {}", Bytes(bytes)));
        (!names.is_empty()).then(|| format!("{words} on {names}{}", sizes.unwrap_or_default()))
    });
    let rest = judged(Verdict::NotMeasured).next().map_or("", |_| " Elsewhere it is not settled.");
    match clauses.collect_vec().join("; and ") {
        none if none.is_empty() => {
            "These runs do not settle whether managed memory can be the default.".to_owned()
        }
        clauses => format!("As the default, managed memory is {clauses}.{rest}"),
    }
}

/// A size past capacity where managed memory ran both plain and advised to stay on the host.
pub(super) fn hinted<'s, 'a>(
    sections: &'s [Section<'a>],
) -> Option<(&'s Section<'a>, &'s Findings<'a>, &'s Point<'a>)> {
    section::series(sections).find_map(|(gpu, findings)| {
        let has_both = |at: &&Point| {
            [Managed, ManagedHost].iter().all(|it| findings.slowdown(*it, at).is_some())
        };
        let mut past = findings.series.points.iter().filter(|point| point.ratio() > Some(1.0));
        Some((gpu, findings, past.rfind(has_both)?))
    })
}

/// What that hint changed, with its caveat.
pub(super) fn hint(sections: &[Section]) -> Option<String> {
    let (gpu, findings, point) = hinted(sections)?;
    let [plain, hinted] =
        [Managed, ManagedHost].map(|it| findings.slowdown(it, point).map(slowdown));
    Some(format!(
        "Advised to stay on the host (cudaMemAdvise: preferred location CPU, accessed by the GPU), \
         managed memory was {} slower than if it fitted, against {} with no hint: a {} {} at {}× \
         capacity, on {} ({}). Kernels then read it over the link, as with zero-copy, so the \
         link sets its speed. {}",
        hinted?,
        plain?,
        findings.data(),
        findings.workload(),
        significant(point.ratio()?, 2),
        gpu.name,
        gpu.origin(),
        caveat(&findings.series.runs).unwrap_or_default(),
    ))
}
