//! The answer for one GPU.

use super::marks::{linked, strategy, with_code};
use crate::report::answer::{self, OVERFLOW_HEADER, OverflowCell, OverflowRow};
use crate::report::outcome::{credit, verdict};
use crate::report::section::Section;
use crate::report::text::{list, shortened};
use crate::report::{faults, managed};
use itertools::Itertools;
use maud::{Markup, html};
use oversub_advice::record::Source;

pub(super) fn card(sections: &[Section], index: usize) -> Markup {
    let (gpu, is_opening) = (&sections[index], index == 0);
    let fitting = answer::fitting(gpu);
    let (workloads, programs) = (answer::workloads(gpu), answer::programs(gpu));
    let cells = workloads.iter().chain(&programs).flat_map(|row| row.cells.iter().flatten());
    let named = fitting.iter().flat_map(|it| it.strategies.iter().copied());
    let named = cells.map(|cell| cell.strategy).chain(named).unique().collect_vec();
    html! {
        section.answer {
            @for alert in faults::alerts(gpu) { p.alert { (alert) } }
            @if let Some(fitting) = &fitting {
                table.fitting {
                    caption { "If it fits, use " small { (fitting.basis) ", cold" } }
                    @for (setup, strategies) in &fitting.rows { tr { th { (setup) } td { (strategies) } } }
                }
            }
            (overflow("If it does not fit", "reusing buffers", &workloads))
            @if !gpu.series.is_empty() {
                p.verdict {
                    "Managed memory as the default: " strong { (verdict(gpu.managed.answer).to_lowercase()) "." } " "
                    @if let Some(reason) = managed::reason(gpu) { small { (reason) } " " }
                    @if gpu.source == Source::Measured {
                        @let known = if is_opening { sections } else { &sections[index..=index] };
                        @for it in managed::findings(known) { br; small { (it.sentence) } " " }
                    } @else {
                        @for it in managed::evidence(&sections[index..=index]) {
                            br; small { (it.findings.workload()) ", " (it.conditions()) ". It took " (it.took()) "." } " "
                        }
                    }
                    a href="#managed" { "All the evidence" }
                }
            }
            @if let Some(credit) = credit(&gpu.model.runs) { p.credit { (linked(&credit)) } }
            (overflow("Real programs", "unchanged, under oversub exec", &programs))
            @for profile in gpu.own_programs() {
                p { strong { (shortened(profile.program, 60)) } ": " (profile.conclusion()) }
            }
            ul.terms {
                @for name in named.into_iter().filter(|_| is_opening) { li { strong { (strategy(name)) } ": " (name.description()) } }
                @if let Some(ballast) = answer::ballast(&gpu.overflows()) { li.muted { (ballast) } }
            }
            @if !gpu.series.is_empty() {
                details {
                    summary { "The verdict's reasons, and what was not measured" }
                    ul { @for line in gpu.managed.reasons.iter().chain(&faults::unmeasured(gpu)) { li { (with_code(line)) } } }
                }
            }
        }
        "\n"
    }
}

fn overflow(heading: &str, conditions: &str, rows: &[OverflowRow]) -> Markup {
    let cell = |cell: &Option<OverflowCell>| match cell {
        Some(OverflowCell { strategy, slowdown, at }) => html! {
            strong { (slowdown) } " with " span.strategy { (strategy) } @if let Some(at) = at { " " small { (at) } }
        },
        None => html! { small { "not measured" } },
    };
    html! {
        @if !rows.is_empty() { table.overflow {
            caption { (heading) " " small { (conditions) } }
            thead { tr { @for name in OVERFLOW_HEADER { th { (name) } } } }
            @for row in rows {
                tr {
                    th { (row.name) " " small { (list([row.description, &row.conditions])) } }
                    @for it in &row.cells { td { (cell(it)) } }
                }
            }
        } }
    }
}
