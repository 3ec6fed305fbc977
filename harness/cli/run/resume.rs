//! Finding the run to continue, and making sure that its rows and the new ones belong together.

use super::{Args, Opened};
use crate::cli::exit::bad_input;
use crate::cli::gpus::{self, Selection};
use crate::cli::runs;
use crate::record::{self, Machine, Settings, Writer};
use crate::sweep::Description;
use std::path::{Path, PathBuf};

/// Versions that change the figures.
const SOFTWARE: [&str; 3] = ["driver", "cuda", "cublas"];

/// The runs at or below `dir`.
pub(super) fn folders(dir: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = walkdir::WalkDir::new(dir).max_depth(3).sort_by_file_name().into_iter().flatten();
    let paths = entries.map(walkdir::DirEntry::into_path);
    let folders: Vec<_> = paths.filter(|path| path.join("machine.json").is_file()).collect();
    if folders.is_empty() {
        return Err(bad_input(format!("there is no run to resume in {}", dir.display())));
    }
    Ok(folders)
}

/// The run of this GPU. `None` where `--device all` was stopped before it came to it.
pub(super) fn open(
    folders: &[PathBuf],
    args: &Args,
    gpu: &Description,
) -> anyhow::Result<Option<Opened>> {
    let here = gpu.machine();
    let is_all = args.device == Some(Selection::All);
    // A run that does not open may only be torn, which resuming repairs.
    let may_be_ours =
        |folder: &&PathBuf| record::open(folder).map_or(true, |run| run.machine.card == here.card);
    let ours: Vec<_> = folders.iter().filter(may_be_ours).collect();
    let folder = match ours[..] {
        [] if is_all => return Ok(None),
        [] => &folders[0],
        [folder] => folder,
        _ => {
            let names: Vec<_> = ours.iter().map(|folder| folder.display().to_string()).collect();
            return Err(bad_input(format!("name one run to resume: {}", names.join(", "))));
        }
    };
    let (writer, run) = Writer::resume(folder).map_err(runs::failure)?;
    let settings = settings(&run.machine, &here, args)
        .map_err(|why| bad_input(format!("cannot resume {}: {why}", folder.display())))?;
    Ok(Some(Opened { folder: folder.clone(), writer, run, settings }))
}

fn settings(stored: &Machine, here: &Machine, args: &Args) -> Result<Settings, String> {
    let settings = stored.settings.clone().ok_or("`oversub run` did not make it")?;
    let card = |machine: &Machine| {
        format!("{:?} (card {})", machine.gpu, machine.card.as_deref().unwrap_or("unknown"))
    };
    if card(stored) != card(here) {
        return Err(format!(
            "it was measured on another GPU, {}, and this is {}",
            card(stored),
            card(here)
        ));
    }
    if let Some(name) =
        SOFTWARE.iter().find(|&&name| stored.environment.get(name) != here.environment.get(name))
    {
        return Err(format!("the {name} version has changed since it began"));
    }
    if let Some(flag) = args.difference(&settings, stored.workload) {
        return Err(format!(
            "it began with other settings for {flag}; leave the flag out to keep them"
        ));
    }
    // A file alone never takes managed memory past capacity: that has to be typed each time.
    let chosen = args.managed.unwrap_or(settings.managed.min(crate::ManagedPolicy::Fit));
    let policy = gpus::managed_limit(Some(chosen)).map_err(|error| error.to_string())?.policy();
    if policy != settings.managed {
        return Err(format!(
            "it began with --managed {}, and the policy is now {policy}",
            settings.managed
        ));
    }
    super::args::within_limits(&settings)?;
    Ok(settings)
}
