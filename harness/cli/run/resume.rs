//! Finding the run to continue, and making sure that its rows and the new ones belong together.

use super::{Args, Opened};
use crate::cli::exit::bad_input;
use crate::cli::gpus::{self, Selection};
use crate::cli::runs;
use crate::sweep::{Description, Gate, command};
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use oversub_advice::record::{self, Machine, Settings, Writer};
use oversub_model::ManagedPolicy;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// What a batch system may change from one start to the next. All else must stay as it was.
const INCIDENTAL: [&str; 4] = ["cpu", "link", "numa_node", "threads"];

/// The runs at or below the folder given to `--resume`, the newest first.
pub(super) struct Earlier(Vec<Found>);

struct Found {
    folder: PathBuf,
    /// `None` if it cannot be read, which `Writer::resume` will explain.
    machine: Option<Machine>,
}

impl Found {
    fn settings(&self) -> Option<&Settings> {
        self.machine.as_ref()?.settings.as_ref()
    }

    fn seed(&self) -> Option<u64> {
        Some(self.settings()?.seed)
    }

    fn open(&self, args: &Args, here: &Machine) -> Result<Opened> {
        let check = |stored| {
            let checked =
                settings(stored, args).and_then(|kept| same_machine(stored, here).map(|()| kept));
            checked.map_err(|why| refusal(&self.folder, why))
        };
        // A run that is refused is not even repaired.
        self.machine.as_ref().map(check).transpose()?;
        let (writer, run) = Writer::resume(&self.folder)?;
        Ok(Opened { settings: check(&run.machine)?, writer, run })
    }
}

impl Earlier {
    /// Also gives `args` the `--device` that the runs began with, unless it has one.
    pub fn find(dir: &Path, args: &mut Args) -> Result<Self> {
        let open = |folder: PathBuf| Found { machine: record::read_machine(&folder).ok(), folder };
        let mut found = Vec::from_iter(runs::folders(dir, 3).map(open));
        let Some(first) = found.first() else {
            return Err(bad_input(format!("there is no run to resume in {}", dir.display())));
        };
        if args.device == Some(Selection::All) && first.folder == dir {
            let why = "it is one GPU's run, and --device all takes the folder that --out named";
            return Err(refusal(dir, why));
        }
        found.sort_by_key(|run| run.machine.as_ref().and_then(|machine| machine.started.clone()));
        found.reverse();
        let began_on = |run: &Found| match run.settings()? {
            it if it.all_devices && run.folder != dir => Some((Selection::All, Some(it.seed))),
            it => Some((Selection::One(it.device?), None)),
        };
        let agreed = found.iter().map(began_on).all_equal_value().ok().flatten();
        args.device = args.device.or(agreed.map(|(device, _)| device));
        // The runs of one `--device all` share a seed, which tells them from others beside them.
        let newest = found[0].seed().filter(|_| args.device == Some(Selection::All));
        let wanted = args.seed.or(newest);
        if wanted.is_some() && found.iter().any(|run| run.seed() == wanted) {
            found.retain(|run| run.seed().is_none() || run.seed() == wanted);
        }
        Ok(Self(found))
    }

    /// The `--timeout` of the newest, which has to hold before its folder is opened.
    pub fn timeout(&self) -> Option<f64> {
        self.0[0].settings()?.timeout_s
    }

    /// This GPU's run. Where `--device all` had not come to it, a new one like the others.
    pub fn open(
        &self,
        args: &Args,
        device: usize,
        gpu: &Description,
        gate: &Gate,
    ) -> Result<Opened> {
        let (here, newest) = (gpu.machine(), &self.0[0]);
        let is_ours = |run: &&Found| run.machine.as_ref().is_none_or(|it| it.card == here.card);
        let ours = self.0.iter().filter(is_ours).collect_vec();
        match (&ours[..], &newest.machine) {
            ([], Some(model)) if args.device == Some(Selection::All) => {
                let settings = settings(model, args).map_err(|why| refusal(&newest.folder, why))?;
                let gate = Gate::new(gpu, gate.managed, settings.host_memory);
                super::create(args, args.suited(settings, gpu, &gate)?, model.workload, device, gpu)
            }
            ([], _) => newest.open(args, &here),
            ([only], _) => only.open(args, &here),
            _ => {
                let names = Vec::from_iter(ours.iter().map(|run| run.folder.to_string_lossy()));
                Err(bad_input(format!("name one run to resume: {}", names.join(", "))))
            }
        }
    }
}

