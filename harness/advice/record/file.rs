//! Reads of bounded size, and writes that a kill or a full disk cannot leave half done for good.

use super::error::{Error, Result};
use super::text::without_padding;
use std::fs::{self, File, TryLockError};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// Reads a file or pipe of at most `limit` bytes.
pub fn read_at_most(path: &Path, limit: u64) -> Result<Vec<u8>> {
    read_open(&File::open(path).map_err(Error::reading(path))?, path, limit)
}

/// As `read_at_most`, for a file that was found and not named: opening a pipe could wait for ever.
pub(super) fn read_regular(path: &Path, limit: u64) -> Result<Vec<u8>> {
    if !fs::metadata(path).map_err(Error::reading(path))?.is_file() {
        return Err(Error::new("not a regular file").in_file(path));
    }
    read_at_most(path, limit)
}

fn read_open(file: &File, path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (mut bytes, failed) = (Vec::new(), Error::reading(path));
    if file.metadata().map_err(&failed)?.len() > limit
        || file.take(limit + 1).read_to_end(&mut bytes).map_err(&failed)? as u64 > limit
    {
        return Err(Error::too_large(limit).in_file(path));
    }
    Ok(bytes)
}

/// Gives `path` all of `bytes`, or leaves it as it was. With `sync`, even through a power cut.
pub fn replace(path: &Path, bytes: &[u8], sync: bool) -> Result<()> {
    let draft = path.with_added_extension("oversub-draft");
    fs::write(&draft, bytes)
        .and_then(|()| if sync { File::open(&draft)?.sync_all() } else { Ok(()) })
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| _ = fs::remove_file(&draft))
        .map_err(Error::writing(path))?;
    // Not every system can sync a folder.
    _ = path.parent().filter(|_| sync).map(|dir| File::open(dir)?.sync_all());
    Ok(())
}

/// A file that grows by whole, synced writes.
#[derive(Debug)]
pub(super) struct Log {
    pub path: PathBuf,
    file: File,
    /// Where the last whole write ended.
    pub length: u64,
}

impl Log {
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        Ok(Self { file: file.map_err(Error::writing(&path))?, path, length: 0 })
    }

    /// Some cluster file systems have no locks, and a run there is better than none.
    pub fn lock(&self) -> bool {
        !matches!(self.file.try_lock(), Err(TryLockError::WouldBlock))
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        (self.file.set_len(self.length))
            .and_then(|()| self.file.seek(SeekFrom::Start(self.length)))
            .and_then(|_| self.file.write_all(bytes))
            .and_then(|()| self.file.sync_data())
            .inspect_err(|_| self.cut_to(self.length))
            .map_err(Error::writing(&self.path))?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// If cutting fails, the next `append` or `resume` does it.
    pub fn cut_to(&mut self, length: u64) {
        self.length = length;
        _ = self.file.set_len(length);
    }

    pub fn contents(&self, limit: u64) -> Result<Vec<u8>> {
        (&self.file).rewind().map_err(Error::reading(&self.path))?;
        read_open(&self.file, &self.path, limit)
    }

    /// Turns `found` into `whole` by cutting or finishing its end, which works on a full disk.
    ///
    /// Returns false if they differ elsewhere, as after an edit, and then keeps a copy of `found`.
    pub fn repair(&mut self, found: &[u8], whole: &[u8]) -> Result<bool> {
        let shared = without_padding(found).len().min(whole.len());
        if found[..shared] != whole[..shared] {
            let mut names =
                (1..u64::MAX).map(|count| self.path.with_added_extension(format!("{count}.bak")));
            let copy = names.find(|name| !name.exists()).unwrap_or_default();
            return replace(&copy, found, true).map(|()| false);
        }
        self.length = shared as u64;
        self.append(&whole[shared..]).map(|()| true)
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned shares the descriptor.
        _ = self.file.unlock();
    }
}
