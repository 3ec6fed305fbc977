//! What can go wrong with a file, and where.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// A fault in some text, before it is known which file held it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Flaw {
    line: Option<usize>,
    what: String,
}

impl Flaw {
    pub fn new(what: impl fmt::Display) -> Self {
        Self { line: None, what: what.to_string() }
    }

    pub fn at(line: usize, what: impl fmt::Display) -> Self {
        Self { line: Some(line), what: what.to_string() }
    }

    pub fn without_line(self) -> String {
        self.what
    }

    pub fn in_file(self, path: &Path) -> Error {
        Error { path: path.to_owned(), cause: Cause::Input(self) }
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&self.what)
    }
}

/// A file or folder that could not be read or written. Its `Display` names the path and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", super::text::one_line(&path.to_string_lossy()))]
pub(crate) struct Error {
    path: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("{0}")]
    Input(Flaw),
    #[error("cannot read: {0}")]
    Read(io::Error),
    #[error("cannot write: {0}")]
    Write(io::Error),
}

impl Error {
    pub(super) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        |error| Self { path: path.to_owned(), cause: Cause::Read(error) }
    }

    pub(super) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        |error| Self { path: path.to_owned(), cause: Cause::Write(error) }
    }

    /// Whether the fault lies in what the user named or supplied, and not in a failed write.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self.cause, Cause::Write(_))
    }
}
