//! `oversub import`, as a user runs it.

use assert_cmd::cargo::cargo_bin_cmd;
use serde_json::{Value, json};
use std::fs;
use std::path::Path;
use std::process::Output;

fn import(fixture: &str, out: &Path, flags: &[&str]) -> Output {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/import").join(fixture);
    cargo_bin_cmd!("oversub")
        .arg("import")
        .arg(file)
        .arg("--out")
        .arg(out)
        .args(flags)
        .output()
        .unwrap()
}

fn printed_folder(output: &Output) -> &Path {
    assert!(output.status.success(), "{output:?}");
    Path::new(str::from_utf8(&output.stdout).unwrap().trim_end())
}

#[test]
fn a_credited_post_becomes_a_published_run_inside_the_folder() {
    let out = tempfile::tempdir().unwrap();
    let flags = ["--gpu", "../../=T4", "--credit", "a forum", "--memory-class", "full"];
    let output = import("unified.txt", out.path(), &flags);
    let run = printed_folder(&output);
    assert_eq!(run, out.path().join("t4/unified"));
    let machine: Value =
        serde_json::from_slice(&fs::read(run.join("machine.json")).unwrap()).unwrap();
    let fields = ["gpu", "source", "credit", "memory_class"].map(|field| &machine[field]);
    assert_eq!(json!(fields), json!(["../../=T4", "published", "a forum", "full"]));
    assert!(run.join("unmapped.csv").is_file());
    assert!(String::from_utf8_lossy(&output.stderr).contains("unmapped.csv"));
}

#[test]
fn importing_again_neither_overwrites_nor_doubles() {
    let out = tempfile::tempdir().unwrap();
    let first = import("plain.csv", out.path(), &["--gpu", "T4"]);
    let again = import("plain.csv", out.path(), &["--gpu", "T4"]);
    let credited = import("plain.csv", out.path(), &["--gpu", "T4", "--credit", "a forum"]);
    assert_eq!(printed_folder(&again), printed_folder(&first));
    assert_eq!(printed_folder(&credited), out.path().join("t4/plain-2"));
    let read = |file| fs::read_to_string(printed_folder(&first).join(file)).unwrap();
    assert!(read("machine.json").contains("\"imported\""));
    assert_eq!(read("samples.csv").lines().count(), 1 + 7);
}

#[test]
fn bad_input_exits_2_and_writes_nothing() {
    let parent = tempfile::tempdir().unwrap();
    let out = parent.path().join("out");
    for (fixture, flags, cause) in [
        ("plain.csv", &[][..], "--gpu NAME"),
        ("plain.csv", &["--gpu", " "], "empty"),
        ("absent.csv", &["--gpu", "T4"], "absent.csv: cannot read"),
        (".", &["--gpu", "T4"], "cannot read"),
    ] {
        let output = import(fixture, &out, flags);
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
        assert!(!out.exists());
    }
}
