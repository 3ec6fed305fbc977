//! Writing a run so that a kill or a full disk at any moment loses no finished case.

use super::error::{Error, Flaw};
use super::load::{holds_run, own_name, read_machine};
use super::text::read_regular;
use super::{CASES_FILE, MACHINE_FILE, Machine, Row, Run, SAMPLES_FILE, Sample};
use super::{cases, machine_file, samples};
use crate::capacity::size::Bytes;
use crate::case::Case;
use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// The only writer of one run, for as long as it lives.
#[derive(Debug)]
pub(crate) struct Writer {
    dir: PathBuf,
    cases: Log,
    /// Holds the lock, since it is the one file that is never replaced and that readers leave alone.
    samples: Log,
    written: HashSet<Case>,
}

impl Writer {
    /// Starts a run in `dir`, which is made if need be.
    pub fn create(dir: &Path, machine: &Machine) -> Result<Self, Error> {
        let description = machine_file::encode(machine).map_err(|flaw| flaw.in_file(dir))?;
        let check_vacant = || {
            let has_samples = dir.join(SAMPLES_FILE).metadata().is_ok_and(|file| file.len() > 0);
            if holds_run(dir) || has_samples {
                return Err(Flaw::new("already holds a run: choose another folder").in_file(dir));
            }
            Ok(())
        };
        check_vacant()?;
        fs::create_dir_all(dir).map_err(Error::writing(dir))?;
        let mut samples = Log::open_locked(dir)?;
        // Another writer may have come and gone before the lock was ours.
        check_vacant()?;
        // From here on the folder is a run, and `resume` supplies whatever a kill leaves out.
        replace(&dir.join(MACHINE_FILE), &description)?;
        replace(&dir.join(CASES_FILE), &cases::header())?;
        samples.append(&samples::header())?;
        let cases = Log::open(dir.join(CASES_FILE))?;
        Ok(Self { dir: dir.to_owned(), cases, samples, written: HashSet::new() })
    }

    /// Continues a run, after removing whatever belongs to no finished case.
    pub fn resume(dir: &Path) -> Result<(Self, Run), Error> {
        dir.metadata().map_err(Error::reading(dir))?;
        // Checked before the lock too, which would leave a file in a folder that is not a run.
        read_machine(dir)?;
        let mut samples = Log::open_locked(dir)?;
        let machine = read_machine(dir)?;

        let parse_rows = |bytes: &[u8]| Ok(cases::parse(bytes)?.0);
        let old_cases = Found::read(dir.join(CASES_FILE), cases::LARGEST_FILE, cases::header())?;
        let old_samples =
            Found::read(samples.path.clone(), samples::LARGEST_FILE, samples::header())?;
        let rows = old_cases.parse(parse_rows)?;
        let written: HashSet<Case> = rows.iter().map(|row| row.case).collect();
        let mut kept = old_samples.parse(samples::parse)?;
        kept.retain(|sample| written.contains(&sample.case));

        let cases =
            old_cases.mend(&cases::encode(&rows), |whole| replace(&old_cases.path, whole))?;
        samples.length = old_samples
            .mend(&samples::encode(&kept), |whole| {
                samples.length = 0;
                samples.append(whole)
            })?
            .length;
        let run = Run { name: own_name(dir), machine, rows };
        Ok((Self { dir: dir.to_owned(), cases, samples, written }, run))
    }

    /// Records a finished case. The row is the commit point, so it follows the samples.
    pub fn append(&mut self, row: &Row, samples: &[Sample]) -> Result<(), Error> {
        self.append_all(std::slice::from_ref(row), samples)
    }

    pub(super) fn append_all(&mut self, rows: &[Row], samples: &[Sample]) -> Result<(), Error> {
        let refuse = |why: String| Error::writing(&self.dir)(io::Error::other(why));
        if let Some(Row { case, .. }) = rows.iter().find(|row| self.written.contains(&row.case)) {
            return Err(refuse(format!(
                "{} at size {} has a row already",
                case.strategy, case.shape
            )));
        }
        // One impossible figure would make the whole run unreadable, so write only what reads back.
        let new_samples = samples::encode(samples);
        let (readable, _) = samples::parse(&[&samples::header(), &new_samples[..]].concat())
            .and_then(|_| cases::parse(&[cases::header(), cases::encode(rows)].concat()))
            .map_err(|flaw| refuse(flaw.without_line()))?;
        let new_rows = cases::encode(&readable);
        if self.cases.length + new_rows.len() as u64 > cases::LARGEST_FILE {
            return Err(refuse(format!("{CASES_FILE} would pass {}", Bytes(cases::LARGEST_FILE))));
        }

        let before = self.samples.length;
        self.samples.append(&new_samples)?;
        self.cases.append(&new_rows).inspect_err(|_| self.samples.cut_to(before))?;
        self.written.extend(rows.iter().map(|row| row.case));
        Ok(())
    }

