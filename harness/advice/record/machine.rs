//! `machine.json`: where a run's figures came from.

use super::error::{Error, Result};
use super::program::{PROGRAM_WORKLOAD, ProfileSettings};
use super::text::{decode, one_line};
use oversub_model::named::named_enum;
use oversub_model::{
    ComputeCapability, Dtype, Limits, LinkRates, ManagedPolicy, MemoryClass, Shape, Strategy,
    Workload,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::path::Path;

/// The newest format that this version reads, and the one it writes.
pub(super) const FORMAT: u32 = 3;
pub(super) const FILE: &str = "machine.json";
pub(super) const LARGEST_FILE: u64 = 1 << 20;
const LONGEST_GPU_NAME: usize = 200;

named_enum! {
    /// Who produced a run's figures.
    #[derive(Default)]
    pub enum Source: "a source" {
        #[default]
        Measured = "measured",
        Published = "published",
        Imported = "imported",
    }
}

/// Only `format`, `gpu` and `source` are required.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub format: u32,
    pub gpu: String,
    pub source: Source,
    /// The workload of rows that name none, which in format 1 is all of them.
    #[serde(default)]
    pub workload: Workload,
    /// Whether a test's simulated clock timed it. Such a run resumes, but is never a result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub simulated: bool,
    /// Who measured published figures, and where they posted them.
    pub credit: Option<String>,
    /// What a reader must know of published figures. It is shown wherever they are.
    pub caveat: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// When the run began, in RFC 3339.
    pub started: Option<String>,
    pub compute_capability: Option<ComputeCapability>,
    pub memory_class: Option<MemoryClass>,
    /// The first eight digits of the card's UUID, which tell cards of one model apart.
    pub card: Option<String>,
    /// The name that `run --label` gave its node.
    pub label: Option<String>,
    pub total_bytes: Option<u64>,
    /// Free device memory with no ballast.
    pub free_bytes: Option<u64>,
    /// The host's memory, or the job's cgroup limit if that is lower.
    pub host_bytes: Option<u64>,
    pub link_rates: Option<LinkRates>,
    /// Bytes a second that a kernel read from device memory.
    pub memory_rate: Option<f64>,
    pub limits: Option<Limits>,
    /// Versions, the CPU, the link and variables that change speed. Shown, never decided on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, String>,
    pub settings: Option<Settings>,
    pub profile: Option<ProfileSettings>,
}

impl Machine {
    pub fn new(gpu: impl Into<String>, source: Source) -> Self {
        Self { format: FORMAT, gpu: gpu.into(), source, ..Self::default() }
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut fields = json!(Self { format: FORMAT, ..self.clone() });
        if self.profile.is_some() {
            fields["workload"] = PROGRAM_WORKLOAD.into();
        }
        fields.as_object_mut().expect("it is a struct").retain(|_, value| !value.is_null());
        let text = format!("{fields:#}\n");
        // Never write what could not be opened again.
        Self::parse(text.as_bytes()).map(|_| text.into())
    }

    /// Gives the run in `dir` this `machine.json`.
    pub fn write(&self, dir: &Path) -> Result<()> {
        let path = dir.join(FILE);
        super::replace(&path, &self.encode().map_err(|bad| bad.in_file(&path))?, true)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let written: Map<String, Value> = serde_json::from_str(&decode(bytes)?)
            .map_err(|error| Error::new(format!("not a JSON object: {error}")))?;
        let mut fields: Value = (written.into_iter().filter(|(_, value)| !value.is_null()))
            .map(|(key, value)| (key.trim().to_ascii_lowercase(), without_needless_points(value)))
            .collect();
        // The format comes first, since a newer one may give any other field a new shape.
        fields["format"] = check_format(&fields["format"])?.into();
        // A program's rows all name their workload.
        if fields["workload"] == PROGRAM_WORKLOAD {
            fields["workload"] = json!(Workload::default());
        }
        spell_as_pair(&mut fields["compute_capability"]);
        let machine: Self = serde_path_to_error::deserialize(fields).map_err(|error| {
            Error::new(one_line(&error.to_string()).chars().take(300).collect::<String>())
        })?;
        if machine.link_rates.is_some_and(|it| it.inward.min(it.outward).min(it.duplex) <= 0.0) {
            return Err(Error::new("link_rates must be above zero"));
        }
        if machine.memory_rate.is_some_and(|rate| rate <= 0.0) {
            return Err(Error::new("memory_rate must be above zero"));
        }
        Ok(Self { gpu: gpu_name(&machine.gpu)?, ..machine })
    }
}

