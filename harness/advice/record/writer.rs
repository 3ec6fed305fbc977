//! Writing a run so that a kill or a full disk at any moment loses no finished case.

use super::error::{Error, Result};
use super::file::{Log, replace};
use super::load::{Run, holds_run, own_name, read_machine};
use super::machine::{self, Machine};
use super::table::to_lines;
use super::text::without_padding;
use super::{cases, samples};
use oversub_model::{Bytes, Case, Row, Sample, Status, Workload};
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The only writer of one run, for as long as it lives.
#[derive(Debug)]
pub struct Writer {
    pub dir: PathBuf,
    cases: Log,
    /// Holds the lock, since readers leave it alone.
    samples: Log,
    written: Vec<Row>,
}

impl Writer {
    /// Starts a run in `dir`, which is made if need be.
    pub fn create(dir: &Path, machine: &Machine) -> Result<Self> {
        let mut samples = claim(dir, machine)?;
        let cases = rewrite(dir.join(cases::FILE), &cases::to_table(&[]))?;
        samples.append(&samples::to_table(&[]))?;
        Ok(Self { dir: dir.to_owned(), cases, samples, written: Vec::new() })
    }

    /// Continues a run in the newest format, after removing whatever belongs to no finished case.
    pub fn resume(dir: &Path) -> Result<(Self, Run)> {
        dir.metadata().map_err(Error::reading(dir))?;
        // Checked before the lock too, which would leave a file in a folder that is not a run.
        read_machine(dir)?;
        let mut samples = lock(Log::open(dir.join(samples::FILE))?)?;
        let machine = read_machine(dir)?;

        let mut cases = Log::open(dir.join(cases::FILE))?;
        let (old_cases, old_samples) =
            (cases.contents(cases::LARGEST_FILE)?, samples.contents(samples::LARGEST_FILE)?);
        let rows = cases::parse(or_header(&old_cases, &cases::to_table(&[])), machine.workload)
            .map_err(|bad| bad.in_file(&cases.path))?
            .rows;
        let mut kept =
            samples::parse(or_header(&old_samples, &samples::to_table(&[])), machine.workload)
                .map_err(|bad| bad.in_file(&samples.path))?;
        let finished = rows.iter().filter(|row| !may_be_retried(row)).map(|row| row.case);
        let finished: HashSet<_> = finished.collect();
        kept.retain(|sample| finished.contains(&sample.case));

        if machine.format < machine::FORMAT {
            write_machine(dir, &machine)?;
        }
        let (new_cases, new_samples) = (cases::to_table(&rows), samples::to_table(&kept));
        if !cases.repair(&old_cases, &new_cases)? {
            cases = rewrite(cases.path.clone(), &new_cases)?;
        }
        if !samples.repair(&old_samples, &new_samples)? {
            samples = lock(rewrite(samples.path.clone(), &new_samples)?)?;
        }
        let run = Run::new(own_name(dir), machine, rows.clone());
        Ok((Self { dir: dir.to_owned(), cases, samples, written: rows }, run))
    }

    /// Records a finished case. The row is the commit point, so it follows the samples.
    ///
    /// It replaces a row that was skipped or timed out, except that a skip never hides a time-out.
    pub fn append(&mut self, row: &Row, samples: &[Sample]) -> Result<()> {
        let earlier = self.written.iter().find(|earlier| earlier.case == row.case);
        if earlier.is_some_and(|earlier| !may_be_retried(earlier)) {
            let Case { strategy, shape, .. } = row.case;
            return Err(self.refuse(format!("{strategy} at size {shape} has a row already")));
        } else if earlier.is_some_and(|it| it.status == Status::TimedOut)
            && row.status == Status::Skipped
        {
            return Ok(());
        }
        let (new_row, new_samples) =
            (self.encode(std::slice::from_ref(row))?, to_lines(samples::COLUMNS, samples));
        samples::parse(&[&samples::to_table(&[])[..], &new_samples].concat(), Workload::default())
            .map_err(|bad| self.refuse(bad.cause))?;

        let before = self.samples.length;
        self.samples.append(&new_samples)?;
        let committed = match earlier {
            Some(_) => self.replace_row(row.case, &new_row),
            None => self.cases.append(&new_row),
        };
        committed.inspect_err(|_| self.samples.cut_to(before))?;
        self.written.push(row.clone());
        Ok(())
    }

