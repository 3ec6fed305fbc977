//! The share of its floor that a strategy reached in the nearest runs, as that floor grows.

use super::gpu::Gpu;
use super::{Basis, Job, Query};
use crate::floor::Speeds;
use crate::models::{Model, grouped, trust};
use crate::ranking::{Entry, Origin};
use crate::record::Source;
use crate::series::{Point, Series};
use crate::tie::apart;
use oversub_model::{Dtype, SizeUnit, Strategy, Workload, median};
use std::cmp::Reverse;

/// Runs speak for jobs down to this many times fewer bytes than their smallest. Below that, fixed
/// costs that they do not show take over, and the next nearest runs speak.
pub(super) const REACH: u64 = 4;

/// One GPU's series of one kind of job, from one source.
pub(super) struct Lender<'a> {
    model: &'a Model<'a>,
    series: Vec<&'a Series<'a>>,
    pub is_own: bool,
    /// Paged memory's figures hold only for their own GPU and workload.
    lends_paged: bool,
    /// Whether its times stand as measured. Others are corrected for each run's link.
    is_exact: bool,
}

/// The runs that bear on a query, nearest first. `own` is the model whose runs count as the GPU's.
pub(super) fn lenders<'a>(
    models: &'a [Model<'a>],
    own: Option<&Model>,
    gpu: &Gpu,
    query: &Query,
) -> Vec<Lender<'a>> {
    let job = query.job;
    let all = || models.iter().flat_map(|model| model.series.iter().map(move |it| (model, it)));
    let is_own = |model| own.is_some_and(|own| std::ptr::eq(own, model));
    // Another program's kernel counts only where there are no cuBLAS runs of ours.
    let has_gemm = all().any(|(_, it)| it.key.workload == Workload::Gemm && it.has_times());
    let applies = |&(model, series): &(&'a Model, &Series)| match series.key.workload {
        other if other.resembles() == Workload::Gemm && other != Workload::Gemm => {
            is_own(model) && job.workload == Workload::Gemm && !has_gemm
        }
        other => {
            (other == job.workload || other == Workload::Scan && job.workload.is_steady())
                && (is_own(model) || series.can_lend() && !gpu.is_integrated())
        }
    };
    let distance = |&(model, series): &(&'a Model, &'a Series)| {
        let (key, is_own) = (series.key, is_own(model));
        // cuBLAS has other kernels for a batch of GEMMs, and for `gemv` on several columns.
        let is_batched = key.family.is_batched()
            || key.workload.properties().size == SizeUnit::Weights && key.family.shape.n > 1;
        let tensor = |dtype| matches!(dtype, Dtype::Tf32 | Dtype::F16 | Dtype::Bf16);
        let differs = [
            key.workload != job.workload,
            is_batched != (job.batch > 1 || job.columns() > 1),
            key.dtype != job.dtype,
            tensor(key.dtype) != tensor(job.dtype),
            key.dtype.bytes() != job.dtype.bytes(),
            !is_own,
        ];
        let runs = (Reverse(model.runs.len()), std::ptr::from_ref(model), trust(series.runs[0]));
        (differs, runs, key.dtype, key.workload)
    };
    let lender = |all: Vec<(&'a Model, &'a Series)>| {
        let (model, series) = all[0];
        Lender {
            model,
            is_own: is_own(model),
            lends_paged: is_own(model) && series.key.workload.resembles() == job.workload,
            is_exact: is_own(model) && query.link().is_none(),
            series: all.iter().map(|(_, series)| *series).collect(),
        }
    };
    grouped(all().filter(applies), distance).into_values().map(lender).collect()
}

impl<'a> Lender<'a> {
    /// At each point on one side of capacity, the firmest entry of any of `strategies`.
    pub fn entries(
        &self,
        fits: bool,
        strategies: &[Strategy],
    ) -> impl Iterator<Item = (&'a Series<'a>, &'a Point<'a>, Strategy, &'a Entry)> {
        let is_lent = self.lends_paged || strategies.iter().any(|own| !own.is_paged());
        self.series.iter().filter(move |_| is_lent).flat_map(move |&series| {
            series.side(fits).iter().filter_map(move |point| {
                let entries = strategies.iter().filter_map(|own| point.entries.get_key_value(own));
                let (&strategy, entry) = entries.min_by_key(|(_, entry)| entry.origin)?;
                Some((series, point, strategy, entry))
            })
        })
    }
}

/// One strategy's setup, first and steady times at one point, carried to the GPU asked about.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    pub series: &'a Series<'a>,
    pub point: &'a Point<'a>,
    pub is_own: bool,
    model: &'a Model<'a>,
    origin: Origin,
    floors: [f64; 3],
    seconds: [Option<f64>; 3],
}

/// A time as the runs have it, and the longest that they have for this floor or a lower one.
///
/// Runs are noisy, and pinning is quicker from some sizes on, so only the envelope never falls.
#[derive(Clone, Copy)]
struct Knot {
    floor: f64,
    seconds: f64,
    envelope: f64,
}

#[derive(Default)]
pub(super) struct Shares<'a> {
    /// Those of each lender, nearest first.
    samples: Vec<Vec<Sample<'a>>>,
    /// For setup, first and steady, in order of floor.
    curves: [Vec<Knot>; 3],
}

