//! From runs to crossovers and recommendations.

pub(crate) mod cost;
pub(crate) mod crossover;
pub(crate) mod curves;
pub(crate) mod names;
pub(crate) mod refine;
pub(crate) mod repay;
pub(crate) mod series;
#[cfg(test)]
mod synthetic;
pub(crate) mod tie;

pub(crate) mod public {}
