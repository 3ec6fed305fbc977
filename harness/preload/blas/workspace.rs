//! Running a plan: strips are copied on a stream of ours while the program's stream multiplies.
//!
//! No copy starts before the call's own place in its stream. Any earlier kernel may write the input,
//! through a pointer that we cannot see.

use super::{Call, Part};
use crate::gate;
use crate::process::{Gpu, Process};
use crate::status::{SUCCESS, Status};
use cudarc::driver::sys::{CUDA_MEMCPY2D, CUmemorytype};
use oversub_runtime::cuda::{Driver, NON_BLOCKING, Result};
use oversub_runtime::heap::current_context;
use oversub_runtime::residency::product::{Plan, Product, SLOTS, Transfer};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

const NO_TIMING: u32 = 2;
/// Growing waits for the GPU, so after each failure it is put off for twice as long.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const CUBLAS_EXECUTION_FAILED: Status = 13;

#[derive(Default)]
pub struct Workspace {
    lanes: Option<Lanes>,
    /// When growing last failed, and how long to leave it.
    failed_to_grow: Option<(Instant, Duration)>,
}

#[derive(Clone, Copy)]
struct Lanes {
    context: usize,
    stream: usize,
    /// For each slot, after the last GEMM that read it.
    read: [usize; SLOTS],
    /// For a wait that is queued at once.
    signal: usize,
}

impl Lanes {
    fn new(driver: &Driver) -> Result<Self> {
        let (mut stream, mut events) = (null_mut(), [null_mut(); SLOTS + 1]);
        // SAFETY: the pointers are to live handles, and only what was made is destroyed.
        unsafe {
            (events.iter_mut().try_for_each(|event| driver.cuEventCreate(event, NO_TIMING)))
                .and_then(|()| driver.cuStreamCreate(&mut stream, NON_BLOCKING))
                .inspect_err(|_| {
                    events
                        .iter()
                        .filter(|it| !it.is_null())
                        .for_each(|&it| _ = driver.cuEventDestroy_v2(it));
                })?;
        }
        let [signal, read @ ..] = events.map(|event| event as usize);
        Ok(Self { context: current_context(driver), stream: stream as usize, read, signal })
    }
}

impl Workspace {
    /// The workspace's address and a plan that fits in it, if the product has need of one.
    pub(super) fn prepare(
        &mut self,
        process: &'static Process,
        gpu: &Gpu,
        product: &Product,
    ) -> Option<(u64, Plan)> {
        // A graph would keep the workspace's address, and replay beside other calls.
        if gate::is_any_capture_under_way() {
            return None;
        }
        let heap = gpu.heap.lock();
        let ((strip, limit), existing) = (heap.workspace_limits(), heap.workspace());
        drop(heap);
        let plan = product.plan(strip, limit)?;
        self.lanes = self.lanes.or_else(|| Lanes::new(&process.driver).ok());
        self.lanes.filter(|lanes| lanes.context == current_context(&process.driver))?;
        let fits = |(_, bytes): &(u64, u64)| plan.workspace_bytes <= *bytes;
        if !existing.as_ref().is_some_and(fits)
            && self.failed_to_grow.is_none_or(|(when, pause)| when.elapsed() > pause)
        {
            let bytes = plan.workspace_bytes.next_multiple_of(strip).min(limit);
            // SAFETY: the GPUs are at rest.
            let grown =
                gate::at_rest(process, || unsafe { gpu.heap.lock().resize_workspace(bytes) });
            let pause = self.failed_to_grow.map_or(FIRST_RETRY, |(_, pause)| pause * 2);
            self.failed_to_grow = (!matches!(grown, Some(Ok(())))).then(|| (Instant::now(), pause));
        }
        let workspace @ (address, bytes) = gpu.heap.lock().workspace()?;
        Some((address, if fits(&workspace) { plan } else { product.plan(strip, bytes)? }))
    }

    pub(super) fn run(
        &self,
        process: &Process,
        address: u64,
        plan: &Plan,
        call: &Call,
        multiply: impl Fn(Part) -> Status,
    ) -> Status {
        let (driver, own) = (&process.driver, call.stream);
        let Some(Lanes { stream: copies, read, signal, .. }) = self.lanes else {
            return CUBLAS_EXECUTION_FAILED;
        };
        // SAFETY: the events are ours, and each stream is ours or the one that cuBLAS is using.
        let record = |event, stream| unsafe { driver.cuEventRecord(event as _, stream as _) };
        // SAFETY: as above.
        let wait = |stream, event| unsafe { driver.cuStreamWaitEvent(stream as _, event as _, 0) };
        let order = |first, then| record(signal, first).and_then(|()| wait(then, signal));
        // SAFETY: as above.
        let finish = |stream: usize| _ = unsafe { driver.cuStreamSynchronize(stream as _) };
        // After any failure the inputs are read where they lie, which is slow but right.
        let mut is_staging = order(own, copies).is_ok();
        let (mut held, mut items) = ([None; SLOTS], None);
        for step in &plan.steps {
            // Slots lie elsewhere in another call or another part of the batch.
            if items.replace(&step.items) != Some(&step.items) {
                held = [None; SLOTS];
                is_staging &= read.iter().all(|&event| wait(copies, event).is_ok());
            }
            let transfers = || step.strips.iter().filter_map(|strip| strip.transfer);
            for transfer in transfers() {
                if is_staging && held[transfer.slot].replace(transfer) != Some(transfer) {
                    let copied = wait(copies, read[transfer.slot])
                        .and_then(|()| copy(driver, address, transfer, copies))
                        .and_then(|()| order(copies, own));
                    is_staging = copied.inspect_err(|_| finish(copies)).is_ok();
                }
            }
            let input = |index: usize| match step.strips[index].transfer.filter(|_| is_staging) {
                Some(transfer) => (address + transfer.to, transfer.leading),
                None => (step.strips[index].address, call.product.inputs[index].leading),
            };
            let [a, b] = step.strips;
            let status = multiply(Part {
                inputs: [input(0), input(1)],
                row: a.start,
                column: b.start,
                m: a.width,
                n: b.width,
                item: step.items.start,
                batch: step.items.end - step.items.start,
            });
            if is_staging && transfers().any(|it| record(read[it.slot], own).is_err()) {
                finish(own);
            }
            if status != SUCCESS {
                return status;
            }
        }
        SUCCESS
    }

    pub fn end_context(&mut self, context: usize, gpu: &Gpu) {
        if self.lanes.take_if(|lanes| lanes.context == context).is_some() {
            gpu.heap.lock().forget_workspace();
        }
    }
}

fn copy(driver: &Driver, workspace: u64, transfer: Transfer, stream: usize) -> Result<()> {
    let Transfer { from, from_pitch, to, to_pitch, width, count, .. } = transfer;
    let rectangle = CUDA_MEMCPY2D {
        srcXInBytes: 0,
        srcY: 0,
        srcMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
        srcHost: null(),
        srcDevice: from,
        srcArray: null_mut(),
        srcPitch: from_pitch as usize,
        dstXInBytes: 0,
        dstY: 0,
        dstMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
        dstHost: null_mut(),
        dstDevice: workspace + to,
        dstArray: null_mut(),
        dstPitch: to_pitch as usize,
        WidthInBytes: width as usize,
        Height: count as usize,
    };
    // SAFETY: the source is within one block, and the plan fits in the workspace.
    unsafe {
        match count {
            1 => driver.cuMemcpyDtoDAsync_v2(workspace + to, from, width as usize, stream as _),
            _ => driver.cuMemcpy2DAsync_v2(&rectangle, stream as _),
        }
    }
}