impl<'a> Shares<'a> {
    pub fn new(
        lenders: &[Lender<'a>],
        gpu: &Gpu,
        speeds: Speeds,
        fits: bool,
        strategies: &[Strategy],
    ) -> Self {
        let (mut samples, mut until) = (Vec::new(), u64::MAX);
        for lender in lenders {
            if lender.series.iter().all(|own| own.points[0].bytes >= until) {
                continue;
            }
            let is_own = gpu.is_model(lender.model);
            let sample = |(series, point, strategy, entry): (&'a Series, &'a Point, _, &Entry)| {
                let peaks = if is_own { &gpu.peaks } else { &series.peaks };
                let link = if lender.is_exact { None } else { point.link_rate() };
                let [floors, theirs] = [speeds, peaks.speeds(series.key.dtype, link)]
                    .map(|speeds| point.floors(strategy, speeds));
                let (parts, origin) = (entry.times.parts(), entry.origin);
                let seconds = [0, 1, 2].map(|it| Some(floors[it] / theirs[it] * parts[it]?));
                Sample { series, point, is_own, model: lender.model, origin, floors, seconds }
            };
            let lent =
                lender.entries(fits, strategies).filter(|(_, point, ..)| point.bytes < until);
            let lent = Vec::from_iter(lent.map(sample));
            if let Some(least) = lent.iter().map(|own| own.point.bytes).min() {
                until = if fits { least / REACH } else { 0 };
                samples.push(lent);
            }
        }
        Self { curves: [0, 1, 2].map(|part| curve(&samples, part)), samples }
    }

    pub fn nearest_runs(&self) -> Option<&Sample<'a>> {
        self.samples.first()?.first()
    }

    /// Between two knots the time is a power of the floor. Beyond them the share stays as it was,
    /// but below them paged memory keeps its time, since page faults do not shrink with the floor.
    pub fn at(&self, part: usize, floor: f64, is_paged: bool, envelope: bool) -> Option<f64> {
        let knots = &self.curves[part];
        let above = knots.partition_point(|knot| knot.floor <= floor);
        let Some(low) = above.checked_sub(1).map(|below| knots[below]) else {
            let first = knots.first()?;
            return Some(first.seconds * if is_paged { 1.0 } else { floor / first.floor });
        };
        let power = |high: &Knot| (high.seconds / low.seconds).ln() / (high.floor / low.floor).ln();
        let seconds = low.seconds * (floor / low.floor).powf(knots.get(above).map_or(1.0, power));
        Some(if envelope { low.envelope.max(seconds) } else { seconds })
    }

    /// How near the runs are to a job whose steady pass has this floor, and the nearest point.
    pub fn basis(&self, job: Job, floor: f64, gpu: &Gpu) -> (Basis, Option<&Sample<'a>>) {
        let bytes = job.case(Strategy::Device).bytes();
        let is_like = |&&Sample { series: Series { key, .. }, point, origin, .. }: &&Sample| {
            let is_shaped_alike = match job.workload.properties().size {
                SizeUnit::Bytes(_) => true,
                SizeUnit::Weights => point.shape.n == job.shape.n,
                SizeUnit::Matrices => key.family.contains(job.shape, job.batch),
            };
            (key.workload.resembles(), key.dtype) == (job.workload, job.dtype)
                && is_shaped_alike
                && origin != Origin::Extrapolated
                && (point.fits || point.free_bytes.is_none() || point.had_free(gpu.free))
        };
        let covering = self.samples.iter().find_map(|lent| {
            let like = || lent.iter().filter(is_like);
            like().find(|own| own.point.bytes <= bytes)?;
            like().find(|own| own.point.bytes >= bytes)?;
            like().min_by_key(|own| (own.point.bytes.abs_diff(bytes), own.origin))
        });
        let Some(sample) = covering else {
            let distance = |own: &Sample| apart(own.floors[2], floor);
            let all = self.samples.iter().flatten();
            return (Basis::Rule, all.min_by(|a, b| distance(a).total_cmp(&distance(b))));
        };
        let basis = match sample.series.key.source {
            _ if !sample.is_own && gpu.is_like(sample.model) => Basis::SimilarGpu,
            _ if !sample.is_own => Basis::Rule,
            Source::Published | Source::Imported => Basis::Published,
            _ if sample.point.bytes == bytes && sample.origin == Origin::Measured => {
                Basis::Measured
            }
            _ => Basis::Interpolated,
        };
        (basis, covering)
    }
}

/// Further lenders carry the curve on downwards, and are never slower than the nearer ones above.
fn curve(samples: &[Vec<Sample>], part: usize) -> Vec<Knot> {
    let mut points: Vec<(f64, f64)> = Vec::new();
    for lent in samples.iter().take_while(|lent| lent.iter().any(|it| it.seconds[part].is_some())) {
        let (below, most) =
            points.iter().fold((f64::MAX, f64::MAX), |a, b| (a.0.min(b.0), a.1.min(b.1)));
        let lent = lent.iter().filter(|own| own.floors[part] < below);
        points.extend(lent.filter_map(|it| Some((it.floors[part], it.seconds[part]?.min(most)))));
    }
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut envelope = 0.0f64;
    let knot = |same: &[(f64, f64)]| {
        let seconds = median(&Vec::from_iter(same.iter().map(|own| own.1)))?;
        envelope = envelope.max(seconds);
        Some(Knot { floor: same[0].0, seconds, envelope })
    };
    points.chunk_by(|a, b| a.0 == b.0).filter_map(knot).collect()
}
