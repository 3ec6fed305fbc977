//! The driver's entry points that we stand in front of.
//!
//! Each is called as NVIDIA's header describes it, which is the promise behind every `unsafe` here.

/// Defines exported functions with one body. In it, `real` is the driver's function of that name,
/// and `on` makes a stream handle mean in our calls what it means in this one.
macro_rules! entry {
    ([$($name:ident),+] $signature:tt |$real:ident, $on:pat_param| $body:expr) => {
        $(entry!(@one $name $signature |$real, $on| $body);)+
    };
    ([$($name:ident),+] $signature:tt |$real:ident| $body:expr) => {
        entry!([$($name),+] $signature |$real, _| $body);
    };
    (@one $name:ident ($($argument:ident: $ty:ty),*) |$real:ident, $on:pat_param| $body:expr) => {
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
        unsafe extern "C" fn $name($($argument: $ty),*) -> $crate::status::Status {
            static REAL: $crate::loader::Lookup = $crate::loader::Lookup::new();
            let address = REAL.get(|| $crate::entry::find(concat!(stringify!($name), "\0")));
            if address.is_null() {
                return $crate::status::NOT_FOUND;
            }
            let $on = |stream| $crate::entry::stream_of(stringify!($name), stream);
            // SAFETY: the driver's function has this signature, and the caller keeps its contract.
            unsafe {
                let function: unsafe extern "C" fn($($ty),*) -> i32 = std::mem::transmute(address);
                let $real = || function($($argument),*);
                $body
            }
        }
    };
}

/// Defines functions whose body reads no argument. Each is a pointer or an integer, so its type is
/// of no matter here.
macro_rules! opaque_entries {
    (|$real:ident| $body:expr; $([$($name:ident),+]($($argument:ident),+);)+) => {
        $(entry!([$($name),+]($($argument: usize),+) |$real| $body);)+
    };
}

mod allocation;
mod contexts;
mod copies;
mod handles;
mod launches;
mod pointers;
mod pools;
mod python;
mod waits;

use crate::loader;
use crate::status::{SUCCESS, Status};
use std::ffi::{CStr, c_char, c_void};

const PER_THREAD_STREAM: usize = 2;

#[cold]
fn find(name: &str) -> *mut c_void {
    loader::symbol(
        loader::driver(),
        CStr::from_bytes_until_nul(name.as_bytes()).unwrap_or_default(),
    )
}

fn stream_of(function: &str, stream: usize) -> usize {
    let is_per_thread = function.ends_with("_ptsz") || function.ends_with("_ptds");
    if stream == 0 && is_per_thread { PER_THREAD_STREAM } else { stream }
}

entry!([cuGetProcAddress](name: *const c_char, found: *mut *mut c_void, version: i32, flags: u64)
    |real| answer(real(), name, found));
entry!([cuGetProcAddress_v2](
    name: *const c_char, found: *mut *mut c_void, version: i32, flags: u64, outcome: usize
) |real| answer(real(), name, found));

/// Going by the address that the driver chose leaves every question of version to it.
unsafe fn answer(status: Status, name: *const c_char, found: *mut *mut c_void) -> Status {
    const GIVE_MANAGED_MEMORY: [&CStr; 5] = [
        c"cuMemAllocManaged",
        c"cuMemPoolCreate",
        c"cuMemGetDefaultMemPool",
        c"cuMemGetMemPool",
        c"cuMemSetMemPool",
    ];
    // SAFETY: the driver has just read the name and written the address.
    unsafe {
        if status == SUCCESS && !found.is_null() && !(*found).is_null() {
            match loader::substitute(*found) {
                Some(ours) => *found = ours,
                // A form of these that we do not know must not get round `off`.
                None if GIVE_MANAGED_MEMORY.contains(&CStr::from_ptr(name))
                    && allocation::is_managed_off() =>
                {
                    *found = std::ptr::null_mut();
                }
                None => {}
            }
        }
    }
    status
}
