//! The question.

use crate::cost::Cost;
use oversub_model::{
    Case, ComputeCapability, Dtype, MemoryClass, Shape, SizeUnit, Strategy, Workload,
};

/// The length of `gemv`'s rows, unless a shape is given: about that of a large language model.
const GEMV_ROW: u64 = 16384;

/// A job to allocate for: by default one `f32` GEMM, with allocating and freeing counted.
///
/// ```
/// use oversub::{MemoryClass, Query, Results, Shape, Strategy};
///
/// // Three 6.4 GB matrices, on a GPU with 8 GiB free that cannot page.
/// let query = Query::new("NVIDIA GeForce RTX 3060", Shape::square(40_000))
///     .free_bytes(8 << 30)
///     .memory_class(MemoryClass::Limited)
///     .among(&[Strategy::Device, Strategy::ZeroCopy, Strategy::Managed]);
/// assert_eq!(Results::builtin().recommend(&query)?.strategy, Strategy::ZeroCopy);
/// # Ok::<(), oversub::RecommendError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Query {
    pub(crate) gpu: String,
    pub(crate) job: Job,
    /// Whether the size was given as bytes, from which the shape then follows.
    is_by_bytes: bool,
    pub(crate) cost: Cost,
    pub(crate) free_bytes: Option<u64>,
    pub(crate) host_bytes: Option<u64>,
    link_rate: Option<u64>,
    pub(crate) memory_class: Option<MemoryClass>,
    pub(crate) compute_capability: Option<ComputeCapability>,
    pub(crate) among: Vec<Strategy>,
}

/// The data of a query.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub struct Job {
    pub workload: Workload,
    pub shape: Shape,
    pub dtype: Dtype,
    pub batch: u64,
    /// As they were given, or else the shape's.
    pub bytes: u64,
}

impl Job {
    pub(crate) fn case(self, strategy: Strategy) -> Case {
        let Self { workload, shape, dtype, batch, .. } = self;
        Case { workload, batch, ..Case::new(strategy, dtype, shape) }
    }

    pub(crate) fn with_shape(self, shape: Shape) -> Self {
        Self { shape, bytes: Self { shape, ..self }.case(Strategy::Device).bytes(), ..self }
    }

    /// With the same proportions, batch and columns.
    pub(super) fn with_bytes(self, bytes: u64) -> Self {
        let (job, Shape { m, n, k, .. }) = (Self { bytes, ..self }, self.shape);
        let side =
            |side: u64| ((side as f64 * (bytes as f64 / self.bytes as f64).sqrt()) as u64).max(1);
        let shape = match self.workload.properties().size {
            SizeUnit::Bytes(_) => Case::of_bytes(self.workload, Strategy::Device, bytes).shape,
            SizeUnit::Weights => job.with_columns(n).shape,
            SizeUnit::Matrices => Shape::new(side(m), side(n), side(k)),
        };
        Self { shape, ..job }
    }

    /// The columns that weights are multiplied by, and 1 for other workloads.
    pub(super) fn columns(self) -> u64 {
        if self.workload.properties().size == SizeUnit::Weights { self.shape.n } else { 1 }
    }

    /// With as many rows of weights as its bytes hold beside `columns` and their results.
    pub(super) fn with_columns(self, columns: u64) -> Self {
        let k = self.shape.k;
        let rest = (self.bytes / self.dtype.bytes()).saturating_sub(k.saturating_mul(columns));
        Self { shape: Shape::new((rest / k.saturating_add(columns)).max(1), columns, k), ..self }
    }
}

impl Query {
    /// `gpu` is the driver's name for it, or whole words of that such as `t4` or `h100`.
    pub fn new(gpu: impl Into<String>, shape: Shape) -> Self {
        Self {
            gpu: gpu.into(),
            job: Job { workload: Workload::Gemm, shape, dtype: Dtype::F32, batch: 1, bytes: 0 },
            is_by_bytes: false,
            cost: Cost::job(1),
            free_bytes: None,
            host_bytes: None,
            link_rate: None,
            memory_class: None,
            compute_capability: None,
            among: Strategy::ALL.to_vec(),
        }
    }

    /// A job of a workload on this many bytes of data. A GEMM is then of squares.
    ///
    /// Other workloads go by one more pass over data that is in place, unless `reuse` is above 1.
    ///
    /// ```
    /// use oversub::{GpuMemory, Query, Results, Workload};
    ///
    /// let query = Query::for_bytes("A100 40GB", Workload::Scan, 48_000_000_000);
    /// let answer = Results::builtin().recommend(&query)?;
    /// assert_eq!(answer.gpu_memory, GpuMemory::Spill);
    /// println!("{:?} times slower than if it fitted", answer.slowdown);
    /// # Ok::<(), oversub::RecommendError>(())
    /// ```
    pub fn for_bytes(gpu: impl Into<String>, workload: Workload, bytes: u64) -> Self {
        let mut query = Self { is_by_bytes: true, ..Self::new(gpu, Shape::square(1)) };
        query.job.bytes = bytes;
        query.workload(workload)
    }

