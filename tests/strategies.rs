//! Every strategy, through the program, on the fake driver.
#![cfg(feature = "cli")]

mod support;

use fake_cuda::{Device, Fault, Rig, When};
use std::time::Duration;
use support::{COPYING, EVERY_STRATEGY, MANAGED, MIB, Record, cleanly, oversub, small};

/// Paced copies that measure the link, for each number type.
const CALIBRATION_LAUNCHES: usize = 24;
/// What a driver installed without its PTX compiler answers.
const NO_COMPILER: Fault = Fault::Error(221);

/// What each device lacks, written down apart from the program's own table.
fn is_unsupported(device: Device, row: &Record) -> bool {
    let (strategy, dtype) = (row.strategy(), row.text("dtype"));
    let needs_paging = MANAGED[1..].contains(&strategy);
    let needs_ampere = ["tf32", "bf16"].contains(&dtype);
    (strategy.starts_with("cublasxt") && !["f32", "f64"].contains(&dtype))
        || match device {
            Device::Maxwell => needs_ampere || needs_paging || strategy == "pool",
            Device::Pascal => needs_ampere,
            Device::Wsl | Device::Integrated => needs_paging,
            Device::Vgpu => MANAGED.contains(&strategy) || strategy == "pool",
            _ => false,
        }
}

#[test]
fn each_gives_the_right_product_or_says_why_not_on_each_kind_of_gpu() {
    for device in Device::ALL.into_iter().filter(|&device| device != Device::OldDriver) {
        let arguments = "run --shape 13x9x17 --batch 2 --dtype f32,tf32,f64,f16,bf16 --strategies";
        let run = cleanly(&small(device), &format!("{arguments} {EVERY_STRATEGY}"));
        assert_eq!((run.rows.len(), run.warnings()), (5 * 13, 0));
        for row in &run.rows {
            if is_unsupported(device, row) {
                assert_eq!(row.status(), "unsupported", "{device:?} {row:?}");
                assert!(!row.text("reason").is_empty() && row.text("first_s").is_empty());
            } else {
                assert_eq!(
                    (row.status(), row.text("leaked_bytes")),
                    ("ok", "0"),
                    "{device:?} {row:?}"
                );
                assert!(
                    ["setup_s", "first_s", "steady_s"].iter().all(|time| row.number(time) > 0.0)
                );
            }
        }
    }
}

#[test]
fn each_allocates_as_its_name_says() {
    let symbols = [
        "cuMemHostAlloc",
        "cuMemHostRegister",
        "cuMemAllocAsync",
        "cuMemAllocManaged",
        "cuMemAlloc",
    ];
    for (strategy, expected) in [
        ("device", &["cuMemAlloc"][..]),
        ("pinned", &["cuMemHostAlloc", "cuMemAlloc"]),
        ("registered", &["cuMemHostRegister", "cuMemAlloc"]),
        ("pool", &["cuMemHostAlloc", "cuMemAllocAsync"]),
        ("zero-copy", &["cuMemHostAlloc"]),
        ("managed", &["cuMemAllocManaged"]),
    ] {
        let rig = small(Device::Hopper);
        cleanly(&rig, &format!("run --sizes 11 --strategies {strategy}"));
        let calls = rig.calls();
        let made = |symbol: &&str| {
            calls.iter().any(|call| {
                call.bytes == 11 * 11 * 4 && call.symbol.trim_end_matches("_v2") == *symbol
            })
        };
        assert_eq!(symbols.into_iter().filter(made).collect::<Vec<_>>(), expected, "{strategy}");
    }
}

#[test]
fn a_wrong_product_is_caught_for_each() {
    for workload in ["", "--preset check-blas"] {
        let rig = small(Device::Hopper)
            .fault("cublasSgemm", When::Always, Fault::Miscompute)
            .fault("cublasXtSgemm", When::Always, Fault::Miscompute);
        let run = oversub(&rig, &format!("run --sizes 9 --strategies {EVERY_STRATEGY} {workload}"));
        assert_eq!((run.code, run.rows.len()), (Some(1), 13));
        for row in &run.rows {
            assert_eq!((row.status(), row.text("first_s")), ("wrong-result", ""), "{row:?}");
        }
    }
}

#[test]
fn check_blas_is_right_for_each_in_and_past_capacity() {
    let arguments =
        "run --preset check-blas --managed over --capacity 64KiB --sizes 21,131 --dtype f32,f16";
    let run =
        cleanly(&small(Device::Hopper), &format!("{arguments} --strategies {EVERY_STRATEGY}"));
    for row in run.rows.iter().filter(|row| row.status() != "unsupported") {
        let needs_room = COPYING.contains(&row.strategy()) || row.strategy() == "evict";
        let expected = if needs_room && row.number("n") > 21.0 { "out-of-memory" } else { "ok" };
        assert_eq!(row.status(), expected, "{row:?}");
    }
    // C goes in as well as out.
    assert_eq!(run.row("pinned", 21).number("moved_in_bytes"), 3.0 * 21.0 * 21.0 * 4.0);
}

