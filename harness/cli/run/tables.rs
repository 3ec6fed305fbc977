//! A run's plan and its results, as sizes by strategies.

use crate::cli::text::figures;
use crate::sweep::{Description, Gate, Readiness};
use itertools::Itertools;
use oversub_advice::record::Run;
use oversub_model::{Bytes, Case, Row, Status, Workload};
use std::collections::{BTreeMap, BTreeSet};

pub(super) fn plan(cases: &[Case], gpu: &Description, gate: &Gate) -> String {
    let row = |&case: &Case| {
        let now = Readiness { free: case.capacity.unwrap_or(gpu.now.free), ..gpu.now };
        let (status, reason) = gate.objection(case, now).unwrap_or((Status::Ok, String::new()));
        Row { free_bytes: Some(now.free), ..Row::new(case, status, reason) }
    };
    let rows: Vec<Row> = cases.iter().map(row).collect();
    let name = gpu.device.name.escape_debug();
    let tables = by_workload(&rows).map(|(workload, grid)| format!("\n{workload}\n{grid}"));
    format!("{name}: {} cases, as far as the budget goes{}", rows.len(), tables.collect::<String>())
}

pub(super) fn results(run: &Run) -> String {
    let name = run.machine.gpu.escape_debug();
    let tables = by_workload(&run.rows).map(|(workload, grid)| match workload.is_steady() {
        true => format!("{name}, {workload}: steady time of one pass, in ms\n{grid}"),
        false => format!("{name}: first time, host to host, in ms\n{grid}"),
    });
    Vec::from_iter(tables).join("\n\n")
}

fn by_workload(rows: &[Row]) -> impl Iterator<Item = (Workload, String)> {
    let workloads = BTreeSet::from_iter(rows.iter().map(|row| row.case.workload));
    workloads.into_iter().map(|workload| {
        let own = rows.iter().filter(|row| row.case.workload == workload);
        (workload, grid(&Vec::from_iter(own.cloned())))
    })
}

/// A strategy that never runs gets a line under the table, not a column.
fn grid(rows: &[Row]) -> String {
    let is_barred = |row: &&Row| matches!(row.status, Status::Refused | Status::Unsupported);
    let shown: BTreeSet<_> =
        rows.iter().filter(|row| !is_barred(row)).map(|row| row.case.strategy).collect();
    let size = |row: &&Row| (row.case.dtype, row.case.capacity, row.bytes, row.case.shape);
    let lines = BTreeMap::from_iter(rows.iter().into_group_map_by(size));

    // A size in bytes has no dtype or shape.
    let skipped = if rows[0].case.workload.has_rows() { 2 } else { 0 };
    let labels = &["dtype", "size", "bytes", "of free"][skipped..];
    let header = labels.iter().copied().chain(shown.iter().map(|strategy| strategy.name()));
    let cells = lines.into_iter().map(|((dtype, _, bytes, shape), line)| {
        let free = line.iter().find_map(|row| row.free_bytes.filter(|&free| free > 0));
        let ratio =
            free.map(|free| format!("{:.2}", bytes as f64 / free as f64)).unwrap_or_default();
        let size = [dtype.to_string(), shape.to_string(), Bytes(bytes).to_string(), ratio];
        let cell =
            |strategy| line.iter().find(|row| row.case.strategy == strategy).map(|row| cell(row));
        Vec::from_iter(
            size.into_iter()
                .skip(skipped)
                .chain(shown.iter().map(|&s| cell(s).unwrap_or_default())),
        )
    });

    let mut reasons = BTreeMap::new();
    for row in rows.iter().filter(|row| !row.reason.is_empty()) {
        reasons.entry((row.case.strategy, row.status)).or_insert(&row.reason);
    }
    let by_reason = reasons.into_iter().map(|((strategy, status), why)| ((status, why), strategy));
    let reasons =
        (by_reason.into_group_map().into_iter().sorted()).map(|((status, why), strategies)| {
            format!("\n{}, {status}: {why}", strategies.iter().join(", "))
        });
    figures(labels.len(), header, cells) + &reasons.collect::<String>()
}

fn cell(row: &Row) -> String {
    match (row.status, row.headline()) {
        (Status::Ok, Some(time)) => {
            let ms = time.median * 1e3;
            format!("{ms:.*}", (3.0 - ms.log10().floor()).clamp(0.0, 4.0) as usize)
        }
        (Status::Ok, None) if row.first.is_some() => "not reached".to_owned(),
        (Status::Ok, None) => "run".to_owned(),
        (status, _) => status.to_string(),
    }
}
