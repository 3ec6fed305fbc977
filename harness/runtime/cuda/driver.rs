//! Loading the driver.

use super::symbols::{require, symbol_table};
use super::{Error, Result};
use cudarc::driver::sys::{
    self, CUDA_MEMCPY2D, CUcontext, CUdevice, CUdeviceptr, CUevent, CUfunction, CUmemoryPool,
    CUmodule, CUstream,
};
use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

pub const NON_BLOCKING: u32 = 1;
/// CU_EVENT_DISABLE_TIMING.
pub const NO_TIMING: u32 = 2;
pub const ON_DEVICE: i32 = 1;
pub const PINNED: i32 = 1;
pub const READ_WRITE: i32 = 3;
pub const FILE_DESCRIPTOR: i32 = 1;
pub const ATTACH_GLOBAL: u32 = 1;

// cudarc's forms of these three follow its CUDA version, and the older ones have no host location.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Location {
    pub kind: i32,
    pub id: i32,
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct AllocationProperties {
    pub kind: i32,
    pub exported_as: i32,
    pub location: Location,
    pub windows_metadata: usize,
    pub compression: u8,
    pub is_rdma_capable: u8,
    pub usage: u16,
    pub reserved: u32,
}

#[repr(C)]
pub struct AccessDescription {
    pub location: Location,
    pub flags: i32,
}

symbol_table! {
    Driver in "the driver" fails with Driver {
        cuInit(flags: u32);
        cuDriverGetVersion(version: *mut i32);
        cuDeviceGetCount(count: *mut i32);
        cuDeviceGetName(name: *mut c_char, length: i32, device: CUdevice);
        cuDeviceGetUuid(uuid: *mut [u8; 16], device: CUdevice);
        cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: CUdevice);
        cuDeviceGetPCIBusId(id: *mut c_char, length: i32, device: CUdevice);
        cuDeviceGetAttribute(value: *mut i32, attribute: i32, device: CUdevice);
        cuDeviceCanAccessPeer(can: *mut i32, device: CUdevice, peer: CUdevice);
        cuCtxSetCurrent(context: CUcontext);
        cuCtxGetCurrent(context: *mut CUcontext);
        cuCtxGetDevice(device: *mut CUdevice);
        cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
        cuDevicePrimaryCtxRelease_v2(device: CUdevice);
        cuCtxGetFlags(flags: *mut u32);
        cuCtxSetFlags(flags: u32);
        cuCtxSynchronize();
        cuDevicePrimaryCtxGetState(device: CUdevice, flags: *mut u32, is_active: *mut i32);
        cuThreadExchangeStreamCaptureMode(mode: *mut i32);
        cuStreamCreate(stream: *mut CUstream, flags: u32);
        cuStreamDestroy_v2(stream: CUstream);
        cuStreamGetFlags(stream: CUstream, flags: *mut u32);
        cuStreamQuery(stream: CUstream);
        cuStreamSynchronize(stream: CUstream);
        cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32);
        cuStreamIsCapturing(stream: CUstream, status: *mut i32);
        cuStreamGetCaptureInfo_v2(
            stream: CUstream, status: *mut i32, id: *mut u64, graph: *mut usize,
            dependencies: *mut usize, count: *mut usize
        );
        cuUserObjectCreate(
            object: *mut usize, data: usize, destroy: extern "C" fn(usize), references: u32, flags: u32
        );
        cuGraphRetainUserObject(graph: usize, object: usize, references: u32, flags: u32);
        cuEventCreate(event: *mut CUevent, flags: u32);
        cuEventDestroy_v2(event: CUevent);
        cuEventRecord(event: CUevent, stream: CUstream);
        cuEventQuery(event: CUevent);
        cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);
        cuMemGetInfo_v2(free: *mut usize, total: *mut usize);

        cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
        cuMemFree_v2(address: CUdeviceptr);
        cuMemHostAlloc(host: *mut *mut c_void, bytes: usize, flags: u32);
        cuMemHostGetDevicePointer_v2(address: *mut CUdeviceptr, host: *mut c_void, flags: u32);
        cuMemFreeHost(host: *mut c_void);
        cuMemHostRegister_v2(host: *mut c_void, bytes: usize, flags: u32);
        cuMemHostUnregister(host: *mut c_void);
        cuPointerGetAttribute(value: *mut c_void, attribute: i32, address: CUdeviceptr);
        cuMemAllocAsync(address: *mut CUdeviceptr, bytes: usize, stream: CUstream);
        cuMemFreeAsync(address: CUdeviceptr, stream: CUstream);
        cuDeviceGetDefaultMemPool(pool: *mut CUmemoryPool, device: CUdevice);
        cuMemPoolSetAttribute(pool: CUmemoryPool, attribute: i32, value: *mut c_void);
        cuMemPoolTrimTo(pool: CUmemoryPool, bytes: usize);

        cuMemGetAllocationGranularity(
            bytes: *mut usize, properties: *const AllocationProperties, option: i32
        );
        cuMemAddressReserve(
            address: *mut CUdeviceptr, bytes: usize, alignment: usize, hint: CUdeviceptr, flags: u64
        );
        cuMemAddressFree(address: CUdeviceptr, bytes: usize);
        cuMemCreate(
            handle: *mut u64, bytes: usize, properties: *const AllocationProperties, flags: u64
        );
        cuMemRelease(handle: u64);
        cuMemExportToShareableHandle(file: *mut i32, handle: u64, kind: i32, flags: u64);
        cuMemImportFromShareableHandle(handle: *mut u64, file: usize, kind: i32);
        cuMemMap(address: CUdeviceptr, bytes: usize, offset: usize, handle: u64, flags: u64);
        cuMemUnmap(address: CUdeviceptr, bytes: usize);
        cuMemSetAccess(
            address: CUdeviceptr, bytes: usize, access: *const AccessDescription, count: usize
        );

        cuMemAllocManaged(address: *mut CUdeviceptr, bytes: usize, flags: u32);
        // CUDA 13's header maps these two names to `_v2`, but the exported symbols keep the old
        // arguments, and are the only forms that every driver has.
        cuMemPrefetchAsync(address: CUdeviceptr, bytes: usize, to: CUdevice, stream: CUstream);
        cuMemAdvise(address: CUdeviceptr, bytes: usize, advice: i32, device: CUdevice);
        cuMemPrefetchBatchAsync(
            addresses: *const CUdeviceptr, sizes: *const usize, count: usize,
            locations: *const [i32; 2], firsts: *const usize, location_count: usize,
            flags: u64, stream: CUstream
        );
        cuMemDiscardBatchAsync(
            addresses: *const CUdeviceptr, sizes: *const usize, count: usize,
            flags: u64, stream: CUstream
        );

        cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
        cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream);
        cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream);
        cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
        cuMemcpyPeerAsync(
            to: CUdeviceptr, to_context: CUcontext, from: CUdeviceptr, from_context: CUcontext,
            bytes: usize, stream: CUstream
        );
        cuMemcpy2DAsync_v2(copy: *const CUDA_MEMCPY2D, stream: CUstream);
        cuMemsetD8Async(address: CUdeviceptr, value: u8, bytes: usize, stream: CUstream);

        cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
        cuModuleUnload(module: CUmodule);
        cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
        cuKernelGetFunction(function: *mut CUfunction, kernel: CUfunction);
        cuFuncGetAttribute(value: *mut i32, attribute: i32, function: CUfunction);
        cuFuncGetParamInfo(function: CUfunction, index: usize, offset: *mut usize, bytes: *mut usize);
        cuLaunchKernel(
            function: CUfunction, grid_x: u32, grid_y: u32, grid_z: u32,
            block_x: u32, block_y: u32, block_z: u32, shared_bytes: u32,
            stream: CUstream, parameters: *mut *mut c_void, extra: *mut *mut c_void
        );
    }
}

