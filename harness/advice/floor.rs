//! The least time that a job, and each strategy for it, can take at a GPU's three rates.

use crate::catalogue::Spec;
use crate::cost::{Cost, Times};
use crate::record::Run;
use oversub_model::{
    Case, Dtype, GpuMemory, HostMemoryKind, LinkRates, MemoryClass, Rates, Strategy, Transfer,
    Workload, median,
};

/// The shares of each peak that cuBLAS, a streaming kernel and a pinned copy usually reach. They
/// put jobs bound by different rates on one scale, and stand alone where no run gives a share.
const USUAL_ARITHMETIC: f64 = 0.78;
const USUAL_MEMORY: f64 = 0.92;
pub(crate) const USUAL_LINK: f64 = 0.8;
/// Copies both ways at once reach this multiple of one way.
const DUPLEX: f64 = 1.5;
/// A mid-range card's rates, to choose by where the GPU's are unknown. No time is given from them.
const TYPICAL: Speeds = Speeds { flops: 16e12, memory: 800e9, link: 25e9, is_integrated: false };
/// No L2 cache is larger. What it holds need not come from device memory.
const LARGEST_CACHE: u64 = 128 << 20;

const LAUNCH_S: f64 = 1.5e-5;
const COPY_S: f64 = 8e-6;
const TILING_S: f64 = 1.5e-4;
const ALLOCATION_S: f64 = 5e-5;
const REGISTER_S: f64 = 5e-4;
const HOST_ALLOC_S: f64 = 1.5e-3;
/// Bytes a second at which the host touches new pages, pins them with cuMemHostAlloc or
/// cuMemCreate, and copies pageable memory through the driver's staging buffer.
const TOUCHING: f64 = 12e9;
const PINNING: f64 = 2e9;
const STAGING: f64 = 8e9;
/// The share of the copies, or of the kernels if shorter, that a pipeline's first and last tiles leave bare.
const RAMP: f64 = 0.2;
/// A cuBLAS kernel reads its inputs again for each tile of this side.
const KERNEL_TILE: f64 = 128.0;

/// A GPU's peak rates: the maker's, unless its runs show more or a narrower slot.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Peaks {
    flops: [Option<f64>; Dtype::ALL.len()],
    memory: Option<f64>,
    /// One way.
    pub(crate) link: Option<f64>,
    /// The share of that which a pinned copy reached on the median host of its runs.
    link_share: f64,
    is_integrated: bool,
}

/// The rates that work usually runs at.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Speeds {
    flops: f64,
    memory: f64,
    link: f64,
    /// Then a copy crosses no link, and mapped memory is as near as any.
    is_integrated: bool,
}

impl Peaks {
    pub(crate) fn new(spec: &Spec, class: Option<MemoryClass>, runs: &[&Run]) -> Self {
        let peak = |listed: Option<f64>, seen: Option<f64>, usual: f64| match listed {
            Some(listed) => Some(listed.max(seen.unwrap_or(0.0))),
            None => seen.map(|seen| seen / usual),
        };
        let flops = std::array::from_fn(|index| {
            let dtype = Dtype::ALL[index];
            let rows = runs.iter().flat_map(|run| &run.rows);
            let rows =
                rows.filter(|row| (row.case.workload, row.case.dtype) == (Workload::Gemm, dtype));
            let rates = rows.filter_map(|row| {
                Some(row.case.flops() / Times::of(row)?.steady.or(row.first)?.median)
            });
            peak(spec.flops(dtype), rates.reduce(f64::max), USUAL_ARITHMETIC)
        });
        let machines = || runs.iter().map(|run| &run.machine);
        let memory = machines().filter_map(|machine| machine.memory_rate).reduce(f64::max);
        let links = machines().filter_map(|machine| machine.link_rates);
        let inward = median(&Vec::from_iter(links.clone().map(|link| link.inward)));
        let link = links.map(|link| link.inward.max(link.outward)).reduce(f64::max);
        // Each PCIe generation or halving of the lanes is a factor of two.
        let slot = spec.link_rate.map(|listed| {
            listed / (listed / link.unwrap_or(listed)).log2().floor().max(0.0).exp2()
        });
        let link = peak(slot, link, USUAL_LINK);
        Self {
            flops,
            memory: peak(spec.memory_rate, memory, USUAL_MEMORY),
            link,
            link_share: inward.zip(link).map_or(USUAL_LINK, |(usual, peak)| usual / peak),
            is_integrated: class == Some(MemoryClass::Integrated),
        }
    }

    /// With the share of its link that another GPU's hosts reached.
    pub(crate) fn on_hosts_of(self, other: Self) -> Self {
        Self { link_share: other.link_share, ..self }
    }

    /// Whether its shares can be carried to another discrete GPU.
    pub(crate) fn can_lend(&self, dtype: Dtype) -> bool {
        let rates = [self.flops[dtype as usize], self.memory, self.link];
        !self.is_integrated && rates.iter().all(Option::is_some)
    }

    /// `link` replaces the usual rate of a pinned copy.
    pub(crate) fn speeds(&self, dtype: Dtype, link: Option<f64>) -> Speeds {
        let usual = |peak: Option<f64>, share, typical| peak.map_or(typical, |peak| peak * share);
        let memory = usual(self.memory, USUAL_MEMORY, TYPICAL.memory);
        let link = link.unwrap_or(usual(self.link, self.link_share, TYPICAL.link));
        Speeds {
            flops: usual(self.flops[dtype as usize], USUAL_ARITHMETIC, TYPICAL.flops),
            memory,
            link: if self.is_integrated { memory } else { link },
            is_integrated: self.is_integrated,
        }
    }

