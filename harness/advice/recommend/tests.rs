use super::*;
use crate::managed::Verdict;
use crate::synthetic::{SIZES, absent, bisect, curve, job, noisy, ran, run};
use Strategy::*;
use oversub_model::{Bound, Case, Limit, Limits, LinkRates, Row, Shape, Status};

const H100: &str = "NVIDIA H100 80GB HBM3";
const BALLAST: u64 = 4 << 30;

/// Setup, first and steady times with the usual trade-offs.
fn times(strategy: Strategy, n: u64) -> [f64; 3] {
    let (bytes, gemm) = (12.0 * (n * n) as f64, 1.5e-5 + (n as f64).powi(3) / 25e12);
    let pinning = 1e-3 + bytes / 2e9;
    match strategy {
        Device => [2e-4, 1.5e-5 + bytes / 7e9 + gemm, gemm],
        ZeroCopy => [pinning, gemm + bytes * n as f64 / 2e11, gemm + bytes * n as f64 / 2e11],
        _ => [pinning + 2e-4, 1e-5 + bytes / 5e10 + gemm, gemm],
    }
}

fn full(n: u64) -> Row {
    absent(Device, n, Status::OutOfMemory)
}

fn under_ballast(row: Row) -> Row {
    Row { case: Case { capacity: Some(BALLAST), ..row.case }, free_bytes: Some(BALLAST), ..row }
}

/// Like a default sweep: explicit strategies, managed refused, and three sizes under a ballast.
fn sweep() -> Run {
    let mut rows = Vec::new();
    for n in SIZES {
        rows.extend([Device, Pinned, ZeroCopy].map(|s| job(s, n, times(s, n))));
        rows.push(absent(Managed, n, Status::Refused));
    }
    for n in [17_920, 20_480, 25_600] {
        let fitting = (n < 19_000).then(|| job(Pinned, n, times(Pinned, n)));
        let pinned = fitting.unwrap_or(absent(Pinned, n, Status::OutOfMemory));
        let tiled = [job(Streamed, n, [9.0, 1.0, 1.0]), job(CublasXt, n, [9.0, 4.0, 4.0])];
        rows.extend(tiled.into_iter().chain([pinned]).map(under_ballast));
    }
    let mut run = run(H100, rows);
    run.machine.memory_class = Some(MemoryClass::Full);
    run.machine.free_bytes = Some(80_000_000_000);
    run
}

fn answer(runs: &[Run], query: &Query) -> Result<Recommendation, RecommendError> {
    Advisor::new(runs).recommend(query)
}

fn square(gpu: &str, n: u64) -> Query {
    Query::new(gpu, Shape::square(n))
}

fn choice(runs: &[Run], query: Query) -> (Strategy, Basis) {
    let answer = answer(runs, &query).unwrap();
    assert!(answer.basis < Basis::SimilarGpu || answer.estimated, "{answer:?}");
    (answer.strategy, answer.basis)
}

#[test]
fn our_built_in_runs_that_disagree_say_by_how_much() {
    let says = |slower: f64, builtin, source| {
        let hosts = [1.0, slower].map(|speed| {
            let mut host = Run { builtin, ..run(H100, curve(Pinned, &SIZES, |n| speed * n)) };
            host.machine.source = source;
            host
        });
        let notes = answer(&hosts, &square(H100, 1024).among(&[Pinned])).unwrap().notes;
        notes.join(" ").contains(&format!("differed by {slower} times"))
    };
    assert!(says(1.6, true, Source::Measured) && !says(1.1, true, Source::Measured));
    assert!(!says(1.6, false, Source::Measured) && !says(1.6, true, Source::Published));
}

