//! Writes a report's files without touching anyone else's.
//!
//! A list in the folder names each file written, with a checksum. A file is replaced or removed
//! only while it still matches, so a chart that someone has edited counts as theirs.

use oversub_advice::record::{self, Error, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

const LIST: &str = ".oversub-report";
const LIST_HEADING: &str = "# Files that `oversub report` wrote here, and may replace or remove.\n";

/// Contents by path, relative to the folder and with `/` between its parts.
pub(crate) type Files = BTreeMap<String, Vec<u8>>;
/// Paths with their checksums.
type List = BTreeSet<(String, u64)>;

/// Writes `files`. What earlier reports wrote besides is removed, unless it `keeps_earlier`.
/// It checks every path first, so that a refusal changes nothing.
pub(crate) fn write(folder: &Path, files: &Files, keeps_earlier: bool) -> Result<()> {
    if let Some(file) = folder.ancestors().find(|path| path.exists() && !path.is_dir()) {
        return Err(in_the_way(file));
    }
    let old = read_list(folder)?;
    let new: List = files.iter().map(|(name, bytes)| (name.clone(), checksum(bytes))).collect();
    let ours = &old | &new;
    if let Some(path) = files.keys().find_map(|name| obstacle(folder, name, &ours)) {
        return Err(in_the_way(&path));
    }
    // Listing old and new together lets the next report tidy up after one that was cut short.
    write_list(folder, &ours)?;
    files.iter().try_for_each(|(name, bytes)| replace(&folder.join(name), bytes))?;
    let earlier: List = old.into_iter().filter(|(name, _)| !files.contains_key(name)).collect();
    if keeps_earlier {
        return write_list(folder, &(&new | &earlier));
    }
    let mut unchanged =
        earlier.iter().filter(|(name, _)| obstacle(folder, name, &earlier).is_none());
    unchanged.try_for_each(|(name, _)| remove(folder, name))?;
    write_list(folder, &new)
}

fn in_the_way(path: &Path) -> Error {
    Error::new(format!(
        "{} is in the way: oversub did not write it, or it has been changed since. \
         Move it, or choose another folder with `oversub report --out DIR`",
        path.display()
    ))
}

/// What is at `name`, or on the way to it, that is not ours. Links are never followed.
fn obstacle(folder: &Path, name: &str, ours: &List) -> Option<PathBuf> {
    let (mut path, target) = (folder.to_owned(), folder.join(name));
    for part in Path::new(name) {
        path.push(part);
        let kind = fs::symlink_metadata(&path).ok()?.file_type();
        let listed = |bytes: Vec<u8>| ours.contains(&(name.to_owned(), checksum(&bytes)));
        let harmless = match path == target {
            true => kind.is_file() && fs::read(&path).is_ok_and(listed),
            false => kind.is_dir(),
        };
        if !harmless {
            return Some(path);
        }
    }
    None
}

fn read_list(folder: &Path) -> Result<List> {
    let path = folder.join(LIST);
    if fs::symlink_metadata(&path).is_err() {
        return Ok(List::new());
    }
    let text = fs::read_to_string(&path).unwrap_or_default();
    if text.lines().next() != Some(LIST_HEADING.trim_end()) {
        return Err(in_the_way(&path));
    }
    let entry = |line: &str| {
        let (sum, name) = line.split_once(' ')?;
        let inside = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        (inside && !name.is_empty())
            .then_some((name.to_owned(), u64::from_str_radix(sum, 16).ok()?))
    };
    Ok(text.lines().filter_map(entry).collect())
}

fn write_list(folder: &Path, list: &List) -> Result<()> {
    let lines: String = list.iter().map(|(name, sum)| format!("{sum:016x} {name}\n")).collect();
    replace(&folder.join(LIST), format!("{LIST_HEADING}{lines}").as_bytes())
}

fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(Error::writing(path))?;
    record::replace(path, bytes, false)
}

fn remove(folder: &Path, name: &str) -> Result<()> {
    let path = folder.join(name);
    if path.exists() {
        fs::remove_file(&path).map_err(Error::writing(&path))?;
    }
    if let Some((subfolder, _)) = name.rsplit_once('/') {
        // This fails, as it should, unless the folder is now empty.
        let _ = fs::remove_dir(folder.join(subfolder));
    }
    Ok(())
}

/// FNV-1a, since the standard library's hash may change between releases.
fn checksum(bytes: &[u8]) -> u64 {
    let step = |sum: u64, byte: &u8| (sum ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, step)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(entries: &[(&str, &str)]) -> Files {
        entries.iter().map(|(name, text)| (name.to_string(), text.as_bytes().to_vec())).collect()
    }

    #[test]
    fn stale_charts_go_and_other_peoples_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        let first = [("index.html", "1"), ("a/x.svg", "x"), ("b/y.svg", "y"), ("b/z.svg", "z")];
        write(folder.path(), &files(&first), false).unwrap();
        fs::copy(at("b/y.svg"), at("b/copy.svg")).unwrap();
        fs::write(at("b/z.svg"), "edited").unwrap();
        write(folder.path(), &files(&[("index.html", "2")]), false).unwrap();
        assert_eq!(fs::read_to_string(at("index.html")).unwrap(), "2");
        assert!(!at("a").exists() && !at("b/y.svg").exists());
        assert!(at("b/copy.svg").exists() && at("b/z.svg").exists());
    }

    #[test]
    fn a_file_in_the_way_stops_everything() {
        for name in ["index.html", "a", LIST] {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join(name), "mine").unwrap();
            let error =
                write(folder.path(), &files(&[("a/x.svg", "x"), ("index.html", "1")]), false);
            assert_eq!(error, Err(in_the_way(&folder.path().join(name))));
            assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), "mine");
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }

    #[test]
    #[cfg(unix)]
    fn nothing_outside_the_folder_is_touched() {
        let root = tempfile::tempdir().unwrap();
        let (folder, outside) = (root.path().join("report"), root.path().join("x.svg"));
        fs::write(&outside, "x").unwrap();
        let names = ["../x.svg", "link/x.svg", outside.to_str().unwrap()];
        write_list(&folder, &names.map(|name| (name.to_owned(), checksum(b"x"))).into()).unwrap();
        std::os::unix::fs::symlink(root.path(), folder.join("link")).unwrap();
        assert!(write(&folder, &files(&[("link/x.svg", "y")]), false).is_err());
        write(&folder, &Files::new(), false).unwrap();
        assert_eq!(fs::read_to_string(&outside).unwrap(), "x");
    }
}
