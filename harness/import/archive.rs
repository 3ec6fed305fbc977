//! The runs in an archive that `oversub contribute` left, which are copied as they are.

use super::Options;
use super::destination::Destination;
use oversub_advice::record::archive::unpack;
use oversub_advice::record::{self, Error, Loaded, Result, Run};
use std::path::{Path, PathBuf};

pub(super) fn import(file: &Path, options: &Options, out: &Path) -> Result<Destination> {
    if *options != Options::default() {
        let why = "an archive's runs describe themselves: give no option but --out";
        return Err(Error::new(why).in_file(file));
    }
    let Loaded { runs, damaged } = record::load(&[file.to_owned()])?;
    if runs.is_empty() {
        let none = Error::new("it holds no run: no folder has a machine.json").in_file(file);
        return Err(damaged.into_iter().next().unwrap_or(none));
    }
    let files = unpack(file)?;
    let left_out = damaged.iter().map(|error| format!("left out: {error}"));
    let mut destination = Destination::new(out, left_out.collect());
    for run in runs {
        let path = PathBuf::from(&run.name);
        let within = |folder| files.iter().filter(move |(file, _)| file.parent() == Some(folder));
        // A run at the top of an archive is named for the archive.
        let folder = if within(&path).next().is_some() { &*path } else { Path::new("") };
        if within(folder).next().is_none() {
            return Err(Error::new(format!("rename its folder {}", run.name)).in_file(file));
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        destination.add(&Run { name, ..run }, |new| {
            let copy = |file: &Path| new.join(file.file_name().unwrap_or_default());
            within(folder).try_for_each(|(file, bytes)| record::replace(&copy(file), bytes, true))
        })?;
    }
    Ok(destination)
}
