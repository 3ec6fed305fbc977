//! The tables as a header for C99 and C++.

use super::{Defaults, GpuDefaults, Range, allocations, ranges_on};
use crate::cost::Cost;
use crate::recommend::gpu::Gpu;
use crate::recommend::{Advisor, Query};
use crate::{catalogue, names};
use oversub_model::{
    ComputeCapability, Dtype, GpuMemory, HostMemoryKind, MemoryClass, Shape, Strategy,
};
use std::collections::HashMap;
use std::fmt::Display;

impl Defaults {
    /// With a second table, for an allocator, of the kinds of memory among `among`.
    pub fn to_c_header(&self, advisor: &Advisor, among: &[Strategy]) -> String {
        let strategies =
            Strategy::ALL.iter().map(|own| (constant("", own), own.properties().number));
        // A kind's number is that of the first strategy to use it, so it too never changes.
        let first = |uses: &dyn Fn(Strategy) -> bool| {
            let users = Strategy::ALL.iter().filter(|&&strategy| uses(strategy));
            users.map(|strategy| strategy.properties().number).min().unwrap_or_default()
        };
        let gpu_memory = (GpuMemory::ALL.iter()).map(|&kind| {
            (constant("GPU_", kind), first(&|own| own.properties().gpu_memory == kind))
        });
        let host_memory = (HostMemoryKind::ALL.iter()).map(|&kind| {
            (constant("HOST_", kind), first(&|own| own.properties().host_memory == kind))
        });
        let rows =
            self.gpus.iter().flat_map(|gpu| gpu.ranges.iter().map(|it| strategy_row(gpu, it)));
        let (cards, ranges) = kinds(advisor, &allocations(among));
        // Rows with names go in last, since a GPU's name may look like a placeholder.
        let by_strategy = include_str!("header.h")
            .replace("@FORMAT@", &self.format.to_string())
            .replace("@STRATEGIES@", &enumerators(strategies))
            .replace("@BRANDS@", &names::BRANDS.map(literal).join(", "))
            .replace("@ROWS@", &Vec::from_iter(rows).join("\n"));
        let dtypes = Vec::from_iter(Dtype::ALL.iter().map(|dtype| literal(dtype.name())));
        let by_kind = include_str!("kinds.h")
            .replace("@GPU_MEMORY@", &enumerators(gpu_memory))
            .replace("@HOST_MEMORY@", &enumerators(host_memory))
            .replace("@DTYPES@", &dtypes.join(", "))
            .replace("@RANGES@", &ranges)
            .replace("@CARDS@", &cards);
        by_strategy + &by_kind
    }
}

/// Rows for the GPUs with runs, the catalogue's, and two of no name; and the ranges that they index.
fn kinds(advisor: &Advisor, among: &[Strategy]) -> (String, String) {
    let query = Query::new("", Shape::square(1));
    let unnamed = [MemoryClass::Full, MemoryClass::Integrated].map(|class| {
        Gpu::new(String::new(), Default::default(), None, &query.clone().memory_class(class))
    });
    let listed = catalogue::cards().map(|(name, spec)| Gpu::new(name.into(), spec, None, &query));
    let (mut cards, mut ranges) = (String::new(), Vec::new());
    // Many cards share their rates, and so their ranges.
    let (mut by_rates, mut by_text) = (HashMap::new(), HashMap::new());
    for gpu in advisor.models.iter().map(|model| advisor.gpu_of(model)).chain(listed).chain(unnamed)
    {
        let ComputeCapability(major, minor) =
            gpu.compute_capability.unwrap_or(ComputeCapability(0, 0));
        let mut first = |(&dtype, cached): (&Dtype, bool)| {
            let rates =
                (gpu.model.map(std::ptr::from_ref), gpu.peaks.speeds(dtype, None), major, minor);
            *by_rates.entry(format!("{rates:?} {:?} {dtype} {cached}", gpu.class)).or_insert_with(
                || {
                    let rows = kind_rows(advisor, &gpu, dtype, cached, among);
                    *by_text.entry(rows.concat()).or_insert_with(|| {
                        ranges.extend(rows.iter().cloned());
                        ranges.len() - rows.len()
                    })
                },
            )
        };
        let tables = Dtype::ALL.iter().flat_map(|dtype| [(dtype, false), (dtype, true)]);
        let firsts = Vec::from_iter(tables.map(|table| first(table).to_string())).join(", ");
        let managed = advisor.managed_on(&gpu, Dtype::F32, Cost::job(1));
        cards += &format!(
            "    {{{}, \"{}\", {}, {major}, {minor}, {}u, {{\"{}\", \"{}\"}}, {{{firsts}}}}},\n",
            name_and_model(&gpu.name),
            gpu.class.map_or("", |class| class.name()),
            u8::from(gpu.model.is_some()),
            gpu.free.unwrap_or(0),
            managed.answer,
            managed.kept_buffers,
        );
    }
    (cards.trim_end().to_owned(), ranges.concat().trim_end().to_owned())
}

