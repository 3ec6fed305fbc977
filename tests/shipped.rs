//! What ships beside the code: the results, and the README that is made from them.
#![cfg(feature = "cli")]

use oversub::{Query, Results, Shape};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn cases(run: &Path) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_path(run.join("cases.csv"))
        .unwrap()
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn the_readmes_table_is_the_one_that_defaults_prints() {
    let mut defaults = Command::new(env!("CARGO_BIN_EXE_oversub"));
    defaults.arg("defaults").arg(path("results")).args(["--format", "markdown"]);
    let printed = String::from_utf8(defaults.output().unwrap().stdout).unwrap();
    let readme = std::fs::read_to_string(path("README.md")).unwrap();
    let table = format!("<!-- defaults:start -->\n{printed}<!-- defaults:end -->");
    assert!(printed.contains("H100") && readme.contains(&table), "run scripts/refresh");
}

#[test]
fn no_result_comes_from_the_fake_driver_or_breaks_its_own_policy() {
    let files = walkdir::WalkDir::new(path("results")).into_iter().map(Result::unwrap);
    let machines: Vec<_> = files.filter(|file| file.file_name() == "machine.json").collect();
    assert!(!machines.is_empty());
    for file in machines {
        let machine: serde_json::Value =
            serde_json::from_slice(&std::fs::read(file.path()).unwrap()).unwrap();
        assert!(!machine["gpu"].as_str().unwrap().starts_with("Fake"), "{file:?}");
        for case in cases(file.path().parent().unwrap()) {
            let is_managed_figure =
                case["strategy"].starts_with("managed") && case["status"] == "ok";
            assert!(!(is_managed_figure && machine["settings"]["managed"] == "off"), "{file:?}");
        }
    }
}

#[test]
fn a_sweep_recommends_well_at_sizes_that_it_has_not_seen() {
    let results = Results::load(path("results/nvidia-h100-80gb-hbm3/sweep-f32-1")).unwrap();
    for cached in [true, false] {
        let mut costs: BTreeMap<u64, BTreeMap<String, f64>> = BTreeMap::new();
        for case in cases(&path("tests/fixtures/held-out-h100")) {
            let (Ok(setup), Ok(first)) =
                (case["setup_s"].parse::<f64>(), case["first_s"].parse::<f64>())
            else {
                continue;
            };
            let cost = first + if cached { 0.0 } else { setup };
            costs
                .entry(case["n"].parse().unwrap())
                .or_default()
                .insert(case["strategy"].clone(), cost);
        }
        let near_best = costs.iter().filter(|(n, costs)| {
            let query = Query::new("h100", Shape::square(**n)).cached(cached);
            let chosen = results.recommend(&query).unwrap().strategy;
            costs.values().all(|other| costs[chosen.name()] <= 1.05 * other)
        });
        assert_eq!(costs.len(), 20);
        assert!(near_best.count() >= 19, "cached: {cached}");
    }
}

#[test]
fn an_answer_claims_to_count_setup_only_where_it_was_measured() {
    for (gpu, claim) in [("tesla-t4", "setup left out"), ("h100", "setup counted")] {
        let mut recommend = Command::new(env!("CARGO_BIN_EXE_oversub"));
        let runs = path(if gpu == "h100" { "results" } else { "results/published" });
        recommend.arg("recommend").arg(runs).args(["--gpu", gpu, "--shape", "512"]);
        let printed = String::from_utf8(recommend.output().unwrap().stdout).unwrap();
        assert!(printed.contains(&format!("one GEMM, {claim}")), "{printed}");
    }
}
