//! A choice, with everything that a reader needs to judge it.

use super::estimator::{Choice, Estimator, Timed, placed_as};
use super::gpu::{Free, Gpu};
use super::shares::Sample;
use super::{Basis, Evidence, Job, Query, RecommendError, Recommendation, RuledOut, StrategyCost};
use crate::cost::{Cost, Times};
use crate::oversubscription;
use crate::ranking::TIE;
use crate::record::Source;
use crate::tie::apart;
use oversub_model::{Bytes, GpuMemory, HostMemoryKind, Needs, Row, Strategy, Workload};
use std::collections::BTreeSet;

/// Runs that differ by more than this factor are worth a note.
const HOST_SPREAD: f64 = 1.15;

pub(super) fn recommendation(estimator: &Estimator) -> Result<Recommendation, RecommendError> {
    let (gpu, query, free) = (estimator.gpu, &estimator.query, estimator.free());
    let job = query.job;
    let relevant = || {
        let among = query.among.iter().copied();
        among.filter(|own| !own.is_only_for_batches() || job.batch > 1 || query.among.len() == 1)
    };
    let ruled_out =
        |strategy| Some(RuledOut { strategy, reason: estimator.obstacle(strategy, job, free)? });
    let ruled_out = Vec::from_iter(relevant().filter_map(ruled_out));
    let Some(choice) = estimator.choose(job, free) else {
        return Err(nothing_works(job.bytes, ruled_out));
    };
    let (strategy, (basis, nearest)) = (choice.strategy, estimator.basis(job, &choice));
    let (seconds, own_seconds) =
        (estimator.seconds(free, &choice), choice.seconds().unwrap_or(f64::NAN));
    let raised = seconds.map_or(1.0, |seconds| seconds / own_seconds);

    let mut costs = choice.timed.clone();
    costs.retain(|own| own.strategy == strategy || own.is_compared && is_distinct(own, &choice));
    costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let rivals = || costs.iter().filter(|own| own.strategy != strategy && nearest.is_some());
    let ties = |own: &&Timed| own.seconds <= TIE * own_seconds;
    let runner_up = rivals().find(|own| !ties(own));
    let is_another_kernel = nearest.is_some_and(|it| it.series.key.workload != job.workload);
    let estimated = basis >= Basis::SimilarGpu || is_another_kernel || raised > TIE;

    let is_drawn =
        basis == Basis::Measured && !estimated && query.cost == Cost::headline(job.workload);
    let drawn =
        nearest.filter(|_| is_drawn).and_then(|nearest| measured_slowdown(nearest, strategy));

    let mut notes = gpu_notes(gpu, job.bytes, Some(strategy));
    notes.extend(figure_notes(estimator, &choice, nearest));
    notes.extend((raised > TIE && basis < Basis::SimilarGpu).then(|| {
        format!(
            "The runs have this job {:.0}% quicker, but an easier one takes this long.",
            100.0 - 100.0 / raised
        )
    }));
    notes.extend(paging_note(estimator).filter(|_| !choice.fits));
    Ok(Recommendation {
        strategy,
        basis,
        gpu_memory: strategy.properties().gpu_memory,
        host_memory: strategy.properties().host_memory,
        host_bytes: estimator.host_bytes(strategy, job, free),
        call: call(strategy, job),
        seconds,
        slowdown: match choice.fits {
            true => Some(1.0),
            false => drawn.or_else(|| slowdown(estimator, seconds)).map(|by| by.max(1.0)),
        },
        floor_seconds: estimator.floor(free),
        estimated,
        rests_on: rests_on(estimator, nearest, Some(basis).filter(|_| !estimated)),
        tied: rivals().filter(ties).map(|own| own.strategy).collect(),
        margin: runner_up.map(|own| own.seconds / own_seconds - 1.0),
        runner_up: runner_up.map(|own| own.strategy),
        not_measured: relevant()
            .filter(|&other| other != strategy && !rivals().any(|own| own.strategy == other))
            .filter(|&other| ruled_out.iter().all(|out| out.strategy != other))
            .collect(),
        ruled_out,
        managed_default: estimator.advisor.managed_on(gpu, job.dtype, query.cost),
        notes,
        gpu: gpu.name.clone(),
        memory_class: gpu.class,
        job,
        reuse: query.cost.reuse,
        cached: !query.cost.setup,
        cost: Cost { setup: choice.counts_setup, ..query.cost },
        free_bytes: gpu.free.filter(|_| gpu.free_is != Free::Unknown || !choice.fits),
        oversubscribed: !choice.fits,
        near_capacity: gpu.is_near_capacity(job.bytes),
        capacity_unknown: gpu.capacity_is_unknown(job.bytes),
        evidence: nearest.filter(|_| seconds.is_some()).map(|nearest| {
            let ran = |own| nearest.point.times().any(|(strategy, _)| strategy == own);
            let cost = |&Timed { strategy, seconds, .. }: &Timed| StrategyCost {
                strategy,
                cost_s: raised * seconds,
                interpolated: basis != Basis::Measured || !ran(strategy),
            };
            evidence(nearest, costs.iter().map(cost).collect())
        }),
    })
}

