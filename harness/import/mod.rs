//! Other tools' results and other people's archives, turned into runs.

mod archive;
mod destination;
mod found;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod headings;
mod options;
mod plain;
#[cfg(test)]
mod tests;
mod unified;
mod units;

pub(crate) use options::Options;

use destination::Destination;
use found::{Found, UNMAPPED_FILE};
use oversub_advice::record::table::Table;
use oversub_advice::record::text::{decode, one_line};
use oversub_advice::record::{self, Error, Machine, Result, Run, Source, Writer};
use oversub_model::Workload;
use std::path::Path;

const LARGEST_FILE: u64 = 64 << 20;

/// Checks all of `file`, then gives each of its runs a new folder in `out`. Overwrites nothing.
pub(crate) fn import_file(file: &Path, options: &Options, out: &Path) -> Result<Destination> {
    if record::archive::is_archive(file) {
        return archive::import(file, options, out);
    }
    let bytes = record::read_at_most(file, LARGEST_FILE)?;
    let import = Import::parse(&bytes, options).map_err(|bad| bad.in_file(file))?;
    let name = file.file_stem().unwrap_or_default().to_string_lossy();
    let mut destination = Destination::new(out, import.remarks);
    for (machine, found) in import.runs {
        let run = Run::new(&*name, machine, found.rows.clone());
        destination.add(&run, |folder| {
            if let Some(table) = &found.unmapped {
                record::replace(&folder.join(UNMAPPED_FILE), table, true)?;
            }
            Writer::create(folder, &run.machine)?.finish_with(&run.rows, found.samples())
        })?;
    }
    Ok(destination)
}

/// Every run in a table or a post.
#[derive(Debug)]
struct Import {
    runs: Vec<(Machine, Found)>,
    remarks: Vec<String>,
}

impl Import {
    fn parse(bytes: &[u8], options: &Options) -> Result<Self> {
        if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
            let fix = "save the table as CSV, or give the .tar.gz that `oversub contribute` left";
            return Err(Error::new(format!("a workbook or a zip archive, not text: {fix}")));
        }
        let (text, mut remarks) = (decode(bytes)?, Vec::new());
        let (workload, found) = match Table::parse(&text, options) {
            Ok(table) => {
                let workload = options.workload.unwrap_or(Workload::External);
                (workload, plain::parse(&table, options, &mut remarks)?)
            }
            Err(_) if unified::is_mentioned_in(&text) => {
                (Workload::UnifiedMemoryPerf, unified::parse(&text, options, &mut remarks)?)
            }
            Err(mut error) => {
                if error.cause.contains("header") {
                    error.cause += ": name other headings with --column NAME=HEADER";
                }
                return Err(error);
            }
        };
        let names = found::name_gpus(&found, &options.gpus, &mut remarks)?;
        let source = if options.credit.is_some() { Source::Published } else { Source::Imported };
        let machine = |gpu, found: &Found| Machine {
            workload,
            credit: options.credit.as_deref().map(one_line),
            notes: found.notes.clone(),
            compute_capability: found.device.capability,
            total_bytes: found.total_bytes,
            memory_class: options.memory_class,
            ..Machine::new(gpu, source)
        };
        let runs = names.into_iter().zip(found).map(|(gpu, found)| (machine(gpu, &found), found));
        Ok(Self { runs: runs.collect(), remarks })
    }
}
