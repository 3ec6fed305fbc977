//! What the loaded fake holds in this process.

/// Bytes as requested, and counts of objects, over all GPUs.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Live {
    pub device: u64,
    pub pinned: u64,
    pub registered: u64,
    pub managed: u64,
    pub pool: u64,
    /// Managed bytes that are on a GPU, in whole pages.
    pub managed_resident: u64,
    pub blas_handles: u64,
    pub streams: u64,
    pub events: u64,
    pub modules: u64,
}

/// Asks the `libcuda.so` of this process, which must run under a [`Rig`](crate::Rig).
pub fn live() -> Live {
    // SAFETY: only the fake exports this name, and with this signature.
    unsafe {
        let library = libloading::Library::new("libcuda.so").expect("live() needs a rig");
        let ask = library.get::<extern "C" fn() -> Live>(b"fakeCudaLive");
        ask.expect("libcuda.so is not the fake")()
    }
}
