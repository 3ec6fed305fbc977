//! Calls that make a stream wait for work elsewhere. That work may write a GEMM's input.

use crate::gate;

/// Every argument is a pointer or an integer.
macro_rules! waits {
    ($([$($name:ident),+]($($argument:ident),+);)+) => {$(
        entry!([$($name),+]($($argument: usize),+) |real| (real(), gate::note_queued()).0);
    )+};
}

waits! {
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
