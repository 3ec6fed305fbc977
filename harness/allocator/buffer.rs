//! Memory that a kernel can use.

use super::{AllocError, Allocator, BufferView, BufferViewMut, MemoryKind};
use crate::cuda::{Access, Tracked};
use bytemuck::Pod;
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop};
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

const HELD_UNTIL_DROPPED: &str = "a buffer has its block until it is dropped";

/// Device, pinned or managed memory from an [`Allocator`].
///
/// It goes wherever cudarc takes a `DevicePtr` or `DevicePtrMut`, such as copies and cuBLAS, and to
/// kernels through [`KernelArg`](crate::KernelArg). Uses on different streams are kept in order.
/// Dropping it, on any thread and with work still queued, returns it to the cache.
///
/// It cannot be freed twice:
///
/// ```compile_fail,E0382
/// fn free_twice(buffer: oversub::Buffer<f32>) {
///     drop(buffer);
///     drop(buffer);
/// }
/// ```
///
/// Nor can a view, or a slice on the host, be used after it is freed:
///
/// ```compile_fail,E0505
/// fn use_after_free(buffer: oversub::Buffer<f32>) -> usize {
///     let view = buffer.view(..).unwrap();
///     drop(buffer);
///     view.len()
/// }
/// ```
///
/// ```compile_fail,E0505
/// fn read_after_free(buffer: oversub::Buffer<f32>) -> f32 {
///     let numbers = buffer.as_slice().unwrap();
///     drop(buffer);
///     numbers[0]
/// }
/// ```
///
/// Nor can the GPU write while the host is reading:
///
/// ```compile_fail,E0502
/// fn race(stream: &std::sync::Arc<cudarc::driver::CudaStream>, mut buffer: oversub::Buffer<f32>) -> f32 {
///     let numbers = buffer.as_slice().unwrap();
///     stream.memset_zeros(&mut buffer).unwrap();
///     numbers[0]
/// }
/// ```
pub struct Buffer<T> {
    block: Option<Box<Tracked>>,
    len: usize,
    kind: MemoryKind,
    allocator: Allocator,
    element: PhantomData<T>,
}

impl<T> Buffer<T> {
    /// `block` is of `kind`, and holds `len` elements.
    pub(super) fn new(
        allocator: Allocator,
        block: Box<Tracked>,
        kind: MemoryKind,
        len: usize,
    ) -> Self {
        Self { block: Some(block), len, kind, allocator, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How it was allocated, and so how it will be freed.
    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// Some of its elements, to read. Fails if the range is not inside it.
    pub fn view(&self, range: impl RangeBounds<usize>) -> Result<BufferView<'_, T>, AllocError> {
        BufferView::whole(self.block(), self.len).view(range)
    }

    /// Some of its elements, to write. Fails if the range is not inside it.
    pub fn view_mut(
        &mut self,
        range: impl RangeBounds<usize>,
    ) -> Result<BufferViewMut<'_, T>, AllocError> {
        self.view(range).map(BufferViewMut::of_exclusive)
    }

    pub(crate) fn block(&self) -> &Tracked {
        self.block.as_ref().expect(HELD_UNTIL_DROPPED)
    }

    pub(super) fn block_mut(&mut self) -> &mut Tracked {
        self.block.as_mut().expect(HELD_UNTIL_DROPPED)
    }
}

impl<T: Pod> Buffer<T> {
    /// Waits for the GPU to finish with the buffer, and gives its elements to the CPU.
    ///
    /// Fails with [`AllocError::Unsupported`] for device memory. So it does for managed memory on a
    /// GPU without concurrent managed access, where a kernel started by any thread would make
    /// reading the slice fatal. The stream's `memcpy_htod` and `clone_dtoh` work for every kind.
    pub fn as_slice(&self) -> Result<&[T], AllocError> {
        self.block().host(self.len).map_err(AllocError::of)
    }

    /// As [`Self::as_slice`], to write.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T], AllocError> {
        let len = self.len;
        self.block_mut().host_mut(len).map_err(AllocError::of)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            self.allocator.store().give_back(block);
        }
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("kind", &self.kind).field("len", &self.len).finish()
    }
}

impl<T> DeviceSlice<T> for Buffer<T> {
    fn len(&self) -> usize {
        self.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.block().home()
    }
}

impl<T> DevicePtr<T> for Buffer<T> {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        self.block().enter(stream, Access::Read)
    }
}

impl<T> DevicePtrMut<T> for Buffer<T> {
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        self.block().enter(stream, Access::Write)
    }
}
