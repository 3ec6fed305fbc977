//! `contribute`: managed memory on a volunteer's GPU, measured and packed to be sent in.

mod archive;

use super::exit::{Exit, bad_input};
use super::gpus::{self, Selection};
use super::{console, report, run, runs};
use crate::sweep::{Worker, command};
use clap::Parser;
use oversub_advice::record::{self, Run};
use oversub_model::{CEILING_VARIABLE, ManagedPolicy, Strategy};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Enough for three points past capacity on each curve of a slow card.
const PAGING_BUDGET: Duration = Duration::from_secs(10 * 60);

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Step 1 is the default sweep and the largest allocations, with managed memory only where it fits.
Step 2 takes managed memory past capacity, which can hang the GPU, so it asks first.
The two take about 15 minutes. Nothing is sent anywhere.

Examples:
  oversub contribute
  oversub contribute --device 1 -- --dtype f32,bf16 --budget 6m
  oversub contribute --pack oversub-results/contribution")]
pub(super) struct Args {
    /// Answer yes to step 2 beforehand, for unattended use
    #[arg(long)]
    accept_hang_risk: bool,
    /// The GPU's number
    #[arg(long, value_name = "N", default_value_t = 0)]
    device: usize,
    /// Where the runs and the archive go
    #[arg(long, value_name = "DIR", default_value = runs::DEFAULT_FOLDER)]
    out: PathBuf,
    /// Measure nothing, and pack the runs in this folder, as after a reboot
    #[arg(long, value_name = "DIR", conflicts_with_all = ["accept_hang_risk", "device", "out", "flags"])]
    pack: Option<PathBuf>,
    /// More flags for `oversub run`
    #[arg(last = true)]
    flags: Vec<OsString>,
}

pub(super) fn execute(args: Args) -> anyhow::Result<Exit> {
    if let Some(folder) = &args.pack {
        let archive = archive::pack(folder)?;
        let runs = record::load(std::slice::from_ref(folder))?.runs;
        return conclude(&runs, folder, &archive).map(|()| Exit::Done);
    }
    // A mistyped flag, or a machine with no GPU, leaves no folder behind.
    let mut flags = run::Args::parse_from([&["oversub run".into()], &args.flags[..]].concat());
    let is_placed = flags.device.is_some() || flags.out.is_some() || flags.resume.is_some();
    if is_placed || flags.managed.is_some() || flags.label.is_some() || flags.dry_run {
        let ours = "--managed, --device, --out, --label, --resume and --dry-run";
        return Err(bad_input(format!(
            "{ours} cannot follow `--`; see `oversub contribute --help`"
        )));
    }
    flags.validate()?;
    Selection::One(args.device).devices()?;
    why_not_past_capacity(args.device)?;

    let folder = record::new_folder(&args.out, "contribution")?;
    (flags.device, flags.out) = (Some(Selection::One(args.device)), Some(folder.clone()));
    let (mut within_capacity, mut measured) = (flags.clone(), Vec::new());
    within_capacity.limits = true;
    console::note("step 1 of 2: sizes that fit");
    let mut archive = step(within_capacity, &mut measured)?;
    let mut exit = run::verdict(&measured);
    if exit != Exit::Done {
        console::note("step 2 is left out, since step 1 went wrong; please send that in too");
    } else if let Some(why) = why_not_past_capacity(args.device)? {
        console::note(format_args!("step 2 is left out: {why}"));
    } else if accepts_risk(&args, &folder, &archive) {
        archive = step(past_capacity(flags), &mut measured)?;
        exit = run::verdict(&measured);
    } else {
        console::note("step 2 is left out");
    }
    conclude(&measured, &folder, &archive).map(|()| exit)
}

/// Every paged strategy, beside a few to compare them with.
fn past_capacity(mut flags: run::Args) -> run::Args {
    if flags.strategies.is_empty() {
        let paged = Strategy::ALL.iter().copied().filter(|strategy| strategy.is_paged());
        flags.strategies =
            vec![paged.collect(), vec![Strategy::Device, Strategy::Streamed, Strategy::Spill]];
    }
    flags.budget.get_or_insert(PAGING_BUDGET);
    (flags.managed, flags.limits) = (Some(ManagedPolicy::Over), false);
    flags
}

/// Packs whatever finished, however the run ends.
fn step(args: run::Args, measured: &mut Vec<Run>) -> anyhow::Result<PathBuf> {
    let folder = args.parent().to_owned();
    let outcome = run::measure(args, |_, _| Ok(())).map(|runs| measured.extend(runs));
    let archive = archive::pack(&folder);
    if let (Err(_), Ok(archive)) = (&outcome, &archive) {
        console::note(format_args!(
            "what finished is in {}; `{}` packs it again and shows the verdict",
            archive.display(),
            packing(&folder)
        ));
    }
    outcome.and(archive)
}

fn why_not_past_capacity(device: usize) -> anyhow::Result<Option<String>> {
    let policy = gpus::managed_limit(Some(ManagedPolicy::Over))?.policy();
    let gpu = Worker::start(device)?.describe()?;
    Ok(if let Some(obstacle) = &gpu.obstacle {
        anyhow::bail!("{obstacle}")
    } else if policy != ManagedPolicy::Over {
        Some(format!("{CEILING_VARIABLE} holds the managed policy at {policy}"))
    } else if !gpu.device.memory_class.can_oversubscribe() {
        Some("managed memory cannot exceed this GPU's own".to_owned())
    } else {
        gpu.is_shared().then(|| "another process is using the GPU".to_owned())
    })
}

fn accepts_risk(args: &Args, folder: &Path, archive: &Path) -> bool {
    console::note(format_args!(
        "step 2 of 2: managed memory past capacity. This can hang the GPU so that only a reboot \
         helps, so do not run it on a machine that you cannot restart. Step 1 is safe in {}, and \
         after a reboot `{}` adds what finished.",
        archive.display(),
        packing(folder)
    ));
    args.accept_hang_risk || console::ask("Type yes to go on:").eq_ignore_ascii_case("yes")
}

fn packing(folder: &Path) -> String {
    format!("oversub contribute --pack {}", command::quoted(folder))
}

fn conclude(runs: &[Run], folder: &Path, archive: &Path) -> anyhow::Result<()> {
    report::publish(runs, &folder.join(report::DEFAULT_FOLDER))?;
    console::print(format_args!(
        "\nTo contribute, attach {} to a \"GPU results\" issue in the project's repository. It holds \
         times, hardware models and versions, and no name, path or serial number.",
        archive.display()
    ))
}
