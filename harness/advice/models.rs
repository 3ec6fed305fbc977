//! The one grouping of runs by GPU model.

use super::catalogue::{Spec, lookup};
use super::names;
use super::series::Series;
use crate::record::{Run, Source};
use oversub_model::{Bytes, ComputeCapability, MemoryClass};
use std::collections::BTreeMap;

/// Cards of one name are different models if their memory differs by more. ECC takes up to an eighth.
const SAME_CARD: f64 = 1.15;

/// The runs of one name, memory class and amount of memory.
#[derive(Debug, Clone)]
pub struct Model<'a> {
    pub name: &'a str,
    /// As recorded.
    pub class: Option<MemoryClass>,
    /// Given only where it tells cards of one name apart.
    pub memory: Option<u64>,
    /// Most trusted first.
    pub runs: Vec<&'a Run>,
    /// Every row of its runs, in order of key.
    pub series: Vec<Series<'a>>,
    pub(crate) spec: Spec,
}

/// In order of name. Of those that share a name, the most trusted is first, and then the smallest.
pub fn group<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Vec<Model<'a>> {
    let mut runs = Vec::from_iter(runs);
    runs.sort_by_key(|run| (trust(run), run.machine.memory_class, &run.machine.gpu, &run.name));
    let mut models = Vec::new();
    for named in grouped(runs, |run| names::model(&run.machine.gpu)).into_values() {
        let (name, first) = (named[0].machine.gpu.as_str(), models.len());
        let spec = lookup(name);
        let usual = spec.class.or(named.iter().find_map(|run| run.machine.memory_class));
        for (_, alike) in grouped(named, |run| run.machine.memory_class.or(usual).map(without_hmm))
        {
            let mut sizes: Vec<u64> = alike.iter().filter_map(|run| memory(run)).collect();
            sizes.sort_unstable();
            sizes.dedup_by(|next, kept| *next as f64 <= SAME_CARD * *kept as f64);
            let size = |run: &Run| sizes.iter().rfind(|&&size| Some(size) <= memory(run)).copied();
            for (size, runs) in grouped(alike, |run| size(run).or(sizes.first().copied())) {
                let class = runs.iter().find_map(|run| run.machine.memory_class);
                let memory = size.filter(|_| sizes.len() > 1);
                let model =
                    Model { name, class, memory, runs, series: Vec::new(), spec: spec.clone() };
                models.push(Model { series: model.series(), ..model });
            }
        }
        models[first..].sort_by_key(|model| trust(model.runs[0]));
    }
    models
}

/// The items of each key, in their order.
pub(super) fn grouped<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> BTreeMap<K, Vec<T>> {
    let mut groups: BTreeMap<K, Vec<T>> = BTreeMap::new();
    items.into_iter().for_each(|item| groups.entry(key(&item)).or_default().push(item));
    groups
}

/// The median, or the larger of two.
pub(super) fn middle(values: impl Iterator<Item = u64>) -> Option<u64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    values.get(values.len() / 2).copied()
}

/// Lower is trusted more: a user's own runs, then measured, imported and published ones.
pub(super) fn trust(run: &Run) -> (bool, bool, bool) {
    let source = run.machine.source;
    (run.builtin, source == Source::Published, source == Source::Imported)
}

/// A major version, a name and a memory class. Data-centre and desktop Blackwell share only the name.
type Architecture = (u32, String, Option<MemoryClass>);

pub(crate) fn architecture(
    capability: Option<ComputeCapability>,
    class: Option<MemoryClass>,
) -> Option<Architecture> {
    capability.map(|own| (own.0, own.architecture(), class.map(without_hmm)))
}

/// HMM changes nothing about cudaMalloc, pinned or managed memory.
fn without_hmm(class: MemoryClass) -> MemoryClass {
    if class == MemoryClass::SoftwareCoherent { MemoryClass::Full } else { class }
}

fn memory(run: &Run) -> Option<u64> {
    run.machine.total_bytes.or_else(|| free(run))
}

fn free(run: &Run) -> Option<u64> {
    let rows = run.rows.iter().filter(|row| row.case.capacity.is_none());
    (run.machine.free_bytes)
        .or_else(|| rows.filter_map(|row| row.free_bytes).max())
        .or(run.machine.total_bytes)
}

impl Model<'_> {
    /// `class`, or else the one that a GPU of this name has on Linux.
    pub(crate) fn likely_class(&self) -> Option<MemoryClass> {
        self.class.or(self.spec.class)
    }

    /// Whether its runs hold for a GPU of this class.
    pub(crate) fn suits(&self, class: MemoryClass) -> bool {
        self.likely_class().is_none_or(|own| without_hmm(own) == without_hmm(class))
    }

    pub(crate) fn architecture(&self) -> Option<Architecture> {
        architecture(self.compute_capability(), self.likely_class())
    }

    pub fn compute_capability(&self) -> Option<ComputeCapability> {
        let recorded = self.runs.iter().find_map(|run| run.machine.compute_capability);
        recorded.or(self.spec.compute_capability)
    }

    /// What was free with no ballast: the median over the most trusted runs that say.
    pub(crate) fn free_bytes(&self) -> Option<u64> {
        let mut trusted = self.runs.chunk_by(|a, b| trust(a) == trust(b));
        trusted.find_map(|runs| middle(runs.iter().filter_map(|run| free(run))))
    }

    /// What tells it from another model of its name.
    pub(crate) fn variant(&self) -> String {
        let class = self.likely_class().map_or("unknown", MemoryClass::name);
        let memory = self.memory.map(|bytes| format!("{} and ", Bytes(bytes)));
        format!("{}memory class {class}", memory.unwrap_or_default())
    }
}
