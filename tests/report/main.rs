//! `report`, through the program.
#![cfg(feature = "cli")]

mod browser;
mod charts;
mod figures;
mod opening;
mod programs;
#[path = "../support/mod.rs"]
mod support;
mod terminal;

use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};
use tempfile::{TempDir, tempdir};

const HOSTILE_GPU: &str =
    "=../../<img src=//example.invalid/a onerror=hacked()>\u{1b}[2J</svg>&\"'";
const HOSTILE_REASON: &str =
    "=</title><script>hacked()</script>\u{9b}\u{ffff}]]> in /home/ada/lib.so";

/// A run in which zero-copy leads below n = 100, and managed memory was refused.
fn write_run(dir: &Path, machine: Value, reason: &str, slowdown: f64, further_rows: &str) {
    let mut whole = json!({"format": 1, "source": "measured"});
    whole.as_object_mut().unwrap().extend(machine.as_object().unwrap().clone());
    let mut cases = String::from(
        "strategy,dtype,m,n,k,status,reason,first_s,floor_s,resident_s,leaked_bytes\n",
    );
    for n in [16, 64, 256, 1024] {
        for (strategy, first) in
            [("device", 4.0), ("pinned", 1.0), ("zero-copy", f64::from(n) / 100.0)]
        {
            cases += &format!("{strategy},f32,{n},{n},{n},ok,,{},0.123,0.111,\n", first * slowdown);
        }
        cases += &format!("managed,f32,{n},{n},{n},refused,{reason},,,,\n");
    }
    fs::create_dir_all(dir).unwrap();
    fs::write(dir.join("machine.json"), whole.to_string()).unwrap();
    fs::write(dir.join("cases.csv"), cases + further_rows).unwrap();
}

fn one_run(gpu: &str, reason: &str) -> TempDir {
    let dir = tempdir().unwrap();
    write_run(&dir.path().join("runs/one"), json!({"gpu": gpu}), reason, 1.0, "");
    dir
}

/// Made-up runs around a capacity of 4 GiB: the reader's scan, and two that others published.
fn past_capacity() -> TempDir {
    let dir = one_run("Test GPU", "policy off");
    let write = |name: &str, machine: Value, header: &str, rows: Vec<String>| {
        let run = dir.path().join("runs").join(name);
        fs::create_dir_all(&run).unwrap();
        fs::write(run.join("machine.json"), machine.to_string()).unwrap();
        let columns = "workload,strategy,dtype,m,n,k,free_bytes,status,first_s,steady_s";
        fs::write(run.join("cases.csv"), format!("{columns}{header}\n{}\n", rows.join("\n")))
            .unwrap();
    };
    let scan = |strategy: &str, gib: u64, rest: &str| {
        format!("scan,{strategy},f32,128,{},1,{},{rest}", gib << 21, 4u64 << 30)
    };
    let own = [
        scan("device", 2, "ok,9,0.002,4294967296,0.002,0,0"),
        scan("device", 5, "out-of-memory,,,4294967296,,,"),
        scan("spill", 2, "ok,9,0.002,4294967296,0.002,0,0"),
        scan("spill", 5, "ok,9,0.03,4294967296,0.025,1073741824,0"),
        scan("spill", 8, "ok,9,0.12,4294967296,0.1,4294967296,0"),
        scan("zero-copy", 5, "ok,1,0.15,4294967296,0.025,5368709120,0"),
        scan("zero-copy", 8, "ok,1,0.24,4294967296,0.1,8589934592,0"),
    ];
    let machine = json!({"format": 2, "gpu": "Test GPU", "source": "measured",
        "compute_capability": [9, 0], "environment": {"driver": "580.1", "link": "PCIe 4 x16"}});
    write(
        "scan",
        machine,
        ",capacity_bytes,steady_floor_s,link_in_bytes,link_out_bytes,samples,steady_samples",
        own.map(|row| row + ",3,11").into(),
    );
    let published = |gpu: &str| {
        json!({"format": 2, "gpu": gpu, "source": "published", "compute_capability": [7, 0],
            "credit": "example.org/post, table 2", "caveat": "One sample."})
    };
    let cliff = [
        scan("managed", 2, "ok,,0.004"),
        scan("managed", 6, "ok,,2.4"),
        scan("managed-host", 6, "ok,,0.048"),
    ];
    write("cliff", published("Other GPU"), "", cliff.into());
    let gemm = [64, 512].into_iter().flat_map(|n| {
        [("device", "2,1"), ("managed", "6,1.1")].map(|(strategy, times)| {
            format!("unified-memory-perf,{strategy},f32,{n},{n},{n},,ok,{times}")
        })
    });
    write("gemm", published("Another GPU"), "", gemm.collect());
    dir
}

