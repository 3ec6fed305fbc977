//! Kills, full disks and second writers.

use super::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn machine() -> Machine {
    Machine::new("Synthetic GPU", Source::Measured)
}

/// Two finished cases, the second with text that is hard to cut safely.
fn two_rows() -> [Row; 2] {
    let rows = open(&fixture(2)).rows;
    let awkward =
        Row { reason: "é, \"so\"\nthere\n".into(), detail: "a,\r\nµ".into(), ..rows[0].clone() };
    [Row { reason: "naïve".into(), ..rows[2].clone() }, awkward]
}

fn samples_of(row: &Row) -> Vec<Sample> {
    samples_in(&fixture(2)).into_iter().filter(|sample| sample.case == row.case).collect()
}

fn write_tables(dir: &Path, cases: &[u8], samples: &[u8]) {
    fs::write(dir.join(cases::FILE), cases).unwrap();
    fs::write(dir.join(samples::FILE), samples).unwrap();
}

/// The two tables of a run that holds `rows`.
fn tables(rows: &[Row]) -> (Vec<u8>, Vec<u8>) {
    let samples: Vec<Sample> = rows.iter().flat_map(samples_of).collect();
    (cases::to_table(rows), samples::to_table(&samples))
}

fn started_run() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    Writer::create(dir.path(), &machine()).unwrap();
    dir
}

#[test]
fn a_row_cut_at_any_byte_is_whole_or_absent() {
    let rows = two_rows();
    let (whole, _) = tables(&rows);
    for cut in tables(&rows[..1]).0.len()..=whole.len() {
        for padding in [0, 7] {
            let (read, _) = cases([&whole[..cut], &vec![0; padding]].concat()).unwrap();
            let is_whole = cut >= whole.len() - 1;
            assert_eq!(read, rows[..1 + usize::from(is_whole)], "cut at {cut}");
        }
    }
}

#[test]
fn resuming_after_a_cut_anywhere_loses_and_doubles_nothing() {
    let (rows, dir) = (two_rows(), started_run());
    let (cases, samples) = tables(&rows);
    let (first_cases, first_samples) = tables(&rows[..1]);
    let in_samples =
        (first_samples.len()..samples.len()).rev().step_by(13).map(|cut| (first_cases.len(), cut));
    let in_row = (first_cases.len()..cases.len()).rev().step_by(4).map(|cut| (cut, samples.len()));
    for (cases_cut, samples_cut) in in_samples.chain(in_row) {
        write_tables(dir.path(), &cases[..cases_cut], &samples[..samples_cut]);
        let (mut writer, run) = Writer::resume(dir.path()).unwrap();
        assert_eq!(run.rows[0], rows[0]);
        for row in &rows[run.rows.len()..] {
            writer.append(row, &samples_of(row)).unwrap();
        }
        assert_eq!(fs::read(dir.path().join(cases::FILE)).unwrap(), cases);
        assert_eq!(fs::read(dir.path().join(samples::FILE)).unwrap(), samples);
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 3);
    }
}

#[test]
fn a_kill_during_create_leaves_a_folder_that_resumes_or_starts_again() {
    let dir = started_run();
    fs::remove_file(dir.path().join(cases::FILE)).unwrap();
    fs::write(dir.path().join(samples::FILE), "strategy,dt").unwrap();
    assert_eq!(Writer::resume(dir.path()).unwrap().1.rows, []);
    assert_eq!((open(dir.path()).rows, samples_in(dir.path())), (vec![], vec![]));

    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join(samples::FILE), "").unwrap();
    fs::write(dir.path().join("machine.json.oversub-draft"), "{\"form").unwrap();
    assert_says(Writer::resume(dir.path()).unwrap_err(), "not a run");
    Writer::create(dir.path(), &machine()).unwrap();
    assert_eq!(open(dir.path()).machine, machine());
}

#[test]
fn resuming_an_edited_run_keeps_the_edited_file_too() {
    let (rows, dir) = (two_rows(), started_run());
    let edited = "N;M;K;Strategy;Dtype;Status;First_s;mine\r\n16;16;16;pinned;f64;ok;0,5;keep me";
    write_tables(dir.path(), edited.as_bytes(), &tables(&rows).1);
    Writer::resume(dir.path()).unwrap().0.append(&rows[1], &samples_of(&rows[1])).unwrap();
    let read = open(dir.path()).rows;
    assert_eq!((read[0].first, &read[1]), (Some(Figure::without_spread(0.5)), &rows[1]));
    assert_eq!(text_of(dir.path(), "cases.csv.1.bak"), edited);
    assert_eq!(samples_in(dir.path()).len(), 6);
}

