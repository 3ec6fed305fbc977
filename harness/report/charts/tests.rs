use super::*;
use crate::report::draw::{Form, Layout, Lines, Size};
use crate::report::{Options, section};
use Strategy::{Device, Managed, Pinned, Streamed, ZeroCopy};
use oversub_advice::record::{Machine, Run, Source};
use oversub_model::{Case, Dtype, Figure, Row, Shape, Status, Strategy, Workload};

const WHOLE: Layout = Layout { size: Size::DEFAULT, notes: true, credits: true };

fn absent(strategy: Strategy, n: u64, status: Status) -> Row {
    Row::new(Case::new(strategy, Dtype::F32, Shape::square(n)), status, "")
}

fn ran(strategy: Strategy, n: u64, seconds: f64) -> Row {
    Row { first: Some(Figure::without_spread(seconds)), ..absent(strategy, n, Status::Ok) }
}

fn charts_of(machine: Machine, rows: Vec<Row>) -> Vec<Chart> {
    let runs = [Run::new("run", machine, rows)];
    let sections = section::all(&runs, &Options::default());
    of_series(&sections[0], &sections[0].series[0])
        .into_iter()
        .chain(across_gpus::all(&sections).into_iter().filter(|it| it.path == "winners"))
        .collect()
}

fn measured(rows: Vec<Row>) -> Vec<Chart> {
    charts_of(Machine::new("GPU", Source::Measured), rows)
}

fn lines<'c>(charts: &'c [Chart], name: &str) -> &'c Lines {
    match &charts.iter().find(|chart| chart.path.ends_with(name)).expect(name).panels[0].form {
        Form::Lines(lines) => lines,
        _ => panic!("{name} is not a line chart"),
    }
}

/// A curve's segments, as the places and heights of their dots.
fn segments(lines: &Lines, strategy: Strategy) -> Vec<Vec<(f64, f64)>> {
    let curve = lines.curves.iter().find(|curve| curve.strategy == strategy).unwrap();
    curve.segments.iter().map(|dots| dots.iter().map(|dot| (dot.x, dot.y)).collect()).collect()
}

#[test]
fn no_line_crosses_a_case_that_has_no_time() {
    for &status in Status::ALL {
        let mut rows = vec![ran(Pinned, 16, 1.0), absent(Pinned, 32, status), ran(Pinned, 64, 3.0)];
        rows.extend([16, 32, 64].map(|n| ran(Device, n, 4.0)));
        let charts = measured(rows);
        assert_eq!(segments(lines(&charts, "time"), Pinned), [[(16.0, 1.0)], [(64.0, 3.0)]]);
        for name in ["time", "tflops", "relative"] {
            let lines = lines(&charts, name);
            assert_eq!(segments(lines, Pinned).len(), 2, "{status} in {name}");
            assert_eq!(lines.absences[0].places, [32.0]);
        }
    }
}

#[test]
fn relative_time_is_shown_only_where_device_ran() {
    let mut rows = vec![ran(Device, 16, 2.0), ran(Device, 64, 4.0), ran(Device, 256, 8.0)];
    rows.push(absent(Device, 128, Status::Skipped));
    rows.extend([16, 32, 64, 128, 256].map(|n| ran(Pinned, n, 1.0)));
    let expected = [vec![(16.0, 0.5), (64.0, 0.25)], vec![(256.0, 0.125)]];
    assert_eq!(segments(lines(&measured(rows), "relative"), Pinned), expected);
}

#[test]
fn throughput_counts_every_pass_and_every_gemm_of_a_batch() {
    let mut rows = vec![ran(Pinned, 10_000, 4.0), ran(Pinned, 20_000, 4.0)];
    rows.iter_mut().for_each(|row| (row.case.batch, row.case.workload) = (3, Workload::CheckBlas));
    let charts = measured(rows);
    assert_eq!(segments(lines(&charts, "tflops"), Pinned), [[(3.6e9, 15.0), (14.4e9, 120.0)]]);
}

#[test]
fn published_figures_carry_their_credit_and_no_tflops() {
    let machine = Machine {
        credit: Some("example.org/post".to_owned()),
        ..Machine::new("GPU", Source::Published)
    };
    for sizes in [&[32][..], &[32, 64]] {
        let mut rows =
            Vec::from_iter(sizes.iter().flat_map(|&n| [ran(Device, n, 1.0), ran(Managed, n, 2.0)]));
        rows.iter_mut().for_each(|row| row.case.workload = Workload::UnifiedMemoryPerf);
        let charts = charts_of(machine.clone(), rows);
        assert_eq!(charts.len(), sizes.len() + 1);
        for svg in charts.iter().map(|chart| chart.svg(WHOLE).text) {
            assert!(
                svg.contains("Published by others: example.org/post") && !svg.contains("TFLOP")
            );
        }
    }
}

