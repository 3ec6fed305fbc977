//! The timing boundary, which every strategy and `cargo bench` share.

use super::Testbed;
use super::faults::major_faults;
use crate::clock::now;
use crate::placement::{Launch, Movement, Placement};
use crate::workload::{self, Benchmark, values};
use oversub_model::{BufferSpec, Case, LinkRates, Phases, Status, in_nanoseconds};
use oversub_runtime::cuda::{self, Error};
use rayon::prelude::*;
use std::hint::black_box;

const PAGE: usize = 4096;
/// Reading this much takes longer than waking another thread.
const READ_PER_THREAD: usize = 64 << 20;
/// Untimed passes before `steady`, and the seconds after which there are no more. On an H100 the first
/// few after a copy ran up to a fifth slower.
const SETTLING: (u32, f64) = (8, 0.025);
const THROTTLE_POLL: f64 = 0.005;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Cuda(#[from] cuda::Error),
    #[error("{0}")]
    WrongResult(String),
}

impl Fault {
    pub fn status(&self) -> Status {
        match self {
            Self::WrongResult(_) => Status::WrongResult,
            Self::Cuda(Error::Refused(_)) => Status::Refused,
            Self::Cuda(error) if error.is_out_of_memory() => Status::OutOfMemory,
            Self::Cuda(error) if error.is_unsupported() => Status::Unsupported,
            Self::Cuda(_) => Status::Failed,
        }
    }
}

pub(crate) struct First {
    pub seconds: f64,
    pub phases: Phases,
    pub throttled: bool,
    pub major_faults: Option<u64>,
}

/// Takes checked samples of one case.
pub(crate) struct Timer<'a> {
    testbed: &'a Testbed,
    case: Case,
    buffers: Vec<BufferSpec>,
    units: u64,
    workload: Box<dyn Benchmark + 'a>,
    /// The link's rates, if `steady` is to count what crosses it.
    pub link: Option<LinkRates>,
    /// Bytes in and out in one pass.
    pub counted: Option<[u64; 2]>,
}

impl<'a> Timer<'a> {
    pub fn new(testbed: &'a Testbed, case: Case) -> cuda::Result<Self> {
        let workload = workload::start(&testbed.context, case)?;
        let (buffers, units) = (case.buffers(), case.units());
        Ok(Self { testbed, case, buffers, units, workload, link: None, counted: None })
    }

    /// Seconds from inputs that the CPU wrote last to outputs that it has read. With `phased`, the GPU
    /// is waited for between phases, which times them and adds a few microseconds to each.
    pub fn first(&mut self, placement: &mut dyn Placement, phased: bool) -> Result<First, Fault> {
        let gpu = &self.testbed.context.gpu;
        let passes = self.case.workload.passes();
        // Not after the preparation, whose effect on the caches it would undo.
        let faults = major_faults();
        self.make_cold(placement)?;

        let start = now();
        let lap = || phased.then(|| gpu.wait().map(|()| now() - start)).transpose();
        placement.load()?;
        let loaded = lap()?;
        for _ in 0..passes {
            self.pass(placement)?;
        }
        let multiplied = lap()?;
        placement.store()?;
        gpu.wait()?;
        let stored = now() - start;
        for (block, _) in placement.host().iter_mut().zip(&self.buffers).filter(|(_, b)| b.written)
        {
            read_pages(block.host()?);
        }
        let seconds = now() - start;

        let major_faults = major_faults().zip(faults).map(|(now, before)| now - before);
        // Asked before the check lets the GPU cool, and not where asking would outlast the sample.
        let throttled = seconds > THROTTLE_POLL && self.testbed.monitor.is_throttled();
        self.check(placement, passes)?;
        let phases = Phases {
            inward: loaded.map(in_nanoseconds),
            gemm: multiplied.zip(loaded).map(|(end, start)| in_nanoseconds(end - start)),
            outward: multiplied.map(|start| in_nanoseconds(stored - start)),
            host_read: Some(in_nanoseconds(seconds - stored)),
        };
        Ok(First { seconds, phases, throttled, major_faults })
    }

