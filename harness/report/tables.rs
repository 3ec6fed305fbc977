//! `figures.csv` and `all-cases.csv`. Both say which case a row is of in the same columns.

use super::draw::Chart;
use super::outcome::credit;
use super::section::Section;
use super::text::{list, shortened, without_paths};
use itertools::Itertools;
use oversub_advice::record::table::{to_csv, to_lines, to_table};
use oversub_advice::record::{ProgramRow, Run};
use oversub_model::Row;
use serde_json::{Value, json};

const LONGEST_CELL: usize = 1000;
const POINT: &[&str] =
    &["panel", "part", "x_axis", "x", "y_axis", "y", "low", "high", "data", "samples"];
#[rustfmt::skip]
const CASE: &[&str] = &[
    "gpu", "architecture", "driver", "link", "source", "workload", "program", "dtype", "strategy",
    "shape", "batch", "bytes", "capacity_bytes", "ratio", "credit",
];
#[rustfmt::skip]
const RESULT: &[&str] = &[
    "run", "status", "reason", "suspect", "allocation_s", "cold_s", "cold_low_s", "cold_high_s",
    "cold_samples", "cold_floor_s", "warm_s", "warm_low_s", "warm_high_s", "warm_samples",
    "warm_floor_s", "link_in_bytes", "link_out_bytes", "host_bytes", "detail",
];

/// The fields of all these objects. Later ones prevail.
pub(super) fn merged<const N: usize>(mut objects: [Value; N]) -> Value {
    objects.iter_mut().filter_map(Value::as_object_mut).flat_map(std::mem::take).collect()
}

/// `runs` are of one GPU and source.
fn origin(gpu: &Section, runs: &[&Run]) -> Value {
    let recorded = |name: &str| {
        let values = runs.iter().filter_map(|run| run.machine.environment.get(name));
        shortened(&list(values.sorted().dedup()), LONGEST_CELL)
    };
    json!({
        "gpu": shortened(gpu.model.name, LONGEST_CELL), "architecture": gpu.architecture_name(),
        "driver": recorded("driver"), "link": recorded("link"), "source": gpu.source,
        "credit": credit(runs).map(|credit| shortened(&credit, LONGEST_CELL)),
    })
}

pub(super) fn case(gpu: &Section, runs: &[&Run], row: &Row) -> Value {
    let matrix = Some(row.case).filter(|case| !case.workload.has_rows());
    let own = json!({
        "dtype": matrix.map(|case| case.dtype), "shape": matrix.map(|case| case.shape.to_string()),
        "bytes": row.bytes, "ratio": row.free_bytes.map(|free| row.bytes as f64 / free as f64),
    });
    merged([origin(gpu, runs), json!(row.case), own])
}

pub(super) fn program(gpu: &Section, run: &Run, row: &ProgramRow) -> Value {
    let own =
        json!({"program": shortened(&row.program, LONGEST_CELL), "ratio": row.oversubscription()});
    merged([origin(gpu, &[run]), json!(row), own])
}

pub(super) fn points(points: Vec<Value>) -> Vec<u8> {
    to_lines(&[POINT, CASE].concat(), points)
}

/// A chart's path needs no quotes, and no cell holds a line end.
pub(super) fn figures(charts: &[&Chart]) -> Vec<u8> {
    let mut table = to_csv([[&["chart"], POINT, CASE].concat()]);
    for Chart { path, points, .. } in charts {
        let lines = points.split_inclusive(|byte| *byte == b'\n');
        table.extend(lines.flat_map(|line| [path.as_bytes(), b",", line].concat()));
    }
    table
}

/// Every row of every run, whether or not a chart shows it.
pub(super) fn all_cases(sections: &[Section]) -> Vec<u8> {
    let text = |text: &str| shortened(&without_paths(text), LONGEST_CELL);
    let runs = sections.iter().flat_map(|gpu| gpu.model.runs.iter().map(move |run| (gpu, *run)));
    let rows = runs.flat_map(|(gpu, run)| {
        let cases = run.rows.iter().map(move |row| {
            let result = json!({
                "status": row.status, "reason": text(&row.reason), "suspect": row.suspect,
                "allocation": row.setup, "detail": text(&row.detail),
                "cold": row.first, "cold_samples": row.first.and(row.samples),
                "warm": row.steady, "warm_samples": row.steady_samples,
                "cold_floor_s": row.floor_s, "warm_floor_s": row.steady_floor_s,
                "link_in_bytes": row.link_in_bytes, "link_out_bytes": row.link_out_bytes,
            });
            [case(gpu, &[run], row), result]
        });
        let programs = run.programs.iter().map(move |row| {
            let reason = text(&row.reason);
            let result = json!({"reason": reason, "warm": row.time, "warm_samples": row.samples});
            [program(gpu, run, row), result]
        });
        let name = json!({"run": shortened(&run.name, LONGEST_CELL)});
        cases.chain(programs).map(move |[case, result]| merged([case, result, name.clone()]))
    });
    to_table(&[CASE, RESULT].concat(), rows)
}
