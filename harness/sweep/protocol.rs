//! What a parent and its worker say to each other: one line of JSON each way.

use crate::measure::{Monitor, Round};
use oversub_advice::record::{Machine, Source};
use oversub_model::{Dtype, ManagedPolicy, Rates};
use oversub_runtime::cuda::{self, Device};
use oversub_runtime::host::HostMemory;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::SystemTime;

/// A worker's arguments are this and its parent's process number.
pub(super) const WORKER: &str = "worker";
/// Marks a reply, since libraries may also write to standard output.
pub(super) const REPLY: &str = "oversub-reply ";
/// Marks a sign of life before a reply, which holds the samples taken since the last one.
pub(super) const PROGRESS: &str = "oversub-progress ";

/// Each is given with what answers it. The worker applies the ceiling to each policy itself.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// The number of visible GPUs.
    Count,
    /// A `Description`.
    Describe,
    /// The `Rates`.
    Calibrate(Dtype),
    /// The `Readiness` under a ballast that leaves this capacity, or under none.
    Prepare(Option<u64>),
    /// A `RoundResult`, after the samples.
    Measure(Round, ManagedPolicy),
    /// The time of this many operations on resident matrices.
    Resident(Dtype, f64),
    /// The `LinkRates`.
    Link,
    /// Whether another process is using the GPU, if that is known.
    IsShared,
    /// Why the driver gives no managed memory, if it gives none.
    ManagedFailure(ManagedPolicy),
    /// The `Limits`.
    Limits(HostMemory, ManagedPolicy),
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub is_no_gpu: bool,
    pub message: String,
}

impl From<cuda::Error> for Failure {
    fn from(error: cuda::Error) -> Self {
        Self { is_no_gpu: error.is_no_gpu(), message: error.to_string() }
    }
}

/// The things that can change from one case to the next.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Readiness {
    pub free: u64,
    pub host: HostMemory,
    /// Whether another process is using the GPU, where that is known.
    pub shared: Option<bool>,
}

impl Readiness {
    pub(super) fn read(free: u64, monitor: &Monitor) -> Self {
        Self { free, host: HostMemory::read(), shared: monitor.is_shared() }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Description {
    pub device: Device,
    pub total: u64,
    pub now: Readiness,
    /// Why nothing can be measured, such as a missing cuBLAS.
    pub obstacle: Option<String>,
    pub environment: BTreeMap<String, String>,
    /// Why its figures may mislead.
    pub cautions: Vec<String>,
    /// Filled in by the parent, where the capacity is to be chosen by them.
    #[serde(skip)]
    pub rates: BTreeMap<Dtype, Rates>,
}

impl Description {
    /// Without NVML to ask, by whether more is in use than a context and a desktop explain.
    pub fn is_shared(&self) -> bool {
        self.now.shared.unwrap_or(self.total.saturating_sub(self.now.free) > 2 << 30)
    }

    pub fn machine(&self) -> Machine {
        let device = &self.device;
        Machine {
            compute_capability: Some(device.compute_capability),
            memory_class: Some(device.memory_class),
            started: Some(humantime::format_rfc3339_seconds(SystemTime::now()).to_string()),
            card: Some(device.uuid.chars().take(8).collect()),
            total_bytes: Some(self.total),
            free_bytes: Some(self.now.free),
            host_bytes: Some(self.now.host.limit()),
            environment: self.environment.clone(),
            simulated: crate::clock::is_simulated(),
            notes: self.cautions.clone(),
            ..Machine::new(&device.name, Source::Measured)
        }
    }
}