    /// Seconds for each of `count` more passes on data that is as near the GPU as it gets.
    /// `primed` runs untimed ones first, which data that moves on demand always needs.
    pub fn steady(
        &mut self,
        placement: &mut dyn Placement,
        count: u32,
        primed: bool,
        progress: &dyn Fn(),
    ) -> Result<Vec<f64>, Fault> {
        let gpu = &self.testbed.context.gpu;
        // The link is counted in a pass that is not timed, unless passes are too long to add one.
        let passes = count + u32::from(primed && self.link.is_some());
        let primed = primed || placement.movement() == Movement::OnDemand;
        self.make_cold(placement)?;
        placement.load()?;
        gpu.wait()?;
        let (start, mut priming) = (now(), 0);
        while primed && priming < SETTLING.0 && now() - start < SETTLING.1 {
            self.pass(placement)?;
            gpu.wait()?;
            priming += 1;
        }
        let mut samples = Vec::with_capacity(count as usize);
        for index in 1..=passes {
            progress();
            let link = self.link.filter(|_| index == passes);
            let (seconds, counted) = self.testbed.count_link(link, || {
                let start = now();
                self.pass(placement)?;
                gpu.wait().map(|()| now() - start)
            });
            samples.push(seconds?);
            self.counted = counted;
        }
        samples.truncate(count as usize);
        placement.store()?;
        self.check(placement, passes + priming)?;
        Ok(samples)
    }

    fn pass(&self, placement: &mut dyn Placement) -> cuda::Result<()> {
        let piece = &|buffers: &[_], piece| self.workload.launch(buffers, piece);
        placement.run(&Launch { units: self.units, piece })
    }

    fn make_cold(&self, placement: &mut dyn Placement) -> cuda::Result<()> {
        let context = &self.testbed.context;
        let flush_l2 = || context.blas.stream.poison(self.testbed.l2_flush.whole());
        placement.scrub()?;
        if self.case.strategy.is_paged() && !context.gpu.device.has_concurrent_managed {
            // Without paging, any kernel after the writes would take managed memory to the GPU.
            flush_l2()?;
            self.write_inputs(placement)?;
        } else {
            self.write_inputs(placement)?;
            flush_l2()?;
        }
        context.gpu.settle()
    }

    /// Outputs go first, so that the inputs are what the CPU's cache holds.
    fn write_inputs(&self, placement: &mut dyn Placement) -> cuda::Result<()> {
        let (outputs, inputs): (Vec<_>, Vec<_>) =
            self.buffers.iter().enumerate().partition(|(_, buffer)| buffer.written);
        for (index, buffer) in outputs.into_iter().chain(inputs) {
            let bytes = placement.host()[index].host()?;
            if buffer.read {
                self.workload.fill(index, bytes, self.case.dtype)
            } else {
                values::poison(bytes)
            }
        }
        values::leave_core_caches(self.buffers.iter().fold(0, |most, each| most.max(each.bytes)));
        Ok(())
    }

    fn check(&mut self, placement: &mut dyn Placement, passes: u32) -> Result<(), Fault> {
        let wrong = self.workload.check(placement.host(), passes)?;
        wrong.map_or(Ok(()), |what| Err(Fault::WrongResult(what)))
    }
}

/// One load from every page, the last one included.
fn read_pages(bytes: &[u8]) {
    let read = |bytes: &[u8]| {
        let loads = bytes.iter().step_by(PAGE).chain(bytes.last());
        black_box(loads.fold(0, |all, byte| all ^ byte));
    };
    if bytes.len() <= READ_PER_THREAD {
        read(bytes);
    } else {
        bytes.par_chunks(READ_PER_THREAD).for_each(read);
    }
}