#[test]
fn a_run_has_one_writer_and_is_never_overwritten() {
    let dir = tempfile::tempdir().unwrap();
    let writer = Writer::create(dir.path(), &machine()).unwrap();
    assert_says(Writer::resume(dir.path()).unwrap_err(), "another oversub is writing");
    drop(writer);
    assert_says(Writer::create(dir.path(), &machine()).unwrap_err(), "already holds a run");
    let _resumed = Writer::resume(dir.path()).unwrap();
    assert_says(Writer::resume(dir.path()).unwrap_err(), "another oversub is writing");
}

#[test]
fn what_would_damage_the_run_is_not_written() {
    let (rows, dir) = (two_rows(), started_run());
    let (mut writer, _) = Writer::resume(dir.path()).unwrap();
    writer.append(&rows[0], &[]).unwrap();
    assert_says(writer.append(&rows[0], &[]).unwrap_err(), "has a row already");
    let impossible = Row { first: Some(Figure::without_spread(f64::NAN)), ..rows[1].clone() };
    assert_says(writer.append(&impossible, &samples_of(&rows[1])).unwrap_err(), "first_s has no");
    assert_says(Machine::new("", Source::Measured).write(dir.path()).unwrap_err(), "empty");
    let run = open(dir.path());
    assert_eq!((run.machine, &run.rows[..]), (machine(), &rows[..1]));
    assert_eq!(samples_in(dir.path()), []);
}

#[test]
fn a_skipped_or_timed_out_case_is_replaced_with_its_samples() {
    let ([other, measured], dir) = (two_rows(), started_run());
    let unmeasured = |status| Row::new(measured.case, status, "no time");
    let (mut writer, _) = Writer::resume(dir.path()).unwrap();
    writer.append(&unmeasured(Status::Skipped), &[]).unwrap();
    writer.append(&other, &samples_of(&other)).unwrap();
    writer.append(&unmeasured(Status::TimedOut), &[]).unwrap();
    writer.append(&unmeasured(Status::Skipped), &[]).unwrap();
    assert_eq!(open(dir.path()).rows, [other.clone(), unmeasured(Status::TimedOut)]);

    drop(writer);
    // A retry that was killed between its samples and its row.
    let orphans = [samples_of(&other), samples_of(&measured)[..2].to_vec()].concat();
    fs::write(dir.path().join(samples::FILE), samples::to_table(&orphans)).unwrap();
    let (mut writer, _) = Writer::resume(dir.path()).unwrap();
    writer.append(&measured, &samples_of(&measured)).unwrap();
    assert_says(Writer::resume(dir.path()).unwrap_err(), "another oversub is writing");
    assert_says(writer.append(&unmeasured(Status::Skipped), &[]).unwrap_err(), "has a row");
    let files = [cases::FILE, samples::FILE].map(|file| text_of(dir.path(), file).into_bytes());
    assert_eq!(files, <[_; 2]>::from(tables(&[other, measured])));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 3);
}

#[test]
fn runs_that_start_together_get_folders_of_their_own() {
    let parent = tempfile::tempdir().unwrap();
    let started = Some("2001-02-03T04:05:06.789Z".into());
    let machine = Machine { started, ..Machine::new("../NVIDIA <H100>", Source::Measured) };
    let mut folders = std::thread::scope(|scope| {
        let make = || new_run_folder(parent.path(), &machine).unwrap();
        [(); 3].map(|()| scope.spawn(make)).map(|thread| thread.join().unwrap())
    });
    folders.sort();
    let expected = ["", "-2", "-3"]
        .map(|end| parent.path().join(format!("nvidia-h100/2001-02-03-040506{end}")));
    assert_eq!(folders, expected);
}

#[test]
fn a_slug_is_a_plain_file_name() {
    let slugs = ["..", "/etc/passwd", "-rf *", "NUL", "显卡", &"a ".repeat(99)].map(slug);
    assert_eq!(slugs[..5], ["unnamed", "etc-passwd", "rf", "nul-0", "unnamed"]);
    assert_eq!(slugs[5].len(), 63);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn text_survives_and_starts_no_formula(text in "[-=+@'\",; \t\r\n#aé1\\x00]{0,8}") {
        let case = two_rows()[0].case;
        let row = Row { detail: text.clone(), ..Row::new(case, Status::Failed, text) };
        let written = cases::to_table(std::slice::from_ref(&row));
        prop_assert_eq!(cases(&written).unwrap(), (vec![row], vec![]));
        for cell in &csv::Reader::from_reader(&written[..]).records().next().unwrap().unwrap() {
            prop_assert!(!cell.trim_start().starts_with(['=', '+', '-', '@']));
        }
    }
}
