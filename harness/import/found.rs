//! A run as a reader found it, and which GPU it was measured on.

use oversub_advice::record::{Error, Result, gpu_name};
use oversub_model::{Bytes, Case, ComputeCapability, Dtype, Row, Sample};

pub(super) const UNMAPPED_FILE: &str = "unmapped.csv";
pub(super) const MOST_RUNS: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Found {
    pub device: Device,
    pub total_bytes: Option<u64>,
    pub notes: Vec<String>,
    pub rows: Vec<Row>,
    /// Each case's times, in seconds.
    pub times: Vec<(Case, Vec<f64>)>,
    /// A CSV table of the figures that belong to no strategy of ours.
    pub unmapped: Option<Vec<u8>>,
}

impl Found {
    pub fn samples(&self) -> impl Iterator<Item = Sample> {
        self.times.iter().flat_map(|(case, times)| {
            let sample = Sample::new(*case, 0, case.workload.properties().headline, 0.0);
            times.iter().map(move |&seconds| Sample { seconds, ..sample })
        })
    }
}

/// A GPU, as far as a file describes it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Device {
    pub model: Option<String>,
    pub capability: Option<ComputeCapability>,
}

impl Device {
    /// The model, or failing that as much as is known.
    fn name(&self) -> Option<String> {
        let family =
            |it: ComputeCapability| format!("{} (compute capability {it})", it.architecture());
        self.model.clone().or(self.capability.map(family))
    }
}

/// A name for each run's GPU. `given` names every GPU in order, or just those without a model.
pub(super) fn name_gpus(
    runs: &[Found],
    given: &[String],
    remarks: &mut Vec<String>,
) -> Result<Vec<String>> {
    let mut distinct = Vec::new();
    for Found { device, .. } in runs {
        if !distinct.contains(&device) {
            distinct.push(device);
        }
    }
    let unnamed: Vec<_> = distinct.iter().copied().filter(|it| it.model.is_none()).collect();
    let names = Vec::from_iter(distinct.iter().map(|device| device.name()));
    // Runs with no device line go with the only GPU that the file describes.
    let is_one_gpu = given.len() == 1 && unnamed.len() != 1 && names.iter().flatten().count() == 1;
    let renamed = if given.len() == distinct.len() || is_one_gpu { distinct } else { unnamed };
    if given.is_empty() {
        remarks.extend(renamed.iter().filter_map(|device| device.name()).map(|name| {
            format!("the file gives no model, so the GPU is called \"{name}\": --gpu NAME names it")
        }));
    } else if given.len() != renamed.len() && !is_one_gpu {
        let order = Vec::from_iter(names.iter().map(|it| it.as_deref().unwrap_or("unnamed")));
        let how = "give --gpu once for each GPU in the file, in this order";
        return Err(Error::new(format!("{how}: {}", order.join("; "))));
    }
    let name = |Found { device, .. }: &Found| {
        let typed = renamed.iter().zip(given.iter().cycle()).find(|(it, _)| **it == device);
        let unknown = "the file does not say which GPU a run is from: name it with --gpu NAME";
        let name = typed.map(|(_, name)| name.clone()).or(device.name());
        gpu_name(&name.ok_or(Error::new(unknown))?)
    };
    runs.iter().map(name).collect()
}

/// Why no GPU could run the case in that time, if none could.
///
/// The rates are several times those of the fastest GPU, so that only a mistake exceeds them.
pub(super) fn impossibility(case: &Case, seconds: f64) -> Option<String> {
    const BYTES_A_SECOND: f64 = 1e14;
    let flops_a_second = match case.dtype {
        Dtype::F64 => 5e14,
        Dtype::F32 | Dtype::Tf32 => 5e15,
        Dtype::F16 | Dtype::Bf16 => 2e16,
    };
    let flops = if case.workload.has_rows() { 0.0 } else { case.flops() };
    let least = (flops / flops_a_second).max(case.bytes() as f64 / BYTES_A_SECOND);
    (seconds < least).then(|| {
        let (bytes, ms) = (Bytes(case.bytes()), (seconds * 1e9).round() / 1e6);
        match case.workload.has_rows() {
            true => format!("no GPU passes over {bytes} in {ms} ms: check the units"),
            false => format!(
                "no GPU multiplies matrices of size {} ({bytes}) in {ms} ms: n is probably a count of \
                 elements, not a matrix's side, or the time is in another unit",
                case.shape
            ),
        }
    })
}

pub(super) fn at_most(most: usize, count: usize, what: &str) -> Result<()> {
    let refusal = || Error::new(format!("too many {what}: the limit is {most}"));
    (count <= most).then_some(()).ok_or_else(refusal)
}
