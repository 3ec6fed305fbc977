//! What rules a strategy out: the GPU, the job, the memory at hand, or a fault in the runs.

use super::gpu::Gpu;
use super::{Job, Query};
use crate::catalogue;
use crate::cost::Cost;
use crate::ranking::TIE;
use crate::series::{NEARLY_FULL, Series, broke};
use oversub_model::{
    Bytes, ComputeCapability, Dtype, GpuMemory, HostMemoryKind, MemoryClass, Needs, Status,
    Strategy,
};
use std::collections::BTreeMap;

/// The managed policy `over` allows no more than this multiple of free memory.
pub(super) const LARGEST_MANAGED_RATIO: f64 = 4.0;
/// Free memory moves this much between a run and a question about it.
const DRIFT: f64 = 1.01;
/// The driver gives device memory in pages of about this size.
const LEAST_WORKSPACE: u64 = 1 << 20;

/// Why the GPU lacks what a strategy needs, if it does.
pub(super) fn unsupported(strategy: Strategy, gpu: &Gpu) -> Option<&'static str> {
    use MemoryClass::{HardwareCoherent, Limited, NoManaged, SoftwareCoherent};
    let before = |major, minor| {
        gpu.compute_capability.is_some_and(|own| own < ComputeCapability(major, minor))
    };
    let mut runs = gpu.model.iter().flat_map(|model| &model.runs);
    Some(match (strategy.properties().needs, gpu.class) {
        (_, Some(NoManaged)) if strategy.is_paged() => "this GPU has no managed memory",
        (Needs::HostVmm, Some(class)) if !class.can_oversubscribe() => {
            "this GPU cannot map host memory into a device range"
        }
        (Needs::ConcurrentManaged, class)
            if class == Some(Limited) || gpu.is_integrated() && before(11, 0) =>
        {
            "prefetch and advice need concurrent managed access"
        }
        (Needs::SystemMemory, class)
            if !matches!(class, Some(SoftwareCoherent | HardwareCoherent))
                && !runs.any(|run| run.machine.memory_class == Some(SoftwareCoherent)) =>
        {
            "it needs HMM or ATS"
        }
        (Needs::Pools, _) if before(5, 0) => "this GPU has no memory pools",
        (Needs::HostRegister, _) if gpu.is_integrated() && before(7, 2) => {
            "this GPU cannot register host memory"
        }
        _ => return None,
    })
}

/// Why a strategy cannot run this kind of job at any size, if it cannot.
pub(super) fn unsuited(strategy: Strategy, gpu: &Gpu, job: Job) -> Option<&'static str> {
    let is_xt = strategy.properties().needs == Needs::CublasXt;
    if gpu.compute_capability.is_some_and(|own| !catalogue::can_multiply(own, job.dtype)) {
        Some("cuBLAS cannot multiply this dtype on this GPU")
    } else if job.workload.is_steady() && (is_xt || strategy.is_only_for_batches()) {
        Some("it runs only GEMMs")
    } else if strategy.is_only_for_batches() && job.batch == 1 {
        Some("it is only for batches")
    } else if is_xt && !matches!(job.dtype, Dtype::F32 | Dtype::F64) {
        Some("cuBLASXt multiplies only f32 and f64")
    } else {
        unsupported(strategy, gpu)
    }
}

/// Why `free` bytes are too few for a strategy, if they are.
pub(super) fn too_large(
    strategy: Strategy,
    gpu: &Gpu,
    job: Job,
    free: u64,
) -> Option<&'static str> {
    let memory = strategy.properties().gpu_memory;
    // The buffers that every part of a pass needs whole, and two parts of the others.
    let least_for_offload = || {
        let (case, units) = (job.case(strategy), job.case(strategy).units().max(1));
        let held =
            |bytes: u64, divided| if divided { (bytes / units).saturating_mul(2) } else { bytes };
        case.buffers().iter().fold(0u64, |sum, it| sum.saturating_add(held(it.bytes, it.divided)))
    };
    if job.bytes <= free {
        (gpu.is_integrated() && memory == GpuMemory::Device && job.bytes > free / 2)
            .then_some("the host's copy and the device's do not both fit in the one memory")
    } else if gpu.is_integrated() {
        Some("an integrated GPU has no other memory to spill to")
    } else if strategy.must_fit() || strategy.is_only_for_batches() && job.bytes / job.batch > free
    {
        Some("the data does not fit in device memory")
    } else if strategy.is_paged() && gpu.class.is_some_and(|class| !class.can_oversubscribe()) {
        Some("managed memory cannot exceed device memory on this GPU")
    } else if matches!(memory, GpuMemory::Device | GpuMemory::Spill) && free < LEAST_WORKSPACE {
        Some("it needs at least 1 MiB of device memory")
    } else {
        (strategy == Strategy::Offload && least_for_offload() > free)
            .then_some("the matrices that it cannot divide do not fit in device memory")
    }
}

pub(super) fn host_limit(needed: u64, query: &Query) -> Option<String> {
    let limit = query.host_bytes.filter(|&limit| needed > limit)?;
    Some(format!("it needs {} of the host's {}", Bytes(needed), Bytes(limit)))
}

/// How hard a job is on memory. Ratios to capacity are held as their bits, which sort alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Load {
    Fits(u64),
    Past(u64),
}

impl Load {
    fn of(bytes: u64, fits: bool, free: f64) -> Self {
        if fits { Self::Fits(bytes) } else { Self::Past((bytes as f64 / free).to_bits()) }
    }
}

