//! What can be ruled out before anything is allocated.

use super::{Description, Readiness, Request};
use crate::measure::no_ballast;
use crate::workload::check_bytes;
use oversub_model::{Case, GpuMemory, ManagedLimit, ManagedRoom, MemoryClass, Status};
use oversub_runtime::cuda::Device;
use oversub_runtime::host::HostMemory;
use oversub_runtime::support::unsupported;

pub(super) const SHARED_GPU: &str =
    "another process is using the GPU, and managed memory past capacity could hang its work";

pub(crate) struct Gate {
    pub device: Device,
    pub managed: ManagedLimit,
    /// The user's bound on host memory.
    pub host_allowed: Option<u64>,
    /// Whether the GPU looked shared at the start, for when NVML cannot say.
    was_shared: bool,
}

impl Gate {
    pub fn new(gpu: &Description, managed: ManagedLimit, host_allowed: Option<u64>) -> Self {
        Self { device: gpu.device.clone(), managed, host_allowed, was_shared: gpu.is_shared() }
    }

    /// The policy, held within capacity while another process computes on the GPU.
    fn managed_now(&self, now: Readiness) -> ManagedLimit {
        let is_shared = now.shared.unwrap_or(self.was_shared);
        if is_shared { self.managed.within_capacity() } else { self.managed }
    }

    /// Why `case` may not run, if it may not.
    pub fn objection(&self, case: Case, now: Readiness) -> Option<(Status, String)> {
        if let Some(reason) = unsupported(&self.device, case.strategy, case.dtype) {
            return Some((Status::Unsupported, reason.to_owned()));
        }
        if let Some(reason) = case.capacity.and(no_ballast(&self.device)) {
            return Some((Status::Refused, reason.to_owned()));
        }
        let (class, host) = (self.device.memory_class, self.host(now));
        let room = ManagedRoom::new(self.managed, now.free, class, || host.usable());
        let refusal = |limit: ManagedLimit| {
            limit.admit(case.bytes(), room).err().filter(|_| case.strategy.is_paged())
        };
        // On an integrated GPU, device memory is the host's too, and tiles take what they can.
        let is_copied = case.strategy.properties().gpu_memory == GpuMemory::Device;
        let copies = if class == MemoryClass::Integrated && is_copied { 2 } else { 1 };
        let spills = case.strategy.properties().gpu_memory == GpuMemory::Spill;
        let spilled = if spills { case.bytes().saturating_sub(now.free) } else { 0 };
        let on_host = [case.bytes().saturating_mul(copies), spilled, check_bytes(case)];
        let on_host = on_host.into_iter().fold(0, u64::saturating_add);
        let (by_policy, by_host) = (refusal(self.managed), host.shortage(on_host));
        let reason = match by_policy {
            // That policy's own limit follows the host's, which says more of its cause.
            Some(_) if room.spill.is_some() => by_host.or(by_policy),
            Some(_) => by_policy,
            None => refusal(self.managed_now(now)).map(|_| SHARED_GPU.to_owned()).or(by_host),
        };
        Some((Status::Refused, reason?))
    }

    /// The search for the largest allocations that are allowed now.
    pub fn limits(&self, now: Readiness) -> Request {
        Request::Limits(self.host(now), self.managed_now(now).policy())
    }

    pub fn host(&self, now: Readiness) -> HostMemory {
        HostMemory { allowed: self.host_allowed, ..now.host }
    }
}
