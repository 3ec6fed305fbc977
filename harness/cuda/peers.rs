//! The driver's own allocators, called with nothing around them, for the allocator's bench.

use super::{Gpu, Result};
use cudarc::driver::CudaStream;
use std::sync::Arc;

/// `cuMemAlloc`, or `cuMemAllocAsync` on a pool that keeps what is freed.
pub struct Peer {
    gpu: Arc<Gpu>,
    stream: Arc<CudaStream>,
    is_pool: bool,
}

impl Peer {
    /// For use on the calling thread.
    pub fn plain(stream: &Arc<CudaStream>) -> anyhow::Result<Self> {
        let gpu = Gpu::on(stream.context().clone())?;
        gpu.bind()?;
        Ok(Self { gpu, stream: stream.clone(), is_pool: false })
    }

    /// `None` where the GPU has no pools.
    pub fn pool(stream: &Arc<CudaStream>) -> anyhow::Result<Option<Self>> {
        let mut peer = Self::plain(stream)?;
        if !peer.gpu.device.has_pools {
            return Ok(None);
        }
        peer.gpu.retain_pool()?;
        peer.is_pool = true;
        Ok(Some(peer))
    }

    /// Allocates `bytes`, zeroes the first `touched` of them on the stream, and frees them.
    pub fn cycle(&self, bytes: usize, touched: usize) -> anyhow::Result<()> {
        let (driver, stream, mut address) = (self.gpu.driver, self.stream.cu_stream(), 0);
        let touch = |address| -> Result<()> {
            if touched == 0 {
                return Ok(());
            }
            // SAFETY: the range lies in the allocation, and the stream is live.
            unsafe { driver.cuMemsetD8Async(address, 0, touched.min(bytes), stream) }?;
            // cuMemFree is not promised to wait.
            if self.is_pool { Ok(()) } else { self.gpu.wait() }
        };
        // SAFETY: the allocation goes, once, to the partner of the call that made it, after its use.
        unsafe {
            if self.is_pool {
                driver.cuMemAllocAsync(&mut address, bytes, stream)?;
                Ok(touch(address).and(driver.cuMemFreeAsync(address, stream))?)
            } else {
                driver.cuMemAlloc_v2(&mut address, bytes)?;
                Ok(touch(address).and(driver.cuMemFree_v2(address))?)
            }
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if self.is_pool {
            let _ = self.gpu.trim_pool();
        }
    }
}
