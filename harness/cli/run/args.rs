//! `run`'s flags, and the settings that they come to.

use super::values::{self, List, duration, list};
use crate::cli::exit::bad_input;
use crate::cli::gpus::{Selection, some_bytes};
use crate::cli::{console, runs};
use crate::measure::no_ballast;
use crate::sweep::{Description, Gate, paging, plan};
use anyhow::ensure;
use itertools::Itertools;
use oversub_advice::record::Settings;
use oversub_model::named::named_enum;
use oversub_model::{Bytes, Dtype, ManagedPolicy, RunBy, Shape, Strategy, Workload};
use oversub_runtime::support::unsupported;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

const MOST_SIZES: usize = 500;
const LARGEST_BATCH: u64 = 100_000;
/// Just under 2^31 rows of 512 bytes.
const LARGEST_BYTES: u64 = 1000 << 30;
/// The size that Theano's own check defaults to.
const CHECK_BLAS_SIDE: u64 = 5000;

named_enum! {
    pub(super) enum Preset: "a preset" {
        CheckBlas = "check-blas",
    }
}

#[derive(Debug, Clone, Default, clap::Parser)]
#[command(
    allow_negative_numbers = true,
    after_help = "Examples:
  oversub run                                    the default sweep, in three minutes
  oversub run --sizes 64,4096 --dtype bf16
  oversub run --workload scan,gemv --capacity 4GiB --ratios 0.9,1.1,2
  oversub run --capacity 4GiB --ratios 1.1,2,4 --strategies streamed,cublasxt
  oversub run --capacity 4GiB --ratios 2 --batch 128 --dtype tf32
  oversub run --preset check-blas --sizes 30k --budget 10m"
)]
pub(in crate::cli) struct Args {
    #[arg(long, value_name = "W,W", num_args = 1.., value_parser = list(values::runnable))]
    #[arg(conflicts_with = "preset", help = workloads_help())]
    workload: Vec<List<Workload>>,
    /// Sizes to measure, each N or MxNxK [default: 16 to 16384, then 0.5 to 2 times a ballast]
    #[arg(long, value_name = "N,N", num_args = 1.., value_parser = list(Shape::from_str))]
    sizes: Vec<List<Shape>>,
    /// One more size, as MxNxK
    #[arg(long, value_name = "MxNxK", num_args = 1.., value_parser = list(Shape::from_str))]
    shape: Vec<List<Shape>>,
    /// Sizes, given as bytes of data
    #[arg(long, value_name = "SIZE,SIZE", num_args = 1.., value_parser = list(Bytes::from_str))]
    bytes: Vec<List<Bytes>>,
    /// Columns that gemv multiplies by: 1 for decoding, hundreds for prefill [default: 1]
    #[arg(long, value_name = "N,N", num_args = 1.., value_parser = list(values::columns))]
    columns: Vec<List<u64>>,
    /// Sizes, given as multiples of capacity
    #[arg(long, value_name = "R,R", num_args = 1.., value_parser = list(values::ratio))]
    ratios: Vec<List<f64>>,
    #[arg(long, value_name = "A,B", num_args = 1.., value_parser = list(Strategy::from_str))]
    #[arg(help = strategies_help())]
    pub strategies: Vec<List<Strategy>>,
    /// Leave these strategies out
    #[arg(long, value_name = "A,B", num_args = 1.., value_parser = list(Strategy::from_str))]
    without: Vec<List<Strategy>>,
    /// f32, tf32, f64, f16 or bf16, or several [default: f32]
    #[arg(long, value_name = "TYPE", num_args = 1.., value_parser = list(Dtype::from_str))]
    dtype: Vec<List<Dtype>>,
    /// GEMMs to sweep through, each on matrices of its own [default: 1]
    #[arg(long, value_name = "B", value_parser = clap::value_parser!(u64).range(1..=LARGEST_BATCH))]
    batch: Option<u64>,
    /// check-blas: C = 0.4 C + 0.8 A B ten times
    #[arg(long)]
    preset: Option<Preset>,
    /// Hold device memory so that only this much is free
    #[arg(long, value_name = "SIZE", value_parser = some_bytes, allow_hyphen_values = true)]
    pub capacity: Option<u64>,
    /// off, fit or over. `over` goes past capacity, which can hang the GPU [default: fit]
    #[arg(long, value_name = "POLICY")]
    pub managed: Option<ManagedPolicy>,
    /// Time for each GPU, such as 90s or 10m [default: 3m]
    #[arg(long, value_name = "TIME", value_parser = duration, allow_hyphen_values = true)]
    pub budget: Option<Duration>,
    /// Time with no progress after which a case counts as hung [default: 30s plus ten times its estimate]
    #[arg(long, value_name = "TIME", value_parser = duration, allow_hyphen_values = true)]
    pub timeout: Option<Duration>,
    /// Take no more host memory than this
    #[arg(long, value_name = "SIZE", value_parser = some_bytes, allow_hyphen_values = true)]
    pub host_memory: Option<u64>,
    /// First find and record the largest allocations, as `probe --limits` does
    #[arg(long)]
    pub limits: bool,
    /// A name for this node, stored with the run for `compare` to show [default: none]
    #[arg(long, value_name = "NAME", conflicts_with = "resume", value_parser = label)]
    pub label: Option<String>,
    /// The seed that shuffles the cases [default: random]
    #[arg(long)]
    pub seed: Option<u64>,
    /// A GPU's number, or all for each in turn [default: 0]
    #[arg(long, value_name = "N")]
    pub device: Option<Selection>,
    /// Show the plan and measure no case. Under `--managed over` it first calibrates, to choose a capacity
    #[arg(long, conflicts_with = "resume")]
    pub dry_run: bool,
    /// Continue the run in this folder. A larger --budget or --timeout also retries what was skipped
    /// or timed out
    #[arg(long, value_name = "DIR")]
    pub resume: Option<PathBuf>,
    /// Where the run's new folder goes [default: oversub-results]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

fn label(text: &str) -> Result<String, &'static str> {
    let fits = (1..=64).contains(&text.trim().chars().count()) && !text.contains(char::is_control);
    fits.then(|| text.trim().to_owned()).ok_or("give 1 to 64 characters on one line")
}