/// Reports on `dir/runs`, named by its absolute path, into the default folder.
fn report(dir: &Path) -> Output {
    report_with(dir, "")
}

fn report_with(dir: &Path, flags: &str) -> Output {
    let mut program = Command::new(env!("CARGO_BIN_EXE_oversub"));
    program
        .arg("report")
        .arg(dir.join("runs"))
        .args(flags.split_whitespace())
        .env_remove("COLUMNS")
        .current_dir(dir)
        .output()
        .unwrap()
}

/// What a successful report printed, with lines joined up again.
fn summary(dir: &Path) -> String {
    let output = report(dir);
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'), "{text:?}");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn written(dir: &Path) -> BTreeMap<String, Vec<u8>> {
    let out = dir.join("oversub-report");
    let entries = walkdir::WalkDir::new(&out).into_iter().map(|entry| entry.unwrap().into_path());
    let name = |path: &Path| path.strip_prefix(&out).unwrap().to_str().unwrap().replace('\\', "/");
    entries
        .filter(|path| path.is_file())
        .map(|path| (name(&path), fs::read(path).unwrap()))
        .collect()
}

fn summary_json(dir: &Path) -> Value {
    serde_json::from_slice(&written(dir)["summary.json"]).unwrap()
}

fn repository(relative: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn page(dir: &Path) -> String {
    fs::read_to_string(dir.join("oversub-report/index.html")).unwrap()
}

#[test]
fn the_same_runs_give_the_same_files_wherever_they_are() {
    let [one, other] = [(); 2].map(|()| one_run("Test GPU", "policy off"));
    let said = summary(one.path());
    for expected in ["Managed memory as the default: not measured.", "policy off", "index.html"] {
        assert!(said.contains(expected), "{expected} in {said}");
    }
    assert!(page(one.path()).contains("zero-copy → pinned: 64–256"));

    summary(other.path());
    let files = written(one.path());
    assert!(files == written(other.path()));
    let drawn = |extension| files.keys().filter_map(move |name| name.strip_suffix(extension));
    let charts = [
        "architectures",
        "test-gpu/f32-relative",
        "test-gpu/f32-tflops",
        "test-gpu/f32-time",
        "winners",
    ];
    assert!(drawn(".svg").eq(charts) && drawn(".png").eq(charts), "{:?}", files.keys());
    assert!(files.values().all(|bytes| bytes.len() < 400_000));
}

#[test]
fn a_run_that_beat_its_floor_is_said_to_flatter() {
    for (first, is_beaten) in [(0.124, false), (0.122, true)] {
        let dir = tempdir().unwrap();
        let row = format!("streamed,tf32,64,64,64,ok,,{first},0.123,,\n");
        write_run(&dir.path().join("runs/one"), json!({"gpu": "Test GPU"}), "", 1.0, &row);
        summary(dir.path());
        let chart = &written(dir.path())["test-gpu/tf32-time.svg"];
        for text in [page(dir.path()), String::from_utf8_lossy(chart).into_owned()] {
            assert_eq!(text.contains("beat its floor"), is_beaten);
        }
    }
}

#[test]
fn stale_charts_go_but_someone_elses_page_stops_the_report() {
    let dir = one_run("Old", "");
    summary(dir.path());
    write_run(&dir.path().join("runs/one"), json!({"gpu": "New"}), "", 1.0, "");
    summary(dir.path());
    assert!(!dir.path().join("oversub-report/old").exists());

    fs::write(dir.path().join("oversub-report/index.html"), "mine").unwrap();
    let output = report(dir.path());
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("index.html is in the way"));
    assert_eq!(page(dir.path()), "mine");
}

