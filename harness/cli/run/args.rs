//! `run`'s flags, and the settings that they come to.

use crate::capacity::ManagedPolicy;
use crate::capacity::size::Bytes;
use crate::case::{Dtype, Shape, Strategy};
use crate::cli::console;
use crate::cli::exit::bad_input;
use crate::cli::gpus::{Selection, some_bytes};
use crate::hardware::MemoryClass;
use crate::named::{ParseError, named_enum};
use crate::record::{Settings, Workload};
use crate::sweep::{Description, Gate, plan};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

const MOST_SIZES: usize = 500;
const LARGEST_BATCH: u64 = 100_000;
const DEFAULT_BUDGET: Duration = Duration::from_secs(180);
const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);
/// The size that Theano's own check defaults to.
const CHECK_BLAS_SIDE: u64 = 5000;

named_enum! {
    pub(super) enum Preset: "a preset" {
        CheckBlas = "check-blas",
    }
}

#[derive(Debug, Default, clap::Args)]
#[command(after_help = "Examples:
  oversub run                                    the default sweep, in three minutes
  oversub run --sizes 64,4096 --dtype bf16
  oversub run --capacity 4GiB --ratios 1.1,2,4 --strategies streamed,cublasxt
  oversub run --capacity 4GiB --ratios 2 --batch 128 --dtype tf32
  oversub run --preset check-blas --sizes 30k --budget 10m")]
pub(in crate::cli) struct Args {
    /// Sizes to measure, each N or MxNxK [default: 16 to 16384, then 0.5 to 2 times a ballast]
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    sizes: Vec<Shape>,
    /// One more size, as MxNxK
    #[arg(long, value_name = "MxNxK", value_delimiter = ',')]
    shape: Vec<Shape>,
    /// Square sizes, given as multiples of capacity
    #[arg(long, value_name = "R,R", value_delimiter = ',', value_parser = ratio)]
    ratios: Vec<f64>,
    /// device, pinned, registered, pool, zero-copy, managed, managed-prefetch, managed-advise,
    /// streamed, managed-tiled, evict, cublasxt [default: all but cublasxt; evict only with --batch]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    strategies: Vec<Strategy>,
    /// Leave these strategies out
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    without: Vec<Strategy>,
    /// f32, tf32, f64, f16 or bf16, or several [default: f32]
    #[arg(long, value_name = "TYPE", value_delimiter = ',')]
    dtype: Vec<Dtype>,
    /// GEMMs to sweep through, each on matrices of its own [default: 1]
    #[arg(long, value_name = "B", value_parser = clap::value_parser!(u64).range(1..=LARGEST_BATCH))]
    batch: Option<u64>,
    /// check-blas: C = 0.4 C + 0.8 A B ten times
    #[arg(long)]
    preset: Option<Preset>,
    /// Hold device memory so that only this much is free
    #[arg(long, value_name = "SIZE", value_parser = some_bytes)]
    capacity: Option<u64>,
    /// off, fit or over. `over` goes past capacity, which can hang the GPU [default: fit]
    #[arg(long, value_name = "POLICY")]
    pub(super) managed: Option<ManagedPolicy>,
    /// Time for each GPU, such as 90s or 10m [default: 3m]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,
    /// Time after which a case counts as hung [default: 30s plus ten times its estimate]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(super) timeout: Option<Duration>,
    /// Take no more host memory than this
    #[arg(long, value_name = "SIZE", value_parser = some_bytes)]
    pub(super) host_memory: Option<u64>,
    /// First find and record the largest allocations, as `probe --limits` does
    #[arg(long)]
    pub(super) limits: bool,
    /// The seed that shuffles the cases [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// A GPU's number, or all for each in turn [default: 0]
    #[arg(long, value_name = "N")]
    pub(super) device: Option<Selection>,
    /// Show the plan and measure nothing
    #[arg(long, conflicts_with = "resume")]
    pub(super) dry_run: bool,
    /// Continue the run in this folder
    #[arg(long, value_name = "DIR")]
    pub(super) resume: Option<PathBuf>,
    /// Where the run's new folder goes [default: oversub-results]
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
}

fn ratio(text: &str) -> Result<f64, ParseError> {
    let number = text.trim().trim_end_matches(['x', 'X']).parse().ok();
    let refuse = || ParseError::new(text, "a ratio", "use a number from 0.001 to 1000");
    number.filter(|ratio| (0.001..=1000.0).contains(ratio)).ok_or_else(refuse)
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, ParseError> {
    let seconds = text.trim().parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok());
    (seconds.or_else(|| humantime::parse_duration(&text.to_lowercase()).ok()))
        .filter(|time| !time.is_zero() && *time <= LONGEST)
        .ok_or_else(|| {
            ParseError::new(text, "a time", "write it like 90s or 3m, above zero and up to 30 days")
        })
}

fn distinct<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    values.into_iter().collect::<BTreeSet<_>>().into_iter().collect()
}

