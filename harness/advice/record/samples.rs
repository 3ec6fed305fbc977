//! `samples.csv`: one row for each raw time.

use super::cases::case;
use super::error::Result;
use super::table::{self, Columns, Record, Table};
use super::text::decode;
use oversub_model::{Sample, Workload};
use serde_json::json;

pub(crate) const FILE: &str = "samples.csv";
pub(super) const LARGEST_FILE: u64 = 256 << 20;

#[rustfmt::skip]
pub(super) const COLUMNS: &[&str] = &[
    "strategy", "dtype", "m", "n", "k", "batch", "capacity_bytes", "round", "timing", "time_s",
    "in_s", "gemm_s", "out_s", "read_s", "workload", "throttled", "outlier",
];
const REQUIRED: &[&[&str]] =
    &[&["strategy"], &["dtype"], &["m"], &["n"], &["k"], &["timing"], &["time_s"]];

/// The samples, without a torn last one. Those that name no workload get `workload`.
pub fn parse(bytes: &[u8], workload: Workload) -> Result<Vec<Sample>> {
    let read = |record: Record| record.read(COLUMNS, json!(case(&record, workload)?));
    whole_rows(bytes, &Columns { names: COLUMNS, required: REQUIRED }, read)
}

pub(super) fn whole_rows<T>(
    bytes: &[u8],
    columns: &Columns,
    read: impl Fn(Record) -> Result<T>,
) -> Result<Vec<T>> {
    let text = decode(bytes)?;
    let table = Table::parse(&text, columns)?;
    let whole = table.records().filter(|record| !record.as_ref().is_ok_and(Record::is_torn));
    whole.map(|record| read(record?.checked()?)).collect()
}

/// A header and a line for each sample.
pub fn to_table(samples: &[Sample]) -> Vec<u8> {
    table::to_table(COLUMNS, samples)
}
