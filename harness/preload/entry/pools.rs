//! Stream-ordered allocation.

use super::allocation::{is_managed_off, owner, refuse_managed};
use crate::memory::{self, Mobility};
use crate::status::{SUCCESS, Status, deliver, result, status};
use crate::{caches, gate, messages, process};
use oversub_runtime::cuda::{Location, ON_DEVICE};
use oversub_runtime::heap::{Heap, Memory};
use parking_lot::Mutex;
use std::collections::BTreeMap;

const MANAGED: i32 = 2;

/// The start of CUmemPoolProps.
#[repr(C)]
struct PoolProperties {
    kind: i32,
    exported_as: i32,
    location: Location,
}

/// Pools of which we know more than that they hold device memory.
static POOLS: Mutex<BTreeMap<usize, Pool>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, PartialEq)]
enum Pool {
    Device,
    /// Its blocks may be exported, which ours cannot stand in for.
    Shared,
    Host,
    Managed,
}

impl Pool {
    fn of(kind: i32, location: Location, exported_as: i32) -> Self {
        match () {
            _ if kind == MANAGED => Self::Managed,
            _ if location.kind != ON_DEVICE => Self::Host,
            _ if exported_as != 0 => Self::Shared,
            _ => Self::Device,
        }
    }
}

entry!([cuMemPoolCreate](out: *mut usize, properties: *const PoolProperties) |real| {
    let Some(it) = properties.as_ref() else { return real() };
    note_pool(Pool::of(it.kind, it.location, it.exported_as), || *out, real)
});

entry!([cuMemGetDefaultMemPool, cuMemGetMemPool](out: *mut usize, location: *const Location, kind: i32) |real| {
    let location = location.as_ref().copied().unwrap_or_default();
    note_pool(Pool::of(kind, location, 0), || *out, real)
});

entry!([cuMemSetMemPool](location: *const Location, kind: i32, pool: usize) |real| {
    if kind == MANAGED && is_managed_off() { refuse_managed() } else { real() }
});

entry!([cuMemPoolDestroy](pool: usize) |real| {
    process::process().map(|_| POOLS.lock().remove(&pool));
    real()
});

entry!([cuMemPoolTrimTo](pool: usize, keep: usize) |real| {
    process::current().inspect(|(process, gpu)| memory::trim(process, gpu));
    real()
});

fn note_pool(pool: Pool, handle: impl Fn() -> usize, real: impl Fn() -> Status) -> Status {
    if pool == Pool::Managed && is_managed_off() {
        return refuse_managed();
    }
    let status = real();
    if status == SUCCESS && pool != Pool::Device {
        POOLS.lock().insert(handle(), pool);
    }
    status
}

entry!([cuMemAllocAsync, cuMemAllocAsync_ptsz](out: *mut u64, bytes: u64, stream: usize)
    |real, on| allocate(out, bytes, None, on(stream), real));
entry!([cuMemAllocFromPoolAsync, cuMemAllocFromPoolAsync_ptsz](
    out: *mut u64, bytes: u64, pool: usize, stream: usize
) |real, on| allocate(out, bytes, Some(pool), on(stream), real));

/// # Safety
/// The arguments are those of `real`, which is the driver's own allocation.
unsafe fn allocate(
    out: *mut u64,
    bytes: u64,
    pool: Option<usize>,
    stream: usize,
    real: impl Fn() -> Status,
) -> Status {
    let Some(on @ (process, gpu)) = process::current().filter(|_| bytes > 0 && !out.is_null())
    else {
        return real();
    };
    let pool = pool.and_then(|pool| POOLS.lock().get(&pool).copied()).unwrap_or(Pool::Device);
    let is_capturing = gate::is_capturing(process, stream);
    // SAFETY: the driver has just written the address.
    let from_pool = || result("cuMemAllocAsync", real()).map(|()| unsafe { *out });
    let pooled = |heap: &mut Heap| {
        heap.admit_pooled(bytes, is_capturing)?;
        from_pool().inspect(|&address| heap.note_pooled(address, bytes, is_capturing))
    };
    let keep = |heap: &mut Heap, address| {
        if is_capturing {
            // SAFETY: the stream is the program's own.
            unsafe { heap.keep_for_graph(address, stream as _) };
        }
        address
    };
    let fitting = |heap: &mut Heap| {
        // SAFETY: as above.
        let reused = (!is_capturing).then(|| unsafe { heap.reuse(bytes, stream as _) }).flatten();
        match reused {
            Some(address) => Ok(address),
            None if heap.prefers_pool(bytes) => pooled(heap),
            None => heap.allocate(bytes).map(|address| keep(heap, address)),
        }
    };
    let spilling = |heap: &mut Heap| heap.spill(bytes).map(|address| keep(heap, address));
    let is_large = gpu.heap.lock().is_large(bytes);
    let mobility = if is_large { Mobility::Movable } else { Mobility::Fixed };
    let allocated = match pool {
        Pool::Device => memory::allocate(on, (bytes, mobility), fitting, spilling),
        Pool::Shared if process::settings().memory != Memory::Mapped => {
            memory::allocate(on, (bytes, Mobility::Fixed), pooled, pooled)
        }
        Pool::Shared | Pool::Host => from_pool(),
        Pool::Managed => {
            let allocated = gpu.heap.lock().allocate_from_managed_pool(bytes, from_pool);
            messages::warn_if_past_capacity(gpu);
            allocated.inspect_err(messages::explain_policy)
        }
    };
    // SAFETY: the caller's promise.
    unsafe { deliver(out, allocated.inspect(|_| caches::end_retry())) }
}

entry!([cuMemFreeAsync, cuMemFreeAsync_ptsz](address: u64, stream: usize) |real, on| {
    let Some((process, gpu)) = owner(address) else { return real() };
    let (stream, mut heap) = (on(stream), gpu.heap.lock());
    let Some((_, block)) = heap.find(address) else { return real() };
    if block.is_the_drivers() {
        heap.forget(address);
        return real();
    }
    if gate::is_capturing(process, stream) {
        heap.keep_for_graph(address, stream as _);
        heap.free_in_graph(address);
        return SUCCESS;
    }
    status(gate::beside_captures(process, || heap.free_after(address, stream as _)))
});
