//! Runs in a `.tar.gz`, as `oversub contribute` leaves them. Nothing is unpacked to the disk.

use super::error::{Error, Result};
use super::{cases, machine, samples};
use oversub_model::Bytes;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

pub const LARGEST_UNPACKED: u64 = 256 << 20;
const MOST_ENTRIES: usize = 10_000;

pub fn is_archive(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    (name.ends_with(".gz") || name.ends_with(".tgz")) && path.is_file()
}

/// A run's files, by name.
pub type Files = BTreeMap<&'static str, Vec<u8>>;

/// The runs in an archive, by folders that are relative and never lead upwards.
pub fn unpack(path: &Path) -> Result<BTreeMap<PathBuf, Files>> {
    let file = File::open(path).map_err(Error::reading(path))?;
    let mut unpacked = flate2::read::MultiGzDecoder::new(file).take(LARGEST_UNPACKED);
    // The checksum comes after the last file.
    let files = run_files(&mut unpacked)
        .and_then(|files| io::copy(&mut unpacked, &mut io::sink()).map(|_| files));
    if unpacked.limit() == 0 {
        let why = format!("too large: the limit is {} once unpacked", Bytes(LARGEST_UNPACKED));
        return Err(Error::new(why).in_file(path));
    }
    files.map_err(|error| {
        let cause = super::text::one_line(&error.to_string());
        Error::new(format!("cannot be read as a .tar.gz: {cause}")).in_file(path)
    })
}

fn run_files(tar: impl Read) -> io::Result<BTreeMap<PathBuf, Files>> {
    let mut runs = BTreeMap::<_, Files>::new();
    for (count, entry) in tar::Archive::new(tar).entries()?.enumerate() {
        if count == MOST_ENTRIES {
            return Err(io::Error::other(format!("it has over {MOST_ENTRIES} entries")));
        }
        let mut entry = entry?;
        let is_name = |part: &Component| matches!(part, Component::Normal(_));
        let path: PathBuf = entry.path()?.components().filter(is_name).collect();
        let name =
            [machine::FILE, cases::FILE, samples::FILE].into_iter().find(|it| path.ends_with(it));
        if let (Some(name), Some(folder)) = (name, path.parent())
            && entry.header().entry_type().is_file()
        {
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes)?;
            runs.entry(folder.to_owned()).or_default().insert(name, bytes);
        }
    }
    Ok(runs)
}
