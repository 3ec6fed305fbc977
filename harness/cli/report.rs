use super::exit::{Exit, bad_input};
use super::{console, runs};
use crate::record::Run;
use crate::report::{self, folder};
use std::path::{Path, PathBuf};

/// Where the report goes unless told otherwise.
pub(super) const DEFAULT_FOLDER: &str = "oversub-report";

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  oversub report                       the built-in results and your own
  oversub report results --out plots   every run under results/")]
pub(super) struct Args {
    /// Folders to search for runs [default: the built-in results and ./oversub-results]
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Where to write. Only files that an earlier report wrote are replaced or removed
    #[arg(long, value_name = "DIR", default_value = DEFAULT_FOLDER)]
    out: PathBuf,
}

pub(super) fn execute(args: Args) -> anyhow::Result<Exit> {
    publish(&runs::load(&args.dirs)?, &args.out)?;
    Ok(Exit::Done)
}

/// Writes the charts and the page, then prints the summary and where the page is.
pub(super) fn publish(runs: &[Run], out: &Path) -> anyhow::Result<()> {
    let report = report::build(runs)?;
    folder::write(out, &report.files).map_err(|error| match error {
        folder::Error::InTheWay(_) => bad_input(error),
        folder::Error::Io { .. } => error.into(),
    })?;
    let page = out.join(report::PAGE);
    let charts = report.charts;
    console::print(format_args!(
        "{}\n\nCharts drawn: {charts}, as SVG and PNG. The page is {}",
        report.summary,
        page.display()
    ))
}
