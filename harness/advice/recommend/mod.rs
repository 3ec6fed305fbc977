//! How to allocate for one GPU and job, and how sure that is.

mod estimator;
mod explain;
pub(crate) mod gpu;
#[cfg(test)]
mod laws;
mod obstacles;
mod program;
mod query;
mod shares;
#[cfg(test)]
mod tests;

pub(crate) use estimator::Estimator;
pub use program::ProgramAdvice;
pub use query::{Job, Query};

use crate::cost::Cost;
use crate::managed::ManagedDefault;
use crate::models::{self, Model};
use crate::record::{Run, Source};
use gpu::Gpu;
use oversub_model::named::named_enum;
use oversub_model::{Bytes, Dtype, GpuMemory, HostMemoryKind, MemoryClass, Strategy, Workload};
use serde::Serialize;
use std::collections::BTreeSet;

named_enum! {
    /// What a recommendation rests on, from the firmest down.
    pub enum Basis: "a basis" {
        /// `oversub run` measured this job on this model.
        Measured = "measured",
        /// It measured sizes on both sides of this one.
        Interpolated = "interpolated",
        /// Another tool's figures for this model, published or imported, cover this size.
        Published = "published",
        /// Figures for another model of the same architecture and memory class cover this size.
        SimilarGpu = "similar-gpu",
        /// No figures cover this job, so the choice is by the model's estimates.
        Rule = "rule",
    }
}

/// The answer to a [`Query`]. It serializes as `oversub recommend --json` prints it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Recommendation {
    /// How to allocate.
    pub strategy: Strategy,
    /// What that rests on.
    pub basis: Basis,
    /// The memory that kernels are given.
    pub gpu_memory: GpuMemory,
    /// The host memory that holds the data, or stages it.
    pub host_memory: HostMemoryKind,
    /// The least host memory that the job then needs.
    pub host_bytes: u64,
    /// What to call, for people to read.
    pub call: String,
    /// This job's time, at the cost asked about. `None` where no figures or rates give it.
    pub seconds: Option<f64>,
    /// That time over the same job's if it fitted: 1 if it does.
    pub slowdown: Option<f64>,
    /// The least time that the GPU's peak rates allow any strategy.
    pub floor_seconds: Option<f64>,
    /// Whether the time and slowdown are estimates, and not figures that cover this job.
    pub estimated: bool,
    /// Where they come from, for people to read.
    pub rests_on: String,
    /// Other strategies that cannot be told from it, cheapest first.
    pub tied: Vec<Strategy>,
    /// How much more the best clearly slower strategy costs: 0.25 is 25% more.
    pub margin: Option<f64>,
    /// The strategy that `margin` is against.
    pub runner_up: Option<Strategy>,
    /// Strategies that might work and have no figures. They may be faster.
    pub not_measured: Vec<Strategy>,
    pub ruled_out: Vec<RuledOut>,
    /// Whether managed memory can be this GPU's default.
    pub managed_default: ManagedDefault,
    /// Every assumption and limit of this answer, for people to read.
    pub notes: Vec<String>,
    pub gpu: String,
    pub memory_class: Option<MemoryClass>,
    #[serde(flatten)]
    pub job: Job,
    pub reuse: u64,
    pub cached: bool,
    /// As asked, but without allocation where the runs did not time it.
    #[serde(skip)]
    pub cost: Cost,
    pub free_bytes: Option<u64>,
    pub oversubscribed: bool,
    /// Whether the driver or ECC could decide if it fits.
    pub near_capacity: bool,
    /// Whether nothing says if it fits: the GPU is not known, or comes in several sizes.
    pub capacity_unknown: bool,
    pub evidence: Option<Evidence>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct RuledOut {
    pub strategy: Strategy,
    pub reason: String,
}

/// The measured point nearest to the job, and the job's own costs.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Evidence {
    #[serde(skip)]
    pub title: String,
    pub gpu: String,
    pub source: Source,
    pub workload: Workload,
    pub dtype: Dtype,
    pub n: u64,
    pub batch: u64,
    pub ballast_free_bytes: Option<u64>,
    /// Cheapest first.
    pub costs: Vec<StrategyCost>,
    pub runs: Vec<String>,
    pub credits: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct StrategyCost {
    pub strategy: Strategy,
    pub cost_s: f64,
    pub interpolated: bool,
}

/// Why there is no recommendation.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecommendError {
    /// The name fits several models.
    #[error("{typed:?} could be any of these GPUs, so give more of the name: {}", candidates.join("; "))]
    AmbiguousGpu {
        /// The name as given.
        typed: String,
        /// The models it fits.
        candidates: Vec<String>,
    },
    /// None of the strategies to choose between can hold the job on this GPU.
    #[error("no strategy can run a job of {} on this GPU: {reason}", Bytes(*needed))]
    NothingWorks {
        /// Bytes of all the job's matrices.
        needed: u64,
        /// What stands in the way.
        reason: String,
    },
    /// The query has a zero or is empty where it must not be.
    #[error("{reason}")]
    InvalidQuery {
        /// Which part.
        reason: &'static str,
    },
}

/// Answers any number of queries from one set of runs.
pub struct Advisor<'a> {
    pub(crate) models: Vec<Model<'a>>,
}

impl<'a> Advisor<'a> {
    pub fn new(runs: &'a [Run]) -> Self {
        Self { models: models::group(runs) }
    }

    pub fn recommend(&self, query: &Query) -> Result<Recommendation, RecommendError> {
        let query = query.resolved().map_err(|reason| RecommendError::InvalidQuery { reason })?;
        let gpu = Gpu::find(&self.models, &query)?;
        explain::recommendation(&Estimator::new(self, &gpu, &query))
    }

    /// The GPU that has the runs of `model`, with any others of its name and class.
    pub(crate) fn gpu_of(&self, model: &Model) -> Gpu<'_> {
        let has_run = |own: &Model| own.runs.iter().any(|&run| std::ptr::eq(run, model.runs[0]));
        let own = self.models.iter().find(|own| has_run(own));
        let query = Query::for_bytes(model.name, Workload::Gemm, 1);
        Gpu::new(model.name.to_owned(), model.spec.clone(), own, &query)
    }
}
