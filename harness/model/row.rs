//! The rows of `cases.csv` and `samples.csv`. Their fields serialize under their columns' names.

use super::{Case, Figure, Status, Stop};
use crate::named::named_enum;
use serde::{Deserialize, Serialize};

/// The parts of a `first` time, in seconds, where they can be told apart.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Phases {
    #[serde(rename = "in_s")]
    pub inward: Option<f64>,
    #[serde(rename = "gemm_s")]
    pub gemm: Option<f64>,
    #[serde(rename = "out_s")]
    pub outward: Option<f64>,
    #[serde(rename = "read_s")]
    pub host_read: Option<f64>,
}

/// What became of one case. Only a row whose status is `ok` has times.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    #[serde(flatten)]
    pub case: Case,
    /// Bytes of all its matrices.
    pub bytes: u64,
    /// Free device memory just before it, if known.
    pub free_bytes: Option<u64>,
    pub status: Status,
    pub reason: String,
    pub setup: Option<Figure>,
    pub first: Option<Figure>,
    pub steady: Option<Figure>,
    #[serde(flatten)]
    pub phases: Phases,
    /// How many `first` samples there are.
    pub samples: Option<u64>,
    /// The same for `steady`.
    pub steady_samples: Option<u64>,
    pub stopped: Option<Stop>,
    /// Bytes copied to and from the device in one `first`. Unknown where the driver moves them.
    pub moved_in_bytes: Option<u64>,
    pub moved_out_bytes: Option<u64>,
    /// The least time that the measured compute and link rates allow for `first`.
    pub floor_s: Option<f64>,
    /// The same for `steady`, given what does not fit.
    pub steady_floor_s: Option<f64>,
    /// Bytes that NVML counted on the link in one `steady`.
    pub link_in_bytes: Option<u64>,
    pub link_out_bytes: Option<u64>,
    /// Major page faults in one `first`.
    pub major_faults: Option<u64>,
    /// Why its figures cannot be right, which keeps them out of all advice.
    pub suspect: Option<Suspect>,
    /// The time that as many operations took on resident matrices, in one unbroken run.
    pub resident_s: Option<f64>,
    /// Memory that had not come back after the case.
    pub leaked_bytes: Option<u64>,
    /// The tiles or block size used, for people to read.
    pub detail: String,
}

impl Row {
    /// A row with no figures.
    pub fn new(case: Case, status: Status, reason: impl Into<String>) -> Self {
        Self { case, bytes: case.bytes(), status, reason: reason.into(), ..Self::default() }
    }

    /// The time that ranks its workload.
    pub fn headline(&self) -> Option<Figure> {
        if self.case.workload.is_steady() { self.steady } else { self.first }
    }

    /// Adds to the reason.
    pub fn remark(&mut self, text: impl std::fmt::Display) {
        let separator = if self.reason.is_empty() { "" } else { "; " };
        self.reason = format!("{}{separator}{text}", self.reason);
    }
}

named_enum! {
    /// What a case's check of itself found.
    pub enum Suspect: "a reason to doubt" {
        /// A cold sample of paged memory moved no bytes.
        NothingMoved = "nothing-moved",
        BeatsFloor = "beats-floor",
    }
}

named_enum! {
    /// Which time a sample is of.
    pub enum Timing: "a timing" {
        Setup = "setup",
        First = "first",
        Steady = "steady",
        /// A `first` with a wait after each phase, taken apart when the waits would distort it.
        Phased = "phased",
    }
}

/// One raw time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    #[serde(flatten)]
    pub case: Case,
    /// Samples of one round share an allocation.
    #[serde(default)]
    pub round: u32,
    pub timing: Timing,
    #[serde(rename = "time_s")]
    pub seconds: f64,
    #[serde(flatten)]
    pub phases: Phases,
    pub throttled: bool,
    pub outlier: bool,
}

/// The difference of two readings of a clock, without the digits that subtracting made up.
pub fn in_nanoseconds(seconds: f64) -> f64 {
    (seconds * 1e9).round() / 1e9
}

impl Sample {
    /// With no phases and no flags.
    pub fn new(case: Case, round: u32, timing: Timing, seconds: f64) -> Self {
        let (phases, throttled, outlier) = Default::default();
        Self { case, round, timing, seconds: in_nanoseconds(seconds), phases, throttled, outlier }
    }
}
