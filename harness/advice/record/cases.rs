//! `cases.csv`: one row for each case, or for each capacity of a profiled program.

use super::error::{Error, Result};
use super::program::{self, ProgramRow};
use super::table::{self, Columns, Min, Record, Table};
use super::text::{decode, quoted};
use oversub_model::{Case, Figure, Row, Shape, Status, Stop, Workload};
use serde_json::json;
use std::collections::HashMap;

pub(crate) const FILE: &str = "cases.csv";
pub(super) const LARGEST_FILE: u64 = 16 << 20;

/// The last holds no figure, so a row that reaches it has all its figures whole.
#[rustfmt::skip]
pub(super) const COLUMNS: &[&str] = &[
    "strategy", "dtype", "m", "n", "k", "batch", "bytes", "free_bytes", "status", "reason",
    "setup_s", "first_s", "steady_s", "capacity_bytes", "setup_low_s", "setup_high_s",
    "first_low_s", "first_high_s", "steady_low_s", "steady_high_s", "in_s", "gemm_s", "out_s",
    "read_s", "samples", "moved_in_bytes", "moved_out_bytes", "floor_s", "resident_s",
    "leaked_bytes", "workload", "steady_floor_s", "link_in_bytes", "link_out_bytes", "major_faults",
    "steady_samples", "suspect", "detail", "stopped",
];

const REQUIRED: &[&[&str]] = &[
    &["strategy"],
    &["dtype", "bytes"],
    &["m", "bytes"],
    &["n", "bytes"],
    &["k", "bytes"],
    &["status"],
    &["first_s", "steady_s"],
];

/// Only a row whose status is `ok` has these. Other programs leave all sorts of things in them.
#[rustfmt::skip]
const MEASURED: &[&str] = &[
    "setup_s", "setup_low_s", "setup_high_s", "first_s", "first_low_s", "first_high_s",
    "steady_s", "steady_low_s", "steady_high_s", "in_s", "gemm_s", "out_s", "read_s",
];

/// A row that names no workload gets `workload`. One that is sized in bytes needs no shape.
pub(super) fn case(record: &Record, workload: Workload) -> Result<Case> {
    let workload = record.named("workload")?.unwrap_or(workload);
    let strategy = record.named("strategy")?.ok_or_else(|| record.lacks("strategy"))?;
    let dtype = record.named("dtype")?;
    let side = |name| record.dimension(name)?.ok_or_else(|| record.lacks(name));
    let has_shape = ["m", "n", "k"].iter().any(|name| record.value(name).is_some());
    let (dtype, shape) = if workload.has_rows() && !has_shape {
        let bytes = record.whole("bytes", Min::AboveZero)?.ok_or_else(|| record.lacks("bytes"))?;
        let case = record.case_of_bytes(workload, strategy, bytes)?;
        (dtype.unwrap_or(case.dtype), case.shape)
    } else {
        (
            dtype.ok_or_else(|| record.lacks("dtype"))?,
            Shape::new(side("m")?, side("n")?, side("k")?),
        )
    };
    let batch = record.whole("batch", Min::AboveZero)?.unwrap_or(1);
    let capacity = record.whole("capacity_bytes", Min::AboveZero)?;
    Ok(Case { workload, strategy, dtype, shape, batch, capacity })
}

fn row(record: &Record, columns: &[&str], workload: Workload) -> Result<Row> {
    let case = case(record, workload)?;
    let mut fields = json!(case);
    fields["bytes"] = record.whole("bytes", Min::AboveZero)?.unwrap_or(case.bytes()).into();
    let row: Row = record.read(columns, fields)?;
    // Others often time only the warm passes.
    let steady_will_do = case.workload.is_steady() || case.workload == Workload::External;
    if row.status == Status::Ok && row.first.or(row.steady.filter(|_| steady_will_do)).is_none() {
        let column = if case.workload.is_steady() { "steady_s" } else { "first_s" };
        return Err(record.bad(format!("the status is ok, but {column} has no value")));
    }
    Ok(row)
}