#[test]
fn splitting_k_rounds_a_16_bit_product_once() {
    let rig = small(Device::Hopper);
    let arguments = "run --shape 8x8x20001 --capacity 16KiB --dtype f16,bf16 --strategies streamed";
    let run = cleanly(&rig, arguments);
    assert!(run.rows.iter().all(|row| row.status() == "ok"), "{:?}", run.rows);
    assert!(
        rig.count("cublasGemmEx")
            > 30 * (rig.count("cuLaunchKernel") - 2 * CALIBRATION_LAUNCHES).max(1)
    );
}

#[test]
fn a_removed_stream_wait_is_caught() {
    for (strategy, sizes) in [("streamed", "--sizes 100"), ("evict", "--sizes 30 --batch 12")] {
        let arguments = format!("run {sizes} --capacity 64KiB --strategies {strategy}");
        assert_eq!(cleanly(&small(Device::Hopper), &arguments).rows[0].status(), "ok");

        let rig = small(Device::Hopper).fault("cuStreamWaitEvent", When::Nth(1), Fault::Ignore);
        oversub(&rig, &arguments);
        assert!(!rig.violations().is_empty(), "{strategy}");
    }
}

#[test]
fn a_batch_past_capacity_moves_each_matrix_once() {
    let run = cleanly(&small(Device::Hopper), "run --sizes 32 --batch 20 --capacity 120KiB");
    let matrices = 20.0 * 32.0 * 32.0 * 4.0;
    for row in ["streamed", "evict"].map(|strategy| run.row(strategy, 32)) {
        let moved = (row.number("moved_in_bytes"), row.number("moved_out_bytes"));
        assert_eq!(moved, (2.0 * matrices, matrices), "{row:?}");
        assert!(row.number("floor_s") > 0.0);
    }
    assert_eq!(run.row("device", 32).status(), "out-of-memory");
}

#[test]
fn a_batch_on_a_slow_link_sends_c_home_paced_only_if_that_is_faster() {
    let delay = |milliseconds| Fault::Delay(Duration::from_millis(milliseconds));
    for device in [Device::Hopper, Device::Maxwell] {
        for (symbol, when, fault, detail) in [
            // Each run launches 5, so this spoils the first run that is compared.
            ("cuLaunchKernel", When::Nth(CALIBRATION_LAUNCHES as u64 + 7), delay(500), "C paced"),
            ("cuLaunchKernel", When::Always, delay(40), "C at full speed after trying pacing"),
            ("cuModuleLoadData", When::Always, NO_COMPILER, "C at full speed (cuModuleLoadData"),
        ] {
            let rig = small(device)
                .fault("cuMemcpyHtoDAsync", When::LargerThan(64 << 10), delay(20))
                .fault("cuMemcpyDtoHAsync", When::Always, delay(15))
                .fault(symbol, when, fault);
            let run = cleanly(&rig, "run --shape 8x5x64 --batch 6 --strategies streamed");
            let row = run.row("streamed", 5);
            assert_eq!((row.status(), row.number("moved_out_bytes")), ("ok", 6.0 * 160.0));
            assert!(row.text("detail").contains(detail), "{row:?}");
        }
    }
}

#[test]
fn the_two_way_rate_counts_what_a_paced_copy_gets_through() {
    let slow = Fault::Delay(Duration::from_millis(60));
    let rig = || small(Device::Hopper).fault("cuMemcpyDtoHAsync", When::LargerThan(4096), slow);
    let two_way_over_out = |rig: Rig| {
        let run = cleanly(&rig, "run --shape 8x5x64 --batch 6 --strategies streamed");
        assert_eq!(run.rows[0].status(), "ok");
        let machine = &run.place.machines()[0];
        let rate = |name: &str| machine["link_rates"][name].as_f64().unwrap();
        rate("duplex") / rate("outward")
    };
    assert!(two_way_over_out(rig()) > 4.0);
    assert!(two_way_over_out(rig().fault("cuModuleLoadData", When::Always, NO_COMPILER)) < 4.0);
}

#[test]
fn cublasxt_is_reported_at_its_default_block_and_at_the_best_of_several() {
    let run = cleanly(
        &Rig::new(Device::Hopper).memory(32 * MIB),
        "run --shape 2048x8x8 --strategies cublasxt",
    );
    assert!(run.row("cublasxt-default", 8).text("detail").starts_with("block 1024 (the default)"));
    assert!(run.row("cublasxt", 8).text("detail").contains("the best of 256 512 1024"));
}

#[test]
fn raw_samples_are_kept_and_throttling_is_flagged() {
    let run = cleanly(&small(Device::Hopper).throttled(), "run --sizes 16 --strategies pinned");
    let samples = run.place.records("samples.csv");
    let of = |timing| samples.iter().filter(move |sample| sample.text("timing") == timing);
    let mut firsts: Vec<f64> = of("first").map(|sample| sample.number("time_s")).collect();
    firsts.sort_by(f64::total_cmp);
    let median = firsts[firsts.len() / 2].midpoint(firsts[(firsts.len() - 1) / 2]);
    assert_eq!(run.rows[0].number("samples"), firsts.len() as f64);
    assert!((run.rows[0].number("first_s") / median - 1.0).abs() < 1e-4);
    assert!(of("steady").count() > 0 && of("steady").all(|sample| sample.text("throttled") == "1"));
}
