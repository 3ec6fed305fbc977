//! Which GPU a query is about: its runs, its rates and its memory.

use super::{Query, RecommendError};
use crate::catalogue::{self, Spec};
use crate::floor::Peaks;
use crate::models::{self, Model};
use crate::names;
use crate::record::{Run, Source};
use crate::series::NEARLY_FULL;
use oversub_model::{ComputeCapability, MemoryClass, Status};

/// The GPU asked about.
#[derive(Debug, Clone)]
pub(crate) struct Gpu<'a> {
    pub name: String,
    pub model: Option<&'a Model<'a>>,
    pub spec: Spec,
    pub class: Option<MemoryClass>,
    pub compute_capability: Option<ComputeCapability>,
    pub peaks: Peaks,
    /// The most that a job can allocate. Of a name sold in several sizes, the smallest's.
    pub free: Option<u64>,
    pub free_is: Free,
    /// Models of its name with another class or amount of memory.
    pub left_out: Vec<&'a Model<'a>>,
}

/// Where the figure for free memory comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Free {
    Given,
    Recorded,
    Listed,
    Unknown,
}

impl<'a> Gpu<'a> {
    pub fn find(models: &'a [Model<'a>], query: &Query) -> Result<Self, RecommendError> {
        let mut named = named(models, &query.gpu)?;
        let name = named.first().map_or(query.gpu.trim(), |model| model.name).to_owned();
        let suits = |model: &Model| query.memory_class.is_none_or(|class| model.suits(class));
        let too_small = |model: &Model| model.memory.is_some() && model.memory < query.free_bytes;
        let own = (0..named.len()).filter(|&at| suits(named[at]));
        let own = own.min_by_key(|&at| too_small(named[at])).map(|at| named.remove(at));
        // A name as typed may give the size that the name in the runs leaves open.
        let [listed, typed] = [&name, &query.gpu].map(|name| catalogue::lookup(name));
        let spec =
            if listed.capacity.is_none() && typed.capacity.is_some() { typed } else { listed };
        Ok(Self { left_out: named, ..Self::new(name, spec, own, query) })
    }

    /// With what `query` says of its class, compute capability and free memory.
    pub fn new(name: String, spec: Spec, own: Option<&'a Model<'a>>, query: &Query) -> Self {
        let compute_capability = (query.compute_capability)
            .or_else(|| own?.compute_capability())
            .or(spec.compute_capability);
        let class = query.memory_class.or(own.and_then(|own| own.class)).or(spec.class);
        let runs = own.map_or(&[][..], |own| &own.runs);
        // An integrated GPU that is too small has no answer, where another has the cautious one.
        let size = if class == Some(MemoryClass::Integrated) {
            spec.sizes.last()
        } else {
            spec.sizes.first()
        };
        let listed = spec.capacity.or(size.map(|size| size.capacity));
        let listed = listed.map(|capacity| less_context(capacity.bytes));
        // Published ratios are often of the size on the box, which is more than there is.
        let is_published = runs.iter().all(|run| run.machine.source == Source::Published);
        let recorded =
            own.and_then(Model::free_bytes).filter(|_| !is_published || listed.is_none());
        let (free, free_is) = match (query.free_bytes, recorded) {
            (Some(given), _) => (Some(given), Free::Given),
            (None, Some(free)) => (Some(free), Free::Recorded),
            (None, None) if spec.capacity.is_some() => (listed, Free::Listed),
            (None, None) => (listed, Free::Unknown),
        };
        // Not all that is free can be allocated.
        let rows = runs.iter().flat_map(|run| &run.rows).filter(|row| {
            let had_room = match row.free_bytes.or(row.case.capacity) {
                Some(had) => {
                    free.is_some_and(|free| free <= had)
                        && row.bytes as f64 >= NEARLY_FULL * had as f64
                }
                None => free_is != Free::Given,
            };
            had_room && row.status == Status::OutOfMemory && row.case.strategy.must_fit()
        });
        let ran_out = rows.map(|row| row.bytes.saturating_sub(1));
        let (free, peaks) = (ran_out.chain(free).min(), Peaks::new(&spec, class, runs));
        Self {
            name,
            model: own,
            spec,
            class,
            compute_capability,
            peaks,
            free,
            free_is,
            left_out: vec![],
        }
    }

    pub fn fits(&self, bytes: u64) -> bool {
        self.free.is_none_or(|free| bytes <= free)
    }

    /// Whether it is not known if these bytes fit.
    pub fn capacity_is_unknown(&self, bytes: u64) -> bool {
        let largest = self.spec.sizes.last().map_or(0, |size| size.capacity.bytes);
        self.free_is == Free::Unknown && (self.fits(bytes) || bytes <= largest)
    }

    pub fn is_integrated(&self) -> bool {
        self.class == Some(MemoryClass::Integrated)
    }

    pub fn is_model(&self, model: &Model) -> bool {
        self.model.is_some_and(|own| std::ptr::eq(own, model))
    }

    /// Whether it is this model, or has its architecture and memory class.
    pub fn is_like(&self, model: &Model) -> bool {
        let own = models::architecture(self.compute_capability, self.class);
        self.is_model(model) || own.is_some() && own == model.architecture()
    }

    /// Whether the driver, ECC or the model's size could decide if these bytes fit.
    pub fn is_near_capacity(&self, bytes: u64) -> bool {
        let near = |least: u64, most: u64| (least - least / 50..=most).contains(&bytes);
        match (self.free_is, self.spec.capacity, self.free) {
            (Free::Listed, Some(listed), _) => near(listed.least, listed.most),
            (Free::Recorded, _, Some(free)) => near(free, free.saturating_add(free / 100)),
            _ => false,
        }
    }
}

/// What is left beside a CUDA context with cuBLAS, which took about 700 MiB on an H100 and an H200.
fn less_context(total: u64) -> u64 {
    total - (total / 100).min(768 << 20)
}

/// The models of exactly this name, or else of the one name that it abbreviates.
fn named<'a>(models: &'a [Model<'a>], typed: &str) -> Result<Vec<&'a Model<'a>>, RecommendError> {
    let those = |wanted: &dyn Fn(&Model) -> bool| {
        Vec::from_iter(models.iter().filter(|model| wanted(model)))
    };
    let exact = names::model(typed);
    let mut found = those(&|model| names::model(model.name) == exact);
    let is_exact = !found.is_empty();
    if !is_exact {
        found = those(&|model| names::abbreviates(typed, model.name));
    }
    // That someone else measured one size or edition does not say which the user has.
    if found.len() > 1 && !is_exact || catalogue::lookup(typed).sizes.len() > 1 {
        let is_others = |run: &&Run| run.builtin && run.machine.source == Source::Published;
        found.retain(|model| !model.runs.iter().all(is_others));
    }
    let mut candidates = Vec::from_iter(found.iter().map(|model| model.name.to_owned()));
    candidates.dedup();
    match candidates.len() {
        0 | 1 => Ok(found),
        _ => Err(RecommendError::AmbiguousGpu { typed: typed.to_owned(), candidates }),
    }
}
