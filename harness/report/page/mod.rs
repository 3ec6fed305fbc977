//! `index.html`: one file that needs nothing else. It opens with the first GPU's answer.

mod advice;
mod figure;
mod managed;
mod marks;
mod sources;
mod tables;

use super::charts::Place;
use super::draw::Chart;
use super::section::Section;
use super::{answer, outcome};
use figure::figure;
use itertools::Itertools;
use marks::{strategy, symbols, title};
use maud::{DOCTYPE, Markup, PreEscaped, html};

/// Nothing may be fetched, whatever a run's text holds.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub(super) fn render(sections: &[Section], charts: &[(Option<Place>, Chart)]) -> String {
    let figures = |wanted: Place| {
        let placed = charts.iter().filter(|(place, _)| *place == Some(wanted));
        placed.map(|(_, chart)| figure(chart)).collect_vec()
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "oversub: how to allocate CUDA memory, and what overflow costs" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                (symbols())
                (menu(sections))
                @if sections.is_empty() { p { "The runs hold no cases yet." } }
                @else { (gpu(sections, 0, &figures(Place::Gpu(0)))) }
                h2 #managed { "Managed memory" }
                (managed::section(sections, &figures(Place::Managed)))
                h2 #gpus { "Across GPUs" }
                (across_gpus(sections))
                div.charts { @for figure in figures(Place::AcrossGpus) { (figure) } }
                @for index in 1..sections.len() { (gpu(sections, index, &figures(Place::Gpu(index)))) }
                h2 #terms { "Terms" }
                (terms(sections))
                h2 #sources { "Where each figure came from" }
                (sources::table(sections))
                div #reading hidden {}
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
        "\n"
    };
    page.into_string()
}

fn menu(sections: &[Section]) -> Markup {
    html! {
        nav {
            h1 { "oversub" }
            details #menu {
                summary { "GPUs (" (sections.len()) ")" }
                div {
                    @for gpu in sections { a href={ "#" (gpu.anchor) } { (title(gpu)) } }
                    a href="#gpus" { "All, side by side" }
                }
            }
            a href="#managed" { "Managed" }
            a href="#terms" { "Terms" }
            a href="#sources" { "Sources" }
        }
    }
}

/// The answer beside the first chart, then the other charts, and every figure folded away.
fn gpu(sections: &[Section], index: usize, figures: &[Markup]) -> Markup {
    let gpu = &sections[index];
    html! {
        h2 id=(gpu.anchor) { (title(gpu)) " " small { (gpu.description()) } }
        div.charts {
            (advice::card(sections, index))
            div { @if let Some(first) = figures.first() { (first) } @if index == 0 { (next_steps(gpu)) } }
        }
        div.charts { @for figure in figures.iter().skip(1) { (figure) } }
        @for profile in &gpu.profiles { (tables::profile(profile, gpu.is_local)) }
        @if !gpu.series.is_empty() {
            details {
                summary { "Every time measured on this GPU" }
                @for findings in &gpu.series { (tables::series(findings)) "\n" }
                (tables::by_batch_size(gpu))
            }
        }
    }
}

fn next_steps(gpu: &Section) -> Markup {
    // A name is put in a command only if a shell would take it as it is.
    let is_plain = |name: &&str| name.chars().all(|it| it.is_alphanumeric() || " -.".contains(it));
    let gpu = Some(gpu.name.as_str()).filter(is_plain).unwrap_or("NAME");
    html! {
        dl.next {
            dt { "Your own size and GPU" }
            dd { code { "oversub recommend --gpu '" (gpu) "' --bytes 100GB" } }
            dt { "Your own program" }
            dd { code { "oversub profile -- COMMAND" } " measures it with less memory." }
            dt { "Managed memory past capacity" }
            dd {
                code { "oversub run --managed over" } " "
                span.alert { "can hang the GPU until a reboot." } " Use a GPU that nobody else needs."
            }
            dt { "For a paper" }
            dd {
                a href="figures.csv" { "figures.csv" } " has every plotted point, and "
                a href="all-cases.csv" { "all-cases.csv" } " every case. "
                code { "oversub report --list-charts" } " names more charts, and "
                code { "--chart NAME --size 3.4in" } " draws one."
            }
        }
    }
}

fn across_gpus(sections: &[Section]) -> Markup {
    html! {
        div.scroll { table {
            caption { "What " code { "oversub recommend" } " answers for a square GEMM that fits, on cold data" }
            thead { tr { @for name in ["GPU", "reusing buffers", "with allocation", "managed as the default"] { th { (name) } } } }
            @for gpu in sections {
                @if let Some(fitting) = answer::fitting(gpu) {
                    tr {
                        th.prose { a href={ "#" (gpu.anchor) } { (title(gpu)) } br; small { (fitting.basis) } }
                        @for (_, strategies) in &fitting.rows { td.prose { (strategies) } }
                        td { (outcome::verdict(gpu.managed.answer)) }
                    }
                }
            }
        } }
    }
}

fn terms(sections: &[Section]) -> Markup {
    const TERMS: [(&str, &str); 7] = [
        ("capacity", "the GPU memory that was free. At 2× capacity, half of the data fits"),
        ("cold", "the data starts on the host, and the result ends there"),
        ("warm", "a further pass over data that has been used once"),
        ("with allocation", "allocating and freeing are counted. Reusing buffers leaves them out"),
        (
            "ballast",
            "an allocation that is never used, so that a large card stands in for a small one",
        ),
        ("floor", "the least time that the measured memory, link and arithmetic rates allow"),
        ("tie", "two times that noise could swap. The simpler strategy is then advised"),
    ];
    let series = sections.iter().flat_map(|gpu| &gpu.series);
    let strategies = series.flat_map(|findings| findings.series.strategies()).unique().sorted();
    html! {
        div.charts {
            ul.terms { @for name in strategies { li { strong { (strategy(name)) } ": " (name.description()) } } }
            ul.terms { @for (term, meaning) in TERMS { li { strong { (term) } ": " (meaning) } } }
        }
    }
}