/// What a `cases.csv` holds.
#[derive(Debug, Default, PartialEq)]
pub struct Cases {
    pub rows: Vec<Row>,
    pub programs: Vec<ProgramRow>,
    /// A torn last row, and intervals that an edit has made stale.
    pub left_out: Vec<Error>,
}

/// Rows that name no workload get `workload`.
pub fn parse(bytes: &[u8], workload: Workload) -> Result<Cases> {
    let text = decode(bytes)?;
    let names = [COLUMNS, program::COLUMNS].concat();
    let columns = Columns { names: &names, required: REQUIRED };
    let table = Table::parse(&text, &columns)?;
    // A row that comes again is dropped if it is the same, and otherwise refused.
    let (mut cases, mut places, mut program_places) =
        (Cases::default(), HashMap::new(), HashMap::new());
    for record in table.records() {
        let record = record?;
        let is_program = program::is_program(&record);
        if record.is_torn() || (record.ends_the_file && !is_program && lacks_its_stop(&record)) {
            cases.left_out.push(record.bad("the last row is cut short"));
            break;
        }
        let record = record.checked()?;
        if record.is_shifted_into("reason") {
            return Err(record.refuse("reason", "and the row is short: keep its empty cells"));
        }
        let is_ok = record.named("status")? == Some(Status::Ok);
        let mut columns = if is_program { program::COLUMNS } else { COLUMNS }.to_vec();
        columns.retain(|column| is_ok || !MEASURED.contains(column));
        let mut check =
            |column, figure: &mut _| check_figure(&record, column, figure, &mut cases.left_out);
        let refuse = |case: String| {
            let advice = "a run holds each case once, so put repeats in runs of their own";
            Err(record.bad(format!("a second row for {case}: {advice}")))
        };
        if is_program {
            let mut row = program::row(&record, &columns)?;
            check("steady_s", &mut row.time)?;
            let key =
                (row.program.clone(), row.memory, row.capacity_bytes, row.ratio.map(f64::to_bits));
            match cases.programs.get(*program_places.entry(key).or_insert(cases.programs.len())) {
                None => cases.programs.push(row),
                Some(earlier) if *earlier == row => {}
                _ => {
                    return refuse(format!(
                        "{} in {} memory at one capacity",
                        quoted(&row.program),
                        row.memory
                    ));
                }
            }
        } else {
            let mut row = row(&record, &columns, workload)?;
            check("setup_s", &mut row.setup)?;
            check("first_s", &mut row.first)?;
            check("steady_s", &mut row.steady)?;
            match cases.rows.get(*places.entry(row.case).or_insert(cases.rows.len())) {
                None => cases.rows.push(row),
                Some(earlier) if *earlier == row => {}
                _ => return refuse(format!("{} at {}", row.case.strategy, row.case.size())),
            }
        }
    }
    Ok(cases)
}

/// Only setup can take no time. A median that was edited has an unknown spread.
fn check_figure(
    record: &Record,
    column: &str,
    figure: &mut Option<Figure>,
    left_out: &mut Vec<Error>,
) -> Result<()> {
    let Some(Figure { median, interval }) = figure else { return Ok(()) };
    if column != "setup_s" && interval.map_or(*median, |(low, _)| low.min(*median)) == 0.0 {
        return Err(record.refuse(column, "but it and its interval must be above zero"));
    }
    let stale = interval.take_if(|&mut (low, high)| !(low..=high).contains(median));
    if stale.is_some() && left_out.is_empty() {
        left_out.push(record.bad("intervals that do not enclose their medians, from here on"));
    }
    Ok(())
}

/// Whether the file was cut in or just before the last cell of a measured row.
fn lacks_its_stop(record: &Record) -> bool {
    let was_sampled = ["steady_s", "samples"].iter().all(|name| !record.text(name).is_empty());
    let is_due = was_sampled && record.is_last("stopped");
    record.named::<Stop>("stopped").map_or(true, |stop| stop.is_none() && is_due)
}

/// A header and a line for each row.
pub fn to_table(rows: &[Row]) -> Vec<u8> {
    table::to_table(COLUMNS, rows)
}