#[test]
fn the_choice_follows_the_job_and_is_an_estimate_for_another_dtype_shape_or_batch() {
    let (h100, kept) = (|n| square("h100", n), |n| square("h100", n).cached(true));
    let bytes = Shape::square(1024).bytes(Dtype::F32);
    for (query, expected) in [
        (h100(32), (Device, Basis::Measured)),
        (kept(32), (ZeroCopy, Basis::Measured)),
        (kept(40).reuse(99), (Device, Basis::Interpolated)),
        (kept(3000), (Pinned, Basis::Interpolated)),
        (kept(25_600), (Pinned, Basis::Rule)),
        (kept(512).dtype(Dtype::F64), (Pinned, Basis::Rule)),
        (kept(512).batch(4), (Pinned, Basis::Rule)),
        (Query::new("h100", Shape::new(1024, 1024, 64)).cached(true), (Pinned, Basis::Rule)),
        (h100(1024).free_bytes(bytes), (Device, Basis::Measured)),
        (h100(1024).free_bytes(bytes - 1), (Streamed, Basis::Rule)),
        (h100(25_600).free_bytes(BALLAST), (Streamed, Basis::Measured)),
        (h100(100_000), (Streamed, Basis::Rule)),
        (square("h200", 512), (Device, Basis::SimilarGpu)),
        (square("a100", 512), (Device, Basis::Rule)),
        (h100(512).memory_class(MemoryClass::Limited), (Device, Basis::Rule)),
    ] {
        assert_eq!(choice(&[sweep()], query.clone()), expected, "{query:?}");
    }
    for query in [square(" ", 1), h100(0), h100(1).reuse(0), h100(1).link_rate(0)] {
        assert!(matches!(answer(&[sweep()], &query), Err(RecommendError::InvalidQuery { .. })));
    }
}

#[test]
fn what_was_refused_is_not_measured_and_never_slower() {
    let answer =
        answer(&[sweep()], &square("h100", 1024).cached(true).among(&[Device, Pinned, Managed]))
            .unwrap();
    assert!(answer.not_measured.contains(&Managed));
    assert_eq!((answer.tied, answer.runner_up), (vec![], Some(Device)));
    assert_eq!(answer.margin, Some(times(Device, 1024)[1] / times(Pinned, 1024)[1] - 1.0));
    assert_eq!(answer.managed_default.answer, Verdict::NotMeasured);
}

#[test]
fn after_bisection_unseen_sizes_get_a_strategy_within_five_percent_of_the_best() {
    let mut random = fastrand::Rng::with_seed(7);
    let strategies = [Device, Pinned, ZeroCopy];
    let rows = bisect(&strategies, |s, n| noisy(s, n, times(s, n)[1], 0.03, 15, &mut random));
    let runs = [run(H100, rows)];
    for n in (0..200).map(|step| (16.0 * 1024f64.powf(f64::from(step) / 200.0)) as u64) {
        let best = strategies.map(|s| times(s, n)[1]).into_iter().fold(f64::MAX, f64::min);
        let chosen = choice(&runs, square("h100", n).cached(true)).0;
        assert!(times(chosen, n)[1] <= 1.05 * best, "{chosen} at {n}");
    }
}

#[test]
fn managed_memory_wins_only_clearly() {
    let with =
        |time| [run("T4", [ran(Device, 64, 1.0), ran(Pool, 64, 0.99), ran(Managed, 64, time)])];
    let tie = answer(&with(0.97), &square("t4", 64)).unwrap();
    assert_eq!((tie.strategy, tie.tied), (Device, vec![Managed, Pool]));
    assert_eq!(choice(&with(0.5), square("t4", 64)).0, Managed);
    assert_eq!(choice(&with(0.5), square("t4", 64).among(&[Device, ZeroCopy])).0, Device);
}

#[test]
fn running_out_just_under_a_ballast_rules_nothing_out_on_the_whole_card() {
    let mut run = sweep();
    let rows = [absent(Pinned, 18_900, Status::OutOfMemory), ran(Streamed, 18_900, 1.0)];
    run.rows.extend(rows.map(under_ballast));
    let (runs, query) = ([run], square("h100", 18_900).cached(true));
    assert_eq!(choice(&runs, query.clone()).0, Pinned);
    assert_ne!(choice(&runs, query.free_bytes(BALLAST)).0, Pinned);
}

