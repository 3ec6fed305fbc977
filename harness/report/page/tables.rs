//! Every time of a series or a profile.

use super::marks::{linked, strategy};
use crate::report::findings::Findings;
use crate::report::outcome::{self, credit};
use crate::report::section::Section;
use crate::report::text::{shortened, significant, time};
use itertools::Itertools;
use maud::{Markup, html};
use oversub_advice::cost::Cost;
use oversub_advice::crossover;
use oversub_advice::ranking::Ranking;
use oversub_advice::record::Profile;
use oversub_advice::series::{Cell, Point};
use oversub_model::Workload;

pub(super) fn series(findings: &Findings) -> Markup {
    let ways = [
        ("Cold, reusing buffers", Cost::FIRST),
        ("Cold, with allocation", Cost::job(1)),
        ("Warm, reusing buffers", Cost::STEADY),
    ];
    let is_charted = |cost: Cost| !cost.setup && cost.warm == findings.is_warm();
    html! {
        details {
            summary { (findings.name()) }
            @if let Some(credit) = credit(&findings.series.runs) { p.credit { (linked(&credit)) } }
            @if findings.beat_its_floor() { p.muted { (outcome::FLOOR_BEATEN) } }
            @for (heading, cost) in ways.into_iter().sorted_by_key(|way| !is_charted(way.1)) {
                (times(findings, heading, cost, is_charted(cost)))
            }
        }
    }
}

/// A row a size and a column a strategy. What the charts show also has its slowdowns and floor.
fn times(findings: &Findings, heading: &str, cost: Cost, is_charted: bool) -> Markup {
    let seconds = |cell: &Cell| {
        let is_timed = if cost.warm { cell.row.steady.is_some() } else { cell.row.first.is_some() };
        let times =
            cell.times.filter(|times| is_timed && (!cost.setup || times.setup.is_some()))?;
        Some(cost.of(&times).median)
    };
    let points = &findings.series.points;
    if !is_charted && !findings.cells().any(|cell| seconds(cell).is_some()) {
        return html! {};
    }
    let (untried, ranking) = (findings.never_measured(), Ranking::new(&findings.series, cost));
    let mut strategies = findings.series.strategies();
    strategies.retain(|strategy| !untried.contains_key(strategy));
    let has_floor = is_charted && points.iter().any(|point| outcome::floor(point).is_some());
    let entry = |point: &Point, cell: &Cell| match seconds(cell) {
        Some(seconds) => {
            let slowdown = findings.slowdown(cell.row.case.strategy, point).filter(|_| is_charted);
            time(seconds)
                + &slowdown.map(|it| format!(" ({}×)", significant(it, 3))).unwrap_or_default()
        }
        None => outcome::absence(cell.row),
    };
    html! {
        p {
            strong { (heading) } " "
            small { "In bold: the fastest, or the simplest that ties with it." @if is_charted && findings.curve.is_some() { " In brackets: times slower than if it fitted." } }
        }
        div.tall { table.figures {
            thead { tr { th { "size" } @for it in &strategies { th { (strategy(*it)) } } @if has_floor { th { "floor" } } } }
            @for (point, standing) in points.iter().zip(&ranking.standings) {
                tr {
                    th.prose { (outcome::size(point)) }
                    @for it in &strategies {
                        td.advised[standing.winner == Some(*it) && standing.ran() > 1] {
                            (point.cells.get(it).map(|cell| entry(point, cell)).unwrap_or_default())
                        }
                    }
                    @if has_floor { td { (outcome::floor(point).map(time).unwrap_or_default()) } }
                }
                "\n"
            }
        } }
    }
}

/// Where one strategy overtakes another as `gemv`'s batch grows.
pub(super) fn by_batch_size(gpu: &Section) -> Markup {
    let gemv = gpu.series.iter().filter(|it| it.key().workload == Workload::Gemv);
    html! {
        @for (key, found) in crossover::in_columns(&gemv.map(|it| it.series.clone()).collect_vec()) {
            p {
                "gemv, " (key.dtype) ", warm"
                @if let Some(ratio) = found.to_ratio { ", at " (significant(ratio, 3)) "× capacity" }
                ": " (found.above) " is faster than " (found.below) " from a batch size of "
                ([found.from_n, found.to_n].iter().dedup().join(" to ")) "."
            }
        }
    }
}

pub(super) fn profile(profile: &Profile, is_open: bool) -> Markup {
    let (header, rows) = profile.table();
    let timed = match profile.is_whole_command() {
        true => "Times of the whole command, with start-up and allocation",
        false => "Times that the program printed",
    };
    html! {
        details open[is_open] {
            summary { "Profile of " (shortened(profile.program, 60)) }
            p { (profile.conclusion()) }
            div.scroll { table {
                caption { (timed) " " small { "run " (shortened(&profile.run.name, 120)) } }
                thead { tr { @for name in header { th { (name) } } } }
                @for row in rows { tr { @for cell in row { td { (shortened(&cell, 240)) } } } }
            } }
        }
    }
}