/// What cudarc's contexts, streams and events call, and what frees memory.
const ESSENTIAL: &[&str] = &[
    "cuDeviceGet",
    "cuDeviceGetAttribute",
    "cuDevicePrimaryCtxRetain",
    "cuDevicePrimaryCtxRelease_v2",
    "cuCtxGetCurrent",
    "cuCtxSetCurrent",
    "cuCtxSynchronize",
    "cuStreamCreate",
    "cuStreamDestroy_v2",
    "cuStreamWaitEvent",
    "cuStreamSynchronize",
    "cuEventSynchronize",
    "cuEventCreate",
    "cuEventDestroy_v2",
    "cuEventRecord",
    "cuMemFree_v2",
    "cuMemFreeHost",
];

/// cudarc asks every device about memory pools, which older drivers reject.
const OLDEST_VERSION: i32 = 11020;

impl Driver {
    /// The initialised driver.
    pub(crate) fn get() -> Result<&'static Self> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        DRIVER.get_or_init(Self::load).as_ref().map_err(Error::clone)
    }

    fn load() -> Result<Self> {
        super::soname::prefer_the_runtimes_driver();
        // SAFETY: loading the driver runs only its own initialisers.
        let library = unsafe { sys::is_culib_present().then(|| sys::culib()) };
        let library = library.ok_or(Error::NoDriver)?;
        let driver = Self::resolve(library);
        // SAFETY: 0 is the only flag value.
        unsafe { driver.cuInit(0) }?;
        let version = driver.version()?;
        if version < OLDEST_VERSION {
            return Err(Error::OldDriver(version));
        }
        require(library, "the driver", ESSENTIAL)?;
        Ok(driver)
    }

    /// The newest CUDA that the driver supports, as 1000 * major + 10 * minor.
    pub(crate) fn version(&self) -> Result<i32> {
        let mut version = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { self.cuDriverGetVersion(&mut version) }?;
        Ok(version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_structs_have_the_sizes_of_the_drivers() {
        assert_eq!(size_of::<AllocationProperties>(), size_of::<sys::CUmemAllocationProp>());
        assert_eq!(size_of::<AccessDescription>(), size_of::<sys::CUmemAccessDesc>());
    }
}
