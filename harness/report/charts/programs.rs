//! Programs that `oversub profile` ran, against how far they were over capacity.

use super::{labelled, scales};
use crate::report::draw::{Absence, Chart, Curve, Dot, LINE_COLOURS, Label, Panel, Tone};
use crate::report::outcome::was_not_tried;
use crate::report::section::Section;
use crate::report::tables;
use crate::report::text::{shortened, slowdown, time};
use itertools::Itertools;
use oversub_advice::record::{Profile, ProgramRow};
use oversub_model::{Bytes, GpuMemory, Status};

const CAPACITY: &str = "Capacity is the GPU memory that the program was allowed, and its need is \
    its peak with the whole GPU, which counts its framework's cache.";

/// One program, with a line for each kind of memory.
pub(in crate::report) fn one(gpu: &Section, profile: &Profile) -> Option<Chart> {
    let lines = profile.memories().into_iter().map(|memory| (profile, memory, memory.to_string()));
    let title = format!("{} with less GPU memory", shortened(profile.program, 60));
    chart(gpu, &title, lines.collect(), profile.resident().is_some())
}

/// A line for each program, on the first kind of memory that it was measured with.
pub(super) fn all(gpu: &Section) -> Option<Chart> {
    let lines = gpu.programs().into_iter().take(LINE_COLOURS.len());
    let lines = lines.map(|(profile, memory)| (profile, memory, shortened(profile.program, 40)));
    let lines = Some(lines.collect_vec()).filter(|lines| lines.len() > 1)?;
    chart(gpu, "Real programs with less GPU memory than they need", lines, true)
}

fn chart(
    gpu: &Section,
    title: &str,
    lines: Vec<(&Profile, GpuMemory, String)>,
    as_slowdown: bool,
) -> Option<Chart> {
    let is_one_program = lines.iter().map(|line| line.0.program).all_equal();
    let (up, words): (_, fn(f64) -> String) =
        if as_slowdown { (scales::SLOWDOWN, slowdown) } else { (scales::TIME, time) };
    let (mut curves, mut drawn, mut absences) = (vec![], vec![], vec![]);
    for ((profile, memory, name), colour) in lines.iter().zip(LINE_COLOURS) {
        let unit = profile.resident().filter(|_| as_slowdown).map_or(1.0, |it| it.median);
        let rows = (0..).zip(&profile.rows).filter(|(_, row)| row.memory == *memory);
        let ratio =
            |row: &ProgramRow| row.capacity_bytes.map_or(Some(1.0), |_| row.oversubscription());
        let rows = rows.filter_map(|(index, &row)| Some((ratio(row)?, index, row)));
        let rows = rows.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
        let dots = rows.iter().map(|&(x, index, row)| {
            let spread = row.time?.interval.map(|(low, high)| (low / unit, high / unit));
            Some(Dot { x, y: row.time?.median / unit, spread, case: Some(index) })
        });
        let segments = super::curves::segments(dots);
        let faults = rows.iter().filter(|(.., row)| row.status != Status::Ok);
        let faults = faults.map(|(x, _, row)| (row.status, *x)).into_group_map().into_iter();
        absences.extend(faults.sorted_by_key(|it| it.0).map(|(status, places)| {
            let label = format!("{name}: {}", status.name().replace('-', " "));
            Absence { label, places, failed: !was_not_tried(status), expected: false }
        }));
        let Some(last) = profile.curve(*memory).last().and(segments.concat().pop()) else {
            continue;
        };
        let peak = profile.peak().map(|peak| format!("needs {}", Bytes(peak))).unwrap_or_default();
        let details = match is_one_program {
            true => Vec::new(),
            false => vec![format!("{peak}, with {memory}"), format!("with {memory}")],
        };
        let label = Some(Label { name: format!("{} {name}", words(last.y)), details });
        let strategy = profile.curve(*memory).first()?.strategy();
        curves.push((name.clone(), Curve { strategy, segments, colour, label }));
        drawn.push(*profile);
    }
    let first = *drawn.first()?;
    let failed_at = absences.iter().flat_map(|absence| absence.places.iter().copied());
    let mut plot = labelled::lines(curves, up, words, failed_at.chain([1.0]));
    plot.absences = absences;

    let peak = first.peak().filter(|_| is_one_program).map(|it| format!(" · needs {}", Bytes(it)));
    let whole = drawn.iter().filter(|it| it.is_whole_command()).count();
    let timed = match whole {
        0 => "Times are those that the program printed.",
        _ if whole == drawn.len() => "Times are of the whole command, start-up included.",
        _ => "Some times are of the whole command, start-up included.",
    };
    let unknown = if as_slowdown { "" } else { " Its time if it fitted was not measured." };
    let subject = vec![
        (Tone::Plain, gpu.title() + &peak.unwrap_or_default()),
        (Tone::Muted, format!("{timed}{unknown}")),
    ];
    let mut chart = Chart::new("programs", title, subject, CAPACITY);
    chart.add(Panel::of_lines(plot), |line, _, index| {
        Some(tables::program(gpu, drawn[line].run, drawn[line].rows[index as usize]))
    });
    Some(chart)
}
