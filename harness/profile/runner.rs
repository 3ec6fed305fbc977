//! One run of the command. Whatever happens to it becomes its sample.

use super::ballast;
use super::child::{self, Ending};
use super::output::{Output, Patterns};
use super::plan::{Plan, Point};
use crate::sweep::{self, Gate};
use anyhow::Context;
use oversub_advice::record::text::quoted;
use oversub_advice::record::{ProfileWriter, ProgramSample, read_at_most};
use oversub_model::{GpuMemory, Status, in_nanoseconds};
use oversub_runtime::heap::Summary;
use signal_hook::consts::SIGKILL;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

const LARGEST_SUMMARY: u64 = 64 << 20;
const NO_USAGE: &str = "the command never used the GPU, or only in a container or in a process \
                        that was killed, which `exec` cannot count";

/// Why a run gave no time.
type Fault = (Status, String);

pub(crate) struct Profiler<'a> {
    pub command: &'a [OsString],
    pub patterns: Patterns,
    pub plan: Plan,
    pub writer: ProfileWriter,
    pub device: usize,
    pub gate: Gate,
}

impl Profiler<'_> {
    /// Makes the run and stores it. An error ends the profile.
    pub fn measure(&mut self, point: Point, round: u32) -> anyhow::Result<()> {
        let mut sample = point.sample(round, Status::Ok, String::new());
        let outcome = self.run(&mut sample);
        let fault = match &outcome {
            Ok(fault) => fault.clone().err(),
            Err(error) if matches!(error.downcast_ref(), Some(sweep::Error::Interrupted)) => {
                Some((Status::Skipped, error.to_string()))
            }
            Err(error) => Some((Status::Failed, error.to_string())),
        };
        if let Some((status, reason)) = fault {
            (sample.status, sample.reason) = (status, reason);
        }
        self.plan.samples.push(sample);
        self.save()?;
        outcome.map(drop)
    }

    pub fn save(&mut self) -> anyhow::Result<()> {
        Ok(self.writer.save(&self.plan.samples, &self.plan.rows())?)
    }

    /// Where a run's `stdout`, `stderr` or `summary` is kept.
    pub fn output_file(&self, point: Point, round: u32, extension: &str) -> PathBuf {
        let point = point.to_string().to_lowercase().replace(' ', "-");
        self.writer.dir.join("output").join(format!("{point}-run-{}.{extension}", round + 1))
    }

    fn run(&mut self, sample: &mut ProgramSample) -> anyhow::Result<Result<(), Fault>> {
        let (point, round) = (Point::of(sample), sample.round);
        let _ballast = match ballast::take(point, &self.plan, &self.gate, self.device)? {
            Ok(ballast) => ballast,
            Err(fault) => return Ok(Err(fault)),
        };
        let files = ["stdout", "stderr", "summary"].map(|it| self.output_file(point, round, it));
        let command = self.exec(point, &files).context("cannot keep the command's output")?;
        let (ending, wall) =
            child::run(command, self.plan.timeout()).context("cannot start the command")?;
        sample.wall_s = Some(in_nanoseconds(wall.as_secs_f64()));
        let status = match ending {
            Ending::Exited(status) => status,
            Ending::Interrupted => return Err(sweep::Error::Interrupted.into()),
            Ending::Unkillable => anyhow::bail!(
                "the command will not die, so the GPU is probably hung and may need a reboot"
            ),
            Ending::TimedOut => {
                let reason =
                    format!("it was stopped after {:.1} s; raise --timeout", wall.as_secs_f64());
                return Ok(Err((Status::TimedOut, reason)));
            }
        };
        let output =
            Output::read(&files[0], &files[1]).context("cannot read the command's output")?;
        if !status.success() {
            return Ok(Err(failure(status, &output)));
        }
        let usage = read_summaries(&files[2])?;
        Ok(self.take_usage(sample, &usage).and_then(|()| self.take_output(sample, &output)))
    }

    fn exec(
        &self,
        point: Point,
        [stdout, stderr, summary]: &[PathBuf; 3],
    ) -> std::io::Result<Command> {
        // A command may print its secrets.
        DirBuilder::new().recursive(true).mode(0o700).create(self.writer.dir.join("output"))?;
        fs::write(summary, "")?;
        let settings = &self.plan.settings;
        let mut command = Command::new(std::env::current_exe()?);
        command.args([
            "exec",
            "--memory",
            point.memory.name(),
            "--managed",
            settings.managed.name(),
        ]);
        let capacity = self.plan.capacity(point).filter(|_| point != Point::FIRST);
        for (flag, bytes) in [("--capacity", capacity), ("--host-limit", settings.host_limit)] {
            command.args(bytes.iter().flat_map(|bytes| [flag.to_owned(), bytes.to_string()]));
        }
        command.arg("--summary").arg(std::path::absolute(summary)?).arg("--").args(self.command);
        command.stdin(Stdio::null()).stdout(File::create(stdout)?).stderr(File::create(stderr)?);
        Ok(command)
    }

    fn take_usage(&self, sample: &mut ProgramSample, usage: &[Summary]) -> Result<(), Fault> {
        let largest = usage.iter().max_by_key(|process| process.peak_bytes);
        let Some(largest) = largest.filter(|process| process.peak_bytes > 0) else {
            return Err((Status::Failed, NO_USAGE.to_owned()));
        };
        if usage.iter().all(|process| process.uuid != self.gate.device.uuid) {
            let advice = "give --device its number from `oversub probe`";
            let reason = format!(
                "the command used another GPU than number {} ({}): {advice}",
                self.device, largest.name
            );
            return Err((Status::Failed, reason));
        }
        let is_paged = sample.memory == GpuMemory::Managed;
        let total =
            |field: fn(&Summary) -> u64| usage.iter().map(field).fold(0, u64::saturating_add);
        sample.capacity_bytes = Some(largest.capacity_bytes);
        sample.held_bytes = Some(largest.peak_bytes);
        sample.host_bytes = (!is_paged).then(|| total(|process| process.peak_host_bytes));
        sample.moved_bytes = (!is_paged).then(|| total(|process| process.moved_bytes));
        sample.settled_s = usage.iter().filter_map(|process| process.settled_s).reduce(f64::max);
        sample.processes = Some(usage.len() as u64);
        if !is_paged && usage.iter().any(escaped_its_capacity) {
            let reason = "it held more than its capacity in memory that cannot be spilled, such as \
                          managed memory of its own: try --memory managed";
            return Err((Status::Unsupported, reason.to_owned()));
        }
        Ok(())
    }

    fn take_output(&self, sample: &mut ProgramSample, output: &Output) -> Result<(), Fault> {
        let failed = |reason| (Status::Failed, reason);
        sample.time_s = self.patterns.time(output).map_err(failed)?.or(sample.wall_s);
        sample.result = self.patterns.result(output).map_err(failed)?;
        match self.plan.first().map(|first| &first.result) {
            Some(expected) if !self.patterns.agree(expected, &sample.result) => {
                let [found, expected] = [&sample.result, expected].map(|text| quoted(text));
                let reason = format!("its result is {found}, and the first run's was {expected}");
                Err((Status::WrongResult, reason))
            }
            _ => Ok(()),
        }
    }
}

