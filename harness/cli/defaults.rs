//! `oversub defaults`.

use super::exit::Exit;
use super::{console, runs};
use crate::analysis::defaults::Defaults;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  oversub defaults --format markdown
  oversub defaults --format c > oversub_defaults.h
  oversub defaults oversub-results --format json";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Folders to search for runs [default: the built-in results and ./oversub-results]
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// How to print the table
    #[arg(long, default_value = "json", ignore_case = true)]
    format: Format,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Every range of every GPU and type
    Json,
    /// The same, one row a range
    Csv,
    /// The same, as a header for C and C++ with a lookup function
    C,
    /// A summary in f32, one row a GPU
    #[value(alias = "md")]
    Markdown,
}

pub(super) fn execute(args: Args) -> anyhow::Result<Exit> {
    let defaults = Defaults::of(&runs::load(&args.dirs)?);
    match args.format {
        Format::Json => console::print_json(&defaults),
        Format::Csv => console::print(defaults.to_csv()?),
        Format::C => console::print(defaults.to_c_header()),
        Format::Markdown => console::print(defaults.to_markdown()),
    }?;
    Ok(Exit::Done)
}
