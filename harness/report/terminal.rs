//! The summary for the terminal. The page has the rest.

use super::gpu::Gpu;
use super::outcome::verdict;
use super::study::{Study, Winner};
use super::text::{count, shortened};
use crate::analysis::crossover::Kind;
use crate::record::Source;

const MOST_GPUS: usize = 8;
const MOST_LINES: usize = 8;
const WIDTH: usize = 100;
const LABEL_WIDTH: usize = 18;

pub(super) fn summary(gpus: &[Gpu]) -> String {
    if gpus.is_empty() {
        return "The runs hold no cases yet.".to_owned();
    }
    let (shown, rest) = gpus.split_at(gpus.len().min(MOST_GPUS));
    // Beside the reader's own figures, published ones are background.
    let brief = |gpu: &Gpu| gpu.source == Source::Published && gpus[0].source != Source::Published;
    let mut blocks: Vec<String> = shown.iter().map(|gpu| block(gpu, brief(gpu))).collect();
    if !rest.is_empty() {
        let faulty =
            rest.iter().filter(|gpu| gpu.faults().len() + gpu.slow_cards().len() > 0).count();
        let faults = if faulty > 0 {
            format!(", {faulty} of them with faults or slow cards")
        } else {
            String::new()
        };
        blocks.push(format!("{} on the page{faults}.", count(rest.len(), "more GPU")));
    }
    blocks.join("\n\n")
}

fn block(gpu: &Gpu, brief: bool) -> String {
    let mut lines = vec![format!("{} ({}; {})", gpu.name, gpu.source, gpu.description())];
    let mut section = |label: &str, entries: Vec<String>| {
        let more = entries.len().saturating_sub(MOST_LINES);
        let more = (more > 0).then(|| format!("and {more} more on the page"));
        let entries = entries.into_iter().take(MOST_LINES).chain(more);
        let mut label = Some(label);
        for line in entries.flat_map(|entry| wrap(&shortened(&entry, 500))) {
            lines.push(format!("  {:LABEL_WIDTH$}{line}", label.take().unwrap_or("")));
        }
    };
    let ranked: Vec<&Study> =
        gpu.studies.iter().filter(|study| !study.winners.is_empty()).collect();
    section("Fastest", ranked.iter().map(|study| winners(study, &study.winners)).collect());
    if let Some(lead) = ranked.first().filter(|_| !brief) {
        let with_setup = lead.winners_with_setup();
        section("With allocation", with_setup.iter().map(|found| winners(lead, found)).collect());
        let speed = lead.handovers.iter().filter(|found| found.kind == Kind::Speed);
        let found = speed.map(|found| lead.describe(found));
        section("Crossovers", found.chain(gpu.running_out()).collect());
    }
    let managed = gpu.managed.iter().map(|managed| {
        let reasons = if brief { String::new() } else { managed.reasons.join(" ") };
        format!("{}. {reasons}", verdict(managed.answer))
    });
    section("Managed default?", managed.collect());
    section("Not measured", gpu.not_measured());
    section("Faults", gpu.faults());
    section("Slow cards", gpu.slow_cards());
    section("Source", gpu.credits().into_iter().collect());
    lines.join("\n")
}

fn winners(study: &Study, winners: &[Winner]) -> String {
    let entry = |winner: &Winner| {
        let caveat = study.caveat(winner).map(|caveat| format!(" ({caveat})")).unwrap_or_default();
        format!("{} at {}{caveat}", winner.strategy, study.span(winner.from_n, winner.to_n))
    };
    format!("{}: {}", study.name(), winners.iter().map(entry).collect::<Vec<_>>().join("; "))
}

/// Breaks at spaces, and indents what runs over.
fn wrap(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    // The spaces of "n = 64" are held together.
    for word in text.replace("n = ", "n\0=\0").split(' ').map(|word| word.replace('\0', " ")) {
        match lines.last_mut() {
            Some(line)
                if 3 + LABEL_WIDTH + line.chars().count() + word.chars().count() <= WIDTH =>
            {
                line.push(' ');
                line.push_str(&word);
            }
            Some(_) => lines.push(format!("  {word}")),
            None => lines.push(word),
        }
    }
    lines
}