    pub fn rewrite_machine(&mut self, machine: &Machine) -> Result<(), Error> {
        let path = self.dir.join(MACHINE_FILE);
        replace(&path, &machine_file::encode(machine).map_err(|flaw| flaw.in_file(&path))?)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned shares the descriptor.
        let _ = self.samples.file.unlock();
    }
}

/// A file that grows by whole, synced writes.
#[derive(Debug)]
struct Log {
    path: PathBuf,
    file: File,
    /// Where the last whole write ended.
    length: u64,
}

impl Log {
    fn open(path: PathBuf) -> Result<Self, Error> {
        let opened =
            File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let file = opened.map_err(Error::writing(&path))?;
        let length = file.metadata().map_err(Error::writing(&path))?.len();
        Ok(Self { path, file, length })
    }

    fn open_locked(dir: &Path) -> Result<Self, Error> {
        let log = Self::open(dir.join(SAMPLES_FILE))?;
        match log.file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(Flaw::new("another oversub is writing this run").in_file(dir))
            }
            // Some cluster file systems have no locks, and a run there is better than none.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(log),
        }
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let mut write = || {
            self.file.set_len(self.length)?;
            self.file.seek(SeekFrom::Start(self.length))?;
            self.file.write_all(bytes)?;
            self.file.sync_data()
        };
        if let Err(error) = write() {
            self.cut_to(self.length);
            return Err(Error::writing(&self.path)(error));
        }
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// If cutting fails, the next `append` or `resume` does it.
    fn cut_to(&mut self, length: u64) {
        self.length = length;
        let _ = self.file.set_len(length);
    }
}

/// A table as `resume` found it.
struct Found {
    path: PathBuf,
    bytes: Vec<u8>,
    header: Vec<u8>,
}

impl Found {
    fn read(path: PathBuf, limit: u64, header: Vec<u8>) -> Result<Self, Error> {
        let bytes = if path.exists() { read_regular(&path, limit)? } else { Vec::new() };
        Ok(Self { path, bytes, header })
    }

    fn parse<T>(&self, parse: impl Fn(&[u8]) -> Result<Vec<T>, Flaw>) -> Result<Vec<T>, Error> {
        if self.header.starts_with(super::text::without_padding(&self.bytes)) {
            return Ok(Vec::new());
        }
        parse(&self.bytes).map_err(|flaw| flaw.in_file(&self.path))
    }

    /// Makes the file hold just the header and `body`.
    ///
    /// After a crash that takes only a cut, which works on a full disk. A file that someone has
    /// edited is written afresh, and their version is kept beside it.
    fn mend(
        &self,
        body: &[u8],
        rewrite: impl FnOnce(&[u8]) -> Result<(), Error>,
    ) -> Result<Log, Error> {
        let whole = [&self.header, body].concat();
        let found = super::text::without_padding(&self.bytes);
        let shared = found.len().min(whole.len());
        if found[..shared] != whole[..shared] {
            replace(&self.vacant_backup(), &self.bytes)?;
            rewrite(&whole)?;
            return Log::open(self.path.clone());
        }
        let mut log = Log::open(self.path.clone())?;
        log.length = shared as u64;
        log.append(&whole[shared..])?;
        Ok(log)
    }

    fn vacant_backup(&self) -> PathBuf {
        let names = (1u64..).map(|count| self.path.with_extension(format!("csv.{count}.bak")));
        names.into_iter().find(|name| !name.exists()).unwrap_or_default()
    }
}

/// Gives `path` all of `bytes`, or leaves it as it was.
pub(super) fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let draft = path.with_added_extension("tmp");
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    write().map_err(|error| {
        let _ = fs::remove_file(&draft);
        Error::writing(path)(error)
    })?;
    // Not every system can sync a folder.
    let _ = path.parent().map(|dir| File::open(dir).and_then(|dir| dir.sync_all()));
    Ok(())
}
