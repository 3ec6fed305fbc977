//! `crossovers`, `recommend`, `defaults` and `compare`, through the program.
#![cfg(feature = "cli")]

mod command;

use command::oversub;
use serde_json::{Value, json};
use std::fs;
use std::path::Path;
use std::process::Command;
use tempfile::{TempDir, tempdir};

fn printed(dir: &Path, command: &str) -> String {
    let (code, out, error) = oversub(dir, command);
    assert_eq!(code, 0, "{command}: {error}");
    out
}

fn parsed(dir: &Path, command: &str) -> Value {
    serde_json::from_str(&printed(dir, command)).unwrap()
}

fn fields<const N: usize>(value: &Value, names: [&str; N]) -> Value {
    names.iter().map(|&name| value[name].clone()).collect()
}

/// A run with only the required fields, in which zero-copy leads below n = 100 and pinning is dear.
fn write_run(dir: &Path, gpu: &str, source: &str, slowdown: f64) {
    fs::create_dir_all(dir).unwrap();
    let machine = json!({"format": 1, "gpu": gpu, "source": source});
    fs::write(dir.join("machine.json"), machine.to_string()).unwrap();
    let mut cases = String::from(
        "strategy,dtype,m,n,k,batch,bytes,free_bytes,status,reason,setup_s,first_s,steady_s\n",
    );
    for n in [16u32, 64, 256, 1024] {
        let mapped = f64::from(n) / 100.0;
        for (strategy, setup, first, steady) in [
            ("device", 1.0, 3.0, 0.1),
            ("pinned", 50.0, slowdown, 0.1),
            ("zero-copy", 50.0, mapped, mapped),
        ] {
            let bytes = 12 * n * n;
            cases += &format!(
                "{strategy},f32,{n},{n},{n},1,{bytes},120000000,ok,,{setup},{first},{steady}\n"
            );
        }
    }
    fs::write(dir.join("cases.csv"), cases).unwrap();
}

fn one_run(gpu: &str) -> TempDir {
    let dir = tempdir().unwrap();
    write_run(&dir.path().join("run"), gpu, "measured", 1.0);
    dir
}

/// Someone else's file, which is not part of the project, imported into the folder `runs`.
fn imported(file: &str, gpu: &str) -> Option<TempDir> {
    let outside = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/published");
    if !outside.is_dir() {
        eprintln!("skipped: {} is absent", outside.display());
        return None;
    }
    let dir = tempdir().unwrap();
    fs::copy(outside.join(file), dir.path().join("input")).unwrap();
    printed(dir.path(), &format!("import input --gpu {gpu} --out runs"));
    Some(dir)
}

#[test]
fn crossovers_follow_the_cost_and_keep_reuse_apart() {
    let dir = one_run("Test GPU");
    let listed = |flags: &str| -> Vec<Value> {
        let found = parsed(dir.path(), &format!("crossovers run --json{flags}"));
        let names = ["gpu", "dtype", "kind", "below", "above", "from_n", "to_n"];
        found.as_array().unwrap().iter().map(|found| fields(found, names)).collect()
    };
    let against =
        |above, from, to| json!(["Test GPU", "f32", "speed", "zero-copy", above, from, to]);
    assert_eq!(listed(""), [against("pinned", 64, 256), against("device", 256, 1024)]);
    assert_eq!(listed(" --winners"), [against("pinned", 64, 256)]);
    assert_eq!(listed(" --reuse 1000 --cached"), [] as [Value; 0]);

    let repaid = parsed(dir.path(), "crossovers run --repay --json");
    let names = ["unit", "n", "below", "above", "uses"];
    assert_eq!(fields(&repaid[0], names), json!(["gemms", 16, "zero-copy", "pinned", 15]));
    assert_eq!(fields(&repaid[2], names), json!(["refills", 16, "device", "pinned", 25]));
    assert!(printed(dir.path(), "crossovers run").contains("64 and 256"));
}

