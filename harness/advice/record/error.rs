//! What can go wrong with a file, and where.

use super::text::one_line;
use oversub_model::Bytes;
use std::fmt::Display;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A file that could not be read or written. Its `Display` names the path, the line and the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{place}{cause}")]
pub struct Error {
    place: String,
    pub cause: String,
    /// Whether the fault lies in what the user named or supplied, and not in a failed write.
    pub is_bad_input: bool,
}

impl Error {
    pub fn new(cause: impl Display) -> Self {
        Self { place: String::new(), cause: cause.to_string(), is_bad_input: true }
    }

    pub(super) fn too_large(limit: u64) -> Self {
        Self::new(format!("too large: the limit is {}", Bytes(limit)))
    }

    pub fn at(line: usize, cause: impl Display) -> Self {
        Self { place: format!("line {line}: "), ..Self::new(cause) }
    }

    pub fn in_file(self, path: &Path) -> Self {
        Self { place: format!("{}: {}", one_line(&path.to_string_lossy()), self.place), ..self }
    }

    pub(crate) fn reading(path: &Path) -> impl Fn(std::io::Error) -> Self {
        |error| Self::new(format!("cannot read: {error}")).in_file(path)
    }

    pub fn writing<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        |it| Self { is_bad_input: false, ..Self::new(format!("cannot write: {it}")).in_file(path) }
    }
}
