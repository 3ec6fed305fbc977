//! Each released format's fixture must open whole for ever.

use super::*;
use serde_json::Value;

/// A later version may add fields, but never lose or change one.
fn assert_keeps(written: &Value, original: &Value) {
    match original.as_object() {
        Some(fields) => fields.iter().for_each(|(key, value)| assert_keeps(&written[key], value)),
        None => assert_eq!(written, original),
    }
}

#[test]
fn every_column_opens_with_its_value() {
    let figure = |low, median, high| Some(Figure { median, interval: Some((low, high)) });
    let case = Case::new(Strategy::Streamed, Dtype::F32, Shape::new(100, 200, 300));
    let case = Case { workload: Workload::CheckBlas, batch: 2, capacity: Some(500_000), ..case };
    let phases = Phases {
        inward: Some(0.5),
        gemm: Some(1.25),
        outward: Some(0.375),
        host_read: Some(0.03125),
    };
    let rows = open(&fixture(1)).rows;
    let expected = Row {
        case,
        bytes: 880_000,
        free_bytes: Some(499_000),
        status: Status::Ok,
        reason: "made up".into(),
        setup: figure(0.0625, 0.125, 0.25),
        first: figure(2.0, 2.25, 2.5),
        steady: figure(1.0, 1.125, 1.5),
        phases,
        samples: Some(2),
        stopped: Some(Stop::Settled),
        moved_in_bytes: Some(720_000),
        moved_out_bytes: Some(160_000),
        floor_s: Some(1.75),
        resident_s: Some(1.0625),
        leaked_bytes: Some(512),
        detail: "tiles 50, 100".into(),
        ..Row::new(case, Status::Ok, "")
    };
    assert_eq!(rows[0], expected);
    let expected = Row {
        steady_floor_s: Some(0.875),
        link_in_bytes: Some(730_000),
        link_out_bytes: Some(170_000),
        major_faults: Some(3),
        suspect: Some(Suspect::BeatsFloor),
        ..expected
    };
    assert_eq!(open(&fixture(2)).rows[0], expected);
    assert_eq!(open(&fixture(3)).rows[0], Row { steady_samples: Some(4), ..expected });
    assert_eq!(rows[1].reason, "=made up, \"quoted\"");
    assert_eq!(rows.len(), 13);

    let (round, timing, seconds) = (1, Timing::Phased, 2.15625);
    let expected = Sample { case, round, timing, seconds, phases, throttled: true, outlier: false };
    assert_eq!(samples_in(&fixture(1))[4], expected);
}

#[test]
fn every_field_has_a_column() {
    let (run, profile) = (open(&fixture(3)), fixture("3-profile"));
    let copy = tempfile::tempdir().unwrap();
    copy_run(&profile, copy.path());
    for (row, columns) in [
        (serde_json::json!(run.rows[0]), cases::COLUMNS),
        (serde_json::json!(samples_in(&fixture(3))[0]), samples::COLUMNS),
        (serde_json::json!(open(&profile).programs[0]), program::COLUMNS),
        (
            serde_json::json!(Writer::resume_profile(copy.path()).unwrap().1[0]),
            program::SAMPLE_COLUMNS,
        ),
    ] {
        for field in row.as_object().unwrap().keys() {
            let names = [field.clone(), format!("{field}_high_s")];
            assert!(names.iter().any(|name| columns.contains(&name.as_str())), "{field}");
        }
    }
}

fn json(dir: &Path) -> Value {
    serde_json::from_str(&text_of(dir, machine::FILE)).unwrap()
}

#[test]
fn writing_what_was_read_gives_the_same_files() {
    let (run, samples) = (open(&fixture(3)), samples_in(&fixture(3)));
    assert_eq!([run.rows[2].case.workload, samples[5].case.workload], [Workload::Gemm; 2]);
    let dir = tempfile::tempdir().unwrap();
    Writer::create(dir.path(), &run.machine).unwrap().finish_with(&run.rows, samples).unwrap();
    for name in [cases::FILE, samples::FILE] {
        assert_eq!(text_of(dir.path(), name), text_of(&fixture(3), name));
    }
    assert_keeps(&json(dir.path()), &json(&fixture(3)));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 3);
}

#[test]
fn an_older_format_resumes_as_the_newest_with_nothing_lost() {
    for old in [1, 2].map(fixture) {
        let dir = tempfile::tempdir().unwrap();
        copy_run(&old, dir.path());
        Writer::resume(dir.path()).unwrap();
        assert_eq!(cases(text_of(dir.path(), cases::FILE)).unwrap().0, open(&old).rows);
        assert_eq!(samples_in(dir.path()), samples_in(&old));
        let mut expected = json(&old);
        expected["format"] = machine::FORMAT.into();
        assert_keeps(&json(dir.path()), &expected);
    }
}

#[test]
fn a_profile_opens_with_every_column_and_is_written_back_the_same() {
    let stored = fixture("3-profile");
    let copy = tempfile::tempdir().unwrap();
    copy_run(&stored, copy.path());
    let (run, samples) = (open(&stored), Writer::resume_profile(copy.path()).unwrap().1);
    let expected = ProgramRow {
        program: "=solver".into(),
        memory: GpuMemory::Spill,
        ratio: Some(2.0),
        capacity_bytes: Some(6 << 30),
        status: Status::Ok,
        reason: String::new(),
        bytes: Some(12 << 30),
        held_bytes: Some(11 << 30),
        host_bytes: Some(5 << 30),
        moved_bytes: Some(7 << 30),
        settled_s: Some(2.5),
        processes: Some(1),
        time: Some(Figure { median: 0.75, interval: Some((0.625, 0.875)) }),
        samples: Some(2),
        result: "-1.5".into(),
    };
    assert_eq!((&run.programs[2], run.programs.len(), run.rows.len()), (&expected, 5, 0));

    let dir = tempfile::tempdir().unwrap();
    Writer::create(dir.path(), &run.machine)
        .unwrap()
        .save_profile(&samples, &run.programs)
        .unwrap();
    for name in [cases::FILE, samples::FILE] {
        assert_eq!(text_of(dir.path(), name), text_of(&stored, name));
    }
    assert_keeps(&json(dir.path()), &json(&stored));
}

#[test]
fn no_cell_of_a_stored_run_is_lost_or_changed_by_reading() {
    let cells = |table: &[u8]| -> Vec<std::collections::BTreeMap<String, String>> {
        csv::Reader::from_reader(table).into_deserialize().map(Result::unwrap).collect()
    };
    let results = Path::new(env!("CARGO_MANIFEST_DIR")).join("results");
    let runs = load(std::slice::from_ref(&results)).unwrap().runs;
    assert!(runs.iter().any(|run| run.machine.format < machine::FORMAT));
    for run in runs.iter().filter(|run| run.programs.is_empty()) {
        let stored = cells(&fs::read(results.join(&run.name).join(cases::FILE)).unwrap());
        let written = cells(&cases::to_table(&run.rows));
        assert_eq!(stored.len(), written.len(), "{}", run.name);
        for (stored, written) in stored.iter().zip(&written) {
            for (column, was) in stored.iter().filter(|(_, cell)| !cell.is_empty()) {
                let is = &written[column];
                let is_same_number = was.parse::<f64>().is_ok_and(|was| is.parse() == Ok(was));
                assert!(is == was || is_same_number, "{}: {column} {was} {is}", run.name);
            }
        }
    }
}
