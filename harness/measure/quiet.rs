//! Waiting out the driver's own work.
//!
//! It clears freed device memory in the background. For a second or so after a ballast is freed,
//! that holds up every copy by about a millisecond, which is thirty times a small case.

use crate::cuda::{Block, Result, Side};
use crate::strategy::Bench;
use std::time::Instant;

const COPY_BYTES: u64 = 16 << 10;
/// Seconds for a small copy in and out, far above what an idle GPU takes.
const QUICK: f64 = 3e-4;
const QUICK_IN_A_ROW: u32 = 8;
/// Seconds after which slow copies are taken to be this machine's normal.
const PATIENCE: f64 = 5.0;

pub(super) fn wait_for_quiet(bench: &Bench) -> Result<()> {
    let (gpu, stream) = (&bench.gpu, &bench.blas.stream);
    let (host, device) = (Block::pinned(gpu, COPY_BYTES)?, Block::device(gpu, COPY_BYTES)?);
    until_quick(|| {
        let start = Instant::now();
        stream.copy(host.whole(), device.whole(), Side::Device)?;
        stream.copy(host.whole(), device.whole(), Side::Host)?;
        gpu.wait().map(|()| start.elapsed().as_secs_f64())
    })
}

fn until_quick(mut time: impl FnMut() -> Result<f64>) -> Result<()> {
    let (mut waited, mut streak) = (0.0, 0);
    while streak < QUICK_IN_A_ROW && waited < PATIENCE {
        let seconds = time()?;
        waited += seconds;
        streak = if seconds < QUICK { streak + 1 } else { 0 };
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copies_made(time_of: impl Fn(u32) -> f64) -> u32 {
        let mut made = 0;
        let copy = || {
            made += 1;
            Ok(time_of(made))
        };
        until_quick(copy).unwrap();
        made
    }

    #[test]
    fn it_outlasts_slow_copies_but_not_for_ever() {
        assert_eq!(copies_made(|_| 2e-5), 8);
        assert_eq!(copies_made(|copy| if copy <= 900 && copy % 4 == 0 { 1e-3 } else { 2e-5 }), 908);
        assert_eq!(copies_made(|_| 0.5), 10);
    }
}
