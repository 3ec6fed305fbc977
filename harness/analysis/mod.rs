//! From runs to crossovers and recommendations.

pub(crate) mod public {}
