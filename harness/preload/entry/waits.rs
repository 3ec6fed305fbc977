//! Calls that make a stream wait for work elsewhere. That work may write a GEMM's input.

use crate::gate;

opaque_entries! {
    |real| {
        let status = real();
        gate::note_queued();
        status
    };
    [cuCtxWaitEvent, cuGreenCtxWaitEvent](a, b);
    [
        cuStreamWaitEvent, cuStreamWaitEvent_ptsz, cuLaunchHostFunc, cuLaunchHostFunc_ptsz,
        cuGraphicsMapResources, cuGraphicsMapResources_ptsz
    ](a, b, c);
    [
        cuLaunchHostFunc_v2, cuLaunchHostFunc_v2_ptsz, cuStreamAddCallback, cuStreamAddCallback_ptsz,
        cuWaitExternalSemaphoresAsync, cuWaitExternalSemaphoresAsync_ptsz
    ](a, b, c, d);
}
