//! The `oversub` program: one file a verb. Not part of the library's API.

mod compare;
mod console;
mod crossovers;
mod defaults;
mod exit;
mod import;
mod recommend;
mod report;
mod runs;

use clap::{Parser, Subcommand};
use exit::Exit;
use std::process::ExitCode;

/// Finds the fastest way to allocate CUDA memory at each matrix size, and what happens past capacity.
#[derive(Debug, Parser)]
#[command(name = "oversub", version)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Debug, Subcommand)]
enum Verb {
    /// List the sizes where one strategy overtakes another
    Crossovers(crossovers::Args),
    /// Draw the charts and write the page
    Report(report::Args),
    /// Say how to allocate for one GPU and size
    Recommend(recommend::Args),
    /// Print the table of size ranges and strategies for each GPU
    Defaults(defaults::Args),
    /// Turn another tool's results into a run
    Import(import::Args),
    /// Say what changed between two runs
    Compare(compare::Args),
}

pub fn main() -> ExitCode {
    let exit = execute(Cli::parse()).unwrap_or_else(|error| {
        console::error(format_args!("{error:#}"));
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}

fn execute(cli: Cli) -> anyhow::Result<Exit> {
    match cli.verb {
        Verb::Crossovers(args) => crossovers::execute(args),
        Verb::Report(args) => report::execute(args),
        Verb::Recommend(args) => recommend::execute(args),
        Verb::Defaults(args) => defaults::execute(args),
        Verb::Import(args) => import::execute(args),
        Verb::Compare(args) => compare::execute(args),
    }
}
