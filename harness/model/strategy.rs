//! The one table of strategies. Nothing else matches on a strategy to learn a property.

use crate::named::named_enum;

named_enum! {
    /// The memory that kernels are given.
    #[non_exhaustive]
    #[derive(Default)]
    pub enum GpuMemory: "a kind of GPU memory" {
        /// cuMemAlloc, or a pool of it.
        #[default]
        Device = "device",
        /// Pinned host memory, read and written over the link.
        Mapped = "mapped",
        /// cuMemAllocManaged.
        Managed = "managed",
        /// Device memory and pinned host memory in one address range, from cuMemCreate.
        Spill = "spill",
        /// From malloc, where the driver can page it.
        System = "system",
    }
}

named_enum! {
    /// The host memory that holds the data, or stages it.
    #[non_exhaustive]
    pub enum HostMemoryKind: "a kind of host memory" {
        /// From malloc.
        Pageable = "pageable",
        /// From cuMemHostAlloc, or given to cuMemHostRegister.
        Pinned = "pinned",
        /// The CPU uses the GPU's own buffer.
        None = "none",
    }
}

/// What a strategy needs from the device and its libraries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    HostRegister,
    Pools,
    MappedHost,
    /// cuMemCreate on the host as well as the device.
    HostVmm,
    ManagedMemory,
    ConcurrentManaged,
    SystemMemory,
    CublasXt,
}

/// How much of the data must fit in device memory at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MustFit {
    Everything,
    /// One GEMM of a batch, so it is of use only for batches.
    OneItem,
    No,
}

/// When the data crosses the link.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transfer {
    /// Once, at the link's rate. It then stays on the device, as far as it fits.
    Once,
    /// As `Once`, but slower: through the driver's staging buffer, or by page faults.
    OnceSlowly,
    /// On every pass. A GEMM reads its inputs again for each tile of this side, if one is given.
    EveryPass(Option<u32>),
}

/// Whether a run has a strategy without being asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InSweep {
    /// One of those that oversub exists to compare, and the last to be skipped.
    Always,
    /// As far as the budget goes.
    Usually,
    /// As `Usually`, but the default sweep leaves it out under its ballast.
    WholeCard,
    /// As `Usually`, but the default sweep has it only under its ballast.
    AtCapacity,
    WhenNamed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Marker {
    Circle,
    Square,
    Diamond,
    Up,
    Right,
    Down,
    Left,
    Star,
    Spark,
}

/// A row of the table. There are no defaults, so a row that lacks a property does not compile.
#[derive(Debug, Clone, Copy)]
pub struct Properties {
    /// Its value in the C header, which never changes.
    pub number: u32,
    /// A tie goes to the lowest.
    pub complexity: u32,
    pub in_sweep: InSweep,
    pub needs: Needs,
    pub must_fit: MustFit,
    pub transfer: Transfer,
    pub gpu_memory: GpuMemory,
    pub host_memory: HostMemoryKind,
    /// Whether setup pins with cuMemHostAlloc, which is several times slower than registering huge pages.
    pub host_alloc: bool,
    /// Whether the driver pages it, which puts it under the managed policy and can hang the GPU.
    pub paged: bool,
    /// From Okabe and Ito's and Paul Tol's colour-blind palettes.
    pub colour: u32,
    pub marker: Marker,
    /// Strategies that often tie with a neighbour are hollow, so that both show.
    pub hollow: bool,
}

