//! The summary for the terminal: the first GPU's answer, in one screen. The page has the rest.

use super::answer::{self, OVERFLOW_HEADER, OverflowCell, OverflowRow};
use super::outcome::{self, credit};
use super::section::Section;
use super::text::{count, shortened, wrapped};
use super::{faults, managed};
use itertools::Itertools;
use oversub_advice::managed::Verdict;
use oversub_model::Strategy;
use textwrap::core::display_width;

pub(crate) struct Screen {
    pub columns: usize,
    pub lines: usize,
    /// Whether to say what was refused or skipped. A run that has just ended has said so.
    pub lists_unmeasured: bool,
}

/// When the screen is full, the least needed lines go first, from the bottom up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Extra,
    Spacing,
    Useful,
    Important,
    Essential,
}
use Need::*;

type Lines = Vec<(Need, String)>;

pub(super) fn summary(sections: &[Section], last_line: String, screen: &Screen) -> String {
    let Some(gpu) = sections.first() else {
        return format!("The runs hold no cases yet.\n{last_line}");
    };
    let title = format!("{} ({}; {})", gpu.name, gpu.origin(), gpu.description());
    let source = credit(&gpu.model.runs).map(|credit| (Essential, shortened(&credit, 400)));
    let alerts = alerts(sections);
    let more = [
        (sections.len() > 1).then(|| count(sections.len() - 1, "more GPU")),
        (alerts.len() > 1).then(|| format!("all {} faults", alerts.len())),
    ];
    let more = Some(more.iter().flatten().join(" and ")).filter(|it| !it.is_empty());
    let others = more.map(|more| format!(", with {more}"));
    let blocks = [
        [(Essential, title)].into_iter().chain(source).chain(fitting(gpu)).collect(),
        overflow(gpu, screen.columns),
        managed_memory(sections),
        problems(gpu, &alerts, screen),
    ];
    let blocks = blocks.into_iter().filter(|block| !block.is_empty());
    let mut lines = Itertools::intersperse(blocks, vec![(Spacing, String::new())]).concat();
    lines.push((Essential, format!("The page{}: {last_line}", others.unwrap_or_default())));
    fitted(lines, screen)
}

fn fitted(mut lines: Lines, screen: &Screen) -> String {
    for (_, text) in lines.iter_mut().filter(|(_, text)| display_width(text) > screen.columns) {
        *text = wrapped(text, screen.columns, 4);
    }
    while lines.iter().map(|(_, text)| text.lines().count().max(1)).sum::<usize>() > screen.lines {
        match lines.iter().enumerate().rev().min_by_key(|(_, (need, _))| *need) {
            Some((index, (need, _))) if *need < Essential => drop(lines.remove(index)),
            _ => break,
        }
    }
    lines.into_iter().map(|(_, text)| text.replace('\u{a0}', " ")).join("\n")
}

fn fitting(gpu: &Section) -> Lines {
    let Some(fitting) = answer::fitting(gpu) else { return Vec::new() };
    let rows = fitting.rows.iter().map(|(setup, strategies)| format!("  {setup}  {strategies}"));
    let heading = format!("If it fits ({}, cold data), use:", fitting.basis);
    [Essential, Essential, Important].into_iter().zip([heading].into_iter().chain(rows)).collect()
}

fn overflow(gpu: &Section, columns: usize) -> Lines {
    const ESSENTIAL_LINES: usize = 5;
    let (workloads, programs) = (answer::workloads(gpu), answer::programs(gpu));
    let rows = workloads.iter().chain(programs.iter().filter(|_| gpu.is_local)).collect_vec();
    let conclusions = gpu.own_programs().enumerate().map(|(index, profile)| {
        let (name, conclusion) =
            (shortened(profile.program, 40), shortened(&profile.conclusion(), 400));
        let text = format!("{name}: {conclusion}");
        (if index == 0 { Important } else { Extra }, text)
    });
    let mut lines = Lines::new();
    if rows.is_empty() && gpu.profiles.is_empty() {
        let words = "If it does not fit: `oversub run` measures what to use, and its cost.";
        lines.push((Essential, words.to_owned()));
    }
    let needs = (0..).map(|index| if index < ESSENTIAL_LINES { Essential } else { Useful });
    lines.extend(needs.zip(table(&rows, columns)));
    if !gpu.is_local && !programs.is_empty() {
        let near = programs.iter().filter_map(|row| {
            let cell = row.cells[0].as_ref().filter(|cell| cell.at.is_none())?;
            Some(format!("{}\u{a0}{}", row.name, cell.slowdown))
        });
        lines.push((Useful, format!("  real programs at 1.1×: {}", near.collect_vec().join(", "))));
    }
    if !workloads.is_empty() {
        let ballast = answer::ballast(&gpu.overflows()).unwrap_or_default();
        lines.push((Extra, format!("  Reusing buffers. {ballast}").trim_end().to_owned()));
    }
    let mut cells = rows.iter().flat_map(|row| row.cells.iter().flatten());
    if cells.any(|cell| cell.strategy == Strategy::Spill) {
        lines.push((Important, answer::SPILL.to_owned()));
    }
    lines.extend(conclusions);
    lines
}

