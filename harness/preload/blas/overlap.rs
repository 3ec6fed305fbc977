//! Which inputs of a GEMM may be copied while the GEMM before it runs.
//!
//! Only those that nothing in between can write. Any kernel may, through a pointer that we cannot
//! see, and so may whatever a stream waits for. So the two calls must be back to back.

use super::{Call, intersect};
use crate::gate;
use crate::process::{Gpu, Process};
use oversub_runtime::cuda::NON_BLOCKING;
use std::ops::Range;

const LEGACY_STREAMS: [usize; 2] = [0, 1];

pub(super) struct Previous {
    stream: usize,
    output: Range<u64>,
    /// What the gate's count is for as long as this call is the last.
    calls_queued: u64,
}

impl Previous {
    /// If the call is long enough to hide a copy. It must not have queued anything yet.
    pub fn of(call: &Call) -> Option<Self> {
        let is_wide = call.product.rereads(0) && call.product.rereads(1);
        (is_wide && !call.has_other_outputs && !gate::is_any_capture_under_way()).then(|| Self {
            stream: call.stream,
            output: call.output.clone(),
            calls_queued: gate::calls_queued() + 1,
        })
    }

    /// For A and B of the next call, whether it is the same now as when this one began.
    pub fn leaves_alone(&self, next: &Call, process: &Process, gpu: &Gpu) -> [bool; 2] {
        let follows = self.calls_queued == gate::calls_queued()
            && self.stream == next.stream
            && waits_only_when_told(process, next.stream);
        next.product.inputs.each_ref().map(|input| {
            let span = next.product.addresses(input);
            follows && !intersect(&span, &self.output) && gpu.heap.lock().is_unshared(span)
        })
    }
}

/// Any call on the legacy stream makes a blocking stream wait for all the others.
fn waits_only_when_told(process: &Process, stream: usize) -> bool {
    let mut flags = 0;
    // SAFETY: the pointer is to a live integer, and the stream is the one that cuBLAS is using.
    LEGACY_STREAMS.contains(&stream)
        || unsafe { process.driver.cuStreamGetFlags(stream as _, &mut flags) }.is_ok()
            && flags & NON_BLOCKING != 0
}