/// Gives the table to the macro `$then`. A row is the variant, its spellings, the function that
/// allocates a case with it, its description and its `Properties`.
#[macro_export]
macro_rules! strategy_table {
    ($then:ident) => { $then! {
        Device = "device" | "cudaMalloc", placement::copied::device,
        "cudaMalloc, with copies from ordinary host memory" {
            number: 0, complexity: 0, in_sweep: Always, needs: Nothing, must_fit: Everything,
            transfer: OnceSlowly, gpu_memory: Gpu::Device, host_memory: Host::Pageable, paged: false,
            colour: 0x222222, marker: Circle, hollow: false, host_alloc: false,
        }
        Pinned = "pinned", placement::copied::pinned,
        "cudaMalloc, with asynchronous copies from cudaHostAlloc memory" {
            number: 1, complexity: 10, in_sweep: Always, needs: Nothing, must_fit: Everything,
            transfer: Once, gpu_memory: Gpu::Device, host_memory: Host::Pinned, paged: false,
            colour: 0x0072b2, marker: Square, hollow: false, host_alloc: true,
        }
        Registered = "registered", placement::copied::registered,
        "as pinned, from huge pages given to cudaHostRegister" {
            number: 2, complexity: 20, in_sweep: WholeCard, needs: HostRegister, must_fit: Everything,
            transfer: Once, gpu_memory: Gpu::Device, host_memory: Host::Pinned, paged: false,
            colour: 0x56b4e9, marker: Diamond, hollow: true, host_alloc: false,
        }
        Pool = "pool", placement::copied::pool,
        "as pinned, with cudaMallocAsync" {
            number: 3, complexity: 30, in_sweep: WholeCard, needs: Pools, must_fit: Everything,
            transfer: Once, gpu_memory: Gpu::Device, host_memory: Host::Pinned, paged: false,
            colour: 0x332288, marker: Circle, hollow: true, host_alloc: true,
        }
        ZeroCopy = "zero-copy", placement::mapped::zero_copy,
        "the kernel reads and writes pinned host memory over the link" {
            number: 4, complexity: 40, in_sweep: Usually, needs: MappedHost, must_fit: No,
            transfer: EveryPass(Some(128)), gpu_memory: Gpu::Mapped, host_memory: Host::Pinned, paged: false,
            colour: 0xe69f00, marker: Up, hollow: false, host_alloc: true,
        }
        Managed = "managed", placement::managed::faulted,
        "cudaMallocManaged, moved by page faults" {
            number: 5, complexity: 50, in_sweep: Always, needs: ManagedMemory, must_fit: No,
            transfer: OnceSlowly, gpu_memory: Gpu::Managed, host_memory: Host::None, paged: true,
            colour: 0xd55e00, marker: Down, hollow: false, host_alloc: false,
        }
        ManagedPrefetch = "managed-prefetch", placement::managed::prefetched,
        "as managed, with prefetches" {
            number: 6, complexity: 60, in_sweep: Usually, needs: ConcurrentManaged, must_fit: No,
            transfer: Once, gpu_memory: Gpu::Managed, host_memory: Host::None, paged: true,
            colour: 0xcc79a7, marker: Down, hollow: true, host_alloc: false,
        }
        ManagedAdvise = "managed-advise", placement::managed::advised,
        "as managed, with the inputs marked read-mostly" {
            number: 7, complexity: 70, in_sweep: Usually, needs: ConcurrentManaged, must_fit: No,
            transfer: OnceSlowly, gpu_memory: Gpu::Managed, host_memory: Host::None, paged: true,
            colour: 0x882255, marker: Left, hollow: false, host_alloc: false,
        }
        Streamed = "streamed", workload::gemm::streamed::start,
        "tiles copied from pinned memory while others are multiplied" {
            number: 8, complexity: 80, in_sweep: Usually, needs: Nothing, must_fit: No,
            transfer: EveryPass(None), gpu_memory: Gpu::Device, host_memory: Host::Pinned, paged: false,
            colour: 0x009e73, marker: Star, hollow: false, host_alloc: false,
        }
        ManagedTiled = "managed-tiled", workload::gemm::managed_tiled::start,
        "panels of managed memory, prefetched while others are multiplied" {
            number: 9, complexity: 90, in_sweep: Usually, needs: ConcurrentManaged, must_fit: No,
            transfer: Once, gpu_memory: Gpu::Managed, host_memory: Host::None, paged: true,
            colour: 0xaa4499, marker: Right, hollow: true, host_alloc: false,
        }
        Evict = "evict", workload::gemm::evict::start,
        "whole matrices cached on the GPU, least recently used first out" {
            number: 10, complexity: 100, in_sweep: Usually, needs: Nothing, must_fit: OneItem,
            transfer: Once, gpu_memory: Gpu::Device, host_memory: Host::Pinned, paged: false,
            colour: 0x999933, marker: Diamond, hollow: false, host_alloc: false,
        }
        CublasXt = "cublasxt", workload::gemm::cublasxt::best_block,
        "NVIDIA's own tiling, at the best block size of a short search" {
            number: 11, complexity: 110, in_sweep: WhenNamed, needs: CublasXt, must_fit: No,
            transfer: EveryPass(None), gpu_memory: Gpu::Device, host_memory: Host::Pinned, paged: false,
            colour: 0x6b6b6b, marker: Spark, hollow: false, host_alloc: false,
        }
        CublasXtDefault = "cublasxt-default", workload::gemm::cublasxt::default_block,
        "NVIDIA's own tiling, at its default block size" {
            number: 12, complexity: 120, in_sweep: WhenNamed, needs: CublasXt, must_fit: No,
            transfer: EveryPass(Some(512)), gpu_memory: Gpu::Device, host_memory: Host::Pinned, paged: false,
            colour: 0x9a9a9a, marker: Square, hollow: true, host_alloc: false,
        }
        Spill = "spill", placement::spill::start,
        "one address range: device memory for what fits, pinned host memory for the rest" {
            number: 13, complexity: 75, in_sweep: AtCapacity, needs: HostVmm, must_fit: No,
            transfer: Once, gpu_memory: Gpu::Spill, host_memory: Host::Pinned, paged: false,
            colour: 0x004488, marker: Star, hollow: true, host_alloc: false,
        }
        Offload = "offload", placement::offload::start,
        "what fits stays on the GPU, and the excess is copied from pinned memory on each pass" {
            number: 14, complexity: 85, in_sweep: AtCapacity, needs: Nothing, must_fit: No,
            transfer: Once, gpu_memory: Gpu::Device, host_memory: Host::Pinned, paged: false,
            colour: 0x33bbee, marker: Right, hollow: false, host_alloc: false,
        }
        System = "system", placement::system::start,
        "plain malloc given to the kernel, which needs HMM or ATS" {
            number: 15, complexity: 55, in_sweep: WhenNamed, needs: SystemMemory, must_fit: No,
            transfer: OnceSlowly, gpu_memory: Gpu::System, host_memory: Host::None, paged: true,
            colour: 0xcc6677, marker: Up, hollow: true, host_alloc: false,
        }
        ManagedHost = "managed-host", placement::managed_host::start,
        "as managed, advised to stay on the host and be reached over the link" {
            number: 16, complexity: 72, in_sweep: WhenNamed, needs: ConcurrentManaged, must_fit: No,
            transfer: EveryPass(Some(128)), gpu_memory: Gpu::Managed, host_memory: Host::None, paged: true,
            colour: 0x997700, marker: Left, hollow: true, host_alloc: false,
        }
    } };
}

