//! Every figure of a series, and the crossovers of all of them.

use super::{strategy, title};
use crate::analysis::cost::Times;
use crate::analysis::crossover::Kind;
use crate::analysis::series::{Cell, Point};
use crate::report::Section;
use crate::report::outcome;
use crate::report::study::Study;
use crate::report::text::{exact_time, percent, shortened, significant, time, without_paths};
use maud::{Markup, html};

/// A case that ran.
struct Entry<'e> {
    study: &'e Study<'e>,
    point: &'e Point<'e>,
    cell: &'e Cell<'e>,
    times: Times,
}

type Column = (&'static str, fn(&Entry) -> Option<String>);

const COLUMNS: [Column; 10] = [
    ("time", |entry| Some(exact_time(entry.times.first.median))),
    ("interval", |entry| outcome::interval(entry.times.first)),
    ("TFLOP/s", |entry| {
        Some(significant(entry.study.teraflops(entry.point)? / entry.times.first.median, 4))
    }),
    ("of the floor", |entry| outcome::share(entry.cell, |row| row.floor_s).map(percent)),
    ("of the resident rate", |entry| outcome::share(entry.cell, |row| row.resident_s).map(percent)),
    ("setup", |entry| Some(time(entry.times.setup?.median))),
    ("steady", |entry| Some(time(entry.times.steady?.median))),
    ("samples", |entry| Some(entry.cell.row.samples?.to_string())),
    ("runs", |entry| {
        let ran = entry.cell.origins.iter().filter(|(_, row)| row.first.is_some()).count();
        (entry.study.series.runs.len() > 1).then(|| ran.to_string())
    }),
    ("detail", |entry| {
        Some(shortened(&without_paths(&entry.cell.row.detail), 120)).filter(|text| !text.is_empty())
    }),
];

/// A row a case. Columns that would be empty are left out.
pub(super) fn full(study: &Study) -> Markup {
    let points = &study.series.points;
    let entries: Vec<Entry> = (points.iter())
        .flat_map(|point| {
            point.cells.values().filter_map(move |cell| Entry::new(study, point, cell))
        })
        .collect();
    let used = |(_, value): &&Column| entries.iter().any(|entry| value(entry).is_some());
    let columns: Vec<&Column> = COLUMNS.iter().filter(used).collect();
    html! {
        @if entries.iter().any(|entry| outcome::beat_its_floor(entry.cell)) {
            p.muted { (outcome::FLOOR_BEATEN) }
        }
        div.tall { table.figures {
            thead { tr { th { "size" } th { "strategy" } @for (name, _) in &columns { th { (name) } } } }
            @for point in points {
                tbody {
                    @for (index, (&name, cell)) in point.cells.iter().enumerate() {
                        tr {
                            @if index == 0 { th.size rowspan=(point.cells.len()) { (outcome::size(point)) } }
                            th { (strategy(name)) }
                            @if let Some(entry) = Entry::new(study, point, cell) {
                                @for (_, value) in &columns { td { (value(&entry).unwrap_or_default()) } }
                            } @else {
                                @let words = outcome::absence(cell.row.status, study.key());
                                td colspan=(columns.len().max(1)) { (outcome::with_reason(words, cell.row)) }
                            }
                        }
                    }
                }
                "\n"
            }
        } }
    }
}

impl<'e> Entry<'e> {
    fn new(study: &'e Study, point: &'e Point, cell: &'e Cell) -> Option<Self> {
        Some(Self { study, point, cell, times: cell.times? })
    }
}

/// A row a size, with times alone, so that thousands of series still make a page that opens.
pub(super) fn compact(study: &Study) -> Markup {
    let strategies = study.series.strategies();
    html! {
        div.tall { table {
            thead { tr { th { "size" } @for strategy in &strategies { th { (strategy) } } } }
            @for point in &study.series.points {
                tr {
                    th { (point.shape) }
                    @for strategy in &strategies {
                        td {
                            @if let Some(cell) = point.cells.get(strategy) {
                                @match cell.times {
                                    Some(times) => (time(times.first.median)),
                                    None => (cell.row.status),
                                }
                            }
                        }
                    }
                }
            }
        } }
    }
}

pub(super) fn crossovers(sections: &[Section]) -> Markup {
    const OPEN_UP_TO: usize = 60;
    let mut gpus: Vec<_> = sections.iter().map(|section| section.gpu).collect();
    gpus.sort_by_key(|gpu| (gpu.compute_capability().is_none(), gpu.compute_capability()));
    let rows_of =
        |studies: &[Study]| studies.iter().map(|study| study.handovers.len()).sum::<usize>();
    let rows: usize = gpus.iter().map(|gpu| rows_of(&gpu.studies)).sum();
    let table = html! {
        div.scroll { table.crossovers {
            thead { tr {
                @for name in ["GPU", "bracket", "from", "to", "series", "kind"] { th { (name) } }
            } }
            @for gpu in &gpus {
                tbody {
                    @let found = gpu.studies.iter().flat_map(|study| study.handovers.iter().map(move |found| (study, found)));
                    @for (index, (study, found)) in found.enumerate() {
                        tr.decisive[found.changes_winner] {
                            @if index == 0 {
                                th.prose rowspan=(rows_of(&gpu.studies)) {
                                    (title(gpu))
                                    @if let Some(capability) = gpu.compute_capability() {
                                        br; small { (capability.architecture()) }
                                    }
                                }
                            }
                            td.bracket { (study.span(found.from_n, found.to_n)) }
                            td { (strategy(found.below)) }
                            td { @for &above in &found.above { (strategy(above)) " " } }
                            td { (study.name()) }
                            td {
                                (found.kind)
                                @if found.kind == Kind::Capacity && study.key().capacity.is_some() { " of the ballast" }
                            }
                        }
                    }
                }
                "\n"
            }
        } }
        @for gpu in gpus.iter().filter(|gpu| rows_of(&gpu.studies) > 0) {
            @for credit in gpu.credits() { div { small { (gpu.name) ". " (shortened(&credit, 500)) } } }
        }
    };
    html! {
        p {
            "Each bracket lies between two measured sizes. In bold, the fastest strategy changes; \
             the others show where memory runs out, and set zero-copy against copying. "
            code { "oversub crossovers" } " lists every pair."
        }
        @if rows == 0 {
            p { "There are none in these runs." }
        } @else {
            details open[rows <= OPEN_UP_TO] { summary { "Table of crossovers" } (table) }
        }
    }
}