#[test]
fn paging_is_advised_only_on_this_gpu_and_as_far_as_it_beat_a_rival() {
    let with = |rows: &[(Strategy, u64, f64)]| {
        let mut run = sweep();
        run.rows.extend(
            rows.iter().map(|&(it, n, first)| under_ballast(job(it, n, [1.0, first, first]))),
        );
        [run]
    };
    let past = |gpu, n| square(gpu, n).free_bytes(BALLAST).cached(true);
    let quick = with(&[(Managed, 20_480, 0.5), (Managed, 25_600, 0.6)]);
    assert_eq!(choice(&quick, past("h100", 25_600)), (Managed, Basis::Measured));
    let cannot_page = past("h100", 25_600).memory_class(MemoryClass::Limited);
    for query in [past("h100", 25_700), past("h200", 25_600), cannot_page] {
        assert_eq!(choice(&quick, query.clone()).0, Streamed);
        assert!(answer(&quick, &query.among(&[Managed])).is_err());
    }
    assert_eq!(choice(&with(&[(Managed, 23_000, 0.01)]), past("h100", 23_000)).0, Streamed);
    let beyond_the_policy = with(&[(Managed, 40_000, 3.0), (Streamed, 40_000, 9.0)]);
    assert_eq!(choice(&beyond_the_policy, past("h100", 40_000)).0, Streamed);
}

#[test]
fn a_strategy_that_was_skipped_or_broke_at_a_size_does_not_win_there() {
    for status in [Status::Skipped, Status::WrongResult] {
        let mut rows =
            [curve(Device, &[2048, 4096], |n| n), curve(Pool, &[2048, 4096], |n| n / 2.0)].concat();
        rows.extend([ran(Streamed, 2048, 1.0), absent(Streamed, 4096, status)]);
        let runs = [run("T4", rows)];
        let chosen = [2048, 4096, 8192].map(|n| choice(&runs, square("t4", n)).0);
        assert_eq!(chosen, [Streamed, Pool, Pool]);
    }
}

#[test]
fn a_strategy_that_only_ever_ran_alone_does_not_win_on_that() {
    for strategy in [ZeroCopy, Managed] {
        let runs = [run(H100, SIZES.map(|n| job(strategy, n, times(ZeroCopy, n))))];
        assert_ne!(choice(&runs, square("h100", 4096).cached(true)).0, strategy);
        assert_eq!(choice(&runs, square("h100", 4096).among(&[strategy])).1, Basis::Measured);
    }
}

#[test]
fn a_win_at_tiny_sizes_is_not_carried_to_large_ones() {
    let runs = [run("T4", [ran(ZeroCopy, 32, 2e-5), ran(Pinned, 32, 4e-5)])];
    assert_eq!(choice(&runs, square("t4", 40).cached(true)), (ZeroCopy, Basis::Rule));
    assert_eq!(choice(&runs, square("t4", 4096).cached(true)), (Pinned, Basis::Rule));
}

#[test]
fn far_below_its_own_sizes_a_gpu_goes_by_the_next_nearest_runs() {
    let large = [Device, Pinned].map(|own| job(own, 4096, times(own, 4096)));
    let runs = [sweep(), run("NVIDIA H200", large)];
    let chosen = [32, 3000, 4096].map(|n| choice(&runs, square("h200", n).cached(true)));
    assert_eq!(
        chosen,
        [(ZeroCopy, Basis::SimilarGpu), (Pinned, Basis::Rule), (Pinned, Basis::Measured)]
    );
}

#[test]
fn another_gpus_runs_are_corrected_for_the_link_that_this_one_measured() {
    let seconds = |rate: f64| {
        let link = |rate| Some(LinkRates { inward: rate, outward: rate, duplex: 1.5 * rate });
        let mut runs = [sweep(), run("NVIDIA H200", [ran(Pinned, 64, 1.0)])];
        runs[1].rows[0].case.dtype = Dtype::F64;
        (runs[0].machine.link_rates, runs[1].machine.link_rates) = (link(50e9), link(rate));
        answer(&runs, &square("h200", 1024).cached(true)).unwrap().seconds.unwrap()
    };
    assert!((1.3..1.5).contains(&(seconds(35e9) / seconds(52.5e9))));
}

#[test]
fn microseconds_between_the_same_copies_crown_no_strategy() {
    let rows = [ran(Pinned, 24, 31e-6), ran(Registered, 24, 25e-6), ran(Pool, 24, 25e-6)];
    assert_eq!(choice(&[run(H100, rows)], square("h100", 24).cached(true)).0, Pinned);
}

