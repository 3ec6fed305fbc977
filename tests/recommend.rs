//! `recommend` on the built-in results, as people ask it: one job, a fleet, and a profiled program.
#![cfg(feature = "cli")]

mod command;

use command::oversub;
use serde_json::{Value, json};
use std::fs;
use std::process::Command;
use tempfile::{TempDir, tempdir};

fn printed(flags: &str) -> String {
    let (code, out, error) = oversub(tempdir().unwrap().path(), &format!("recommend {flags}"));
    assert_eq!(code, 0, "{flags}: {error}");
    out
}

fn answer(flags: &str) -> Value {
    serde_json::from_str(&printed(&format!("{flags} --json"))).unwrap()
}

/// One field of each answer in a table.
fn column(table: &Value, field: &str) -> Value {
    table.as_array().unwrap().iter().map(|answer| answer[field].clone()).collect()
}

fn numbers(table: &Value, field: &str) -> Vec<f64> {
    serde_json::from_value(column(table, field)).unwrap()
}

fn with_jobs(jobs: &str) -> TempDir {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("jobs.csv"), jobs).unwrap();
    dir
}

/// The answers to the rows of a file of jobs.
fn table(flags: &str, jobs: &str) -> Value {
    let command = format!("recommend --jobs jobs.csv --json {flags}");
    let (code, out, error) = oversub(with_jobs(jobs).path(), &command);
    assert_eq!(code, 0, "{error}");
    serde_json::from_str(&out).unwrap()
}

#[test]
fn capacities_are_what_cuda_reports() {
    for (gpus, bytes, fits) in [
        ("rtx-pro-6000-blackwell-server-edition", "93128MiB", json!(true)),
        ("rtx-a4000", "15.01GiB", json!(true)),
        ("a100-80gb-pcie", "78GiB", json!(true)),
        ("a100-pcie-40gb,a100-40gb", "41GB", json!(true)),
        ("gb300,rtx-4090d,h20-3e,v100", "594GB", json!(false)),
        ("gtx-1060,v100,a100,card-9", "5GB", json!(null)),
    ] {
        let answers = table(&format!("--gpu {gpus}"), &format!("workload,bytes\nscan,{bytes}"));
        assert!(answers.as_array().unwrap().iter().all(|it| it["fits"] == fits), "{answers}");
    }
    let first_line = |flags| printed(flags).lines().next().unwrap().to_owned();
    assert!(first_line("--gpu card-9 --shape 64").ends_with("give --free SIZE."));
    assert!(first_line("--gpu v100 --workload scan --bytes 20GB").contains("16 or 32 GB"));
    assert!(answer("--gpu a100 --workload scan --bytes 48GB")["slowdown"].as_f64().unwrap() > 2.0);
    let edge = printed("--gpu a100-40gb --workload scan --bytes 42GB");
    assert!(edge.contains("near capacity") && edge.contains("--free"), "{edge}");
}

#[test]
fn times_rise_across_capacity_and_with_columns() {
    for (flags, rows) in [
        ("--batch 128 --free 4GiB", "bytes\n4GiB\n5GiB"),
        ("--workload update --reuse 2", "bytes\n78GiB\n79GiB"),
        ("--workload scan --reuse 2", "bytes\n79GiB\n141GiB\n160GiB"),
        ("--workload gemv", "bytes,columns\n100GiB,1\n100GiB,8\n100GiB,512"),
    ] {
        let answers = table(&format!("--gpu h100 {flags}"), rows);
        assert!(numbers(&answers, "seconds").is_sorted_by(|a, b| *b >= 0.95 * a), "{answers}");
    }
    let update = table("--gpu rtx-5090 --workload update", "bytes\n3GiB\n4GiB\n16GiB");
    let seconds = numbers(&update, "seconds");
    assert!(seconds.is_sorted() && seconds[2] > 0.009, "{update}");
    let past = answer("--gpu t4,gh200-480gb,rtx-3050-laptop --workload update --bytes 130GiB");
    assert!(numbers(&past, "slowdown").iter().all(|&slowdown| slowdown > 1.0), "{past}");
}

