//! What is tried, and in what order, when the program asks for memory or the driver runs short.

use crate::caches::{self, Cache};
use crate::process::{self, Gpu, Process};
use crate::status::{OUT_OF_MEMORY, Status};
use crate::{gate, messages};
use oversub_model::Bytes;
use oversub_runtime::cuda::{Error, Result};
use oversub_runtime::heap::{Heap, Memory};

/// The driver does not say how much it lacked, so room is made in steps that double.
const STEPS_OF_ROOM: u32 = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Mobility {
    /// It can come to the GPU later, so it is not worth a long wait for room.
    Movable,
    Fixed,
}

/// Gets `bytes` from `fitting` if room can be found, and else from `spilling`.
pub fn allocate(
    (process, gpu): (&'static Process, &Gpu),
    (bytes, mobility): (u64, Mobility),
    fitting: impl Fn(&mut Heap) -> Result<u64>,
    spilling: impl Fn(&mut Heap) -> Result<u64>,
) -> Result<u64> {
    gate::note_context(process);
    let attempt = |how: &dyn Fn(&mut Heap) -> Result<u64>| {
        gate::beside_captures(process, || how(&mut gpu.heap.lock()))
    };
    let is_short = |result: &Result<u64>| {
        result.as_ref().is_err_and(|it| it.is_out_of_memory() || matches!(it, Error::Refused(_)))
    };
    let mut result = attempt(&fitting);
    if is_short(&result) && release_spare(process, gpu, Thrift::KeepSmallCache) {
        result = attempt(&fitting);
    }
    if is_short(&result) && gpu.heap.lock().spills() {
        match caches::free_if_worthwhile(gpu, bytes) {
            Cache::FreedOnRefusal => return result,
            Cache::Freed => result = attempt(&fitting),
            Cache::Kept => {}
        }
        // New memory is about to be written, and scattered writes to the host take seconds a GiB.
        let may_wait = mobility == Mobility::Fixed || !gate::has_given_up();
        if is_short(&result) && may_wait && make_room(process, gpu, bytes) {
            result = attempt(&fitting);
        }
        if is_short(&result) {
            result = attempt(&spilling);
            if result.is_ok() && !gate::has_given_up() {
                make_room(process, gpu, 0);
            }
        }
    }
    if is_short(&result) {
        let cache = caches::free(bytes);
        if cache == Cache::FreedOnRefusal {
            return result;
        }
        if release_spare(process, gpu, Thrift::KeepNothing) || cache == Cache::Freed {
            result = attempt(&fitting);
            if is_short(&result) && gpu.heap.lock().spills() {
                result = attempt(&spilling);
            }
        }
    }
    messages::warn_if_past_capacity(gpu);
    result.map_err(|error| explain(process, gpu, bytes, error))
}

fn explain(process: &Process, gpu: &Gpu, bytes: u64, error: Error) -> Error {
    let (memory, wanted) = (gpu.heap.lock().settings.memory, Bytes(bytes));
    let spilling_error = gpu.heap.lock().vmm.as_ref().err().cloned();
    let why = match (&error, spilling_error) {
        (Error::Refused(why), _) => why.clone(),
        (_, Some(why)) if memory == Memory::Spill && error.is_out_of_memory() => {
            format!("nothing can spill: {why}")
        }
        (Error::Unsupported(why), _) if memory == Memory::Spill => {
            messages::explain_refusal(format_args!(
                "no room for {wanted}: nothing can spill: {why}"
            ));
            return Error::OutOfMemory { call: "cuMemCreate", bytes };
        }
        _ if error.is_out_of_memory() && matches!(memory, Memory::Spill | Memory::Mapped) => {
            format!("the host may take only {} more (--host-limit)", Bytes(process.host.room()))
        }
        _ => return error,
    };
    messages::explain_refusal(format_args!("no room for {wanted}: {why}"));
    error
}

#[derive(PartialEq)]
enum Thrift {
    KeepSmallCache,
    KeepNothing,
}

/// Gives back what the program has freed and we still hold. Gives whether there may be more room.
fn release_spare(process: &Process, gpu: &Gpu, thrift: Thrift) -> bool {
    if gate::is_any_capture_under_way() {
        return false;
    }
    let mut heap = gpu.heap.lock();
    // Host memory is slow to make, so a loop that frees and allocates should find its blocks again.
    let is_small = heap.has_spilled() && heap.cached_bytes() < heap.held().total() / 2;
    let empties = thrift == Thrift::KeepNothing || !is_small;
    if empties {
        heap.empty_caches();
    }
    drop(heap);
    release_retired(process, gpu).unwrap_or(false) || empties
}

/// For a program that asks its pool to give memory back.
pub fn trim(process: &Process, gpu: &Gpu) {
    gpu.heap.lock().retire_cached();
    let _ = release_retired(process, gpu);
}

/// Frees what the program has freed and we still hold, which a leak checker would lay at its door.
pub extern "C" fn release_at_exit() {
    let Some(process) = process::started() else { return };
    for gpu in process.gpus() {
        let has_spare = gpu.heap.try_lock().is_some_and(|mut heap| heap.has_spare());
        if has_spare && gate::at_rest(process, || ()).is_some() {
            trim(process, gpu);
        }
    }
}

/// Frees the retired blocks after a wait for the GPU, or keeps them. Gives whether there were any.
pub fn release_retired(process: &Process, gpu: &Gpu) -> Result<bool> {
    let mut heap = gpu.heap.lock();
    let users = heap.vmm.as_ref().map_or(vec![heap.ordinal], |vmm| vmm.users().to_vec());
    let retired = heap.take_retired();
    drop(heap);
    if retired.is_empty() {
        return Ok(false);
    }
    let waited = gate::wait_for(process, &users);
    let (mut heap, mut result) = (gpu.heap.lock(), waited.clone());
    for (address, block) in retired {
        match waited {
            // SAFETY: the program had freed it before the wait.
            Ok(()) => result = result.and(unsafe { heap.release(address, block) }),
            Err(_) => heap.retire(address, block),
        }
    }
    result.map(|()| true)
}

/// Moves pieces to the host until `bytes` and the headroom are free. Gives whether any moved.
fn make_room(process: &'static Process, gpu: &Gpu, bytes: u64) -> bool {
    let heap = gpu.heap.lock();
    let (shortfall, movable) = (heap.shortfall(bytes), heap.movable_bytes());
    // Small blocks use some of the headroom, and waiting for the GPU each time would be slow.
    let is_needed = bytes > 0 || !heap.has_room_for(0);
    drop(heap);
    is_needed && shortfall <= movable && evict(process, gpu, shortfall.max(1))
}

fn evict(process: &'static Process, gpu: &Gpu, bytes: u64) -> bool {
    // SAFETY: the GPUs are at rest.
    let moved = gate::at_rest(process, || unsafe { gpu.heap.lock().evict(bytes) });
    messages::warn_if_past_capacity(gpu);
    moved == Some(true)
}

/// Makes a call for which the driver may need memory of its own, and makes room until it has it.
#[inline]
pub fn making_room(call: impl Fn() -> Status) -> Status {
    match call() {
        OUT_OF_MEMORY => retry_with_room(&call),
        status => status,
    }
}

#[cold]
fn retry_with_room(call: &dyn Fn() -> Status) -> Status {
    let Some((process, gpu)) = process::current() else { return OUT_OF_MEMORY };
    for step in 0..STEPS_OF_ROOM {
        let heap = gpu.heap.lock();
        let (piece, _) = heap.workspace_limits();
        let can_help = heap.spills() && heap.movable_bytes() > 0;
        drop(heap);
        if !(can_help && evict(process, gpu, piece << step)) {
            break;
        }
        match call() {
            OUT_OF_MEMORY => {}
            status => return status,
        }
    }
    OUT_OF_MEMORY
}
