//! The one reader of CSV input, which takes a table as people and spreadsheets save it.

mod cell;
mod header;

pub(super) use cell::{Least, PLAUSIBLE_SECONDS, Record};

use super::error::Flaw;
use super::text::lines;
use crate::capacity::size::number::{DecimalMark, Readings};
use csv::StringRecord;
use header::Header;
use std::cell::OnceCell;
use std::fmt::Display;
use std::marker::PhantomData;
use std::str::FromStr;

const MOST_ROWS: usize = 2_000_000;
const TORN: &str = "the last row is cut short";

/// The columns that one kind of table may have. Any others are ignored.
pub(super) trait Column: Copy + PartialEq + Display + FromStr + 'static {
    const REQUIRED: &[Self];

    fn name(self) -> &'static str;

    /// A small number of its own.
    fn index(self) -> usize;
}

pub(super) struct Table<'a, C> {
    text: &'a str,
    header: Header,
    /// Each row that is not blank, with its offset in `text`.
    rows: Vec<(usize, StringRecord)>,
    decimal_mark: OnceCell<Option<DecimalMark>>,
    columns: PhantomData<C>,
}

impl<'a, C: Column> Table<'a, C> {
    pub fn parse(text: &'a str) -> Result<Self, Flaw> {
        let header = Header::find::<C>(text)?;
        let mut reader = header.reader(&text[header.end..]);
        let mut table = Self {
            text,
            header,
            rows: Vec::new(),
            decimal_mark: OnceCell::new(),
            columns: PhantomData,
        };
        let mut cells = StringRecord::new();
        while reader.read_record(&mut cells).map_err(Flaw::new)? {
            let offset = table.header.end + cells.position().map_or(0, |at| at.byte() as usize);
            let breaks =
                text.as_bytes()[offset..].iter().take_while(|b| matches!(b, b'\r' | b'\n'));
            let offset = offset + breaks.count();
            if is_filler(&cells) {
                continue;
            }
            if table.header.is_repeated_by::<C>(&cells).map_err(|why| table.flaw(offset, why))? {
                continue;
            }
            if table.rows.len() == MOST_ROWS {
                return Err(Flaw::new(format!("too many rows: the limit is {MOST_ROWS}")));
            }
            table.rows.push((offset, cells.clone()));
        }
        Ok(table)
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
        let torn = if self.quote_stays_open(raw) {
            // A stray quote swallows whole rows, and those must not pass for a torn one.
            let separators = |line: &str| line.matches(char::from(self.header.separator)).count();
            lines(raw).skip(1).all(|(_, line)| separators(line) + 1 < self.header.width)
        } else {
            let line_breaks = |text: &str| text.matches(['\r', '\n']).count();
            cells.len() < self.header.width && line_breaks(raw) == line_breaks(cells.as_slice())
        };
        let flaw = torn.then(|| self.flaw(*offset, TORN))?;
        self.rows.pop();
        Some(flaw)
    }

    /// The rows, once each is known to line up with the header.
    pub fn records(&self) -> Result<impl Iterator<Item = Record<'_, C>>, Flaw> {
        if let Some((offset, _)) = self.rows.last()
            && self.quote_stays_open(&self.text[*offset..])
        {
            return Err(self.flaw(*offset, "a quote opens here and never closes"));
        }
        for (offset, cells) in &self.rows {
            self.header.check(cells).map_err(|why| self.flaw(*offset, why))?;
        }
        Ok(self.rows.iter().map(|(offset, cells)| Record { table: self, offset: *offset, cells }))
    }

    fn quote_stays_open(&self, raw: &str) -> bool {
        const PROBE: &str = "\nprobe";
        raw.contains('"') && self.header.reader(&format!("{raw}{PROBE}")).records().count() == 1
    }

    /// The mark that the table's unambiguous numbers agree on, or else the one its separator implies.
    fn decimal_mark(&self) -> Option<DecimalMark> {
        *self.decimal_mark.get_or_init(|| {
            let cells = self.rows.iter().flat_map(|(_, cells)| self.header.known_cells(cells));
            let mut proven = cells.filter_map(|cell| Readings::of(bare(cell)).proven_mark());
            let first = proven.next()?;
            proven.all(|mark| mark == first).then_some(first)
        })
    }

    fn line(&self, offset: usize) -> usize {
        lines(self.text).take_while(|(start, _)| *start <= offset).count()
    }

    fn flaw(&self, offset: usize, what: impl Display) -> Flaw {
        Flaw::at(self.line(offset), what)
    }
}

/// An empty row, a `#` comment, or the rule under a Markdown header.
fn is_filler(cells: &StringRecord) -> bool {
    let is_rule = |c: char| c.is_whitespace() || matches!(c, '-' | ':' | '=');
    cells.as_slice().chars().all(is_rule)
        || cells.get(0).is_some_and(|first| first.trim_start().starts_with('#'))
            && cells.iter().skip(1).all(|cell| cell.trim().is_empty())
}

/// A cell without the spaces and quotes that may surround a name or a number.
fn bare(cell: &str) -> &str {
    cell.trim_matches(|c: char| {
        c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}' | '\u{200b}')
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
