//! What the user knows and the file does not say.

use anyhow::Context;
use itertools::Itertools;
use oversub_advice::record::table::Unit;
use oversub_model::named::{ParseError, named_enum};
use oversub_model::{MemoryClass, Strategy, Workload};
use std::str::FromStr;

#[derive(Debug, Clone, Default, PartialEq, clap::Args)]
pub(crate) struct Options {
    /// The GPU's name. For a file with several GPUs, give it once for each, in order
    #[arg(long = "gpu", value_name = "NAME", value_parser = some_text)]
    pub gpus: Vec<String>,
    /// Who measured the figures and where they posted them. Marks the runs as published
    #[arg(long, value_name = "TEXT", value_parser = some_text)]
    pub credit: Option<String>,
    /// How the GPU shares memory, if known: no-managed, limited, full, software-coherent,
    /// hardware-coherent or integrated
    #[arg(long, value_name = "CLASS")]
    pub memory_class: Option<MemoryClass>,
    /// The unit of times whose heading gives none: s, ms, us or ns. For UnifiedMemoryPerf, ms says
    /// that a table which lost its headings is the overall time
    #[arg(long)]
    pub unit: Option<Unit>,
    /// The table's heading for one of strategy, n, m, k, bytes, time, dtype, status, reason, batch
    /// and gpu, or for a strategy's times. With no HEADER, that column is ignored
    #[arg(long = "column", value_name = "NAME=HEADER", value_parser = column)]
    pub columns: Vec<(Column, String)>,
    /// The table's own word for a strategy
    #[arg(long = "name", value_name = "WORD=STRATEGY", value_parser = name)]
    pub names: Vec<(String, Strategy)>,
    /// What was timed: gemm, gemv, or with a column of bytes scan, update or gather [default: a GEMM
    /// with a timer of its own]
    #[arg(long, value_name = "W")]
    pub workload: Option<Workload>,
}

fn some_text(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty") } else { Ok(text.to_owned()) }
}

fn column(text: &str) -> anyhow::Result<(Column, String)> {
    let (name, heading) = text.split_once('=').context("write NAME=HEADER, such as n=Size")?;
    Ok((name.parse()?, heading.trim().to_owned()))
}

fn name(text: &str) -> anyhow::Result<(String, Strategy)> {
    let pair = text.rsplit_once('=').filter(|(word, _)| word.contains(char::is_alphanumeric));
    let (word, strategy) = pair.context("write WORD=STRATEGY, such as Unified=managed")?;
    Ok((word.to_owned(), strategy.parse()?))
}

named_enum! {
    /// A column of a plain table that holds no time.
    pub(crate) enum Field: "a column" {
        Strategy = "strategy",
        M = "m",
        N = "n",
        K = "k",
        Bytes = "bytes",
        Dtype = "dtype" | "type" | "precision" | "datatype",
        Status = "status",
        Reason = "reason",
        Batch = "batch",
        Gpu = "gpu",
    }
}

/// What a column of a plain table holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Column {
    Field(Field),
    /// The times of the strategy that each row names.
    Time(Option<Unit>),
    /// The times of one strategy, in a wide table.
    TimeOf(Strategy),
}

impl Column {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Field(field) => field.name(),
            Self::Time(unit) => unit.map_or("time", Unit::name),
            Self::TimeOf(strategy) => strategy.name(),
        }
    }
}

impl FromStr for Column {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let time = text.trim().eq_ignore_ascii_case("time").then_some(Self::Time(None));
        let fields = Field::ALL.iter().join(", ");
        let advice = format!("use time, a strategy, or one of {fields}");
        (time.or(text.parse().ok().map(|unit| Self::Time(Some(unit)))))
            .or(text.parse().ok().map(Self::Field))
            .or(text.parse().ok().map(Self::TimeOf))
            .ok_or(ParseError::new(text, "a column", advice))
    }
}