    /// The least time of any strategy, if the rates that the case needs are known.
    pub(crate) fn floor(
        &self,
        case: Case,
        free: u64,
        cost: Cost,
        link: Option<f64>,
    ) -> Option<f64> {
        let needs_flops = case.work().operations > 0.0;
        let flops = self.flops[case.dtype as usize].or((!needs_flops).then_some(1.0))?;
        let link = if self.is_integrated { f64::MAX } else { link.or(self.link)? };
        let link = LinkRates { inward: link, outward: link, duplex: 2.0 * link };
        let rates = Rates { link, flops, memory: Some(self.memory?) };
        let steady = rates.steady_floor(case, free, LARGEST_CACHE);
        let [_, firsts, passes] = cost.counts();
        Some(firsts * rates.floor(case.work()).max(steady) + passes * steady)
    }
}

/// What one pass asks of any GPU. Pairs are bytes in and bytes out.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Demand {
    bytes: f64,
    operations: f64,
    element: f64,
    /// Whole buffers, as a copy moves them.
    copied: [f64; 2],
    /// What the kernel reads and writes.
    touched: [f64; 2],
    /// A GEMM's C, which `spill` puts on the host before its inputs.
    spilled_first: f64,
}

impl Demand {
    pub fn of(case: Case) -> Self {
        let case = Case { workload: case.workload.resembles(), ..case };
        let (work, mut copied) = (case.work(), [0.0; 2]);
        for buffer in case.buffers() {
            copied[0] += buffer.bytes as f64 * f64::from(buffer.read);
            copied[1] += buffer.bytes as f64 * f64::from(buffer.written);
        }
        Self {
            bytes: case.bytes() as f64,
            operations: work.operations,
            element: case.dtype.bytes() as f64,
            copied,
            touched: [work.bytes_in, work.bytes_out],
            spilled_first: if case.workload.is_steady() { 0.0 } else { copied[1] },
        }
    }

    /// The floors of a strategy's setup, first pass and steady pass, each with its fixed cost.
    /// `free` is `None` for data that fits. None of them falls as the job grows or `free` shrinks.
    pub fn floors(&self, strategy: Strategy, free: Option<u64>, speeds: Speeds) -> [f64; 3] {
        let Self { bytes, operations, element, copied, touched, .. } = *self;
        let row = strategy.properties();
        let kernel = overlap(operations / speeds.flops, (touched[0] + touched[1]) / speeds.memory);
        let pass = |[inward, outward]: [f64; 2]| {
            let crossing = inward.max(outward).max((inward + outward) / DUPLEX) / speeds.link;
            LAUNCH_S + overlap(kernel, crossing)
        };
        let reread = |once: f64, tile: f64| once.max(operations * element / tile);
        let excess = free.map_or(0.0, |free| (bytes - free as f64).max(0.0));
        let streamed = |tile: Option<u32>| {
            let room = free.map_or(f64::MAX, |free| (free.max(1) as f64 / element).sqrt());
            pass([reread(copied[0], tile.map_or(room, f64::from)), copied[1]])
        };
        let copies = 2.0 * COPY_S + (copied[0] + copied[1]) / speeds.link;
        let loaded = match row.transfer {
            Transfer::OnceSlowly => copies + (copied[0] + copied[1]) / STAGING,
            _ => copies,
        };
        let (first, steady) = match (row.transfer, row.gpu_memory) {
            (Transfer::EveryPass(tile), GpuMemory::Device) => {
                // A small job that fits is copied whole, since cutting it up costs more than it saves.
                let whole = if free.or(tile.map(u64::from)).is_none() {
                    copies + pass([0.0; 2])
                } else {
                    f64::MAX
                };
                let pass = whole.min(TILING_S + streamed(tile) + RAMP * copies.min(kernel));
                (pass, pass)
            }
            (Transfer::EveryPass(_), _) => {
                let inward = reread(touched[0], KERNEL_TILE);
                let pass = pass(if speeds.is_integrated {
                    [inward - touched[0], 0.0]
                } else {
                    [inward, touched[1]]
                });
                (pass, pass)
            }
            (_, GpuMemory::Spill) => {
                let output = excess.min(self.spilled_first);
                let on_host = (excess - output) / (bytes - self.spilled_first);
                let written = output + on_host * (touched[1] - self.spilled_first);
                let pass = pass([on_host * reread(touched[0], KERNEL_TILE), written]);
                (loaded + pass, pass)
            }
            // A cache that drops what was used least recently keeps nothing of a pass that overflows it.
            _ if strategy.is_only_for_batches() && free.is_some() => (pass(copied), pass(copied)),
            _ => (loaded + pass([0.0; 2]), pass(copied.map(|whole| whole * excess / bytes))),
        };
        let host = match row.host_memory {
            _ if row.host_alloc => HOST_ALLOC_S + bytes / PINNING,
            HostMemoryKind::Pinned => REGISTER_S + bytes / TOUCHING,
            _ => bytes / TOUCHING,
        };
        let spilled = if row.gpu_memory == GpuMemory::Spill { excess / PINNING } else { 0.0 };
        [ALLOCATION_S + host + spilled, first, steady]
    }
}

/// The time of two things that run at once: the longer, and a quarter more where they are equal.
fn overlap(a: f64, b: f64) -> f64 {
    (a * a * a + b * b * b).cbrt()
}
