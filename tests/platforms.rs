//! Free memory that is not what it seems, and platforms that need care, on the fake driver.
#![cfg(feature = "cli")]

mod support;

use fake_cuda::{Device, Fault, Rig, When};
use support::{MIB, Outcome, cleanly, oversub, small};

const BATCH: u64 = 64 << 10;

#[test]
fn memory_that_others_take_is_no_leak_and_refuses_no_later_round() {
    for rig in [
        small(Device::Hopper).chunk_batch(BATCH),
        small(Device::Hopper).chunk_batch(BATCH).compositor(16 << 10),
        small(Device::GraceHopper).chunk_batch(BATCH),
    ] {
        let sizes = "--capacity 400KiB --sizes 16,100,168 --budget 5s";
        let run =
            cleanly(&rig, &format!("run {sizes} --strategies device,managed,managed-prefetch"));
        for row in &run.rows {
            assert_eq!((row.status(), row.text("leaked_bytes")), ("ok", "0"), "{row:?}");
        }
        let samples = run.place.records("samples.csv");
        assert!(
            samples
                .iter()
                .any(|sample| sample.number("n") == 168.0 && sample.number("round") > 0.0)
        );
    }
}

#[test]
fn a_ballast_takes_what_a_compositor_frees_meanwhile() {
    let rig = small(Device::Hopper).compositor(128 << 10);
    let sizes = Vec::from_iter((8..40).map(|n| n.to_string())).join(",");
    let run = cleanly(&rig, &format!("run --capacity 256KiB --sizes {sizes} --strategies device"));
    let over = run.rows.iter().filter(|row| row.number("free_bytes") > f64::from(256 << 10));
    assert!(over.count() <= 4 && run.rows.len() == 32);
}

#[test]
fn spare_chunks_do_not_flatter_the_ratio() {
    let rig = small(Device::Hopper).chunk_batch(BATCH);
    let sizes = "--capacity 256KiB --sizes 16,140,152 --budget 5s";
    let run = cleanly(&rig, &format!("run --managed over {sizes} --strategies managed"));
    // Only a case that is really past capacity finds pages on the host in every pass.
    for (n, is_past) in [(140, false), (152, true)] {
        let row = run.row("managed", n);
        assert_eq!(
            (row.number("free_bytes"), row.number("link_in_bytes") > 0.0),
            (262144.0, is_past)
        );
    }
}

#[test]
fn a_leak_of_a_large_managed_buffer_is_caught() {
    for rig in [small(Device::Hopper), small(Device::Hopper).compositor(16 << 10)] {
        let (rig, arguments) =
            (rig.chunk_batch(BATCH), "run --sizes 320 --strategies managed --budget 2s");
        cleanly(&rig, arguments);
        let calls = rig.calls().into_iter().take_while(|call| call.symbol != "cuMemAllocManaged");
        let earlier = calls.filter(|call| call.symbol == "cuMemFree_v2").count() as u64;
        let run = oversub(&rig.fault("cuMemFree", When::Once(earlier + 1), Fault::Leak), arguments);
        assert!(run.rows[0].number("leaked_bytes") > 200e3, "{:?}", run.rows);
    }
}

#[test]
fn an_integrated_gpu_gets_no_ballast_and_counts_the_page_cache() {
    let rig = small(Device::Integrated).memory(16 * MIB);
    let run =
        cleanly(&rig, "run --capacity 1MiB --ratios 0.5,2 --strategies device,managed,streamed");
    let is_refused =
        |row: &support::Record| row.status() == "refused" && row.text("reason").contains("ballast");
    assert!(run.rows.len() == 6 && run.rows.iter().all(is_refused), "{:?}", run.rows);
    let allocations = rig.calls().into_iter().filter(|call| call.symbol == "cuMemAlloc_v2");
    // Calibrating takes half for a moment.
    assert!(allocations.map(|call| call.bytes).max().unwrap() <= 8 * MIB);
    // The driver calls 16 MiB of the 17 free.
    assert_eq!(cleanly(&rig, "probe --json").json()["gpus"][0]["free_bytes"], 17 * MIB);
}

#[test]
fn a_host_that_can_pin_little_is_measured_and_never_advised_to_pin_more() {
    let rig = small(Device::Wsl).memory(16 * MIB).pinned_limit(512 << 10);
    let run = cleanly(&rig, "run --sizes 64,320 --strategies device,pinned,streamed --budget 1s");
    assert_eq!(run.row("pinned", 64).status(), "ok");
    assert_eq!(run.row("streamed", 320).status(), "out-of-memory");
    run.place.unmark_simulated();
    let ask = "recommend oversub-results --gpu 3080 --shape 900 --cached --json";
    let command = run.place.on_hardware(ask);
    assert_eq!(Outcome::of(run.place, command).json()["strategy"], "device");
}

#[test]
fn another_process_is_noticed_without_nvmls_newest_call() {
    let rig = Rig::new(Device::Pascal).driver_version(11020).other_processes(1);
    assert!(cleanly(&rig, "probe").stdout.contains("another process is using this GPU"));
}

#[test]
fn an_old_cublas_and_a_ballast_under_wsl_are_noted_with_the_run() {
    for (rig, ballast, note) in [
        (
            small(Device::Hopper).driver_version(11040),
            "",
            Some("cuBLAS 11.4 is older than this GPU"),
        ),
        (small(Device::Pascal).driver_version(11040), "", None),
        (small(Device::Wsl), "--capacity 1MiB", Some("may be paged out")),
        (small(Device::Wsl), "", None),
        (small(Device::Maxwell), "--capacity 1MiB", None),
    ] {
        let run = cleanly(&rig, &format!("run --sizes 8 --strategies device {ballast}"));
        let stored = run.place.machines()[0]["notes"][0].as_str().map(str::to_owned);
        assert_eq!(stored.is_some(), note.is_some(), "{stored:?}");
        assert!(
            stored
                .zip(note)
                .is_none_or(|(text, note)| text.contains(note) && run.stderr.contains(&text))
        );
    }
}
