//! Charts, tables and the page. The same runs always give the same bytes.

mod answer;
mod charts;
mod draw;
mod faults;
mod findings;
pub(crate) mod folder;
mod json;
mod managed;
mod markdown;
mod outcome;
mod page;
mod section;
mod tables;
mod terminal;
pub(crate) mod text;

pub(crate) use markdown::Table;
pub(crate) use terminal::Screen;

use draw::{Chart, Layout, Size};
use folder::Files;
use itertools::Itertools;
use oversub_advice::names;
use oversub_advice::record::{Error, Profile, Run};
use oversub_model::Strategy;
use rayon::prelude::*;
use section::Section;
use std::path::Path;

const PAGE: &str = "index.html";
const MOST_CHARTS: usize = 1000;

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Options {
    /// Report on these GPUs alone
    #[arg(long, visible_alias = "gpus", value_name = "NAME,NAME", value_delimiter = ',')]
    pub gpu: Vec<String>,
    /// Draw these strategies alone. The answers and tables still hold them all
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub strategies: Vec<Strategy>,
    /// A chart's width, or its width and height: 3.4in, 85x70mm, 760px [default: 800px]
    #[arg(long)]
    size: Option<Size>,
    /// Leave the notes under each chart out of its files, for a paper. Credits and caveats stay
    #[arg(long)]
    no_footers: bool,
}

impl Options {
    /// Other runs only inform the advice.
    pub fn wants(&self, run: &Run) -> bool {
        self.gpu.is_empty() || self.gpu.iter().any(|typed| is_of(run, typed))
    }
}

pub(crate) fn is_of(run: &Run, typed: &str) -> bool {
    let name = &run.machine.gpu;
    names::model(typed) == names::model(name) || names::abbreviates(typed, name)
}

pub(crate) struct Report<'a> {
    sections: Vec<Section<'a>>,
    layout: Layout,
}

impl<'a> Report<'a> {
    pub fn new(runs: &'a [Run], options: &Options) -> Self {
        let layout = Layout {
            size: options.size.unwrap_or(Size::DEFAULT),
            notes: !options.no_footers,
            credits: true,
        };
        Self { sections: section::all(runs, options), layout }
    }

    /// The page and its tables, with the charts that it shows or with all of them.
    pub fn page(&self, all_charts: bool) -> anyhow::Result<Files> {
        let placed = charts::select(&self.sections, all_charts);
        let charts = placed.iter().map(|(_, chart)| chart).collect_vec();
        let (files, page) =
            rayon::join(|| self.draw(&charts), || page::render(&self.sections, &placed));
        let mut files = files?;
        files.insert(PAGE.to_owned(), page.into_bytes());
        files.insert("figures.csv".into(), tables::figures(&charts));
        files.insert("all-cases.csv".into(), tables::all_cases(&self.sections));
        files.insert("summary.json".into(), json::summary(&self.sections));
        Ok(files)
    }

    /// Each chart's name and title.
    pub fn chart_names(&self) -> impl Iterator<Item = [String; 2]> {
        charts::select(&self.sections, true).into_iter().map(|(_, chart)| [chart.path, chart.title])
    }

    /// These charts alone, each with a table of its points.
    pub fn charts(&self, names: &[String]) -> anyhow::Result<Files> {
        let all = charts::select(&self.sections, true);
        let find = |name: &String| {
            let path = name.trim().trim_end_matches(".svg").trim_end_matches(".png");
            let found = all.iter().map(|it| &it.1).find(|it| it.path.eq_ignore_ascii_case(path));
            let advice = "`oversub report --list-charts` names them all";
            found.ok_or_else(|| Error::new(format!("there is no chart {name:?}; {advice}")))
        };
        let charts: Vec<_> = names.iter().map(find).try_collect()?;
        let table = |chart: &&Chart| (format!("{}.csv", chart.path), tables::figures(&[chart]));
        Ok(self.draw(&charts)?.into_iter().chain(charts.iter().map(table)).collect())
    }

    pub fn summary(&self, folder: &Path, screen: &Screen) -> String {
        terminal::summary(&self.sections, folder.join(PAGE).display().to_string(), screen)
    }

    pub fn markdown(&self, table: Table) -> String {
        markdown::render(&self.sections, table)
    }

    fn draw(&self, charts: &[&Chart]) -> anyhow::Result<Files> {
        // Each thread holds a chart's pixels, so a host with many cores must not use them all.
        const MOST_THREADS: usize = 4;
        if charts.len() > MOST_CHARTS {
            let made = format!("these runs make {} charts", charts.len());
            let why =
                format!("{made}, and a report draws up to {MOST_CHARTS}; choose GPUs with --gpu");
            return Err(Error::new(why).into());
        }
        let draw = |chart: &&Chart| {
            let (svg, path) = (chart.svg(self.layout), &chart.path);
            if self.layout.size.height.is_some_and(|height| svg.height > height) {
                let needed =
                    format!("{} px ({:.2} in)", svg.height, f64::from(svg.height) / 96.0 + 0.005);
                let advice = "give that, or only a width, or --no-footers";
                anyhow::bail!(Error::new(format!(
                    "{path} needs a height of {needed} at this width; {advice}"
                )));
            }
            let png = draw::png::from_svg(&svg.text)?;
            Ok([(format!("{path}.svg"), svg.text.into_bytes()), (format!("{path}.png"), png)])
        };
        let shares = charts.par_chunks(charts.len().div_ceil(MOST_THREADS).max(1));
        let drawn: anyhow::Result<Vec<_>> =
            shares.flat_map_iter(|share| share.iter().map(draw)).collect();
        Ok(drawn?.into_iter().flatten().collect())
    }
}

/// One program's chart as SVG, unless none of its runs under a capacity has a time.
pub(crate) fn profile_chart(profile: &Profile) -> Option<String> {
    let report = Report::new(std::slice::from_ref(profile.run), &Options::default());
    Some(charts::programs::one(report.sections.first()?, profile)?.svg(report.layout).text)
}
