//! Running a command in a process group of its own, none of which outlives the run.

use super::runner::Fault;
use crate::sweep::{Error::Interrupted, should_stop};
use anyhow::{Context, bail};
use oversub_model::{Status, in_nanoseconds};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// Launchers such as torchrun and mpirun need this to end workers that have left the group.
const TIME_TO_LEAVE: Duration = Duration::from_secs(5);
/// A process can only die once the kernel that it launched has ended.
const TIME_TO_DIE: Duration = Duration::from_secs(120);
/// Not for ever, since in a container nothing may collect the dead.
const TIME_FOR_ORPHANS: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

/// Its leader is a shell that kills the group when its input closes, as it does even if this
/// program is killed. Until the leader is collected, no other group can be given its number.
struct Group(Child);

impl Group {
    fn new() -> io::Result<Self> {
        let mut leader = Command::new("/bin/sh");
        leader.args(["-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0"]).process_group(0);
        leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    fn id(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    /// It fails only where nothing is left to signal.
    fn signal(&self, signal: Signal) {
        _ = kill_process_group(self.id(), signal);
    }
}

impl Drop for Group {
    /// Waits for what the command left behind, whose memory the next run needs.
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        _ = self.0.wait();
        let start = Instant::now();
        while test_kill_process_group(self.id()).is_ok() && start.elapsed() < TIME_FOR_ORPHANS {
            std::thread::sleep(POLL);
        }
    }
}

/// Its exit status, unless it had to be stopped. `wall_s` gets its time either way.
pub(super) fn run(
    mut command: Command,
    timeout: Option<Duration>,
    wall_s: &mut Option<f64>,
) -> anyhow::Result<ExitStatus> {
    let group = Group::new().context("cannot start the command")?;
    let start = Instant::now();
    command.process_group(group.id().as_raw_nonzero().get());
    let mut child = command.spawn().context("cannot start the command")?;
    // A thread waits, so that polling adds nothing to the time.
    let (sender, exit) = mpsc::channel();
    std::thread::spawn(move || sender.send((child.wait(), start.elapsed())));
    let why = loop {
        let (status, time) = exit.recv_timeout(POLL).ok().unzip();
        let time = time.unwrap_or_else(|| start.elapsed());
        let seconds = *wall_s.insert(in_nanoseconds(time.as_secs_f64()));
        match status.transpose()? {
            // A batch system signals every process of a job, and that is no crash.
            Some(status) if !status.success() && should_stop() => bail!(Interrupted),
            Some(status) => return Ok(status),
            None if should_stop() => break Interrupted.into(),
            None if timeout.is_some_and(|timeout| time > timeout) => {
                let reason = format!("it was stopped after {seconds:.1} s; raise --timeout");
                break Fault(Status::TimedOut, reason).into();
            }
            None => {}
        }
    };
    for (signal, patience) in [(Signal::TERM, TIME_TO_LEAVE), (Signal::KILL, TIME_TO_DIE)] {
        group.signal(signal);
        if exit.recv_timeout(patience).is_ok() {
            return Err(why);
        }
    }
    bail!("the command will not die, so the GPU is probably hung and may need a reboot")
}
