//! Measuring, in the process that owns the GPU.

mod ballast;
mod calibrate;
mod case;
mod inputs;
mod limits;
mod link;
mod monitor;
mod reference;
mod timer;

pub(crate) use calibrate::Rates;
pub(crate) use case::{Measured, Order, warm_up_runs};
pub(crate) use limits::limits;
pub(crate) use monitor::Monitor;
pub(crate) use timer::{Fault, Timer};

use crate::cuda::{Block, Gpu, Result};
use crate::strategy::Bench;
use ballast::Ballast;
use std::sync::Arc;

/// A GPU that is ready to measure on.
pub(crate) struct Station {
    pub bench: Bench,
    pub monitor: Monitor,
    /// Writing this pushes everything else out of L2.
    l2_flush: Block,
    ballast: Ballast,
}

impl Station {
    pub fn new(gpu: Arc<Gpu>) -> Result<Self> {
        let monitor = Monitor::new(&gpu.device);
        let l2_flush = Block::device(&gpu, (2 * gpu.device.l2_bytes).max(1))?;
        Ok(Self { bench: Bench::new(gpu)?, monitor, l2_flush, ballast: Ballast::default() })
    }

    /// Holds all but `capacity` of the device's memory, or none of it, and returns what is free.
    pub fn set_capacity(&mut self, capacity: Option<u64>) -> Result<u64> {
        self.ballast.leave(&self.bench.gpu, capacity)
    }
}
