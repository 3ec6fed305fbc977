//! Times, which are kept in seconds.

use std::ops::RangeInclusive;

/// The unit that a column of times is written in.
#[derive(Debug, Clone, Copy)]
pub(in crate::record) enum Unit {
    Seconds,
    Milliseconds,
}

impl Unit {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Seconds => "s",
            Self::Milliseconds => "ms",
        }
    }

    /// `None` outside a picosecond to four months, where a time is a mistake and sums could overflow.
    pub fn to_seconds(self, value: f64) -> Option<f64> {
        const PLAUSIBLE: RangeInclusive<f64> = 1e-12..=1e7;
        let seconds = match self {
            Self::Seconds => value,
            // Dividing would leave noise in the last digits.
            Self::Milliseconds => format!("{value}e-3").parse().ok()?,
        };
        PLAUSIBLE.contains(&seconds).then_some(seconds)
    }
}
