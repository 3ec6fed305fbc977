//! Rows as serde structs. A column holds the field of its name, and a `Figure` called `first` takes
//! the columns `first_s`, `first_low_s` and `first_high_s`.

use super::cell::{Min, Unit};
use super::rows::Record;
use crate::record::error::Result;
use crate::record::text::csv_text;
use oversub_model::Figure;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// How each of a figure's columns ends, and where it is in the figure.
const FIGURE: [(&str, &str); 3] =
    [("_s", "/median"), ("_low_s", "/interval/0"), ("_high_s", "/interval/1")];

impl Record<'_> {
    /// The cells of `columns` as a `T`. `fields` are those that the caller has already worked out.
    pub(crate) fn read<T: DeserializeOwned>(
        &self,
        columns: &[&str],
        mut fields: Value,
    ) -> Result<T> {
        for &column in columns {
            if fields.get(column).is_none()
                && let Some(value) = self.field(column)?
            {
                fields[column] = value;
            }
        }
        for name in columns.iter().filter_map(|column| column.strip_suffix("_high_s")) {
            let [median, low, high] = FIGURE.map(|(end, _)| fields[name.to_owned() + end].as_f64());
            fields[name] = json!(median.map(|median| Figure { median, interval: low.zip(high) }));
        }
        serde_json::from_value(fields).map_err(|error| self.bad(error))
    }

    fn field(&self, column: &str) -> Result<Option<Value>> {
        Ok(match (column, self.value(column)) {
            ("reason" | "detail" | "result", _) => Some(self.text(column).into()),
            ("throttled" | "outlier", _) => Some(self.flag(column)?.into()),
            (_, None) => None,
            ("strategy" | "status" | "suspect" | "stopped" | "timing", Some(name)) => {
                Some(name.into())
            }
            ("ratio", Some(text)) => {
                Some(self.number(column, text, Min::AboveZero, |_| true)?.into())
            }
            ("bytes" | "capacity_bytes", _) => self.whole(column, Min::AboveZero)?.map(Into::into),
            _ if column.ends_with("_s") => {
                self.time(column, Min::Zero, Some(Unit::S))?.map(Into::into)
            }
            _ => self.whole(column, Min::Zero)?.map(Into::into),
        })
    }
}

/// A header and a line for each row. No spreadsheet runs its text as a formula.
pub fn to_table(columns: &[&str], rows: impl IntoIterator<Item: Serialize>) -> Vec<u8> {
    [to_csv([columns]), to_lines(columns, rows)].concat()
}

/// The same with no header.
pub fn to_lines(columns: &[&str], rows: impl IntoIterator<Item: Serialize>) -> Vec<u8> {
    let cells = |fields: Value| Vec::from_iter(columns.iter().map(|column| cell(&fields, column)));
    to_csv(rows.into_iter().map(|row| cells(json!(row))))
}

fn cell(fields: &Value, column: &str) -> Value {
    let part = |&(end, place): &(&str, &str)| fields.get(column.strip_suffix(end)?)?.pointer(place);
    match fields.get(column).or_else(|| FIGURE.iter().find_map(part)) {
        Some(Value::String(text)) => csv_text(text).into(),
        Some(&Value::Bool(flag)) => u8::from(flag).into(),
        other => other.cloned().unwrap_or_default(),
    }
}

/// A line for each list of cells.
pub fn to_csv(lines: impl IntoIterator<Item: Serialize>) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    for line in lines {
        writer.serialize(line).expect("lines are flat and equally long");
    }
    writer.into_inner().expect("writing to memory cannot fail")
}
