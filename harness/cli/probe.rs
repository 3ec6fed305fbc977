use super::console;
use super::exit::Exit;
use super::gpus::{self, Selection, some_bytes};
use crate::sweep::{Description, Gate, Request, Worker};
use oversub_model::{
    Bound, Bytes, Case, Dtype, Limit, Limits, ManagedLimit, ManagedPolicy, MemoryClass, Shape,
    Strategy,
};
use oversub_runtime::host::HostMemory;
use oversub_runtime::support::unsupported;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Debug, clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Examples:\n  oversub probe\n  oversub probe --limits --host-memory 16GiB --json"
)]
pub(super) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also find the largest device, pinned and managed allocation that works
    #[arg(long)]
    limits: bool,
    /// A GPU's number, or all
    #[arg(long, value_name = "N", default_value = "all")]
    device: Selection,
    /// The managed policy: off, fit or over [default: fit]
    #[arg(long, value_name = "POLICY")]
    managed: Option<ManagedPolicy>,
    /// Take no more host memory than this
    #[arg(long, value_name = "SIZE", value_parser = some_bytes, allow_hyphen_values = true)]
    host_memory: Option<u64>,
}

#[derive(Serialize)]
struct Card {
    device: usize,
    name: String,
    architecture: String,
    compute_capability: String,
    memory_class: MemoryClass,
    total_bytes: u64,
    free_bytes: u64,
    environment: BTreeMap<String, String>,
    strategies: Vec<Strategy>,
    /// Strategies and number types that will not run, with the reason.
    unavailable: BTreeMap<&'static str, String>,
    limits: Option<Limits>,
    notes: Vec<String>,
}

pub(super) fn execute(args: Args) -> anyhow::Result<Exit> {
    let (managed, host) = (gpus::managed_limit(args.managed)?, HostMemory::read());
    if args.limits {
        gpus::note_policy(args.managed, managed);
    }
    let (mut gpus, mut exit) = (Vec::new(), Exit::Done);
    let outcome = args.device.devices().and_then(|devices| {
        for &device in &devices {
            match card(device, &args, managed) {
                Err(error) if devices.len() > 1 => {
                    console::error(format_args!("GPU {device}: {error:#}"));
                    exit = Exit::Failed;
                }
                card => gpus.push(card?),
            }
        }
        Ok(())
    });
    let no_gpu = match outcome {
        Err(error) if super::is_no_gpu(&error) => Some(error.to_string()),
        other => other.map(|()| None)?,
    };
    let (policy, ceiling) = (managed.policy(), managed.ceiling());
    if args.json {
        let probe = serde_json::json!({
            "managed_policy": policy, "managed_ceiling": ceiling, "host_bytes": host.total,
            "host_available_bytes": host.available, "cgroup_bytes": host.cgroup_limit,
            "gpus": gpus, "no_gpu": no_gpu,
        });
        return console::print_json(&probe).map(|()| exit);
    }
    let cgroup = host.cgroup_limit.map_or("none".to_owned(), |bytes| Bytes(bytes).to_string());
    let (total, available) = (Bytes(host.total), Bytes(host.available));
    let mut lines = vec![
        format!("Host memory: {available} available of {total}; cgroup limit: {cgroup}"),
        format!("Managed policy: {policy} (ceiling: {ceiling})"),
    ];
    lines.extend(no_gpu.map(|why| format!("No GPU: {why}")));
    lines.extend(gpus.iter().flat_map(Card::lines));
    console::print(lines.join("\n"))?;
    Ok(exit)
}

