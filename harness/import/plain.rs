//! A plain table from any harness: a sample in each row or, in a wide table, one for each strategy.

use super::found::{Device, Found, MOST_RUNS, at_most, impossibility};
use super::headings::{Selection, Times};
use super::options::Options;
use super::units;
use oversub_advice::record::table::{Min, Record, Table, Unit};
use oversub_advice::record::text::one_line;
use oversub_advice::record::{Error, Result};
use oversub_model::{Bytes, Case, Dtype, Figure, Row, Shape, Status, Strategy};
use std::collections::BTreeMap;

const MOST_CASES_A_RUN: usize = 50_000;
const MOST_CASES: usize = 250_000;
const MOST_TIMES: usize = 2_000_000;
const MOST_NAMED: usize = 20;

/// The samples of one case.
#[derive(Default)]
struct Attempts {
    seconds: Vec<f64>,
    /// The first status that is not `ok`, with its reason.
    failure: Option<(Status, String)>,
}

/// One run for each value in the `gpu` column.
pub(super) fn parse(
    table: &Table,
    options: &Options,
    remarks: &mut Vec<String>,
) -> Result<Vec<Found>> {
    let mut selection = options.select(table)?;
    let mut gpus: Vec<(String, BTreeMap<Case, Attempts>)> = Vec::new();
    let (mut all_cases, mut all_times) = (0, 0);
    for record in table.records() {
        let record = record?.checked()?;
        if take_units(&record, &mut selection)? {
            continue;
        }
        let gpu = record.text("gpu").trim();
        let place = gpus.iter().position(|(name, _)| name == gpu).unwrap_or(gpus.len());
        if place == gpus.len() {
            gpus.push((gpu.to_owned(), BTreeMap::new()));
            at_most(MOST_RUNS, gpus.len(), "runs in a file")?;
        }
        let cases = &mut gpus[place].1;
        for times in &selection.times {
            // An empty cell of a wide table was not measured.
            if times.strategy.is_some() && record.value(times.column).is_none() {
                continue;
            }
            let strategy = times.strategy.map_or_else(|| strategy(&record, options), Ok)?;
            let (case, before) = (case(&record, &selection, strategy)?, cases.len());
            cases.entry(case).or_default().add(&record, &case, times)?;
            (all_cases, all_times) = (all_cases + cases.len() - before, all_times + 1);
        }
        at_most(MOST_CASES_A_RUN, cases.len(), "cases in a run")?;
        at_most(MOST_CASES, all_cases, "cases in a file")?;
        at_most(MOST_TIMES, all_times, "times")?;
    }
    gpus.retain(|(_, cases)| !cases.is_empty());
    if gpus.is_empty() {
        return Err(Error::new("the table has a header and no rows"));
    }
    if let ignored @ [_, ..] = &selection.ignored[..] {
        let named = ignored[..ignored.len().min(MOST_NAMED)].join(", ");
        let more = if ignored.len() > MOST_NAMED { " and more" } else { "" };
        remarks.push(format!("columns that were ignored: {named}{more}"));
    }
    Ok(gpus.into_iter().map(|(gpu, cases)| run(&gpu, cases)).collect())
}

/// Whether this is a row of units, as some tools put under the header. Later rows are in them.
fn take_units(record: &Record, selection: &mut Selection) -> Result<bool> {
    let cell = |column| record.value(column).map(|text| text.trim_matches(['(', ')', '[', ']']));
    let cells = selection.times.iter().filter_map(|times| cell(times.column));
    if cells.clone().next().is_none() || cells.clone().any(|it| it.parse::<Unit>().is_err()) {
        return Ok(false);
    }
    for times in &mut selection.times {
        let Some(own) = cell(times.column).and_then(|text| text.parse().ok()) else { continue };
        let unit = *times.unit.get_or_insert(own);
        if unit != own {
            return Err(record.refuse(times.column, format!("but its unit was given as {unit}")));
        }
    }
    if !selection.workload.has_rows() {
        let mut counts = ["m", "n", "k", "batch"].into_iter().filter_map(cell);
        counts.try_for_each(units::check_count).map_err(|error| record.bad(error.cause))?;
    } else if let Some(text) = cell("bytes") {
        let own = units::size(text).map_err(|error| record.bad(error.cause))?;
        if selection.size_unit.is_some_and(|unit| Some(unit) != own) {
            return Err(record.refuse("bytes", "but its heading gives another unit"));
        }
        selection.size_unit = own;
    }
    Ok(true)
}

