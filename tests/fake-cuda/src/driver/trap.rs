//! The SIGSEGV handler that stands in for the driver's CPU page faults.

use libc::{c_int, c_void, sigaction, siginfo_t};
use std::{mem, ptr, sync::OnceLock};

static PREVIOUS: OnceLock<sigaction> = OnceLock::new();

pub fn install() {
    // SAFETY: the handler has the signature that SA_SIGINFO asks for, and stays loaded.
    PREVIOUS.get_or_init(|| unsafe {
        let (mut ours, mut previous): (sigaction, sigaction) = mem::zeroed();
        ours.sa_sigaction = on_fault as *const () as usize;
        // Not on the alternate stack, which is too small for the bookkeeping.
        ours.sa_flags = libc::SA_SIGINFO;
        sigaction(libc::SIGSEGV, &ours, &mut previous);
        previous
    });
}

/// A crash that the test asked for should be quick and leave no file.
pub fn forgo_core_dump() {
    // SAFETY: this only clears a flag of the process.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
}

/// Taking the lock is sound here: the signal comes from a load or store of this very thread.
extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes valid pointers, and the previous handler is called as it asked.
    unsafe {
        let errno = *libc::__errno_location();
        let address = (*info).si_addr() as usize;
        let served = super::lock_unless_held()
            .is_some_and(|mut driver| driver.cpu_touch(address, is_write(&*context.cast())));
        *libc::__errno_location() = errno;
        if served {
            return;
        }
        forgo_core_dump();
        let previous = PREVIOUS.wait();
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                sigaction(signal, previous, ptr::null_mut());
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, extern "C" fn(c_int, *mut siginfo_t, *mut c_void)>(handler)(
                    signal, info, context,
                )
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn is_write(context: &libc::ucontext_t) -> bool {
    context.uc_mcontext.gregs[libc::REG_ERR as usize] & 2 != 0
}

/// Elsewhere a read counts as a write, so it drops a read-mostly duplicate.
#[cfg(not(target_arch = "x86_64"))]
fn is_write(_: &libc::ucontext_t) -> bool {
    true
}
