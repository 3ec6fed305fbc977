//! The link's rate, which turns a launch's time into bytes.

use crate::backoff::Backoff;
use oversub_runtime::cuda::{Driver, NON_BLOCKING, Result};
use oversub_runtime::heap::Heap;
use std::ptr::null_mut;
use std::time::Duration;

const MOST_BYTES: u64 = 16 << 20;
/// The quickest counts, since the first wakes the link.
const COPIES: usize = 4;

/// Bytes a second, where it cannot be measured. It only ranks pieces.
const USUAL_RATE: f64 = 25e9;
const FIRST_PAUSE: Duration = Duration::from_secs(2);

/// The best rate so far. Other processes can slow the link for a while, so it is measured again,
/// after pauses that double.
#[derive(Default)]
pub struct Link {
    best: Option<f64>,
    pause: Backoff,
}

impl Link {
    pub fn rate(&self) -> f64 {
        self.best.unwrap_or(USUAL_RATE)
    }

    pub fn is_due(&self) -> bool {
        self.pause.is_over()
    }

    /// A failure may have cost a long wait for the GPU, so it is not repeated.
    pub fn note(&mut self, rate: Option<f64>) {
        self.pause.extend(rate.map_or(Duration::MAX, |_| FIRST_PAUSE));
        self.best = self.best.into_iter().chain(rate).reduce(f64::max);
    }
}

/// Bytes a second, from copying a piece on the host to spare device memory.
///
/// # Safety
/// No work is running on any GPU, and none can be queued meanwhile.
pub unsafe fn measure(driver: &Driver, heap: &Heap) -> Option<f64> {
    let on_host = heap.pieces().into_iter().filter(|piece| piece.is_on_host);
    let piece = on_host.max_by_key(|piece| piece.bytes)?;
    let bytes = piece.bytes.min(MOST_BYTES) as usize;
    let (mut to, mut stream, mut events) = (0, null_mut(), [null_mut(); 2]);
    // SAFETY: all but the piece is ours. That is only read, and the caller's promise.
    unsafe {
        let mut time = || -> Result<f32> {
            driver.cuMemAlloc_v2(&mut to, bytes)?;
            driver.cuStreamCreate(&mut stream, NON_BLOCKING)?;
            events.iter_mut().try_for_each(|event| driver.cuEventCreate(event, 0))?;
            (0..COPIES).try_fold(f32::MAX, |least, _| {
                let mut milliseconds = 0.0;
                driver.cuEventRecord(events[0], stream)?;
                let copied = driver.cuMemcpyDtoDAsync_v2(to, piece.address, bytes, stream);
                let recorded = driver.cuEventRecord(events[1], stream);
                driver.cuStreamSynchronize(stream).and(copied).and(recorded)?;
                driver.cuEventElapsedTime(&mut milliseconds, events[0], events[1])?;
                Ok(least.min(milliseconds))
            })
        };
        let milliseconds = time().ok().filter(|&it| it > 0.0);
        events.iter().filter(|it| !it.is_null()).for_each(|&it| _ = driver.cuEventDestroy_v2(it));
        let _ = (!stream.is_null()).then(|| driver.cuStreamDestroy_v2(stream));
        let _ = (to != 0).then(|| driver.cuMemFree_v2(to));
        milliseconds.map(|it| bytes as f64 * 1e3 / f64::from(it))
    }
}
