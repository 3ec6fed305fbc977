//! The one reader of CSV input, which takes a table as people and spreadsheets save it.

mod cell;
mod fields;
mod header;
mod rows;

pub use cell::{Min, Unit};
pub use fields::{to_csv, to_lines, to_table};
pub(super) use header::Columns;
pub use header::{Schema, letters};
pub use rows::{Record, Table};