fn card(device: usize, args: &Args, managed: ManagedLimit) -> anyhow::Result<Card> {
    let mut worker = Worker::start(device)?;
    let gpu = worker.describe()?;
    let gate = Gate::new(&gpu, managed, args.host_memory);
    let mut limits = None;
    if args.limits {
        let _lock = gpus::lock(&gpu)?;
        limits = Some(worker.ask(gate.limits(gpu.now))?);
    }

    let failure: Option<String> = worker.ask(Request::ManagedFailure(managed.policy()))?;
    let objection = |strategy: Strategy| {
        let by_gate = gate.objection(Case::new(strategy, Dtype::F32, Shape::square(1)), gpu.now);
        by_gate.map(|(_, why)| why).or_else(|| failure.clone().filter(|_| strategy.is_managed()))
    };
    let strategies = Strategy::ALL.iter().filter_map(|&s| Some((s.name(), objection(s)?)));
    let dtypes = Dtype::ALL.iter().filter_map(|&dtype| {
        Some((dtype.name(), unsupported(&gpu.device, Strategy::Device, dtype)?.to_owned()))
    });
    Ok(Card {
        device,
        architecture: gpu.device.compute_capability.architecture(),
        compute_capability: gpu.device.compute_capability.to_string(),
        memory_class: gpu.device.memory_class,
        total_bytes: gpu.total,
        free_bytes: gpu.now.free,
        strategies: Strategy::ALL.iter().copied().filter(|&s| objection(s).is_none()).collect(),
        unavailable: strategies.chain(dtypes).collect(),
        notes: notes(&gpu, limits.as_ref()),
        limits,
        name: gpu.device.name,
        environment: gpu.environment,
    })
}

fn notes(gpu: &Description, limits: Option<&Limits>) -> Vec<String> {
    let (class, host) = (gpu.device.memory_class, gpu.now.host.limit());
    let notes = [
        gpu.obstacle.as_ref().map(|obstacle| format!("nothing can be measured: {obstacle}")),
        match class {
            MemoryClass::Integrated => Some("CPU and GPU share one memory, so nothing can spill"),
            MemoryClass::Limited => Some("managed memory cannot exceed this GPU's own"),
            _ => None,
        }
        .map(str::to_owned),
        (class != MemoryClass::Integrated && host < gpu.total).then(|| {
            format!(
                "the host has less memory ({}) than the GPU, so nothing can spill; use --capacity to see the limit",
                Bytes(host)
            )
        }),
        gpu.is_shared().then(|| "another process is using this GPU, so managed memory stays within capacity".to_owned()),
        limits.filter(|limits| limits.managed_holds_less()).map(|_| {
            "managed memory holds less than device memory here, which rules it out as a default".to_owned()
        }),
    ];
    notes.into_iter().flatten().chain(gpu.cautions.clone()).collect()
}

impl Card {
    fn lines(&self) -> Vec<String> {
        let mut lines =
            vec![String::new(), format!("GPU {}: {}", self.device, self.name.escape_debug())];
        let mut add = |label: &str, value: String| lines.push(format!("  {label:<17} {value}"));
        add("architecture", format!("{} ({})", self.architecture, self.compute_capability));
        add("memory class", self.memory_class.to_string());
        add("memory", format!("{} free of {}", Bytes(self.free_bytes), Bytes(self.total_bytes)));
        self.environment.iter().for_each(|(name, value)| add(name, value.clone()));
        add("strategies", self.strategies.iter().map(|s| s.name()).collect::<Vec<_>>().join(", "));
        self.unavailable.iter().for_each(|(name, why)| add(name, format!("no: {why}")));
        if let Some(Limits { device, pinned, managed }) = &self.limits {
            for (kind, limit) in [("device", device), ("pinned", pinned), ("managed", managed)] {
                add(&format!("largest {kind}"), describe(limit));
            }
        }
        self.notes.iter().for_each(|note| add("note", note.clone()));
        lines
    }
}

fn describe(limit: &Limit) -> String {
    let why = match limit.bound {
        Bound::Driver => "the driver gives no more",
        Bound::Policy => "the managed policy allows no more",
        Bound::Host => "more host memory was not risked",
        Bound::Unsupported => "unsupported",
    };
    let size = limit.bytes.map_or("not measured".to_owned(), |bytes| Bytes(bytes).to_string());
    format!("{size} ({why})")
}
