use super::exit::{Exit, bad_input};
use super::{console, runs, text};
use crate::report::{Options, Report, Screen, Table, folder, is_of};
use itertools::Itertools;
use oversub_advice::record::{self, Run};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// Where the report goes unless told otherwise.
pub(super) const DEFAULT_FOLDER: &str = "oversub-report";
/// Single charts go apart, since the next report would replace them.
const CHART_FOLDER: &str = "oversub-charts";

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  oversub report                    the built-in results and your own
  oversub report --gpu h100,t4 --strategies pinned,managed
  oversub report --chart headline --size 3.4in --no-footers")]
pub(super) struct Args {
    /// Folders to search for runs [default: the built-in results and ./oversub-results]
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Where to write. Only files that an earlier report wrote are replaced or removed
    /// [default: oversub-report, or with --chart oversub-charts]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
    /// Write these charts alone, each as SVG, PNG and a CSV of its points
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',', group = "output")]
    chart: Vec<String>,
    /// Name every chart that these runs make, and write nothing
    #[arg(long, group = "output")]
    list_charts: bool,
    /// Write every chart, and not only those on the page
    #[arg(long, group = "output")]
    all_charts: bool,
    /// Print a table as Markdown, and write no files
    #[arg(long, value_name = "TABLE", group = "output", conflicts_with_all = ["out", "strategies", "size", "no_footers"])]
    markdown: Option<Table>,
}

pub(super) fn execute(args: Args) -> anyhow::Result<Exit> {
    let mut runs = runs::load(&args.dirs)?;
    mark_shipped(&mut runs, &args.dirs);
    check(&runs, &args.options)?;
    let report = Report::new(&runs, &args.options);
    if let Some(table) = args.markdown {
        console::print_data(report.markdown(table))?;
    } else if args.list_charts {
        console::print_data(text::table(["chart", "shows"], report.chart_names()))?;
    } else if args.chart.is_empty() {
        let out = args.out.as_deref().unwrap_or(DEFAULT_FOLDER.as_ref());
        write_page(&report, out, args.all_charts, screen(24, true))?;
    } else {
        let out = args.out.as_deref().unwrap_or(CHART_FOLDER.as_ref());
        let files = report.charts(&args.chart)?;
        folder::write(out, &files, true)?;
        files.keys().try_for_each(|name| console::print_data(out.join(name).display()))?;
    }
    Ok(Exit::Done)
}

/// Reports on what was just measured, with the built-in results to set it beside.
pub(super) fn publish(runs: &[Run], out: &Path) -> anyhow::Result<()> {
    let own = runs.iter().filter(|run| !run.builtin).cloned().collect_vec();
    // With the lines of the run, or the note that there is no GPU, these make 25.
    let lines = if own.is_empty() { 23 } else { 18 };
    let runs = [own, record::builtin()].concat();
    write_page(&Report::new(&runs, &Options::default()), out, false, screen(lines, false))
}

fn screen(lines: usize, lists_unmeasured: bool) -> Screen {
    Screen { columns: console::width().map_or(80, |width| width.min(100)), lines, lists_unmeasured }
}

fn write_page(report: &Report, out: &Path, all_charts: bool, screen: Screen) -> anyhow::Result<()> {
    folder::write(out, &report.page(all_charts)?, false)?;
    console::print_data(report.summary(out, &screen))
}

/// Refuses a choice of GPUs or strategies that no run has.
fn check(runs: &[Run], options: &Options) -> anyhow::Result<()> {
    if let Some(typed) = options.gpu.iter().find(|typed| !runs.iter().any(|run| is_of(run, typed)))
    {
        let known = runs.iter().map(|run| run.machine.gpu.escape_debug().to_string());
        let known = known.sorted().dedup().take(40).join(", ");
        return Err(bad_input(format!(
            "no run is of the GPU {typed:?}; there are runs of {known}"
        )));
    }
    let mut rows = runs.iter().filter(|run| options.wants(run)).flat_map(|run| &run.rows);
    let wanted = &options.strategies;
    match wanted.is_empty() || rows.any(|row| wanted.contains(&row.case.strategy)) {
        true => Ok(()),
        false => Err(bad_input(format!("no run holds {}", wanted.iter().join(" or ")))),
    }
}

/// The project's runs are not the reader's, even when they are read from a checkout's `results/`.
fn mark_shipped(runs: &mut [Run], dirs: &[PathBuf]) {
    let indexes = dirs.iter().filter_map(|dir| std::fs::read_to_string(dir.join("index.csv")).ok());
    let index = indexes.filter(|index| index.starts_with("run,built_in,")).join("\n");
    let listed: HashSet<_> = index.lines().filter_map(|line| line.split(',').next()).collect();
    let builtin = record::builtin();
    for run in runs {
        run.builtin |=
            listed.contains(&*run.name) || builtin.iter().any(|it| it.machine == run.machine);
    }
}
