mod args;
mod progress;
mod resume;
mod tables;

pub(super) use args::Args;

use super::exit::Exit;
use super::gpus::{self, Selection};
use super::{console, runs};
use crate::capacity::ManagedPolicy;
use crate::case::Status;
use crate::record::{self, Machine, Run, Settings, Writer};
use crate::sweep::{Description, Gate, Sweep, Worker, plan, stop_on_signals};
use anyhow::Context;
use progress::Progress;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

/// A run's folder, open for writing.
struct Opened {
    folder: PathBuf,
    writer: Writer,
    run: Run,
    settings: Settings,
}

pub(super) fn execute(args: Args) -> anyhow::Result<Exit> {
    let mut exit = Exit::Done;
    measure(&args, |run| {
        exit = if exit == Exit::Done { verdict(run) } else { exit };
        console::print(tables::results(run))
    })?;
    Ok(exit)
}

/// Running out of memory or time is a finding. A wrong product or an error is not.
pub(super) fn verdict(run: &Run) -> Exit {
    let is_broken = |row: &&record::Row| matches!(row.status, Status::Failed | Status::WrongResult);
    let Some(row) = run.rows.iter().find(is_broken) else { return Exit::Done };
    let (count, case) = (run.rows.iter().filter(is_broken).count(), row.case);
    console::error(format_args!(
        "{count} of {} cases went wrong, the first being {} at {}: {}",
        run.rows.len(),
        case.strategy,
        case.shape,
        row.reason
    ));
    Exit::Failed
}

/// Measures on each chosen GPU in turn, since runs side by side would share the host's bandwidth.
pub(super) fn measure(
    args: &Args,
    mut finished: impl FnMut(&Run) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    args.validate()?;
    let managed = gpus::managed_limit(args.managed)?;
    let resumable = args.resume.as_deref().map(resume::folders).transpose()?;
    if args.managed.is_some_and(|chosen| chosen > managed.policy()) {
        console::note(format_args!(
            "OVERSUB_MANAGED holds the managed policy at {}",
            managed.policy()
        ));
    }
    stop_on_signals()?;
    for device in args.device.unwrap_or(Selection::One(0)).devices()? {
        let began = Instant::now();
        let mut worker = Worker::start(device)?;
        let gpu = worker.describe()?;
        let mut gate = Gate { device: gpu.device.clone(), managed, host_allowed: args.host_memory };
        if args.dry_run {
            let cases = plan::cases(&args.settings(&gpu, &gate)?, gpu.now.free);
            console::print(tables::plan(&cases, &gpu, &gate))?;
            continue;
        }
        if let Some(obstacle) = &gpu.obstacle {
            anyhow::bail!("{obstacle}");
        }

        let _lock = gpus::lock(&gpu)?;
        let opened = match &resumable {
            Some(folders) => resume::open(folders, args, &gpu)?,
            None => None,
        };
        let Opened { folder, mut writer, mut run, settings } = match opened {
            Some(opened) => opened,
            None => create(args, &gpu, &gate)?,
        };
        gate.managed = gpus::managed_limit(Some(settings.managed))?;
        if settings.managed == ManagedPolicy::Over {
            console::note(
                "managed memory will go past capacity, which can hang the GPU until a reboot",
            );
        }
        if args.limits && run.machine.limits.is_none() {
            run.machine.limits = Some(worker.limits(gate.host(gpu.now), settings.managed)?);
            writer.rewrite_machine(&run.machine).map_err(runs::failure)?;
        }

        let Run { name, machine, rows } = run;
        let (observer, timeout) = (&mut Progress::new(), args.timeout);
        let mut sweep =
            Sweep { device, gate, machine, settings, writer, rows, timeout, began, observer };
        let outcome = sweep.run(worker);
        let run = Run { name, machine: sweep.machine, rows: sweep.rows };
        observer.clear();
        let (kept, folder) = (run.rows.len(), folder.display());
        outcome.with_context(|| {
            format!("stopped with {kept} cases kept; continue with `oversub run --resume {folder}`")
        })?;
        finished(&run)?;
        console::print(format_args!("Results: {folder}"))?;
    }
    Ok(())
}

fn create(args: &Args, gpu: &Description, gate: &Gate) -> anyhow::Result<Opened> {
    let settings = args.settings(gpu, gate)?;
    let machine = Machine {
        workload: args.workload(),
        started: Some(humantime::format_rfc3339_seconds(SystemTime::now()).to_string()),
        settings: Some(settings.clone()),
        ..gpu.machine()
    };
    let parent = args.out.as_ref().or(args.resume.as_ref());
    let parent = parent.map_or(Path::new(runs::DEFAULT_FOLDER), PathBuf::as_path);
    let folder = record::new_run_folder(parent, &machine).map_err(runs::failure)?;
    let writer = Writer::create(&folder, &machine).map_err(runs::failure)?;
    let name = folder.strip_prefix(parent).unwrap_or(&folder).display().to_string();
    Ok(Opened { folder, writer, run: Run { name, machine, rows: Vec::new() }, settings })
}
