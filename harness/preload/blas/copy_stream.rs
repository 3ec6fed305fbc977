//! The stream that copies strips into the workspace, and the events that order it.

use super::intersect;
use cudarc::driver::sys::{CUDA_MEMCPY2D, CUmemorytype};
use oversub_runtime::cuda::{Driver, NO_TIMING, NON_BLOCKING, Result};
use oversub_runtime::heap::current_context;
use oversub_runtime::residency::product::{SLOTS, Transfer};
use std::ops::Range;
use std::ptr::{null, null_mut};

/// Enough for the slots of two calls.
const READERS: usize = 2 * SLOTS;

/// A place in the program's stream.
#[derive(Clone, Copy)]
pub(super) enum Before {
    PreviousCall,
    ThisCall,
}

pub(super) struct CopyStream {
    driver: &'static Driver,
    pub context: usize,
    stream: usize,
    /// By `Before`.
    places: [usize; 2],
    /// For a wait that is queued at once.
    copied: usize,
    /// Each event follows the last GEMM that read that part of the workspace. The newest is last.
    readers: [(usize, Range<u64>); READERS],
}

impl CopyStream {
    pub fn new(driver: &'static Driver) -> Result<Self> {
        let (mut stream, mut events) = (null_mut(), [null_mut(); READERS + 3]);
        // SAFETY: the pointers are to live handles, and only what was made is destroyed.
        unsafe {
            (events.iter_mut().try_for_each(|event| driver.cuEventCreate(event, NO_TIMING)))
                .and_then(|()| driver.cuStreamCreate(&mut stream, NON_BLOCKING))
                .inspect_err(|_| {
                    let made = events.iter().filter(|it| !it.is_null());
                    made.for_each(|&it| _ = driver.cuEventDestroy_v2(it));
                })?;
        }
        let [previous, this, copied, readers @ ..] = events.map(|event| event as usize);
        Ok(Self {
            driver,
            context: current_context(driver),
            stream: stream as usize,
            places: [previous, this],
            copied,
            readers: readers.map(|event| (event, 0..0)),
        })
    }

    /// Marks the place in `stream` at which a call begins.
    pub fn begin_call(&mut self, stream: usize) -> Result<()> {
        self.places.swap(0, 1);
        self.record(self.places[Before::ThisCall as usize], stream)
    }

    /// Whether a copy would have to wait for the GEMM that was queued last.
    pub fn is_being_read(&self, transfer: Transfer) -> bool {
        intersect(&self.readers[READERS - 1].1, &transfer.room())
    }

    /// Copies a strip no sooner than `after`, and makes `stream` wait for it.
    pub fn copy(&mut self, base: u64, it: Transfer, after: Before, stream: usize) -> Result<()> {
        self.wait(self.stream, self.places[after as usize])?;
        let is_full = self.readers.iter().all(|(_, read)| !read.is_empty());
        for index in 0..READERS {
            let (event, read) = &self.readers[index];
            if intersect(read, &it.room()) || is_full && index == 0 {
                self.wait(self.stream, *event)?;
                self.readers[index].1 = 0..0;
            }
        }
        self.make_newest(&(0..0)).1 = it.room();
        (self.transfer(base, it))
            .and_then(|()| self.record(self.copied, self.stream))
            .and_then(|()| self.wait(stream, self.copied))
            .inspect_err(|_| self.finish(self.stream))
    }

    /// Keeps later copies off a strip until the GEMMs now in `stream` have read it.
    pub fn note_read(&mut self, transfer: Transfer, stream: usize) {
        let (event, _) = *self.make_newest(&transfer.room());
        if self.record(event, stream).is_err() {
            self.finish(stream);
        }
    }

    fn make_newest(&mut self, room: &Range<u64>) -> &mut (usize, Range<u64>) {
        let index = self.readers.iter().position(|(_, read)| read == room);
        self.readers[index.unwrap_or(0)..].rotate_left(1);
        &mut self.readers[READERS - 1]
    }

    fn record(&self, event: usize, stream: usize) -> Result<()> {
        // SAFETY: the event is ours, and the stream is ours or the one that cuBLAS is using.
        unsafe { self.driver.cuEventRecord(event as _, stream as _) }
    }

    fn wait(&self, stream: usize, event: usize) -> Result<()> {
        // SAFETY: as in `record`.
        unsafe { self.driver.cuStreamWaitEvent(stream as _, event as _, 0) }
    }

    fn finish(&self, stream: usize) {
        // SAFETY: as in `record`.
        let _ = unsafe { self.driver.cuStreamSynchronize(stream as _) };
    }

    fn transfer(&self, base: u64, transfer: Transfer) -> Result<()> {
        let Transfer { from, from_pitch, to, to_pitch, width, count, .. } = transfer;
        let rectangle = CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
            srcHost: null(),
            srcDevice: from,
            srcArray: null_mut(),
            srcPitch: from_pitch as usize,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
            dstHost: null_mut(),
            dstDevice: base + to,
            dstArray: null_mut(),
            dstPitch: to_pitch as usize,
            WidthInBytes: width as usize,
            Height: count as usize,
        };
        let (driver, stream) = (self.driver, self.stream as _);
        // SAFETY: the source is within one block, and the plan fits in the workspace.
        unsafe {
            match count {
                1 => driver.cuMemcpyDtoDAsync_v2(base + to, from, width as usize, stream),
                _ => driver.cuMemcpy2DAsync_v2(&rectangle, stream),
            }
        }
    }
}
