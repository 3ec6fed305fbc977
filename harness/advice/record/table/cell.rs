//! Typed values from the cells of one row. Each is `None` for an empty cell or an absent column.

use super::rows::Record;
use crate::record::error::{Error, Result};
use crate::record::text::{bare, from_csv_text, one_line, quoted};
use oversub_model::named::{ParseError, named_enum, spells};
use oversub_model::number::{Readings, is_digits};
use oversub_model::{Case, Shape, Strategy, Workload};
use std::fmt::Display;
use std::str::FromStr;

/// What spreadsheets, R and databases put where there is no value.
const NO_VALUE: [&str; 7] = ["", "-", "na", "n/a", "#n/a", "null", "none"];

/// The lower end of a column's values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Min {
    Zero,
    AboveZero,
}

named_enum! {
    /// The unit that a column of times is written in.
    pub enum Unit: "a unit of time" {
        S = "s" | "sec" | "secs" | "seconds",
        Ms = "ms" | "msec" | "milliseconds",
        Us = "us" | "µs" | "μs" | "usec" | "microseconds",
        Ns = "ns" | "nsec" | "nanoseconds",
    }
}

impl Unit {
    /// `None` outside a picosecond to four months, where a time is a mistake and sums could overflow.
    pub fn to_seconds(self, value: f64) -> Option<f64> {
        // Dividing would leave noise in the last digits.
        let seconds = match self {
            Self::S => value,
            Self::Ms => format!("{value}e-3").parse().ok()?,
            Self::Us => format!("{value}e-6").parse().ok()?,
            Self::Ns => format!("{value}e-9").parse().ok()?,
        };
        (1e-12..=1e7).contains(&seconds).then_some(seconds)
    }
}

