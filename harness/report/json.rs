//! `summary.json`: the answers and slow cards, for programs.

use super::findings::{Findings, Overflow};
use super::outcome::credit;
use super::section::Section;
use super::{faults, managed};
use itertools::Itertools;
use oversub_advice::record::Profile;
use oversub_advice::slow_cards::SlowCard;
use serde_json::{Value, json};

pub(super) fn summary(gpus: &[Section]) -> Vec<u8> {
    let findings = managed::findings(gpus).into_iter().map(|finding| finding.sentence);
    let summary = json!({
        "conclusion": ([managed::verdict(gpus)].into_iter().chain(findings).join(" ")),
        "gpus": Vec::from_iter(gpus.iter().map(gpu)),
        "slow_cards": Vec::from_iter(gpus.iter().flat_map(slow_cards)),
    });
    format!("{summary:#}\n").into_bytes()
}

fn gpu(gpu: &Section) -> Value {
    json!({
        "gpu": gpu.model.name,
        "architecture": gpu.architecture_name(),
        "source": gpu.source,
        "yours": gpu.is_yours(),
        "runs": gpu.model.runs.len(),
        "credits": Vec::from_iter(gpu.series.iter().filter_map(|it| credit(&it.series.runs)).sorted().dedup()),
        "managed_default": gpu.managed,
        "faults": faults::faults(gpu),
        "not_measured": faults::unmeasured(gpu),
        "series": Vec::from_iter(gpu.series.iter().map(series)),
        "programs": Vec::from_iter(gpu.profiles.iter().map(program)),
    })
}

fn series(findings: &Findings) -> Value {
    let past_capacity = findings.overflow().map(|Overflow { point, ratio, strategy, slowdown, ran_alone }| {
        json!({"bytes": point.bytes, "shape": point.shape, "batch": point.batch, "free_bytes": point.free_bytes, "ratio": ratio, "strategy": strategy, "slowdown": slowdown, "alone": ran_alone})
    });
    let key = findings.key();
    json!({
        "name": findings.name(),
        "workload": key.workload,
        "dtype": key.dtype,
        "capacity": key.capacity,
        "data": findings.data(),
        "n_is": key.family.label(),
        "fastest": findings.winners,
        "fastest_with_setup": findings.winners_with_setup(),
        "past_capacity": Vec::from_iter(past_capacity),
    })
}

fn program(profile: &Profile) -> Value {
    let runs = profile.rows.iter().map(|row| {
        json!({
            "memory": row.memory,
            "capacity_bytes": row.capacity_bytes,
            "status": row.status,
            "seconds": row.time.map(|time| time.median),
            "slowdown": profile.slowdown(row),
        })
    });
    json!({
        "program": profile.program,
        "peak_bytes": profile.peak(),
        "conclusion": profile.conclusion(),
        "runs": Vec::from_iter(runs),
    })
}

fn slow_cards(gpu: &Section) -> Vec<Value> {
    let card = |SlowCard { card, label, runs, compared, slower, ratio, worst }| {
        json!({
            "gpu": gpu.model.name, "card": card, "label": label, "runs": runs,
            "cases_compared": compared, "cases_slower": slower,
            "typical_ratio": ratio, "worst_ratio": worst.1,
        })
    };
    faults::slow_cards(gpu).into_iter().map(card).collect()
}