#[test]
fn running_out_under_a_ballast_is_not_the_cards_limit() {
    const FREE: u64 = 12_000_000;
    let mut rows = vec![ran(Pinned, 500, 1.0), absent(Pinned, 2000, Status::OutOfMemory)];
    rows.extend([ran(Streamed, 500, 2.0), ran(Streamed, 2000, 9.0)]);
    rows.extend([500, 2000].map(|n| absent(Managed, n, Status::Refused)));
    for row in &mut rows {
        (row.case.capacity, row.free_bytes) = (Some(FREE), Some(FREE));
    }
    let charts = measured(rows);
    assert_eq!(lines(&charts, "time").capacity.as_ref().unwrap().0, 1000.0);
    let by_ratio = lines(&charts, "capacity");
    assert_eq!((by_ratio.brackets[0].from, by_ratio.brackets[0].to), (0.25, 4.0));
    assert_eq!(by_ratio.absences.len(), 1);
    assert_eq!(by_ratio.absences[0].label, "pinned: out of memory under the ballast");
    assert!(
        charts
            .iter()
            .all(|chart| chart.svg(WHOLE).text.contains("Not measured: managed (refused)"))
    );
}

#[test]
fn only_a_change_of_winner_is_shaded() {
    let rows = [16, 32, 64, 128].into_iter().zip([1.0, 3.0, 3.5, 9.0]).flat_map(|(n, mapped)| {
        [ran(ZeroCopy, n, mapped), ran(Pinned, n, 2.0), ran(Device, n, 4.0), ran(Managed, n, 6.0)]
    });
    let charts = measured(rows.collect());
    let brackets = lines(&charts, "time").brackets.iter();
    let brackets: Vec<_> =
        brackets.map(|bracket| (bracket.label.as_str(), bracket.decisive)).collect();
    assert_eq!(
        brackets,
        [("zero-copy → pinned: 16–32", true), ("zero-copy → device: 64–128", false)]
    );
}

#[test]
fn no_line_guesses_where_paging_sets_in() {
    let rows = [(250, 1.0), (500, 8.0), (2000, 9000.0)]
        .map(|(n, time)| Row { free_bytes: Some(12_000_000), ..ran(Managed, n, time) });
    let charts = measured(rows.into());
    let drawn = segments(lines(&charts, "slowdown"), Managed);
    assert_eq!(Vec::from_iter(drawn.iter().map(|dots| dots[0].0)), [0.25, 4.0]);
}

#[test]
fn absurd_figures_still_draw() {
    let extremes = [5e-324, 1e-30, 1.0, 1e300, f64::MAX];
    for (low, high) in extremes.iter().flat_map(|&low| extremes.map(|high| (low, high))) {
        let mut rows = vec![ran(Device, 1, low), ran(Pinned, 1, high)];
        for row in &mut rows {
            (row.floor_s, row.free_bytes, row.phases.gemm) = (Some(low), Some(1), Some(high));
            row.first.as_mut().unwrap().interval = Some((0.0, high));
        }
        let single = measured(rows.clone());
        rows.push(ran(Device, Shape::LARGEST_DIMENSION, high));
        for chart in single.iter().chain(&measured(rows)) {
            roxmltree::Document::parse(&chart.svg(WHOLE).text).unwrap();
        }
    }
}

#[test]
fn a_floor_far_below_every_time_is_cut_off_where_it_leaves_the_chart() {
    let rows = [(16, 2.0, 0.01), (256, 200.0, 100.0)];
    let rows = rows.map(|(n, time, floor)| Row { floor_s: Some(floor), ..ran(Pinned, n, time) });
    let charts = measured(rows.into());
    let floor = lines(&charts, "time").limit.0.concat();
    let floor: Vec<_> = floor.iter().map(|dot| (dot.x.round(), dot.y)).collect();
    assert_eq!(floor, [(64.0, 1.0), (256.0, 100.0)]);
}

#[test]
fn the_map_says_where_a_winner_tied_and_leaves_out_one_with_no_rival() {
    let mut rows =
        vec![ran(Managed, 16, 1.0), ran(Managed, 32, 1.0), absent(Managed, 64, Status::Skipped)];
    rows.extend([16, 32, 64].map(|n| ran(Device, n, 1.0)));
    let svg = measured(rows).pop().unwrap().svg(WHOLE).text;
    assert!(svg.contains("n = 16–64: device\noften tied with managed"), "{svg}");

    let alone = measured(vec![ran(Pinned, 16, 1.0), ran(Pinned, 32, 1.0)]);
    assert!(alone.iter().all(|chart| chart.path != "winners"));
}
