//! A block that is lent to other people's streams, and knows which may still be using it.

use super::order::Order;
use super::{Access, Block, Error, Kind, Result, Standing};
use bytemuck::Pod;
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, SyncOnDrop};
use std::ptr::{NonNull, slice_from_raw_parts_mut};
use std::sync::Arc;

/// Whoever holds one asks for `Access::Write` only on behalf of an exclusive borrow.
pub(crate) struct Tracked {
    block: Block,
    order: Order,
}

impl Tracked {
    /// `home` is a stream of the block's context.
    pub fn new(block: Block, home: Arc<CudaStream>) -> Self {
        Self { block, order: Order::new(home) }
    }

    pub fn kind(&self) -> Kind {
        self.block.kind()
    }

    pub fn bytes(&self) -> u64 {
        self.block.bytes()
    }

    pub fn set_standing(&mut self, standing: Standing) {
        self.block.set_standing(standing);
    }

    pub fn home(&self) -> &Arc<CudaStream> {
        self.order.home()
    }

    pub fn is_home(&self, stream: &CudaStream) -> bool {
        self.order.is_home(stream)
    }

    pub fn move_to(&mut self, stream: &Arc<CudaStream>) -> Result<()> {
        self.order.move_to(&self.block.gpu, stream).map_err(Error::of("ordering two streams"))
    }

    /// The address for a kernel, with `stream` put after every conflicting use.
    pub fn enter<'a>(
        &'a self,
        stream: &'a CudaStream,
        access: Access,
    ) -> (CUdeviceptr, SyncOnDrop<'a>) {
        let address = self.block.address().unwrap_or_default();
        (address, self.order.enter(&self.block.gpu, stream, access))
    }

    /// Queues the zeroing of the first `bytes` on the home stream.
    pub fn zero(&mut self, bytes: u64) -> Result<()> {
        let (gpu, home) = (&self.block.gpu, self.home());
        let bytes = bytes.min(self.bytes()) as usize;
        gpu.bind()?;
        let (address, _queued) = self.enter(home, Access::Write);
        // SAFETY: the range lies in the block, and the stream is live.
        unsafe { gpu.driver.cuMemsetD8Async(address, 0, bytes, home.cu_stream()) }
    }

    /// The first `len` elements, once the GPU has finished with the block.
    pub fn host<T: Pod>(&self, len: usize) -> Result<&[T]> {
        let elements = self.elements(len)?;
        self.order.finish(&self.block.gpu).map_err(Error::of("waiting for the GPU"))?;
        // SAFETY: earlier writes have ended, and a new one needs an exclusive borrow. The bytes come
        // from the driver, so they are defined, and any bytes are a `T`.
        Ok(unsafe { elements.as_ref() })
    }

    pub fn host_mut<T: Pod>(&mut self, len: usize) -> Result<&mut [T]> {
        let mut elements = self.elements(len)?;
        self.order.finish_and_forget(&self.block.gpu).map_err(Error::of("waiting for the GPU"))?;
        // SAFETY: as for `host`, and `&mut self` rules out any new use.
        Ok(unsafe { elements.as_mut() })
    }

    /// Elements that lie in the block, are aligned, and can be touched whatever else is running.
    pub(super) fn elements<T: Pod>(&self, len: usize) -> Result<NonNull<[T]>> {
        if self.kind() == Kind::Managed && !self.block.gpu.device.has_concurrent_managed {
            // Any thread may start a kernel while the slice is held, and a touch is then fatal.
            return Err(Error::Unsupported(
                "on this GPU the CPU may not touch managed memory while any kernel runs; \
                 copy with the stream's memcpy_htod and clone_dtoh",
            ));
        }
        let first = self.block.host_pointer().map_err(|_| {
            Error::Unsupported(
                "the CPU cannot reach device memory; \
                 copy with the stream's memcpy_htod and clone_dtoh",
            )
        })?;
        let fits = len.checked_mul(size_of::<T>()).is_some_and(|end| end as u64 <= self.bytes());
        NonNull::new(slice_from_raw_parts_mut(first.cast::<T>(), len))
            .filter(|_| fits && first.cast::<T>().is_aligned())
            .ok_or(Error::Misuse("a slice outside its block"))
    }
}
