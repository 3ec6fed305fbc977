//! The one reader of CSV input, which takes a table as people and spreadsheets save it.

mod cell;
mod header;
mod time;

pub(super) use cell::{Least, Record};
pub(super) use time::Unit;

use super::error::Flaw;
use super::text::lines;
use crate::number::{DecimalMark, Readings};
use csv::StringRecord;
use header::Header;
use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashSet;
use std::fmt::Display;
use std::marker::PhantomData;
use std::str::FromStr;

const MOST_ROWS: usize = 2_000_000;
const UNCLOSED: &str = "a quote opens here and never closes";
const TORN: &str = "the last row is cut short";

/// The columns that one kind of table may have. Any others are ignored.
pub(super) trait Column: Copy + PartialEq + Display + FromStr + 'static {
    const REQUIRED: &[Self];

    fn name(self) -> &'static str;

    /// A small number of its own.
    fn index(self) -> usize;
}

pub(super) struct Table<'a, C> {
    /// Everything from the header's line end on.
    text: Cow<'a, str>,
    header: Header,
    /// Each row that is not blank, with its offset in `text`.
    rows: Vec<(usize, StringRecord)>,
    decimal_marks: OnceCell<Vec<DecimalMark>>,
    columns: PhantomData<C>,
}

impl<'a, C: Column> Table<'a, C> {
    pub fn parse(text: &'a str) -> Result<Self, Flaw> {
        let header = Header::find::<C>(text)?;
        let text = header.without_padding(&text[header.end..]);
        let mut table = Self {
            text,
            header,
            rows: Vec::new(),
            decimal_marks: OnceCell::new(),
            columns: PhantomData,
        };
        table.rows = table.read_rows()?;
        Ok(table)
    }

    fn read_rows(&self) -> Result<Vec<(usize, StringRecord)>, Flaw> {
        let mut reader = self.header.reader(&self.text);
        let (mut rows, mut cells) = (Vec::new(), StringRecord::new());
        while reader.read_record(&mut cells).map_err(Flaw::new)? {
            let offset = cells.position().map_or(0, |at| at.byte() as usize);
            let offset =
                self.text.len() - self.text[offset..].trim_start_matches(['\r', '\n']).len();
            let raw = self.text.get(offset..reader.position().byte() as usize).unwrap_or("");
            if self.swallows_rows(raw) {
                return Err(self.flaw(offset, UNCLOSED));
            }
            if self.is_filler(&cells)
                || self.header.is_repeated_by::<C>(&cells).map_err(|why| self.flaw(offset, why))?
            {
                continue;
            }
            rows.push((offset, cells.clone()));
            if rows.len() > MOST_ROWS {
                return Err(Flaw::new(format!("too many rows: the limit is {MOST_ROWS}")));
            }
        }
        Ok(rows)
    }

    pub fn has_header(text: &str) -> bool {
        Header::find::<C>(text).is_ok()
    }

    /// Removes a last row whose writing was cut short, and says so.
    ///
    /// A row with every cell and no line end is whole: that is how many editors save.
    pub fn drop_torn_row(&mut self) -> Option<Flaw> {
        let (offset, cells) = self.rows.last()?;
        let raw = &self.text[*offset..];
        let line_breaks = |text: &str| text.matches(['\r', '\n']).count();
        let is_unended = line_breaks(raw) == line_breaks(cells.as_slice());
        let torn = self.quote_stays_open(raw) || (is_unended && cells.len() < self.header.width);
        let flaw = torn.then(|| self.flaw(*offset, TORN))?;
        self.rows.pop();
        Some(flaw)
    }

    /// The rows, once each is known to line up with the header.
    pub fn records(&self) -> Result<impl Iterator<Item = Record<'_, C>>, Flaw> {
        if let Some((offset, _)) = self.rows.last()
            && self.quote_stays_open(&self.text[*offset..])
        {
            return Err(self.flaw(*offset, UNCLOSED));
        }
        for (offset, cells) in &self.rows {
            self.header.check(cells).map_err(|why| self.flaw(*offset, why))?;
        }
        Ok(self.rows.iter().map(|(offset, cells)| Record { table: self, offset: *offset, cells }))
    }

    /// An empty row, a `#` comment, or a Markdown rule or fence.
    fn is_filler(&self, cells: &StringRecord) -> bool {
        let first = cells.get(0).unwrap_or("").trim_start();
        // In a column of free text or an unknown one, `#1` may be a value.
        let cannot_be_value = || {
            cells.iter().skip(1).all(|cell| cell.trim().is_empty())
                || C::REQUIRED.iter().any(|column| self.header.position(*column) == Some(0))
        };
        cells.as_slice().chars().all(|c| c.is_whitespace() || matches!(c, '-' | ':' | '=' | '`'))
            || (first.starts_with('#') && cannot_be_value())
    }

    /// Whether a stray quote has drawn the lines after it into one cell.
    fn swallows_rows(&self, raw: &str) -> bool {
        let separator = char::from(self.header.separator);
        let is_row = |line: &str| line.matches(separator).count() + 1 >= self.header.width;
        let quotes = raw.matches('"').count();
        quotes % 2 == 1 && lines(raw).skip(1).any(|(_, line)| is_row(line))
    }

    fn quote_stays_open(&self, raw: &str) -> bool {
        const PROBE: &str = "\nprobe";
        raw.contains('"') && self.header.reader(&format!("{raw}{PROBE}")).records().count() == 1
    }

    /// The decimal marks that the table's unambiguous numbers use.
    fn decimal_marks(&self) -> &[DecimalMark] {
        self.decimal_marks.get_or_init(|| {
            let cells = self.rows.iter().flat_map(|(_, cells)| self.header.known_cells(cells));
            let proven: HashSet<_> =
                cells.filter_map(|cell| Readings::of(bare(cell)).proven_mark()).collect();
            proven.into_iter().collect()
        })
    }

    fn flaw(&self, offset: usize, what: impl Display) -> Flaw {
        let below = lines(&self.text).skip(1).take_while(|(start, _)| *start <= offset).count();
        Flaw::at(self.header.line + below, what)
    }
}

/// A cell without the spaces, quotes and emphasis that may surround a name or a number.
fn bare(cell: &str) -> &str {
    cell.trim_matches(|c: char| {
        c.is_whitespace() || matches!(c, '"' | '\'' | '*' | '`' | '\u{feff}' | '\u{200b}')
    })
}

/// Rows of cells as the CSV that we write.
pub(super) fn to_csv<Cells>(rows: impl IntoIterator<Item = Cells>) -> Vec<u8>
where
    Cells: IntoIterator<Item: AsRef<[u8]>>,
{
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    for cells in rows {
        writer.write_record(cells).expect("writing to memory cannot fail");
    }
    writer.into_inner().expect("writing to memory cannot fail")
}

/// An optional value as a cell.
pub(super) fn cell(value: Option<impl Display>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}

/// Declares a table's columns, in the order in which they are written.
macro_rules! columns {
    ($ty:ident, required [$($required:ident),+] { $($variant:ident = $($name:literal)|+,)+ }) => {
        $crate::named::named_enum! {
            enum $ty: "a column" { $($variant = $($name)|+,)+ }
        }

        impl $crate::record::table::Column for $ty {
            const REQUIRED: &[Self] = &[$(Self::$required),+];

            fn name(self) -> &'static str {
                self.name()
            }

            fn index(self) -> usize {
                self as usize
            }
        }
    };
}
pub(super) use columns;
