//! The worker's side. It sees one GPU, which is therefore number 0.

use super::numa;
use super::protocol::{Description, Failure, PROGRESS, REPLY, Readiness, Request, WORKER};
use crate::clock::now;
use crate::measure::{self, Monitor, Testbed};
use oversub_model::named::ParseError;
use oversub_model::{ManagedLimit, Sample};
use oversub_runtime::cuda::{self, Gpu};
use rustix::process::{Pid, Signal, getppid, set_parent_process_death_signal};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;
use sysinfo::{CpuRefreshKind, RefreshKind, System};

/// Variables that change speed or arithmetic. None holds a path or a name.
const RECORDED_VARIABLES: [&str; 9] = [
    "NVIDIA_TF32_OVERRIDE",
    "CUBLAS_WORKSPACE_CONFIG",
    "CUBLAS_EMULATION_STRATEGY",
    "CUBLAS_EMULATE_SINGLE_PRECISION",
    "CUBLAS_EMULATE_DOUBLE_PRECISION",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_MODULE_LOADING",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUDA_MANAGED_FORCE_DEVICE_ALLOC",
];

/// The process that started this one as its worker, if one did.
pub(crate) fn parent_of_worker() -> Option<i32> {
    let [_, verb, parent] = Vec::from_iter(std::env::args_os()).try_into().ok()?;
    parent.to_str().filter(|_| verb == WORKER)?.parse().ok()
}

/// Answers requests until its input closes.
pub(crate) fn serve(parent: i32) -> io::Result<()> {
    // A worker that is stuck in a call would never see its input close.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if Pid::as_raw(getppid()) != parent {
        // It died too soon for that, and may have left a request behind.
        return Ok(());
    }
    let mut server = Server::default();
    for line in io::stdin().lines() {
        let reply = serde_json::to_string(&server.answer(serde_json::from_str(&line?)?))?;
        if writeln!(io::stdout(), "\n{REPLY}{reply}").is_err() {
            break;
        }
    }
    Ok(())
}

/// Tells the parent that a round is slow and not hung.
#[derive(Default)]
struct Progress {
    samples: RefCell<Vec<Sample>>,
    sent_at: Cell<f64>,
}

impl Progress {
    /// Seconds. Waking the parent between quick samples would disturb them.
    const INTERVAL: f64 = 0.2;

    fn add(&self, sample: Option<Sample>) {
        self.samples.borrow_mut().extend(sample);
        if now() - self.sent_at.get() > Self::INTERVAL {
            self.send();
        }
    }

    /// If the parent has gone, the reply finds that out.
    fn send(&self) {
        let _ = writeln!(io::stdout(), "\n{PROGRESS}{}", json!(self.samples.take()));
        self.sent_at.set(now());
    }
}

#[derive(Default)]
struct Server {
    testbed: Option<Testbed>,
    gpu: Option<Arc<Gpu>>,
}

impl Server {
    fn answer(&mut self, request: Request) -> Result<Value, Failure> {
        let failure = |cause: ParseError| Failure { is_no_gpu: false, message: cause.to_string() };
        let limit = |policy| ManagedLimit::new(policy).map_err(failure);
        Ok(match request {
            Request::Count => json!(cuda::device_count()?),
            Request::Describe => json!(self.describe()?),
            Request::Calibrate(dtype) => json!(self.testbed()?.calibrate(dtype)?),
            Request::Prepare(capacity) => {
                let testbed = self.testbed()?;
                // The parent refuses such cases.
                let is_possible = measure::no_ballast(&testbed.context.gpu.device).is_none();
                let free = testbed.set_capacity(capacity.filter(|_| is_possible))?;
                json!(Readiness::read(free, &testbed.monitor))
            }
            Request::Measure(round, policy) => {
                let (testbed, progress) = (self.testbed()?, Progress::default());
                progress.sent_at.set(now());
                testbed.set_capacity(round.case.capacity)?;
                let result = testbed.measure(round, limit(policy)?, &|sample| progress.add(sample));
                progress.send();
                json!(result)
            }
            Request::Resident(dtype, flops) => json!(self.testbed()?.sustained(dtype, flops)?),
            Request::Link => json!(self.testbed()?.link_rates(false)?),
            Request::IsShared => json!(self.testbed()?.monitor.is_shared()),
            Request::ManagedFailure(policy) => {
                json!(measure::managed_failure(&self.gpu()?, limit(policy)?))
            }
            Request::Limits(host, policy) => {
                json!(measure::limits(&self.gpu()?, limit(policy)?, host)?)
            }
        })
    }

    fn gpu(&mut self) -> cuda::Result<Arc<Gpu>> {
        if let Some(gpu) = &self.gpu {
            return Ok(gpu.clone());
        }
        let gpu = Gpu::open(0)?;
        numa::stay_near(&gpu.device);
        Ok(self.gpu.insert(gpu).clone())
    }

    fn testbed(&mut self) -> cuda::Result<&mut Testbed> {
        let testbed = match self.testbed.take() {
            Some(testbed) => testbed,
            None => Testbed::new(self.gpu()?)?,
        };
        let testbed = self.testbed.insert(testbed);
        testbed.on_progress = || Progress::default().send();
        Ok(testbed)
    }

    fn describe(&mut self) -> cuda::Result<Description> {
        let gpu = self.gpu()?;
        let cublas = self.testbed().map(|testbed| testbed.context.blas.version);
        let (monitor, free, total) = (Monitor::new(&gpu.device), gpu.capacity()?, gpu.memory()?.1);
        let cuda = gpu.device.driver_version;
        let facts = [
            ("oversub", Some(env!("CARGO_PKG_VERSION").to_owned())),
            ("driver", monitor.driver()),
            ("cuda", Some(format!("{}.{}", cuda / 1000, cuda % 1000 / 10))),
            ("cublas", cublas.as_ref().ok().map(|[a, b, c]| format!("{a}.{b}.{c}"))),
            ("link", monitor.link()),
            ("numa_node", numa::node(&gpu.device).map(|node| node.to_string())),
            ("cpu", cpu()),
            ("threads", Some(rayon::current_num_threads().to_string())),
        ];
        let variables = RECORDED_VARIABLES.map(|name| (name, std::env::var(name).ok()));
        let environment: BTreeMap<_, _> = (facts.into_iter().chain(variables))
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .collect();
        let caution = cublas.as_ref().ok().and_then(|&version| old_cublas(&gpu.device, version));
        Ok(Description {
            device: gpu.device.clone(),
            total,
            now: Readiness::read(free, &monitor),
            cautions: Vec::from_iter(caution),
            rates: BTreeMap::new(),
            obstacle: cublas.err().map(|error| error.to_string()),
            environment,
        })
    }
}

fn old_cublas(device: &cuda::Device, [major, minor, _]: [i32; 3]) -> Option<String> {
    let first @ [first_major, first_minor] = device.first_cublas();
    ([major, minor] < first).then(|| {
        format!(
            "cuBLAS {major}.{minor} is older than this GPU, so GEMMs may be slow or fail; \
             set OVERSUB_CUBLAS to {first_major}.{first_minor} or later"
        )
    })
}

fn cpu() -> Option<String> {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    Some(system.ok()?.cpus().first()?.brand().trim().to_owned())
}
