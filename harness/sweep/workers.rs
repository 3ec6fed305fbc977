//! The worker of a run, and its replacements.

use super::worker::DEFAULT_TIMEOUT;
use super::{Description, Error, Request, Worker};
use oversub_model::{Dtype, Rates};
use std::collections::BTreeMap;

#[derive(Default)]
pub(crate) struct Workers {
    device: usize,
    /// `--timeout` and `--budget`, in seconds.
    timeout: Option<f64>,
    budget: f64,
    /// Those that the GPU has.
    dtypes: Vec<Dtype>,
    current: Option<Worker>,
    /// What ends the run, once the row of the case that met it is written.
    pub(super) fatal: Option<Error>,
}

impl Workers {
    pub fn new(device: usize, timeout: Option<f64>, budget: f64) -> Self {
        Self { device, timeout, budget, ..Self::default() }
    }

    /// Starting the driver shows no progress, so that may take as long as the budget.
    pub fn start(&mut self) -> Result<Description, Error> {
        let worker = self.current.insert(Worker::start(self.device)?);
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        worker.timeout = timeout.max(self.budget.min(DEFAULT_TIMEOUT));
        worker.describe().inspect(|_| worker.timeout = timeout)
    }

    pub fn calibrate(&mut self, dtypes: Vec<Dtype>) -> Result<BTreeMap<Dtype, Rates>, Error> {
        let worker = self.get()?;
        let rates =
            dtypes.iter().map(|&it| Ok((it, worker.ask(Request::Calibrate(it))?))).collect();
        self.dtypes = dtypes;
        rates
    }

    /// Calibrating also warms cuBLAS, so every new worker does it.
    pub(super) fn get(&mut self) -> Result<&mut Worker, Error> {
        if self.current.is_none() {
            self.start()?;
            self.calibrate(self.dtypes.clone())?;
        }
        self.current.as_mut().ok_or(Error::Interrupted)
    }

    /// The outer error ends the run. After the inner one, the next request gets a new worker.
    pub(super) fn attempt<T>(
        &mut self,
        request: impl FnOnce(&mut Worker) -> Result<T, Error>,
    ) -> Result<Result<T, Error>, Error> {
        match request(self.get()?) {
            Ok(answer) => Ok(Ok(answer)),
            Err(error @ (Error::Interrupted | Error::Unkillable(_) | Error::Io(_))) => Err(error),
            Err(error) => self.stop().map(|()| Err(error)),
        }
    }

    pub(super) fn is_shared(&mut self) -> bool {
        self.current
            .as_mut()
            .is_some_and(|worker| matches!(worker.ask(Request::IsShared), Ok(Some(true))))
    }

    pub(super) fn stop(&mut self) -> Result<(), Error> {
        self.current.take().map_or(Ok(()), |mut worker| worker.end().map(drop))
    }
}
