use crate::calls::*;
use fake_cuda::{Device, Fault, Rig, When, gpu_uuid, live, mig_uuid};
use libloading::Library;
use std::{thread, time::Duration};

fn allocate(bytes: usize) -> i32 {
    call!(cuMemAlloc_v2(&mut 0usize, bytes))
}

#[test]
fn faults_strike_when_asked() {
    let cases = [
        (When::Always, [[2, 2, 2]; 2]),
        (When::Nth(2), [[0, 2, 0]; 2]),
        (When::Once(2), [[0, 2, 0], [0; 3]]),
        (When::LargerThan(2), [[0, 0, 2]; 2]),
    ];
    for (when, processes) in cases {
        let rig = Rig::new(Device::Hopper).delay("cuMemAlloc", Duration::from_micros(1)).fault(
            "cuMemAlloc",
            when,
            Fault::Error(2),
        );
        let parents = processes
            .map(|results| expect_on(&rig, &[], || assert_eq!([1, 2, 3].map(allocate), results)));
        if parents == [true; 2] {
            assert_eq!(rig.count("cuMemAlloc_v2"), 6);
        }
    }
}

#[test]
fn the_nth_call_fails_in_one_process_only() {
    let rig = Rig::new(Device::Hopper).fail_call(5);
    expect_on(&rig, &[], || assert_eq!([1, 1, 1].map(allocate), [0, 999, 0]));
    if expect_on(&rig, &[], || assert_eq!([1, 1, 1].map(allocate), [0; 3])) {
        assert_eq!(rig.calls().iter().filter(|call| call.injected).count(), 1);
    }
}

#[test]
fn sticky_errors_crashes_and_hangs() {
    let faulty = |fault| Rig::new(Device::Hopper).fault("cuMemAlloc", When::Nth(1), fault);
    expect_on(&faulty(Fault::Sticky(702)), &[], || assert_eq!([1, 1].map(allocate), [702; 2]));
    expect_death(&faulty(Fault::Crash), "SIGABRT", || _ = allocate(1));
    let rig = faulty(Fault::Hang);
    expect_on(&rig, &[], || {
        let hung = thread::spawn(|| allocate(1));
        while rig.count("cuMemAlloc") == 0 {
            thread::yield_now();
        }
        assert_eq!((allocate(1), hung.is_finished()), (0, false));
    });
}

#[test]
fn leaks_are_what_is_live_at_exit() {
    let rig = Rig::new(Device::Hopper).fault("cuMemFree", When::Nth(1), Fault::Leak).fault(
        "cuMemFree",
        When::Nth(2),
        Fault::Error(999),
    );
    let parent = expect_on(&rig, &[], || {
        assert_eq!([10, 20, 30].map(|bytes| call!(cuMemFree_v2(device(bytes)))), [0, 999, 0]);
        ok!(cuStreamDestroy_v2(stream()));
        stream();
        make!(cublasCreate_v2());
        assert_eq!((live().device, live().blas_handles), (10, 1));
    });
    if parent {
        assert_mentions(
            &rig.leaks(),
            &["Device memory of 10 bytes", "streams: 1", "cuBLAS handles: 1"],
        );
    }
}

#[test]
fn symbols_and_attributes_can_be_missing() {
    let has = |name: &str| unsafe { LIBRARY.get::<*const ()>(name.as_bytes()) }.is_ok();
    let pools = || call!(cuDeviceGetAttribute(&mut 0, 115, 0));
    expect_on(&Rig::new(Device::Hopper).without_symbol("cuMemAdvise"), &[], || {
        assert_eq!((has("cuMemAdvise"), has("cuMemAdvise_v2"), pools()), (false, true, 0));
    });
    expect_on(&Rig::new(Device::OldDriver), &[], || {
        assert_eq!((has("cuMemAdvise"), has("cuMemAdvise_v2"), pools()), (true, false, 1));
    });
    isolated(&Rig::new(Device::Hopper).stub(), || assert_eq!(call!(cuInit(0)), 34));
}

#[test]
fn visible_devices_pick_and_order_the_cards() {
    let cases = [
        (Device::Hopper, "2,0".to_owned(), vec![3, 1]),
        (Device::Hopper, "1,7,0".to_owned(), vec![2]),
        (Device::Hopper, gpu_uuid(1)[..12].to_owned(), vec![2]),
        (Device::Hopper, String::new(), vec![]),
        (Device::Mig, format!("{},0", mig_uuid(2)), vec![3]),
    ];
    for (kind, list, buses) in cases {
        isolated(&Rig::new(kind).gpus(3), || {
            unsafe { std::env::set_var("CUDA_VISIBLE_DEVICES", list) };
            assert_eq!(call!(cuInit(0)), if buses.is_empty() { 100 } else { 0 });
            let bus = |ordinal: i32| {
                let mut bus = 0;
                (call!(cuDeviceGetAttribute(&raw mut bus, 33, ordinal)) == 0).then_some(bus)
            };
            assert_eq!((0..4).map_while(bus).collect::<Vec<_>>(), buses);
        });
    }
}

#[test]
fn nvml_shares_the_state_and_reports_other_processes() {
    expect_on(&Rig::new(Device::Hopper).other_processes(2).throttled(), &[], || {
        let nvml = unsafe { Library::new("libnvidia-ml.so.1") }.unwrap();
        assert_eq!(unsafe { nvml.get::<extern "C" fn() -> i32>(b"nvmlInit_v2") }.unwrap()(), 0);
        let (mut id, mut card, mut count, mut reasons) = ([0u8; 16], 0usize, 0u32, 0u64);
        ok!(cuDeviceGetPCIBusId(id.as_mut_ptr(), 16, 0));
        ok!(nvmlDeviceGetHandleByPciBusId_v2(id.as_ptr(), &raw mut card));
        assert_eq!(call!(nvmlDeviceGetComputeRunningProcesses_v3(card, &raw mut count, NULL)), 7);
        ok!(nvmlDeviceGetCurrentClocksThrottleReasons(card, &raw mut reasons));
        assert!(count == 3 && reasons != 0);
    });
}

#[test]
#[should_panic(expected = "failed or did not run")]
fn a_child_that_runs_no_test_fails() {
    Rig::new(Device::Hopper).run_isolated("no_such_test", || {});
}

#[test]
#[should_panic(expected = "does not export")]
fn a_misspelt_symbol_is_not_counted_as_zero() {
    Rig::new(Device::Hopper).count("cuMemAllocManged");
}
