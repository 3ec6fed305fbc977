//! Finding the result tables in a post, and the GPU that each is from.

use super::line::{COLUMNS, Line, is_fraction};
use crate::import::found::{Device, MOST_RUNS, at_most};
use oversub_advice::record::text::{lines, one_line, quoted};
use oversub_advice::record::{Error, Result};
use oversub_model::named::regex;
use oversub_model::number::is_digits;

/// The sample prints a row for each power of four.
const MOST_ROWS: usize = 64;

/// One table of any quantity, with the headings that came before it.
#[derive(Debug, Default)]
pub(super) struct Section {
    is_overall: Option<bool>,
    is_average_in_ms: Option<bool>,
    pub measurements: Option<u64>,
    pub columns: Option<Vec<String>>,
    /// Each row's line and words.
    pub rows: Vec<(usize, Vec<String>)>,
    device: Option<DeviceLine>,
}

/// A device line, or one GPU of a deviceQuery.
#[derive(Debug)]
struct DeviceLine {
    line: usize,
    index: u32,
    gpu: Device,
    bytes: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Post {
    /// The tables of overall times in milliseconds.
    pub results: Vec<Section>,
    /// Whether the user vouches that a table with no headings is one of those.
    takes_unlabelled: bool,
    /// The first line of each table that lacks the headings to say what it holds.
    pub unlabelled: Vec<usize>,
    pub other_tables: usize,
    queried: Vec<DeviceLine>,
    /// The last device line, until a result takes it: the next run may be another GPU's.
    device: Option<DeviceLine>,
    section: Section,
}

impl Post {
    pub fn scan(text: &str, takes_unlabelled: bool) -> Result<Self> {
        let mut post = Self { takes_unlabelled, ..Self::default() };
        let mut in_table = false;
        for (index, (_, raw)) in lines(text).enumerate().filter(|(_, (_, raw))| !raw.is_empty()) {
            in_table = post.take(index + 1, Line::of(raw), in_table);
            at_most(MOST_RUNS, post.results.len().max(post.queried.len()), "runs in a file")?;
        }
        post.close_table();
        if let Some((line, _)) = post.results.iter().find_map(|table| table.rows.get(MOST_ROWS)) {
            return Err(Error::at(
                *line,
                format!("too many rows: the limit is {MOST_ROWS} a table"),
            ));
        }
        post.check_last_figure(text)?;
        Ok(post)
    }

    /// A paste that stops inside the last figure leaves it fewer decimals than the sample prints.
    fn check_last_figure(&self, text: &str) -> Result<()> {
        let decimals = |word: &str| word.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        if let Some((line, words)) = self.results.last().and_then(|section| section.rows.last())
            && let [_, before @ .., last] = &words[..]
            && text.ends_with(last.as_str())
            && !before.is_empty()
            && before.iter().all(|word| decimals(word) > decimals(last))
        {
            return Err(Error::at(*line, format!("{} is cut short", quoted(last))));
        }
        Ok(())
    }

    /// Returns whether a row may come next.
    fn take(&mut self, number: usize, line: Line, in_table: bool) -> bool {
        use Line::{AverageInMs, Header, OtherQuantity, Title};
        let is_heading = matches!(line, Title(_) | AverageInMs(_) | OtherQuantity | Header(_));
        if is_heading || matches!(line, Line::Device(.., Some(_))) {
            self.close_table();
        }
        match line {
            Line::Blank => return in_table,
            Line::Numbers(words) => return self.take_row(number, words, in_table),
            Line::Prose => {}
            Line::Device(index, name, capability) => {
                let gpu = Device { model: is_model(&name).then(|| one_line(&name)), capability };
                let device = DeviceLine { line: number, index, gpu, bytes: None };
                match capability {
                    Some(_) => (self.section, self.device) = (Section::default(), Some(device)),
                    None => self.queried.push(device),
                }
            }
            Line::Capability(capability) => {
                if let Some(last) = self.queried.last_mut() {
                    last.gpu.capability.get_or_insert(capability);
                }
            }
            Line::Memory(bytes) => {
                if let Some(last) = self.queried.last_mut() {
                    last.bytes.get_or_insert(bytes);
                }
            }
            Title(title) => {
                let is_overall = Some(title.contains("overall time"));
                self.section = Section { is_overall, ..Section::default() };
            }
            AverageInMs(count) => {
                (self.section.is_average_in_ms, self.section.measurements) = (Some(true), count)
            }
            OtherQuantity => self.section.is_average_in_ms = Some(false),
            Header(names) => self.section.columns = Some(names),
        }
        is_heading
    }

