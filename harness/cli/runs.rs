//! Loading runs for the verbs that read them.

use super::console;
use super::exit::bad_input;
use oversub_advice::record::{self, Loaded, Run};
use std::path::{Path, PathBuf};

/// Where `run` writes unless told otherwise.
pub(super) const DEFAULT_FOLDER: &str = "oversub-results";

/// The runs under `dirs`. With no `dirs`, the built-in runs and those in the default folder.
pub(super) fn load(dirs: &[PathBuf]) -> anyhow::Result<Vec<Run>> {
    let mut runs = if dirs.is_empty() { record::builtin() } else { Vec::new() };
    let own = [PathBuf::from(DEFAULT_FOLDER)];
    let searched = if dirs.is_empty() && own[0].is_dir() { &own } else { dirs };
    let Loaded { runs: found, damaged } = record::load(searched)?;
    // A run that was copied into results/ before the build must not count twice.
    let same = |a: &Run, b: &Run| {
        a.machine == b.machine && (&a.rows, &a.programs) == (&b.rows, &b.programs)
    };
    runs.retain(|built| !found.iter().any(|run| same(run, built)));
    runs.extend(found);

    let causes: Vec<String> = damaged.iter().map(ToString::to_string).collect();
    if runs.is_empty() && !causes.is_empty() {
        return Err(bad_input(format!("no run could be read: {}", causes.join("\n"))));
    }
    for cause in causes {
        console::note(format_args!("left out as damaged: {cause}"));
    }
    if runs.is_empty() {
        let places = Vec::from_iter(dirs.iter().map(|dir| format!(" in {}", dir.display())));
        let what = "a run is a folder with machine.json and cases.csv";
        return Err(bad_input(format!("no runs found{}: {what}", places.join(" or"))));
    }
    Ok(runs)
}

/// The folders that have a `machine.json`, down to `depth` below `dir`, readable or not.
pub(super) fn folders(dir: &Path, depth: usize) -> impl Iterator<Item = PathBuf> {
    let entries = walkdir::WalkDir::new(dir).max_depth(depth).sort_by_file_name().into_iter();
    entries.flatten().map(|it| it.into_path()).filter(|it| it.join("machine.json").is_file())
}
