//! Keeping work away from pieces while they move.
//!
//! Every call that queues work passes the gate, with any number of others. A mover closes it, waits
//! for what is already queued, and gives up if either takes too long: a kernel may be waiting for a
//! launch that the closed gate holds back.

use crate::process::Process;
use crate::status::{NOT_READY, Status, result};
use oversub_runtime::cuda::{Error, Result};
use oversub_runtime::heap::current_context;
use parking_lot::lock_api::{RawRwLock as _, RawRwLockTimed as _};
use parking_lot::{Mutex, RawRwLock, RwLock};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(5);
const POLLING: Duration = Duration::from_micros(50);
const CAPTURE_RELAXED: i32 = 2;

static GATE: RawRwLock = RawRwLock::INIT;
/// Each context that has queued work, and its GPU.
static CONTEXTS: Mutex<Vec<(usize, i32)>> = Mutex::new(Vec::new());
/// It rises when a context ends, since the next may get the same address.
static CONTEXTS_ENDED: AtomicUsize = AtomicUsize::new(0);
/// Graph captures under way, which a wait for the whole context would invalidate.
static CAPTURES: AtomicUsize = AtomicUsize::new(0);
/// Waits hold this to read, and a capture takes it to begin.
static WAITS: RwLock<()> = RwLock::new(());
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
static CALLS_QUEUED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// cuBLAS passes the gate, and then its launches do.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static KNOWN_CONTEXT: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// While it lasts, nothing moves unless this thread moves it.
pub struct Pass(std::marker::PhantomData<*const ()>);

impl Pass {
    #[inline]
    pub fn take(process: &Process) -> Self {
        if DEPTH.replace(DEPTH.get() + 1) == 0 {
            GATE.lock_shared();
        }
        let context = current_context(&process.driver);
        let key = (context, CONTEXTS_ENDED.load(SeqCst));
        if KNOWN_CONTEXT.get() != key && note_context(process) {
            KNOWN_CONTEXT.set(key);
        }
        Self(std::marker::PhantomData)
    }

    pub fn is_outermost(&self) -> bool {
        DEPTH.get() == 1
    }
}

impl Drop for Pass {
    #[inline]
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            note_queued();
            // SAFETY: this thread's outermost pass took it.
            unsafe { GATE.unlock_shared() };
        }
    }
}

/// Counts a call that has just queued work, or a wait.
pub fn note_queued() {
    CALLS_QUEUED.fetch_add(1, SeqCst);
}

/// By all threads, on all streams.
pub fn calls_queued() -> u64 {
    CALLS_QUEUED.load(SeqCst)
}

/// Makes waits cover the current context, and gives whether there is one.
#[cold]
pub fn note_context(process: &Process) -> bool {
    let context = current_context(&process.driver);
    let Some(ordinal) = process.current_ordinal().filter(|_| context != 0) else { return false };
    let mut contexts = CONTEXTS.lock();
    if !contexts.contains(&(context, ordinal)) {
        contexts.push((context, ordinal));
    }
    true
}

pub fn contexts() -> Vec<(usize, i32)> {
    CONTEXTS.lock().clone()
}

pub fn forget_context(context: usize) {
    CONTEXTS.lock().retain(|&(known, _)| known != context);
    CONTEXTS_ENDED.fetch_add(1, SeqCst);
}

pub fn is_any_capture_under_way() -> bool {
    CAPTURES.load(SeqCst) > 0
}

pub fn begin_capture(process: &Process, begin: impl FnOnce() -> Status) -> Status {
    let _pass = Pass::take(process);
    let _no_waits = WAITS.write();
    let status = begin();
    CAPTURES.fetch_add(usize::from(status == 0), SeqCst);
    status
}

