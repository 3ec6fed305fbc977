//! Writing a profile. Its tables are small, so each is replaced whole after every run of the command.

use super::error::Result;
use super::file::Log;
use super::machine::Machine;
use super::program::{COLUMNS, ProgramRow, ProgramSample, SAMPLE_COLUMNS};
use super::table::{Columns, to_table};
use super::writer::{claim, lock, rewrite, write_machine};
use super::{cases, samples};
use serde_json::json;
use std::path::{Path, PathBuf};

/// The only writer of one profile, for as long as it lives.
#[derive(Debug)]
pub struct ProfileWriter {
    pub dir: PathBuf,
    /// Holds the lock.
    samples: Log,
}

impl ProfileWriter {
    pub fn create(dir: &Path, machine: &Machine) -> Result<Self> {
        let mut writer = Self { samples: claim(dir, machine)?, dir: dir.to_owned() };
        writer.save(&[], &[]).map(|()| writer)
    }

    /// With every run of the command that the profile has made. It changes nothing.
    pub fn resume(dir: &Path) -> Result<(Self, Vec<ProgramSample>)> {
        let samples = lock(Log::open(dir.join(samples::FILE))?)?;
        let columns =
            Columns { names: SAMPLE_COLUMNS, required: &[&["strategy"], &["round"], &["wall_s"]] };
        let made = match &samples.contents(samples::LARGEST_FILE)?[..] {
            [] => Vec::new(),
            bytes => {
                samples::whole_rows(bytes, &columns, |row| row.read(SAMPLE_COLUMNS, json!({})))
                    .map_err(|bad| bad.in_file(&samples.path))?
            }
        };
        Ok((Self { dir: dir.to_owned(), samples }, made))
    }

    pub fn rewrite_machine(&mut self, machine: &Machine) -> Result<()> {
        write_machine(&self.dir, machine)
    }

    /// The rows follow from the samples, so those are written first.
    pub fn save(&mut self, samples: &[ProgramSample], rows: &[ProgramRow]) -> Result<()> {
        self.samples =
            lock(rewrite(self.samples.path.clone(), &to_table(SAMPLE_COLUMNS, samples))?)?;
        rewrite(self.dir.join(cases::FILE), &to_table(COLUMNS, rows)).map(drop)
    }
}
