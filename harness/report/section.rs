//! One GPU's part of the report: its series and profiled programs from one source.

use super::Options;
use super::findings::Findings;
use super::text::{count, list, shortened};
use itertools::Itertools;
use oversub_advice::cost::Cost;
use oversub_advice::defaults::{self, Range};
use oversub_advice::managed::{ArchitectureVerdict, ManagedDefault};
use oversub_advice::models::{self, Model};
use oversub_advice::recommend::Advisor;
use oversub_advice::record::{Profile, Run, Source, slug};
use oversub_advice::series::{Key, Series};
use oversub_advice::{names, oversubscription};
use oversub_model::{Bytes, ComputeCapability, Dtype, GpuMemory, Strategy, Workload};
use rayon::prelude::*;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::iter::once;

pub(super) struct Section<'a> {
    /// Safe to print.
    pub name: String,
    /// Its place on the page. No other section has it.
    pub anchor: String,
    /// Where its charts go. Sections of one GPU model share it.
    pub folder: String,
    pub source: Source,
    /// Whether the reader measured or imported it, as opposed to oversub shipping it.
    pub is_local: bool,
    /// With the runs of this source alone.
    pub model: Model<'a>,
    /// Square GEMMs first.
    pub series: Vec<Findings<'a>>,
    /// The newest first.
    pub profiles: Vec<Profile<'a>>,
    /// What `recommend` answers for square GEMMs: reusing buffers, and with allocation.
    pub advice: [Vec<Range>; 2],
    pub managed: ManagedDefault,
    /// A GPU whose architecture is unknown stands for itself.
    pub architecture: ArchitectureVerdict,
}

/// The reader's own come first, whatever they hold, and published ones last.
pub(super) fn all<'a>(runs: &'a [Run], options: &Options) -> Vec<Section<'a>> {
    // It reads the GPUs that are left out too, as `recommend` does.
    let advisor = Advisor::new(runs);
    let architectures = advisor.managed_by_architecture();
    let origin =
        |run: &&Run| (run.builtin, run.machine.source == Source::Published, run.machine.source);
    let origins = runs.iter().filter(|run| options.wants(run)).into_group_map_by(origin);
    let newest = |model: &Model<'a>| {
        Reverse(model.runs.iter().map(|run| run.machine.started.as_ref()).max())
    };
    let models = origins.into_iter().sorted_by_key(|(origin, _)| *origin).flat_map(|(_, runs)| {
        // Of oversub's own GPUs, the one with the most runs speaks for them.
        let shipped = |model: &Model| model.runs[0].builtin.then_some(Reverse(model.runs.len()));
        models::group(runs).into_iter().sorted_by_key(move |model| (shipped(model), newest(model)))
    });
    let new = |model| Section::new(model, &advisor, &architectures, &options.strategies);
    let mut sections: Vec<_> = models.collect_vec().into_par_iter().map(new).collect();
    sections.retain(|gpu| !gpu.series.is_empty() || !gpu.profiles.is_empty());

    let mut taken = HashSet::new();
    for gpu in &mut sections {
        gpu.anchor = unique(format!("gpu-{}", gpu.folder), &mut taken);
        for findings in &mut gpu.series {
            findings.stem = unique(format!("{}/{}", gpu.folder, stem(findings)), &mut taken);
        }
    }
    sections
}

/// Every series of every GPU.
pub(super) fn series<'s, 'a>(
    sections: &'s [Section<'a>],
) -> impl Iterator<Item = (&'s Section<'a>, &'s Findings<'a>)> + Clone {
    sections.iter().flat_map(|gpu| gpu.series.iter().map(move |findings| (gpu, findings)))
}

fn stem(findings: &Findings) -> String {
    let Key { dtype, family, capacity, workload, source, .. } = *findings.key();
    let is_gemm = !workload.is_steady();
    let parts = [
        Some(if is_gemm { dtype.to_string() } else { findings.workload() }),
        (source != Source::Measured).then(|| source.to_string()),
        (workload == Workload::CheckBlas).then(|| workload.to_string()),
        (is_gemm && !family.shape.is_square()).then(|| family.shape.to_string()),
        family.is_batched().then(|| format!("batch {}", family.batch)),
        capacity.map(|free| format!("ballast {}", Bytes(free).to_string().replace(' ', ""))),
    ];
    slug(&list(parts.into_iter().flatten()))
}