/// Checks settings that were typed, or read from a file that may have been edited.
pub(super) fn within_limits(settings: &Settings) -> Result<(), String> {
    let Settings { shapes, ratios, batch, .. } = settings;
    if shapes.len() + ratios.len() > MOST_SIZES {
        return Err(format!("a run takes at most {MOST_SIZES} sizes"));
    }
    if !(1..=LARGEST_BATCH).contains(batch) {
        return Err(format!("a batch is from 1 to {LARGEST_BATCH}"));
    }
    if settings.strategies.is_empty() {
        return Err("no strategy is left to run".to_owned());
    }
    for shape in shapes {
        shape.to_string().parse::<Shape>().map_err(|error| error.to_string())?;
        if shape.bytes(Dtype::F64).checked_mul(2 * batch).is_none() {
            return Err(format!("size {shape} takes more bytes than 64 bits can count"));
        }
    }
    ratios
        .iter()
        .try_for_each(|value| ratio(&value.to_string()).map(drop).map_err(|e| e.to_string()))
}

impl Args {
    /// Refuses what no GPU could make sense of, before one is looked for.
    pub(super) fn validate(&self) -> anyhow::Result<()> {
        within_limits(&self.as_typed(ManagedPolicy::Off)).map_err(bad_input)
    }

    fn as_typed(&self, managed: ManagedPolicy) -> Settings {
        Settings {
            default_sweep: false,
            shapes: self.shapes(),
            ratios: self.ratios.clone(),
            strategies: self.strategies(),
            dtypes: distinct(if self.dtype.is_empty() {
                vec![Dtype::F32]
            } else {
                self.dtype.clone()
            }),
            batch: self.batch.unwrap_or(1),
            capacity: self.capacity,
            managed,
            budget_s: self.budget.unwrap_or(DEFAULT_BUDGET).as_secs_f64(),
            seed: self.seed.unwrap_or_else(|| fastrand::u32(..).into()),
        }
    }

    fn shapes(&self) -> Vec<Shape> {
        distinct(self.sizes.iter().chain(&self.shape).copied())
    }

    /// `cublasxt` brings its default block size with it, as a second row.
    fn strategies(&self) -> Vec<Strategy> {
        let mut named = self.strategies.clone();
        if named.is_empty() {
            named = plan::default_strategies(self.batch.unwrap_or(1));
        } else if named.contains(&Strategy::CublasXt) {
            named.push(Strategy::CublasXtDefault);
        }
        distinct(named.into_iter().filter(|strategy| !self.without.contains(strategy)))
    }

    pub(super) fn workload(&self) -> Workload {
        self.preset.map_or(Workload::Gemm, |Preset::CheckBlas| Workload::CheckBlas)
    }

    pub(super) fn settings(&self, gpu: &Description, gate: &Gate) -> anyhow::Result<Settings> {
        if let Some(capacity) = self.capacity.filter(|&capacity| capacity > gpu.now.free) {
            let (capacity, free) = (Bytes(capacity), Bytes(gpu.now.free));
            return Err(bad_input(format!(
                "--capacity {capacity} is more than the {free} that is free"
            )));
        }
        let mut settings = self.as_typed(gate.managed.policy());
        if !settings.shapes.is_empty() || !settings.ratios.is_empty() {
            return Ok(settings);
        }
        if self.preset.is_some() {
            return Ok(Settings { shapes: vec![Shape::square(CHECK_BLAS_SIDE)], ..settings });
        }
        (settings.default_sweep, settings.shapes) = (true, plan::default_shapes());
        let obstacle = match gpu.device.memory_class {
            _ if self.capacity.is_some() => None,
            MemoryClass::Integrated => Some("a ballast would take the host's own memory"),
            _ => gpu.is_shared().then_some("another process is using the GPU"),
        };
        if let Some(obstacle) = obstacle {
            console::note(format_args!("the sizes around capacity are left out: {obstacle}"));
        } else {
            let fitting = plan::default_capacity(gpu.now.free, gate.host(gpu.now).usable());
            settings.capacity = self.capacity.or(Some(fitting));
            settings.ratios = plan::DEFAULT_RATIOS.to_vec();
        }
        Ok(settings)
    }

    /// The first flag that was given and is not what a stored run began with.
    pub(super) fn difference(&self, stored: &Settings, workload: Workload) -> Option<&'static str> {
        let names_strategies = !self.strategies.is_empty() || !self.without.is_empty();
        let names_sizes = !self.shapes().is_empty() || !self.ratios.is_empty();
        let same_sizes =
            !stored.default_sweep && self.shapes() == stored.shapes && self.ratios == stored.ratios;
        let differences = [
            ("--sizes", names_sizes && !same_sizes),
            ("--strategies", names_strategies && self.strategies() != stored.strategies),
            ("--dtype", !self.dtype.is_empty() && distinct(self.dtype.clone()) != stored.dtypes),
            ("--batch", self.batch.is_some_and(|batch| batch != stored.batch)),
            ("--preset", self.preset.is_some() && self.workload() != workload),
            ("--capacity", self.capacity.is_some() && self.capacity != stored.capacity),
            ("--budget", self.budget.is_some_and(|budget| budget.as_secs_f64() != stored.budget_s)),
            ("--seed", self.seed.is_some_and(|seed| seed != stored.seed)),
        ];
        differences.into_iter().find_map(|(flag, differs)| differs.then_some(flag))
    }
}
