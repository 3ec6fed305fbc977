//! Finding a table's header, its separator and its columns.

use super::{Column, bare};
use crate::record::error::Flaw;
use crate::record::text::{lines, quoted};
use csv::StringRecord;
use std::borrow::Cow;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may be.
const MOST_TITLE_LINES: usize = 100;
const LONGEST_LINE: usize = 20_000;

#[derive(Default)]
pub(super) struct Header {
    pub separator: u8,
    /// Counted from 1.
    pub line: usize,
    /// The offset of its line end.
    pub end: usize,
    /// Whether spaces follow each separator, for looks.
    padded: bool,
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
        // Spaces come last, since a title may well mention the columns.
        Self::find_by::<C>(text, SEPARATORS.to_vec())
            .or_else(|flaw| Self::find_by::<C>(text, vec![b' ']).map_err(|_| flaw))
    }

    fn find_by<C: Column>(text: &str, mut separators: Vec<u8>) -> Result<Self, Flaw> {
        let mut nearest = (C::REQUIRED.to_vec(), 0);
        for (index, (offset, line)) in lines(text).take(MOST_TITLE_LINES).enumerate() {
            if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', stated] = bare(line).as_bytes() {
                separators = [&[*stated], &SEPARATORS[..]].concat();
            }
            for &separator in &separators {
                let header = Self {
                    line: index + 1,
                    end: offset + line.len(),
                    ..Self::of::<C>(line, separator)
                };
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

    fn of<C: Column>(line: &str, separator: u8) -> Self {
        let line = &line[..line.floor_char_boundary(LONGEST_LINE)];
        let mut cells = line.trim_end().split(char::from(separator)).skip(1);
        let padded =
            separator == b' ' || cells.all(|cell| cell.is_empty() || cell.starts_with(' '));
        let mut header = Self { separator, padded, ..Self::default() };
        let line = header.without_padding(line);
        let mut in_quotes = false;
        let names = line.split(|c| {
            in_quotes ^= c == '"';
            c == char::from(separator) && !in_quotes
        });
        for (position, name) in names.enumerate() {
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

    /// Drops the spaces before each cell of a padded table, which would hide its opening quote.
    pub fn without_padding<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if !self.padded {
            return text.into();
        }
        let (mut in_quotes, mut before_cell) = (false, true);
        let keep = |c: &char| {
            if before_cell && *c == ' ' {
                return false;
            }
            in_quotes ^= *c == '"';
            before_cell = !in_quotes && [char::from(self.separator), '\r', '\n'].contains(c);
            true
        };
        text.chars().filter(keep).collect::<String>().into()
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
