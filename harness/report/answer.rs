//! What to use on one GPU and what overflow costs. The terminal, the page and Markdown lay it out.

use super::findings::Findings;
use super::section::Section;
use super::text::{shortened, significant, slowdown};
use itertools::Itertools;
use oversub_advice::defaults::Range;
use oversub_advice::recommend::Basis;
use oversub_model::{Bytes, Strategy};

const RATIOS: [f64; 2] = [1.1, 2.0];
pub(super) const OVERFLOW_HEADER: [&str; 3] =
    ["Times slower than if it fitted", "at 1.1× capacity", "at 2× capacity"];
pub(super) const SPILL: &str =
    "spill keeps the excess in host memory. On your program: oversub exec -- COMMAND";

/// What to use for a square GEMM that fits, by its size.
pub(super) struct Fitting {
    /// The job, and whether the answer is an estimate.
    pub basis: String,
    /// Whether allocation is counted, and the strategies in order of size.
    pub rows: Vec<(&'static str, String)>,
    pub strategies: Vec<Strategy>,
}

pub(super) fn fitting(gpu: &Section) -> Option<Fitting> {
    gpu.series.first()?;
    let advice = gpu.advice.each_ref().map(|all| all.iter().filter(|it| !it.oversubscribed));
    let all = || advice.iter().cloned().flatten();
    let is_estimate = |range: &Range| range.source.is_none() || range.basis == Basis::Rule;
    let by_strategy = advice.clone().map(|ranges| {
        let ranges = ranges.collect_vec();
        ranges.chunk_by(|a, b| a.strategy == b.strategy).map(<[_]>::to_vec).collect_vec()
    });
    let estimates =
        by_strategy.iter().flatten().map(|alike| alike.iter().all(|it| is_estimate(it)));
    let estimated = match estimates.dedup().collect_vec()[..] {
        [false] => "",
        [true] => ", estimated",
        _ => ", partly estimated",
    };
    let basis = format!("n×n {} GEMM{estimated}", all().next()?.dtype);
    let row = |by_strategy: Vec<Vec<&Range>>| {
        if by_strategy.iter().flatten().all(|range| range.setup_unmeasured) {
            return "not measured".to_owned();
        }
        let runs = by_strategy.iter().filter_map(|alike| alike.last()).collect_vec();
        let words =
            runs.iter().enumerate().map(|(index, Range { strategy, to_n, .. })| match to_n {
                _ if runs.len() == 1 => format!("{strategy} at every size"),
                Some(n) if index == 0 => format!("{strategy} up to n\u{a0}=\u{a0}{n}"),
                Some(n) if index + 1 < runs.len() => format!("{strategy} to\u{a0}{n}"),
                _ => format!("then {strategy}"),
            });
        words.collect_vec().join(", ")
    };
    let rows = ["reusing buffers", "with allocation"].into_iter().zip(by_strategy.map(row));
    let strategies = all().map(|range| range.strategy).collect();
    Some(Fitting { basis, rows: rows.collect(), strategies })
}

/// One workload or program, a little past capacity and at twice it.
pub(super) struct OverflowRow {
    /// Safe to print.
    pub name: String,
    /// Whether its data is cold or warm, or how much memory it needs.
    pub conditions: String,
    pub description: &'static str,
    pub cells: [Option<OverflowCell>; 2],
}

pub(super) struct OverflowCell {
    pub strategy: Strategy,
    pub slowdown: String,
    /// The ratio that was measured, where that is not the column's.
    pub at: Option<String>,
}

impl OverflowCell {
    /// With `emphasis` on both sides of its figure.
    pub fn text(cell: &Option<Self>, emphasis: &str) -> String {
        cell.as_ref().map_or("not measured".to_owned(), |Self { strategy, slowdown, at }| {
            let at = at.as_ref().map(|at| format!(" {at}")).unwrap_or_default();
            format!("{emphasis}{slowdown}{emphasis} with {strategy}{at}")
        })
    }
}

/// Each figure, given as its ratio, strategy and slowdown, goes in the column that it is nearest.
fn cells(figures: &[(f64, Strategy, f64)], prefix: &str) -> [Option<OverflowCell>; 2] {
    let distance = |a: f64, b: f64| (a / b).ln().abs();
    RATIOS.map(|column| {
        let is_nearest =
            |ratio| RATIOS.iter().all(|it| distance(ratio, column) <= distance(ratio, *it));
        let near = figures.iter().filter(|figure| is_nearest(figure.0));
        let &(ratio, strategy, times) =
            near.min_by(|a, b| distance(a.0, column).total_cmp(&distance(b.0, column)))?;
        let at =
            (distance(ratio, column) > 0.025).then(|| format!("at {}×", significant(ratio, 3)));
        Some(OverflowCell { strategy, slowdown: format!("{prefix}{}", slowdown(times)), at })
    })
}

pub(super) fn workloads(gpu: &Section) -> Vec<OverflowRow> {
    let row = |findings: &Findings| {
        let figures =
            findings.overflow().map(|it| (it.ratio, it.strategy, it.slowdown)).collect_vec();
        figures.first().map(|_| OverflowRow {
            name: findings.workload().replace(", f32", ""),
            conditions: findings.data().to_owned(),
            description: findings.key().workload.description(),
            cells: cells(&figures, if findings.is_flattered_by_ballast() { "≥" } else { "" }),
        })
    };
    gpu.overflows().into_iter().filter_map(row).collect()
}

pub(super) fn programs(gpu: &Section) -> Vec<OverflowRow> {
    let rows = gpu.programs().into_iter().map(|(profile, memory)| {
        let figures = profile.curve(memory).into_iter().filter_map(|row| {
            Some((
                row.oversubscription().filter(|it| *it > 1.0)?,
                row.strategy(),
                profile.slowdown(row)?,
            ))
        });
        OverflowRow {
            name: shortened(profile.program, 40),
            conditions: profile
                .peak()
                .map(|peak| format!("needs {}", Bytes(peak)))
                .unwrap_or_default(),
            description: if profile.is_whole_command() { "start-up included" } else { "" },
            cells: cells(&figures.collect_vec(), ""),
        }
    });
    rows.collect()
}

/// How capacity was cut down for these series, if it was.
pub(super) fn ballast(shown: &[&Findings]) -> Option<String> {
    let capacities = shown.iter().filter_map(|findings| findings.key().capacity).sorted().dedup();
    let capacities = Some(capacities.map(Bytes).join(" or ")).filter(|it| !it.is_empty())?;
    let flattered = shown.iter().filter(|it| it.is_flattered_by_ballast());
    let flattered =
        flattered.map(|it| format!(" On a full card, {} is slower still.", it.key().workload));
    Some(format!("A ballast allocation left {capacities} free.{}", flattered.collect::<String>()))
}
