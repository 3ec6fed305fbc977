//! `profile`'s flags, and the settings that they make or must agree with.

use crate::cli::gpus::some_bytes;
use crate::cli::run::resume::same_policy;
use crate::cli::run::values::{List, duration, list, ratio};
use crate::sweep::command::quoted;
use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use oversub_advice::record::ProfileSettings;
use oversub_advice::record::text::one_line;
use oversub_model::named::ParseError;
use oversub_model::{GpuMemory, ManagedPolicy};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

const DEFAULT_RATIOS: [f64; 4] = [1.1, 1.25, 1.5, 2.0];
const DEFAULT_RUNS: u32 = 3;
const MOST_RUNS: u32 = 100;
const MOST_RATIOS: usize = 32;
const LONGEST_NAME: usize = 200;

const EXAMPLES: &str = r"The command's arguments are not stored. Its output is kept in the run's output/ folder.

Examples:
  oversub profile -- ./solver mesh.h5
  oversub profile --name train --time-from 'step took (\S+) s' -- python train.py
  oversub profile --ratios 1.5 --memory spill,managed --managed over -- ./solver
  oversub profile --resume DIR -- ./solver mesh.h5";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(in crate::cli) struct Args {
    /// The name to store [default: the program's file name]
    #[arg(long, value_parser = name)]
    name: Option<String>,
    /// The peak as multiples of the capacity [default: 1.1,1.25,1.5,2]
    #[arg(long, value_name = "A,B", value_parser = list(ratio))]
    ratios: Vec<List<f64>>,
    /// Kinds of memory: spill, mapped, managed or device [default: spill]
    #[arg(long, value_name = "A,B", value_parser = list(memory))]
    memory: Vec<List<GpuMemory>>,
    /// How many times to run the command at each capacity [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_RUNS)))]
    runs: Option<u32>,
    /// Take the time from the last match in the output, so that start-up is left out. Its first
    /// group is the number, in seconds unless ms or us follows
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    time_from: Option<String>,
    /// Take a result from the output in the same way. Every run must give the first one's
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    result_from: Option<String>,
    /// The share by which numeric results may differ, such as 1e-4 [default: none]
    #[arg(long, value_name = "SHARE", value_parser = tolerance, requires = "result_from")]
    tolerance: Option<f64>,
    /// End a run after this long [default: 100 times the first run, and at least a minute]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
    /// The managed policy: off, fit or over, which can hang a GPU until a reboot [default: fit]
    #[arg(long, value_name = "POLICY")]
    pub(super) managed: Option<ManagedPolicy>,
    /// The most host memory to use for GPU data, as for `exec`
    #[arg(long, value_name = "SIZE", value_parser = some_bytes)]
    host_limit: Option<u64>,
    /// The GPU that the command uses, by its number in `oversub probe` [default: 0]
    #[arg(long, value_name = "N")]
    pub(super) device: Option<usize>,
    /// Where the run's folder is made
    #[arg(long, value_name = "DIR", default_value = crate::cli::runs::DEFAULT_FOLDER)]
    pub(super) out: PathBuf,
    /// Continue a profile. Give the same command again
    #[arg(long, value_name = "DIR")]
    pub(super) resume: Option<PathBuf>,
    /// Say what would be run, and run nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub(super) command: Vec<OsString>,
}

/// A kind of memory that `exec` gives.
fn memory(text: &str) -> Result<GpuMemory, ParseError> {
    let refuse =
        || ParseError::new(text, "a kind of memory", "use spill, mapped, managed or device");
    text.parse().ok().filter(|&memory| memory != GpuMemory::System).ok_or_else(refuse)
}

fn name(text: &str) -> Result<String, String> {
    let name = one_line(text);
    let is_usable = (1..=LONGEST_NAME).contains(&name.chars().count());
    is_usable.then_some(name).ok_or(format!("a name has 1 to {LONGEST_NAME} characters"))
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    let share = text.trim().parse().ok().filter(|share| (0.0..1.0).contains(share));
    share.ok_or("give a number from 0 to under 1")
}

impl Args {
    /// What was typed, and for the rest what a resumed profile began with, or else the defaults.
    /// `managed` is the policy in force.
    pub(super) fn settings(
        &self,
        managed: ManagedPolicy,
        stored: Option<&ProfileSettings>,
    ) -> anyhow::Result<ProfileSettings> {
        let ratios = self.ratios.concat().into_iter().sorted_by(f64::total_cmp).dedup().collect();
        let memories = self.memory.concat().into_iter().unique().collect();
        let usual_ratios = stored.map_or(DEFAULT_RATIOS.to_vec(), |it| it.ratios.clone());
        let usual_memories = stored.map_or(vec![GpuMemory::Spill], |it| it.memories.clone());
        let now = ProfileSettings {
            program: self.program()?,
            memories: if self.memory.is_empty() { usual_memories } else { memories },
            ratios: if self.ratios.is_empty() { usual_ratios } else { ratios },
            runs: self.runs.unwrap_or(stored.map_or(DEFAULT_RUNS, |it| it.runs)),
            managed,
            host_limit: self.host_limit.or_else(|| stored?.host_limit),
            timeout_s: self.timeout.map(|time| time.as_secs_f64()).or_else(|| stored?.timeout_s),
            time_from: self.time_from.clone().or_else(|| stored?.time_from.clone()),
            result_from: self.result_from.clone().or_else(|| stored?.result_from.clone()),
            tolerance: self.tolerance.or_else(|| stored?.tolerance),
        };
        let is_in_range = now.ratios.len() <= MOST_RATIOS && now.runs <= MOST_RUNS;
        ensure!(
            is_in_range,
            "a profile has at most {MOST_RATIOS} ratios and {MOST_RUNS} runs of each"
        );
        let Some(stored) = stored else { return Ok(now) };
        let advice = "give the same command, and --name if it had one";
        ensure!(now.program == stored.program, "it is of {:?}: {advice}", stored.program);
        same_policy(self.managed, stored.managed)?;
        // Only `--runs` and `--timeout` may change, since they alter no figure.
        let differences = [
            ("--memory", now.memories != stored.memories),
            ("--ratios", now.ratios != stored.ratios),
            ("--host-limit", now.host_limit != stored.host_limit),
            ("--time-from", now.time_from != stored.time_from),
            ("--result-from", now.result_from != stored.result_from),
            ("--tolerance", now.tolerance != stored.tolerance),
        ];
        match differences.into_iter().find(|(_, differs)| *differs) {
            Some((flag, _)) => bail!("it began with another {flag}; leave it out to keep that"),
            None => Ok(now),
        }
    }

    fn program(&self) -> anyhow::Result<String> {
        let path = Path::new(&self.command[0]);
        // A whole command line in quotes, or NAME=VALUE before it, would be stored as the name.
        ensure!(
            path.is_file() || !path.to_string_lossy().contains([' ', '=']),
            "the command is not a file. No shell reads it, so give each argument apart, and set \
             variables before `oversub`"
        );
        let file_name = name(&path.file_name().unwrap_or_default().to_string_lossy());
        self.name.clone().or(file_name.ok()).context("the command has no file name")
    }

    /// The flags that continuing needs, since the run's files do not or must not supply them.
    pub(super) fn flags_to_resume(&self, managed: ManagedPolicy) -> String {
        let flags = [
            self.name.as_ref().map(|name| format!(" --name {}", quoted(Path::new(name)))),
            self.device.map(|device| format!(" --device {device}")),
            (managed == ManagedPolicy::Over).then(|| " --managed over".to_owned()),
        ];
        flags.into_iter().flatten().collect()
    }
}
