//! What the headings and words of a plain table mean.

use super::options::{Column, Field, Options};
use super::units;
use oversub_advice::record::table::{Schema, Table, Unit, letters};
use oversub_advice::record::text::quoted;
use oversub_advice::record::{Error, Result};
use oversub_model::named::{ParseError, spells};
use oversub_model::{Strategy, Workload};

/// CUDA's functions, with the strategy that each is the mark of.
const FUNCTIONS: [(Strategy, &[&str]); 8] = [
    (Strategy::Device, &["cudaMalloc", "cuMemAlloc"]),
    (Strategy::Pinned, &["cudaMallocHost", "cudaHostAlloc", "cuMemAllocHost", "cuMemHostAlloc"]),
    (Strategy::Registered, &["cudaHostRegister", "cuMemHostRegister"]),
    (Strategy::Pool, &["cudaMallocAsync", "cudaMallocFromPoolAsync", "cuMemAllocAsync"]),
    (Strategy::ZeroCopy, &["cudaHostAllocMapped", "cudaHostGetDevicePointer"]),
    (Strategy::Managed, &["cudaMallocManaged", "cuMemAllocManaged"]),
    (Strategy::ManagedPrefetch, &["cudaMemPrefetchAsync", "cuMemPrefetchAsync"]),
    (Strategy::ManagedAdvise, &["cudaMemAdvise", "cuMemAdvise"]),
];
const TIME_WORDS: [&str; 5] = ["elapsedtime", "runtime", "time", "elapsed", "duration"];
/// In the order in which one is chosen where a table has several.
const TIMES: [Option<Unit>; 5] =
    [Some(Unit::Ms), Some(Unit::S), Some(Unit::Us), Some(Unit::Ns), None];
/// Read as `dtype` only where the table has no column of that name.
const OTHER_DTYPE: &str = "type";

/// A column of times.
pub(super) struct Times {
    pub column: &'static str,
    /// What its heading, `--unit` or a row of units says. With none, each cell must say.
    pub unit: Option<Unit>,
    /// `None` where each row names its strategy.
    pub strategy: Option<Strategy>,
}

/// Which of a table's columns are read.
pub(super) struct Selection {
    pub workload: Workload,
    pub times: Vec<Times>,
    pub dtype: &'static str,
    /// What a 1 stands for in the column of bytes, if its heading or a row of units says.
    pub size_unit: Option<u64>,
    /// The headings of the rest.
    pub ignored: Vec<String>,
}

impl Options {
    /// The strategy that a cell or a heading names.
    pub(super) fn strategy(&self, word: &str) -> Result<Strategy, ParseError> {
        let typed = letters(word);
        let own = self.names.iter().find(|(name, _)| letters(name) == typed).map(|it| it.1);
        own.map_or_else(|| word.parse(), Ok).or_else(|error| {
            let known =
                FUNCTIONS.iter().find(|(_, names)| names.iter().any(|it| spells(&typed, it)));
            known.map(|(strategy, _)| *strategy).ok_or(error)
        })
    }

    fn usual_column(&self, heading: &str) -> Option<Column> {
        // Every cell of the first lines is tried as a heading, and most are numbers.
        if !heading.contains(char::is_alphabetic) {
            return None;
        }
        let (stem, unit) = units::split_time(heading);
        let subject = TIME_WORDS.iter().find_map(|word| stem.strip_suffix(word)).unwrap_or(&stem);
        if let Ok(field) = letters(heading).parse() {
            Some(Column::Field(field))
        } else if subject.is_empty() {
            (unit.is_some() || !stem.is_empty()).then_some(Column::Time(unit))
        } else {
            self.strategy(heading).or(self.strategy(subject)).ok().map(Column::TimeOf)
        }
    }