#[test]
fn many_columns_are_offloaded_and_one_is_spilled() {
    let sizes = [79, 80, 81, 82, 84, 86, 90].map(|size| format!("{size}GiB,128\n{size}GiB,512\n"));
    let answers =
        table("--gpu h100 --workload gemv", &format!("bytes,columns\n{}", sizes.concat()));
    assert_eq!(column(&answers, "strategy"), json!(vec!["offload"; 14]));
    let job = "--gpu h100 --bytes 104GB --workload gemv --dtype bf16 --columns 512";
    let [best, spilled] = ["", " --strategies spill"]
        .map(|only| answer(&format!("{job}{only}"))["seconds"].as_f64().unwrap());
    assert!(spilled > 3.0 * best, "{spilled} against {best}");
    assert_eq!(answer("--gpu h100 --bytes 104GB --workload gemv")["strategy"], "spill");
}

#[test]
fn gpus_with_no_runs_borrow_shares_and_never_another_programs_kernel() {
    let gather = answer("--gpu h100,h100-pcie --bytes 104GB --workload gather");
    assert!(numbers(&gather, "seconds").is_sorted(), "{gather}");
    let gemm = answer("--gpu a100-80gb,a10g --shape 16384 --cached --dtype bf16");
    assert_eq!(column(&gemm, "host_memory"), json!(["pinned", "pinned"]));
    let past = table("--gpu a100-40gb,gtx-1060-6gb,gh200 --workload gemm", "bytes\n450GiB");
    assert_eq!(column(&past, "strategy"), json!(vec!["streamed"; 3]));
    assert!(
        numbers(&past, "seconds")
            .iter()
            .zip(numbers(&past, "floor_seconds"))
            .all(|it| *it.0 >= it.1)
    );
    let small = answer("--gpu t4 --shape 512");
    let costs = small["evidence"]["costs"].as_array().unwrap();
    let shown = costs.iter().find(|own| own["strategy"] == small["strategy"]).unwrap();
    assert!(
        (shown["cost_s"].as_f64().unwrap() / small["seconds"].as_f64().unwrap() - 1.0).abs() < 1e-9
    );
}

#[test]
fn what_cannot_run_is_refused_with_its_cause() {
    let dir = tempdir().unwrap();
    for (flags, expected, cause) in [
        (
            "h100 --shape 100000 --dtype bf16 --free 4GiB --strategies cublasxt",
            1,
            "only f32 and f64",
        ),
        ("h100 --shape 100000 --free 4GiB --strategies offload", 1, "cannot divide"),
        ("tesla-k40 --shape 1024 --strategies system", 1, "HMM or ATS"),
        ("h100 --shape 4096 --free 1 --strategies streamed", 1, "1 MiB"),
        ("t4 --shape 4096 --dtype bf16", 1, "this dtype"),
        ("a100-40gb --workload scan --bytes 48GB --strategies managed", 1, "can hang"),
        ("h100 --workload scan --bytes 200GB --host-memory 64GB", 1, "of the host's 59.60 GiB"),
        ("h100 --workload gemv --bytes 16MiB --columns 4096", 2, "give the shape"),
        ("h100 --shape 64 --link 16", 2, "6GB/s"),
        ("h100,,t4 --shape 64", 2, "name is empty"),
    ] {
        let (code, out, error) = oversub(dir.path(), &format!("recommend --gpu {flags}"));
        assert!(code == expected && out.is_empty() && error.contains(cause), "{flags}: {error}");
    }
}

#[test]
fn the_link_and_the_hosts_memory_change_the_answer() {
    let job = "--gpu rtx-4090 --workload scan --bytes 30GB";
    let narrow = answer(&format!("{job} --link 3GB/s"));
    let least = narrow["host_bytes"].as_f64().unwrap() / 3e9;
    assert!((least..1.3 * least).contains(&narrow["seconds"].as_f64().unwrap()), "{narrow}");
    assert!(answer(job)["seconds"].as_f64().unwrap() < least / 4.0);
    let small_host = answer("--gpu h100 --workload gemm --bytes 100GB --host-memory 32GB");
    assert!(small_host["host_bytes"].as_f64().unwrap() < 32e9, "{small_host}");
}

