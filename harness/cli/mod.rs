//! The `oversub` program: one file a verb. Not part of the library's API.

mod check;
mod compare;
mod console;
mod contribute;
mod crossovers;
mod defaults;
mod exec;
mod exit;
mod gpus;
mod import;
mod probe;
mod profile;
mod progress;
mod recommend;
mod report;
mod run;
mod runs;
mod text;

use crate::sweep;
use clap::{CommandFactory, Parser, Subcommand};
use exit::Exit;
use std::path::Path;
use std::process::ExitCode;

const EXAMPLES: &str = "Examples:
  oversub                                    measure, then chart
  oversub probe                              what this machine can do
  oversub check --shape 30k                  warn if that GEMM does not fit
  oversub recommend --gpu h100 --shape 4096  how to allocate for it";

/// Finds the fastest way to allocate CUDA memory at each matrix size, and what happens past capacity.
///
/// With no command it runs the default sweep and reports on it. With no GPU it reports on the
/// results that are built in.
#[derive(Debug, Parser)]
#[command(name = "oversub", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(Debug, Subcommand)]
enum Verb {
    /// Describe the GPUs, and what each supports
    Probe(probe::Args),
    /// Measure
    Run(Box<run::Args>),
    /// Measure what your own program needs, and how it runs in less GPU memory
    Profile(Box<profile::Args>),
    /// Run any CUDA program, with what does not fit on the GPU in host memory
    Exec(exec::Args),
    /// Warn if, and only if, some data does not fit in free GPU memory
    Check(check::Args),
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
    /// Measure managed memory on this GPU, and pack the results to send in
    Contribute(contribute::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(oversub completions bash)")]
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    // It is no verb, since clap would offer even a hidden one as a completion.
    finish(match sweep::parent_of_worker() {
        Some(parent) => sweep::serve(parent).map(|()| Exit::Done).map_err(Into::into),
        None => execute(Cli::parse()),
    })
}

/// Whether a sweep has started this program again as its worker, which `main` must then serve.
pub fn is_worker() -> bool {
    sweep::parent_of_worker().is_some()
}

/// What `cargo bench` does: `run` with `flags`, then its report, both in `folder`.
pub fn bench(flags: &[&str], folder: &Path) -> ExitCode {
    let results = folder.join(runs::DEFAULT_FOLDER);
    let flags =
        ["oversub run"].iter().chain(flags).chain(&["--out"]).map(Path::new).chain([&*results]);
    finish(match measure_and_report(run::Args::parse_from(flags), folder) {
        Err(error) if is_no_gpu(&error) => {
            console::note(format_args!(
                "no GPU, so nothing to benchmark: {error}\n`cargo run --release` charts the built-in \
                 results instead, and `scripts/bundle fit` builds these benches for a GPU host"
            ));
            Ok(Exit::Done)
        }
        other => other,
    })
}

fn finish(outcome: anyhow::Result<Exit>) -> ExitCode {
    let exit = outcome.unwrap_or_else(|error| {
        console::error(format_args!("{error:#}"));
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}

fn execute(cli: Cli) -> anyhow::Result<Exit> {
    let Some(verb) = cli.verb else { return main_job() };
    match verb {
        Verb::Probe(args) => probe::execute(args),
        Verb::Run(args) => run::execute(*args),
        Verb::Profile(args) => profile::execute(*args),
        Verb::Exec(args) => exec::execute(args),
        Verb::Check(args) => check::execute(args),
        Verb::Crossovers(args) => crossovers::execute(args),
        Verb::Report(args) => report::execute(args),
        Verb::Recommend(args) => recommend::execute(args),
        Verb::Defaults(args) => defaults::execute(args),
        Verb::Import(args) => import::execute(args),
        Verb::Compare(args) => compare::execute(args),
        Verb::Contribute(args) => contribute::execute(args),
        Verb::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "oversub", &mut script);
            console::print_data(String::from_utf8_lossy(&script)).map(|()| Exit::Done)
        }
    }
}

fn main_job() -> anyhow::Result<Exit> {
    match measure_and_report(run::Args::default(), Path::new("")) {
        Err(error) if is_no_gpu(&error) => {
            console::note(format_args!("no GPU, so these are the built-in results: {error}"));
            report::publish(&[], Path::new(report::DEFAULT_FOLDER)).map(|()| Exit::Done)
        }
        other => other,
    }
}

fn measure_and_report(args: run::Args, folder: &Path) -> anyhow::Result<Exit> {
    let measured = run::measure(args, |run, folder| console::print(run::footer(run, folder)))?;
    report::publish(&measured, &folder.join(report::DEFAULT_FOLDER))?;
    Ok(run::verdict(&measured))
}

fn is_no_gpu(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(sweep::Error::is_no_gpu)
}
