use super::console;
use super::exit::{Exit, bad_input};
use crate::import::{Options, import_file};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  oversub import contribution.tar.gz --out oversub-results
  oversub import UnifiedMemoryPerf.txt --gpu 'Tesla T4' --out oversub-results
  oversub import times.csv --gpu 'NVIDIA L4' --out oversub-results
  oversub import times.csv --gpu L4 --column n=Size --name Unified=managed --out oversub-results";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The .tar.gz that `oversub contribute` left, output of NVIDIA's UnifiedMemoryPerf, or a CSV
    /// table with the columns strategy, n (or m, n, k), ms, and optionally dtype and status. A wide
    /// table has a column of times for each strategy
    file: PathBuf,
    /// Where to put the runs, each in a new folder under its GPU's name
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    options: Options,
}

pub(super) fn execute(Args { file, out, options }: Args) -> anyhow::Result<Exit> {
    if out.exists() && !out.is_dir() {
        return Err(bad_input(format!("--out {} is not a folder", out.display())));
    }
    let saved = import_file(&file, &options, &out)?;
    saved.remarks.iter().for_each(console::note);
    saved.folders.iter().try_for_each(|folder| console::print_data(folder.display()))?;
    Ok(Exit::Done)
}
