//! Contexts ending, peers, and the calls for which the driver needs memory of its own.

use crate::process::{self, Process};
use crate::status::{SUCCESS, Status, status};
use crate::{gate, kernels, memory};

entry!([cuCtxDestroy, cuCtxDestroy_v2](context: usize) |real| ending(real, |_| vec![context]));
entry!([cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2](device: i32) |real| {
    let primary = process::process().and_then(|process| primary_context(process, device));
    ending(real, |process| Vec::from_iter(primary.filter(|_| !is_active(process, device))))
});
entry!([cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2](device: i32) |real| {
    let primary = process::process().and_then(|process| primary_context(process, device));
    ending(real, |_| Vec::from_iter(primary))
});

fn is_active(process: &Process, device: i32) -> bool {
    let (mut flags, mut is_active) = (0, 1);
    // SAFETY: both pointers are to live integers.
    let _ =
        unsafe { process.driver.cuDevicePrimaryCtxGetState(device, &mut flags, &mut is_active) };
    is_active != 0
}

/// `None` unless it exists already.
pub fn primary_context(process: &Process, device: i32) -> Option<usize> {
    let (driver, mut context) = (&process.driver, std::ptr::null_mut());
    is_active(process, device).then_some(())?;
    // SAFETY: the pointer is to a live handle, and the release matches the retain.
    unsafe {
        driver.cuDevicePrimaryCtxRetain(&mut context, device).ok()?;
        let _ = driver.cuDevicePrimaryCtxRelease_v2(device);
    }
    Some(context as usize)
}

/// A context takes its memory with it, and must take ours too.
fn ending(real: impl Fn() -> Status, ended: impl Fn(&Process) -> Vec<usize>) -> Status {
    let Some(process) = process::process() else { return real() };
    let pass = gate::Pass::take(process);
    let status = real();
    let ended = if status == SUCCESS { ended(process) } else { Vec::new() };
    ended.iter().for_each(|&context| gate::forget_context(context));
    drop(pass);
    for context in ended {
        kernels::forget_all();
        for gpu in process.gpus() {
            gpu.workspace.lock().end_context(context, gpu);
            gpu.watcher.lock().end_context(context);
            // SAFETY: the context has ended.
            unsafe { gpu.heap.lock().end_context(context) };
        }
    }
    status
}

entry!([cuCtxEnablePeerAccess](owner: usize, flags: u32) |real| {
    let enabled = real();
    let Some(process) = process::process().filter(|_| enabled == SUCCESS) else { return enabled };
    let grant = |peer| process.in_context(owner, || Some(process.current()?.heap.lock().add_peer(peer)));
    process.current_ordinal().and_then(grant).flatten().map_or(SUCCESS, status)
});

entry!([cuModuleUnload, cuLibraryUnload](module: usize) |real| {
    process::process().inspect(|_| kernels::forget_all());
    real()
});

opaque_entries! {
    |real| memory::making_room(real);
    [cuModuleLoad, cuModuleLoadData, cuModuleLoadFatBinary, cuLibraryGetModule](a, b);
    [cuModuleLoadDataEx](a, b, c, d, e);
    [cuLibraryLoadData, cuLibraryLoadFromFile](a, b, c, d, e, f, g, h);
    [cuModuleGetFunction, cuLibraryGetKernel, cuFuncGetAttribute, cuFuncSetAttribute](a, b, c);
    [cuModuleGetGlobal_v2, cuLibraryGetGlobal, cuKernelGetAttribute, cuKernelSetAttribute](a, b, c, d);
    [cuFuncLoad](a);
    [cuKernelGetFunction, cuCtxSetLimit, cuStreamCreate, cuEventCreate](a, b);
    [cuStreamCreateWithPriority, cuMipmappedArrayCreate](a, b, c);
    [cuArrayCreate_v2, cuArray3DCreate_v2, cuGraphUpload, cuGraphUpload_ptsz](a, b);
}
