//! The program's own virtual memory management.

use super::allocation::{is_managed_off, refuse_managed};
use super::contexts::primary_context;
use crate::memory::{self, Mobility};
use crate::status::{INVALID_VALUE, SUCCESS, Status, deliver, status};
use crate::{caches, process};
use oversub_runtime::cuda::{AllocationProperties, ON_DEVICE, PINNED, READ_WRITE, Side};
use oversub_runtime::heap::{Heap, Memory, current_context};
use parking_lot::MutexGuard;

const MANAGED: i32 = 2;

entry!([cuMemCreate](out: *mut u64, bytes: u64, wanted: *const AllocationProperties, flags: u64) |real| {
    let Some(&wanted) = wanted.as_ref().filter(|_| !out.is_null()) else { return real() };
    if wanted.kind == MANAGED && is_managed_off() {
        return refuse_managed();
    }
    let is_usual = wanted.kind == PINNED && wanted.location.kind == ON_DEVICE && flags == 0;
    let is_here = |process: &process::Process| process.current_ordinal() == Some(wanted.location.id);
    // It needs no context, and the heap does.
    if let Some(process) = process::process().filter(|it| is_usual && !is_here(it))
        && let Some(context) = primary_context(process, wanted.location.id)
        && context != current_context(&process.driver)
    {
        let create = || cuMemCreate(out, bytes, &wanted, flags);
        return process.in_context(context, create).unwrap_or_else(real);
    }
    let Some(on) = process::current().filter(|(process, _)| is_usual && is_here(process)) else {
        return real();
    };
    let allocated = if on.1.heap.lock().can_stand_in(bytes, &wanted) {
        let fitting = |heap: &mut Heap| heap.create_pieces(bytes, wanted);
        memory::allocate(on, (bytes, Mobility::Movable), fitting, |heap| heap.create_spilled(bytes, wanted))
    } else {
        let side = if process::settings().memory == Memory::Mapped { Side::Host } else { Side::Device };
        let create = |side| move |heap: &mut Heap| heap.create(side, bytes, wanted);
        memory::allocate(on, (bytes, Mobility::Fixed), create(side), create(Side::Host))
    };
    deliver(out, allocated)
});

/// The heap that gave out `handle`, if it is one of ours.
fn heap_of(handle: u64) -> Option<MutexGuard<'static, Heap>> {
    process::process()?.gpus().map(|gpu| gpu.heap.lock()).find(|heap| heap.owns_handle(handle))
}

entry!([cuMemRelease](handle: u64) |real| match heap_of(handle) {
    Some(mut heap) => status(heap.release_created(handle)),
    None => noting(real, |heap| heap.note_released(handle)),
});

entry!([cuMemMap](address: u64, bytes: u64, offset: u64, handle: u64, flags: u64) |real| {
    caches::end_retry();
    match heap_of(handle) {
        Some(_) if offset != 0 || flags != 0 => INVALID_VALUE,
        Some(mut heap) => status(heap.map_created(handle, address, bytes)),
        None => noting(real, |heap| heap.note_mapped(address, handle)),
    }
});

entry!([cuMemUnmap](address: u64, bytes: u64) |real| {
    noting(real, |heap| heap.note_unmapped(address, bytes))
});

entry!([cuMemSetAccess](address: u64, bytes: u64, access: *const [i32; 3], count: usize) |real| {
    noting(real, |heap| {
        let is_usual = count == 1 && *access == [ON_DEVICE, heap.ordinal, READ_WRITE];
        heap.note_access(address, bytes, is_usual);
    })
});

entry!([cuMemRetainAllocationHandle](out: *mut u64, address: u64) |real| {
    let Some(process) = process::process().filter(|_| !out.is_null()) else { return real() };
    // NCCL and MPI ask this to tell the two kinds apart, and the program took a block for cuMemAlloc's.
    if process.with_block(address, |_, _, _, _| Some(())).is_some() {
        return INVALID_VALUE;
    }
    match process.gpus().find_map(|gpu| gpu.heap.lock().retain_created(address)) {
        Some(handle) => deliver(out, Ok(handle)),
        None => noting(real, |heap| _ = heap.note_retained(*out)),
    }
});

entry!([cuMemGetAllocationPropertiesFromHandle](out: *mut AllocationProperties, handle: u64) |real| {
    let wanted = heap_of(handle).filter(|_| !out.is_null()).and_then(|heap| heap.properties_of(handle));
    wanted.map_or_else(real, |wanted| deliver(out, Ok(wanted)))
});

/// Calls that take a handle, and after which its memory may not move.
macro_rules! shares_handle {
    ($($name:ident($($before:ident),+; $handle:ident; $($after:ident),+);)+) => {$(
        entry!([$name]($($before: usize,)+ $handle: u64, $($after: usize),+) |real| {
            let shared = heap_of($handle).map(|mut heap| heap.share_handle($handle));
            match shared {
                Some(Ok(own)) => $name($($before,)+ own, $($after),+),
                Some(Err(error)) => status(Err(error)),
                None => real(),
            }
        });
    )+};
}

shares_handle! {
    cuMemExportToShareableHandle(out; handle; kind, flags);
    cuMulticastBindMem(group, group_offset; handle; offset, bytes, flags);
    cuMulticastBindMem_v2(group, device, group_offset; handle; offset, bytes, flags);
}

/// The heaps are held across the call, since the driver may give the same handle out again at once.
fn noting(real: impl Fn() -> Status, note: impl Fn(&mut Heap)) -> Status {
    let gpus = process::process().into_iter().flat_map(|process| process.gpus());
    let mut heaps: Vec<_> = gpus.map(|gpu| gpu.heap.lock()).collect();
    let status = real();
    if status == SUCCESS {
        heaps.iter_mut().for_each(|heap| note(heap));
    }
    status
}
