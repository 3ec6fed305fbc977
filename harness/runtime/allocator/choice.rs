//! Choosing the kind of memory from the benchmark's results.

use super::{AllocError, Allocator, MemoryKind};
use oversub_advice::{Query, Recommendation, Results};
use oversub_model::{Dtype, GpuMemory, Shape, Strategy};

impl Allocator {
    /// Sets the kind to what `results` recommend for a GEMM on this GPU whose data is used `reuse`
    /// times, and returns the recommendation.
    ///
    /// It chooses among what this GPU, the share and the managed policy allow now. The strategies
    /// `device` and `pinned` both mean device memory, fed from plain memory or from a
    /// [`HostBuffer`](crate::cuda::HostBuffer); `zero-copy` means pinned memory.
    pub fn choose_automatically(
        &self,
        results: &Results,
        shape: Shape,
        dtype: Dtype,
        reuse: u64,
    ) -> Result<Recommendation, AllocError> {
        let (gpu, bytes) = (&self.0.gpu, shape.bytes(dtype));
        let (capacity, managed) = (self.capacity()?, self.pool().managed);
        let limit = self.pool().device.quota.unwrap_or(u64::MAX);
        let may_be_managed = bytes <= limit && gpu.admit_managed(bytes, managed).is_ok();
        let mut among = vec![Strategy::Device, Strategy::Pinned];
        among.extend(gpu.device.can_map_host.then_some(Strategy::ZeroCopy));
        among.extend(may_be_managed.then_some(Strategy::Managed));
        let capability = gpu.device.compute_capability;
        let query = Query::new(&gpu.device.name, shape)
            .dtype(dtype)
            .reuse(reuse)
            .cached(true)
            .free_bytes(capacity.min(limit))
            .memory_class(gpu.device.memory_class)
            .compute_capability(capability.0, capability.1)
            .among(&among);
        let answer = results.recommend(&query)?;
        self.set_kind(match answer.gpu_memory {
            GpuMemory::Mapped => MemoryKind::Pinned,
            GpuMemory::Managed => MemoryKind::Managed,
            _ => MemoryKind::Device,
        });
        Ok(answer)
    }
}
