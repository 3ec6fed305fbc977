//! Result files: a run is a folder with `machine.json`, `cases.csv` and `samples.csv`.

pub mod archive;
pub mod cases;
mod error;
mod file;
mod folder;
mod load;
mod machine;
mod profile;
mod program;
pub mod samples;
pub mod table;
#[cfg(test)]
pub mod tests;
pub mod text;
mod writer;

pub use error::{Error, Result};
pub use file::{read_at_most, replace};
pub use folder::{new_folder, new_run_folder, slug};
pub use load::{Loaded, Run, builtin, load, open_unpacked, read_machine};
pub use machine::{Machine, Settings, Source, gpu_name};
pub use profile::Profile;
pub(crate) use program::PROGRAM_WORKLOAD;
pub use program::{ProfileSettings, ProgramRow, ProgramSample};
pub use text::csv_text;
pub use writer::Writer;
