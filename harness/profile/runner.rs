//! One run of the command. Whatever happens to it becomes its sample.

use super::output::{Output, Patterns};
use super::plan::{Plan, Point};
use super::{ballast, child};
use crate::sweep::{self, Gate};
use anyhow::Context;
use oversub_advice::record::text::quoted;
use oversub_advice::record::{ProgramSample, Writer, read_at_most};
use oversub_model::{GpuMemory, Status};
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

/// Why a run gave no time. Any other error also ends the profile.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub(super) struct Fault(pub Status, pub String);

pub(crate) struct Profiler<'a> {
    pub command: &'a [OsString],
    pub patterns: Patterns,
    pub plan: Plan,
    pub writer: Writer,
    pub device: usize,
    pub gate: Gate,
}

impl Profiler<'_> {
    /// Makes the run and stores it. An error ends the profile.
    pub fn measure(&mut self, point: Point, round: u32) -> anyhow::Result<()> {
        let (Point { memory, ratio }, status) = (point, Status::Ok);
        let mut sample = ProgramSample { memory, ratio, round, status, ..Default::default() };
        let outcome = self.run(&mut sample);
        if let Err(error) = &outcome {
            sample.reason = error.to_string();
            sample.status = match (error.downcast_ref(), error.downcast_ref()) {
                (Some(&Fault(status, _)), _) => status,
                (_, Some(sweep::Error::Interrupted)) => Status::Skipped,
                _ => Status::Failed,
            };
        }
        self.plan.samples.push(sample);
        self.save()?;
        outcome.or_else(|error| error.downcast::<Fault>().map(drop))
    }

    pub fn save(&mut self) -> anyhow::Result<()> {
        Ok(self.writer.save_profile(&self.plan.samples, &self.plan.rows())?)
    }

    /// Where a run's `stdout`, `stderr` or `summary` is kept.
    pub fn output_file(&self, point: Point, round: u32, extension: &str) -> PathBuf {
        let point = point.to_string().to_lowercase().replace(' ', "-");
        self.writer.dir.join("output").join(format!("{point}-run-{}.{extension}", round + 1))
    }

    fn run(&mut self, sample: &mut ProgramSample) -> anyhow::Result<()> {
        let (point, round) = (Point::of(sample), sample.round);
        let _ballast = ballast::take(point, &self.plan, &self.gate, self.device)?;
        let files = ["stdout", "stderr", "summary"].map(|it| self.output_file(point, round, it));
        let command = self.exec(point, &files).context("cannot keep the command's output")?;
        let status = child::run(command, self.plan.timeout(), &mut sample.wall_s)?;
        let output =
            Output::read(&files[0], &files[1]).context("cannot read the command's output")?;
        anyhow::ensure!(status.success(), failure(status, &output));
        self.take_usage(sample, &read_summaries(&files[2])?)?;
        Ok(self.take_output(sample, &output)?)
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
        command.args(["exec", "--memory", point.memory.name()]);
        command.args(["--managed", settings.managed.name()]);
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
            return Err(Fault(Status::Failed, NO_USAGE.to_owned()));
        };
        if usage.iter().all(|process| process.uuid != self.gate.device.uuid) {
            let advice = "give --device its number from `oversub probe`";
            let reason = format!(
                "the command used another GPU than number {} ({}): {advice}",
                self.device, largest.name
            );
            return Err(Fault(Status::Failed, reason));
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
            return Err(Fault(Status::Unsupported, reason.to_owned()));
        }
        Ok(())
    }

    fn take_output(&self, sample: &mut ProgramSample, output: &Output) -> Result<(), Fault> {
        let failed = |reason| Fault(Status::Failed, reason);
        sample.time_s = self.patterns.time(output).map_err(failed)?.or(sample.wall_s);
        sample.result = self.patterns.result(output).map_err(failed)?;
        match self.plan.first().map(|first| &first.result) {
            Some(expected) if !self.patterns.agree(expected, &sample.result) => {
                let [found, expected] = [&sample.result, expected].map(|text| quoted(text));
                let reason = format!("its result is {found}, and the first run's was {expected}");
                Err(Fault(Status::WrongResult, reason))
            }
            _ => Ok(()),
        }
    }
}

/// One for each process and GPU.
fn read_summaries(path: &Path) -> anyhow::Result<Vec<Summary>> {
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
    let (kind, cause) = match status.code() {
        Some(127) => (Status::Failed, "the command was not found"),
        Some(126) => (Status::Failed, "the command cannot be run"),
        None if status.signal() == Some(SIGKILL) => {
            (Status::Failed, "it was killed, perhaps for lack of host memory")
        }
        _ if output.says_out_of_memory() => (Status::OutOfMemory, "it ran out of memory"),
        _ => (Status::Failed, "the command failed"),
    };
    Fault(kind, format!("{cause} ({status})"))
}
