//! Keeping the uses of one block in order, whichever streams they are on.
//!
//! A block has a home stream. A use there costs no driver call: the stream is kept alive, so whoever
//! must come later can wait for it then. Any other stream is only borrowed, and leaves an event.
//! cudarc's own slices keep one event for all readers, and so forget all but the last of them.

use super::Gpu;
use cudarc::driver::{CudaEvent, CudaStream, DriverError, SyncOnDrop};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// A use on any further stream is waited for by the host.
const MOST_VISITORS: usize = 16;
/// This handle means another stream on each thread.
const PER_THREAD: usize = 2;
const NOTHING_TO_DO: SyncOnDrop<'_> = SyncOnDrop::Sync(None);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// The flags are relaxed: two uses that conflict are already ordered on the host, by a borrow.
pub(super) struct Order {
    home: Arc<CudaStream>,
    used_at_home: AtomicBool,
    visitors: OnceLock<Box<[OnceLock<Visitor>; MOST_VISITORS]>>,
    /// A use could not be tracked, so only waiting for the whole GPU is safe.
    lost: AtomicBool,
}

struct Visitor {
    stream: usize,
    done: CudaEvent,
    wrote: AtomicBool,
}

fn handle(stream: &CudaStream) -> usize {
    stream.cu_stream() as usize
}

impl Order {
    pub fn new(home: Arc<CudaStream>) -> Self {
        let (used_at_home, visitors, lost) = Default::default();
        Self { home, used_at_home, visitors, lost }
    }

    pub fn home(&self) -> &Arc<CudaStream> {
        &self.home
    }

    pub fn is_home(&self, stream: &CudaStream) -> bool {
        handle(stream) == handle(&self.home) && self.can_track(stream)
    }

    /// Puts `stream` after every conflicting use. Drop the result once the new use is queued.
    pub fn enter<'a>(
        &'a self,
        gpu: &Gpu,
        stream: &'a CudaStream,
        access: Access,
    ) -> SyncOnDrop<'a> {
        self.try_enter(gpu, stream, access).unwrap_or_else(|error| {
            let _ = gpu.drain();
            self.lost.store(true, Relaxed);
            // cudarc's traits cannot fail, so this is reported as its own are: by the next call.
            stream.context().record_err::<()>(Err(error));
            NOTHING_TO_DO
        })
    }

    /// Makes `stream` the home, after every use so far.
    pub fn move_to(&mut self, gpu: &Gpu, stream: &Arc<CudaStream>) -> Result<(), DriverError> {
        let is_visited = self.visitors.get().is_some() || *self.lost.get_mut();
        if self.is_home(stream) && !is_visited {
            return Ok(());
        }
        let is_pending = (is_visited || *self.used_at_home.get_mut()) && self.can_track(stream);
        if is_pending { self.follow(gpu, stream, Access::Write) } else { self.finish(gpu) }?;
        *self = Self::new(stream.clone());
        *self.used_at_home.get_mut() = is_pending;
        Ok(())
    }

    /// Blocks the host until every use so far has ended.
    pub fn finish(&self, gpu: &Gpu) -> Result<(), DriverError> {
        if self.lost.load(Relaxed) {
            return gpu.context.synchronize();
        }
        if self.used_at_home.load(Relaxed) {
            self.home.synchronize()?;
        }
        self.visitors().try_for_each(|visitor| visitor.done.synchronize())
    }

    /// As `finish`, and the next wait is free.
    pub fn finish_and_forget(&mut self, gpu: &Gpu) -> Result<(), DriverError> {
        self.finish(gpu)?;
        *self = Self::new(self.home.clone());
        Ok(())
    }

    fn try_enter<'a>(
        &'a self,
        gpu: &Gpu,
        stream: &'a CudaStream,
        access: Access,
    ) -> Result<SyncOnDrop<'a>, DriverError> {
        self.follow(gpu, stream, access)?;
        if self.is_home(stream) {
            self.used_at_home.store(true, Relaxed);
            return Ok(NOTHING_TO_DO);
        }
        // Following may have made another context current.
        stream.context().bind_to_thread()?;
        let Some(visitor) = self.visitor(stream)? else {
            return Ok(SyncOnDrop::sync_stream(stream));
        };
        visitor.wrote.fetch_or(access == Access::Write, Relaxed);
        Ok(SyncOnDrop::Record(Some((&visitor.done, stream))))
    }

    fn follow(&self, gpu: &Gpu, stream: &CudaStream, access: Access) -> Result<(), DriverError> {
        if self.lost.load(Relaxed) {
            return self.finish(gpu);
        }
        if self.used_at_home.load(Relaxed) && !self.is_home(stream) {
            stream.join(&self.home)?;
        }
        // A new stream can have a destroyed one's handle. It takes over the event, so it waits for it.
        let conflicts = |visitor: &&Visitor| {
            access == Access::Write
                || visitor.wrote.load(Relaxed)
                || visitor.stream == handle(stream)
        };
        self.visitors().filter(conflicts).try_for_each(|visitor| stream.wait(&visitor.done))
    }

    /// The stream's entry, if it can have one.
    fn visitor(&self, stream: &CudaStream) -> Result<Option<&Visitor>, DriverError> {
        // Otherwise cudarc would not record the event.
        if !(self.can_track(stream) && stream.context().is_managing_stream_synchronization()) {
            return Ok(None);
        }
        for slot in self.visitors.get_or_init(Box::default).iter() {
            if slot.get().is_none() {
                let done = stream.context().new_event(None)?;
                let _ = slot.set(Visitor { stream: handle(stream), done, wrote: false.into() });
            }
            if let Some(visitor) = slot.get().filter(|visitor| visitor.stream == handle(stream)) {
                return Ok(Some(visitor));
            }
        }
        Ok(None)
    }

    fn visitors(&self) -> impl Iterator<Item = &Visitor> {
        self.visitors.get().into_iter().flat_map(|slots| slots.iter().map_while(OnceLock::get))
    }

    /// Freeing waits for the block's own context only.
    fn can_track(&self, stream: &CudaStream) -> bool {
        handle(stream) != PER_THREAD && stream.context().cu_ctx() == self.home.context().cu_ctx()
    }
}