fn workloads_help() -> String {
    let (all, default) = (Workload::runnable_names(), plan::default_workloads().iter().join(", "));
    format!("{all}, or several [default: gemm; in the default sweep, {default}]")
}

fn strategies_help() -> String {
    Strategy::ALL.iter().join(", ") + " [default: all but cublasxt; evict only with --batch]"
}

/// All that a flag was given, in order and once each, or else `default`.
fn distinct<T: Ord + Clone>(lists: &[List<T>], default: &[T]) -> Vec<T> {
    if lists.is_empty() {
        default.to_vec()
    } else {
        lists.concat().into_iter().sorted().dedup().collect()
    }
}

/// Checks settings that were typed, or read from a file that may have been edited.
pub(super) fn within_limits(settings: &Settings) -> anyhow::Result<()> {
    let Settings { workloads, shapes, bytes, columns, ratios, batch, .. } = settings;
    let sizes = (shapes.len() + bytes.len() + ratios.len()) * columns.len().max(1);
    ensure!(sizes <= MOST_SIZES, "a run takes at most {MOST_SIZES} sizes");
    ensure!((1..=LARGEST_BATCH).contains(batch), "a batch is from 1 to {LARGEST_BATCH}");
    ensure!(!settings.strategies.is_empty(), "no strategy is left to run");
    for shape in shapes {
        let bytes = shape.to_string().parse::<Shape>()?.bytes(Dtype::F64).checked_mul(2 * batch);
        ensure!(bytes.is_some(), "size {shape} takes more bytes than 64 bits can count");
    }
    let are_in_range = bytes.iter().all(|bytes| (1..=LARGEST_BYTES).contains(bytes));
    ensure!(are_in_range, "--bytes takes sizes from 1 B to {}", Bytes(LARGEST_BYTES));
    for workload in workloads {
        let has_kernel = workload.properties().run_by != RunBy::Others;
        ensure!(has_kernel, "oversub has no kernel for {workload}");
    }
    ensure!(*batch == 1 || has_gemm(settings), "--batch is for gemm; gemv takes --columns");
    let has_gemv = workloads.contains(&Workload::Gemv);
    ensure!(has_gemv || columns.iter().all(|&it| it == 1), "--columns is for --workload gemv");
    let mut times = settings.timeout_s.iter().chain([&settings.budget_s]);
    times.try_for_each(|seconds| duration(&seconds.to_string()).map(drop))?;
    columns.iter().try_for_each(|count| values::columns(&count.to_string()).map(drop))?;
    Ok(ratios.iter().try_for_each(|ratio| values::ratio(&ratio.to_string()).map(drop))?)
}

