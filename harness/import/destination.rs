//! The folder that runs are imported into.

use oversub_advice::record::{self, Machine, Result, Run, slug};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(crate) struct Destination {
    out: PathBuf,
    /// The runs that each GPU's folder held before this import.
    earlier: HashMap<PathBuf, Vec<Run>>,
    /// Where each run of the file now is.
    pub folders: Vec<PathBuf>,
    /// What the user should know about how the file was read.
    pub remarks: Vec<String>,
}

impl Destination {
    pub(super) fn new(out: &Path, remarks: Vec<String>) -> Self {
        Self { out: out.to_owned(), remarks, ..Self::default() }
    }

    /// Has `write` fill a new folder `<gpu>/<name>`, unless the run is there already.
    pub(super) fn add(&mut self, run: &Run, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let gpu = self.out.join(slug(&run.machine.gpu));
        let load = || record::load(std::slice::from_ref(&gpu)).unwrap_or_default().runs;
        let is_same = |old: &&Run| {
            // Format 1 did not keep the memory's size.
            let Machine { format, total_bytes, .. } = old.machine;
            (&old.rows, &old.programs) == (&run.rows, &run.programs)
                && old.machine == Machine { format, total_bytes, ..run.machine.clone() }
        };
        // Importing a file twice would pass for a repeat that agreed perfectly.
        let earlier = self.earlier.entry(gpu.clone()).or_insert_with(load);
        if let Some(folder) = earlier.iter().find(is_same).map(|same| gpu.join(&same.name)) {
            self.remarks.push(format!("{} holds these figures already", folder.display()));
            self.folders.push(folder);
            return Ok(());
        }
        let folder = record::new_folder(&gpu, &slug(&run.name))?;
        write(&folder).inspect_err(|_| _ = std::fs::remove_dir_all(&folder))?;
        self.folders.push(folder);
        Ok(())
    }
}
