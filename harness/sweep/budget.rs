//! Sharing what is left of a run's time among its cases.

use super::estimate::Estimate;

/// Any case may have this much of what remains: the smallest are the noisiest, and cost next to nothing.
const NEGLIGIBLE_SHARE: f64 = 0.003;
/// Bounds `utmost`, which the time-out must outlast.
const MOST_STRETCH: f64 = 3.0;

/// Seconds for `case`, or `None` if it must be skipped.
///
/// The cheapest cases are served first, so that a slow one never starves many quick ones. What is
/// then left buys each of them more samples.
pub(super) fn allowance(case: Estimate, later: &[Estimate], remaining: f64) -> Option<f64> {
    let mut all: Vec<_> = later.iter().copied().chain([case]).collect();
    all.sort_by(|a, b| a.least.total_cmp(&b.least));
    let (mut least, mut ample, mut dearest) = (0.0, 0.0, f64::NEG_INFINITY);
    for estimate in all {
        if least + estimate.least <= remaining {
            (least, ample, dearest) =
                (least + estimate.least, ample + estimate.ample, estimate.least);
        }
    }
    let (spare, wanted) = (remaining - least, ample - least);
    let share = if wanted <= spare { 1.0 } else { spare / wanted };
    let fair = case.least + share * (case.ample - case.least);
    (case.least <= dearest).then_some(fair.max(case.ample.min(NEGLIGIBLE_SHARE * remaining)))
}

/// Seconds for `case` should its estimate be low: more only if every later case could have as much.
pub(super) fn utmost(case: Estimate, later: &[Estimate], remaining: f64) -> f64 {
    let wanted = case.ample + later.iter().map(|later| later.ample).sum::<f64>();
    if wanted < remaining { case.ample * (remaining / wanted).min(MOST_STRETCH) } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimate(least: f64, ample: f64) -> Estimate {
        Estimate { first: 0.0, least, ample }
    }

    #[test]
    fn spare_time_is_shared_and_never_exceeds_what_is_worth_taking() {
        let later = [estimate(1.0, 5.0)];
        assert_eq!(allowance(estimate(2.0, 6.0), &later, 100.0), Some(6.0));
        assert_eq!(allowance(estimate(2.0, 6.0), &later, 7.0), Some(4.0));
        assert_eq!(allowance(estimate(2.0, 6.0), &later, 3.0), Some(2.0));
    }

    #[test]
    fn a_case_may_overrun_its_estimate_by_its_share_of_the_time_that_none_needs() {
        let (case, later) = (estimate(2.0, 6.0), [estimate(1.0, 4.0)]);
        assert_eq!(utmost(case, &later, 20.0), 12.0);
        assert_eq!(utmost(case, &later, 1000.0), 18.0);
        assert_eq!(utmost(case, &later, 9.0), 0.0);
        assert_eq!(utmost(Estimate::default(), &[], 9.0), 0.0);
    }

    #[test]
    fn a_tiny_case_is_sampled_fully_when_large_ones_take_all_the_time() {
        let large = [estimate(9.9, 30.0); 10];
        assert_eq!(allowance(estimate(0.001, 0.25), &large, 99.001), Some(0.25));
    }

    #[test]
    fn a_slow_case_gives_way_to_quick_ones() {
        let quick = [estimate(1.0, 1.0); 5];
        assert_eq!(allowance(estimate(8.0, 9.0), &quick, 10.0), None);
        assert_eq!(allowance(estimate(1.0, 1.0), &[estimate(20.0, 30.0)], 10.0), Some(1.0));
        assert_eq!(allowance(estimate(0.1, 1.0), &[], -1.0), None);
    }
}
