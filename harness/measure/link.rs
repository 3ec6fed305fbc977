//! How fast bytes cross the link: in, out and both ways at once.

use super::Station;
use crate::cuda::{Block, PacedCopy, Result, Side};
use crate::hardware::LinkRates;
use crate::strategy::pin_quickly;

const LINK_BYTES: u64 = 256 << 20;
/// Paced copies out: their quarters of the copy in, and their speed as a multiple of the one that
/// would only match the best two-way rate so far.
const PACED_TRIALS: [(u64, f64); 4] = [(2, 1.05), (2, 1.15), (3, 1.05), (3, 1.15)];

impl Station {
    pub(super) fn link_rates(&self) -> Result<LinkRates> {
        let (bench, gpu) = (&self.bench, &self.bench.gpu);
        let bytes = LINK_BYTES.min(gpu.free_bytes()? / 16).max(1);
        let bytes = bytes.next_multiple_of(4 * PacedCopy::WORD);
        let host = pin_quickly(gpu, 2 * bytes)?;
        let device = Block::device(gpu, 2 * bytes)?;
        let inward =
            || bench.inward.copy(host.range(0, bytes)?, device.range(0, bytes)?, Side::Device);
        let outward = || {
            bench.outward.copy(host.range(bytes, bytes)?, device.range(bytes, bytes)?, Side::Host)
        };
        let mut rates = LinkRates {
            inward: bytes as f64 / self.fastest(4, inward)?,
            outward: bytes as f64 / self.fastest(4, outward)?,
            duplex: 2.0 * bytes as f64 / self.fastest(4, || inward().and_then(|()| outward()))?,
        };
        // Where a copy out starves the copy in, more gets through when it is held back.
        let Ok(paced) = bench.paced_copy() else { return Ok(rates) };
        for (quarters, headroom) in PACED_TRIALS {
            let out = bytes / 4 * quarters;
            let both = (bytes + out) as f64;
            let pace = headroom * rates.duplex * out as f64 / both;
            let seconds = self.fastest(2, || {
                inward()?;
                paced.run(&bench.outward, device.range(bytes, out)?, host.range(bytes, out)?, pace)
            })?;
            rates.duplex = rates.duplex.max(both / seconds);
        }
        Ok(rates)
    }
}