#[test]
fn recommend_gives_the_librarys_answer() {
    let dir = one_run("Test GPU");
    let answer = parsed(dir.path(), "recommend run --gpu test --shape 40 --cached --json");
    assert_eq!(
        fields(&answer, ["strategy", "basis", "tied"]),
        json!(["zero-copy", "interpolated", []])
    );
    assert!(answer["not_measured"].as_array().unwrap().contains(&json!("managed")));
    let query = oversub::Query::new("test", oversub::Shape::square(40)).cached(true);
    let results = oversub::Results::load(dir.path()).unwrap();
    let library = serde_json::to_string(&results.recommend(&query).unwrap()).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&library).unwrap(), answer);
    let text = printed(dir.path(), "recommend run --gpu test --shape 64");
    assert!(text.starts_with("Use device: "), "{text}");
}

#[test]
fn bad_questions_get_their_cause_and_exit_code() {
    let dir = one_run("H100 PCIe");
    write_run(&dir.path().join("other"), "H100 NVL", "measured", 1.0);
    assert!(printed(dir.path(), "recommend . --gpu h100-nvl --shape 64").contains("measured"));
    for (command, expected, cause) in [
        ("recommend . --gpu h100 --shape 64", 2, "H100 NVL; H100 PCIe"),
        ("recommend . --gpu t4 --shape 64 --reuse 0", 2, "reuse must be at least 1"),
        ("recommend . --gpu jetson --shape 9000 --free 1MiB", 1, "integrated"),
        ("recommend . --gpu t4 --workload scan --shape 64", 2, "give --bytes"),
        ("recommend . --gpu t4 --workload scan --bytes 0", 2, "above zero"),
        ("recommend . --gpu t4 --workload scan --bytes 1GB --batch 2", 2, "only gemm"),
        ("recommend . --gpu t4 --workload scan --bytes 1GB --columns 2", 2, "gemv"),
        ("recommend . --gpu t4 --workload check-blas --bytes 1GB", 2, "only for the workloads"),
        ("defaults . --kinds --strategies streamed", 2, "an allocator can give"),
        ("compare run run --threshold nan", 2, "from 0 to 1000"),
    ] {
        let (code, out, error) = oversub(dir.path(), command);
        assert!(code == expected && out.is_empty() && error.contains(cause), "{command}: {error}");
    }
    let error = oversub::Results::load(tempdir().unwrap()).unwrap_err().to_string();
    assert!(error.starts_with("no runs found"), "{error}");
}

#[test]
fn compare_fails_only_on_a_change_for_the_worse() {
    let dir = one_run("T4");
    write_run(&dir.path().join("slow"), "T4", "measured", 1.5);
    write_run(&dir.path().join("theirs"), "T4", "published", 1.0);
    assert_eq!(printed(dir.path(), "compare run run"), "12 same\n");
    assert!(oversub(dir.path(), "compare run slow").2.contains("one run a side"));
    assert!(printed(dir.path(), "compare slow run").ends_with("4 faster, 8 same\n"));
    let (code, out, _) = oversub(dir.path(), "compare run slow --json");
    let first = &serde_json::from_str::<Value>(&out).unwrap()[0];
    assert_eq!(
        (code, fields(first, ["change", "strategy", "ratio"])),
        (1, json!(["slower", "pinned", 1.5]))
    );
    let (code, _, error) = oversub(dir.path(), "compare run theirs");
    assert!(code == 2 && error.contains("cannot be compared"), "{error}");
}

#[test]
fn compare_takes_a_mixed_fleet_model_by_model_and_says_first_what_changed() {
    let dir = tempdir().unwrap();
    for (side, gpu, driver, slowdown) in [
        ("old", "T4", "570", 1.0),
        ("old", "L4", "570", 1.0),
        ("new", "T4", "580", 1.2),
        ("new", "L4", "570", 1.0),
    ] {
        let run = dir.path().join(side).join(gpu);
        write_run(&run, gpu, "measured", slowdown);
        let machine = json!({"format": 1, "gpu": gpu, "source": "measured", "environment": {"driver": driver}});
        fs::write(run.join("machine.json"), machine.to_string()).unwrap();
    }
    let (code, out, _) = oversub(dir.path(), "compare old new");
    assert!(code == 1 && out.starts_with("L4\n\n12 same\n\nT4\ndriver: 570 -> 580\n"), "{out}");
    assert!(out.ends_with("4 slower, 8 same\n"), "{out}");
    let (code, _, error) = oversub(dir.path(), "compare old new/L4");
    assert!(code == 0 && error.contains("only the old side has runs of T4"), "{error}");
}

