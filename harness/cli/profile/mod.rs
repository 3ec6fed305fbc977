//! `oversub profile`.

mod args;
mod show;

pub(super) use args::Args;

use super::exit::{Exit, bad_input};
use super::gpus::{self, Selection};
use super::progress::Progress;
use super::run::resume::{refusal, same_machine};
use super::{console, runs};
use crate::profile::{Patterns, Plan, Profiler};
use crate::sweep::command::quoted;
use crate::sweep::{self, Gate, Interruptible, Request, Worker};
use itertools::Itertools;
use oversub_advice::record::{self, Machine, ProfileSettings, Run, Writer};
use oversub_model::{ManagedPolicy, Status};
use std::path::{Path, PathBuf};

const SHARED_GPU: &str = "Another process was using the GPU, so times may be slow.";

/// The profile that `--resume` names.
struct Earlier {
    folder: PathBuf,
    machine: Machine,
    settings: ProfileSettings,
}

impl Earlier {
    fn find(dir: &Path) -> anyhow::Result<Self> {
        if dir.join("machine.json").exists() {
            record::read_machine(dir)?;
        }
        let open = |folder: PathBuf| {
            let machine = record::read_machine(&folder).ok()?;
            Some(Self { settings: machine.profile.clone()?, machine, folder })
        };
        runs::folders(dir, 2).filter_map(open).exactly_one().map_err(|found| {
            bad_input(match found.map(|it| it.folder.display().to_string()).join(", ") {
                none if none.is_empty() => {
                    format!("there is no profile to resume in {}", dir.display())
                }
                names => format!("name one profile to resume: {names}"),
            })
        })
    }
}

pub(super) fn execute(args: Args) -> anyhow::Result<Exit> {
    let earlier = args.resume.as_deref().map(Earlier::find).transpose()?;
    let stored_policy = earlier.as_ref().map(|it| it.settings.managed.min(ManagedPolicy::Fit));
    let managed = gpus::managed_limit(args.managed.or(stored_policy))?;
    let settings = args.settings(managed.policy(), earlier.as_ref().map(|it| &it.settings));
    let settings = settings.map_err(|why| match &earlier {
        Some(earlier) => refusal(&earlier.folder, why),
        None => bad_input(why),
    })?;
    let patterns = Patterns::new(&settings).map_err(bad_input)?;
    gpus::note_policy(args.managed, managed);
    let resumed = earlier.as_ref().map(|it| Writer::resume_profile(&it.folder)).transpose()?;
    let (writer, samples) = resumed.unzip();
    let plan = Plan::new(settings, managed, samples.unwrap_or_default());
    if args.dry_run {
        return show::plan(&plan, "Would run").map(|()| Exit::Done);
    }

    let _interruptible = Interruptible::begin()?;
    let device = Selection::One(args.device.unwrap_or(0)).devices()?[0];
    let mut worker = Worker::start(device)?;
    let gpu = worker.describe()?;
    let _lock = gpus::lock(&gpu)?;
    let mut machine = match &earlier {
        Some(Earlier { folder, machine, .. }) => {
            same_machine(machine, &gpu.machine()).map_err(|why| refusal(folder, why))?;
            machine.clone()
        }
        None => describe(&gpu, &mut worker)?,
    };
    // The command gets the whole GPU.
    worker.end()?;
    show::plan(&plan, "Running")?;
    machine.profile = Some(plan.settings.clone());
    if gpu.is_shared() {
        console::note(SHARED_GPU);
        machine.notes = vec![SHARED_GPU.to_owned()];
    }
    let writer = match writer {
        Some(writer) => machine.write(&writer.dir).map(|()| writer)?,
        None => Writer::create(&record::new_run_folder(&args.out, &machine)?, &machine)?,
    };
    let folder = writer.dir.clone();
    let gate = Gate::new(&gpu, managed, plan.settings.host_limit);
    let mut profiler = Profiler { command: &args.command, patterns, plan, writer, device, gate };
    let outcome = measure(&mut profiler);

    let programs = profiler.plan.rows();
    let run = Run { programs, ..Run::new(folder.display().to_string(), machine, Vec::new()) };
    show::results(&run, &profiler)?;
    if outcome.is_err() {
        let flags = args.flags_to_resume(managed.policy());
        let command = format!("oversub profile --resume {}{flags} -- COMMAND", quoted(&folder));
        console::note(format_args!("what was measured is kept; continue with `{command}`"));
    }
    outcome?;
    // Running out of memory or time in less memory is a finding. A wrong result or an error is not.
    let is_broken =
        run.programs.iter().any(|it| matches!(it.status, Status::Failed | Status::WrongResult));
    Ok(if is_broken || run.programs[0].status != Status::Ok { Exit::Failed } else { Exit::Done })
}

/// The link is measured so that `recommend` can carry the curve to other GPUs.
fn describe(gpu: &sweep::Description, worker: &mut Worker) -> anyhow::Result<Machine> {
    let link_rates = match worker.ask(Request::Link) {
        Err(sweep::Error::Failed(cause)) => {
            console::note(format_args!("the link's rate is not measured: {cause}"));
            None
        }
        other => Some(other?),
    };
    // The description's cautions are about the benchmark's own GEMMs.
    Ok(Machine { link_rates, notes: Vec::new(), ..gpu.machine() })
}

fn measure(profiler: &mut Profiler) -> anyhow::Result<()> {
    profiler.save()?;
    let progress = Progress::new("");
    while let Some(&(point, round)) = profiler.plan.due().first() {
        show::starting(&progress, &profiler.plan, point);
        profiler.measure(point, round)?;
    }
    Ok(())
}
