use crate::{KIB, MIB, hopper, on};
use cudarc::driver::DevicePtr;
use fake_cuda::{Fault, When};
use oversub::AllocError;
use oversub::MemoryKind::{Device, Pinned};

#[test]
fn a_cached_cycle_makes_no_driver_call_even_if_the_buffer_is_used() {
    let calls = [1, 1000].map(|cycles| {
        let rig = hopper();
        let ran = on(&rig, |bench| {
            for (kind, less) in (0..cycles).flat_map(|cycle| [(Device, cycle), (Pinned, cycle)]) {
                drop(bench.bytes(kind, 64 * KIB - less).unwrap().device_ptr(&bench.stream));
            }
        });
        ran.then(|| rig.calls().len())
    });
    assert_eq!(calls[0], calls[1]);
}

#[test]
fn the_ledger_counts_live_cached_and_peak_by_kind() {
    on(&hopper(), |bench| {
        let both = [bench.bytes(Device, 2 * MIB).unwrap(), bench.bytes(Device, MIB).unwrap()];
        let _pinned = bench.bytes(Pinned, KIB).unwrap();
        drop(both);
        let _again = bench.bytes(Device, MIB).unwrap();
        // Far too large to be given for this.
        let _small = bench.bytes(Device, KIB).unwrap();
        assert_eq!(bench.ledger(Device), (MIB + KIB, 2 * MIB));
        assert_eq!(bench.ledger(Pinned), (KIB, 0));
        assert_eq!(bench.allocator.usage(Device).peak, 3 * MIB as u64);
    });
}

#[test]
fn under_the_share_the_least_recently_used_goes_first() {
    on(&hopper(), |bench| {
        bench.share(7 * MIB);
        // The block of 1 MiB is the oldest made, and the most recently used.
        for size in [1, 2, 3, 1] {
            drop(bench.bytes(Device, size * MIB).unwrap());
        }
        let _held = bench.bytes(Device, 5 * MIB / 2).unwrap();
        assert_eq!(bench.ledger(Device), (5 * MIB / 2, 4 * MIB));

        let refusal = bench.bytes(Device, 9 * MIB / 2 + 2).unwrap_err();
        assert!(matches!(refusal, AllocError::OutOfMemory { limit: Some(_), .. }), "{refusal}");
        assert!(refusal.to_string().contains("7.0"), "{refusal}");
        bench.share(4 * MIB);
        assert_eq!(bench.ledger(Device), (5 * MIB / 2, MIB));
        bench.assert_ledger_is_the_drivers();
    });
}

#[test]
fn the_drivers_out_of_memory_releases_one_block_at_a_time() {
    // The fake's free figure is exact, so only a fault makes the driver refuse unexpectedly.
    on(&hopper().fault("cuMemAlloc", When::Nth(3), Fault::Error(2)), |bench| {
        for size in [2, 1] {
            drop(bench.bytes(Device, size * MIB).unwrap());
        }
        let _held = bench.bytes(Device, 3 * MIB).unwrap();
        assert_eq!(bench.ledger(Device), (3 * MIB, MIB));
    });
}

#[test]
fn out_of_memory_is_typed_and_comes_only_once_the_cache_is_empty() {
    for kind in [Device, Pinned] {
        on(&hopper().pinned_limit(10 * MIB as u64), |bench| {
            drop(bench.bytes(kind, 4 * MIB).unwrap());
            let _held = bench.bytes(kind, 3 * MIB / 2).unwrap();
            let error = bench.bytes(kind, 9 * MIB).unwrap_err();
            let AllocError::OutOfMemory { kind: short, requested, limit: None, .. } = error else {
                panic!("{error}");
            };
            assert_eq!((short, requested, bench.ledger(kind).1), (Some(kind), 9 * MIB as u64, 0));
            // Its size class does not fit, and it does.
            bench.bytes(kind, 17 * MIB / 2).unwrap();
        });
    }
}

#[test]
fn a_cublas_handle_that_finds_no_room_releases_the_cache() {
    on(&hopper().fault("cublasCreate", When::Nth(1), Fault::Error(3)), |bench| {
        drop(bench.bytes(Device, MIB).unwrap());
        assert!(bench.allocator.blas(&bench.stream).is_ok());
        assert_eq!(bench.ledger(Device), (0, 0));
    });
}

#[test]
fn a_block_that_the_driver_will_not_take_back_stays_in_the_ledger() {
    on(&hopper().fault("cuMemFree", When::Nth(1), Fault::Error(1)), |bench| {
        drop(bench.bytes(Device, MIB).unwrap());
        bench.allocator.release_cached();
        assert_eq!(bench.ledger(Device), (0, MIB));
    });
}
