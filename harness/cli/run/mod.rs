mod args;
pub(super) mod resume;
mod tables;
pub(super) mod values;

pub(super) use args::Args;

use super::console;
use super::exit::{Exit, bad_input};
use super::gpus::{self, Selection};
use super::progress::Progress;
use crate::clock::Uptime;
use crate::sweep::{self, Description, Gate, Interruptible, Sweep, Workers, plan};
use itertools::Itertools;
use oversub_advice::record::{self, Machine, Run, Settings, Writer};
use oversub_model::{ManagedLimit, Status, Workload};
use resume::Earlier;
use std::path::Path;

const BALLAST_UNDER_WINDOWS: &str = "under WSL the ballast may be paged out to the host, so a case \
    past capacity may find more device memory than its row says";

/// A run that is open for writing.
struct Opened {
    writer: Writer,
    run: Run,
    settings: Settings,
}

pub(super) fn execute(args: Args) -> anyhow::Result<Exit> {
    let show = |run: &Run, folder: &Path| {
        console::print(format_args!("{}\n{}", tables::results(run), footer(run, folder)))
    };
    Ok(verdict(&measure(args, show)?))
}

/// What a run left out, and where it is.
pub(super) fn footer(run: &Run, folder: &Path) -> String {
    let lines = sweep::unmeasured(run, Some(folder)).into_iter();
    lines.chain([format!("Results: {}", folder.display())]).join("\n")
}

/// Running out of memory or time is a finding. A wrong product or an error is not.
pub(super) fn verdict(runs: &[Run]) -> Exit {
    let rows = || runs.iter().flat_map(|run| &run.rows);
    let broken = || rows().filter(|row| matches!(row.status, Status::Failed | Status::WrongResult));
    let Some(row) = broken().next() else { return Exit::Done };
    let (count, case) = (broken().count(), row.case);
    console::error(format_args!(
        "{count} of {} cases went wrong, the first being {} at {} {}: {}",
        rows().count(),
        case.strategy,
        case.workload,
        case.size(),
        row.reason
    ));
    Exit::Failed
}

/// Measures on each chosen GPU in turn, since runs side by side would share the host's bandwidth.
pub(super) fn measure(
    mut args: Args,
    show: impl Fn(&Run, &Path) -> anyhow::Result<()>,
) -> anyhow::Result<Vec<Run>> {
    args.validate()?;
    let managed = gpus::managed_limit(args.managed)?;
    let earlier = args.resume.clone().map(|dir| Earlier::find(&dir, &mut args)).transpose()?;
    if earlier.is_none() {
        args.seed.get_or_insert(fastrand::u32(..).into());
    }
    gpus::note_policy(args.managed, managed);
    let _interruptible = Interruptible::begin()?;
    let devices = args.device.unwrap_or(Selection::One(0)).devices()?;
    let (mut runs, mut exits) = (Vec::new(), Vec::new());
    for &device in &devices {
        match measure_on(device, &args, managed, earlier.as_ref(), &show) {
            Ok(run) => runs.extend(run),
            // One card that is busy or broken must not cost a node its other runs.
            Err(error) if devices.len() > 1 && !is_final(&error) => {
                console::error(format_args!("GPU {device}: {error:#}"));
                exits.push(Exit::of(&error));
            }
            Err(error) => return Err(error),
        }
    }
    let summary = format!("{} of {} GPUs were not measured in full", exits.len(), devices.len());
    match exits[..] {
        [] => Ok(runs),
        _ if exits.contains(&Exit::BadInput) => Err(bad_input(summary)),
        _ => Err(anyhow::anyhow!(summary)),
    }
}

fn is_final(error: &anyhow::Error) -> bool {
    use sweep::Error::{Interrupted, Unkillable};
    matches!(error.downcast_ref(), Some(Interrupted | Unkillable(_)))
}

/// The run, unless this is a dry run.
fn measure_on(
    device: usize,
    args: &Args,
    managed: ManagedLimit,
    earlier: Option<&Earlier>,
    show: impl Fn(&Run, &Path) -> anyhow::Result<()>,
) -> anyhow::Result<Option<Run>> {
    let began = Uptime::read().seconds;
    let timeout = args.timeout.map(|time| time.as_secs_f64()).or_else(|| earlier?.timeout());
    let budget = args.budget.unwrap_or(plan::DEFAULT_BUDGET).as_secs_f64();
    let mut workers = Workers::new(device, timeout, budget);
    let mut gpu = workers.start()?;
    let mut gate = Gate::new(&gpu, managed, args.host_memory);
    // Calibrating would disturb another run on this GPU, so the lock comes first.
    if let (None, dtypes @ [_, ..]) = (&gpu.obstacle, &args.paged_dtypes(&gate)[..]) {
        let _lock = gpus::lock(&gpu)?;
        gpu.rates = workers.calibrate(dtypes.to_vec())?;
    }
    if args.dry_run {
        gpu.obstacle.iter().for_each(console::note);
        let cases = plan::cases(&args.settings(&gpu, &gate)?, args.workload(), gpu.now.free);
        return console::print(tables::plan(&cases, &gpu, &gate)).map(|()| None);
    }
    if let Some(obstacle) = &gpu.obstacle {
        anyhow::bail!("{obstacle}");
    }

    let _lock = gpus::lock(&gpu)?;
    let Opened { writer, run, settings } = match earlier {
        Some(earlier) => earlier.open(args, device, &gpu, &gate)?,
        None => create(args, args.settings(&gpu, &gate)?, args.workload(), device, &gpu)?,
    };
    gate.managed = gpus::managed_limit(Some(settings.managed))?;
    gate.host_allowed = settings.host_memory;
    let folder = writer.dir.clone();
    let command = resume::command(args, &folder, &settings);

    let (progress, estimator) = (Progress::new("calibrating"), Default::default());
    let mut sweep =
        Sweep { workers, gate, run, settings, writer, began, observer: &progress, estimator };
    let limits = if args.limits { sweep.find_limits(gpu.now) } else { Ok(()) };
    let outcome = limits.and_then(|()| sweep.measure());
    let Sweep { run, .. } = sweep;
    drop(progress);
    if outcome.is_err() {
        console::note(format_args!("cases kept: {}; continue with `{command}`", run.rows.len()));
    }
    outcome.and_then(|()| show(&run, &folder)).map(|()| Some(run))
}

fn create(
    args: &Args,
    settings: Settings,
    workload: Workload,
    device: usize,
    gpu: &Description,
) -> anyhow::Result<Opened> {
    let settings = Settings { device: Some(device), ..settings };
    let mut machine = Machine {
        workload,
        label: args.label.clone(),
        settings: Some(settings.clone()),
        ..gpu.machine()
    };
    if settings.capacity.is_some() && gpu.device.is_under_windows() {
        machine.notes.push(BALLAST_UNDER_WINDOWS.to_owned());
    }
    machine.notes.iter().for_each(console::note);
    let folder = record::new_run_folder(args.parent(), &machine)?;
    let writer = Writer::create(&folder, &machine)?;
    let name = folder.strip_prefix(args.parent()).unwrap_or(&folder).display().to_string();
    Ok(Opened { writer, run: Run::new(name, machine, Vec::new()), settings })
}
