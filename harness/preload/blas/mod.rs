//! GEMMs whose inputs are partly on the host. Each tile of a product would read them again.

mod copy_stream;
mod gemm;
mod library;
mod matmul;
mod overlap;
mod pointer_arrays;
mod workspace;

pub use workspace::Workspace;

use crate::process::{self, Gpu, Process};
use crate::status::Status;
use crate::watcher::{operand, queue_once, watched};
use oversub_runtime::residency::product::Product;
use oversub_runtime::residency::{Extent, Launch};
use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

/// cuBLAS's own status for a library that is not there.
const NOT_INITIALIZED: Status = 1;

thread_local! {
    /// cuBLAS calls cuBLASLt.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// A call that we understand.
struct Call {
    product: Product,
    stream: usize,
    /// The addresses of the matrix that it writes.
    output: Range<u64>,
    /// Whether its epilogue may write elsewhere too.
    has_other_outputs: bool,
}

/// A call on some rows and columns of C, and some matrices of the batch.
#[derive(Clone, Copy)]
struct Part {
    /// The address and leading dimension of A and of B.
    inputs: [(u64, u64); 2],
    row: u64,
    column: u64,
    m: u64,
    n: u64,
    item: u64,
    batch: u64,
}

/// The bytes of an element of a cudaDataType that fills whole bytes.
fn element_bytes(kind: i32) -> Option<u64> {
    match kind {
        3 | 8 | 28 | 29 => Some(1),
        2 | 14 => Some(2),
        0 | 6 | 10 | 15 => Some(4),
        1 | 4 => Some(8),
        5 => Some(16),
        _ => None,
    }
}

fn intersect(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// Runs a GEMM: as `untouched`, unless a plan of calls to `part` would spare the link.
#[inline]
fn multiply(
    understand: impl FnOnce() -> Option<Call>,
    untouched: impl FnOnce() -> Status,
    part: impl Fn(Part) -> Status,
) -> Status {
    let on = process::process().and_then(|it| Some((it, watched(it)?)));
    match on.filter(|_| !IS_INSIDE.get()) {
        Some((process, gpu)) => multiply_watched(process, gpu, understand, untouched, part),
        None => untouched(),
    }
}

#[inline(never)]
fn multiply_watched(
    process: &'static Process,
    gpu: &Gpu,
    understand: impl FnOnce() -> Option<Call>,
    untouched: impl FnOnce() -> Status,
    part: impl Fn(Part) -> Status,
) -> Status {
    let Some(call) = understand() else { return untouched() };
    IS_INSIDE.set(true);
    let mut workspace = gpu.workspace.lock();
    let describe = |_: &Process, gpu: &Gpu| describe(&call, gpu);
    let status = queue_once(process, call.stream, describe, || {
        workspace.multiply(process, gpu, &call, part).unwrap_or_else(untouched)
    });
    IS_INSIDE.set(false);
    status
}

/// With the host's part of each input that is worth a copy.
fn located(product: &Product, gpu: &Gpu) -> Product {
    let (heap, mut located) = (gpu.heap.lock(), product.clone());
    for (_, input) in located.inputs.iter_mut().enumerate().filter(|it| product.rereads(it.0)) {
        input.on_host = heap.on_host(product.addresses(input)).unwrap_or_default();
    }
    located
}

fn describe(Call { product, output, .. }: &Call, gpu: &Gpu) -> Launch {
    let product = located(product, gpu);
    let heap = gpu.heap.lock();
    let (strip, limit) = heap.workspace_limits();
    let inputs = product.inputs.iter().zip(product.extents(strip, limit));
    let inputs = inputs.map(|(it, extent)| (it.address, product.span(it), extent));
    let all = inputs.chain([(output.start, output.end - output.start, Extent::Whole)]);
    let operands = all
        .zip(0..)
        .filter_map(|((at, bytes, extent), slot)| operand(&heap, slot, at, bytes, extent));
    let mut hasher = DefaultHasher::new();
    let shapes = product.inputs.each_ref().map(|it| (it.width, it.element, it.is_k_major));
    (shapes, product.k, product.batch).hash(&mut hasher);
    Launch { function: hasher.finish(), operands: operands.collect(), ..Launch::default() }
}
