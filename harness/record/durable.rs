//! Writes that a kill or a full disk cannot leave half done for good.

use super::SAMPLES_FILE;
use super::error::{Error, Flaw};
use super::text::{read_open, without_padding};
use std::fs::{self, File, TryLockError};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// A file that grows by whole, synced writes.
#[derive(Debug)]
pub(super) struct Log {
    pub path: PathBuf,
    file: File,
    /// Where the last whole write ended.
    pub length: u64,
}

impl Log {
    pub fn open(path: PathBuf) -> Result<Self, Error> {
        let opened =
            File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let file = opened.map_err(Error::writing(&path))?;
        let length = file.metadata().map_err(Error::writing(&path))?.len();
        Ok(Self { path, file, length })
    }

    pub fn open_locked(dir: &Path) -> Result<Self, Error> {
        let log = Self::open(dir.join(SAMPLES_FILE))?;
        match log.file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(Flaw::new("another oversub is writing this run").in_file(dir))
            }
            // Some cluster file systems have no locks, and a run there is better than none.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(log),
        }
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let mut write = || {
            self.file.set_len(self.length)?;
            self.file.seek(SeekFrom::Start(self.length))?;
            self.file.write_all(bytes)?;
            self.file.sync_data()
        };
        if let Err(error) = write() {
            self.cut_to(self.length);
            return Err(Error::writing(&self.path)(error));
        }
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// If cutting fails, the next `append` or `resume` does it.
    pub fn cut_to(&mut self, length: u64) {
        self.length = length;
        let _ = self.file.set_len(length);
    }

    pub fn contents(&self, limit: u64) -> Result<Vec<u8>, Error> {
        read_open(&self.file, &self.path, limit)
    }

    /// The table in `found`, which is empty if a kill came before its header was whole.
    pub fn parse<T>(
        &self,
        found: &[u8],
        header: &[u8],
        parse: impl Fn(&[u8]) -> Result<Vec<T>, Flaw>,
    ) -> Result<Vec<T>, Error> {
        if header.starts_with(without_padding(found)) {
            return Ok(Vec::new());
        }
        parse(found).map_err(|flaw| flaw.in_file(&self.path))
    }

    /// Turns `found` into `whole` by cutting or finishing its end, which works on a full disk.
    ///
    /// Returns false if they differ elsewhere. Someone has then edited the file, so a copy is kept.
    pub fn mend(&mut self, found: &[u8], whole: &[u8]) -> Result<bool, Error> {
        let shared = without_padding(found).len().min(whole.len());
        if found[..shared] != whole[..shared] {
            let mut names =
                (1..u64::MAX).map(|count| self.path.with_added_extension(format!("{count}.bak")));
            replace(&names.find(|name| !name.exists()).unwrap_or_default(), found)?;
            return Ok(false);
        }
        self.length = shared as u64;
        self.append(&whole[shared..])?;
        Ok(true)
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned shares the descriptor.
        let _ = self.file.unlock();
    }
}

/// Gives `path` all of `bytes`, or leaves it as it was.
pub(super) fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let draft = path.with_added_extension("tmp");
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    write().map_err(|error| {
        let _ = fs::remove_file(&draft);
        Error::writing(path)(error)
    })?;
    // Not every system can sync a folder.
    let _ = path.parent().map(|dir| File::open(dir).and_then(|dir| dir.sync_all()));
    Ok(())
}