fn strategy(record: &Record, options: &Options) -> Result<Strategy> {
    let word = record.value("strategy").ok_or_else(|| record.lacks("strategy"))?;
    let advice = "or say which it is with --name WORD=STRATEGY";
    options.strategy(word).map_err(|error| record.bad(format!("{error}, {advice}")))
}

fn case(record: &Record, selection: &Selection, strategy: Strategy) -> Result<Case> {
    let workload = selection.workload;
    if workload.has_rows() {
        return record.case_of_bytes(workload, strategy, bytes(record, selection.size_unit)?);
    }
    let n = record.dimension("n")?.ok_or_else(|| record.lacks("n"))?;
    let shape = match (record.dimension("m")?, record.dimension("k")?) {
        (None, None) if !workload.is_steady() => Shape::square(n),
        (Some(m), Some(k)) => Shape::new(m, n, k),
        _ if workload.is_steady() => return Err(record.bad("give all of m, n and k")),
        _ => return Err(record.bad("give n alone, or all of m, n and k")),
    };
    let advice = "If the column holds something else, leave it out with --column dtype=";
    let dtype = record.value(selection.dtype).map_or(Ok(Dtype::F32), str::parse);
    let dtype = dtype.map_err(|error| record.bad(format!("{error}. {advice}")))?;
    let batch = record.whole("batch", Min::AboveZero)?.unwrap_or(1);
    Ok(Case { workload, batch, ..Case::new(strategy, dtype, shape) })
}

/// A size in the unit of its cell, or else of its column.
fn bytes(record: &Record, unit: Option<u64>) -> Result<u64> {
    let text = record.value("bytes").ok_or_else(|| record.lacks("bytes"))?;
    let bytes = if text.ends_with(char::is_alphabetic) {
        record.named("bytes")?.map(|Bytes(bytes)| bytes)
    } else if let Some(unit) = unit {
        Some((record.number("bytes", text, Min::AboveZero, |_| true)? * unit as f64).round() as u64)
    } else {
        record.whole("bytes", Min::AboveZero)?
    };
    bytes.filter(|&bytes| bytes > 0).ok_or_else(|| record.refuse("bytes", "but must be above zero"))
}

impl Attempts {
    fn add(
        &mut self,
        record: &Record,
        case: &Case,
        &Times { column, unit, .. }: &Times,
    ) -> Result<()> {
        // A cell may say `OOM` where its time would be.
        let word = record.value(column).filter(|text| text.starts_with(char::is_alphabetic));
        let in_cell = word.and_then(|word| word.parse().ok()).filter(|it| *it != Status::Ok);
        let status = in_cell.or(record.named("status")?).unwrap_or(Status::Ok);
        if status == Status::Ok {
            let no_time = "the time has no value: give one, or a status such as out-of-memory";
            let seconds = record.time(column, Min::AboveZero, unit)?;
            let seconds = seconds.ok_or_else(|| record.bad(no_time))?;
            impossibility(case, seconds).map_or(Ok(()), |why| Err(record.bad(why)))?;
            self.seconds.push(seconds);
        } else if self.failure.as_ref().is_none_or(|(earlier, _)| *earlier == Status::Skipped) {
            self.failure = Some((status, one_line(record.text("reason"))));
        }
        Ok(())
    }

    /// One failure fails the case, since the times that remain would flatter it.
    fn row(&self, case: Case) -> Row {
        let (time, timed) = (Figure::of(&self.seconds), self.seconds.len() as u64);
        let (first, steady) = if case.workload.is_steady() { (None, time) } else { (time, None) };
        match &self.failure {
            Some((status, reason)) if timed == 0 => Row::new(case, *status, reason),
            Some((status, reason)) if *status != Status::Skipped => Row {
                detail: format!("{timed} of its samples were ok"),
                ..Row::new(case, *status, reason)
            },
            _ => Row { first, steady, samples: Some(timed), ..Row::new(case, Status::Ok, "") },
        }
    }
}

fn run(gpu: &str, cases: BTreeMap<Case, Attempts>) -> Found {
    Found {
        device: Device { model: (!gpu.is_empty()).then(|| one_line(gpu)), capability: None },
        rows: cases.iter().map(|(case, attempts)| attempts.row(*case)).collect(),
        times: cases.into_iter().map(|(case, it)| (case, it.seconds)).collect(),
        ..Found::default()
    }
}