    pub(super) fn select(&self, table: &Table) -> Result<Selection> {
        let has = |column: &str| table.heading(column).is_some();
        let headings = Vec::from_iter(table.headings().map(|(heading, _)| letters(heading)));
        let is_absent =
            |wanted: &String| !wanted.is_empty() && !headings.contains(&letters(wanted));
        if let Some((_, wanted)) = self.columns.iter().find(|(_, wanted)| is_absent(wanted)) {
            let why = format!("--column names {}, which the header lacks", quoted(wanted));
            return Err(Error::new(why));
        }
        let long = TIMES.map(Column::Time).into_iter().find(|column| has(column.name()));
        let mut wide = Vec::from_iter(Strategy::ALL.iter().copied().map(Column::TimeOf));
        wide.retain(|column| has(column.name()));
        // A column called `device` beside one of times is likelier a GPU's number than a strategy.
        let columns = match (has("strategy"), long) {
            (true, Some(time)) => vec![time],
            (true, None) => return Err(lacks("time")),
            (false, Some(_)) if wide.len() < 2 => return Err(lacks("strategy")),
            (false, _) => wide,
        };
        let times: Vec<_> =
            columns.iter().map(|it| self.times(table, *it)).collect::<Result<_>>()?;

        let workload = self.workload.unwrap_or(Workload::External);
        let dtype = if has("dtype") { "dtype" } else { OTHER_DTYPE };
        let size =
            if workload.has_rows() { vec!["bytes"] } else { vec!["n", "m", "k", "batch", dtype] };
        if !has(size[0]) {
            let other = "; a size in bytes goes with --workload scan, update or gather";
            let advice = if has("bytes") { other } else { "" };
            return Err(Error::new(format!("{}{advice}", lacks(size[0]))));
        }
        let mut size_unit = None;
        for (column, heading) in size.iter().filter_map(|it| Some((*it, table.heading(it)?))) {
            match column {
                "bytes" => size_unit = units::size(heading)?,
                "n" | "m" | "k" | "batch" => units::check_count(heading)?,
                _ => {}
            }
        }
        let is_read = |column| {
            ["strategy", "status", "reason", "gpu"].contains(&column)
                || size.contains(&column)
                || times.iter().any(|times| times.column == column)
        };
        let ignored =
            table.headings().filter(|(it, column)| !it.is_empty() && !column.is_some_and(is_read));
        let ignored = ignored.map(|(heading, _)| quoted(heading)).collect();
        Ok(Selection { workload, times, dtype, size_unit, ignored })
    }

    fn times(&self, table: &Table, column: Column) -> Result<Times> {
        let heading = table.heading(column.name()).unwrap_or_default();
        let (named, strategy) = match column {
            Column::Time(unit) => (unit, None),
            Column::TimeOf(strategy) => (None, Some(strategy)),
            Column::Field(_) => (None, None),
        };
        let mut stated = [units::time(heading)?, named, self.unit].into_iter().flatten();
        let unit = stated.next();
        match unit.zip(stated.find(|other| Some(*other) != unit)) {
            Some((unit, other)) => {
                Err(Error::new(format!("the column {} is in {unit}, not {other}", quoted(heading))))
            }
            None => Ok(Times { column: column.name(), unit, strategy }),
        }
    }
}

impl Schema for Options {
    fn column(&self, heading: &str) -> Option<&'static str> {
        let is_it = |wanted: &String| !wanted.is_empty() && letters(wanted) == letters(heading);
        if let Some((column, _)) = self.columns.iter().find(|(_, wanted)| is_it(wanted)) {
            return Some(column.name());
        }
        let usual = self.usual_column(heading)?;
        let replaces =
            |given: &Column| matches!((given, usual), (Column::Time(_), Column::Time(_)));
        match usual {
            _ if self.columns.iter().any(|(given, _)| *given == usual || replaces(given)) => None,
            Column::Field(Field::Dtype) if letters(heading) != "dtype" => Some(OTHER_DTYPE),
            _ => Some(usual.name()),
        }
    }

    fn required(&self) -> Vec<Vec<&'static str>> {
        let wide = || Strategy::ALL.iter().map(|strategy| strategy.name());
        let times = TIMES.map(|unit| Column::Time(unit).name());
        let by_bytes = self.workload.is_some_and(Workload::has_rows);
        let size = if by_bytes { vec!["bytes", "n"] } else { vec!["n", "bytes"] };
        let strategy = ["strategy"].into_iter().chain(wide()).collect();
        vec![strategy, size, times.into_iter().chain(wide()).collect()]
    }
}

fn lacks(column: &str) -> Error {
    Error::new(format!("the header has no column {column}: name it with --column {column}=HEADER"))
}
