//! Tracing a step of the program now and then, and acting on what the tuner makes of it.

mod link;
mod window;

use crate::gate::{self, Pass};
use crate::process::{self, Gpu, Process};
use crate::status::{SUCCESS, Status};
use crate::{graphs, memory, messages};
use oversub_runtime::heap::Heap;
use oversub_runtime::residency::{Decision, Extent, Launch, Operand, Rates, Trace, Tuner};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use window::{Events, Window};

/// Tracing, and moves that fail, may take one part in this many of a settled program's time.
const REST_FOR_OVERHEAD: u32 = 100;
const LEAST_REST: Duration = Duration::from_secs(2);
/// Bytes a second, where the driver does not say. It only ranks pieces.
const USUAL_MEMORY_RATE: f64 = 1e12;

/// A file that gains each trace as a line of JSON, for tuning with no GPU.
static TRACE_FILE: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("OVERSUB_EXEC_TRACE").map(PathBuf::from));
/// For stress tests: random pieces change sides before every launch.
static SHUFFLES: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("OVERSUB_EXEC_SHUFFLE").is_some());

/// Since the last launch that was timed.
static HAS_WAITED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct Watcher {
    tuner: Tuner,
    events: Events,
    window: Option<Window>,
    rests_until: Option<Instant>,
    /// When pieces last moved or the program last grew, and its peak then.
    changed: Option<(Instant, u64)>,
    link: link::Link,
}

/// The current GPU, if what its launches use is of interest. A job that fits does not ask the driver.
#[inline]
pub fn watched(process: &Process) -> Option<&Gpu> {
    let is_capturing = gate::is_any_capture_under_way();
    (is_capturing || process.has_spilled.load(Relaxed)).then_some(())?;
    let gpu = process.gpu(process.current_ordinal()?)?;
    (is_capturing || gpu.has_spilled.load(Relaxed)).then_some(gpu)
}

