//! Finding and opening runs.

use super::archive::{Files, is_archive, unpack};
use super::cases::{self, Cases};
use super::error::{Error, Result};
use super::file::read_regular;
use super::machine::{self, Machine};
use super::program::ProgramRow;
use super::text::one_line;
use oversub_model::Row;
use std::collections::HashSet;
use std::iter::once;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// The name, `machine.json` and `cases.csv` of each run that `build.rs` embeds.
const BUILTIN: &[(&str, &[u8], &[u8])] = include!(concat!(env!("OUT_DIR"), "/builtin.rs"));

/// A run without its raw samples, which analysis does not need.
#[derive(Debug, Clone, PartialEq)]
pub struct Run {
    /// Its folder, relative to the one that was searched: never an absolute path.
    pub name: String,
    /// Whether it ships with the program. A user's own runs answer first.
    pub builtin: bool,
    pub machine: Machine,
    pub rows: Vec<Row>,
    /// What `oversub profile` measured.
    pub programs: Vec<ProgramRow>,
}

impl Run {
    /// A user's own run of the benchmark.
    pub fn new(name: impl Into<String>, machine: Machine, rows: Vec<Row>) -> Self {
        Self { name: name.into(), builtin: false, machine, rows, programs: Vec::new() }
    }
}

#[derive(Debug, Default)]
pub struct Loaded {
    pub runs: Vec<Run>,
    /// What was left out: whole runs, folders that cannot be read, torn last rows and stale intervals.
    pub damaged: Vec<Error>,
}

/// A run, and what was left out of it.
type Opened = Result<(Run, Vec<Error>)>;

/// Opens every run at any depth in `paths`, which are folders or archives, each once. Fails only if
/// one of `paths` is unreadable.
pub fn load(paths: &[PathBuf]) -> Result<Loaded> {
    let (mut found, mut visited) = (Vec::new(), HashSet::new());
    let mut is_new =
        |path: &Path| visited.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned()));
    for path in paths {
        if is_archive(path) {
            let runs = if is_new(path) { unpack(path)? } else { Default::default() };
            found.extend(runs.iter().map(|(folder, files)| open_unpacked(path, folder, files)));
            continue;
        }
        let root = run_folder(path)?;
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| entry.path().is_dir() && is_new(entry.path())) {
            match entry {
                Ok(entry) if holds_run(entry.path()) => found.push(open_folder(entry.path(), root)),
                // A link back to a parent hides nothing.
                Err(error) if error.loop_ancestor().is_none() => {
                    let path = error.path().unwrap_or(root).to_owned();
                    found.push(Err(Error::reading(&path)(error.into())));
                }
                _ => {}
            }
        }
    }
    let (mut loaded, mut names) = (Loaded::default(), HashSet::new());
    for opened in found {
        let Ok((run, left_out)) = opened.map_err(|it| loaded.damaged.push(it)) else { continue };
        let numbered = (2u64..).map(|count| format!("{} ({count})", run.name));
        let name = once(run.name.clone()).chain(numbered).find(|it| names.insert(it.clone()));
        loaded.runs.push(Run { name: name.unwrap_or_default(), ..run });
        loaded.damaged.extend(left_out);
    }
    Ok(loaded)
}

/// The runs under `results/` that inform advice, as they were when this was built.
pub fn builtin() -> Vec<Run> {
    let open = |&(name, machine, cases): &(&str, &[u8], &[u8])| {
        let read = |file, _| Ok(if file == machine::FILE { machine } else { cases }.to_vec());
        Some(Run { builtin: true, ..open(name.to_owned(), Path::new(name), read).ok()?.0 })
    };
    BUILTIN.iter().filter_map(open).collect()
}

pub(super) fn holds_run(dir: &Path) -> bool {
    [machine::FILE, cases::FILE].iter().any(|file| dir.join(file).symlink_metadata().is_ok())
}

pub fn read_machine(dir: &Path) -> Result<Machine> {
    let path = dir.join(machine::FILE);
    if !holds_run(dir) {
        return Err(Error::new("not a run: it has no machine.json").in_file(dir));
    }
    let bytes = read_regular(&path, machine::LARGEST_FILE)?;
    Machine::parse(&bytes).map_err(|bad| bad.in_file(&path))
}

/// The last part of a folder's path, also where that is `.`.
pub(super) fn own_name(dir: &Path) -> String {
    let full = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
    full.file_name().map_or("run".to_owned(), |name| one_line(&name.to_string_lossy()))
}

fn open_folder(dir: &Path, root: &Path) -> Opened {
    let below = dir.strip_prefix(root).unwrap_or(dir).to_string_lossy();
    let name = if below.is_empty() { own_name(dir) } else { one_line(&below) };
    open(name, dir, |file, limit| read_regular(&dir.join(file), limit))
}

/// The run in one folder of an archive, and what was left out of it.
pub fn open_unpacked(archive: &Path, folder: &Path, files: &Files) -> Opened {
    let (name, dir) = (one_line(&folder.to_string_lossy()), archive.join(folder));
    let read = |file, limit| match files.get(file) {
        Some(bytes) if bytes.len() as u64 <= limit => Ok(bytes.clone()),
        Some(_) => Err(Error::too_large(limit).in_file(&dir.join(file))),
        None => Err(Error::new("not in the archive").in_file(&dir.join(file))),
    };
    open(if name.is_empty() { own_name(archive) } else { name }, &dir, read)
}

/// `read` gives a file of the run by its name, up to a size. Messages say that it is in `dir`.
fn open(name: String, dir: &Path, read: impl Fn(&'static str, u64) -> Result<Vec<u8>>) -> Opened {
    let machine = Machine::parse(&read(machine::FILE, machine::LARGEST_FILE)?)
        .map_err(|bad| bad.in_file(&dir.join(machine::FILE)))?;
    if machine.simulated {
        return Err(Error::new("a simulated clock timed this run, so it is no result").in_file(dir));
    }
    let in_cases = |bad: Error| bad.in_file(&dir.join(cases::FILE));
    let Cases { rows, programs, left_out } =
        cases::parse(&read(cases::FILE, cases::LARGEST_FILE)?, machine.workload)
            .map_err(in_cases)?;
    let run = Run { programs, ..Run::new(name, machine, rows) };
    Ok((run, left_out.into_iter().map(in_cases).collect()))
}

/// The folder that `path` means: itself, or the run that it is a file of.
fn run_folder(path: &Path) -> Result<&Path> {
    if path.metadata().map_err(Error::reading(path))?.is_dir() {
        Ok(path)
    } else if path.ends_with(machine::FILE) || path.ends_with(cases::FILE) {
        Ok(path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")))
    } else {
        let advice = "a file, not a folder of runs: `oversub import` reads other tools' results";
        Err(Error::new(advice).in_file(path))
    }
}