/// What `run` was asked for, which is all that resuming it needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// In the default sweep only `ratios` are under the ballast, and crossovers are bisected.
    #[serde(default)]
    pub default_sweep: bool,
    /// Empty in format 1, where a run has the one in its `Machine`.
    #[serde(default)]
    pub workloads: Vec<Workload>,
    pub shapes: Vec<Shape>,
    #[serde(default)]
    pub bytes: Vec<u64>,
    /// Of `gemv`.
    #[serde(default)]
    pub columns: Vec<u64>,
    /// Sizes given as multiples of capacity.
    pub ratios: Vec<f64>,
    pub strategies: Vec<Strategy>,
    pub dtypes: Vec<Dtype>,
    pub batch: u64,
    pub capacity: Option<u64>,
    /// The policy in force, after its ceiling.
    pub managed: ManagedPolicy,
    pub budget_s: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_s: Option<f64>,
    pub seed: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_memory: Option<u64>,
    /// The GPU's number among the visible ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<usize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub all_devices: bool,
}

impl Settings {
    pub fn workloads_or(&self, only: Workload) -> Vec<Workload> {
        if self.workloads.is_empty() { vec![only] } else { self.workloads.clone() }
    }
}

/// Some writers give every number a decimal point.
fn without_needless_points(mut value: Value) -> Value {
    let fix = |inner: &mut Value| *inner = without_needless_points(inner.take());
    value.as_array_mut().into_iter().flatten().for_each(fix);
    value.as_object_mut().into_iter().flat_map(Map::values_mut).for_each(fix);
    let whole = value.as_f64().filter(|&float| value.is_f64() && float == (float as u64) as f64);
    whole.map_or(value, |float| (float as u64).into())
}

/// Turns `"8.6"` or `8.6` into `[8, 6]`.
fn spell_as_pair(capability: &mut Value) {
    let text = capability.as_str().map_or_else(|| capability.to_string(), str::to_owned);
    let (major, minor) = text.split_once('.').unwrap_or((&text, "0"));
    if let (Ok(major @ 1..20), Ok(minor)) = (major.parse::<u32>(), minor.parse::<u32>()) {
        *capability = json!([major, minor]);
    }
}

fn check_format(field: &Value) -> Result<u32> {
    let number = field.as_f64().or_else(|| field.as_str()?.trim().parse().ok());
    match number.filter(|number| number.is_finite()) {
        Some(number) if number > f64::from(FORMAT) => Err(Error::new(format!(
            "format {number} is newer than format {FORMAT}, the newest that this version reads: \
             upgrade oversub"
        ))),
        Some(number) if number >= 1.0 && number.fract() == 0.0 => Ok(number as u32),
        _ => Err(Error::new(format!("\"format\" must be a version number, such as {FORMAT}"))),
    }
}

/// A GPU's name on one line with plain spaces, so that its runs stay together.
pub fn gpu_name(text: &str) -> Result<String> {
    let name = one_line(text).split_whitespace().collect::<Vec<_>>().join(" ");
    match name.chars().count() {
        0 => Err(Error::new("the GPU's name is empty")),
        1..=LONGEST_GPU_NAME => Ok(name),
        _ => Err(Error::new(format!("the GPU's name is over {LONGEST_GPU_NAME} characters long"))),
    }
}
