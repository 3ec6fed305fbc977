//! Result files: a run is a folder with `machine.json`, `cases.csv` and `samples.csv`.

mod machine;
mod row;

pub(crate) use machine::{FORMAT, Machine, Settings, Source, Workload};
pub(crate) use row::{Phases, Row, Sample, Timing};

/// A run without its raw samples, which analysis does not need.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Run {
    /// Its folder, relative to the one that was searched: never an absolute path.
    pub name: String,
    pub machine: Machine,
    pub rows: Vec<Row>,
}
