//! Getting between a program and the driver, however it finds the driver's functions.
//!
//! A direct link binds to our names, since we are loaded first. cuGetProcAddress is one of those.
//! dlopen of the driver gives an empty library that needs us and then the driver, so that dlsym
//! looks in that order. dlsym itself is left alone.

use libc::{RTLD_LAZY, RTLD_NEXT, RTLD_NOLOAD};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

const DRIVER: &CStr = c"libcuda.so.1";
/// It is unpacked beside this library.
const FRONT: &str = "liboversub_front.so";

type Dlopen = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;

/// An address that is looked up when first needed. It takes no lock, since the loader may hold its own.
pub struct Lookup(AtomicPtr<c_void>);

impl Lookup {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    #[inline]
    pub fn get(&self, find: impl FnOnce() -> *mut c_void) -> *mut c_void {
        let mut address = self.0.load(Relaxed);
        if address.is_null() {
            address = find();
            self.0.store(address, Relaxed);
        }
        address
    }
}

fn real_dlopen() -> Dlopen {
    static REAL: Lookup = Lookup::new();
    // SAFETY: the C library has this function, with this signature.
    unsafe { std::mem::transmute(REAL.get(|| libc::dlsym(RTLD_NEXT, c"dlopen".as_ptr()))) }
}

/// A library that is already loaded, or null.
pub fn loaded(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string, and nothing is loaded.
    unsafe { real_dlopen()(name.as_ptr(), RTLD_LAZY | RTLD_NOLOAD) }
}

/// Null if the library is, or has no such symbol. The program's next dlerror does not hear of it.
pub fn symbol(library: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: the handle is from dlopen and is never closed, and the name is a C string.
    unsafe {
        let found = if library.is_null() { library } else { libc::dlsym(library, name.as_ptr()) };
        libc::dlerror();
        found
    }
}

/// The driver itself, or null.
pub fn driver() -> *mut c_void {
    static HANDLE: Lookup = Lookup::new();
    // SAFETY: loading the driver runs only its own initialisers.
    HANDLE.get(|| unsafe { real_dlopen()(DRIVER.as_ptr(), RTLD_LAZY) })
}

/// The path of the library that holds `address`, and the symbol that starts there.
pub fn locate(address: *const c_void) -> Option<(&'static CStr, Option<&'static CStr>)> {
    // SAFETY: dladdr only looks the address up. Its strings last while that library is loaded.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null()).then(|| {
            let is_exact = std::ptr::eq(info.dli_saddr, address) && !info.dli_sname.is_null();
            (CStr::from_ptr(info.dli_fname), is_exact.then(|| CStr::from_ptr(info.dli_sname)))
        })
    }
}

pub fn own_path() -> &'static CStr {
    locate(own_path as *const c_void).map_or(c"", |(path, _)| path)
}

pub fn file_name(path: &CStr) -> &[u8] {
    path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// Those on this thread's stack, nearest first, and then zeros.
pub fn return_addresses<const FRAMES: usize>() -> [usize; FRAMES] {
    let mut frames = [0; FRAMES];
    // SAFETY: the length is the array's, and its elements have the size of pointers.
    unsafe { libc::backtrace(frames.as_mut_ptr().cast(), FRAMES as c_int) };
    frames
}

/// The libraries of the callers on this thread's stack, nearest first, without ours.
pub fn callers() -> impl Iterator<Item = &'static CStr> {
    let (own, frames) = (own_path(), return_addresses::<40>().into_iter());
    frames.filter_map(|frame| Some(locate(frame as _)?.0)).filter(move |&path| path != own)
}

/// Our function of the same name as the driver's at `address`, if we have one.
pub fn substitute(address: *mut c_void) -> Option<*mut c_void> {
    static OWN: Lookup = Lookup::new();
    // dladdr takes microseconds, and some libraries look a function up for every launch.
    static SEEN: Mutex<BTreeMap<usize, Option<usize>>> = Mutex::new(BTreeMap::new());
    // It never waits for the lock, which a fork may have left held.
    let seen = SEEN.try_lock().and_then(|seen| seen.get(&(address as usize)).copied());
    let ours = seen.unwrap_or_else(|| {
        let ours = || Some(symbol(OWN.get(|| loaded(own_path())), locate(address)?.1?) as usize);
        let ours = ours().filter(|&ours| ours != 0);
        SEEN.try_lock().map(|mut seen| seen.insert(address as usize, ours));
        ours
    });
    ours.map(|ours| ours as *mut c_void)
}

/// Which function serves a dlopen of `name`.
unsafe extern "C" fn route(name: *const c_char) -> Dlopen {
    // SAFETY: dlopen's name is null or a C string.
    let file = (!name.is_null()).then(|| file_name(unsafe { CStr::from_ptr(name) }));
    if file.is_some_and(|file| file.starts_with(b"libcuda.so")) {
        open_driver
    } else {
        real_dlopen()
    }
}

unsafe extern "C" fn open_driver(name: *const c_char, flags: c_int) -> *mut c_void {
    let front = Path::new(OsStr::from_bytes(own_path().to_bytes())).with_file_name(FRONT);
    let Ok(front) = CString::new(front.into_os_string().into_vec()) else { return null_mut() };
    let open = real_dlopen();
    // SAFETY: the arguments are dlopen's own.
    unsafe {
        // A path may name a driver that no search would find. A bare `libcuda.so` may be a stub.
        let is_bare = !CStr::from_ptr(name).to_bytes().contains(&b'/');
        let found =
            is_bare && !open(DRIVER.as_ptr(), flags).is_null() || !open(name, flags).is_null();
        if found { open(front.as_ptr(), flags & !RTLD_NOLOAD) } else { null_mut() }
    }
}

/// It jumps, and does not call, since the loader searches the RUNPATH of whoever called it.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        "push rdi", "push rsi", "push rax",
        "call {route}",
        "pop rsi", "pop rsi", "pop rdi",
        "jmp rax",
        route = sym route,
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        "stp x0, x1, [sp, #-32]!", "str x30, [sp, #16]",
        "bl {route}",
        "mov x16, x0", "ldr x30, [sp, #16]", "ldp x0, x1, [sp], #32",
        "br x16",
        route = sym route,
    );
}
