//! Charts, tables and the page.

mod charts;
mod draw;
pub(crate) mod folder;
mod gpu;
mod outcome;
mod page;
mod study;
mod terminal;
pub(crate) mod text;

use crate::record::{Run, slug};
use charts::Chart;
use folder::Files;
use gpu::Gpu;
use rayon::prelude::*;
use std::collections::HashSet;
use study::Study;

pub(crate) const PAGE: &str = "index.html";
/// Charts take nearly all the time, so only this many series get them.
const MOST_SERIES: usize = 36;
/// A series with more sizes than this would be a smear.
const MOST_SIZES: usize = 400;

pub(crate) struct Report {
    pub files: Files,
    pub charts: usize,
    /// For the terminal.
    pub summary: String,
}

/// A chart that has been drawn.
struct Drawn {
    /// Relative to the page, without an extension.
    path: String,
    svg: String,
    png: Vec<u8>,
}

/// A GPU's part of the page: each series with its charts, or `None` if it is past the cap.
struct Section<'r> {
    gpu: &'r Gpu<'r>,
    anchor: String,
    series: Vec<(&'r Study<'r>, Option<Vec<Drawn>>)>,
}

/// The same runs always give the same bytes.
pub(crate) fn build(runs: &[Run]) -> anyhow::Result<Report> {
    // Each thread holds a chart's pixels, so a host with many cores must not use them all.
    const MOST_THREADS: usize = 4;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(cores.min(MOST_THREADS)).build()?;
    pool.install(|| assemble(runs))
}

fn assemble(runs: &[Run]) -> anyhow::Result<Report> {
    let gpus = gpu::group(runs);
    let sections = draw_sections(&gpus)?;
    let studies: Vec<&Study> = gpus.iter().flat_map(|gpu| &gpu.studies).collect();
    let map =
        charts::map_of_winners(&studies).map(|map| draw(&map, map.name.to_owned())).transpose()?;
    let page = page::render(runs, map.as_ref(), &sections);

    let mut files = Files::from([(PAGE.to_owned(), page.into_bytes())]);
    let series = sections.into_iter().flat_map(|section| section.series);
    let mut charts = 0;
    for Drawn { path, svg, png } in series.filter_map(|(_, drawn)| drawn).flatten().chain(map) {
        files.extend([(format!("{path}.svg"), svg.into_bytes()), (format!("{path}.png"), png)]);
        charts += 1;
    }
    Ok(Report { files, charts, summary: terminal::summary(&gpus) })
}

fn draw_sections<'r>(gpus: &'r [Gpu<'r>]) -> anyhow::Result<Vec<Section<'r>>> {
    let (mut anchors, mut stems) = (HashSet::new(), HashSet::new());
    let mut room = MOST_SERIES;
    let mut plans = Vec::new();
    for gpu in gpus {
        let folder = slug(&gpu.name);
        let mut series = Vec::new();
        for study in &gpu.studies {
            let fits = room > 0 && study.series.points.len() <= MOST_SIZES;
            room -= usize::from(fits);
            let stem = fits.then(|| unique(format!("{folder}/{}", study.stem()), &mut stems));
            series.push((study, stem));
        }
        plans.push((gpu, unique(format!("gpu-{folder}"), &mut anchors), series));
    }
    let draw_series = |(study, stem): (&'r Study<'r>, Option<String>)| {
        let Some(stem) = stem else { return Ok((study, None)) };
        let charts = charts::of(study);
        let drawn = charts.par_iter().map(|chart| draw(chart, format!("{stem}-{}", chart.name)));
        Ok((study, Some(drawn.collect::<anyhow::Result<_>>()?)))
    };
    let section = |(gpu, anchor, series): (_, _, Vec<_>)| {
        let series = series.into_par_iter().map(draw_series).collect::<anyhow::Result<_>>()?;
        Ok(Section { gpu, anchor, series })
    };
    plans.into_par_iter().map(section).collect()
}

fn draw(chart: &Chart, path: String) -> anyhow::Result<Drawn> {
    let svg = chart.svg()?;
    Ok(Drawn { path, png: draw::png::from_svg(&svg)?, svg })
}

/// Names that differ only in what a slug drops are numbered.
fn unique(name: String, taken: &mut HashSet<String>) -> String {
    let mut candidate = name.clone();
    for number in 2.. {
        if taken.insert(candidate.clone()) {
            break;
        }
        candidate = format!("{name}-{number}");
    }
    candidate
}
