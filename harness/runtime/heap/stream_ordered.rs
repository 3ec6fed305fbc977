//! cuMemAllocAsync. The driver's pools serve what fits, and blocks of ours serve the rest.

use super::allocate::does_not_fit;
use super::{Heap, Memory, Storage};
use crate::cuda::{Driver, Error, NO_TIMING, Result};
use cudarc::driver::sys::CUstream;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

const NO_DESTRUCTOR_SYNC: u32 = 1;
const MOVE_REFERENCE: u32 = 1;

/// Blocks whose graphs are gone. The driver says so on a thread that may not call it.
static ORPHANS: Mutex<Vec<u64>> = Mutex::new(Vec::new());

#[derive(Debug, Default)]
pub(super) struct Cache {
    /// Freed blocks of ours, each with the event after its last use.
    freed: HashMap<u64, usize>,
    in_graphs: HashMap<u64, InGraph>,
}

/// Every replay uses a block that was allocated or freed in the capture, so it lasts as they do.
#[derive(Debug, Default)]
struct InGraph {
    graphs: usize,
    is_freed: bool,
}

impl Cache {
    pub fn forget(&mut self, address: u64, driver: &Driver) {
        if let Some(event) = self.freed.remove(&address) {
            // SAFETY: the event is ours, and waits that are already queued outlast it.
            let _ = unsafe { driver.cuEventDestroy_v2(event as _) };
        }
    }

    /// For a block whose context has ended, and its event with it.
    pub fn abandon(&mut self, address: u64) {
        self.freed.remove(&address);
        self.in_graphs.remove(&address);
    }
}

impl Heap {
    /// Whether the driver's pool should be asked first. Its blocks cannot move, so once the program
    /// is past capacity it serves only small ones.
    pub fn prefers_pool(&self, bytes: u64) -> bool {
        matches!(self.settings.memory, Memory::Spill | Memory::Device)
            && !(self.held.host > 0 && self.is_large(bytes))
    }

    /// Fails unless a pool may take `bytes`. A graph's node takes them later, when it is too late.
    pub fn admit_pooled(&self, bytes: u64, is_capturing: bool) -> Result<()> {
        let fits = if is_capturing && self.spills() {
            // Earlier nodes are in what is held, but in the free count only once they have run.
            bytes <= self.room().min(self.capacity().saturating_sub(self.held.device))
        } else {
            self.spare_capacity() >= bytes.into()
        };
        if fits { Ok(()) } else { Err(does_not_fit(bytes)) }
    }

    pub fn note_pooled(&mut self, address: u64, bytes: u64, is_capturing: bool) {
        self.enter(address, bytes, if is_capturing { Storage::Captured } else { Storage::Pooled });
    }

    /// Asks the policy, and then has `allocate` take the memory from a managed pool.
    pub fn allocate_from_managed_pool(
        &mut self,
        bytes: u64,
        allocate: impl FnOnce() -> Result<u64>,
    ) -> Result<u64> {
        self.admit_own_managed(bytes)?;
        Ok(self.enter(allocate()?, bytes, Storage::PooledManaged))
    }

    /// A freed block of about this size, which `stream` then waits for.
    ///
    /// # Safety
    /// The stream is live.
    pub unsafe fn reuse(&mut self, bytes: u64, stream: CUstream) -> Option<u64> {
        let size = |address| self.blocks.get(address).map_or(0, |block| block.bytes);
        let sizes = bytes..=bytes.saturating_add(bytes / 8);
        let freed = self.stream_ordered.freed.iter();
        let (&address, &event) =
            freed.filter(|(it, _)| sizes.contains(&size(it))).min_by_key(|(it, _)| size(it))?;
        // SAFETY: the event is ours, and the caller's promise.
        unsafe { self.driver.cuStreamWaitEvent(stream, event as _, 0) }.ok()?;
        self.stream_ordered.forget(address, self.driver);
        Some(address)
    }