pub(in crate::cli) fn refusal(folder: &Path, why: impl Display) -> anyhow::Error {
    bad_input(format!("cannot resume {}: {why}", folder.display()))
}

/// A file alone never takes managed memory past capacity: that has to be typed each time.
pub(in crate::cli) fn same_policy(
    typed: Option<ManagedPolicy>,
    stored: ManagedPolicy,
) -> Result<()> {
    let policy = gpus::managed_limit(typed.or(Some(stored.min(ManagedPolicy::Fit))))?.policy();
    ensure!(policy == stored, "it began with --managed {stored}, and the policy is now {policy}");
    Ok(())
}

pub(in crate::cli) fn same_machine(stored: &Machine, here: &Machine) -> Result<()> {
    let [then, now] = [stored, here].map(|machine| {
        format!("{:?} (card {})", machine.gpu, machine.card.as_deref().unwrap_or("unknown"))
    });
    let advice = "choose the GPU with --device";
    ensure!(then == now, "it was measured on another GPU, {then}, and this is {now}; {advice}");
    ensure!(stored.simulated || !here.simulated, "the clock is simulated now, and was not then");
    let names = stored.environment.keys().chain(here.environment.keys());
    for name in names.filter(|name| !INCIDENTAL.contains(&name.as_str())) {
        let [then, now] = [stored, here].map(|machine| {
            machine.environment.get(name).map_or("unset".to_owned(), |value| format!("{value:?}"))
        });
        ensure!(then == now, "{} was {then} when it began, and is now {now}", name.escape_debug());
    }
    Ok(())
}

fn settings(stored: &Machine, args: &Args) -> Result<Settings> {
    let settings = stored.settings.clone().context("`oversub run` did not make it")?;
    if let Some(flag) = args.difference(&settings, stored.workload) {
        bail!("it began with other settings for {flag}; leave the flag out to keep them");
    }
    same_policy(args.managed, settings.managed)?;
    super::args::within_limits(&settings)?;
    Ok(Settings {
        budget_s: args.budget.map_or(settings.budget_s, |time| time.as_secs_f64()),
        timeout_s: args.timeout.map(|time| time.as_secs_f64()).or(settings.timeout_s),
        host_memory: args.host_memory.or(settings.host_memory),
        ..settings
    })
}

/// The command that continues a run, with every flag that its files do not hold.
pub(super) fn command(args: &Args, folder: &Path, settings: &Settings) -> String {
    let is_all = args.device == Some(Selection::All);
    // A retry with more time stores its flags only when it ends.
    let raised = |flag, time: Option<Duration>| {
        args.resume.as_ref().and(time).map(|time| format!("--{flag} {}", time.as_secs_f64()))
    };
    let flags = [
        match args.device {
            Some(Selection::All) => Some(format!("--device all --seed {}", settings.seed)),
            Some(Selection::One(gpu)) if gpu != settings.device.unwrap_or(0) => {
                Some(format!("--device {gpu}"))
            }
            Some(Selection::One(_)) | None => None,
        },
        args.capacity.filter(|_| is_all).map(|bytes| format!("--capacity {bytes}")),
        (settings.managed == ManagedPolicy::Over).then(|| "--managed over".to_owned()),
        raised("budget", args.budget),
        raised("timeout", args.timeout),
        args.limits.then(|| "--limits".to_owned()),
    ];
    let start = command::resuming(if is_all { args.parent() } else { folder });
    flags.into_iter().flatten().fold(start, |command, flag| command + " " + &flag)
}