impl Record<'_> {
    /// An error that quotes a cell.
    pub fn refuse(&self, column: &str, why: impl Display) -> Error {
        let heading: String =
            self.table.heading(column).unwrap_or(column).chars().take(60).collect();
        let heading = one_line(&heading);
        self.bad(format!("{heading} is {}, {why}", quoted(bare(self.cell(column)))))
    }

    pub fn lacks(&self, column: &str) -> Error {
        self.bad(format!("{column} has no value"))
    }

    /// Whether a short row has a number where text belongs, as when an empty cell was left out.
    pub(crate) fn is_shifted_into(&self, text_column: &str) -> bool {
        let number = self.value(text_column).map(Readings::of).and_then(|it| it.point.or(it.comma));
        self.cells.len() < self.table.header.width && number.is_some()
    }

    pub(crate) fn is_last(&self, column: &str) -> bool {
        self.table.header.columns[self.table.header.width - 1] == Some(column)
    }

    pub fn text(&self, column: &str) -> &str {
        from_csv_text(self.cell(column))
    }

    pub fn value(&self, column: &str) -> Option<&str> {
        let text = bare(self.cell(column));
        (!NO_VALUE.iter().any(|none| text.eq_ignore_ascii_case(none))).then_some(text)
    }

    pub fn named<T: FromStr<Err = ParseError>>(&self, column: &str) -> Result<Option<T>> {
        self.value(column).map(str::parse).transpose().map_err(|error| self.bad(error))
    }

    pub fn flag(&self, column: &str) -> Result<bool> {
        let text = self.value(column).unwrap_or("0");
        let place = ["0", "1", "false", "true", "no", "yes"].iter().position(|it| spells(text, it));
        place.map(|place| place % 2 == 1).ok_or_else(|| self.refuse(column, "not 0 or 1"))
    }

    pub fn whole(&self, column: &str, min: Min) -> Result<Option<u64>> {
        let Some(text) = self.value(column) else { return Ok(None) };
        if let Ok(exact @ 1..) = text.parse() {
            return Ok(Some(exact));
        }
        match self.number(column, text, min, |value| value.fract() == 0.0)? {
            value if value >= u64::MAX as f64 => Err(self.refuse(column, "which is too large")),
            value if value.fract() != 0.0 => Err(self.refuse(column, "not a whole number")),
            value => Ok(Some(value as u64)),
        }
    }

    /// One side of a matrix, where `30k` is 30000.
    pub fn dimension(&self, column: &str) -> Result<Option<u64>> {
        if self.value(column).is_some_and(|text| text.ends_with(['k', 'K']))
            && let Some(shape) = self.named::<Shape>(column)?.filter(|shape| shape.is_square())
        {
            return Ok(Some(shape.n));
        }
        let (side, limit) = (self.whole(column, Min::AboveZero)?, Shape::LARGEST_DIMENSION);
        let too_large = || self.refuse(column, format!("above the limit of {limit}"));
        if side > Some(limit) { Err(too_large()) } else { Ok(side) }
    }

    /// The case of a workload that is sized in bytes, from what its column `bytes` came to.
    pub fn case_of_bytes(
        &self,
        workload: Workload,
        strategy: Strategy,
        bytes: u64,
    ) -> Result<Case> {
        let case = Case::of_bytes(workload, strategy, bytes);
        let fits = case.shape.n <= Shape::LARGEST_DIMENSION;
        if fits { Ok(case) } else { Err(self.refuse("bytes", "above the limit of 1 TiB")) }
    }

    /// A time in seconds. Its cell may repeat the column's `unit`, or be the only one to give any.
    pub fn time(&self, column: &str, min: Min, unit: Option<Unit>) -> Result<Option<f64>> {
        let Some(text) = self.value(column) else { return Ok(None) };
        if self.may_be_split_at_its_comma(column) {
            let why = "and the row has a cell too many: write decimals with a point";
            return Err(self.refuse(column, why));
        }
        let number = text.trim_end_matches(char::is_alphabetic);
        let value = self.number(column, number.trim_end(), min, |_| true)?;
        let refuse = |why: &str| Err(self.refuse(column, why));
        let unit =
            match (Some(&text[number.len()..]).filter(|it| !it.is_empty()).map(str::parse), unit) {
                (None, None) => {
                    return refuse("and its heading gives no unit: add --unit s, ms, us or ns");
                }
                (Some(Err(_)), _) => return refuse("not a number of s, ms, us or ns"),
                (Some(Ok(own)), Some(unit)) if own != unit => {
                    return refuse(&format!("but its column is in {unit}"));
                }
                (Some(Ok(unit)), _) | (None, Some(unit)) => unit,
            };
        match unit.to_seconds(value) {
            None if min == Min::Zero && value < 1.0 => Ok(Some(0.0)),
            None => refuse("outside the limits of a time (1e-12 to 1e7 seconds)"),
            seconds => Ok(seconds),
        }
    }

    /// `fits` says which readings the column could hold, which can settle what `1,024` means.
    pub fn number(&self, column: &str, text: &str, min: Min, fits: fn(f64) -> bool) -> Result<f64> {
        let ambiguous = |small: f64, large: f64| {
            let fix = format!("write {small:.4} or {large}, with no thousands separator");
            self.refuse(column, format!("which could mean {small} or {large}: {fix}"))
        };
        let Readings { point, comma } = Readings::of(text);
        let value = match (point, comma) {
            (None, None) => return Err(self.refuse(column, "not a number")),
            (Some(point), Some(comma)) if point != comma => {
                // Semicolons suggest a decimal comma, so there a point proves nothing.
                let point_is_plain = text.contains('.') && self.table.header.separator != b';';
                match (self.table.decimal_marks(), fits(point), fits(comma)) {
                    ((true, false), ..) => point,
                    ((false, true), ..) | (_, false, true) => comma,
                    (_, true, false) => point,
                    ((false, false), ..) if point_is_plain => point,
                    _ => return Err(ambiguous(point.min(comma), point.max(comma))),
                }
            }
            (Some(value), _) | (_, Some(value)) => value,
        };
        match min {
            Min::Zero if value < 0.0 => Err(self.refuse(column, "but cannot be negative")),
            Min::AboveZero if value <= 0.0 => Err(self.refuse(column, "but must be above zero")),
            _ => Ok(value.abs()),
        }
    }

    /// An unquoted `1,5` shifts the rest of its row, which only an empty last cell can hide.
    fn may_be_split_at_its_comma(&self, column: &str) -> bool {
        let header = &self.table.header;
        let digits_at = |at| self.cells.get(at).is_some_and(|it| !it.is_empty() && is_digits(it));
        header.separator == b','
            && self.cells.len() > header.columns.len()
            && header.positions.get(column).is_some_and(|&at| digits_at(at) && digits_at(at + 1))
    }

    fn cell(&self, column: &str) -> &str {
        self.table.header.positions.get(column).and_then(|at| self.cells.get(*at)).unwrap_or("")
    }
}
