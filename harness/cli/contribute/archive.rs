//! A folder's runs as one `.tar.gz` that says nothing of who made it, or where.

use crate::cli::exit::bad_input;
use crate::cli::runs;
use flate2::{Compression, write::GzEncoder};
use oversub_advice::record::{self, Machine};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Writes the archive beside `folder`, in place of any earlier one, and returns its path.
pub(super) fn pack(folder: &Path) -> anyhow::Result<PathBuf> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    let mut aliases = BTreeMap::new();
    for (number, run) in (1..).zip(runs::folders(folder, usize::MAX)) {
        let machine = record::read_machine(&run)?;
        // Runs of one card stay together, under digits that are not its UUID's.
        let alias = aliases.entry(machine.card.clone()).or_insert_with(|| fastrand::u32(..));
        let name = format!("{}/{alias:08x}-{number}", record::slug(&machine.gpu));
        let machine = Machine { card: Some(format!("{alias:08x}")), label: None, ..machine };
        let mut add = |file: &str, bytes: Vec<u8>| {
            // A new header has no owner and no time.
            let mut header = tar::Header::new_ustar();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            header.set_uid(0);
            header.set_gid(0);
            archive.append_data(&mut header, format!("{name}/{file}"), &bytes[..])
        };
        add("machine.json", machine.encode()?)?;
        for file in ["cases.csv", "samples.csv"].into_iter().filter(|file| run.join(file).exists())
        {
            add(file, record::read_at_most(&run.join(file), record::archive::LARGEST_UNPACKED)?)?;
        }
    }
    if aliases.is_empty() {
        return Err(bad_input(format!("there is no run to pack in {}", folder.display())));
    }
    // `.` and `..` have no name to add to.
    let named =
        if folder.file_name().is_some() { folder.to_owned() } else { folder.canonicalize()? };
    let path = named.with_added_extension("tar.gz");
    record::replace(&path, &archive.into_inner()?.finish()?, true)?;
    Ok(path)
}