pub(super) fn nothing_works(needed: u64, ruled_out: Vec<RuledOut>) -> RecommendError {
    let reasons = BTreeSet::from_iter(ruled_out.into_iter().map(|out| out.reason));
    RecommendError::NothingWorks { needed, reason: Vec::from_iter(reasons).join("; ") }
}

fn is_distinct(own: &Timed, choice: &Choice) -> bool {
    placed_as(own.strategy, choice.fits) == own.strategy
}

/// Against the best of all strategies, with all the memory that the job wants.
fn slowdown(estimator: &Estimator, seconds: Option<f64>) -> Option<f64> {
    let mut query = estimator.query.clone().among(Strategy::ALL);
    query.host_bytes = None;
    let fitting = Estimator::new(estimator.advisor, estimator.gpu, &query);
    let resident = fitting.seconds(u64::MAX, &fitting.choose(query.job, u64::MAX)?)?;
    Some(seconds? / resident)
}

/// At a measured point, against its own run's resident cases, as the report draws it.
fn measured_slowdown(Sample { series, point, .. }: &Sample, strategy: Strategy) -> Option<f64> {
    let curve = oversubscription::curve(series)?;
    Some(curve.lines.get(&strategy)?.iter().find(|own| own.n == point.n)?.slowdown)
}

fn call(strategy: Strategy, job: Job) -> String {
    let own = strategy.properties();
    let function = match own.gpu_memory {
        GpuMemory::Spill => "`oversub exec`, or cuMemCreate and cuMemMap",
        GpuMemory::Mapped => "cudaHostAlloc with cudaHostAllocMapped",
        GpuMemory::Device if strategy == Strategy::Streamed && job.workload == Workload::Gemm => {
            "oversub::Streamed::gemm, oversub_gemm in C or oversub.matmul in Python"
        }
        GpuMemory::Device if !strategy.must_fit() && own.needs != Needs::CublasXt => {
            "cudaMalloc, cudaHostAlloc and cudaMemcpyAsync"
        }
        _ => return strategy.description().to_owned(),
    };
    format!("{function} ({})", strategy.description())
}

/// `basis` is `None` for an estimate.
fn rests_on(estimator: &Estimator, nearest: Option<&Sample>, basis: Option<Basis>) -> String {
    let Some(&Sample { series, is_own, .. }) = nearest else {
        return "estimated from this GPU's rates alone".to_owned();
    };
    let key = series.key;
    let runs = match key.workload {
        workload if workload.has_rows() => format!("{workload} runs"),
        workload => format!("{} {workload} runs", key.dtype),
    };
    let lenders = estimator.peers().filter(|it| {
        it.series.iter().any(|own| (own.key.workload, own.key.dtype) == (key.workload, key.dtype))
    });
    let lenders = lenders.map(|it| it.name).chain([key.gpu]);
    match basis {
        Some(Basis::Measured) => "measured on this GPU".to_owned(),
        Some(Basis::Interpolated) => "interpolated between sizes measured on this GPU".to_owned(),
        Some(_) => format!("from {} figures for this GPU", key.source),
        None if is_own => format!("estimated from this GPU's {} {runs}", key.source),
        None => format!(
            "estimated from this GPU's rates and {runs} on {}",
            Vec::from_iter(BTreeSet::from_iter(lenders)).join(" and ")
        ),
    }
}

fn evidence(Sample { series, point, .. }: &Sample, costs: Vec<StrategyCost>) -> Evidence {
    let (key, runs) = (series.key, &series.runs);
    Evidence {
        title: format!("{}: {key}", series.size(point)),
        gpu: key.gpu.to_owned(),
        source: key.source,
        workload: key.workload,
        dtype: key.dtype,
        n: point.n,
        batch: point.batch,
        ballast_free_bytes: key.capacity,
        costs,
        runs: runs.iter().map(|run| run.name.clone()).collect(),
        credits: runs.iter().filter_map(|run| run.machine.credit.clone()).collect(),
    }
}

/// What was assumed about the GPU and its memory.
pub(super) fn gpu_notes(gpu: &Gpu, bytes: u64, strategy: Option<Strategy>) -> Vec<String> {
    let sizes = Vec::from_iter(gpu.spec.sizes.iter().map(|size| size.gigabytes.to_string()));
    let (sizes, fits) = (sizes.join(" or "), gpu.fits(bytes));
    let by_ecc =
        gpu.free_is == Free::Listed && gpu.spec.capacity.is_some_and(|it| it.depends_on_ecc);
    let notes = [
        (gpu.free_is == Free::Unknown).then(|| match (sizes.is_empty(), fits) {
            (true, true) => "This GPU's memory is not known, so the job is taken to fit: give --free SIZE.".into(),
            (true, false) => "This GPU's memory is not known, but a job this large did not fit in its runs.".into(),
            (false, _) => format!("This GPU comes with {sizes} GB, and {} is taken to be free: name the size, or give --free SIZE.", Bytes(gpu.free.unwrap_or(0))),
        }),
        gpu.is_near_capacity(bytes).then(|| {
            let what = if by_ecc { "ECC" } else { "the driver, or a display," };
            format!("The job is so near capacity that {what} may decide whether it fits: give --free SIZE.")
        }),
        gpu.is_integrated().then(|| {
            "This GPU is integrated: it shares one memory with the CPU and other programs, so a copy \
             only doubles the data. Managed memory needs no copy either, and was not measured here."
                .to_owned()
        }),
        (!fits && strategy.is_some_and(Strategy::is_paged))
            .then(|| "Managed memory past capacity can thrash or hang a GPU.".to_owned()),
    ];
    let left_out = gpu.left_out.iter().map(|other| {
        let variant = other.variant();
        format!(
            "This name's runs with {variant} were left out: choose by --free or --memory-class."
        )
    });
    notes.into_iter().flatten().chain(left_out).collect()
}

