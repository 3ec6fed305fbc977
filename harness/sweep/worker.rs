//! The parent's side of a worker: starting it, asking with a deadline, and ending it.

use super::protocol::{Description, Failure, PROGRESS, REPLY, Request, WORKER};
use super::signals;
use crate::clock::Uptime;
use oversub_model::Sample;
use serde::de::DeserializeOwned;
use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";
/// Seconds, for everything but measuring. Starting a cold driver on a large node can take half of it.
pub(super) const DEFAULT_TIMEOUT: f64 = 60.0;
const LIMITS_TIMEOUT: f64 = 1800.0;
/// Unpinning 100 GB takes a dying process several seconds.
const TIME_TO_DIE: Duration = Duration::from_secs(30);
const TIME_TO_LEAVE: Duration = Duration::from_secs(5);
/// When a whole job is killed, its worker may go this much before its parent.
const KILL_LAG: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Failed(#[from] Failure),
    #[error("the worker gave no answer in {0:.1} s")]
    TimedOut(f64),
    #[error("the worker crashed ({0})")]
    Crashed(ExitStatus),
    #[error("the worker was killed, perhaps for lack of host memory; try --host-memory")]
    Killed,
    #[error("interrupted")]
    Interrupted,
    #[error("worker process {0} will not die, so the GPU is probably hung and may need a reboot")]
    Unkillable(u32),
    #[error("cannot run a worker process: {0}")]
    Io(#[from] io::Error),
}

impl Error {
    pub fn is_no_gpu(&self) -> bool {
        matches!(self, Self::Failed(failure) if failure.is_no_gpu)
    }
}

pub(crate) struct Worker {
    child: Child,
    output: BufReader<UnixStream>,
    /// Seconds of silence after which it counts as hung.
    pub(super) timeout: f64,
}

impl Worker {
    /// How many GPUs are visible.
    pub fn count() -> Result<usize, Error> {
        let count: usize = Self::spawn(None)?.ask(Request::Count)?;
        // One process sees only one MIG instance, but each worker can be given another.
        let is_instance = |entry: &&String| entry.starts_with("MIG-");
        let instances = visible().unwrap_or_default().iter().take_while(is_instance).count();
        Ok(instances.max(count))
    }

    /// A worker that sees only the visible GPU numbered `device`: other GPUs change how managed
    /// memory behaves.
    pub fn start(device: usize) -> Result<Self, Error> {
        let only = match visible() {
            Some(list) => list.into_iter().nth(device).unwrap_or_default(),
            None => device.to_string(),
        };
        Self::spawn(Some(only))
    }

    fn spawn(visible: Option<String>) -> Result<Self, Error> {
        // The link still leads to this very program after its file has been replaced.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("oversub").arg(WORKER).arg(std::process::id().to_string());
        // A socket, since reading one can time out.
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(POLL))?;
        command.stdin(Stdio::piped()).stdout(OwnedFd::from(theirs));
        command.envs(visible.map(|only| (VISIBLE_DEVICES, only)));
        // Ctrl-C goes to the parent alone, which decides what becomes of the worker.
        let child = command.process_group(0).spawn()?;
        Ok(Self { child, output: BufReader::new(ours), timeout: DEFAULT_TIMEOUT })
    }

    pub fn describe(&mut self) -> Result<Description, Error> {
        self.ask(Request::Describe)
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: Request) -> Result<T, Error> {
        let timeout =
            if matches!(request, Request::Limits(..)) { LIMITS_TIMEOUT } else { self.timeout };
        Ok(self.converse(request, &|_| timeout)?.0)
    }

    /// `timeout` turns the longest silence so far into the longest that is allowed.
    /// After any error but `Failed`, the worker is gone.
    pub(super) fn converse<T: DeserializeOwned>(
        &mut self,
        request: Request,
        timeout: &dyn Fn(f64) -> f64,
    ) -> Result<(T, Vec<Sample>), Error> {
        let line = serde_json::to_string(&request).map_err(io::Error::from)? + "\n";
        let (mut heard_at, mut longest) = (Uptime::read().seconds, 0f64);
        if let Some(input) = &mut self.child.stdin {
            // If it has died, its closed output says so below.
            let _ = input.write_all(line.as_bytes());
        }
        let (mut line, mut samples) = (Vec::new(), Vec::new());
        let error = loop {
            if signals::should_stop() {
                break Error::Interrupted;
            }
            // Read before the output, so that a line which is already waiting is never late.
            let silence = Uptime::read().seconds - heard_at;
            match self.output.read_until(b'\n', &mut line) {
                Err(error) if error.kind() != ErrorKind::WouldBlock => break error.into(),
                Err(_) if silence > timeout(longest) => break Error::TimedOut(timeout(longest)),
                Err(_) => continue,
                Ok(_) if !line.ends_with(b"\n") => return Err(cause_of_death(self.end()?)),
                Ok(_) => {}
            }
            if let Some(json) = line.strip_prefix(REPLY.as_bytes()) {
                return Ok((parse::<Result<T, Failure>>(json)??, samples));
            } else if let Some(json) = line.strip_prefix(PROGRESS.as_bytes()) {
                samples.extend(parse::<Vec<Sample>>(json)?);
                let now = Uptime::read().seconds;
                (heard_at, longest) = (now, longest.max(now - heard_at));
            }
            line.clear();
        };
        self.kill()?;
        Err(error)
    }

    /// Lets it free what it holds and leave, and kills it if it does not.
    pub fn end(&mut self) -> Result<ExitStatus, Error> {
        self.child.stdin = None;
        self.wait(TIME_TO_LEAVE)?.map_or_else(|| self.kill(), Ok)
    }

    fn kill(&mut self) -> Result<ExitStatus, Error> {
        self.child.stdin = None;
        self.child.kill()?;
        self.wait(TIME_TO_DIE)?.ok_or(Error::Unkillable(self.child.id()))
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<Option<ExitStatus>> {
        let start = Instant::now();
        while self.child.try_wait()?.is_none() && start.elapsed() < timeout {
            std::thread::sleep(Duration::from_millis(2));
            Uptime::read();
        }
        self.child.try_wait()
    }
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> io::Result<T> {
    Ok(serde_json::from_slice(json)?)
}

/// The entries of `CUDA_VISIBLE_DEVICES`, if it is set.
fn visible() -> Option<Vec<String>> {
    let list = std::env::var_os(VISIBLE_DEVICES)?;
    Some(list.to_string_lossy().split(',').map(|entry| entry.trim().to_owned()).collect())
}

fn cause_of_death(status: ExitStatus) -> Error {
    // A batch system signals every process of a job, and that is no crash.
    if matches!(status.signal(), Some(SIGINT | SIGTERM | SIGHUP)) {
        Error::Interrupted
    } else if status.signal() == Some(SIGKILL) {
        std::thread::sleep(KILL_LAG);
        if signals::should_stop() { Error::Interrupted } else { Error::Killed }
    } else {
        Error::Crashed(status)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.child.stdin.is_some() {
            let _ = self.end();
        }
    }
}