#[test]
fn the_first_line_says_what_to_do_and_the_second_what_it_costs() {
    for (flags, first, second) in [
        ("h100 --bytes 40GiB --workload scan", "Use device: ", "(estimated from "),
        ("h100 --shape 4096 --cached", "Use streamed: ", "(measured on this GPU)"),
        ("h100 --bytes 104GB --workload stencil", "Use ", "times as long as if it fitted"),
        ("h100 --bytes 4000GB --workload scan", "This needs 3.56 TiB of host memory", "It takes"),
        ("h100 --bytes 104GB", "Use ", "It takes 1.0 to "),
        ("jetson-orin-nano-8gb --workload update --bytes 24883200", "Use zero-copy", "rates alone"),
    ] {
        let text = printed(&format!("--gpu {flags}"));
        let lines = Vec::from_iter(text.lines());
        assert!(lines[0].starts_with(first) && lines[1].contains(second), "{text}");
        assert!(lines.len() <= 14, "{text}");
    }
}

#[test]
fn bytes_alone_give_every_workload_and_say_which_the_fields_are_for() {
    let answer = answer("--gpu h100 --bytes 104GB");
    let named = json!(["gemm", "scan", "update", "gather", "gemv", "stencil"]);
    assert_eq!(
        (column(&answer["workloads"], "workload"), &answer["workload"]),
        (named, &json!("gemm"))
    );
    assert!(answer["notes"][0].as_str().unwrap().contains("these fields are for gemm"));
    assert!(numbers(&answer["workloads"], "slowdown")[1] > 5.0);
}

#[test]
fn a_bad_row_is_named_by_its_line_and_the_others_are_answered() {
    let jobs = "Our jobs\n\nName;Workload;Size (GB);Owner\n=small;Scan;1,5;a\nbad;sort;2;b\n;;;\n\
                large;update;60 GiB;c\nnone;scan;;d\n";
    let command = "recommend --gpu a100-40gb,a100-80gb,jetson-orin-nano-8gb --jobs jobs.csv";
    let dir = with_jobs(jobs);
    let (code, out, error) = oversub(dir.path(), &format!("{command} --csv"));
    let named = ["jobs.csv: line 5: ", "jobs.csv: line 8: ", "ignored: \"Owner\""];
    assert!(code == 2 && named.iter().all(|words| error.contains(words)), "{error}");
    let rows = csv::Reader::from_reader(out.as_bytes()).into_records().map(Result::unwrap);
    let rows = Vec::from_iter(rows.map(|row| [0, 4, 6, 7].map(|at| row[at].to_owned()).join(" ")));
    let expected = [
        "'=small 1500000000 true device",
        "'=small 1500000000 true device",
        "'=small 1500000000 true zero-copy",
        "large 64424509440 false spill",
        "large 64424509440 true device",
        "large   ",
    ];
    assert_eq!(rows, expected);
    let text = oversub(dir.path(), command).1;
    assert!(text.contains("cannot run") && text.contains("no other memory to spill to"), "{text}");
    let (code, _, error) = oversub(with_jobs("size\n48").path(), command);
    assert!(code == 2 && error.contains("line 2: size is \"48\", with no unit"), "{error}");
    let error = oversub(with_jobs("size;reuse\n1.5GB;1.000").path(), command).2;
    assert!(error.contains("line 2: reuse is \"1.000\", which may be in thousands"), "{error}");
}

