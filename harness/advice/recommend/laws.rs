//! The laws of the advice, over the whole catalogue and the built-in runs.

use super::*;
use crate::catalogue::Spec;
use crate::ranking::Ranking;
use crate::{catalogue, record};
use fastrand::Rng;
use oversub_model::{Shape, SizeUnit, Status};

/// A question, in parts that a test can change one at a time.
#[derive(Debug, Clone, Copy)]
struct Question<'a> {
    gpu: &'a (&'a str, Spec),
    workload: Workload,
    dtype: Dtype,
    bytes: u64,
    columns: u64,
    batch: u64,
    reuse: u64,
    cached: bool,
    free: u64,
    host: u64,
    link: Option<u64>,
    class: Option<MemoryClass>,
}

impl Question<'_> {
    /// `with_runs` is false for its twin, which has the same rates and capacity.
    fn ask(self, advisor: &Advisor, with_runs: bool) -> Option<Recommendation> {
        let (name, spec) = self.gpu.clone();
        let query = Query::for_bytes(name, self.workload, self.bytes).dtype(self.dtype);
        let query = query.columns(self.columns).batch(self.batch).reuse(self.reuse);
        let query = query.cached(self.cached).free_bytes(self.free).host_bytes(self.host);
        let query = self.link.into_iter().fold(query, Query::link_rate);
        let query = self.class.into_iter().fold(query, Query::memory_class).resolved().ok()?;
        let is_own =
            |model: &Model| model.name == name && self.class.is_none_or(|it| model.suits(it));
        let model = advisor.models.iter().find(|model| is_own(model));
        let gpu = Gpu::new(name.to_owned(), spec, model, &query);
        let gpu = Gpu { model: gpu.model.filter(|_| with_runs), ..gpu };
        explain::recommendation(&Estimator::new(advisor, &gpu, &query)).ok()
    }
}

