//! The table at a glance, for a README.

use super::{Defaults, Gpu, Range};
use crate::analysis::recommend::{Basis, Verdict};
use crate::case::Dtype;
use crate::hardware::MemoryClass;
use crate::record::Source;
use std::collections::BTreeSet;

impl Defaults {
    /// One row for each GPU, in f32, over the sizes that figures cover.
    pub fn to_markdown(&self) -> String {
        let mut gpus: Vec<_> = self.gpus.iter().filter_map(row).collect();
        gpus.sort_by_key(|(source, _)| *source);
        let head = "| GPU | Figures | Buffers kept: strategy by n | Setup counted | Past capacity \
                    | Managed as the default |\n| --- | --- | --- | --- | --- | --- |\n";
        gpus.into_iter().fold(head.to_owned(), |table, (_, row)| table + &row)
    }
}

fn row(gpu: &Gpu) -> Option<(Source, String)> {
    let ranges = || gpu.ranges.iter().filter(|range| range.dtype == Dtype::F32);
    let covered = |cached: bool| {
        ranges().filter(move |range| {
            range.cached == cached && range.basis != Basis::Rule && !range.oversubscribed
        })
    };
    let source = covered(true).filter_map(|range| range.source).min()?;
    let cell = |cached| spans(covered(cached).filter(|range| range.source == Some(source)));
    let with_setup = if source == Source::Measured { cell(false) } else { "not measured".into() };
    let past = ranges().filter(|range| range.oversubscribed && range.cached);
    let past = BTreeSet::from_iter(past.filter(|r| r.source.is_some()).map(|r| r.strategy));
    let past = match Vec::from_iter(past.iter().map(|strategy| format!("`{strategy}`"))) {
        names if names.is_empty() => "not measured".to_owned(),
        names => names.join(", "),
    };
    let managed = match gpu.managed_default {
        Verdict::NotMeasured => "not measured",
        verdict => verdict.name(),
    };
    let mut name = escaped(&gpu.gpu);
    if let Some(class) = gpu.memory_class.filter(|&class| class != MemoryClass::Full) {
        name = format!("{name} ({class})");
    }
    let kept = cell(true);
    Some((source, format!("| {name} | {source} | {kept} | {with_setup} | {past} | {managed} |\n")))
}

/// Neighbouring ranges as one, for as long as some strategy is chosen or tied throughout.
fn spans<'a>(ranges: impl Iterator<Item = &'a Range>) -> String {
    let mut spans: Vec<(Vec<_>, u64, u64)> = Vec::new();
    for range in ranges {
        let to_n = range.to_n.unwrap_or(range.from_n);
        let mut good =
            Vec::from_iter([range.strategy].into_iter().chain(range.tied.iter().copied()));
        good.retain(|&strategy| strategy == range.strategy || !strategy.is_managed());
        match spans.last_mut() {
            Some((shared, _, end))
                if *end + 1 == range.from_n && shared.iter().any(|s| good.contains(s)) =>
            {
                shared.retain(|strategy| good.contains(strategy));
                *end = to_n;
            }
            _ => spans.push((good, range.from_n, to_n)),
        }
    }
    let text = |(good, from, to): &(Vec<_>, u64, u64)| match from == to {
        true => format!("`{}` {from}", good[0]),
        false => format!("`{}` {from}–{to}", good[0]),
    };
    Vec::from_iter(spans.iter().map(text)).join(", ")
}

fn escaped(text: &str) -> String {
    let escape = |letter: char| match letter {
        _ if letter.is_alphanumeric() || " -,".contains(letter) => letter.to_string(),
        _ => format!("&#{};", u32::from(letter)),
    };
    text.chars().map(escape).collect()
}
