//! Copies, memsets, and every other call that queues work on memory.

use crate::gate::Pass;
use crate::memory::making_room;
use crate::process::{self, Gpu};
use crate::status::{Status, status};
use crate::watcher::{operand, queue};
use oversub_runtime::residency::{Extent, Launch};

/// Work that touches `bytes` at each of `addresses` once.
fn touching(addresses: &[u64], bytes: u64, stream: usize, real: impl Fn() -> Status) -> Status {
    let describe = |_, gpu: &Gpu| {
        let heap = gpu.heap.lock();
        let operands =
            addresses.iter().filter_map(|&it| operand(&heap, 0, it, bytes, Extent::Once));
        Launch { operands: operands.collect(), ..Launch::default() }
    };
    queue(stream, describe, real)
}

/// Between GPUs with no peer access, only a peer copy reaches memory from cuMemCreate.
fn copy(to: u64, from: u64, bytes: u64, stream: usize, real: impl Fn() -> Status) -> Status {
    let several = process::process().filter(|process| process.gpus().nth(1).is_some());
    let across = several.and_then(|process| {
        let [to, from] = [to, from].map(|address| {
            process.with_block(address, |_, heap, _, block| {
                Some((heap.ordinal, block.context, block.range().is_some()))
            })
        });
        let ((to_gpu, to, is_ours), (from_gpu, from, is_also_ours)) = to.zip(from)?;
        (to_gpu != from_gpu && (is_ours || is_also_ours)).then_some((process, to, from))
    });
    touching(&[to, from], bytes, stream, || match across {
        // SAFETY: the addresses and the stream are the program's, with the contexts that own them.
        Some((process, to_context, from_context)) => status(unsafe {
            let (to_context, from_context) = (to_context as _, from_context as _);
            process.driver.cuMemcpyPeerAsync(
                to,
                to_context,
                from,
                from_context,
                bytes as usize,
                stream as _,
            )
        }),
        None => real(),
    })
}

entry!([cuMemcpy, cuMemcpy_ptds, cuMemcpyDtoD_v2, cuMemcpyDtoD_v2_ptds](to: u64, from: u64, bytes: u64)
    |real, on| copy(to, from, bytes, on(0), real));
entry!([cuMemcpyAsync, cuMemcpyAsync_ptsz, cuMemcpyDtoDAsync_v2, cuMemcpyDtoDAsync_v2_ptsz](
    to: u64, from: u64, bytes: u64, stream: usize
) |real, on| copy(to, from, bytes, on(stream), real));

entry!([cuMemcpyHtoD_v2, cuMemcpyHtoD_v2_ptds, cuMemcpyDtoH_v2, cuMemcpyDtoH_v2_ptds](
    to: u64, from: u64, bytes: u64
) |real, on| touching(&[to, from], bytes, on(0), real));
entry!([cuMemcpyHtoDAsync_v2, cuMemcpyHtoDAsync_v2_ptsz, cuMemcpyDtoHAsync_v2, cuMemcpyDtoHAsync_v2_ptsz](
    to: u64, from: u64, bytes: u64, stream: usize
) |real, on| touching(&[to, from], bytes, on(stream), real));

macro_rules! memsets {
    ($($element:literal: [$($blocking:ident),+] [$($queued:ident),+];)+) => {$(
        entry!([$($blocking),+](to: u64, value: u32, count: u64)
            |real, on| touching(&[to], count.saturating_mul($element), on(0), real));
        entry!([$($queued),+](to: u64, value: u32, count: u64, stream: usize)
            |real, on| touching(&[to], count.saturating_mul($element), on(stream), real));
    )+};
}

memsets! {
    1: [cuMemsetD8_v2, cuMemsetD8_v2_ptds] [cuMemsetD8Async, cuMemsetD8Async_ptsz];
    2: [cuMemsetD16_v2, cuMemsetD16_v2_ptds] [cuMemsetD16Async, cuMemsetD16Async_ptsz];
    4: [cuMemsetD32_v2, cuMemsetD32_v2_ptds] [cuMemsetD32Async, cuMemsetD32Async_ptsz];
}

// Calls that only pass the gate.
opaque_entries! {
    |real| {
        let _pass = process::process().map(Pass::take);
        making_room(real)
    };
    [
        cuMemcpy2D_v2, cuMemcpy2D_v2_ptds, cuMemcpy2DUnaligned_v2, cuMemcpy2DUnaligned_v2_ptds,
        cuMemcpy3D_v2, cuMemcpy3D_v2_ptds, cuMemcpy3DPeer, cuMemcpy3DPeer_ptds, cuLaunch
    ](a);
    [
        cuMemcpy2DAsync_v2, cuMemcpy2DAsync_v2_ptsz, cuMemcpy3DAsync_v2, cuMemcpy3DAsync_v2_ptsz,
        cuMemcpy3DPeerAsync, cuMemcpy3DPeerAsync_ptsz
    ](a, b);
    [cuLaunchGrid, cuLaunchCooperativeKernelMultiDevice](a, b, c);
    [
        cuMemcpyDtoA_v2, cuMemcpyDtoA_v2_ptds, cuMemcpyAtoD_v2, cuMemcpyAtoD_v2_ptds,
        cuMemcpy3DBatchAsync_v2, cuMemcpy3DBatchAsync_v2_ptsz, cuLaunchGridAsync,
        cuStreamWaitValue32, cuStreamWaitValue32_ptsz, cuStreamWaitValue32_v2, cuStreamWaitValue32_v2_ptsz,
        cuStreamWaitValue64, cuStreamWaitValue64_ptsz, cuStreamWaitValue64_v2, cuStreamWaitValue64_v2_ptsz,
        cuStreamWriteValue32, cuStreamWriteValue32_ptsz, cuStreamWriteValue32_v2, cuStreamWriteValue32_v2_ptsz,
        cuStreamWriteValue64, cuStreamWriteValue64_ptsz, cuStreamWriteValue64_v2, cuStreamWriteValue64_v2_ptsz,
        cuStreamBatchMemOp, cuStreamBatchMemOp_ptsz, cuStreamBatchMemOp_v2, cuStreamBatchMemOp_v2_ptsz
    ](a, b, c, d);
    [
        cuMemcpyPeer, cuMemcpyPeer_ptds, cuMemcpy3DBatchAsync, cuMemcpy3DBatchAsync_ptsz,
        cuMemsetD2D8_v2, cuMemsetD2D8_v2_ptds, cuMemsetD2D16_v2, cuMemsetD2D16_v2_ptds,
        cuMemsetD2D32_v2, cuMemsetD2D32_v2_ptds, cuMemBatchDecompressAsync, cuMemBatchDecompressAsync_ptsz
    ](a, b, c, d, e);
    [
        cuMemcpyPeerAsync, cuMemcpyPeerAsync_ptsz, cuMemsetD2D8Async, cuMemsetD2D8Async_ptsz,
        cuMemsetD2D16Async, cuMemsetD2D16Async_ptsz, cuMemsetD2D32Async, cuMemsetD2D32Async_ptsz
    ](a, b, c, d, e, f);
    [cuMemcpyBatchAsync_v2, cuMemcpyBatchAsync_v2_ptsz](a, b, c, d, e, f, g, h);
    [cuMemcpyBatchAsync, cuMemcpyBatchAsync_ptsz](a, b, c, d, e, f, g, h, i);
}