#[test]
fn kinds_cover_every_byte_and_change_exactly_at_capacity() {
    let dir = one_run("Test GPU");
    let kinds = |flags: &str| -> Vec<Value> {
        let table = parsed(dir.path(), &format!("defaults run --kinds{flags}"));
        let ranges = table["gpus"][0]["ranges"].as_array().unwrap().iter();
        let ranges = Vec::from_iter(ranges.filter(|range| range["cached"] == true));
        for pair in ranges.windows(2) {
            assert_eq!(pair[1]["from_bytes"], pair[0]["to_bytes"].as_u64().unwrap() + 1);
        }
        let names = ["from_bytes", "gpu_memory", "host_memory"];
        let mut found = Vec::from_iter(ranges.iter().map(|range| fields(range, names)));
        found.dedup_by(|a, b| (&a[1], &a[2]) == (&b[1], &b[2]));
        found
    };
    let (copied, past) = (12 * 103 * 103, 120_000_001);
    assert_eq!(
        json!(kinds("")),
        json!([[0, "mapped", "pinned"], [copied, "device", "pinned"], [past, "spill", "pinned"]])
    );
    assert_eq!(
        json!(kinds(" --strategies device,streamed,spill")),
        json!([[0, "device", "pageable"], [past, "spill", "pinned"]])
    );
}

const HOSTILE: &str = "=1+1 */ \"x\" ??/ \\ | <b> @ROWS@ é1 %s";

#[test]
fn a_hostile_name_stays_text_in_csv_and_markdown() {
    let dir = one_run(HOSTILE);
    let text = printed(dir.path(), "defaults run --format csv");
    let rows: Vec<_> =
        csv::Reader::from_reader(text.as_bytes()).into_records().map(Result::unwrap).collect();
    let table = parsed(dir.path(), "defaults run --format json");
    assert_eq!(rows.len(), table["gpus"][0]["ranges"].as_array().unwrap().len());
    assert!(rows.iter().all(|row| row[1].ends_with(HOSTILE) && !row[1].starts_with('=')));
    let markdown = printed(dir.path(), "defaults run --format markdown");
    assert!(markdown.lines().all(|line| line.matches('|').count() == 7) && !markdown.contains('<'));
    assert!(
        markdown.contains("| `zero-copy` 16–102, `pinned` 103–1024 | `device` 16–1024 |"),
        "{markdown}"
    );
}

#[test]
fn the_c_header_compiles_as_c_and_cpp_and_looks_sizes_up() {
    let dir = one_run("Tesla T4");
    fs::write(dir.path().join("no-setup.csv"), "strategy,n,ms\npinned,32,1\ndevice,32,2\n")
        .unwrap();
    printed(
        dir.path(),
        "import no-setup.csv --workload gemm --gpu Z9 --memory-class full --out imported",
    );
    write_run(&dir.path().join("hostile"), &format!("{HOSTILE}\n#error"), "published", 1.0);
    fs::write(dir.path().join("defaults.h"), printed(dir.path(), "defaults . --format c")).unwrap();
    let program = r#"
        #include "defaults.h"
        #include <stdio.h>
        static void show(const char *gpu, uint64_t n, int cached) {
            const oversub_default *row = oversub_lookup(gpu, cached ? NULL : "full", "f32", n, cached);
            if (row) printf("%s %s\n", row->strategy_name, row->basis); else puts("none");
        }
        static void advise(const char *gpu, int major, int minor, const char *class_, uint64_t bytes, uint64_t free_) {
            oversub_advice a = oversub_advise(gpu, major, minor, class_, NULL, bytes, free_, 1);
            const char *kind = a.gpu_memory == OVERSUB_GPU_DEVICE ? "device" : a.gpu_memory == OVERSUB_GPU_SPILL ? "spill" : "mapped";
            printf("%s %s %s %d%d\n", kind, a.basis, a.managed_default, a.oversubscribed, a.can_run);
        }
        int main(void) {
            advise("Tesla T4", 0, 0, NULL, 12288, 0); advise("RTX 2080", 7, 5, NULL, 12288, 0);
            advise("V100", 7, 0, NULL, 12288, 0); advise("Tesla T4", 7, 5, NULL, 120000001, 0);
            advise("A10-4Q", 8, 6, "no-managed", 9, 8); advise("GB10", 12, 1, "integrated", 9, 8);
            advise("NVIDIA GeForce RTX 4090", 0, 0, NULL, 30000000000u, 0);
            advise(NULL, 0, 0, NULL, UINT64_MAX, 0);
            show("NVIDIA T4", 32, 1); show("t4", 512, 7); show("Tesla T4", 32, 0);
            show("Tesla T4", UINT64_MAX, 0); show("Tesla T40", 32, 1); show("T", 32, 1);
            show("Z9", 32, 1); show("Z9", 32, 0);
            return puts(oversub_defaults[0].gpu) < 0;
        }"#;
    fs::write(dir.path().join("main.c"), program).unwrap();
    let expected = format!(
        "mapped interpolated not-measured 01\nmapped similar-gpu not-measured 01\n\
         mapped rule not-measured 01\nspill rule not-measured 11\nmapped rule no 11\n\
         mapped rule not-measured 10\nspill rule not-measured 11\ndevice rule not-measured 01\n\
         zero-copy interpolated\npinned interpolated\ndevice interpolated\nstreamed rule\n\
         none\nnone\npinned published\nnone\n{HOSTILE} #error\n"
    );
    for (compiler, flags) in [("cc", "-xc -std=c99"), ("c++", "-xc++ -std=c++11")] {
        let flags = format!("{flags} -Wall -Wextra -Werror -pedantic main.c -o main");
        let Ok(built) = Command::new(compiler).args(flags.split(' ')).current_dir(&dir).output()
        else {
            eprintln!("skipped: there is no {compiler}");
            continue;
        };
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        let ran = Command::new(dir.path().join("main")).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&ran.stdout), expected);
    }
}

