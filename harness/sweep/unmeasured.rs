//! A run's refused and skipped cases, counted by cause, with the command that would measure them.

use super::command;
use super::gate::SHARED_GPU;
use itertools::Itertools;
use oversub_advice::record::{Run, Settings};
use oversub_model::{
    CEILING_VARIABLE, ManagedPolicy, Row,
    Status::{Refused, Skipped, Unsupported},
};
use std::cmp::Reverse;
use std::path::Path;

/// A command that measures skipped cases has this many times the budget.
const LARGER_BUDGET: f64 = 4.0;

/// One line for each cause. With the run's `folder`, skipped cases are resumed and not run afresh.
pub(crate) fn unmeasured(run: &Run, folder: Option<&Path>) -> Vec<String> {
    let Some(settings) = &run.machine.settings else { return Vec::new() };
    let again = |edit: &dyn Fn(&mut Settings)| {
        let mut settings = settings.clone();
        // The default sweep chooses its ballast to suit the other settings.
        settings.capacity = settings.capacity.filter(|_| !settings.default_sweep);
        edit(&mut settings);
        command::repeating(&settings, run.machine.workload)
    };
    let over = again(&|settings| settings.managed = ManagedPolicy::Over);
    let minutes = (LARGER_BUDGET * settings.budget_s / 60.0).ceil().max(3.0);
    let longer = match folder {
        Some(folder) if settings.managed == ManagedPolicy::Over => {
            format!("{} --budget {minutes}m --managed over", command::resuming(folder))
        }
        Some(folder) => format!("{} --budget {minutes}m", command::resuming(folder)),
        None => again(&|settings| settings.budget_s = 60.0 * minutes),
    };
    let unlimited = again(&|settings| settings.host_memory = None);
    // A stored row has only its status and its reason, whose words `Gate` and `Sweep` choose.
    let cause = |row: &Row| {
        let says = |words| row.reason.contains(words);
        Some(match row.status {
            Refused if says(CEILING_VARIABLE) => {
                format!("refused by {CEILING_VARIABLE}; without it, `{over}`")
            }
            Refused if says("managed policy") && settings.managed != ManagedPolicy::Over => {
                format!("refused (managed policy): `{over}`, which can hang a GPU")
            }
            Refused if says(SHARED_GPU) => {
                format!("refused (shared GPU); once it is idle, `{over}`")
            }
            Refused if says("--host-memory") => format!("refused (--host-memory): `{unlimited}`"),
            Refused if says("on the host") => {
                "refused (host memory): try a smaller --capacity".into()
            }
            Refused | Unsupported => "cannot run here: cases.csv has the reasons".into(),
            Skipped if says("timed out") => {
                format!("skipped (their strategy timed out): `{longer}`")
            }
            Skipped => format!("skipped (no time): `{longer}`"),
            _ => return None,
        })
    };
    let counts = run.rows.iter().filter_map(cause).counts().into_iter();
    let commonest_first = counts.map(|(cause, count)| (Reverse(count), cause)).sorted();
    commonest_first.map(|(Reverse(count), cause)| format!("{count} {cause}")).collect()
}
