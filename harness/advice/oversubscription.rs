//! How much slower a job gets as it outgrows device memory.

use super::cost::{Cost, Times};
use super::floor::Demand;
use super::series::{Key, Point, Series};
use crate::record::Run;
use oversub_model::{Case, Row, Strategy, Workload, median};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Up to this ratio a point is surely resident. Some published ratios are of total memory.
const RESIDENT: f64 = 0.951;
/// A resident case stands for those within this factor of its bytes.
const NEARBY: u64 = 4;
/// Below this ratio, overheads hide the cost of a byte or an operation.
const SMALLEST: f64 = 0.05;

/// Slowdown by bytes needed over bytes free, for one series.
#[derive(Debug, Clone)]
pub struct Curve<'a> {
    pub key: Key<'a>,
    pub runs: Vec<&'a Run>,
    pub lines: BTreeMap<Strategy, Vec<CurvePoint>>,
    /// The least slowdown that the measured rates allow, by ratio.
    pub floor: Vec<(f64, f64)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CurvePoint {
    pub n: u64,
    pub ratio: f64,
    pub bytes: u64,
    /// The workload's headline time.
    pub seconds: f64,
    /// Its time over the best that its own run's resident cases give for the same job.
    pub slowdown: f64,
}

/// A curve for each series that goes past capacity, from the runs that have a resident point.
pub fn curves<'a>(series: &[Series<'a>]) -> Vec<Curve<'a>> {
    series.iter().filter_map(curve).collect()
}

pub(crate) fn curve<'a>(series: &Series<'a>) -> Option<Curve<'a>> {
    let key = series.side(false).first().map(|_| series.key)?;
    let resident: BTreeMap<*const Run, _> = (series.runs.iter())
        .filter_map(|&run| Some((std::ptr::from_ref(run), resident_cases(run, key)?)))
        .collect();
    let slowdown = |origins: &[(&Run, &Row)], seconds: fn(&Row) -> Option<f64>| {
        let of_run = |&(run, row): &(&Run, &Row)| {
            let scaled = |&(case, seconds): &(Case, f64)| {
                let fitted = Case { strategy: case.strategy, ..row.case };
                seconds * amount(series, fitted) / amount(series, case)
            };
            let scaled = resident.get(&std::ptr::from_ref(run))?.iter().map(scaled);
            Some(seconds(row)? / scaled.reduce(f64::min)?)
        };
        median(&Vec::from_iter(origins.iter().filter_map(of_run)))
    };
    let (mut lines, mut floor) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    let mut goes_past = false;
    for point @ &Point { n, bytes, .. } in &series.points {
        let Some(ratio) = point.ratio().filter(|&ratio| ratio >= SMALLEST) else { continue };
        for (strategy, times) in point.times() {
            let Some(slowdown) = slowdown(&point.cells[&strategy].origins, headline) else {
                continue;
            };
            let seconds = Cost::headline(key.workload).of(times).median;
            lines.entry(strategy).or_default().push(CurvePoint {
                n,
                ratio,
                bytes,
                seconds,
                slowdown,
            });
            goes_past |= !point.fits;
        }
        let floors = point.cells.values().filter_map(|cell| slowdown(&cell.origins, floor_of));
        floor.extend(floors.min_by(f64::total_cmp).map(|least| (ratio, least)));
    }
    let mut runs = series.runs.clone();
    runs.retain(|&run| resident.contains_key(&std::ptr::from_ref(run)));
    goes_past.then_some(Curve { key, runs, lines, floor })
}

