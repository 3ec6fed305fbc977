//! Running many cases: the plan, its budget, and the worker process that does all CUDA work.

mod budget;
pub(crate) mod command;
mod estimate;
mod gate;
mod lock;
mod numa;
pub(crate) mod paging;
pub(crate) mod plan;
mod protocol;
mod rounds;
mod runner;
mod serve;
mod signals;
mod sizes;
mod unmeasured;
mod worker;
mod workers;

pub(crate) use gate::Gate;
pub(crate) use lock::GpuLock;
pub(crate) use protocol::{Description, Readiness, Request};
pub(crate) use runner::{Observer, Sweep};
pub(crate) use serve::{parent_of_worker, serve};
pub(crate) use signals::{Interruptible, should_stop};
pub(crate) use unmeasured::unmeasured;
pub(crate) use worker::{Error, Worker};
pub(crate) use workers::Workers;
