//! Other people's files, which lie outside the repository.

use super::*;
use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

const HINTS: &str = "published/ibm-ac922-tesla-v100-16gb/hints";

/// `None`, with a line saying so, where the files are absent.
fn outside(name: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/published").join(name);
    if !path.exists() {
        eprintln!("skipped: {} is absent", path.display());
    }
    path.exists().then_some(path)
}

#[test]
fn the_built_in_published_runs_are_credited_and_match_their_sources() {
    let mut published = record::builtin();
    published.retain(|run| run.machine.source == Source::Published);
    assert!(published.len() >= 7);
    assert!(published.iter().all(|run| run.machine.credit.is_some()));
    assert!(published.iter().all(|run| run.name.starts_with("published/")));
    let Some(ship) = outside("ship") else { return };
    for file in fs::read_dir(ship).unwrap() {
        let file = file.unwrap().path();
        if file.extension().is_some_and(|it| it == "csv") {
            continue;
        }
        for (machine, figures) in import(fs::read(&file).unwrap(), &[]).unwrap().runs {
            let same = |run: &&Run| {
                run.rows == figures.rows
                    && run.machine.compute_capability == machine.compute_capability
            };
            assert_eq!(published.iter().filter(same).count(), 1, "{}", file.display());
        }
    }
}

#[test]
fn the_figures_past_capacity_match_their_source_and_carry_a_caveat() {
    let mut runs = record::builtin();
    runs.retain(|run| run.machine.source == Source::Published);
    runs.retain(|run| run.machine.workload != Workload::UnifiedMemoryPerf);
    assert!(runs.iter().all(|run| run.machine.caveat.is_some()));
    runs.retain(|run| run.name != HINTS);
    assert_eq!(runs.len(), 5);
    let Some(file) = outside("ship/past-capacity.csv") else { return };
    let source: Vec<HashMap<String, String>> =
        csv::Reader::from_path(file).unwrap().deserialize().map(Result::unwrap).collect();
    assert_eq!(runs.iter().map(|run| run.rows.len()).sum::<usize>(), source.len());
    for point in source {
        let number = |column: &str| point[column].parse::<f64>().ok();
        let is_it = |row: &&Row| {
            let ratio = row.case.bytes() as f64 / row.free_bytes.unwrap() as f64;
            row.case.strategy.name() == point["strategy"]
                && (ratio - number("ratio").unwrap()).abs() < 0.004
                && number("bytes").is_none_or(|bytes| bytes == row.case.bytes() as f64)
        };
        let run = runs.iter().find(|run| run.machine.gpu == point["gpu"]).unwrap();
        let row = run.rows.iter().find(is_it).unwrap_or_else(|| panic!("{point:?}"));
        let time = if point["timing"] == "first" { row.first } else { row.steady };
        let seconds = number("ms").and_then(|ms| record::table::Unit::Ms.to_seconds(ms));
        assert_eq!((time.map(|it| it.median), row.status.name()), (seconds, &*point["status"]));
    }
}

#[test]
fn the_times_of_hints_are_the_posted_rates() {
    let run = record::builtin().into_iter().find(|run| run.name == HINTS).unwrap();
    let Some(file) = outside("ship/hints-past-capacity.csv") else { return };
    let source: Vec<HashMap<String, String>> =
        csv::Reader::from_path(file).unwrap().deserialize().map(Result::unwrap).collect();
    assert_eq!(run.rows.len(), source.len());
    for point in source {
        let bytes: u64 = point["bytes"].parse().unwrap();
        let case = Case::of_bytes(Workload::Scan, point["strategy"].parse().unwrap(), bytes);
        let row = run.rows.iter().find(|row| row.case == case).unwrap();
        let rate = |pass| point[&format!("gib_per_s_pass_{pass}")].parse::<f64>().unwrap();
        let seconds = [1, 2, 3, 4, 5].map(|pass| (bytes >> 30) as f64 / rate(pass));
        for (stored, passes) in [(row.first, &seconds[..1]), (row.steady, &seconds[1..])] {
            let ratio = stored.unwrap().median / Figure::of(passes).unwrap().median;
            assert!((ratio - 1.0).abs() < 1e-5, "{point:?}");
        }
    }
}

#[test]
fn posts_give_one_run_a_gpu() {
    let Some(dir) = outside("test-only") else { return };
    for (file, expected) in [
        ("jetson-nano.txt", &["NVIDIA Tegra X1"][..]),
        (
            "rtx2060-and-rtx3090.txt",
            &["Turing (compute capability 7.5)", "Ampere (compute capability 8.6)"],
        ),
    ] {
        let runs = import(fs::read(dir.join(file)).unwrap(), &[]).unwrap().runs;
        assert_eq!(runs.iter().map(|(machine, _)| &machine.gpu).collect::<Vec<_>>(), expected);
        assert!(runs.iter().all(|(_, figures)| figures.rows.len() == 5 * 7));
    }
}

#[test]
fn a_plain_table_keeps_its_samples_and_its_failure() {
    let Some(file) = outside("test-only/gh200-dgemm.csv") else { return };
    let text = fs::read_to_string(file).unwrap();
    let (_, figures) = import(&text, &["GH200"]).unwrap().runs.remove(0);
    let timed = text.lines().filter(|line| line.ends_with(",ok")).count();
    assert_eq!(figures.times.iter().map(|(_, times)| times.len()).sum::<usize>(), timed);
    let failed: Vec<_> = figures.rows.iter().filter(|row| row.status != Status::Ok).collect();
    let case = Case::new(Strategy::Device, Dtype::F64, Shape::square(65_000));
    let case = Case { workload: Workload::External, ..case };
    assert_eq!(failed, [&Row::new(case, Status::OutOfMemory, "")]);
}