/// Each strategy's largest resident case in a run, with its time.
///
/// A strategy that skipped the largest size counts at one nearby, or losing the best to the budget
/// would flatter a slowdown.
fn resident_cases(run: &Run, key: Key) -> Option<Vec<(Case, f64)>> {
    let is_resident = |row: &&Row| {
        let Case { workload, dtype, shape, batch, strategy, .. } = row.case;
        (workload, dtype) == (key.workload, key.dtype)
            && key.family.contains(shape, batch)
            && row.free_bytes.map_or(strategy.must_fit(), |free| {
                row.case.bytes() as f64 <= RESIDENT * free as f64
            })
    };
    let timed =
        run.rows.iter().filter(is_resident).filter_map(|row| Some((row.case, headline(row)?)));
    let mut timed = Vec::from_iter(timed);
    let on_device = timed.iter().filter(|(case, _)| case.strategy.stays_on_device());
    let largest = on_device.map(|(case, _)| case.bytes()).max()?;
    timed.retain(|(case, _)| (largest / NEARBY..=largest).contains(&case.bytes()));
    timed.sort_by_key(|(case, _)| (case.strategy, Reverse(case.bytes())));
    timed.dedup_by_key(|(case, _)| case.strategy);
    Some(timed)
}

fn headline(row: &Row) -> Option<f64> {
    Some(Cost::headline(row.case.workload).of(&Times::of(row)?).median)
}

fn floor_of(row: &Row) -> Option<f64> {
    if row.case.workload.resembles().is_steady() { row.steady_floor_s } else { row.floor_s }
}

/// What a case's time is in proportion to, when it is resident.
fn amount(series: &Series, case: Case) -> f64 {
    match case.workload {
        // Copies are a part of its first pass, and grow more slowly than its arithmetic.
        Workload::Gemm => {
            Demand::of(case).floors(case.strategy, None, series.peaks.speeds(case.dtype, None))[1]
        }
        other if other.resembles().is_steady() => case.bytes() as f64,
        _ => case.flops(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::series::group;
    use super::super::synthetic::{ran, run};
    use super::*;
    use Strategy::{Device, Spill};
    use oversub_model::{Figure, Suspect};

    const FREE: u64 = 1 << 30;

    fn scan(strategy: Strategy, ratio: f64, seconds: f64) -> Row {
        let case = Case::of_bytes(Workload::Scan, strategy, (ratio * FREE as f64) as u64);
        let (steady, steady_floor_s) = (Some(Figure::without_spread(seconds)), Some(seconds / 2.0));
        Row { case, free_bytes: Some(FREE), steady, steady_floor_s, ..ran(strategy, 1, 99.0) }
    }

    fn slowdowns(runs: &[Run]) -> Vec<(f64, f64)> {
        let curves = curves(&group(runs));
        let points = curves.iter().flat_map(|curve| &curve.lines[&Spill]);
        points.map(|point| (point.ratio, point.slowdown)).collect()
    }

    #[test]
    fn slowdown_is_by_byte_and_against_each_runs_own_resident_point() {
        let host =
            |speed: f64| run("T4", [scan(Device, 0.5, speed), scan(Spill, 2.0, 40.0 * speed)]);
        let no_resident_point = run("T4", [scan(Spill, 2.0, 1.0), scan(Spill, 4.0, 1.0)]);
        let runs = [host(1.0), host(8.0), no_resident_point];
        assert_eq!(slowdowns(&runs), [(2.0, 10.0)]);
        assert_eq!(curves(&group(&runs))[0].floor, [(0.5, 0.5), (2.0, 5.0)]);
    }

    #[test]
    fn skipping_the_best_strategy_at_the_largest_resident_size_flatters_nothing() {
        let slowdown = |ratio| {
            let best = scan(Strategy::Pinned, ratio, ratio);
            slowdowns(&[run("T4", [scan(Device, 0.5, 1.0), best, scan(Spill, 2.0, 40.0)])])[0].1
        };
        assert_eq!([0.25, 0.0625].map(slowdown), [20.0, 10.0]);
    }

    #[test]
    fn a_point_at_the_edge_or_in_doubt_is_no_resident_point() {
        let doubted = Row { suspect: Some(Suspect::BeatsFloor), ..scan(Device, 0.75, 0.01) };
        let rows = [scan(Device, 0.5, 1.0), doubted, scan(Spill, 1.0, 8.0), scan(Spill, 2.0, 40.0)];
        assert_eq!(slowdowns(&[run("T4", rows)]), [(1.0, 4.0), (2.0, 10.0)]);
    }
}
