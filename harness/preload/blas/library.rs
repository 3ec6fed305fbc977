//! Finding the cuBLAS that a caller means, in a process that may hold two versions of it.

use crate::loader;
use crate::status::{SUCCESS, Status};
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int, c_void};

/// A handle from dlopen, through which a function's companions are found.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Library(usize);

/// One of our functions, and cuBLAS's own definitions of it.
pub struct Definitions {
    name: &'static CStr,
    found: Mutex<Found>,
}

struct Found {
    /// How many libraries the process had ever loaded by then.
    loads: u64,
    all: Vec<Definition>,
    /// Where there are several. Naming a caller searches all of its symbols, so that is done once.
    by_call_site: BTreeMap<CallSite, Definition>,
}

type Definition = (Library, usize);
/// Enough frames to pass our own.
type CallSite = [usize; 12];

impl Found {
    const fn new(loads: u64, all: Vec<Definition>) -> Self {
        Self { loads, all, by_call_site: BTreeMap::new() }
    }
}

// The loader is never called with a lock held, since it may be the one that called us.
impl Definitions {
    pub const fn of(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("not a C string") };
        Self { name, found: Mutex::new(Found::new(0, Vec::new())) }
    }

    /// The one that would have served this call.
    ///
    /// # Safety
    /// `F` is the function's type.
    #[inline]
    pub unsafe fn serving<F>(&self) -> Option<(Library, F)> {
        let mut loads = 0;
        each_library(&mut |info| (loads = info.dlpi_adds, false).1);
        let mut found = self.found.lock();
        if found.loads != loads {
            *found =
                Found::new(loads, MutexGuard::unlocked(&mut found, || definitions_of(self.name)));
        }
        let (library, address) = match found.all[..] {
            [only] => only,
            _ => self.linked_by_caller(&mut found)?,
        };
        // SAFETY: the caller's promise.
        Some((library, unsafe { std::mem::transmute_copy(&address) }))
    }

    #[inline(never)]
    fn linked_by_caller(&self, found: &mut MutexGuard<Found>) -> Option<Definition> {
        let site = MutexGuard::unlocked(found, loader::return_addresses);
        if let Some(&known) = found.by_call_site.get(&site) {
            return Some(known);
        }
        let linked = MutexGuard::unlocked(found, || {
            Some(loader::symbol(loader::loaded(loader::callers().next()?), self.name) as usize)
        });
        let meant = *found.all.iter().find(|it| Some(it.1) == linked).or(found.all.first())?;
        found.by_call_site.insert(site, meant);
        Some(meant)
    }
}

/// The library and function that would have served a call of one of ours. With none, that returns.
macro_rules! serving {
    ($name:ident($($ty:ty),*)) => {{
        static REAL: $crate::blas::library::Definitions =
            $crate::blas::library::Definitions::of(concat!(stringify!($name), "\0"));
        // SAFETY: cuBLAS's function has the signature of ours.
        match unsafe { REAL.serving::<unsafe extern "C" fn($($ty),*) -> Status>() } {
            Some(found) => found,
            None => return $crate::blas::NOT_INITIALIZED,
        }
    }};
}
pub(super) use serving;

impl Library {
    pub fn stream_of(self, handle: usize) -> Option<usize> {
        let mut stream = 0;
        // SAFETY: this is the function's type, and the handle is the program's.
        let status = unsafe {
            let get: unsafe extern "C" fn(usize, *mut usize) -> Status =
                self.function(c"cublasGetStream_v2")?;
            get(handle, &mut stream)
        };
        (status == SUCCESS).then_some(stream)
    }

    /// # Safety
    /// `F` is the function's type.
    pub unsafe fn function<F>(self, name: &'static CStr) -> Option<F> {
        static KNOWN: Mutex<BTreeMap<(Library, &CStr), usize>> = Mutex::new(BTreeMap::new());
        let known = KNOWN.lock().get(&(self, name)).copied();
        let address = known.unwrap_or_else(|| {
            let address = loader::symbol(self.0 as *mut c_void, name) as usize;
            KNOWN.lock().insert((self, name), address);
            address
        });
        // SAFETY: the caller's promise.
        (address != 0).then(|| unsafe { std::mem::transmute_copy(&address) })
    }
}

/// In the order in which they were loaded.
#[cold]
fn definitions_of(name: &CStr) -> Vec<Definition> {
    let mut paths: Vec<CString> = Vec::new();
    each_library(&mut |info| {
        // SAFETY: the loader gives a C string.
        paths.extend(
            (!info.dlpi_name.is_null()).then(|| unsafe { CStr::from_ptr(info.dlpi_name) }.into()),
        );
        true
    });
    let defines = |path: &CString| {
        let library = loader::loaded(path);
        let address = loader::symbol(library, name);
        let (holder, _) = loader::locate(address)?;
        let is_its_own = holder == path.as_c_str() && holder != loader::own_path();
        is_its_own.then_some((Library(library as usize), address as usize))
    };
    paths.iter().filter_map(defines).collect()
}

/// Calls `visit` for each loaded library, for as long as it gives true.
fn each_library(mut visit: &mut dyn FnMut(&libc::dl_phdr_info) -> bool) {
    unsafe extern "C" fn step(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader gives a live description, and the pointer that it was given below.
        unsafe { (!(*visit.cast::<&mut dyn FnMut(&libc::dl_phdr_info) -> bool>())(&*info)).into() }
    }
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
}