/// What the figures leave out.
fn figure_notes(estimator: &Estimator, choice: &Choice, nearest: Option<&Sample>) -> Vec<String> {
    let (Query { job, cost, .. }, strategy) = (&estimator.query, choice.strategy);
    let Some(&Sample { series, point, is_own, .. }) = nearest else { return Vec::new() };
    let drivers = series.runs.iter().filter_map(|run| run.machine.environment.get("driver"));
    let drivers = Vec::from_iter(BTreeSet::from_iter(drivers.map(String::as_str)));
    let rows = || point.cells.values().map(|cell| cell.row);
    let excess = |bytes: u64, free: u64| bytes.saturating_sub(free);
    let promising = choice.timed.iter().filter(|own| own.is_promising && is_distinct(own, choice));
    let promising = Vec::from_iter(promising.map(|own| own.strategy.name())).join(" or ");
    let mut own_runs = estimator.gpu.model.iter().flat_map(|model| &model.runs);
    let is_another_kernel = |row: &Row| {
        row.case.workload.resembles() == job.workload && row.case.workload != series.key.workload
    };
    let runs = point.cells.get(&strategy).into_iter().flat_map(|cell| &cell.origins);
    let times = runs.filter_map(|(_, row)| Some(cost.of(&Times::of(row)?).median));
    let is_ours = series.key.builtin && series.key.source == Source::Measured;
    let spread = times.clone().fold(0.0, f64::max) / times.fold(f64::MAX, f64::min);
    let notes = [
        (is_own && is_ours && spread > HOST_SPREAD).then(|| {
            format!("Our runs of this GPU differed by {spread:.1} times here, as hosts do: `oversub run` measures yours.")
        }),
        (!is_own && own_runs.any(|run| !run.builtin && run.rows.iter().any(is_another_kernel))).then(|| {
            "This GPU's figures from other programs' kernels were not used. For cuBLAS times, import \
             with --workload gemm.".to_owned()
        }),
        (!promising.is_empty()).then(|| {
            format!("Such a job was not measured with {promising}, which may be much quicker.")
        }),
        (job.workload.slows_with_excess()
            && excess(job.bytes, estimator.free())
                > 2 * excess(point.bytes, point.room))
        .then(|| {
            "Random reads slow as more is on the host, and the runs had less there.".to_owned()
        }),
        (is_own && drivers.len() > 1)
            .then(|| format!("Runs on drivers {} were merged.", drivers.join(", "))),
        (series.key.workload != job.workload && job.workload == Workload::Gemm).then(|| {
            "These times are of another program's kernel, with whatever else it timed.".to_owned()
        }),
        (!cost.warm && rows().any(|row| row.steady.is_some() && row.first.is_none())).then(|| {
            "Only steady times were published, which leave the first copy out.".to_owned()
        }),
        series.runs.iter().find_map(|run| run.machine.caveat.clone()),
        (cost.setup && !choice.counts_setup).then(|| {
            let pins = strategy.properties().host_memory == HostMemoryKind::Pinned;
            let caution = if pins { " Pinning is slow, so reuse the buffers." } else { "" };
            format!("Allocation was not measured, so it is left out.{caution}")
        }),
    ];
    notes.into_iter().flatten().collect()
}

/// What managed memory cost on this very GPU, at the ratio nearest to the job's.
fn paging_note(estimator: &Estimator) -> Option<String> {
    let job = estimator.query.job;
    let ratio = job.bytes as f64 / estimator.free().max(1) as f64;
    let series = &estimator.gpu.model?.series;
    let curves = oversubscription::curves(series);
    let lines = curves.iter().filter_map(|own| Some((own, own.lines.get(&Strategy::Managed)?)));
    let points = lines.flat_map(|(curve, line)| line.iter().map(move |point| (curve, point)));
    let (curve, point) = points.filter(|(_, point)| point.ratio > 0.99).min_by(|a, b| {
        let [a, b] = [a, b].map(|(curve, point)| {
            (curve.key.workload.resembles() != job.workload, apart(point.ratio, ratio))
        });
        a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))
    })?;
    Some(format!(
        "On this GPU, managed memory took {:.1} times its resident time at {:.2} times capacity \
         ({}; {}).",
        point.slowdown,
        point.ratio,
        curve.key.workload.description(),
        series.iter().find(|own| own.key == curve.key)?.attribution()
    ))
}
