//! Memory for the CPU, pinned where there is a GPU.

use super::{AllocError, Allocator, Buffer, MemoryKind, byte_count};
use bytemuck::Pod;
use std::fmt;

/// The host's side of a copy: pinned memory where there is an allocator, and plain memory otherwise.
///
/// It is a cudarc `HostSlice`, so the stream's `memcpy_htod` and `memcpy_dtoh` take it, and do not
/// block when it is pinned.
///
/// ```
/// use oversub::{Allocator, HostBuffer};
///
/// let allocator = Allocator::open(0).ok();
/// let mut numbers = HostBuffer::<f32>::new(allocator.as_ref(), 1000)?;
/// numbers.as_mut_slice()?.fill(1.0);
/// assert_eq!(numbers.is_pinned(), allocator.is_some());
/// # Ok::<(), oversub::AllocError>(())
/// ```
pub struct HostBuffer<T>(pub(crate) HostStorage<T>);

pub(crate) enum HostStorage<T> {
    Plain(Vec<T>),
    Pinned(Buffer<T>),
}

impl<T: Pod> HostBuffer<T> {
    /// `len` elements with arbitrary values. With an allocator it is pinned or fails, never plain.
    pub fn new(allocator: Option<&Allocator>, len: usize) -> Result<Self, AllocError> {
        let storage = match allocator {
            Some(allocator) => {
                HostStorage::Pinned(allocator.lend(Some(MemoryKind::Pinned), None, len)?)
            }
            None => HostStorage::Plain(bytemuck::try_zeroed_vec(len).map_err(|()| {
                let requested = byte_count::<T>(len);
                AllocError::OutOfMemory { kind: None, requested, limit: None }
            })?),
        };
        Ok(Self(storage))
    }

    /// Waits for copies to and from the buffer, and gives its elements.
    pub fn as_slice(&self) -> Result<&[T], AllocError> {
        match &self.0 {
            HostStorage::Plain(elements) => Ok(elements),
            HostStorage::Pinned(buffer) => buffer.as_slice(),
        }
    }

    /// As [`Self::as_slice`], to write.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T], AllocError> {
        match &mut self.0 {
            HostStorage::Plain(elements) => Ok(elements),
            HostStorage::Pinned(buffer) => buffer.as_mut_slice(),
        }
    }
}

impl<T> HostBuffer<T> {
    /// Whether it is pinned. If not, it is plain memory that no ledger counts.
    pub fn is_pinned(&self) -> bool {
        matches!(self.0, HostStorage::Pinned(_))
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        match &self.0 {
            HostStorage::Plain(elements) => elements.len(),
            HostStorage::Pinned(buffer) => buffer.len(),
        }
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T> fmt::Debug for HostBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostBuffer")
            .field("pinned", &self.is_pinned())
            .field("len", &self.len())
            .finish()
    }
}
