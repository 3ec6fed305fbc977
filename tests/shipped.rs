//! What ships beside the code: the results, and the README that is made from them.
#![cfg(feature = "cli")]

use oversub::{Query, Results, Shape};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

const OTHER_H100: &str = "tests/fixtures/held-out-h100";

type Case = BTreeMap<String, String>;

fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn cases(run: &Path) -> Vec<Case> {
    csv::Reader::from_path(run.join("cases.csv"))
        .unwrap()
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

/// What a command prints about `results/`.
fn printed(verb: &str, flags: &[&str]) -> String {
    let mut program = Command::new(env!("CARGO_BIN_EXE_oversub"));
    program.arg(verb).arg(path("results")).args(flags);
    String::from_utf8(program.output().unwrap().stdout).unwrap()
}

#[test]
fn the_readmes_table_is_the_one_that_defaults_prints() {
    let printed = printed("defaults", &["--format", "markdown"]);
    let readme = std::fs::read_to_string(path("README.md")).unwrap();
    let table = format!("<!-- defaults:start -->\n{printed}<!-- defaults:end -->");
    assert!(printed.contains("H100") && readme.contains(&table), "run scripts/refresh");
}

/// Runs with no resident point have more GEMMs past capacity, but give no slowdown.
#[test]
fn the_readmes_headline_is_the_reports_and_has_no_gaps() {
    let printed = printed("report", &["--markdown", "headline"]);
    let readme = std::fs::read_to_string(path("README.md")).unwrap();
    assert!(printed.contains("| gemm") && readme.contains(&printed), "run scripts/refresh");
    assert!(!printed.contains("| not measured |"), "{printed}");
}

#[test]
fn recommend_defaults_and_the_changes_of_winner_name_the_same_strategies() {
    let json = |verb: &str, flags: &[&str]| -> Value {
        serde_json::from_str(&printed(verb, flags)).unwrap()
    };
    let results = Results::load(path("results")).unwrap();
    let named = |gpu: &Value, row: &Value, n: &Value| {
        let query = Query::new(gpu.as_str().unwrap(), Shape::square(n.as_u64().unwrap()))
            .dtype(row["dtype"].as_str().unwrap().parse().unwrap())
            .cached(row["cached"] != false);
        results.recommend(&query).unwrap().strategy.name()
    };
    let mut checked = 0;
    for gpu in json("defaults", &[])["gpus"].as_array().unwrap() {
        for range in gpu["ranges"].as_array().unwrap() {
            for n in [&range["from_n"], &range["to_n"]].into_iter().filter(|n| !n.is_null()) {
                assert_eq!(range["strategy"], named(&gpu["gpu"], range, n), "{range}");
            }
        }
    }
    for change in json("crossovers", &["--winners", "--json"]).as_array().unwrap() {
        let plain = change["ballast_free_bytes"].is_null() && change["batch"] == 1;
        if plain && change["proportions"] == json!({"m": 1, "n": 1, "k": 1}) {
            let ends = ["from_n", "to_n"].map(|end| named(&change["gpu"], change, &change[end]));
            assert_eq!(json!(ends), json!([change["below"], change["above"]]), "{change}");
            checked += 1;
        }
    }
    assert!(checked >= 5);
}

#[test]
fn no_result_comes_from_the_fake_driver_or_breaks_its_own_policy() {
    let files = walkdir::WalkDir::new(path("results")).into_iter().map(Result::unwrap);
    let machines: Vec<_> = files.filter(|file| file.file_name() == "machine.json").collect();
    assert!(!machines.is_empty());
    for file in machines {
        let machine: Value = serde_json::from_slice(&std::fs::read(file.path()).unwrap()).unwrap();
        assert!(!machine["gpu"].as_str().unwrap().starts_with("Fake"), "{file:?}");
        for case in cases(file.path().parent().unwrap()) {
            let is_managed_figure =
                case["strategy"].starts_with("managed") && case["status"] == "ok";
            assert!(!(is_managed_figure && machine["settings"]["managed"] == "off"), "{file:?}");
        }
    }
}

/// The cases of every run in a folder.
fn cases_under(folder: &str) -> Vec<Case> {
    let runs = std::fs::read_dir(path(folder)).unwrap();
    runs.flat_map(|run| cases(&run.unwrap().path())).collect()
}

fn number(case: &Case, column: &str) -> f64 {
    case[column].parse().unwrap()
}

#[test]
fn the_built_in_advice_holds_at_new_sizes_on_another_host() {
    let results = Results::builtin();
    for cached in [true, false] {
        let mut costs: BTreeMap<u64, BTreeMap<String, f64>> = BTreeMap::new();
        for case in cases_under("tests/fixtures/odd-sizes") {
            let cost =
                number(&case, "first_s") + if cached { 0.0 } else { number(&case, "setup_s") };
            costs
                .entry(case["n"].parse().unwrap())
                .or_default()
                .insert(case["strategy"].clone(), cost);
        }
        let loss = |(&n, costs): (&u64, &BTreeMap<String, f64>)| {
            let query = Query::new("h100", Shape::square(n)).cached(cached);
            let chosen = results.recommend(&query).unwrap().strategy;
            (n, chosen, costs[chosen.name()] / costs.values().copied().fold(f64::MAX, f64::min))
        };
        let misses = Vec::from_iter(costs.iter().map(loss).filter(|miss| miss.2 > 1.05));
        assert_eq!(costs.len(), 20);
        assert!(misses.len() <= 1 && misses.iter().all(|miss| miss.2 < 1.1), "{misses:?}");
    }
}

#[test]
fn data_that_fits_is_given_plain_device_memory() {
    let results = Results::builtin();
    for workload in ["scan", "update", "gather", "gemv"] {
        for bytes in [1 << 30, 3 << 30, 40 << 30] {
            let query = Query::for_bytes("h100", workload.parse().unwrap(), bytes);
            let name = results.recommend(&query).unwrap().strategy.name();
            assert!(
                ["device", "pinned", "registered"].contains(&name),
                "{workload} {bytes} {name}"
            );
        }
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

/// A copy of a run, with its `cases.csv` edited row by row.
fn edited(run: &str, edit: impl Fn(usize, &mut Case) -> bool) -> tempfile::TempDir {
    let (from, dir) = (path(run), tempfile::tempdir().unwrap());
    std::fs::copy(from.join("machine.json"), dir.path().join("machine.json")).unwrap();
    let mut out = csv::Writer::from_path(dir.path().join("cases.csv")).unwrap();
    let all = cases(&from);
    out.write_record(all[0].keys()).unwrap();
    for (index, mut case) in all.into_iter().enumerate() {
        if edit(index, &mut case) {
            out.write_record(case.values()).unwrap();
        }
    }
    dir
}

#[test]
fn compare_allows_for_drift_but_fails_on_a_real_slowdown_and_on_an_unfinished_run() {
    let against = |new: tempfile::TempDir| {
        let mut compare = Command::new(env!("CARGO_BIN_EXE_oversub"));
        compare.arg("compare").arg(path(OTHER_H100)).arg(new.path());
        let output = compare.output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap().contains("did not finish"))
    };
    let slower = |by: f64| {
        edited(OTHER_H100, move |_, case| {
            let streamed = case["strategy"] == "streamed";
            for (_, time) in
                case.iter_mut().filter(|(name, _)| streamed && name.starts_with("first_"))
            {
                *time =
                    time.parse().map_or(String::new(), |seconds: f64| (by * seconds).to_string());
            }
            true
        })
    };
    assert_eq!(against(slower(1.12)), (Some(0), false));
    assert_eq!(against(slower(1.2)), (Some(1), false));
    assert_eq!(against(edited(OTHER_H100, |index, _| index < 50)), (Some(1), true));
}

#[test]
fn the_built_in_time_holds_at_new_ratios() {
    let results = Results::builtin();
    let error = |case: Case| {
        let workload = case["workload"].parse().unwrap();
        let query = Query::for_bytes("h100", workload, number(&case, "bytes") as u64)
            .free_bytes(number(&case, "free_bytes") as u64);
        let answer = results.recommend(&query).unwrap();
        let error = answer.seconds.unwrap() / number(&case, "steady_s") - 1.0;
        (answer.strategy.name() == case["strategy"]).then_some((workload, error))
    };
    let errors =
        Vec::from_iter(cases_under("tests/fixtures/new-ratios").into_iter().filter_map(error));
    assert_eq!(errors.len(), 10);
    assert!(errors.iter().filter(|(_, error)| error.abs() > 0.15).count() <= 1, "{errors:?}");
}