#[test]
fn on_a_t4_zero_copy_beats_pinned_at_32_and_loses_at_256() {
    let Some(dir) = imported("ship/t4-1.txt", "T4") else { return };
    for (n, winner, loser) in [(32, "zero-copy", "pinned"), (256, "pinned", "zero-copy")] {
        let command =
            format!("recommend runs --gpu t4 --shape {n} --strategies pinned,zero-copy --json");
        let answer = parsed(dir.path(), &command);
        assert_eq!(
            fields(&answer, ["strategy", "runner_up", "basis"]),
            json!([winner, loser, "published"])
        );
    }
}

#[test]
fn managed_memory_is_recommended_at_no_size_on_the_gpus_that_ran_nvidias_sample() {
    let published = Path::new(env!("CARGO_MANIFEST_DIR")).join("results/published");
    let table = parsed(&published, "defaults .");
    let mut gpus = table["gpus"].as_array().unwrap().clone();
    let sampled = ["NVIDIA A10G", "NVIDIA L4", "GeForce RTX 5070 Ti", "Tesla T4"];
    gpus.retain(|gpu| sampled.iter().any(|name| gpu["gpu"] == *name));
    assert_eq!(gpus.len(), 4);
    for gpu in gpus {
        assert_eq!(gpu["managed_default"], "no");
        for range in gpu["ranges"].as_array().unwrap() {
            assert!(!range["strategy"].as_str().unwrap().starts_with("managed"), "{range}");
            let covered = range["to_n"].as_u64().is_some_and(|n| (32..=2048).contains(&n));
            assert_eq!(range["basis"], if covered { "published" } else { "rule" }, "{range}");
        }
    }
}

#[test]
fn a_gh200_runs_out_of_device_memory_where_managed_memory_ran_alone() {
    let Some(dir) = imported("test-only/gh200-dgemm.csv", "GH200") else { return };
    let found = parsed(dir.path(), "crossovers runs --json");
    let names = ["kind", "below", "above", "from_n", "to_n", "changes_winner"];
    assert_eq!(
        fields(&found[0], names),
        json!(["capacity", "device", "managed", 55000, 65000, false])
    );
    assert_eq!(found.as_array().unwrap().len(), 1);
    for (n, strategy) in [(20000, "device"), (65000, "spill")] {
        let answer = parsed(
            dir.path(),
            &format!("recommend runs --gpu gh200 --dtype f64 --shape {n} --json"),
        );
        assert_eq!(answer["strategy"], strategy);
    }
}
