//! `oversub compare`.

use super::crossovers::CostArgs;
use super::exit::{Exit, bad_input};
use super::text::table;
use super::{console, runs};
use crate::report::text::time;
use crate::sweep::plan;
use itertools::Itertools;
use oversub_advice::compare::{self, Change, Difference, Mismatch, ProgramDifference};
use oversub_advice::record::Run;
use oversub_model::{Bytes, Case, Status};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Exits with 1 if any case or profiled program got slower or stopped working, a program's peak grew,
or a run did not finish.

Examples:
  oversub compare before-upgrade after-upgrade
  oversub compare old new --threshold 10 --json
  oversub compare old new --reuse 1           whole jobs, setup counted";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A run, or a folder of runs, which are merged model by model
    old: PathBuf,
    /// The run or runs to hold against it
    new: PathBuf,
    #[command(flatten)]
    cost: CostArgs,
    /// The least change that counts, in percent [default: 15, or 5 with three runs a side]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    threshold: Option<f64>,
    /// Print a JSON list of every case
    #[arg(long)]
    json: bool,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number.filter(|number| (0.0..=1000.0).contains(number)).ok_or("give a number from 0 to 1000")
}

pub(super) fn execute(args: Args) -> anyhow::Result<Exit> {
    let (old, new) = (runs::load(&[args.old])?, runs::load(&[args.new])?);
    let (pairs, lone): (Vec<_>, Vec<_>) = (compare::pairs(&old, &new).into_iter())
        .partition(|pair| pair.sides.iter().all(|runs| !runs.is_empty()));
    if pairs.is_empty() {
        return Err(bad_input("the two sides have no GPU model in common"));
    }
    for pair in &lone {
        let side = if pair.sides[0].is_empty() { "new" } else { "old" };
        console::note(format_args!("only the {side} side has runs of {}", pair.gpu));
    }
    let (mut all, mut sections, mut found) = (Vec::new(), Vec::new(), BTreeSet::new());
    for pair in &pairs {
        let threshold = args.threshold.map_or(pair.usual_threshold(), |percent| percent / 100.0);
        let refuse = |why| bad_input(format!("{}: {why}", pair.gpu));
        let programs = compare::compare_programs(pair, threshold).map_err(refuse)?;
        let mut cases = match compare::compare(pair, args.cost.cost(), threshold) {
            Err(Mismatch::Disjoint) if !programs.is_empty() => Vec::new(),
            cases => cases.map_err(refuse)?,
        };
        cases.sort_by_key(|case| case.change);
        let changes = pair.changes();
        if changes.iter().any(|(name, _)| name == "card") {
            console::note("these are different cards, so their hosts and links may differ too");
        }
        let title = (pairs.len() + lone.len() > 1).then(|| pair.gpu.to_owned());
        let changes = changes.iter().map(|(name, [old, new])| format!("{name}: {old} -> {new}"));
        let head = Vec::from_iter(title.into_iter().chain(changes)).join("\n");
        let head = head.replace(|letter: char| letter.is_control() && letter != '\n', " ");
        if args.json && !head.is_empty() {
            console::note(&head);
        }
        sections.extend([head, text(&cases), programs_text(&programs)]);
        found.extend(cases.iter().map(|it| it.change).chain(programs.iter().map(|it| it.change)));
        all.extend(cases.iter().map(|it| json!(it)).chain(programs.iter().map(|it| json!(it))));
    }
    if args.json {
        console::print_json(&all)?;
    } else {
        console::print(sections.iter().filter(|text| !text.is_empty()).join("\n\n"))?;
    }
    if (old.len(), new.len()) == (1, 1) && found.contains(&Change::Slower) {
        console::note(
            "one run a side cannot show how much runs differ by chance: \
             repeat each into a folder, and compare the folders",
        );
    }
    let sides = old.iter().map(|run| ("old", run)).chain(new.iter().map(|run| ("new", run)));
    let mut failed =
        [Change::Broke, Change::Slower, Change::Larger].iter().any(|it| found.contains(it));
    for (side, why) in sides.filter_map(|(side, run)| Some((side, unfinished(run)?))) {
        console::error(format_args!("the {side} {why}"));
        failed = true;
    }
    Ok(if failed { Exit::Failed } else { Exit::Done })
}

