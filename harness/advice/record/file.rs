//! Reads of bounded size, and writes that a kill or a full disk cannot leave half done for good.

use super::error::{Error, Result};
use super::samples;
use super::text::without_padding;
use std::fs::{self, File, TryLockError};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// Reads a file or pipe of at most `limit` bytes.
pub fn read_at_most(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (mut bytes, failed) = (Vec::new(), Error::reading(path));
    let file = File::open(path).map_err(&failed)?;
    if file.metadata().map_err(&failed)?.len() > limit
        || file.take(limit + 1).read_to_end(&mut bytes).map_err(&failed)? as u64 > limit
    {
        return Err(Error::too_large(limit).in_file(path));
    }
    Ok(bytes)
}

/// As `read_at_most`, for a file that was found and not named: opening a pipe could wait for ever.
pub(super) fn read_regular(path: &Path, limit: u64) -> Result<Vec<u8>> {
    if !fs::metadata(path).map_err(Error::reading(path))?.is_file() {
        return Err(Error::new("not a regular file").in_file(path));
    }
    read_at_most(path, limit)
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

/// A table of a run that grows by whole, synced writes.
#[derive(Debug)]
pub(super) struct Log {
    path: PathBuf,
    file: File,
    /// Where the last whole write ended.
    pub length: u64,
}

impl Log {
    /// `samples.csv` holds the run's lock, since readers leave it alone. Some cluster file systems
    /// have no locks, and a run there is better than none.
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let file = file.map_err(Error::writing(&path))?;
        if path.ends_with(samples::FILE) && matches!(file.try_lock(), Err(TryLockError::WouldBlock))
        {
            let busy = Error::new("another oversub is writing this run");
            return Err(busy.in_file(path.parent().unwrap_or(&path)));
        }
        Ok(Self { file, path, length: 0 })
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

    /// The old contents stay until `table` is whole.
    pub fn rewrite(&mut self, table: &[u8]) -> Result<()> {
        replace(&self.path, table, true)?;
        *self = Self::open(self.path.clone())?;
        self.length = table.len() as u64;
        Ok(())
    }

    /// What `parse` makes of it, or of `header` if a kill came before that was whole.
    pub fn read<T>(
        &self,
        limit: u64,
        header: &[u8],
        parse: impl Fn(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let found = read_at_most(&self.path, limit)?;
        let table = if header.starts_with(without_padding(&found)) { header } else { &found };
        parse(table).map_err(|bad| bad.in_file(&self.path))
    }

    /// Makes it `whole` by cutting or finishing its end, which works on a full disk. If they differ
    /// elsewhere, as after an edit, it is rewritten and a copy is kept.
    pub fn repair(&mut self, whole: &[u8]) -> Result<()> {
        let found = fs::read(&self.path).map_err(Error::reading(&self.path))?;
        let shared = without_padding(&found).len().min(whole.len());
        if found[..shared] == whole[..shared] {
            self.length = shared as u64;
            return self.append(&whole[shared..]);
        }
        let mut names =
            (1u64..).map(|count| self.path.with_added_extension(format!("{count}.bak")));
        replace(&names.find(|name| !name.exists()).unwrap_or_default(), &found, true)?;
        self.rewrite(whole)
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned shares the descriptor.
        _ = self.file.unlock();
    }
}
