//! What the library knows of this process. It is made at the first call that needs it.

use crate::blas::Workspace;
use crate::watcher::Watcher;
use crate::{loader, memory, messages};
use oversub_runtime::cuda::{Driver, Error};
use oversub_runtime::heap::{Block, Heap, Settings};
use oversub_runtime::host_budget::HostBudget;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};

const MOST_GPUS: usize = 64;

static SETTINGS: LazyLock<Mutex<Settings>> = LazyLock::new(|| inherited_settings().into());
static PROCESS: OnceLock<Process> = OnceLock::new();
/// A child that was forked after CUDA started cannot use it, and may hold other threads' locks.
static IS_FORKED: AtomicBool = AtomicBool::new(false);

pub struct Process {
    pub driver: Driver,
    pub host: HostBudget,
    pub id: u32,
    /// Whether any GPU's heap has.
    pub has_spilled: AtomicBool,
    gpus: [OnceLock<Gpu>; MOST_GPUS],
}

pub struct Gpu {
    pub workspace: Mutex<Workspace>,
    pub watcher: Mutex<Watcher>,
    pub heap: Mutex<Heap>,
    /// Whether the heap has spilled, for launches to read without its lock.
    pub has_spilled: AtomicBool,
}

/// `None` with no driver, and in a forked child. Calls are then passed straight on.
#[inline]
pub fn process() -> Option<&'static Process> {
    if IS_FORKED.load(Relaxed) {
        return None;
    }
    PROCESS.get().or_else(start)
}

/// The process, if CUDA has been used in it and not only in its parent.
pub fn started() -> Option<&'static Process> {
    PROCESS.get().filter(|process| process.id == std::process::id())
}

pub fn settings() -> Settings {
    if IS_FORKED.load(Relaxed) { inherited_settings() } else { *SETTINGS.lock() }
}

/// Those of the command line.
pub fn inherited_settings() -> Settings {
    let text = std::env::var(Settings::VARIABLE).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

/// Applies to this process's later allocations.
pub fn configure(settings: Settings) {
    if IS_FORKED.load(Relaxed) {
        return;
    }
    *SETTINGS.lock() = settings;
    if let Some(process) = started() {
        process.host.set_limit(settings.host_limit);
        process.gpus().for_each(|gpu| gpu.heap.lock().settings = settings);
    }
}

#[cold]
fn start() -> Option<&'static Process> {
    extern "C" fn forked() {
        IS_FORKED.store(true, Relaxed);
    }
    let handle = Some(loader::driver()).filter(|handle| !handle.is_null())?;
    // SAFETY: the handle is from dlopen, and the leak keeps it open.
    let library = unsafe { libloading::os::unix::Library::from_raw(handle) };
    // Outside the initialiser, since this takes the loader's lock.
    let driver = Driver::resolve(Box::leak(Box::new(library.into())));
    Some(PROCESS.get_or_init(|| {
        // SAFETY: the functions last as long as the process, since this library is never closed.
        unsafe {
            libc::pthread_atfork(None, None, Some(forked));
            libc::atexit(messages::summarise);
            libc::atexit(memory::release_at_exit);
        }
        let settings = settings();
        let host = HostBudget::new(settings.host_limit, Some(&format!("{:x}", settings.job)));
        let gpus = [const { OnceLock::new() }; MOST_GPUS];
        Process { driver, host, id: std::process::id(), has_spilled: false.into(), gpus }
    }))
}

impl Process {
    pub fn current_ordinal(&self) -> Option<i32> {
        let mut ordinal = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { self.driver.cuCtxGetDevice(&mut ordinal) }.ok().map(|()| ordinal)
    }

    /// The GPU of the current context.
    pub fn current(&'static self) -> Option<&'static Gpu> {
        let ordinal = self.current_ordinal()?;
        let slot = self.gpus.get(ordinal as usize)?;
        slot.get().or_else(|| {
            let open = || Heap::new(&self.driver, ordinal, settings(), &self.host).ok();
            // A block that we pass on unseen is outside every limit, so one failure is not enough.
            let is_sure = |heap: &Heap| heap.vmm.as_ref().err().is_none_or(Error::is_unsupported);
            let heap = Mutex::new(open().filter(is_sure).or_else(open)?);
            let (workspace, watcher, has_spilled) = Default::default();
            Some(slot.get_or_init(|| Gpu { workspace, watcher, heap, has_spilled }))
        })
    }

    pub fn gpu(&self, ordinal: i32) -> Option<&Gpu> {
        self.gpus.get(ordinal as usize)?.get()
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().filter_map(OnceLock::get)
    }

    /// What `read` makes of the block that holds `address`, given its GPU and its start.
    pub fn with_block<T>(
        &'static self,
        address: u64,
        read: impl Fn(&'static Gpu, &Heap, u64, &Block) -> Option<T>,
    ) -> Option<T> {
        self.gpus().find_map(|gpu| {
            let heap = gpu.heap.lock();
            heap.find(address).and_then(|(start, block)| read(gpu, &heap, start, block))
        })
    }

    /// Runs `work` with a context current, and puts the earlier one back.
    pub fn in_context<T>(&self, context: usize, work: impl FnOnce() -> T) -> Option<T> {
        let mut earlier = std::ptr::null_mut();
        // SAFETY: the pointer is to a live handle.
        unsafe { self.driver.cuCtxGetCurrent(&mut earlier) }.ok()?;
        let earlier = earlier as usize;
        if earlier == context {
            return Some(work());
        }
        // SAFETY: the driver checks the handles, and the earlier one was current on this thread.
        let set = |context| unsafe { self.driver.cuCtxSetCurrent(context as _) };
        let result = set(context).ok().map(|()| work());
        let _ = set(earlier);
        result
    }
}

/// The process, and the GPU of the current context.
pub fn current() -> Option<(&'static Process, &'static Gpu)> {
    let process = process()?;
    Some((process, process.current()?))
}
