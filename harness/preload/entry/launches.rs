//! Kernels, graphs, and the program's waits for them.

use crate::kernels::Kernel;
use crate::memory::making_room;
use crate::process::{self, Gpu, Process};
use crate::status::{SUCCESS, Status};
use crate::watcher::{operands_among, queue, waiting};
use crate::{gate, graphs};
use oversub_runtime::residency::Launch;
use std::ffi::c_void;

type Arguments = *mut *mut c_void;

/// The start of CUlaunchConfig.
#[repr(C)]
#[derive(Clone, Copy)]
struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: usize,
}

entry!([cuLaunchKernel, cuLaunchKernel_ptsz](
    function: usize, x: u32, y: u32, z: u32, i: u32, j: u32, k: u32, shared_bytes: u32,
    stream: usize, arguments: Arguments, extra: *const usize
) |real, on| {
    let config = Config { grid: [x, y, z], block: [i, j, k], shared_bytes, stream: on(stream) };
    launch(config, function, arguments, extra, real)
});

entry!([cuLaunchCooperativeKernel, cuLaunchCooperativeKernel_ptsz](
    function: usize, x: u32, y: u32, z: u32, i: u32, j: u32, k: u32, shared_bytes: u32,
    stream: usize, arguments: Arguments
) |real, on| {
    let config = Config { grid: [x, y, z], block: [i, j, k], shared_bytes, stream: on(stream) };
    launch(config, function, arguments, std::ptr::null(), real)
});

entry!([cuLaunchKernelEx, cuLaunchKernelEx_ptsz](
    config: *const Config, function: usize, arguments: Arguments, extra: *const usize
) |real, on| {
    let Some(&config) = config.as_ref() else { return real() };
    launch(Config { stream: on(config.stream), ..config }, function, arguments, extra, real)
});

/// # Safety
/// The arguments are those of `real`, which is the driver's own launch.
unsafe fn launch(
    config: Config,
    function: usize,
    arguments: Arguments,
    extra: *const usize,
    real: impl Fn() -> Status,
) -> Status {
    let describe = |process: &Process, gpu: &Gpu| {
        let kernel = Kernel::of(&process.driver, function);
        // SAFETY: the caller's promise.
        let words = unsafe { kernel.words(arguments, extra) };
        Launch {
            function: function as u64,
            grid: config.grid.into_iter().map(u64::from).fold(1, u64::wrapping_mul),
            is_tiled: kernel.is_tiled(config.shared_bytes),
            operands: operands_among(&gpu.heap.lock(), words),
            ..Launch::default()
        }
    };
    queue(config.stream, describe, real)
}

entry!([cuGraphLaunch, cuGraphLaunch_ptsz](graph: usize, stream: usize) |real, on| {
    let function = graph as u64;
    queue(on(stream), |_, _| Launch { function, operands: graphs::operands(graph), ..Launch::default() }, real)
});

entry!([cuCtxSynchronize]() | real | waiting(real));
entry!([cuCtxSynchronize_v2, cuEventSynchronize, cuStreamSynchronize, cuStreamSynchronize_ptsz](
    handle: usize
) |real| waiting(real));

entry!([cuStreamBeginCapture, cuStreamBeginCapture_ptsz](stream: usize) |real| begin_capture(real));
entry!([cuStreamBeginCapture_v2, cuStreamBeginCapture_v2_ptsz](stream: usize, mode: i32)
    |real| begin_capture(real));
entry!([cuStreamBeginCaptureToGraph, cuStreamBeginCaptureToGraph_ptsz](
    stream: usize, graph: usize, dependencies: usize, data: usize, count: usize, mode: i32
) |real| begin_capture(real));

fn begin_capture(real: impl Fn() -> Status) -> Status {
    let Some(process) = process::process() else { return real() };
    graphs::begin();
    gate::begin_capture(process, real)
}

entry!([cuStreamEndCapture, cuStreamEndCapture_ptsz](stream: usize, graph: *mut usize) |real, on| {
    let Some(process) = process::process() else { return real() };
    let was_capturing = gate::is_capturing(process, on(stream));
    let status = real();
    // An error may have ended the capture, or may have left it open.
    if was_capturing && !gate::is_capturing(process, on(stream)) {
        graphs::end(graph.as_ref().copied().filter(|_| status == SUCCESS));
        gate::end_capture();
    }
    status
});

entry!([cuGraphInstantiateWithFlags, cuGraphInstantiateWithParams, cuGraphInstantiateWithParams_ptsz](
    out: *mut usize, graph: usize, options: usize
) |real| instantiated(making_room(real), || *out, graph));
entry!([cuGraphInstantiate, cuGraphInstantiate_v2](
    out: *mut usize, graph: usize, bad_node: usize, log: usize, log_bytes: usize
) |real| instantiated(making_room(real), || *out, graph));

fn instantiated(status: Status, executable: impl Fn() -> usize, graph: usize) -> Status {
    process::process()
        .filter(|_| status == SUCCESS)
        .inspect(|_| graphs::instantiate(executable(), graph));
    status
}

entry!([cuGraphDestroy, cuGraphExecDestroy](graph: usize) |real| {
    process::process().inspect(|_| graphs::destroy(graph));
    real()
});