/// What a run never came to, if anything. Cases that the budget skipped have a row.
fn unfinished(Run { name, machine, rows, programs, .. }: &Run) -> Option<String> {
    if programs.iter().any(|row| row.status == Status::Skipped) {
        return Some(format!(
            "profile {name} did not finish; continue it with `oversub profile --resume`"
        ));
    }
    let stored = BTreeSet::from_iter(rows.iter().map(|row| row.case));
    let planned = plan::cases(machine.settings.as_ref()?, machine.workload, machine.free_bytes?);
    let count = planned.iter().filter(|case| !stored.contains(case)).count();
    let advice = "continue it with `oversub run --resume`";
    (count > 0)
        .then(|| format!("run {name} did not finish: {count} of its cases have no row; {advice}"))
}

/// The cases that changed or may have, and a count of all.
fn text(cases: &[Difference]) -> String {
    let alike = cases.chunk_by(|a, b| a.change == b.change);
    let counts = Vec::from_iter(alike.map(|all| format!("{} {}", all.len(), all[0].change)));
    let mut kinds: BTreeMap<String, Vec<&Difference>> = BTreeMap::new();
    for case in cases.iter().filter(|case| case.change < Change::Same) {
        let mut kind = format!("{}, {}", case.workload, case.dtype);
        kind.extend((case.batch > 1).then(|| format!(", batch of {}", case.batch)));
        kind.extend(case.ballast_free_bytes.map(|free| format!(", with {} free", Bytes(free))));
        kinds.entry(kind).or_default().push(case);
    }
    let header = ["change", "strategy", "size", "old", "new", ""];
    let tables = kinds
        .iter()
        .map(|(kind, all)| format!("{kind}\n{}\n\n", table(header, all.iter().copied().map(row))));
    tables.collect::<String>() + &counts.join(", ")
}

fn row(case: &Difference) -> [String; 6] {
    let whole =
        Case { workload: case.workload, ..Case::new(case.strategy, case.dtype, case.shape) };
    [
        case.change.to_string(),
        case.strategy.to_string(),
        if case.workload.has_rows() { whole.size() } else { case.shape.to_string() },
        side(case.old_s, case.old_status),
        side(case.new_s, case.new_status),
        growth(case.ratio),
    ]
}

/// Every row of each program, since they are few, under its old and new peak.
fn programs_text(rows: &[ProgramDifference]) -> String {
    let cells = |row: &ProgramDifference| {
        [
            row.change.to_string(),
            row.strategy.to_string(),
            row.oversubscription.map_or("whole GPU".to_owned(), |ratio| ratio.to_string()),
            side(row.old_s, row.old_status),
            side(row.new_s, row.new_status),
            growth(row.ratio),
        ]
    };
    let program = |rows: &[ProgramDifference]| {
        let peak = |of: fn(&ProgramDifference) -> Option<u64>| {
            rows.iter().find_map(of).map_or("not measured".to_owned(), |it| Bytes(it).to_string())
        };
        let (old, new) = (peak(|row| row.old_bytes), peak(|row| row.new_bytes));
        let table = table(["change", "memory", "ratio", "old", "new", ""], rows.iter().map(cells));
        format!("{}, peak {old} -> {new}\n{table}", rows[0].program)
    };
    Vec::from_iter(rows.chunk_by(|a, b| a.program == b.program).map(program)).join("\n\n")
}

fn side(seconds: Option<f64>, status: Option<Status>) -> String {
    seconds.map_or_else(|| status.map_or("-", Status::name).to_owned(), time)
}

fn growth(ratio: Option<f64>) -> String {
    ratio.map_or_else(String::new, |ratio| format!("{:+.1}%", 100.0 * (ratio - 1.0)))
}
