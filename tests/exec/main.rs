//! `oversub exec`, with C programs on the fake driver.
#![cfg(feature = "cli")]

mod failures;
mod managed;
mod memory;
mod overlap;
mod process;
mod products;
mod traps;

use fake_cuda::{Device, Rig};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Mutex;
use std::{env, fs};

const MIB: u64 = 1 << 20;
const OUT_OF_MEMORY: i32 = 2;
const OVERSUB: &str = env!("CARGO_BIN_EXE_oversub");

/// GPUs with 16 MiB free.
fn rig(device: Device) -> Rig {
    Rig::new(device).memory(16 * MIB)
}

fn hopper() -> Rig {
    rig(Device::Hopper)
}

/// Compiles a file of `programs/`, once. `managed` loads the driver itself, and the rest link it.
fn program(name: &str) -> PathBuf {
    static COMPILED: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let compile = || {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/exec/programs").join(name);
        let (built, rig) = (Path::new(env!("CARGO_TARGET_TMPDIR")).join(name), hopper());
        let mut cc = Command::new("cc");
        cc.args(["-O1", "-Wall", "-Werror", "-o"]).arg(&built).arg(source.with_extension("c"));
        if name != "managed" {
            cc.arg("-L").arg(rig.libraries()).arg("-l:libcuda.so.1");
        }
        assert!(cc.args(["-pthread", "-ldl"]).status().expect("cc is installed").success());
        built
    };
    COMPILED.lock().unwrap().entry(name.into()).or_insert_with(compile).clone()
}

fn command(rig: &Rig, program: impl AsRef<Path>) -> Command {
    let mut command = rig.command(program.as_ref());
    command.env_remove("OVERSUB_MANAGED");
    command
}

/// `oversub exec OPTIONS --`, for the command to be added to.
fn exec(rig: &Rig, options: &str) -> Command {
    let mut command = command(rig, OVERSUB);
    command.arg("exec").args(options.split_whitespace()).arg("--");
    command
}

/// The program that `line` names, and its arguments.
fn words(line: &str) -> Vec<PathBuf> {
    let mut words = line.split_whitespace();
    [program(words.next().unwrap())].into_iter().chain(words.map(PathBuf::from)).collect()
}

fn alone(rig: &Rig, line: &str) -> Ran {
    let words = words(line);
    Ran::of(command(rig, &words[0]).args(&words[1..]))
}

/// Runs a program under `exec`, which must break none of the driver's rules.
fn under(rig: &Rig, options: &str, line: &str) -> Ran {
    checked(rig, exec(rig, options).args(words(line)))
}

/// As `under`, with pieces changing sides as often as they can.
fn shuffled(rig: &Rig, options: &str, line: &str) -> Ran {
    checked(rig, exec(rig, options).env("OVERSUB_EXEC_SHUFFLE", "1").args(words(line)))
}

fn checked(rig: &Rig, command: &mut Command) -> Ran {
    let ran = Ran::of(command);
    assert_eq!(rig.violations(), [""; 0], "{ran:#?}");
    ran
}

/// Memory that the driver still held when a process ended.
fn leaked_memory(rig: &Rig) -> Vec<String> {
    let is_memory = |leak: &String| leak.contains("memory") || leak.contains("cuMemCreate");
    rig.leaks().into_iter().filter(is_memory).collect()
}

#[derive(Debug)]
struct Ran {
    command: String,
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self { command: format!("{command:?}"), code: status.code(), stdout, stderr }
    }

    #[track_caller]
    fn gave(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}{}", self.command, self.stdout, self.stderr);
        self
    }

    #[track_caller]
    fn silently(self) -> Self {
        assert_eq!(self.stderr, "", "{}", self.command);
        self
    }

    /// With the warning, the line at exit, and nothing else.
    #[track_caller]
    fn warned_once(self) -> Self {
        let ours = self.stderr.lines().filter(|line| line.starts_with("oversub: ")).count();
        let counts = [self.stderr.lines().count(), ours, self.stderr.matches("warning").count()];
        assert_eq!(counts, [2, 2, 1], "{self:#?}");
        self
    }

    /// From a line of its output such as `held 24`.
    #[track_caller]
    fn number(&self, name: &str) -> u64 {
        let number =
            self.stdout.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
        number.unwrap_or_else(|| panic!("no {name} in {self:#?}"))
    }
}

/// A file for `--summary`.
struct Summary(tempfile::TempDir);

impl Summary {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn option(&self) -> String {
        format!("--summary {}", self.0.path().join("summary").display())
    }

    /// One field of every line.
    fn all(&self, field: &str) -> Vec<u64> {
        let text = fs::read_to_string(self.0.path().join("summary")).unwrap();
        let read = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()[field].as_u64();
        text.lines()
            .map(|line| read(line).unwrap_or_else(|| panic!("no {field} in {line}")))
            .collect()
    }
}