fn table(rows: &[&OverflowRow], columns: usize) -> Vec<String> {
    let cells =
        rows.iter().map(|row| row.cells.each_ref().map(|cell| OverflowCell::text(cell, "")));
    let [corner, near, far] = OVERFLOW_HEADER.map(str::to_owned);
    let cells = [[near, far]].into_iter().chain(cells).collect_vec();
    let widths =
        [0, 1].map(|at| cells.iter().map(|it| display_width(&it[at]) + 2).max().unwrap_or(0));
    let labels = rows.iter().map(|OverflowRow { name, conditions, description, .. }| {
        let short = format!("  {name}, {conditions}");
        let long = format!("{short}: {description}");
        let fits = display_width(&long) + widths[0] + widths[1] <= columns;
        if fits && !description.is_empty() { long } else { short }
    });
    let mut labels = [corner].into_iter().chain(labels).collect_vec();
    // Where the cells are wide, the heading gets a line of its own.
    let is_crowded = display_width(&labels[0]) + widths[0] + widths[1] > columns;
    let heading = is_crowded.then(|| std::mem::take(&mut labels[0]) + ":");
    let widest = labels.iter().map(|label| display_width(label)).max().unwrap_or(0);
    let line = |(label, [near, far]): (&String, &[String; 2])| match widest + widths[0] + widths[1]
        <= columns
    {
        true => format!("{label:widest$}  {near:0$}{far}", widths[0]),
        false => format!("{label}  {near}; {far}"),
    };
    let lines = heading.into_iter().chain(labels.iter().zip(&cells).map(line));
    lines.filter(|_| !rows.is_empty()).collect()
}

fn managed_memory(sections: &[Section]) -> Lines {
    let gpu = &sections[0];
    if gpu.series.is_empty() {
        return Vec::new();
    }
    let (findings, has_own) =
        (managed::findings(sections), !managed::evidence(&sections[..1]).is_empty());
    let answer = match gpu.managed.answer {
        Verdict::NotMeasured if has_own => "not settled".to_owned(),
        answer => outcome::verdict(answer).to_lowercase(),
    };
    let rest = match managed::reason(gpu) {
        Some(reason) => format!(". {reason}"),
        None if !has_own && !findings.is_empty() => " here. On other GPUs:".to_owned(),
        None => ".".to_owned(),
    };
    let verdict = format!("Managed memory as the default: {answer}{rest}");
    // Where it does badly matters most to someone who is about to rely on it.
    let findings = findings
        .iter()
        .map(|it| (if it.is_slower { Useful } else { Extra }, format!("  {}", it.sentence)));
    [(Essential, verdict)].into_iter().chain(findings).collect()
}

/// Of all the reader's GPUs, since a fault on any of them must not wait for the page.
fn alerts(sections: &[Section]) -> Vec<String> {
    let local = sections.iter().filter(|gpu| gpu.is_local).collect_vec();
    let alerts = local.iter().flat_map(|gpu| {
        let name =
            if local.len() > 1 { format!("{}. ", shortened(&gpu.name, 40)) } else { String::new() };
        faults::alerts(gpu).into_iter().map(move |alert| shortened(&format!("{name}{alert}"), 140))
    });
    alerts.collect()
}

fn problems(gpu: &Section, alerts: &[String], screen: &Screen) -> Lines {
    let needs = [Essential, Important, Important];
    let unmeasured = (gpu.is_local && screen.lists_unmeasured).then(|| faults::unmeasured(gpu));
    let unmeasured =
        unmeasured.into_iter().flatten().map(|line| (Important, shortened(&line, 300)));
    needs.into_iter().zip(alerts.iter().cloned()).chain(unmeasured).collect()
}