#[test]
fn faults_and_a_slow_card_show_even_when_repeats_hide_them() {
    let dir = tempdir().unwrap();
    let fine = "pool,f32,16,16,16,ok,,2,,,\n";
    let faulty = "pool,f32,16,16,16,wrong-result,C is off,,,,2097152\n";
    for (card, slowdown, row) in [("aa", 1.0, fine), ("bb", 1.0, faulty), ("cc", 1.5, fine)] {
        let machine = json!({"gpu": "Fleet", "card": card});
        write_run(&dir.path().join("runs").join(card), machine, "", slowdown, row);
    }
    for text in [summary(dir.path()), page(dir.path())] {
        assert!(text.contains("pool gave a wrong result in f32 at size 16, run bb: C is off"));
        assert!(text.contains("pool leaked 2 MiB"));
        assert!(
            text.contains("card cc is slower than others of its model")
                && !text.contains("card aa is")
        );
    }
}

#[test]
fn many_faults_leave_the_summary_one_screen_with_the_gravest_and_a_count() {
    let dir = past_capacity();
    let reason = "it went on and on ".repeat(20);
    let rows = ["pool,failed", "evict,timed-out", "spill,failed", "streamed,wrong-result"]
        .map(|case| format!("{},{reason},,,,\n", case.replace(',', ",f32,16,16,16,")));
    write_run(&dir.path().join("runs/faulty"), json!({"gpu": "Test GPU"}), "", 1.0, &rows.concat());
    let text = String::from_utf8(report(dir.path()).stdout).unwrap();
    assert!(text.lines().count() <= 24, "{text}");
    assert!(
        text.contains("streamed gave a wrong result") && text.contains("all 4 faults"),
        "{text}"
    );
}

#[test]
fn hostile_text_stays_text_in_the_terminal_the_charts_and_file_names() {
    let dir = one_run(HOSTILE_GPU, HOSTILE_REASON);
    assert!(summary(dir.path()).contains("<script>hacked()</script>"));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
    let files = written(dir.path());
    assert_eq!(files.len(), 15);
    for (name, bytes) in files {
        let plain = |letter: char| letter.is_ascii_alphanumeric() || "-./".contains(letter);
        assert!(name.chars().all(plain) && !name.contains(".."), "{name}");
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("/home/ada"), "{name}");
        if name.ends_with(".svg") {
            let chart = roxmltree::Document::parse(&text).unwrap();
            assert!(
                !chart
                    .descendants()
                    .any(|node| node.has_tag_name("img") || node.has_tag_name("script"))
            );
            assert!(
                chart
                    .descendants()
                    .any(|node| node.text().is_some_and(|text| text.contains("=../../<img")))
            );
        }
    }
}

#[test]
fn gpus_whose_names_make_the_same_file_name_both_get_charts() {
    let dir = one_run("甲", "");
    write_run(&dir.path().join("runs/two"), json!({"gpu": "乙"}), "", 1.0, "");
    summary(dir.path());
    assert_eq!(written(dir.path()).keys().filter(|name| name.ends_with("time.svg")).count(), 2);
}

#[test]
fn series_that_get_no_chart_on_the_page_stay_in_its_tables_and_can_be_asked_for() {
    let dir = tempdir().unwrap();
    // Series in which nothing ran fill the page without the time that drawing takes.
    let mut rows: String =
        (2..50).map(|k| format!("pool,f32,{k},{},{},skipped,,,,,\n", k + 1, k + 2)).collect();
    rows += "pool,bf16,1,1,2,ok,,0.777,,,\n";
    write_run(&dir.path().join("runs/many"), json!({"gpu": "Many"}), "", 1.0, &rows);
    summary(dir.path());
    assert!(page(dir.path()).contains(">777 ms</td>"));
    let has_chart = || written(dir.path()).keys().any(|name| name.contains("bf16"));
    assert!(!has_chart());
    assert!(report_with(dir.path(), "--all-charts").status.success() && has_chart());
}