/// A run that lists no workload is of format 1, which had only GEMMs.
fn has_gemm(settings: &Settings) -> bool {
    settings.workloads_or(Workload::Gemm).iter().any(|each| !each.is_steady())
}

impl Args {
    /// Refuses what no GPU could make sense of, before one is looked for.
    pub(in crate::cli) fn validate(&self) -> anyhow::Result<()> {
        within_limits(&self.as_typed(ManagedPolicy::Off)).map_err(bad_input)?;
        let why =
            "a shape has its own columns, the N of MxNxK: give --columns with --bytes or --ratios";
        ensure!(self.columns.is_empty() || self.shapes().is_empty(), bad_input(why));
        let has_dtype = self.workloads().iter().any(|each| !each.has_rows());
        ensure!(
            has_dtype || self.dtypes() == [Dtype::F32],
            bad_input("--dtype is for gemm and gemv")
        );
        if let Some((a, b)) = self.sizes.iter().chain(&self.shape).find_map(values::split_size) {
            console::note(format_args!("{a},{b} is read as two sizes; write {a}{b} for one"));
        }
        Ok(())
    }

    /// Where a new run's folder goes.
    pub(in crate::cli) fn parent(&self) -> &Path {
        let named = self.resume.as_deref().or(self.out.as_deref());
        named.unwrap_or(Path::new(runs::DEFAULT_FOLDER))
    }

    fn as_typed(&self, managed: ManagedPolicy) -> Settings {
        Settings {
            default_sweep: false,
            workloads: self.workloads(),
            shapes: self.shapes(),
            bytes: self.bytes.concat().iter().map(|bytes| bytes.0).sorted().dedup().collect(),
            columns: distinct(&self.columns, &[1]),
            ratios: self.ratios.concat(),
            strategies: self.strategies(self.batch.unwrap_or(1)),
            dtypes: self.dtypes(),
            batch: self.batch.unwrap_or(1),
            capacity: self.capacity,
            managed,
            budget_s: self.budget.unwrap_or(plan::DEFAULT_BUDGET).as_secs_f64(),
            timeout_s: self.timeout.map(|time| time.as_secs_f64()),
            seed: self.seed.unwrap_or_default(),
            host_memory: self.host_memory,
            device: None,
            all_devices: self.device == Some(Selection::All),
        }
    }

    fn shapes(&self) -> Vec<Shape> {
        distinct(&[self.sizes.concat(), self.shape.concat()], &[])
    }

    fn workloads(&self) -> Vec<Workload> {
        let unnamed = self.preset.map_or(Workload::Gemm, |Preset::CheckBlas| Workload::CheckBlas);
        distinct(&self.workload, &[unnamed])
    }

    pub(super) fn workload(&self) -> Workload {
        self.workloads()[0]
    }

    fn names_sizes(&self) -> bool {
        !(self.shapes().is_empty() && self.bytes.is_empty() && self.ratios.is_empty())
    }

    fn dtypes(&self) -> Vec<Dtype> {
        distinct(&self.dtype, &[Dtype::F32])
    }

    /// `cublasxt` brings its default block size with it, as a second row.
    fn strategies(&self, batch: u64) -> Vec<Strategy> {
        let mut named = distinct(&self.strategies, &plan::default_strategies(batch));
        named.extend(named.contains(&Strategy::CublasXt).then_some(Strategy::CublasXtDefault));
        named.retain(|strategy| !self.without.concat().contains(strategy));
        distinct(&[named], &[])
    }

