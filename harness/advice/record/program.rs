//! What `oversub profile` stores of a user's program. Its arguments are never among it.

use super::error::Result;
use super::samples::whole_rows;
use super::table::{Columns, Record};
use super::text::one_line;
use oversub_model::named::spells;
use oversub_model::{Figure, GpuMemory, ManagedPolicy, Status, Strategy};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// What a program's rows have in the column `workload`.
pub(crate) const PROGRAM_WORKLOAD: &str = "program";

#[rustfmt::skip]
pub(super) const COLUMNS: &[&str] = &[
    "workload", "program", "strategy", "ratio", "bytes", "capacity_bytes", "status", "reason",
    "steady_s", "steady_low_s", "steady_high_s", "samples", "held_bytes", "host_bytes",
    "moved_bytes", "settled_s", "processes", "result",
];
#[rustfmt::skip]
pub(super) const SAMPLE_COLUMNS: &[&str] = &[
    "strategy", "ratio", "round", "status", "reason", "result", "time_s", "wall_s",
    "capacity_bytes", "held_bytes", "host_bytes", "moved_bytes", "settled_s", "processes",
];

/// What `profile` was asked for. With the command, it is all that resuming needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProfileSettings {
    pub program: String,
    pub memories: Vec<GpuMemory>,
    pub ratios: Vec<f64>,
    pub runs: u32,
    /// The policy in force, after its ceiling.
    pub managed: ManagedPolicy,
    pub host_limit: Option<u64>,
    pub timeout_s: Option<f64>,
    /// With none, a time is the whole command's.
    pub time_from: Option<String>,
    pub result_from: Option<String>,
    /// The share by which numeric results may differ.
    pub tolerance: Option<f64>,
}

impl ProfileSettings {
    /// Whether the first run only fills the file cache and finds the peak. Its slow start-up would
    /// make every slowdown look smaller, and a median of fewer than three runs does not leave it out.
    pub fn has_warm_up(&self) -> bool {
        self.time_from.is_none() && self.runs < 3
    }
}

/// One run of the command: a row of a profile's `samples.csv`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ProgramSample {
    #[serde(rename = "strategy")]
    pub memory: GpuMemory,
    pub ratio: Option<f64>,
    pub round: u32,
    pub status: Status,
    pub reason: String,
    pub result: String,
    pub time_s: Option<f64>,
    /// The whole command's time.
    pub wall_s: Option<f64>,
    /// The device memory that it could use, also where that was the whole GPU's.
    pub capacity_bytes: Option<u64>,
    pub held_bytes: Option<u64>,
    pub host_bytes: Option<u64>,
    pub moved_bytes: Option<u64>,
    pub settled_s: Option<f64>,
    pub processes: Option<u64>,
}

/// A program in one kind of memory at one capacity.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "workload", rename = "program")]
pub struct ProgramRow {
    pub program: String,
    #[serde(rename = "strategy")]
    pub memory: GpuMemory,
    /// As it was asked for. `None` with the whole GPU.
    pub ratio: Option<f64>,
    /// `None` for the run that fits. A job that is too large for the GPU has no such row.
    pub capacity_bytes: Option<u64>,
    pub status: Status,
    pub reason: String,
    /// The peak of its largest process with the whole GPU, which is the same in every row.
    pub bytes: Option<u64>,
    /// That peak in this row's own runs, where a framework may have given its cache back.
    pub held_bytes: Option<u64>,
    /// The peaks on the host of all its processes, added up. Unknown for managed memory.
    pub host_bytes: Option<u64>,
    pub moved_bytes: Option<u64>,
    /// Seconds from the first spill to the last move.
    pub settled_s: Option<f64>,
    /// How many processes allocated, each counted once for each GPU.
    pub processes: Option<u64>,
    /// Only a row whose status is `ok` has one.
    #[serde(rename = "steady")]
    pub time: Option<Figure>,
    pub samples: Option<u64>,
    /// What `--result-from` found.
    pub result: String,
}

impl ProgramRow {
    /// The peak as a multiple of the capacity.
    pub fn oversubscription(&self) -> Option<f64> {
        Some(self.bytes? as f64 / self.capacity_bytes? as f64)
    }

    /// The benchmark's strategy that allocates the same kind of memory.
    pub fn strategy(&self) -> Strategy {
        let gives_it = |strategy: &&Strategy| strategy.properties().gpu_memory == self.memory;
        Strategy::ALL.iter().find(gives_it).copied().unwrap_or(Strategy::Device)
    }
}

pub(super) fn is_program(record: &Record) -> bool {
    record.value("workload").is_some_and(|workload| spells(workload, PROGRAM_WORKLOAD))
}

pub(super) fn row(record: &Record, columns: &[&str]) -> Result<ProgramRow> {
    let given = json!({"workload": PROGRAM_WORKLOAD, "program": one_line(record.text("program"))});
    let row: ProgramRow = record.read(columns, given)?;
    let is_ok = row.status == Status::Ok;
    match row {
        _ if row.program.is_empty() => Err(record.lacks("program")),
        ProgramRow { bytes: None, .. } if is_ok => Err(record.lacks("bytes")),
        ProgramRow { time: None, .. } if is_ok => Err(record.lacks("steady_s")),
        // It would pass for the run that fits.
        ProgramRow { ratio: Some(_), capacity_bytes: None, .. } if is_ok => {
            Err(record.lacks("capacity_bytes"))
        }
        _ => Ok(row),
    }
}

pub(super) fn samples(table: &[u8]) -> Result<Vec<ProgramSample>> {
    let columns =
        Columns { names: SAMPLE_COLUMNS, required: &[&["strategy"], &["round"], &["wall_s"]] };
    whole_rows(table, &columns, |record| record.read(SAMPLE_COLUMNS, json!({})))
}