    /// The workload. Of those but GEMM, only `gemv` has a shape.
    pub fn workload(mut self, workload: Workload) -> Self {
        self.job.workload = workload;
        self
    }

    /// The columns that `gemv` multiplies by: 1 for decoding, hundreds for prefill.
    pub fn columns(mut self, columns: u64) -> Self {
        if self.job.workload.properties().size == SizeUnit::Weights {
            self.job.shape.n = columns;
        }
        self
    }

    /// The number type.
    pub fn dtype(mut self, dtype: Dtype) -> Self {
        self.job.dtype = dtype;
        self
    }

    /// How many GEMMs of the shape are held at once, each on matrices of its own.
    pub fn batch(mut self, gemms: u64) -> Self {
        self.job.batch = gemms;
        self
    }

    /// How many passes use the same data.
    pub fn reuse(mut self, times: u64) -> Self {
        self.cost.reuse = times;
        self
    }

    /// Whether the program keeps its buffers, so that allocating and freeing do not count.
    pub fn cached(mut self, cached: bool) -> Self {
        self.cost.setup = !cached;
        self
    }

    /// The device memory at hand. The default is what was free in the GPU's runs, or else the catalogue's.
    pub fn free_bytes(mut self, bytes: u64) -> Self {
        self.free_bytes = Some(bytes);
        self
    }

    /// The host memory at hand. Strategies that need more are ruled out.
    pub fn host_bytes(mut self, bytes: u64) -> Self {
        self.host_bytes = Some(bytes);
        self
    }

    /// The bytes a second that a copy from pinned memory reaches, for a narrow slot or an external GPU.
    pub fn link_rate(mut self, bytes_per_second: u64) -> Self {
        self.link_rate = Some(bytes_per_second);
        self
    }

    /// The GPU's memory class. The default is the class in its runs.
    pub fn memory_class(mut self, class: MemoryClass) -> Self {
        self.memory_class = Some(class);
        self
    }

    /// The GPU's compute capability, for one that the catalogue lacks.
    pub fn compute_capability(mut self, major: u32, minor: u32) -> Self {
        self.compute_capability = Some(ComputeCapability(major, minor));
        self
    }

    /// Chooses only between these strategies.
    pub fn among(mut self, strategies: &[Strategy]) -> Self {
        self.among = Strategy::ALL.iter().copied().filter(|s| strategies.contains(s)).collect();
        self
    }

    pub(crate) fn link(&self) -> Option<f64> {
        self.link_rate.map(|rate| rate as f64)
    }

    /// The same question, with the shape and the cost that its workload and bytes imply, or else
    /// what makes it meaningless.
    pub(crate) fn resolved(&self) -> Result<Self, &'static str> {
        let Job { workload, shape: shape @ Shape { m, n, k, .. }, batch, bytes, .. } = self.job;
        let dtype = if workload.has_rows() { Dtype::F32 } else { self.job.dtype };
        let (job, elements) = (Job { dtype, ..self.job }, bytes / dtype.bytes() / batch.max(1));
        let job = match workload.properties().size {
            _ if !self.is_by_bytes => job.with_shape(shape),
            SizeUnit::Bytes(_) => job.with_bytes(bytes),
            SizeUnit::Weights => {
                let k = elements.isqrt().clamp(1, GEMV_ROW);
                Job { shape: Shape::new(1, 1, k), ..job }.with_columns(n)
            }
            SizeUnit::Matrices => {
                Job { shape: Shape::square((elements / 3).isqrt().max(1)), ..job }
            }
        };
        let is_mostly_columns = job.columns() > 1 && job.shape.m < elements / job.shape.k / 2 + 1;
        let flaws = [
            (self.gpu.trim().is_empty(), "the GPU's name is empty"),
            (m.min(n).min(k) == 0, "each dimension must be at least 1"),
            (self.is_by_bytes && bytes == 0, "the bytes must be above zero"),
            (!workload.is_runnable(), "there is advice only for the workloads that `run` takes"),
            (
                workload.has_rows() && !self.is_by_bytes,
                "this workload has no shape: give its bytes",
            ),
            (
                self.is_by_bytes && is_mostly_columns,
                "so many columns leave under half of the bytes for weights: give the shape",
            ),
            (workload.is_steady() && batch > 1, "only gemm takes a batch"),
            (batch == 0, "the batch must be at least 1"),
            (self.cost.reuse == 0, "reuse must be at least 1"),
            (self.link_rate == Some(0), "the link's rate must be above zero"),
            (self.among.is_empty(), "there are no strategies to choose between"),
        ];
        let cost =
            if workload.is_steady() && self.cost.reuse == 1 { Cost::STEADY } else { self.cost };
        match flaws.into_iter().find(|(is_flawed, _)| *is_flawed) {
            Some((_, flaw)) => Err(flaw),
            None => Ok(Self { job, cost, ..self.clone() }),
        }
    }
}
