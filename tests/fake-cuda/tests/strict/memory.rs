use crate::calls::*;
use fake_cuda::{Device, Live, Rig, live};

#[test]
fn capacity_is_exact_to_the_granule() {
    expect(&[], || {
        assert_eq!(free_bytes(), 64 * MIB);
        device(1);
        assert_eq!(free_bytes(), 64 * MIB - 512);
        assert_eq!(call!(cuMemAlloc_v2(&mut 0usize, 64 * MIB - 511)), 2);
        assert_eq!(call!(cuMemAlloc_v2(&mut 0usize, usize::MAX)), 2);
        device(64 * MIB - 512);
        assert_eq!((free_bytes(), live().device), (0, 64 * MIB as u64 - 511));
    });
}

#[test]
fn a_card_larger_than_the_host_holds_a_ballast_of_nan() {
    expect_on(&Rig::new(Device::Hopper).memory(140 << 30), &[], || {
        let ballast = device(136 << 30);
        let mut value = 0f32;
        ok!(cuMemcpyDtoH_v2(&raw mut value, ballast + (100 << 30), 4usize));
        assert!(
            value.is_nan()
                && view::<f32>(pinned(4), 1)[0].is_nan()
                && view::<f32>(managed(4), 1)[0].is_nan()
        );
    });
}

#[test]
fn wrong_frees_sizes_and_flags_are_violations() {
    let expected = [
        "wrong way",
        "wrong way",
        "wrong way",
        "wrong way",
        "an offset",
        "double free",
        "size 0",
        "flags",
        "flags",
    ];
    expect(&expected, || {
        let (on_device, on_host) = (device(64), pinned(64));
        assert_eq!(call!(cuMemFreeHost(on_device)), 1);
        assert_eq!(call!(cuMemFree_v2(on_host)), 1);
        assert_eq!(call!(cuMemFreeAsync(on_device, NULL)), 1);
        assert_eq!(call!(cuMemHostUnregister(on_host)), 713);
        assert_eq!(call!(cuMemFree_v2(on_device + 4)), 1);
        ok!(cuMemFree_v2(on_device));
        assert_eq!(call!(cuMemFree_v2(on_device)), 1);
        assert_eq!(call!(cuMemAlloc_v2(&mut 0usize, 0usize)), 1);
        assert_eq!(call!(cuMemAllocManaged(&mut 0usize, 8usize, 0)), 1);
        assert_eq!(call!(cuMemHostAlloc(&mut 0usize, 8usize, 8)), 1);
        assert_eq!(live(), Live { pinned: 64, ..Live::default() });
    });
}

#[test]
fn copies_are_checked_against_live_allocations() {
    expect(&["past the end", "should be host memory", "no live allocation"], || {
        let (on_device, on_host) = (device(64), pinned(128));
        assert_eq!(call!(cuMemcpyHtoD_v2(on_device, on_host, 65usize)), 1);
        assert_eq!(call!(cuMemcpyHtoD_v2(on_host, on_device, 64usize)), 1);
        ok!(cuMemFree_v2(on_device));
        assert_eq!(call!(cuMemcpyHtoD_v2(on_device, on_host, 64usize)), 1);
    });
}

#[test]
fn the_cpu_cannot_touch_device_memory() {
    expect_death(&Rig::new(Device::Hopper), "SIGSEGV", || _ = peek(device(64)));
    expect_death(&Rig::new(Device::Hopper), "SIGSEGV", || {
        _ = (peek(managed(64)), peek(device(64)))
    });
}

#[test]
fn the_context_belongs_to_one_thread() {
    expect(&[], || {
        let elsewhere = std::thread::spawn(|| call!(cuMemAlloc_v2(&mut 0usize, 8usize)));
        assert_eq!(elsewhere.join().unwrap(), 201);
        ok!(cuDevicePrimaryCtxRelease_v2(0));
        assert_eq!(call!(cuCtxSynchronize()), 709);
    });
}

#[test]
fn the_pool_keeps_memory_until_a_wait_or_a_trim() {
    expect(&[], || {
        let cycle = || ok!(cuMemFreeAsync(make!(cuMemAllocAsync(MIB, NULL)), NULL));
        let pool = make!(cuDeviceGetDefaultMemPool(0));
        cycle();
        ok!(cuMemPoolTrimTo(pool, 0usize));
        assert_eq!(free_bytes(), 63 * MIB);
        ok!(cuCtxSynchronize());
        assert_eq!(free_bytes(), 64 * MIB);
        ok!(cuMemPoolSetAttribute(pool, 4, &u64::MAX));
        cycle();
        ok!(cuCtxSynchronize());
        assert_eq!(free_bytes(), 63 * MIB);
        ok!(cuMemPoolTrimTo(pool, 0usize));
        assert_eq!(free_bytes(), 64 * MIB);
    });
}

#[test]
fn wsl_runs_out_of_pinned_memory() {
    expect_on(&Rig::new(Device::Wsl).memory(2 << 20), &[], || {
        pinned(MIB);
        assert_eq!(call!(cuMemHostAlloc(&mut 0usize, 1usize, 2)), 2);
    });
}

#[test]
fn registered_memory_may_need_its_device_pointer() {
    expect_on(
        &Rig::new(Device::Integrated),
        &["overlaps", "DEVICEMAP", "need the device pointer"],
        || {
            let host = vec![3f32, 4.0, 0.0].leak().as_mut_ptr() as usize;
            ok!(cuMemHostRegister_v2(host, 12usize, 2));
            assert_eq!(call!(cuMemHostRegister_v2(host + 4, 4usize, 2)), 712);
            assert_eq!(
                call!(cuMemHostGetDevicePointer_v2(
                    &mut 0usize,
                    make!(cuMemHostAlloc(8usize, 0)),
                    0
                )),
                1
            );
            let mapped = make!(cuMemHostGetDevicePointer_v2(host, 0));
            sgemm(1, [mapped, mapped + 4, mapped + 8]);
            ok!(cuCtxSynchronize());
            assert_eq!(view::<f32>(host, 3)[2], 12.0);
            sgemm(1, [host, host + 4, host + 8]);
            assert_eq!(call!(cuCtxSynchronize()), 700);
        },
    );
}

#[test]
fn unmapping_before_unregistering_is_a_violation() {
    expect(&["unmapped while registered"], || {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let host = unsafe { libc::mmap(std::ptr::null_mut(), MIB, libc::PROT_WRITE, flags, -1, 0) };
        ok!(cuMemHostRegister_v2(host, MIB, 0));
        unsafe { libc::munmap(host, MIB) };
        ok!(cuMemHostUnregister(host));
    });
}