/// Seeded questions: `each` for every GPU, workload and dtype. Half of them are near capacity.
fn questions<'a>(gpus: &'a [(&'a str, Spec)], each: usize) -> Vec<Question<'a>> {
    let (mut random, mut all) = (Rng::with_seed(20), Vec::new());
    for gpu in gpus {
        let total = gpu.1.capacity.map_or(16 << 30, |capacity| capacity.bytes);
        let kinds =
            Workload::runnable().flat_map(|own| Dtype::ALL.iter().map(move |&it| (own, it)));
        for (workload, dtype) in kinds.filter(|it| !it.0.has_rows() || it.1 == Dtype::F32) {
            for _ in 0..each {
                let mut spread = |most: f64| most.powf(random.f64()) as u64;
                let (free, link) = (total / spread(30.0), 1_000_000_000 * spread(100.0));
                let sizes = [spread(4e12), free / 2 + free / 100 * spread(400.0)];
                let [count, reuse, host] = [spread(2000.0), spread(200.0), spread(1e4) << 28];
                let count = |size| if workload.properties().size == size { count } else { 1 };
                all.push(Question {
                    gpu,
                    workload,
                    dtype,
                    bytes: sizes[random.usize(..2)],
                    columns: if random.bool() { count(SizeUnit::Weights) } else { 1 },
                    batch: if random.u8(..4) == 0 { count(SizeUnit::Matrices) } else { 1 },
                    reuse: if random.bool() { reuse } else { 1 },
                    cached: random.bool(),
                    free,
                    host: if random.u8(..8) == 0 { host } else { u64::MAX },
                    link: (random.u8(..8) == 0).then_some(link),
                    class: random.choice(MemoryClass::ALL).copied().filter(|_| random.u8(..8) == 0),
                });
            }
        }
    }
    all
}

fn with_runs<'a>(advisor: &Advisor<'a>, source: Source) -> Vec<(&'a str, Spec)> {
    let models = advisor.models.iter().filter(|model| model.runs[0].machine.source == source);
    models.map(|model| (model.name, model.spec.clone())).collect()
}

/// Checks the catalogue thinly, and the GPUs with runs, whose figures are noisy, densely.
#[test]
fn every_answer_is_possible_and_no_harder_job_is_quicker() {
    let runs = record::builtin();
    let advisor = Advisor::new(&runs);
    let mut listed = Vec::from_iter(catalogue::cards());
    listed.sort_by_key(|(_, spec)| format!("{spec:?}"));
    listed.dedup_by(|a, b| a.1 == b.1);
    let [published, measured] =
        [Source::Published, Source::Measured].map(|it| with_runs(&advisor, it));
    let all = [questions(&listed, 1), questions(&published, 3), questions(&measured, 25)].concat();
    let answered = all.iter().filter_map(|&it| Some((it, it.ask(&advisor, true)?)));
    let mut checked = 0;
    for (question, answer) in answered {
        check_is_possible(question, &answer);
        check_harder_jobs(&advisor, question, &answer);
        checked += 1;
    }
    assert!(checked > all.len() / 2, "{checked} of {}", all.len());
}

fn check_harder_jobs(advisor: &Advisor, easy: Question, answer: &Recommendation) {
    let mut random = Rng::with_seed(easy.bytes);
    let mut more = |count: u64| count + 1 + (count as f64 * random.f64().powi(3) * 3.0) as u64;
    let less_free = easy.free / (more(100) / 10) * 10;
    let harder = [
        Question { bytes: more(easy.bytes), ..easy },
        Question { free: less_free, ..easy },
        Question { reuse: more(easy.reuse), ..easy },
        Question { cached: false, ..easy },
        Question { columns: more(easy.columns), ..easy },
    ];
    let is_noisy = answer.evidence.as_ref().is_some_and(|it| it.gpu == answer.gpu);
    let one = random.usize(..harder.len());
    for hard in &harder[if is_noisy { 0..harder.len() } else { one..one + 1 }] {
        let seconds = hard.ask(advisor, true).and_then(|own| own.seconds);
        if let Some((hard_s, easy_s)) = seconds.zip(answer.seconds) {
            assert!(hard_s >= 0.95 * easy_s, "{easy:?} takes {easy_s}, {hard:?} {hard_s}");
        }
    }
}

/// No time is under the floor, and nothing is named that cannot run.
fn check_is_possible(asked: Question, answer: &Recommendation) {
    let (spec, strategy) = (&asked.gpu.1, answer.strategy);
    let (class, context) = (answer.memory_class.unwrap(), (asked, answer));
    let is_integrated = class == MemoryClass::Integrated;
    let excess = asked.bytes.saturating_sub(asked.free) as f64;
    if let Some((seconds, floor)) = answer.seconds.zip(answer.floor_seconds) {
        // Worked out apart from the model: a quarter of the excess crosses, as in `gather`.
        let link = asked.link.map(|rate| rate as f64).or(spec.link_rate).unwrap_or(f64::MAX);
        let least = excess / 4.0 / link * f64::from(asked.bytes > 1 << 30);
        assert!(seconds >= floor && floor >= least * 0.99, "{context:?}");
        assert!(answer.slowdown >= Some(1.0), "{context:?}");
    } else {
        let lacks_link = spec.link_rate.is_none() && !is_integrated;
        assert!(lacks_link || spec.flops(asked.dtype).is_none(), "no time: {context:?}");
    }
    assert_eq!(answer.oversubscribed, excess > 0.0);
    assert!(answer.host_bytes <= asked.host && answer.host_bytes as f64 >= excess, "{context:?}");
    assert!(!answer.oversubscribed || !strategy.must_fit() && !is_integrated, "{context:?}");
    assert!(strategy != Strategy::Spill || class.can_oversubscribe(), "{context:?}");
    assert!(catalogue::can_multiply(spec.compute_capability.unwrap(), asked.dtype));
    let is_xt = strategy.properties().needs == oversub_model::Needs::CublasXt;
    assert!(!is_xt || matches!(asked.dtype, Dtype::F32 | Dtype::F64), "{context:?}");
    // No built-in run has paged memory beside our own kernels.
    assert!(!strategy.is_paged(), "{context:?}");
    let source = answer.evidence.as_ref().map(|evidence| evidence.workload);
    assert!(source.is_none_or(Workload::is_runnable), "{context:?}");
}

/// A user's copy of a built-in sweep, on a host of another speed, with its small sizes cut off and
/// faults that clear again.
#[test]
fn no_harder_job_is_quicker_whatever_failed_or_is_missing_in_a_run() {
    let (builtin, mut random) = (record::builtin(), Rng::with_seed(1));
    let sweep = builtin.iter().find(|run| run.name.ends_with("h200/sweep-f32")).unwrap();
    for _ in 0..6 {
        let (mut own, least) = (Run { builtin: false, ..sweep.clone() }, 1 << random.u32(..30));
        let (speed, ballast) =
            (0.5 + random.f64(), own.rows.iter().find_map(|it| it.case.capacity));
        own.rows.retain(|row| row.bytes >= least && row.status == Status::Ok);
        for row in &mut own.rows {
            row.first = row.first.map(|first| crate::tie::scaled(first, speed));
            row.status = if random.u8(..5) == 0 { Status::Failed } else { row.status };
        }
        let runs = [sweep.clone(), own];
        let advisor = Advisor::new(&runs);
        let check = |queries: &mut dyn Iterator<Item = Query>| {
            let answers =
                queries.filter_map(|it| Some((advisor.recommend(&it).ok()?.seconds?, it)));
            let longest = answers.fold(0.0, |longest: f64, (seconds, query)| {
                assert!(seconds >= 0.95 * longest, "{seconds} after {longest}: {query:?}");
                longest.max(seconds)
            });
            assert!(longest > 0.0);
        };
        for workload in [Workload::Gemm, Workload::Scan] {
            let (cached, ballast) = (random.bool(), ballast.unwrap());
            let query = |bytes, free| {
                Query::for_bytes("h200", workload, bytes).free_bytes(free).cached(cached)
            };
            let ratios = || (0..40).map(|step| 1.02f64.powi(step));
            check(&mut (20..70).map(|step| query(1.4f64.powi(step) as u64, ballast)));
            check(&mut ratios().map(|ratio| query((ratio * ballast as f64) as u64, ballast)));
            check(&mut ratios().map(|ratio| query(ballast, (ballast as f64 / ratio) as u64)));
        }
    }
}

#[test]
fn a_gpu_with_no_runs_is_not_quicker_than_its_twin_that_has_them() {
    let runs = record::builtin();
    let advisor = Advisor::new(&runs);
    for asked in questions(&with_runs(&advisor, Source::Measured), 25) {
        let [own, twin] = [true, false].map(|with_runs| asked.ask(&advisor, with_runs)?.seconds);
        assert!(twin >= own.map(|own| 0.9999 * own), "{asked:?}: {twin:?} against {own:?}");
    }
}

#[test]
fn at_a_measured_point_the_answer_is_the_rankings_and_the_slowdown_the_pages() {
    let runs = record::builtin();
    let (advisor, mut checked) = (Advisor::new(&runs), 0);
    for series in advisor
        .models
        .iter()
        .flat_map(|it| &it.series)
        .filter(|it| it.key.source == Source::Measured)
    {
        let (key, cost) = (series.key, Cost::headline(series.key.workload));
        let curve = crate::oversubscription::curve(series);
        for (point, standing) in series.points.iter().zip(Ranking::new(series, cost).standings) {
            let Some(winner) = standing.winner.filter(|_| standing.ran() > 1) else { continue };
            let query = match key.workload.has_rows() {
                true => Query::for_bytes(key.gpu, key.workload, point.bytes),
                false => Query::new(key.gpu, point.shape).workload(key.workload),
            };
            let query = query.dtype(key.dtype).batch(point.batch).cached(true);
            let answer = advisor.recommend(&query.free_bytes(point.free_bytes.unwrap())).unwrap();
            let (context, best) = ((key, point.n, &answer), standing.costs[&winner].figure.median);
            // All resident strategies take the same steady pass.
            let named = if cost.warm && !answer.oversubscribed { winner } else { answer.strategy };
            let cost = standing.costs[&named].figure.median;
            assert!(named == winner || (cost / best - 1.0).abs() < 0.05, "{context:?}");
            let error = answer.seconds.unwrap() / cost - 1.0;
            assert!(error.abs() < 0.05 || answer.estimated && error > 0.0, "{error}: {context:?}");
            let line = curve.iter().flat_map(|curve| curve.lines.get(&named)).flatten();
            for drawn in
                line.filter(|it| it.n == point.n && answer.oversubscribed && !answer.estimated)
            {
                let error = answer.slowdown.unwrap() / drawn.slowdown.max(1.0) - 1.0;
                assert!(error.abs() < 1e-9, "{drawn:?}: {context:?}");
            }
            checked += usize::from(named == winner && !answer.estimated);
        }
    }
    assert!(checked > 100, "{checked}");
}

#[test]
fn the_largest_sizes_and_counts_overflow_nothing() {
    let runs = record::builtin();
    let advisor = Advisor::new(&runs);
    let by_bytes =
        Workload::runnable().map(|workload| Query::for_bytes("h100", workload, u64::MAX));
    for query in by_bytes.chain([Query::new("h100", Shape::square(u64::MAX)).batch(u64::MAX)]) {
        for free in [0, 1 << 30, u64::MAX] {
            let answer =
                advisor.recommend(&query.clone().reuse(u64::MAX).free_bytes(free)).unwrap();
            assert!(answer.seconds.is_some_and(f64::is_finite), "{answer:?}");
        }
    }
}