    /// Inside a table a damaged row is kept, to be refused. Elsewhere only a perfect one is a row.
    fn take_row(&mut self, number: usize, words: Vec<String>, in_table: bool) -> bool {
        let figures = words.iter().filter(|word| is_fraction(word)).count();
        let is_perfect =
            figures == COLUMNS.len() && words.len() == figures + 1 && is_digits(&words[0]);
        let is_numeric = words.iter().all(|word| is_digits(word) || is_fraction(word));
        let is_damaged = in_table
            && words.len() > 1
            && (is_numeric || (figures > 2 && 2 * figures > words.len()));
        if !is_perfect && !is_damaged {
            return false;
        }
        // Sizes rise, so one that comes again begins a table whose headings were lost.
        let first = self.section.rows.first().map(|(_, first)| &first[0]);
        if first == Some(&words[0]) && is_digits(&words[0]) {
            self.close_table();
        }
        if self.section.rows.len() <= MOST_ROWS {
            self.section.rows.push((number, words));
        }
        true
    }

    /// Ends the table that has rows, if there is one. Headings apply to one table only.
    fn close_table(&mut self) {
        let Some(&(first_line, _)) = self.section.rows.first() else { return };
        let section = std::mem::take(&mut self.section);
        let headings = [section.is_overall, section.is_average_in_ms];
        if headings.contains(&Some(false)) {
            self.other_tables += 1;
            return;
        }
        let is_labelled = !headings.contains(&None);
        self.unlabelled.extend((!is_labelled).then_some(first_line));
        if is_labelled || self.takes_unlabelled {
            self.results.push(Section { device: self.device.take(), ..section });
        }
    }

    /// The GPU of the result at `place`, and its memory.
    pub fn device(&self, place: usize) -> (Device, Option<u64>) {
        let Some(stated) = &self.results[place].device else { return Default::default() };
        let query = self.query(place, stated);
        let model = stated.gpu.model.clone().or_else(|| query?.gpu.model.clone());
        let bytes = query.filter(|query| query.gpu.model == model).and_then(|query| query.bytes);
        (Device { model, ..stated.gpu }, bytes)
    }

    /// The deviceQuery beside the result, or else the only model in the post that could be its GPU.
    fn query(&self, place: usize, stated: &DeviceLine) -> Option<&DeviceLine> {
        let start = |place: usize| self.results.get(place).map(|section| section.rows[0].0);
        let queries_lead = self.queried.first()?.line < start(0)?;
        let next = place + usize::from(!queries_lead);
        let beside =
            next.checked_sub(1).and_then(start).unwrap_or(0)..start(next).unwrap_or(usize::MAX);
        let alike = self.queried.iter().filter(|query| {
            query.gpu.model.is_some()
                && query.gpu.capability.is_none_or(|known| Some(known) == stated.gpu.capability)
        });
        let numbered = alike.clone().filter(|query| query.index == stated.index);
        if let Some(query) = numbered.clone().find(|query| beside.contains(&query.line)) {
            return Some(query);
        }
        // CUDA_VISIBLE_DEVICES renumbers the GPUs for one program and not for another.
        let is_renumbered = numbered.count() == 0;
        let mut candidates = alike.filter(|query| match is_renumbered {
            true => query.gpu.capability.is_some(),
            false => query.index == stated.index,
        });
        let first = candidates.next()?;
        let mut devices = self.results.iter().filter_map(|section| section.device.as_ref());
        let fits = first.gpu.capability.is_some()
            || devices.all(|other| other.gpu.capability == stated.gpu.capability);
        (fits && candidates.all(|query| query.gpu.model == first.gpu.model)).then_some(first)
    }
}

/// Since CUDA 10.2 the device line has an architecture in place of a model.
fn is_model(name: &str) -> bool {
    let architecture = regex!(
        "(?i)^(kepler|maxwell|pascal|volta|xavier|turing|ampere|ada|hopper|blackwell|rubin)$"
    );
    !architecture.is_match(name) && !regex!(r"(?i)^(graphics ?device|\(null\)|)$").is_match(name)
}