    /// Records a whole new run.
    pub fn finish_with(
        mut self,
        rows: &[Row],
        samples: impl IntoIterator<Item = Sample>,
    ) -> Result<()> {
        let new_rows = self.encode(rows)?;
        self.samples.append(&to_lines(samples::COLUMNS, samples))?;
        self.cases.append(&new_rows)
    }

    /// One impossible figure would make the whole run unreadable, so write only what reads back.
    fn encode(&self, rows: &[Row]) -> Result<Vec<u8>> {
        let readable = cases::parse(&cases::to_table(rows), Workload::default());
        let bytes = to_lines(cases::COLUMNS, readable.map_err(|bad| self.refuse(bad.cause))?.rows);
        if self.cases.length + bytes.len() as u64 > cases::LARGEST_FILE {
            let limit = Bytes(cases::LARGEST_FILE);
            return Err(self.refuse(format!("{} would pass {limit}", cases::FILE)));
        }
        Ok(bytes)
    }

    fn refuse(&self, why: String) -> Error {
        Error::writing(&self.dir)(why)
    }

    /// The old row stays until the new one is whole.
    fn replace_row(&mut self, case: Case, new_row: &[u8]) -> Result<()> {
        self.written.retain(|row| row.case != case);
        let table = [&cases::to_table(&self.written), new_row].concat();
        rewrite(self.cases.path.clone(), &table).map(|log| self.cases = log)
    }

    pub fn rewrite_machine(&mut self, machine: &Machine) -> Result<()> {
        write_machine(&self.dir, machine)
    }
}

/// Such a row has no samples. Any that follow it are of a retry that was cut short.
fn may_be_retried(row: &Row) -> bool {
    matches!(row.status, Status::Skipped | Status::TimedOut)
}

/// Makes a vacant folder a run, and returns its locked `samples.csv`. From then on resuming supplies
/// whatever a kill leaves out.
pub(super) fn claim(dir: &Path, machine: &Machine) -> Result<Log> {
    let check_vacant = || {
        let has_samples = dir.join(samples::FILE).metadata().is_ok_and(|file| file.len() > 0);
        let taken = Error::new("already holds a run: choose another folder");
        if holds_run(dir) || has_samples { Err(taken.in_file(dir)) } else { Ok(()) }
    };
    check_vacant()?;
    fs::create_dir_all(dir).map_err(Error::writing(dir))?;
    let samples = lock(Log::open(dir.join(samples::FILE))?)?;
    // Another writer may have come and gone before the lock was ours.
    check_vacant()?;
    write_machine(dir, machine).map(|()| samples)
}

/// `found`, or just the header if a kill came before that was whole.
fn or_header<'a>(found: &'a [u8], header: &'a [u8]) -> &'a [u8] {
    if header.starts_with(without_padding(found)) { header } else { found }
}

pub(super) fn lock(samples: Log) -> Result<Log> {
    let busy = Error::new("another oversub is writing this run");
    let dir = samples.path.parent().unwrap_or(&samples.path);
    if samples.lock() { Ok(samples) } else { Err(busy.in_file(dir)) }
}

pub(super) fn write_machine(dir: &Path, machine: &Machine) -> Result<()> {
    let path = dir.join(machine::FILE);
    let bytes = machine.encode().map_err(|bad| bad.in_file(&path))?;
    replace(&path, &bytes, true)
}

pub(super) fn rewrite(path: PathBuf, table: &[u8]) -> Result<Log> {
    replace(&path, table, true)?;
    let mut log = Log::open(path)?;
    log.length = table.len() as u64;
    Ok(log)
}
