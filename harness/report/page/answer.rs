//! The answer for one GPU.

use super::{strategy, title};
use crate::report::gpu::Gpu;
use crate::report::outcome::verdict;
use crate::report::study::{Study, Winner};
use crate::report::text::shortened;
use maud::{Markup, html};

pub(super) fn card(gpu: &Gpu) -> Markup {
    let mut ranked = gpu.studies.iter().filter(|study| !study.winners.is_empty());
    let lead = ranked.next();
    let rest: Vec<&Study> = ranked.collect();
    html! {
        section.answer {
            h3 { (title(gpu)) }
            p.muted { (gpu.description()) }
            @if let Some(lead) = lead {
                (winners(&format!("Fastest in {}", lead.name()), lead, &lead.winners))
                @if let Some(with_setup) = lead.winners_with_setup() {
                    (winners("The same, counting allocation and freeing", lead, &with_setup))
                }
            } @else {
                p { "No case ran." }
            }
            @if let Some(line) = gpu.running_out() { p { strong { "Past capacity: " } (line) "." } }
            @if let Some(managed) = &gpu.managed {
                p.verdict {
                    "Can managed memory be the default here? " strong { (verdict(managed.answer)) "." }
                }
                ul { @for reason in &managed.reasons { li { (reason) } } }
            }
            @for card in gpu.slow_cards() { p.alert { strong { "Slow card: " } (card) } }
            @for fault in gpu.faults() { p.alert { strong { "Fault: " } (fault) } }
            @for line in gpu.not_measured() { p.muted { strong { "Not measured: " } (line) } }
            @for credit in gpu.credits() { p.muted { (shortened(&credit, 500)) } }
            @if !rest.is_empty() {
                details {
                    summary { "Winners in " (rest.len()) " more series" }
                    @for study in rest { (winners(&study.name(), study, &study.winners)) }
                }
            }
        }
        "\n"
    }
}

fn winners(heading: &str, study: &Study, winners: &[Winner]) -> Markup {
    html! {
        table {
            thead { tr { th colspan="2" { (heading) } } }
            tbody {
                @for winner in winners {
                    tr {
                        th { (study.span(winner.from_n, winner.to_n)) }
                        td {
                            strong { (strategy(winner.strategy)) }
                            @if let Some(caveat) = study.caveat(winner) { " " small { (caveat) } }
                        }
                    }
                }
            }
        }
    }
}