macro_rules! declare {
    ($($variant:ident = $name:literal $(| $alias:literal)*, $($start:ident)::+,
        $description:literal { $($property:ident: $value:expr,)+ })+) => {
        named_enum! {
            /// Where the data lives, and how it reaches the GPU.
            pub enum Strategy: "a strategy" {
                $(#[doc = $description] $variant = $name $(| $alias)*,)+
            }
        }

        impl Strategy {
            pub const fn description(self) -> &'static str {
                match self { $(Self::$variant => $description,)+ }
            }

            pub const fn properties(self) -> Properties {
                use {InSweep::*, Marker::*, MustFit::*, Needs::*, Transfer::*};
                use {GpuMemory as Gpu, HostMemoryKind as Host};
                match self { $(Self::$variant => Properties { $($property: $value,)+ },)+ }
            }
        }
    };
}

strategy_table!(declare);

impl Strategy {
    /// Whether it allocates managed memory.
    pub const fn is_managed(self) -> bool {
        matches!(self.properties().gpu_memory, GpuMemory::Managed)
    }

    pub const fn is_paged(self) -> bool {
        self.properties().paged
    }

    /// Whether data that fits crosses the link once, however often it is used.
    pub const fn stays_on_device(self) -> bool {
        !matches!(self.properties().transfer, Transfer::EveryPass(_))
    }

    /// Whether all its buffers must fit in device memory at once.
    pub const fn must_fit(self) -> bool {
        matches!(self.properties().must_fit, MustFit::Everything)
    }

    /// Whether past capacity it keeps what fits on the device, from one pass to the next.
    pub const fn moves_only_the_excess(self) -> bool {
        matches!(self.properties().must_fit, MustFit::No)
            && self.stays_on_device()
            && !self.is_paged()
    }

    /// Whether an allocator can give it, with no change to how the program launches its work.
    pub const fn is_allocation(self) -> bool {
        match self.properties().gpu_memory {
            GpuMemory::Device => self.must_fit(),
            _ => !(self.is_paged() && matches!(self.properties().transfer, Transfer::Once)),
        }
    }

    pub const fn is_only_for_batches(self) -> bool {
        matches!(self.properties().must_fit, MustFit::OneItem)
    }
}