    /// Frees a block of ours in stream order, which keeps it for `reuse`.
    ///
    /// # Safety
    /// The stream is live, and is not capturing.
    pub unsafe fn free_after(&mut self, address: u64, stream: CUstream) -> Result<()> {
        if self.free_in_graph(address) {
            return Ok(());
        }
        if self.stream_ordered.freed.contains_key(&address) {
            return Err(Error::Driver { call: "cuMemFreeAsync", code: 1 });
        }
        let (driver, mut event) = (self.driver, std::ptr::null_mut());
        // SAFETY: the pointer is to a live handle, and the caller's promise.
        let recorded = unsafe {
            driver.cuEventCreate(&mut event, NO_TIMING).and_then(|()| {
                (driver.cuEventRecord(event, stream))
                    .inspect_err(|_| _ = driver.cuEventDestroy_v2(event))
            })
        };
        match recorded {
            Ok(()) => _ = self.stream_ordered.freed.insert(address, event as usize),
            Err(_) => self.retire_at(address),
        }
        Ok(())
    }

    fn retire_at(&mut self, address: u64) {
        if let Some(block) = self.remove(address) {
            self.retire(address, block);
        }
    }

    /// Whether it holds a block that the program has freed.
    pub fn has_spare(&mut self) -> bool {
        self.reap_graphs();
        !(self.retired.is_empty() && self.stream_ordered.freed.is_empty())
    }

    pub fn retire_cached(&mut self) {
        for address in self.stream_ordered.freed.keys().copied().collect::<Vec<_>>() {
            self.retire_at(address);
        }
    }

    /// Retires the blocks that are kept for reuse, and trims the driver's pool.
    pub fn empty_caches(&mut self) {
        self.retire_cached();
        let (driver, mut pool) = (self.driver, std::ptr::null_mut());
        if self.device.has_pools {
            // SAFETY: the pool is the device's own, and trimming leaves live allocations alone.
            let _ = unsafe {
                (driver.cuDeviceGetDefaultMemPool(&mut pool, self.ordinal))
                    .and_then(|()| driver.cuMemPoolTrimTo(pool, 0))
            };
        }
    }

    pub fn cached_bytes(&self) -> u64 {
        self.stream_ordered
            .freed
            .keys()
            .filter_map(|it| self.blocks.get(it))
            .map(|it| it.bytes)
            .sum()
    }

    /// Keeps a block for as long as the graph that `stream` is capturing, or for ever if the driver
    /// will not say when that ends.
    ///
    /// # Safety
    /// The stream is live.
    pub unsafe fn keep_for_graph(&mut self, address: u64, stream: CUstream) {
        extern "C" fn orphan(address: usize) {
            ORPHANS.lock().unwrap_or_else(PoisonError::into_inner).push(address as u64);
        }
        self.stream_ordered.in_graphs.entry(address).or_default().graphs += 1;
        let (driver, none) = (self.driver, std::ptr::null_mut());
        let (mut status, mut id, mut graph, mut object) = (0, 0, 0, 0);
        // SAFETY: the pointers are to live values or optional, and the caller's promise.
        let _ = unsafe {
            (driver.cuStreamGetCaptureInfo_v2(stream, &mut status, &mut id, &mut graph, none, none))
                .and_then(|()| {
                    let data = address as usize;
                    driver.cuUserObjectCreate(&mut object, data, orphan, 1, NO_DESTRUCTOR_SYNC)
                })
                .and_then(|()| driver.cuGraphRetainUserObject(graph, object, 1, MOVE_REFERENCE))
        };
    }

    /// Marks a block as freed if a graph still has it, and gives whether one does.
    pub fn free_in_graph(&mut self, address: u64) -> bool {
        self.stream_ordered.in_graphs.get_mut(&address).map(|kept| kept.is_freed = true).is_some()
    }

    pub(super) fn reap_graphs(&mut self) {
        let kept = &mut self.stream_ordered.in_graphs;
        let mut orphans = ORPHANS.lock().unwrap_or_else(PoisonError::into_inner);
        orphans.retain(|address| kept.get_mut(address).map(|it| it.graphs -= 1).is_none());
        drop(orphans);
        for (address, kept) in kept.extract_if(|_, it| it.graphs == 0).collect::<Vec<_>>() {
            if kept.is_freed {
                self.retire_at(address);
            }
        }
    }
}
