//! The table of size ranges and strategies for each GPU, read off the recommendation.

mod c_header;
mod markdown;

use crate::cost::Cost;
use crate::managed::Verdict;
use crate::models::Model;
use crate::recommend::gpu::Gpu;
use crate::recommend::{Advisor, Basis, Estimator, Query};
use crate::record::{Source, csv_text};
use oversub_model::{Dtype, GpuMemory, HostMemoryKind, MemoryClass, Shape, Strategy, Workload};
use serde::Serialize;
use std::collections::BTreeSet;

/// The version of the table's layout, in every format.
const FORMAT: u32 = 1;
/// Sizes tried for each doubling of n, beside those that were measured.
const STEPS: u32 = 4;
/// The last range is open from an n that takes tens of terabytes.
const DOUBLINGS: u32 = 21;

/// For one square GEMM at every size, what `recommend` answers.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Defaults {
    pub format: u32,
    pub gpus: Vec<GpuDefaults>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GpuDefaults {
    pub gpu: String,
    pub memory_class: Option<MemoryClass>,
    /// What the ranges take to be free. `None` if it is not known, and every size is taken to fit.
    pub free_bytes: Option<u64>,
    /// With setup, where that was measured.
    pub managed_default: Verdict,
    pub managed_kept_buffers: Verdict,
    pub managed_with_setup: Verdict,
    pub credits: BTreeSet<String>,
    /// In order of type, then setup counted before cached, then size.
    pub ranges: Vec<Range>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Range {
    pub dtype: Dtype,
    /// Whether setup is left out.
    pub cached: bool,
    pub from_n: u64,
    /// Inclusive. `None` for no limit.
    pub to_n: Option<u64>,
    pub strategy: Strategy,
    /// `Interpolated` takes in the measured sizes of a range.
    pub basis: Basis,
    /// Of the figures gone by, if they are this GPU's own.
    pub source: Option<Source>,
    pub oversubscribed: bool,
    /// Setup should count, but the figures have none, which flatters pinned memory.
    pub setup_unmeasured: bool,
    /// The same range in bytes of the whole job, with no gaps.
    pub from_bytes: u64,
    pub to_bytes: Option<u64>,
    pub gpu_memory: GpuMemory,
    pub host_memory: HostMemoryKind,
}

impl Defaults {
    pub fn new(advisor: &Advisor, among: &[Strategy]) -> Self {
        let gpus = advisor.models.iter().map(|model| GpuDefaults::of(advisor, model, among));
        Self { format: FORMAT, gpus: gpus.filter(|gpu| !gpu.ranges.is_empty()).collect() }
    }

    pub fn to_csv(&self) -> Result<String, csv::Error> {
        let mut out = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        let header = "format,gpu,memory_class,free_bytes,managed_default,dtype,cached,from_n,to_n,\
                      strategy,basis,source,oversubscribed,setup_unmeasured,\
                      from_bytes,to_bytes,gpu_memory,host_memory";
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

impl GpuDefaults {
    fn of(advisor: &Advisor, model: &Model, among: &[Strategy]) -> Self {
        let rows = model.runs.iter().flat_map(|run| &run.rows);
        let timed = rows.filter(|row| {
            row.case.workload.resembles() == Workload::Gemm && row.first.or(row.steady).is_some()
        });
        let dtypes = BTreeSet::from_iter(timed.map(|row| row.case.dtype));
        let tables = dtypes.into_iter().flat_map(|dtype| [(dtype, false), (dtype, true)]);
        let gpu = advisor.gpu_of(model);
        let managed = advisor.managed_on(&gpu, Dtype::F32, Cost::job(1));
        Self {
            gpu: model.name.to_owned(),
            memory_class: model.class,
            free_bytes: gpu.free,
            managed_default: managed.answer,
            managed_kept_buffers: managed.kept_buffers,
            managed_with_setup: managed.with_setup,
            credits: model.runs.iter().filter_map(|run| run.machine.credit.clone()).collect(),
            ranges: tables
                .flat_map(|(dtype, cached)| ranges_on(advisor, &gpu, dtype, cached, among))
                .collect(),
        }
    }
}

/// Those of `strategies` that an allocator can give.
pub fn allocations(strategies: &[Strategy]) -> Vec<Strategy> {
    strategies.iter().copied().filter(|strategy| strategy.is_allocation()).collect()
}

/// What `recommend` answers for one square GEMM on a model, at every size.
pub fn ranges(
    advisor: &Advisor,
    model: &Model,
    dtype: Dtype,
    cached: bool,
    among: &[Strategy],
) -> Vec<Range> {
    ranges_on(advisor, &advisor.gpu_of(model), dtype, cached, among)
}

/// Asks on both sides of each landmark, and bisects wherever two neighbours differ.
fn ranges_on(
    advisor: &Advisor,
    gpu: &Gpu,
    dtype: Dtype,
    cached: bool,
    among: &[Strategy],
) -> Vec<Range> {
    let query = Query::new(&gpu.name, Shape::square(1)).dtype(dtype).cached(cached).among(among);
    let estimator = Estimator::new(advisor, gpu, &query);
    let job = |n| query.job.with_shape(Shape::square(n));
    let has_like_runs = advisor.models.iter().any(|model| gpu.is_like(model));
    // Two sizes are of one range if this is equal for both. `None` where nothing works.
    let ask = |n, firmest: Basis| {
        let choice = estimator.choose(job(n), estimator.free())?;
        let (basis, nearest) =
            if has_like_runs { estimator.basis(job(n), &choice) } else { (Basis::Rule, None) };
        Some(Range {
            dtype,
            cached,
            from_n: 0,
            to_n: None,
            strategy: choice.strategy,
            basis: basis.max(firmest),
            source: nearest.filter(|it| it.is_own).map(|it| it.series.key.source),
            oversubscribed: !choice.fits,
            setup_unmeasured: !cached && !choice.counts_setup,
            from_bytes: 0,
            to_bytes: None,
            gpu_memory: choice.strategy.properties().gpu_memory,
            host_memory: choice.strategy.properties().host_memory,
        })
    };
    let side = |bytes: u64| (bytes / (3 * dtype.bytes())).isqrt();
    let marks = estimator.landmarks().map(side).flat_map(|n| [n.saturating_sub(1), n, n + 1]);
    let grid =
        (0..=STEPS * DOUBLINGS).map(|step| (f64::from(step) / f64::from(STEPS)).exp2() as u64);
    let marks = marks.chain(grid);
    let mut starts = vec![(1, ask(1, Basis::Interpolated))];
    let (mut known, mut current) = starts[0];
    for mark in BTreeSet::from_iter(marks.map(|n| n.max(1))) {
        let at_mark = ask(mark, Basis::Interpolated);
        while current != at_mark {
            let (mut differs, mut next) = (mark, at_mark);
            while differs - known > 1 {
                let middle = known.midpoint(differs);
                match ask(middle, Basis::Interpolated) {
                    answer if answer == current => known = middle,
                    answer => (differs, next) = (middle, answer),
                }
            }
            (known, current) = (differs, next);
            starts.push((known, current));
        }
        known = mark;
    }
    // Bytes between two squares go with the smaller, unless capacity lies between them.
    let last_byte = |n| {
        let (own, next) = (job(n).bytes, job(n + 1).bytes);
        gpu.free.filter(|free| (own..next).contains(free)).unwrap_or(next - 1)
    };
    let ends = starts.iter().skip(1).map(|&(n, _)| Some(n - 1)).chain([None]);
    let range = |(&(from_n, answer), to_n): (&(u64, Option<Range>), Option<u64>)| {
        let answer = if to_n == Some(from_n) { ask(from_n, Basis::Measured) } else { answer };
        let from_bytes = if from_n > 1 { last_byte(from_n - 1) + 1 } else { 0 };
        Some(Range { from_n, to_n, from_bytes, to_bytes: to_n.map(last_byte), ..answer? })
    };
    starts.iter().zip(ends).filter_map(range).collect()
}