/// A program of 12 GB that takes 1 s on an H100, where managed memory wins only at 1.2 times capacity.
fn profiled() -> TempDir {
    let dir = tempdir().unwrap();
    let machine = json!({"format": 3, "gpu": "NVIDIA H100 80GB HBM3", "source": "measured",
        "link_rates": {"inward": 50e9, "outward": 50e9, "duplex": 75e9}});
    let cases = "workload,program,strategy,bytes,capacity_bytes,status,steady_s,host_bytes\n\
        program,train,spill,12000000000,,ok,1,0\n\
        program,train,spill,12000000000,10000000000,ok,3,1000000000\n\
        program,train,spill,12000000000,6000000000,ok,7,5000000000\n\
        program,train,managed,12000000000,10000000000,ok,2,\n\
        program,train,managed,12000000000,6000000000,timed-out,,\n";
    fs::write(dir.path().join("machine.json"), machine.to_string()).unwrap();
    fs::write(dir.path().join("cases.csv"), cases).unwrap();
    dir
}

#[test]
fn a_profile_is_carried_by_capacity_and_link_and_not_past_its_ratios() {
    let dir = profiled();
    let ask = |flags: &str, fields: &[&str]| -> Value {
        let command = format!("recommend . --program train --json --gpu {flags}");
        let answer: Value = serde_json::from_str(&oversub(dir.path(), &command).1).unwrap();
        fields.iter().map(|&field| answer[field].clone()).collect()
    };
    let fields = ["strategy", "added_seconds", "slowdown", "host_bytes", "estimated"];
    for (flags, expected) in [
        ("h100", json!(["device", 0.0, 1.0, 0, false])),
        ("h100 --free 10GB", json!(["managed", 1.0, 2.0, 12_000_000_000u64, false])),
        ("h100 --free 8GB", json!(["spill", 4.0, 5.0, 3_000_000_000u64, true])),
        ("h100 --free 6GB", json!(["spill", 6.0, 7.0, 5_000_000_000u64, false])),
        ("h100 --free 6GB --link 25GB/s", json!(["spill", 12.0, 13.0, 5_000_000_000u64, true])),
        ("h100 --free 5GB", json!(["spill", null, null, 7_000_000_000u64, true])),
        ("a100-40gb --free 10GB", json!(["spill", 4.0, null, 1_000_000_000, true])),
        (
            "h100 --free 8GB --memory-class limited",
            json!(["zero-copy", null, null, 12_000_000_000u64, true]),
        ),
    ] {
        assert_eq!(ask(flags, &fields), expected, "{flags}");
    }
    let text = oversub(dir.path(), "recommend . --program train --gpu t4,rtx-3070,t400-4gb").1;
    assert!(
        text.contains("added time") && text.contains("goes up to 2.00 times capacity"),
        "{text}"
    );
    let (code, _, error) = oversub(dir.path(), "recommend . --program other --gpu t4");
    assert!(code == 2 && error.contains("profiles of \"train\""), "{error}");
}

#[test]
fn a_profile_has_crossovers_and_feeds_no_workloads_advice() {
    let dir = profiled();
    let found: Value = serde_json::from_str(&oversub(dir.path(), "crossovers . --json").1).unwrap();
    assert_eq!(column(&found, "above"), json!(["managed", "spill"]));
    assert_eq!(column(&found, "to_ratio"), json!([1.2, 2.0]));
    assert!(oversub(dir.path(), "crossovers .").1.contains("program train"));
    let scan =
        oversub(dir.path(), "recommend . --gpu h100 --workload scan --bytes 12GB --free 6GB");
    assert!(scan.1.contains("from this GPU's rates alone"), "{scan:?}");
}

