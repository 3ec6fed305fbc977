//! Entry points for the targets in `fuzz/`. Whatever a parser accepts must survive being written.

use super::{Import, Options};
use oversub_advice::record::Machine;
use oversub_advice::record::cases::{self, Cases};
use oversub_advice::record::samples;
use oversub_advice::record::table::Unit;
use oversub_model::Workload::{Gemm, Scan};
use oversub_model::{Bytes, Row, Sample, Shape, Status};

/// Either kind of import.
pub fn import(bytes: &[u8]) {
    let named = Options { gpus: vec!["GPU".to_owned()], ..Options::default() };
    let scan = Options { workload: Some(Scan), unit: Some(Unit::Us), ..named.clone() };
    let options = [Options::default(), named, scan];
    let import = options.iter().find_map(|options| Import::parse(bytes, options).ok());
    for (machine, found) in import.iter().flat_map(|import| &import.runs) {
        assert!(!found.rows.is_empty());
        check(machine, &found.rows, &Vec::from_iter(found.samples()));
    }
}

/// The bytes as each file of a run.
pub fn run_files(bytes: &[u8]) {
    let machine = Machine::parse(bytes).unwrap_or(Machine::new("GPU", Default::default()));
    let rows = cases::parse(bytes, Gemm).unwrap_or_default().rows;
    check(&machine, &rows, &samples::parse(bytes, Gemm).unwrap_or_default());
}

/// The text as a shape and as a size.
pub fn shapes_and_sizes(text: &str) {
    if let Ok(shape @ Shape { m, n, k }) = text.parse() {
        assert!([m, n, k].iter().all(|side| (1..=Shape::LARGEST_DIMENSION).contains(side)));
        assert_eq!(shape.to_string().parse(), Ok(shape));
    }
    if let Ok(Bytes(count)) = text.parse() {
        assert!(!text.trim().starts_with('-'));
        assert_eq!(count.to_string().parse(), Ok(Bytes(count)));
    }
}

fn check(machine: &Machine, rows: &[Row], samples: &[Sample]) {
    let read = Machine::parse(&machine.encode().unwrap()).unwrap();
    assert_eq!(Machine { format: machine.format, ..read }, *machine);
    let is_timed = |row: &Row| row.first.or(row.steady).is_some_and(|time| time.median.is_normal());
    assert!(rows.iter().all(|row| is_timed(row) == (row.status == Status::Ok)));
    let written = Cases { rows: rows.to_vec(), ..Cases::default() };
    assert_eq!(cases::parse(&cases::to_table(rows), Gemm).unwrap(), written);
    assert_eq!(samples::parse(&samples::to_table(samples), Gemm).unwrap(), samples);
}

/// Keeps these compiling, and their checks true of good input, where no fuzzer is installed.
#[test]
fn every_target_accepts_a_good_file() {
    import(include_bytes!("../../tests/fixtures/import/plain.csv"));
    import(include_bytes!("../../tests/fixtures/import/unified.txt"));
    run_files(include_bytes!("../../results/published/nvidia-l4/l4/cases.csv"));
    run_files(include_bytes!("../../results/published/nvidia-l4/l4/machine.json"));
    ["64x32x8", "1.5GiB"].into_iter().for_each(shapes_and_sizes);
}