#[test]
fn another_programs_kernel_decides_only_where_there_is_no_cublas_run() {
    let mut theirs = run(
        "Tesla T4",
        [curve(Device, &SIZES, |n| n), curve(Pinned, &SIZES, |n| 2.0 * n)].concat(),
    );
    theirs.machine.source = Source::Published;
    theirs.rows.iter_mut().for_each(|row| row.case.workload = Workload::UnifiedMemoryPerf);
    let query = square("t4", 2048).cached(true);
    assert_eq!(choice(&[theirs.clone(), sweep()], query), (Pinned, Basis::Rule));
    let alone = answer(&[theirs], &square("t4", 2048)).unwrap();
    assert_eq!((alone.strategy, alone.basis, alone.estimated), (Device, Basis::Published, true));
    let notes = alone.notes.join(" ");
    assert!(notes.contains("another program") && notes.contains("Allocation was not"), "{notes}");
}

#[test]
fn crossing_the_link_for_each_reuse_wins_only_where_arithmetic_hides_it() {
    let rows = [job(Pinned, 8192, [0.0, 0.24, 0.18]), job(Streamed, 8192, [0.0, 0.18, 0.18])];
    let runs = [run("T4", rows)];
    let thin = || Query::new("t4", Shape::new(400_000, 64, 64));
    assert_eq!(choice(&runs, square("t4", 8192).reuse(3)).0, Streamed);
    assert_eq!(choice(&runs, thin().reuse(9)).0, Pinned);
}

#[test]
fn the_verdict_is_the_architectures_with_cold_and_warm_data_apart() {
    let both = |n| [job(Device, n, [1.0, 1.0, 1.0]), job(Managed, n, [1.0, 3.0, 1.0])];
    let runs = [run("NVIDIA L4", [both(64), both(2048)].concat())];
    let verdict = |query: Query| answer(&runs, &query).unwrap().managed_default;
    let ada = verdict(square("rtx 4090", 64));
    assert_eq!((ada.answer, ada.cold, ada.warm), (Verdict::No, Verdict::No, Verdict::Yes));
    assert_eq!(ada.cold_bytes, Some([48 << 10, 48 << 20]));
    assert!(ada.summary.contains("48 KiB to 48 MiB") && ada.reasons[0].contains("L4"), "{ada:?}");
    assert_eq!(verdict(Query::for_bytes("l4", Workload::Scan, 1)).answer, Verdict::NotMeasured);
    for other in [square("t4", 64), square("rtx 4090", 64).memory_class(MemoryClass::Limited)] {
        assert_eq!(verdict(other).cold, Verdict::NotMeasured);
    }
    let [listed] = &Advisor::new(&runs).managed_by_architecture()[..] else { panic!("one") };
    assert_eq!((listed.architecture.as_str(), &listed.verdict), ("Ada", &ada));
}

#[test]
fn managed_can_be_the_default_only_if_it_is_as_fast_holds_as_much_and_does_no_harm() {
    let verdict = |class, held: u64, overhead: f64, past: Option<Row>| {
        let mut rows =
            [curve(Device, &SIZES, |n| n), curve(Managed, &SIZES, |n| n + overhead)].concat();
        rows.extend(past.into_iter().flat_map(|row| [row, full(30_000)]));
        let mut run = run("Mystery", rows);
        let limit = |bytes| Limit { bytes: Some(bytes), bound: Bound::Driver };
        let limits = Limits { device: limit(100), pinned: limit(100), managed: limit(held) };
        (run.machine.memory_class, run.machine.limits) = (Some(class), Some(limits));
        answer(&[run], &square("mystery", 64)).unwrap().managed_default.answer
    };
    let (limited, full) = (MemoryClass::Limited, MemoryClass::Full);
    assert_eq!(verdict(limited, 100, 0.0, None), Verdict::Yes);
    assert_eq!(verdict(limited, 50, 0.0, None), Verdict::No);
    assert_eq!(verdict(limited, 100, 16.0, None), Verdict::No);
    assert_eq!(verdict(full, 100, 0.0, None), Verdict::NotMeasured);
    assert_eq!(verdict(full, 100, 0.0, Some(ran(Managed, 30_000, 1e6))), Verdict::Yes);
    let hung = absent(Managed, 30_000, Status::TimedOut);
    assert_eq!(verdict(full, 100, 0.0, Some(hung)), Verdict::No);
}
