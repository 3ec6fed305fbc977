//! From runs to crossovers and recommendations.

mod catalogue;
pub(crate) mod compare;
pub(crate) mod cost;
pub(crate) mod crossover;
pub(crate) mod curves;
pub(crate) mod defaults;
pub(crate) mod names;
pub(crate) mod recommend;
pub(crate) mod refine;
pub(crate) mod repay;
mod results;
pub(crate) mod series;
#[cfg(test)]
mod synthetic;
pub(crate) mod tie;
pub(crate) mod twins;

pub(crate) mod public {
    pub use super::recommend::{
        Basis, ManagedDefault, Query, RecommendError, Recommendation, Verdict,
    };
    pub use super::results::{LoadError, Results};
}