pub fn end_capture() {
    let _ = CAPTURES.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

/// Waits for the work of these GPUs, as cuMemFree does. It fails during a capture.
pub fn wait_for(process: &Process, ordinals: &[i32]) -> Result<()> {
    let _waiting = WAITS.read_recursive();
    if is_any_capture_under_way() {
        return result("cuCtxSynchronize", NOT_READY);
    }
    let own = contexts().into_iter().filter(|(_, ordinal)| ordinals.contains(ordinal));
    own.into_iter().try_for_each(|(context, _)| synchronize(process, context))
}

/// Runs `work` once a stream is idle, with no capture or move meanwhile, or gives up.
pub fn after_stream<T>(process: &Process, stream: usize, work: impl FnOnce() -> T) -> Option<T> {
    let (_pass, _waiting) = (Pass::take(process), WAITS.read_recursive());
    let deadline = Instant::now() + PATIENCE;
    while !is_any_capture_under_way() && Instant::now() < deadline {
        // SAFETY: the stream is the program's own.
        match unsafe { process.driver.cuStreamQuery(stream as _) } {
            Err(Error::Driver { code: NOT_READY, .. }) => std::thread::sleep(POLLING),
            idle => return idle.ok().map(|()| work()),
        }
    }
    None
}

fn synchronize(process: &Process, context: usize) -> Result<()> {
    // SAFETY: it takes no arguments.
    let waited = process.in_context(context, || unsafe { process.driver.cuCtxSynchronize() });
    waited.unwrap_or(Err(Error::Misuse("a context could not be made current")))
}

/// Runs `work` while no GPU runs anything and nothing can be queued, or gives up.
///
/// A pass of this thread's is set aside meanwhile, so call it only between calls to the driver.
pub fn at_rest<T>(process: &'static Process, work: impl FnOnce() -> T) -> Option<T> {
    if is_any_capture_under_way() {
        return None;
    }
    let (deadline, has_pass) = (Instant::now() + PATIENCE, DEPTH.get() > 0);
    if has_pass {
        // SAFETY: this thread's outermost pass took it, and it is taken again below.
        unsafe { GATE.unlock_shared() };
    }
    let mut result = None;
    if GATE.try_lock_exclusive_until(deadline) {
        result = (!is_any_capture_under_way() && drain(process, deadline)).then(work);
        // SAFETY: it was just taken.
        unsafe { GATE.unlock_exclusive() };
    }
    if has_pass {
        GATE.lock_shared();
    }
    HAS_GIVEN_UP.store(result.is_none() && Instant::now() >= deadline, SeqCst);
    result
}

/// Whether the last `at_rest` ran out of time, as the next may.
pub fn has_given_up() -> bool {
    HAS_GIVEN_UP.load(SeqCst)
}

/// The driver's wait has no time limit, so another thread makes it.
fn drain(process: &'static Process, deadline: Instant) -> bool {
    let (done, outcome) = mpsc::channel();
    let wait = move || {
        let all = contexts().into_iter().try_for_each(|(context, _)| {
            // Once the mover has given up, a capture may begin.
            let is_wanted = Instant::now() < deadline;
            is_wanted.then(|| synchronize(process, context).ok()).flatten()
        });
        let _ = done.send(all.is_some());
    };
    std::thread::Builder::new().spawn(wait).is_ok()
        && outcome.recv_timeout(deadline.saturating_duration_since(Instant::now())) == Ok(true)
}

/// Runs `work`, whose calls to the driver do not disturb a capture, and would be refused for one.
pub fn beside_captures<T>(process: &Process, work: impl FnOnce() -> T) -> T {
    let mut mode = CAPTURE_RELAXED;
    // SAFETY: the pointer is to a live integer.
    let mut exchange = || unsafe { process.driver.cuThreadExchangeStreamCaptureMode(&mut mode) };
    let is_relaxed = is_any_capture_under_way() && exchange().is_ok();
    let result = work();
    if is_relaxed {
        let _ = exchange();
    }
    result
}

pub fn is_capturing(process: &Process, stream: usize) -> bool {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer, and the stream is the program's own.
    is_any_capture_under_way()
        && unsafe { process.driver.cuStreamIsCapturing(stream as _, &mut status) }.is_ok()
        && status != 0
}