/// The ranges of data that fits, at any size. For a GPU with runs, those past its capacity follow.
fn kind_rows(
    advisor: &Advisor,
    gpu: &Gpu,
    dtype: Dtype,
    cached: bool,
    among: &[Strategy],
) -> Vec<String> {
    let mut all = ranges_on(advisor, &Gpu { free: None, ..gpu.clone() }, dtype, cached, among);
    if gpu.model.is_some() {
        let own = ranges_on(advisor, gpu, dtype, cached, among);
        all.extend(own.into_iter().filter(|range| range.oversubscribed));
    }
    let answer = |it: &Range| (it.gpu_memory, it.host_memory, it.basis, it.oversubscribed);
    let touches = |a: &Range, b: &Range| a.to_bytes.is_some_and(|to| to + 1 == b.from_bytes);
    let row = |alike: &[Range]| {
        let (gpu_memory, host_memory, basis, past) = answer(&alike[0]);
        let (kernels, host) = (constant("GPU_", gpu_memory), constant("HOST_", host_memory));
        let (from, to) = (alike[0].from_bytes, limit(alike[alike.len() - 1].to_bytes));
        format!("    {{{from}u, {to}, {}, {kernels}, {host}, \"{basis}\"}},\n", u8::from(past))
    };
    let rows = all.chunk_by(|a, b| answer(a) == answer(b) && touches(a, b)).map(row);
    rows.chain(["    OVERSUB_END,\n".to_owned()]).collect()
}

/// Only inside a string literal is someone else's text sure to stay text.
fn name_and_model(name: &str) -> String {
    format!("{}, {}", literal(name), literal(&names::model(name)))
}

fn strategy_row(gpu: &GpuDefaults, range: &Range) -> String {
    let Range { dtype, from_n, strategy, basis, .. } = range;
    format!(
        "    {{{}, \"{}\", {}u, \"{dtype}\", {}, {from_n}, {}, {}, \"{strategy}\", \"{basis}\", \"{}\", {}, {}}},",
        name_and_model(&gpu.gpu),
        gpu.memory_class.map_or("", |class| class.name()),
        gpu.free_bytes.unwrap_or(0),
        u8::from(range.cached),
        limit(range.to_n),
        constant("", strategy),
        range.source.map_or("", |source| source.name()),
        u8::from(range.oversubscribed),
        u8::from(range.setup_unmeasured),
    )
}

fn limit(end: Option<u64>) -> String {
    end.map_or_else(|| "UINT64_MAX".to_owned(), |end| format!("{end}u"))
}

fn enumerators(all: impl Iterator<Item = (String, u32)>) -> String {
    Vec::from_iter(all.map(|(name, number)| format!("    {name} = {number}"))).join(",\n")
}

fn constant(prefix: &str, name: impl Display) -> String {
    format!("OVERSUB_{prefix}{}", name.to_string().to_uppercase().replace('-', "_"))
}

/// Octal escapes, since a hexadecimal one would swallow the digits after it.
fn literal(text: &str) -> String {
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b" -_.,()".contains(&byte) => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}