/// Names that differ only in what a slug drops are numbered.
pub(super) fn unique(name: String, taken: &mut HashSet<String>) -> String {
    let mut names = once(name.clone()).chain((2..).map(|number| format!("{name}-{number}")));
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

impl<'a> Section<'a> {
    fn new(
        model: Model<'a>,
        advisor: &Advisor,
        architectures: &[ArchitectureVerdict],
        shown: &[Strategy],
    ) -> Self {
        let mut series = model.series.clone();
        series.sort_by_key(|Series { key, .. }| {
            (!key.is_plain(), key.family.is_batched(), key.workload == Workload::Gemv)
        });
        let squares = series.first().filter(|series| series.key.is_plain());
        let dtype = squares.map_or(Dtype::F32, |series| series.key.dtype);
        let mut curves: HashMap<_, _> =
            oversubscription::curves(&series).into_iter().map(|it| (it.key, it)).collect();
        let findings = |series: Series<'a>| {
            let curve = curves.remove(&series.key);
            Findings::new(series, curve, shown)
        };
        let managed = advisor.managed(&model, dtype, Cost::job(1));
        let has_this = |it: &&ArchitectureVerdict| {
            it.gpus.iter().any(|gpu| names::model(gpu) == names::model(model.name))
        };
        let architecture = architectures.iter().find(has_this).cloned().unwrap_or_else(|| {
            let name = shortened(model.name, 60);
            ArchitectureVerdict {
                architecture: name.clone(),
                gpus: vec![name],
                verdict: managed.clone(),
            }
        });
        let newest_first = model.runs.iter().sorted_by_key(|run| Reverse(&run.machine.started));
        Self {
            name: shortened(model.name, 120),
            anchor: String::new(),
            folder: slug(model.name),
            source: model.runs[0].machine.source,
            is_local: !model.runs[0].builtin,
            advice: [true, false]
                .map(|cached| defaults::ranges(advisor, &model, dtype, cached, Strategy::ALL)),
            managed,
            architecture,
            series: series.into_iter().map(findings).collect(),
            profiles: newest_first.flat_map(|run| run.profiles()).collect(),
            model,
        }
    }

    pub fn is_yours(&self) -> bool {
        self.is_local && self.source == Source::Measured
    }

    pub fn architecture_name(&self) -> Option<String> {
        self.model.compute_capability().map(ComputeCapability::architecture)
    }

    pub fn origin(&self) -> String {
        format!("{}{}", if self.is_yours() { "yours, " } else { "" }, self.source)
    }

    /// For a chart, which may be read far from whoever made it.
    pub fn title(&self) -> String {
        format!("{} · {}", shortened(&self.name, 80), self.source)
    }

    /// Its architecture, memory, link and number of runs.
    pub fn description(&self) -> String {
        let links = self.model.runs.iter().filter_map(|run| run.machine.environment.get("link"));
        let parts = [
            self.architecture_name(),
            self.model.memory.map(|bytes| Bytes(bytes).to_string()),
            Some(shortened(&links.sorted().dedup().join(" or "), 60)),
            Some(count(self.model.runs.len(), "run")),
        ];
        list(parts.into_iter().flatten())
    }

    /// For each workload, the series with the most figures past capacity.
    pub fn overflows(&self) -> Vec<&Findings<'a>> {
        let figures = |it: &Findings| {
            let points = it.curve.iter().flat_map(|curve| curve.lines.values().flatten());
            points.filter(|point| point.ratio > 1.0).count()
        };
        let curves = self.series.iter().filter(|it| figures(it) > 0).sorted_by_key(|it| {
            let Key { workload, family, dtype, .. } = *it.key();
            (!workload.is_steady(), workload, family.is_batched(), dtype, Reverse(figures(it)))
        });
        curves.unique_by(|it| it.key().workload).collect()
    }

    /// The newest profile of each of the reader's own programs.
    pub fn own_programs(&self) -> impl Iterator<Item = &Profile<'a>> {
        self.profiles.iter().unique_by(|profile| profile.program).filter(|_| self.is_local)
    }

    /// The newest profile of each program that has a slowdown, with the memory that it is on.
    pub fn programs(&self) -> Vec<(&Profile<'a>, GpuMemory)> {
        let measured = self.profiles.iter().filter_map(|profile| {
            let mut memories = profile.memories();
            memories.sort_by_key(|memory| *memory != GpuMemory::Spill);
            let memory = memories.into_iter().find(|it| !profile.curve(*it).is_empty());
            profile.resident().and(memory).map(|memory| (profile, memory))
        });
        measured.unique_by(|it| it.0.program).sorted_by_key(|it| it.0.program).collect()
    }
}
