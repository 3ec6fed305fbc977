//! The table of size ranges and strategies for each GPU, read off the recommendation.

mod c_header;
mod markdown;

use super::cost::Cost;
use super::curves::leaders;
use super::recommend::{self, Advisor, Basis, Job, Subject, Verdict};
use super::series;
use crate::case::{Dtype, Shape, Strategy};
use crate::hardware::MemoryClass;
use crate::record::{Run, Source, csv_text};
use serde::Serialize;
use std::collections::BTreeSet;

/// The version of the table's layout, in every format.
const FORMAT: u32 = 1;

/// What `recommend` answers for one square GEMM, at every size.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Defaults {
    pub format: u32,
    pub gpus: Vec<Gpu>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Gpu {
    pub gpu: String,
    pub memory_class: Option<MemoryClass>,
    /// What the ranges take to be free. `None` if it is not known, and every size is taken to fit.
    pub free_bytes: Option<u64>,
    pub managed_default: Verdict,
    pub credits: BTreeSet<String>,
    /// In order of type, then setup counted before cached, then size.
    pub ranges: Vec<Range>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Range {
    pub dtype: Dtype,
    /// Whether setup is left out.
    pub cached: bool,
    pub from_n: u64,
    /// Inclusive. `None` for no limit.
    pub to_n: Option<u64>,
    pub strategy: Strategy,
    /// `Interpolated` takes in the measured sizes of a range.
    pub basis: Basis,
    /// Of the figures gone by. `None` for a rule of thumb.
    pub source: Option<Source>,
    pub oversubscribed: bool,
    /// Strategies that lead with it at both ends and at every measured size between.
    #[serde(skip)]
    tied: Vec<Strategy>,
}

/// What makes two sizes one range. `None` where nothing works.
type Answer = Option<(Strategy, Basis, Option<Source>, bool)>;

impl Defaults {
    pub fn of(runs: &[Run]) -> Self {
        let mut gpus = Vec::new();
        for own in recommend::models(runs).values() {
            // The first is what `recommend` takes when it is given no class.
            let usual = Subject::of("", own, None);
            let mut others = usual.other_classes.clone();
            others.dedup_by(|a, b| recommend::alike(*a, *b));
            gpus.push(Gpu::of(&usual));
            gpus.extend(
                others.into_iter().map(|class| Gpu::of(&Subject::of("", own, Some(class)))),
            );
        }
        gpus.retain(|gpu| !gpu.ranges.is_empty());
        Self { format: FORMAT, gpus }
    }

    pub fn to_csv(&self) -> Result<String, csv::Error> {
        let mut out = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        let header = "format,gpu,memory_class,free_bytes,managed_default,dtype,cached,from_n,to_n,\
                      strategy,basis,source,oversubscribed";
        out.write_record(header.split(','))?;
        for gpu in &self.gpus {
            let name = csv_text(&gpu.gpu);
            let lead = (self.format, name, gpu.memory_class, gpu.free_bytes, gpu.managed_default);
            for range in &gpu.ranges {
                out.serialize((&lead, range))?;
            }
        }
        let bytes = out.into_inner().map_err(|error| error.into_error())?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl Gpu {
    fn of(subject: &Subject) -> Self {
        let series = series::group(subject.runs.iter().copied());
        let advisors = [Cost::job(1), Cost::FIRST]
            .map(|cost| Advisor::new(subject, &series, cost, Strategy::ALL));
        let has_figures = |series: &&series::Series| {
            series.points.iter().any(|point| point.times().next().is_some())
        };
        let dtypes = series.iter().filter(has_figures).map(|series| series.key.dtype);
        let mut table = Vec::new();
        for dtype in BTreeSet::from_iter(dtypes) {
            table.extend(ranges(&advisors[0], dtype, false));
            table.extend(ranges(&advisors[1], dtype, true));
        }
        Self {
            gpu: subject.name.clone(),
            memory_class: subject.class,
            free_bytes: subject.free,
            managed_default: recommend::judge_managed(&advisors[0], Dtype::F32).answer,
            credits: subject.machines().filter_map(|machine| machine.credit.clone()).collect(),
            ranges: table,
        }
    }
}

/// Asks at each landmark and on both sides of it, and bisects wherever two neighbours differ.
fn ranges(advisor: &Advisor, dtype: Dtype, cached: bool) -> Vec<Range> {
    let job = |n| Job { shape: Shape::square(n), dtype, batch: 1 };
    let ask = |n| -> Answer {
        let choice = advisor.choose(job(n))?;
        let source = choice.reading.map(|reading| reading.series.key.source);
        Some((choice.strategy, choice.basis.max(Basis::Interpolated), source, !choice.fits))
    };
    let landmarks = advisor.landmarks(dtype);
    let marks = landmarks.iter().copied().chain([Shape::LARGEST_DIMENSION]);
    let marks = marks.flat_map(|n| [n.saturating_sub(1), n, n.saturating_add(1)]);
    let marks = BTreeSet::from_iter(marks.map(|n| n.clamp(1, Shape::LARGEST_DIMENSION)));
    let mut starts = vec![(1, ask(1))];
    let (mut known, mut current) = starts[0];
    for mark in marks {
        let at_mark = ask(mark);
        while current != at_mark {
            let (mut differs, mut next) = (mark, at_mark);
            while differs - known > 1 {
                let middle = known.midpoint(differs);
                match ask(middle) {
                    answer if answer == current => known = middle,
                    answer => (differs, next) = (middle, answer),
                }
            }
            (known, current) = (differs, next);
            starts.push((known, current));
        }
        known = mark;
    }
    let ends = starts.iter().skip(1).map(|&(n, _)| Some(n - 1)).chain([None]);
    (starts.iter().zip(ends))
        .filter_map(|(&(from_n, answer), to_n)| {
            let (strategy, basis, source, oversubscribed) = answer?;
            let alone = (to_n == Some(from_n)).then(|| advisor.choose(job(from_n))).flatten();
            let basis = alone.map_or(basis, |choice| choice.basis);
            let last = to_n.unwrap_or(from_n);
            let inside = landmarks.range(from_n..=last).copied();
            let tied = leading_throughout(advisor, inside.chain([from_n, last]).map(job));
            Some(Range {
                dtype,
                cached,
                from_n,
                to_n,
                strategy,
                basis,
                source,
                oversubscribed,
                tied,
            })
        })
        .collect()
}

fn leading_throughout(advisor: &Advisor, jobs: impl Iterator<Item = Job>) -> Vec<Strategy> {
    let mut leading = Strategy::ALL.to_vec();
    for job in jobs {
        let reading = advisor.choose(job).and_then(|choice| choice.reading);
        let here = reading.map(|reading| leaders(&reading.costs)).unwrap_or_default();
        leading.retain(|strategy| here.contains(strategy));
    }
    leading
}

#[cfg(test)]
mod tests {
    use super::super::recommend::{Query, answer, tests::sweep};
    use super::super::synthetic::{SIZES, absent, noisy, run};
    use super::*;
    use crate::case::Status;

    fn assert_agrees(runs: &[Run], random: &mut fastrand::Rng) {
        let [gpu] = &Defaults::of(runs).gpus[..] else { panic!("one GPU") };
        for cached in [false, true] {
            let mut next = Some(1);
            for range in gpu.ranges.iter().filter(|range| range.cached == cached) {
                assert_eq!(Some(range.from_n), next);
                next = range.to_n.map(|n| n + 1);
                let last = range.to_n.unwrap_or(10 * range.from_n);
                for n in [range.from_n, random.u64(range.from_n..=last), last] {
                    let query = Query::new(&gpu.gpu, Shape::square(n)).cached(cached);
                    let asked = answer(runs, &query).unwrap();
                    let firmness = |basis: Basis| basis.max(Basis::Interpolated);
                    assert_eq!(
                        (asked.strategy, firmness(asked.basis), asked.oversubscribed),
                        (range.strategy, firmness(range.basis), range.oversubscribed),
                        "{n} in {range:?}"
                    );
                }
            }
            assert_eq!(next, None);
        }
    }

    #[test]
    fn ranges_cover_every_size_and_agree_with_the_recommendation() {
        let mut random = fastrand::Rng::with_seed(5);
        assert_agrees(&[sweep()], &mut random);
        for _ in 0..12 {
            let mut rows = Vec::new();
            for strategy in
                [Strategy::Device, Strategy::Pool, Strategy::ZeroCopy, Strategy::Managed]
            {
                for n in SIZES {
                    rows.push(match random.u8(..12) {
                        0 => absent(strategy, n, Status::Failed),
                        1 | 2 => absent(strategy, n, Status::Skipped),
                        _ => noisy(strategy, n, 1.0 + random.f64(), 0.05, 9, &mut random),
                    });
                }
            }
            assert_agrees(&[run("T4", rows)], &mut random);
        }
    }
}
