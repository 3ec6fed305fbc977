//! Running a plan: strips are copied into a workspace while the program's stream multiplies.

use super::copy_stream::{Before, CopyStream};
use super::overlap::Previous;
use super::{Call, Part, located};
use crate::backoff::Backoff;
use crate::gate;
use crate::process::{Gpu, Process};
use crate::status::{SUCCESS, Status};
use oversub_runtime::heap::current_context;
use oversub_runtime::residency::product::{Plan, Product, SLOTS};
use std::time::Duration;

const FIRST_RETRY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Workspace {
    copies: Option<CopyStream>,
    previous: Option<Previous>,
    after_failing_to_grow: Backoff,
}

impl Workspace {
    /// `None` if the call is best made as it is, which must then follow at once.
    pub(super) fn multiply(
        &mut self,
        process: &'static Process,
        gpu: &Gpu,
        call: &Call,
        part: impl Fn(Part) -> Status,
    ) -> Option<Status> {
        let prepared = self.prepare(process, gpu, &located(&call.product, gpu));
        let (previous, this) = (self.previous.take(), Previous::of(call));
        if prepared.is_none() && this.is_none() {
            return None;
        }
        self.copies_here(process)?.begin_call(call.stream).ok()?;
        self.previous = this;
        let ((address, bytes), mut plan) = prepared?;
        let unchanged = previous.map_or([false; 2], |it| it.leaves_alone(call, process, gpu));
        let starts = unchanged.map(|is| if is { Before::PreviousCall } else { Before::ThisCall });
        let copies = self.copies.as_mut()?;
        if plan.transfers().next().is_some_and(|first| copies.is_being_read(first)) {
            plan.mirror(bytes);
        }
        Some(run(copies, address, &plan, starts, call, part))
    }

    fn copies_here(&mut self, process: &Process) -> Option<&mut CopyStream> {
        self.copies.as_mut().filter(|it| it.context == current_context(&process.driver))
    }

    /// The workspace's address and size, and a plan that fits in it, if the product has need of one.
    fn prepare(
        &mut self,
        process: &'static Process,
        gpu: &Gpu,
        product: &Product,
    ) -> Option<((u64, u64), Plan)> {
        // A graph would keep the workspace's address, and replay beside other calls.
        if gate::is_any_capture_under_way() {
            return None;
        }
        let heap = gpu.heap.lock();
        let ((strip, limit), existing) = (heap.workspace_limits(), heap.workspace());
        drop(heap);
        let plan = product.plan(strip, limit)?;
        self.copies = self.copies.take().or_else(|| CopyStream::new(&process.driver).ok());
        self.copies_here(process)?;
        let fits = |(_, bytes): &(u64, u64)| plan.workspace_bytes <= *bytes;
        if !existing.as_ref().is_some_and(fits) && self.after_failing_to_grow.is_over() {
            let bytes = plan.workspace_bytes.next_multiple_of(strip).min(limit);
            // SAFETY: the GPUs are at rest.
            let grown =
                gate::at_rest(process, || unsafe { gpu.heap.lock().resize_workspace(bytes) });
            match grown {
                Some(Ok(())) => self.after_failing_to_grow = Backoff::default(),
                _ => self.after_failing_to_grow.extend(FIRST_RETRY),
            }
        }
        let workspace @ (_, bytes) = gpu.heap.lock().workspace()?;
        Some((workspace, if fits(&workspace) { plan } else { product.plan(strip, bytes)? }))
    }

    pub fn end_context(&mut self, context: usize, gpu: &Gpu) {
        if self.copies.take_if(|copies| copies.context == context).is_some() {
            gpu.heap.lock().forget_workspace();
        }
    }
}

/// `starts` says how early A and B may be copied.
fn run(
    copies: &mut CopyStream,
    address: u64,
    plan: &Plan,
    starts: [Before; 2],
    call: &Call,
    multiply: impl Fn(Part) -> Status,
) -> Status {
    // After any failure the inputs are read where they lie, which is slow but right.
    let (mut is_staging, mut held, mut items) = (true, [None; SLOTS], None);
    for step in &plan.steps {
        // Slots lie elsewhere in another part of the batch.
        if items.replace(&step.items) != Some(&step.items) {
            held = [None; SLOTS];
        }
        let transfers = step.strips.map(|strip| strip.transfer);
        for (transfer, start) in transfers.into_iter().zip(starts) {
            let Some(it) = transfer.filter(|_| is_staging) else { continue };
            if held[it.slot].replace(it) != transfer {
                is_staging = copies.copy(address, it, start, call.stream).is_ok();
            }
        }
        let transfers = transfers.map(|transfer| transfer.filter(|_| is_staging));
        let input = |index: usize| match transfers[index] {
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
        transfers.into_iter().flatten().for_each(|it| copies.note_read(it, call.stream));
        if status != SUCCESS {
            return status;
        }
    }
    SUCCESS
}
