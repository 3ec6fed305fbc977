use super::Dtype;
use crate::named::ParseError;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// The sizes of C = A B, where A is m by k, B is k by n and C is m by n.
///
/// It parses from `N` or `MxNxK`, where `30k` means 30000.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shape {
    /// Rows of A and C.
    pub m: u64,
    /// Columns of B and C.
    pub n: u64,
    /// Columns of A and rows of B.
    pub k: u64,
}

impl Shape {
    /// cuBLAS takes each dimension as a 32-bit integer.
    pub(crate) const LARGEST_DIMENSION: u64 = i32::MAX as u64;

    /// An m by n product over k.
    pub const fn new(m: u64, n: u64, k: u64) -> Self {
        Self { m, n, k }
    }

    /// Three n by n matrices.
    pub const fn square(n: u64) -> Self {
        Self::new(n, n, n)
    }

    /// Bytes of A, B and C together, saturating at `u64::MAX`.
    pub fn bytes(self, dtype: Dtype) -> u64 {
        let Self { m, n, k } = self;
        m.saturating_mul(k)
            .saturating_add(k.saturating_mul(n))
            .saturating_add(m.saturating_mul(n))
            .saturating_mul(dtype.bytes())
    }

    pub(crate) fn flops(self) -> f64 {
        2.0 * self.m as f64 * self.n as f64 * self.k as f64
    }

    pub(crate) fn is_square(self) -> bool {
        self.m == self.n && self.n == self.k
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_square() {
            self.n.fmt(f)
        } else {
            f.pad(&format!("{}x{}x{}", self.m, self.n, self.k))
        }
    }
}

impl FromStr for Shape {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let refuse = |advice| ParseError::new(text, "a shape", advice);
        let dimensions: Vec<u64> = text
            .split(['x', 'X', '×', '*'])
            .map(|part| {
                part.trim().parse().ok().filter(|d| (1..=Self::LARGEST_DIMENSION).contains(d))
            })
            .collect::<Option<_>>()
            .ok_or_else(|| refuse("each dimension is a whole number from 1 to 2147483647"))?;
        match dimensions[..] {
            [n] => Ok(Self::square(n)),
            [m, n, k] => Ok(Self::new(m, n, k)),
            _ => Err(refuse("write N or MxNxK, such as 4096 or 1024x1024x64")),
        }
    }
}
