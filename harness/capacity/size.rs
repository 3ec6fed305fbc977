//! Byte counts as people write and read them.

use crate::named::ParseError;
use std::{fmt, str::FromStr};

/// A byte count that prints in binary units, and parses from `4GiB`, `4 GB` or `4g`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        let power = self.0.max(1).ilog2() / 10;
        let value = self.0 as f64 / (1u64 << (10 * power)) as f64;
        let decimals = if value.fract() == 0.0 { 0 } else { 2 };
        f.pad(&format!("{value:.decimals$} {}", UNITS[power as usize]))
    }
}

impl FromStr for Bytes {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        parse_size::parse_size(text.trim())
            .map(Self)
            .map_err(|error| ParseError::new(text, "a size", error.to_string()))
    }
}