/// Makes a call that queues work on `stream`. `describe` says what the work uses, if that is wanted.
#[inline]
pub fn queue(
    stream: usize,
    describe: impl FnOnce(&'static Process, &Gpu) -> Launch,
    call: impl Fn() -> Status,
) -> Status {
    let Some(process) = process::process() else { return call() };
    queue_once(process, stream, describe, || memory::making_room(&call))
}

/// As `queue`, for a call that must not be made again if it runs out of memory.
#[inline]
pub fn queue_once(
    process: &'static Process,
    stream: usize,
    describe: impl FnOnce(&'static Process, &Gpu) -> Launch,
    call: impl FnOnce() -> Status,
) -> Status {
    let pass = Pass::take(process);
    match pass.is_outermost().then(|| watched(process)).flatten() {
        Some(gpu) => queue_watched(process, gpu, stream, describe, call),
        None => call(),
    }
}

// A framework evicts our code from the caches between launches, so a job that fits runs little of it.
#[inline(never)]
fn queue_watched(
    process: &'static Process,
    gpu: &Gpu,
    stream: usize,
    describe: impl FnOnce(&'static Process, &Gpu) -> Launch,
    call: impl FnOnce() -> Status,
) -> Status {
    if gate::is_any_capture_under_way() {
        if gate::is_capturing(process, stream) {
            graphs::capture(&describe(process, gpu).operands);
        }
        return call();
    }
    if !advance(process, gpu) {
        return call();
    }
    let mut launch = describe(process, gpu);
    if launch.operands.is_empty() {
        if let Some(window) = gpu.watcher.lock().window.as_mut().filter(|it| it.is_open()) {
            window.push(launch, None);
        }
        return call();
    }
    launch.follows_wait = HAS_WAITED.swap(false, Relaxed);
    let start = gpu.watcher.lock().events.record(&process.driver, stream);
    let status = call();
    let Watcher { events, window, .. } = &mut *gpu.watcher.lock();
    let recorded = [start, events.record(&process.driver, stream)];
    match (window, recorded) {
        (Some(window), [Some(start), Some(end)]) if status == SUCCESS && window.is_open() => {
            window.push(launch, Some([start, end]));
        }
        _ => events.recycle(recorded.into_iter().flatten()),
    }
    status
}

/// Makes a call that waits for the GPU.
pub fn waiting(call: impl FnOnce() -> Status) -> Status {
    HAS_WAITED.store(true, Relaxed);
    call()
}

/// Moves pieces if it is time to, and gives whether the next launch should be traced.
fn advance(process: &'static Process, gpu: &Gpu) -> bool {
    if *SHUFFLES {
        shuffle(process, gpu);
    }
    let mut watcher = gpu.watcher.lock();
    if watcher.window.as_ref().is_some_and(|it| !it.is_open()) && watcher.link.is_due() {
        drop(watcher);
        // SAFETY: the GPUs are at rest.
        let measure = || unsafe { link::measure(&process.driver, &gpu.heap.lock()) };
        let measured = gate::at_rest(process, measure).flatten();
        watcher = gpu.watcher.lock();
        watcher.link.note(measured);
    }
    let Some(decision) = watcher.decide(process, gpu) else {
        return watcher.window.as_ref().is_some_and(Window::is_open);
    };
    drop(watcher);
    let Decision { to_host, to_device, .. } = decision;
    let start = Instant::now();
    // SAFETY: the GPUs are at rest.
    let moved =
        gate::at_rest(process, || unsafe { gpu.heap.lock().move_pieces(&to_host, &to_device) });
    let mut watcher = gpu.watcher.lock();
    watcher.changed = Some((Instant::now(), gpu.heap.lock().peak()));
    // After a move, the next trace shows whether it helped. One that failed may well fail again.
    let has_failed = !matches!(moved, Some(Ok(())));
    watcher.rests_until = has_failed.then(|| rest_after(start.elapsed()));
    false
}

fn rest_after(spent: Duration) -> Instant {
    Instant::now() + LEAST_REST.max(spent * REST_FOR_OVERHEAD)
}

impl Watcher {
    /// A decision to move something, if a trace has just been completed and calls for one.
    fn decide(&mut self, process: &Process, gpu: &Gpu) -> Option<Decision> {
        let (driver, now) = (&process.driver, Instant::now());
        let (peak, on_host) = {
            let heap = gpu.heap.lock();
            (heap.peak(), heap.held().host)
        };
        // A program that is still growing has not shown its step yet.
        if self.changed.is_none_or(|(_, earlier)| peak > earlier + earlier / 100) {
            self.discard_window();
            (self.changed, self.rests_until) = (Some((now, peak)), None);
        }
        if on_host == 0 || self.rests_until.is_some_and(|until| now < until) {
            self.discard_window();
            return None;
        }
        self.window.get_or_insert_with(|| {
            HAS_WAITED.store(false, Relaxed);
            Window::new()
        });
        let window = self.window.take_if(|window| window.is_complete(driver))?;
        let spent = window.overhead();
        let (launches, seconds) = window.finish(driver, &mut self.events);
        let mut heap = gpu.heap.lock();
        let trace = Trace {
            pieces: heap.pieces(),
            launches,
            seconds,
            age: self.changed.map_or(0.0, |(since, _)| since.elapsed().as_secs_f64()),
            capacity: heap.capacity_for_pieces(),
            rates: Rates {
                link: self.link.rate(),
                memory: heap.memory_rate().unwrap_or(USUAL_MEMORY_RATE),
                moving: heap.moving_rate(),
            },
        };
        if let Some(path) = &*TRACE_FILE {
            let _ = messages::append_json(path, serde_json::to_string(&trace));
        }
        let decision = self.tuner.decide(&trace);
        heap.note_heat(&decision);
        let due = decision.due_in.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let due = due.and_then(|due| Instant::now().checked_add(due));
        // The next traces may refine a new placement, so they come sooner.
        let soon = now + LEAST_REST.max(Duration::from_secs_f64(2.0 * trace.age));
        self.rests_until = due.into_iter().chain([soon, rest_after(spent)]).min();
        (!decision.to_host.is_empty() || !decision.to_device.is_empty()).then_some(decision)
    }

    fn discard_window(&mut self) {
        if let Some(window) = self.window.take() {
            window.discard(&mut self.events)
        }
    }

    /// Its events ended with their context.
    pub fn end_context(&mut self, context: usize) {
        if self.events.context() == context {
            (self.events, self.window) = Default::default();
        }
    }
}

fn shuffle(process: &'static Process, gpu: &Gpu) {
    gate::at_rest(process, || {
        let mut heap = gpu.heap.lock();
        let pieces = heap.pieces();
        let [to_host, to_device] = [false, true].map(|is_on_host| {
            let side = pieces.iter().filter(|piece| piece.is_on_host == is_on_host);
            Vec::from_iter(fastrand::choice(side.map(|piece| piece.address).collect::<Vec<_>>()))
        });
        let to_host = if to_device.is_empty() { &[][..] } else { &to_host };
        // SAFETY: the GPUs are at rest.
        let _ = unsafe { heap.move_pieces(to_host, &to_device) };
    });
}

/// An operand, if it lies in memory that can move. It ends where its block does, or sooner.
pub fn operand(
    heap: &Heap,
    slot: u32,
    address: u64,
    bytes: u64,
    extent: Extent,
) -> Option<Operand> {
    Some(Operand { address, bytes: heap.bytes_in_pieces(address, bytes)?, extent, slot })
}

/// The operands among a kernel's words. Each reaches at most to the next.
pub fn operands_among(heap: &Heap, mut words: Vec<(u32, u64)>) -> Vec<Operand> {
    words.sort_by_key(|&(slot, word)| (word, slot));
    words.dedup_by_key(|(_, word)| *word);
    let nexts = words.iter().skip(1).map(|&(_, word)| word).chain([u64::MAX]);
    let spans = words.iter().zip(nexts);
    spans
        .filter_map(|(&(slot, at), next)| operand(heap, slot, at, next - at, Extent::AtMost))
        .collect()
}