#[test]
fn the_header_answers_as_recommend_does_from_what_cuda_device_prop_gives() {
    // The name, compute capability, the five attributes, and the class that follows from them.
    let gpus = [
        ("NVIDIA H100 80GB HBM3", "9, 0, 1, 1, 0, 0, 0", "full"),
        ("NVIDIA H100 80GB HBM3", "9, 0, 1, 0, 0, 0, 0", "limited"),
        ("NVIDIA GH200 480GB", "9, 0, 1, 1, 1, 1, 0", "hardware-coherent"),
        ("NVIDIA GeForce RTX 4090", "8, 9, 1, 0, 0, 0, 0", "limited"),
        ("NVIDIA A100-SXM4-80GB", "8, 0, 1, 1, 1, 0, 0", "software-coherent"),
        ("Tesla T4", "7, 5, 1, 1, 0, 0, 0", "full"),
        ("Tesla K40m", "3, 5, 1, 0, 0, 0, 0", "limited"),
        ("NVIDIA A10-4Q", "8, 6, 0, 0, 0, 0, 0", "no-managed"),
        ("Orin", "8, 7, 1, 0, 0, 0, 1", "integrated"),
    ];
    let sizes = [3000u64, 1 << 20, 30 << 20, 1 << 30, 3 << 30, 5 << 30, 40 << 30];
    let dir =
        with_jobs(&sizes.iter().fold("bytes,cached\n".to_owned(), |all, size| {
            all + &format!("{size},no\n{size},yes\n")
        }));
    let (mut calls, mut expected) = (String::new(), String::new());
    for (name, properties, class) in gpus {
        let command = format!(
            "recommend --gpu {} --memory-class {class} --free 4GiB --workload gemm --json --jobs \
             jobs.csv --strategies device,pinned,registered,pool,zero-copy,managed,spill",
            name.replace(' ', "-")
        );
        let answers: Vec<Value> = serde_json::from_str(&oversub(dir.path(), &command).1).unwrap();
        for (index, answer) in answers.iter().enumerate() {
            let [kernels, host] =
                ["gpu_memory", "host_memory"].map(|it| answer[it].as_str().unwrap_or(""));
            let (bytes, cached) = (sizes[index / 2], index % 2);
            calls += &format!(
                "{{ struct props p = {{\"{name}\", {properties}}}; show(p, {bytes}u, {cached}); }}\n"
            );
            expected += &format!("{name} {bytes} {cached}: {kernels} {host}\n");
        }
    }
    let program = r#"
        #include "defaults.h"
        #include <stdio.h>
        struct props { const char *name; int major, minor, managedMemory, concurrentManagedAccess,
            pageableMemoryAccess, pageableMemoryAccessUsesHostPageTables, integrated; };
        static void show(struct props p, uint64_t bytes, int cached) {
            oversub_advice a = OVERSUB_ADVISE(p, "f32", bytes, 4ull << 30, cached);
            const char *kernels = a.gpu_memory == OVERSUB_GPU_DEVICE ? "device" : a.gpu_memory == OVERSUB_GPU_SPILL ? "spill" : "mapped";
            const char *host = a.host_memory == OVERSUB_HOST_PINNED ? "pinned" : "pageable";
            printf("%s %llu %d: %s %s\n", p.name, (unsigned long long)bytes, cached, a.can_run ? kernels : "", a.can_run ? host : "");
        }
        static oversub_advice past(const char *gpu, int major, int minor) {
            return oversub_advise(gpu, major, minor, NULL, "f32", 8ull << 30, 4ull << 30, 1);
        }
        int main(void) {
            CALLS
            return oversub_advise("NVIDIA H100 80GB HBM3", 9, 0, NULL, "f32", 20e9, 84e9, 0).gpu_memory != OVERSUB_GPU_DEVICE
                || past("Tesla K40m", 3, 5).gpu_memory == OVERSUB_GPU_SPILL || past("NVIDIA A10-4Q", 8, 6).gpu_memory == OVERSUB_GPU_SPILL
                || past("Orin", 8, 7).can_run || past("Xavier", 7, 2).can_run || !past("New", 13, 0).can_run;
        }"#;
    fs::write(dir.path().join("main.c"), program.replace("CALLS", &calls)).unwrap();
    fs::write(dir.path().join("defaults.h"), oversub(dir.path(), "defaults --format c").1).unwrap();
    let flags = "-std=c99 -Wall -Wextra -Werror -pedantic main.c -o main".split(' ');
    let Ok(built) = Command::new("cc").args(flags).current_dir(&dir).output() else {
        return eprintln!("skipped: there is no cc");
    };
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let ran = Command::new(dir.path().join("main")).output().unwrap();
    let found = String::from_utf8(ran.stdout).unwrap();
    let differing = Vec::from_iter(found.lines().zip(expected.lines()).filter(|(a, b)| a != b));
    assert!(ran.status.success() && found == expected, "{differing:#?}");
}
