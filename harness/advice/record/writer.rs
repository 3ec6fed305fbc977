//! Writing a run so that a kill or a full disk at any moment loses no finished case.

use super::error::{Error, Result};
use super::file::Log;
use super::load::{Run, holds_run, own_name, read_machine};
use super::machine::{self, Machine};
use super::program::{self, ProgramRow, ProgramSample};
use super::table::{to_lines, to_table};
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
    samples: Log,
    written: Vec<Row>,
}

impl Writer {
    fn open(dir: &Path) -> Result<Self> {
        let samples = Log::open(dir.join(samples::FILE))?;
        let cases = Log::open(dir.join(cases::FILE))?;
        Ok(Self { dir: dir.to_owned(), cases, samples, written: Vec::new() })
    }

    /// Starts a run in `dir`, which is made if need be. Once it has its `machine.json`, resuming
    /// supplies whatever a kill leaves out.
    pub fn create(dir: &Path, machine: &Machine) -> Result<Self> {
        let check_vacant = || {
            let has_samples = dir.join(samples::FILE).metadata().is_ok_and(|file| file.len() > 0);
            let taken = Error::new("already holds a run: choose another folder");
            if holds_run(dir) || has_samples { Err(taken.in_file(dir)) } else { Ok(()) }
        };
        check_vacant()?;
        fs::create_dir_all(dir).map_err(Error::writing(dir))?;
        let samples = Log::open(dir.join(samples::FILE))?;
        // Another writer may have come and gone before the lock was ours.
        check_vacant()?;
        machine.write(dir)?;
        let cases = Log::open(dir.join(cases::FILE))?;
        let mut writer = Self { dir: dir.to_owned(), cases, samples, written: Vec::new() };
        match machine.profile {
            Some(_) => writer.save_profile(&[], &[])?,
            None => writer.repair(&[])?,
        }
        Ok(writer)
    }

    /// Continues a run in the newest format, after removing whatever belongs to no finished case.
    pub fn resume(dir: &Path) -> Result<(Self, Run)> {
        // Checked before the lock too, which would leave a file in a folder that is not a run.
        read_machine(dir)?;
        let (mut writer, machine) = (Self::open(dir)?, read_machine(dir)?);
        let parse = |table: &[u8]| cases::parse(table, machine.workload);
        writer.written = writer.cases.read(cases::LARGEST_FILE, &cases::to_table(&[]), parse)?.rows;
        let parse = |table: &[u8]| samples::parse(table, machine.workload);
        let mut kept =
            writer.samples.read(samples::LARGEST_FILE, &samples::to_table(&[]), parse)?;
        let finished = writer.written.iter().filter(|row| !may_be_retried(row));
        let finished: HashSet<_> = finished.map(|row| row.case).collect();
        kept.retain(|sample| finished.contains(&sample.case));

        if machine.format < machine::FORMAT {
            machine.write(dir)?;
        }
        let run = Run::new(own_name(dir), machine, writer.written.clone());
        writer.repair(&kept).map(|()| (writer, run))
    }

    fn repair(&mut self, samples: &[Sample]) -> Result<()> {
        self.cases.repair(&cases::to_table(&self.written))?;
        self.samples.repair(&samples::to_table(samples))
    }

    /// With every run of the command that the profile has made. It changes nothing.
    pub fn resume_profile(dir: &Path) -> Result<(Self, Vec<ProgramSample>)> {
        let (writer, header) = (Self::open(dir)?, to_table(program::SAMPLE_COLUMNS, [(); 0]));
        let made = writer.samples.read(samples::LARGEST_FILE, &header, program::samples)?;
        Ok((writer, made))
    }

    /// A profile's tables are small, so each is replaced whole. The rows follow from the samples.
    pub fn save_profile(&mut self, samples: &[ProgramSample], rows: &[ProgramRow]) -> Result<()> {
        self.samples.rewrite(&to_table(program::SAMPLE_COLUMNS, samples))?;
        self.cases.rewrite(&to_table(program::COLUMNS, rows))
    }

    /// Records a finished case. The row is the commit point, so it follows the samples.
    ///
    /// It replaces a row that was skipped or timed out, except that a skip never hides a time-out.
    pub fn append(&mut self, row: &Row, samples: &[Sample]) -> Result<()> {
        let earlier = self.written.iter().position(|earlier| earlier.case == row.case);
        match earlier.map(|at| &self.written[at]) {
            Some(earlier) if !may_be_retried(earlier) => {
                let Case { strategy, shape, .. } = row.case;
                return Err(self.refuse(format!("{strategy} at size {shape} has a row already")));
            }
            Some(Row { status: Status::TimedOut, .. }) if row.status == Status::Skipped => {
                return Ok(());
            }
            _ => {}
        }
        let (new_row, new_samples) =
            (self.encode(std::slice::from_ref(row))?, to_lines(samples::COLUMNS, samples));
        samples::parse(&[&samples::to_table(&[])[..], &new_samples].concat(), Workload::default())
            .map_err(|bad| self.refuse(bad.cause))?;

        let before = self.samples.length;
        self.samples.append(&new_samples)?;
        let committed = match earlier.map(|at| self.written.remove(at)) {
            Some(_) => self.cases.rewrite(&[cases::to_table(&self.written), new_row].concat()),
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
}

/// Such a row has no samples. Any that follow it are of a retry that was cut short.
fn may_be_retried(row: &Row) -> bool {
    matches!(row.status, Status::Skipped | Status::TimedOut)
}
