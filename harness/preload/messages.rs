//! All that the library says. A job that fits hears none of it.

use crate::process::{self, Gpu};
use oversub_model::Bytes;
use oversub_runtime::cuda::Error;
use oversub_runtime::heap::{Settings, Summary};
use std::fmt::Display;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// One write, so that the lines of several processes stay whole.
pub fn say(text: impl Display) {
    let line = format!("oversub: {text}\n");
    // SAFETY: the length is the line's. Rust's stderr has a lock, which a fork may have kept.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

/// Says why memory was refused, the first time only: programs retry, and probe for their limit.
pub fn explain_refusal(why: impl Display) {
    static HAS_EXPLAINED: AtomicBool = AtomicBool::new(false);
    if !HAS_EXPLAINED.swap(true, Relaxed) {
        say(why);
    }
}

pub fn explain_policy(error: &Error) {
    if let Error::Refused(why) = error {
        explain_refusal(why);
    }
}

/// Call after anything that may have spilled.
pub fn warn_if_past_capacity(gpu: &Gpu) {
    let mut heap = gpu.heap.lock();
    let has_spilled = heap.spills() && heap.has_spilled();
    gpu.has_spilled.store(has_spilled, Relaxed);
    process::process().map(|process| process.has_spilled.fetch_or(has_spilled, Relaxed));
    if let Some(warning) = heap.take_warning() {
        say(format_args!("warning: {warning}"));
    }
}

pub extern "C" fn summarise() {
    static HAS_SUMMARISED: AtomicBool = AtomicBool::new(false);
    let Some(process) = process::started().filter(|_| !HAS_SUMMARISED.swap(true, Relaxed)) else {
        return;
    };
    process.host.leave();
    // A thread that is still allocating must not keep the process from ending.
    for heap in process.gpus().filter_map(|gpu| gpu.heap.try_lock_for(Duration::from_secs(2))) {
        let summary = heap.summary();
        let Summary { gpu, peak_bytes, peak_host_bytes, moved_bytes, .. } = summary;
        let [peak, host, moved] = [peak_bytes, peak_host_bytes, moved_bytes].map(Bytes);
        if heap.warned_at().is_some() && peak_host_bytes > 0 {
            say(format_args!(
                "GPU {gpu} peaked at {peak}, with {host} on the host; {moved} moved."
            ));
        } else if heap.warned_at().is_some() {
            say(format_args!("GPU {gpu} peaked at {peak}."));
        }
        if let Some(path) = std::env::var_os(Settings::SUMMARY_VARIABLE).filter(|_| peak_bytes > 0)
            && let Err(error) = append_json(path.as_ref(), serde_json::to_string(&summary))
        {
            say(format_args!("cannot write the summary to {}: {error}", path.display()));
        }
    }
}

pub fn append_json(path: &Path, json: serde_json::Result<String>) -> io::Result<()> {
    OpenOptions::new().create(true).append(true).open(path)?.write_all((json? + "\n").as_bytes())
}

/// Python's forked workers end here, and run no exit handler.
#[unsafe(no_mangle)]
extern "C" fn _exit(code: libc::c_int) -> ! {
    summarise();
    loop {
        // SAFETY: this is all that the C library's `_exit` does.
        unsafe { libc::syscall(libc::SYS_exit_group, code) };
    }
}
