//! Allocating memory that the driver pages, which is always under the managed policy.

use super::{ATTACH_GLOBAL, Error, Gpu, Kind, Result};
use crate::host::HostMemory;
use cudarc::driver::sys::{CUdevice, CUdeviceptr};
use oversub_model::{ManagedLimit, ManagedPolicy, ManagedRoom};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) const NO_SYSTEM_MEMORY: &str = "kernels reach malloc memory only with HMM or ATS";

#[derive(Default)]
struct Account {
    live: u64,
    /// What would be free with no managed memory and none of the ledger's device memory.
    capacity: u64,
    free_when_allowed: u64,
}

/// One account a device for the whole process, so that no second owner gets a second allowance.
fn accounts() -> MutexGuard<'static, BTreeMap<CUdevice, Account>> {
    static ACCOUNTS: Mutex<BTreeMap<CUdevice, Account>> = Mutex::new(BTreeMap::new());
    ACCOUNTS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Account {
    /// What would be free with no managed memory.
    ///
    /// Its pages lower the free count as they reach the GPU, and nothing says how many have. Within
    /// what that could be, the last figure stands.
    fn room(&mut self, gpu: &Gpu) -> Result<u64> {
        let device = gpu.ledger.usage(&[Kind::Device]).held();
        let at_least = gpu.capacity()? + device;
        self.capacity = self.capacity.clamp(at_least, at_least.saturating_add(self.live));
        Ok(self.capacity - device)
    }
}

/// Whether the policy allows `bytes` on top of what the account holds.
fn admit(
    gpu: &Gpu,
    account: &mut Account,
    bytes: u64,
    limit: ManagedLimit,
    device_bytes: u64,
) -> Result<()> {
    if !gpu.device.has_managed {
        return Err(Error::Unsupported("this GPU has no managed memory"));
    }
    let (mut free, mut wanted) = (account.room(gpu)?, account.live.saturating_add(bytes));
    let allowed = account.free_when_allowed;
    free = if limit.policy() == ManagedPolicy::Over && gpu.device.memory_class.can_oversubscribe() {
        wanted = wanted.saturating_add(device_bytes);
        // With room for a workload's small buffers, which its size leaves out.
        (free + device_bytes).max(allowed + allowed / 64)
    } else {
        // Up to a ninth more than is free, nine tenths of which is still no more than is free.
        allowed.clamp(free, free + free / 9)
    };
    let room =
        ManagedRoom::new(limit, free, gpu.device.memory_class, || HostMemory::read().usable());
    limit.admit(wanted, room).map_err(Error::Refused)
}

pub(super) fn allocate(
    gpu: &Gpu,
    bytes: u64,
    limit: ManagedLimit,
    device_bytes: u64,
) -> Result<CUdeviceptr> {
    let mut accounts = accounts();
    let account = accounts.entry(gpu.context.cu_device()).or_default();
    admit(gpu, account, bytes, limit, device_bytes)?;
    let mut address = 0;
    // SAFETY: the pointer is to a live address.
    unsafe { gpu.driver.cuMemAllocManaged(&mut address, bytes as usize, ATTACH_GLOBAL) }
        .map_err(|error| error.allocating(bytes))?;
    account.live += bytes;
    Ok(address)
}

/// # Safety
/// `address` and `bytes` are of a live result of `allocate` that nothing is using.
pub(super) unsafe fn free(gpu: &Gpu, address: CUdeviceptr, bytes: u64) -> Result<()> {
    let mut accounts = accounts();
    // SAFETY: the caller's promise.
    unsafe { gpu.driver.cuMemFree_v2(address) }?;
    accounts.entry(gpu.context.cu_device()).or_default().live -= bytes;
    Ok(())
}

/// Counts malloc memory that kernels are given as managed memory, since the driver pages both.
pub(super) fn enter_system(gpu: &Gpu, bytes: u64, limit: ManagedLimit) -> Result<()> {
    if !gpu.device.has_system_memory() {
        return Err(Error::Unsupported(NO_SYSTEM_MEMORY));
    }
    let mut accounts = accounts();
    let account = accounts.entry(gpu.context.cu_device()).or_default();
    admit(gpu, account, bytes, limit, 0)?;
    account.live += bytes;
    Ok(())
}

pub(super) fn leave_system(gpu: &Gpu, bytes: u64) {
    accounts().entry(gpu.context.cu_device()).or_default().live -= bytes;
}

impl Gpu {
    /// Whether the policy would now allow `bytes` of managed memory beside all that is held.
    pub(crate) fn admit_managed(&self, bytes: u64, limit: ManagedLimit) -> Result<()> {
        admit(self, accounts().entry(self.context.cu_device()).or_default(), bytes, limit, 0)
    }

    /// Says what was free when the next allocations were allowed, so that a later round of the same
    /// case is not refused because the count has moved a little.
    pub fn judge_managed_by(&self, free: u64) {
        accounts().entry(self.context.cu_device()).or_default().free_when_allowed = free;
    }
}
