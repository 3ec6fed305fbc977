//! Finding a table's header, its separator and its columns.

use super::{Column, bare};
use crate::record::error::Flaw;
use crate::record::text::{lines, quoted};
use csv::StringRecord;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may be.
const MOST_TITLE_LINES: usize = 100;
const MOST_COLUMNS: usize = 1000;

pub(super) struct Header {
    pub separator: u8,
    /// The offset at which the rows begin.
    pub end: usize,
    pub cells: usize,
    /// Cells up to the last one with a name.
    pub width: usize,
    /// Where each column is, by `Column::index`.
    positions: Vec<Option<usize>>,
    /// Pairs of positions that have the same name.
    twins: Vec<(usize, usize)>,
}

impl Header {
    /// The first line that names every required column. Titles and `sep=` lines come before it.
    pub fn find<C: Column>(text: &str) -> Result<Self, Flaw> {
        let mut separators = SEPARATORS.to_vec();
        let mut nearest = (C::REQUIRED.to_vec(), 0);
        for (index, (offset, line)) in lines(text).take(MOST_TITLE_LINES).enumerate() {
            if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', stated] = bare(line).as_bytes() {
                separators.insert(0, *stated);
            }
            for &separator in &separators {
                let header = Self::of::<C>(line, separator, offset + line.len());
                let absent = |column: &C| header.position(*column).is_none();
                let missing: Vec<C> = C::REQUIRED.iter().copied().filter(absent).collect();
                if missing.is_empty() {
                    return Ok(header);
                }
                if missing.len() < nearest.0.len() {
                    nearest = (missing, index + 1);
                }
            }
        }
        let names: Vec<String> = nearest.0.iter().map(C::to_string).collect();
        Err(match nearest.1 {
            0 if text.trim().is_empty() => Flaw::new("the file is empty"),
            0 => Flaw::new(format!("no header line names the columns {}", names.join(", "))),
            line => Flaw::at(line, format!("the header has no column {}", names.join(" or "))),
        })
    }

    fn of<C: Column>(line: &str, separator: u8, end: usize) -> Self {
        let mut header =
            Self { separator, end, cells: 0, width: 0, positions: vec![], twins: vec![] };
        let mut in_quotes = false;
        let names = line.split(|c| {
            in_quotes ^= c == '"';
            c == char::from(separator) && !in_quotes
        });
        for (position, name) in names.take(MOST_COLUMNS).enumerate() {
            header.cells = position + 1;
            if !bare(name).is_empty() {
                header.width = position + 1;
            }
            let Some(index) = column_named::<C>(name).map(C::index) else { continue };
            header.positions.resize(header.positions.len().max(index + 1), None);
            match header.positions[index] {
                Some(first) => header.twins.push((first, position)),
                None => header.positions[index] = Some(position),
            }
        }
        header
    }

    pub fn reader<'t>(&self, text: &'t str) -> csv::Reader<&'t [u8]> {
        csv::ReaderBuilder::new()
            .delimiter(self.separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes())
    }

    pub fn position(&self, column: impl Column) -> Option<usize> {
        *self.positions.get(column.index())?
    }

    pub fn known_cells<'r>(&self, cells: &'r StringRecord) -> impl Iterator<Item = &'r str> {
        self.positions.iter().filter_map(|position| cells.get((*position)?))
    }

    /// Whether a row is this header again, as where two files were joined.
    pub fn is_repeated_by<C: Column>(&self, cells: &StringRecord) -> Result<bool, &'static str> {
        let key = C::REQUIRED[0];
        let name = self.position(key).and_then(|position| cells.get(position)).unwrap_or("");
        if !crate::named::spells(bare(name), key.name()) {
            return Ok(false);
        }
        let mut named = cells.iter().map(column_named::<C>).enumerate();
        let in_place = |(at, column): (usize, Option<C>)| match column {
            Some(column) => {
                self.position(column) == Some(at) || self.twins.iter().any(|t| t.1 == at)
            }
            None => !self.positions.contains(&Some(at)),
        };
        if named.all(in_place) {
            Ok(true)
        } else {
            Err("a second header has other columns: put each table in a file of its own")
        }
    }

    /// Whether a row lines up with the header.
    pub fn check(&self, cells: &StringRecord) -> Result<(), String> {
        if let Some(surplus) = cells.iter().skip(self.width).find(|cell| !bare(cell).is_empty()) {
            return Err(format!(
                "{} lies past the header's {} columns: put quotes round any cell that holds {:?}",
                quoted(surplus),
                self.width,
                char::from(self.separator)
            ));
        }
        for &(first, second) in &self.twins {
            let [one, other] = [first, second].map(|at| bare(cells.get(at).unwrap_or("")));
            if one != other {
                return Err(format!(
                    "columns {} and {} have the same name but hold {} and {}: remove or rename one",
                    first + 1,
                    second + 1,
                    quoted(one),
                    quoted(other)
                ));
            }
        }
        Ok(())
    }
}

/// Punctuation aside, so that `Time (ms)` is `time_ms`.
fn column_named<C: Column>(name: &str) -> Option<C> {
    const LONGEST_NAME: usize = 100;
    let letters =
        (name.len() <= LONGEST_NAME).then(|| name.replace(|c: char| !c.is_alphanumeric(), ""));
    letters.filter(|letters| !letters.is_empty())?.parse().ok()
}
