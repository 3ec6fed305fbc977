//! The runs in an archive that `oversub contribute` left, which are copied as they are.

use super::Options;
use super::destination::Destination;
use oversub_advice::record::archive::unpack;
use oversub_advice::record::{self, Error, Result, Run};
use std::path::Path;

pub(super) fn import(file: &Path, options: &Options, out: &Path) -> Result<Destination> {
    if *options != Options::default() {
        let why = "an archive's runs describe themselves: give no option but --out";
        return Err(Error::new(why).in_file(file));
    }
    let (mut destination, mut damaged) = (Destination::new(out, Vec::new()), Vec::new());
    for (folder, files) in unpack(file)? {
        let opened = record::open_unpacked(file, &folder, &files);
        let Ok((run, left_out)) = opened.map_err(|error| damaged.push(error)) else { continue };
        damaged.extend(left_out);
        let name = run.name.rsplit('/').next().unwrap_or_default().to_owned();
        destination.add(&Run { name, ..run }, |new| {
            files.iter().try_for_each(|(name, bytes)| record::replace(&new.join(name), bytes, true))
        })?;
    }
    if destination.folders.is_empty() {
        let none = Error::new("it holds no run: no folder has a machine.json").in_file(file);
        return Err(damaged.into_iter().next().unwrap_or(none));
    }
    destination.remarks.extend(damaged.iter().map(|error| format!("left out: {error}")));
    Ok(destination)
}