/// What one GPU's runs of a workload hold against each strategy.
#[derive(Default)]
pub(super) struct Trials {
    /// The fault, if it had one.
    outcomes: BTreeMap<(Dtype, Strategy, Load), Option<String>>,
    /// By bytes, whether a job of them could be pinned.
    pinned: BTreeMap<u64, bool>,
    /// The largest multiple of capacity at which a paged strategy beat one that does not page.
    paged_wins: BTreeMap<Strategy, f64>,
}

impl Trials {
    pub fn new<'a>(series: impl Iterator<Item = &'a Series<'a>>) -> Self {
        let mut trials = Self::default();
        for (series, point) in series.flat_map(|own| own.points.iter().map(move |at| (own, at))) {
            let load = Load::of(point.bytes, point.fits, DRIFT * point.room as f64);
            let full = !point.fits || point.ratio().is_some_and(|ratio| ratio >= NEARLY_FULL);
            for (&strategy, cell) in &point.cells {
                let (status, ran) = (cell.row.status, cell.times.is_some());
                let ran_out = status == Status::OutOfMemory;
                // A full device is no fault: it is the GPU's capacity.
                if !(ran || broke(status)) || ran_out && full && strategy.must_fit() {
                    continue;
                }
                if pins(strategy) && (ran || ran_out) {
                    *trials.pinned.entry(point.bytes).or_default() |= ran;
                }
                let fault = (!ran).then(|| format!("{status} at {}", series.size(point)));
                let known = trials.outcomes.entry((series.key.dtype, strategy, load)).or_default();
                *known = known.take().or(fault);
                let beats = |&rival: &Strategy| {
                    let costs = [Cost::FIRST, Cost::STEADY, Cost::job(1)].into_iter();
                    (costs.filter_map(|cost| point.against(strategy, rival, cost)))
                        .any(|(own, other)| TIE * own.median < other.median)
                };
                let mut rivals = point.cells.keys().filter(|rival| !rival.is_paged());
                if !point.fits && ran && strategy.is_paged() && rivals.any(beats) {
                    let known = trials.paged_wins.entry(strategy).or_default();
                    *known = known.max(point.bytes as f64 / point.room as f64);
                }
            }
        }
        trials
    }

    /// What went wrong at one size counts against larger ones, until the strategy works again.
    pub fn against(&self, strategy: Strategy, job: Job, free: u64) -> Option<String> {
        let (dtype, bytes, past) = (job.dtype, job.bytes, job.bytes > free);
        let [least, load] = [Load::Fits(0), Load::of(bytes, !past, free as f64)];
        let mut earlier = self.outcomes.range((dtype, strategy, least)..=(dtype, strategy, load));
        let pinned = self.pinned.range(..=bytes).next_back().filter(|_| pins(strategy));
        if let Some((_, Some(fault))) = earlier.next_back() {
            Some(fault.clone())
        } else if let Some((&limit, false)) = pinned {
            Some(format!("pinned memory ran out at {}", Bytes(limit)))
        } else if past && strategy.is_paged() {
            paging_obstacle(bytes as f64 / free as f64, self.paged_wins.get(&strategy).copied())
        } else {
            None
        }
    }

    /// The job and the easier ones that may take longer, each with its free memory: the same job
    /// if it fitted, and those just short of where a strategy works again.
    pub fn easier(&self, job: Job, free: u64) -> Vec<(Job, u64)> {
        let cleared = self.outcomes.iter().zip(self.outcomes.iter().skip(1)).filter(|(a, b)| {
            (a.0.0, a.0.1) == (job.dtype, b.0.1) && a.1.is_some() && b.1.is_none()
        });
        let pinned = self.pinned.iter().zip(self.pinned.iter().skip(1)).filter(|(a, b)| a.1 < b.1);
        let (mut jobs, mut ratios) = (vec![job], vec![0.0]);
        for load in cleared.map(|(_, b)| b.0.2).chain(pinned.map(|(_, b)| Load::Fits(*b.0))) {
            match load {
                Load::Fits(bytes) if bytes <= job.bytes => jobs.push(job.with_bytes(bytes - 1)),
                Load::Fits(_) => {}
                Load::Past(bits) => ratios.push(f64::from_bits(bits)),
            }
        }
        let rooms = |job: Job| {
            let rooms = ratios.iter().map(move |ratio| (job.bytes as f64 / ratio + 1.0) as u64);
            rooms.filter(move |&room| room > free).chain([free]).map(move |room| (job, room))
        };
        jobs.into_iter().flat_map(rooms).collect()
    }

    /// The bytes from which the answer may change.
    pub fn sizes(&self, free: u64) -> impl Iterator<Item = u64> {
        let bytes = move |&(.., load): &(_, _, Load)| match load {
            Load::Fits(bytes) => bytes,
            Load::Past(bits) => (f64::from_bits(bits) * free as f64) as u64,
        };
        self.outcomes.keys().map(bytes).chain(self.pinned.keys().copied())
    }
}

/// Why paged memory is not advised at `ratio` times capacity, where it won up to `won_at`.
pub(super) fn paging_obstacle(ratio: f64, won_at: Option<f64>) -> Option<String> {
    let why = match won_at.map(|won_at| won_at.min(LARGEST_MANAGED_RATIO)) {
        Some(limit) if ratio <= limit => return None,
        Some(limit) => format!("it is not advised beyond {limit:.2} times this GPU's capacity"),
        None => "it has beaten no other strategy past this GPU's capacity".to_owned(),
    };
    Some(format!("paging can hang a GPU, and {why}"))
}

fn pins(strategy: Strategy) -> bool {
    strategy.properties().host_memory == HostMemoryKind::Pinned
}