/// One for each process and GPU.
fn read_summaries(path: &Path) -> anyhow::Result<Vec<Summary>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let bytes = read_at_most(path, LARGEST_SUMMARY)?;
    let lines = serde_json::Deserializer::from_slice(&bytes).into_iter();
    lines.collect::<Result<_, _>>().context("the summary of its memory cannot be read")
}

/// Whether it held clearly more on the GPU than its capacity.
fn escaped_its_capacity(process: &Summary) -> bool {
    const SLACK: f64 = 1.05;
    let on_gpu = process.peak_bytes.saturating_sub(process.peak_host_bytes);
    on_gpu as f64 > SLACK * process.capacity_bytes as f64
}

/// The reason quotes none of the output, which may repeat the command's arguments.
fn failure(status: ExitStatus, output: &Output) -> Fault {
    match status.code() {
        Some(127) => (Status::Failed, "the command was not found (exit status: 127)".to_owned()),
        Some(126) => (Status::Failed, "the command cannot be run (exit status: 126)".to_owned()),
        None if status.signal() == Some(SIGKILL) => {
            (Status::Failed, format!("it was killed, perhaps for lack of host memory ({status})"))
        }
        _ if output.says_out_of_memory() => {
            (Status::OutOfMemory, format!("it ran out of memory ({status})"))
        }
        _ => (Status::Failed, format!("the command failed ({status})")),
    }
}
