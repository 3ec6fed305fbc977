use crate::named::named_enum;

named_enum! {
    /// Where the matrices live, and how they reach the GPU.
    pub enum Strategy: "a strategy" {
        /// Pageable host memory, copied to `cuMemAlloc` (cudaMalloc) memory.
        Device = "device" | "cudaMalloc",
        /// `cuMemHostAlloc` memory, copied asynchronously to device memory.
        Pinned = "pinned",
        /// Huge pages pinned with `cuMemHostRegister`, copied asynchronously.
        Registered = "registered",
        /// As `Pinned`, with device memory from `cuMemAllocAsync`.
        Pool = "pool",
        /// Mapped pinned memory that the kernel reads over the link.
        ZeroCopy = "zero-copy",
        /// `cuMemAllocManaged` memory, moved by page faults.
        Managed = "managed",
        /// Managed memory, prefetched in and back.
        ManagedPrefetch = "managed-prefetch",
        /// Managed memory with A and B marked read-mostly.
        ManagedAdvise = "managed-advise",
        /// Pinned memory, streamed through device tiles while they are multiplied.
        Streamed = "streamed",
        /// Managed memory, prefetched tile by tile.
        ManagedTiled = "managed-tiled",
        /// Pinned memory, with whole matrices cached on the device.
        Evict = "evict",
        /// NVIDIA's cuBLASXt at the best block size of a short search.
        CublasXt = "cublasxt",
        /// NVIDIA's cuBLASXt at its default block size.
        CublasXtDefault = "cublasxt-default",
    }
}

impl Strategy {
    /// Whether it allocates managed memory.
    pub const fn is_managed(self) -> bool {
        matches!(
            self,
            Self::Managed | Self::ManagedPrefetch | Self::ManagedAdvise | Self::ManagedTiled
        )
    }

    /// Whether data that fits crosses the link once, however often it is used.
    pub(crate) const fn stays_on_device(self) -> bool {
        !matches!(self, Self::ZeroCopy | Self::Streamed | Self::CublasXt | Self::CublasXtDefault)
    }

    /// Whether all its matrices must fit in device memory at once.
    pub(crate) const fn must_fit(self) -> bool {
        matches!(self, Self::Device | Self::Pinned | Self::Registered | Self::Pool)
    }
}
