//! What is measured: a workload, a strategy, a number type and a shape.

use super::{Bytes, Shape, Strategy, Workload};
use crate::named::named_enum;
use serde::{Deserialize, Serialize};

named_enum! {
    /// The number type of a GEMM. All but `F64` accumulate in `f32`.
    pub enum Dtype: "a number type" {
        /// Single precision, without tensor cores.
        F32 = "f32" | "fp32" | "float32" | "float",
        /// Single-precision storage, multiplied as TensorFloat-32.
        Tf32 = "tf32",
        /// Double precision.
        F64 = "f64" | "fp64" | "float64" | "double",
        /// IEEE half precision.
        F16 = "f16" | "fp16" | "float16" | "half",
        /// Brain floating point.
        Bf16 = "bf16" | "bfloat16",
    }
}

impl Dtype {
    /// Bytes an element takes.
    pub const fn bytes(self) -> u64 {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::Tf32 => 4,
            Self::F64 => 8,
        }
    }
}

named_enum! {
    /// How a case ended.
    #[derive(Default)]
    pub enum Status: "a status" {
        Ok = "ok",
        OutOfMemory = "out-of-memory" | "oom",
        /// The device or its libraries lack something.
        Unsupported = "unsupported",
        /// The managed policy or the host's memory forbids it.
        Refused = "refused",
        #[default]
        Skipped = "skipped",
        TimedOut = "timed-out" | "timeout",
        WrongResult = "wrong-result",
        Failed = "failed",
    }
}

/// One thing to measure. A run holds each case at most once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Case {
    pub workload: Workload,
    pub strategy: Strategy,
    pub dtype: Dtype,
    #[serde(flatten)]
    pub shape: Shape,
    /// How many GEMMs of that shape, each on matrices of its own.
    pub batch: u64,
    /// The device memory that a ballast leaves free, if there is one.
    #[serde(rename = "capacity_bytes")]
    pub capacity: Option<u64>,
}

impl Default for Case {
    fn default() -> Self {
        Self::new(Strategy::Device, Dtype::F32, Shape::square(1))
    }
}

impl Case {
    /// One GEMM with the whole card to itself.
    pub fn new(strategy: Strategy, dtype: Dtype, shape: Shape) -> Self {
        Self { workload: Workload::Gemm, strategy, dtype, shape, batch: 1, capacity: None }
    }

    /// A case of a workload that `has_rows`, on `bytes` rounded up to whole rows of 512.
    pub fn of_bytes(workload: Workload, strategy: Strategy, bytes: u64) -> Self {
        let shape = Shape::new(128, bytes.div_ceil(512).max(1), 1);
        Self { workload, ..Self::new(strategy, Dtype::F32, shape) }
    }

    /// Bytes of its data: every A, B and C, or the rows.
    pub fn bytes(&self) -> u64 {
        if self.workload.has_rows() {
            return self.shape.m.saturating_mul(self.shape.n).saturating_mul(self.dtype.bytes());
        }
        self.shape.bytes(self.dtype).saturating_mul(self.batch)
    }

    /// Its size, in the unit that its workload is given in.
    pub fn size(&self) -> String {
        match self.workload.has_rows() {
            true => Bytes(self.bytes()).to_string(),
            false => format!("{} {}", self.dtype, self.shape),
        }
    }

    /// Floating-point operations of one pass over the batch.
    pub fn flops(&self) -> f64 {
        self.shape.flops() * self.batch as f64
    }
}