    pub(super) fn settings(&self, gpu: &Description, gate: &Gate) -> anyhow::Result<Settings> {
        let mut settings = self.as_typed(gate.managed.policy());
        if !self.names_sizes() {
            if self.workload.is_empty() && self.preset.is_none() && settings.batch == 1 {
                settings.workloads = plan::default_workloads();
            }
            (settings.default_sweep, settings.shapes) = match self.preset {
                Some(Preset::CheckBlas) => (false, vec![Shape::square(CHECK_BLAS_SIDE)]),
                None => (true, plan::default_shapes()),
            };
        }
        self.suited(settings, gpu, gate)
    }

    /// The dtypes by whose rates a default sweep that pages past capacity chooses its ballast.
    pub(super) fn paged_dtypes(&self, gate: &Gate) -> Vec<Dtype> {
        let pages = gate.managed.policy() == ManagedPolicy::Over
            && gate.device.memory_class.can_oversubscribe();
        let chooses = pages
            && !self.names_sizes()
            && self.capacity.is_none()
            && self.resume.is_none()
            && !self.workload().is_steady();
        let runs = |&dtype: &Dtype| {
            chooses && unsupported(&gate.device, Strategy::Device, dtype).is_none()
        };
        self.dtypes().into_iter().filter(runs).collect()
    }

    /// `settings` with a ballast that suits this GPU.
    pub(super) fn suited(
        &self,
        mut settings: Settings,
        gpu: &Description,
        gate: &Gate,
    ) -> anyhow::Result<Settings> {
        if settings.default_sweep {
            (settings.capacity, settings.ratios) = (self.capacity, Vec::new());
        }
        let (capacity, free) = (Bytes(settings.capacity.unwrap_or(0)), Bytes(gpu.now.free));
        let why = format!("--capacity {capacity} is more than the {free} that is free");
        ensure!(capacity.0 <= free.0, bad_input(why));
        if !settings.default_sweep {
            return Ok(settings);
        }
        let sharing = gpu.is_shared().then_some("another process is using the GPU");
        if let Some(obstacle) =
            no_ballast(&gpu.device).or(sharing).filter(|_| self.capacity.is_none())
        {
            ensure!(
                has_gemm(&settings),
                bad_input(format!("name sizes with --bytes, since {obstacle}"))
            );
            console::note(format_args!("the sizes around capacity are left out: {obstacle}"));
        } else {
            let fitting = plan::default_capacity(gpu.now.free, gate.host(gpu.now).usable());
            let (strategies, budget) = (&settings.strategies, settings.budget_s);
            let fitting = paging::capacity(fitting, gpu.now.free, strategies, &gpu.rates, budget);
            settings.capacity = self.capacity.or(Some(fitting));
            settings.ratios = plan::default_ratios(settings.managed);
        }
        Ok(settings)
    }

    /// The first flag that was given and is not what a stored run began with.
    pub(super) fn difference(&self, stored: &Settings, workload: Workload) -> Option<&'static str> {
        let names_strategies = !self.strategies.is_empty() || !self.without.is_empty();
        let typed = self.as_typed(stored.managed);
        let same_sizes = !stored.default_sweep
            && (&typed.shapes, &typed.bytes, &typed.ratios)
                == (&stored.shapes, &stored.bytes, &stored.ratios);
        let workloads = stored.workloads_or(workload);
        let strategies = self.strategies(stored.batch);
        let differences = [
            ("--workload", !self.workload.is_empty() && typed.workloads != workloads),
            ("--sizes, --bytes or --ratios", self.names_sizes() && !same_sizes),
            ("--columns", !self.columns.is_empty() && typed.columns != stored.columns),
            ("--strategies", names_strategies && strategies != stored.strategies),
            ("--dtype", !self.dtype.is_empty() && self.dtypes() != stored.dtypes),
            ("--batch", self.batch.is_some_and(|batch| batch != stored.batch)),
            ("--preset", self.preset.is_some() && self.workload() != workload),
            ("--capacity", self.capacity.is_some() && self.capacity != stored.capacity),
            ("--budget", self.budget.is_some_and(|budget| budget.as_secs_f64() < stored.budget_s)),
            ("--seed", self.seed.is_some_and(|seed| seed != stored.seed)),
        ];
        differences.into_iter().find_map(|(flag, differs)| differs.then_some(flag))
    }
}
