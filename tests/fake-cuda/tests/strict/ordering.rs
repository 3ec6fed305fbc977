use crate::calls::*;
use fake_cuda::{Device, Fault, Rig, When};

fn record(stream: usize) -> usize {
    let event = make!(cuEventCreate(0));
    ok!(cuEventRecord(event, stream));
    event
}

/// Sets a byte on one stream and reads it back on another, with a wait between.
fn hand_over() -> u8 {
    let (first, second, on_device, on_host) = (stream(), stream(), device(1), pinned(1));
    ok!(cuMemsetD8Async(on_device, 7u8, 1usize, first));
    ok!(cuStreamWaitEvent(second, record(first), 0));
    ok!(cuMemcpyDtoHAsync_v2(on_host, on_device, 1usize, second));
    assert_eq!(peek(on_host), 0xff, "nothing runs before the host waits");
    ok!(cuStreamSynchronize(second));
    peek(on_host)
}

#[test]
fn a_removed_wait_gives_a_race_and_a_wrong_result() {
    expect(&[], || assert_eq!(hand_over(), 7));
    let rig = Rig::new(Device::Hopper).fault("cuStreamWaitEvent", When::Always, Fault::Ignore);
    expect_on(&rig, &["races with cuMemsetD8Async"], || assert_eq!(hand_over(), 0xff));
}

#[test]
fn a_write_races_with_an_earlier_read_but_a_read_does_not() {
    expect(&["cuMemsetD8Async: races with cuMemcpyDtoHAsync"], || {
        let shared = device(8);
        ok!(cuMemcpyDtoHAsync_v2(pinned(8), shared, 8usize, stream()));
        ok!(cuMemcpyDtoHAsync_v2(pinned(8), shared, 8usize, stream()));
        ok!(cuMemsetD8Async(shared + 7, 0u8, 1usize, stream()));
    });
}

#[test]
fn interleaved_rectangles_race_only_where_they_meet() {
    expect(&["races with cuMemcpy2DAsync", "pitch is less"], || {
        let (from, to) = (device(16), pinned(16));
        ok!(cuMemsetD8_v2(from, 1u8, 16usize));
        ok!(cuCtxSynchronize());
        let copy = |x: usize, width: usize| {
            let request = [0, 0, 2, 0, from, 0, 4, x, 0, 1, to, 0, 0, 4, width, 4];
            call!(cuMemcpy2DAsync_v2(&request, stream()))
        };
        assert_eq!([copy(0, 1), copy(1, 2), copy(2, 1), copy(3, 2)], [0, 0, 0, 1]);
        ok!(cuCtxSynchronize());
        assert_eq!(view::<u8>(to, 16), [1, 1, 1, 0xff].repeat(4));
    });
}

#[test]
fn only_blocking_streams_are_ordered_with_the_null_stream() {
    for (flags, violations) in [(0, &[][..]), (1, &["races"])] {
        expect(violations, || {
            let on_device = device(1);
            ok!(cuMemcpyHtoD_v2(on_device, &5u8, 1usize));
            let mut byte = 0u8;
            ok!(cuMemcpyDtoHAsync_v2(
                &raw mut byte,
                on_device,
                1usize,
                make!(cuStreamCreate(flags))
            ));
            assert_eq!(byte == 5, flags == 0);
        });
    }
}

#[test]
fn pageable_bytes_are_taken_at_the_call_and_pinned_ones_later() {
    expect(&[], || {
        let (on_device, on_host, mut pageable) = (device(2), pinned(1), [1u8, 1]);
        view(on_host, 1)[0] = 1u8;
        ok!(cuMemcpyHtoDAsync_v2(on_device, pageable.as_ptr(), 1usize, NULL));
        ok!(cuMemcpyHtoDAsync_v2(on_device + 1, on_host, 1usize, NULL));
        (pageable[0], view(on_host, 1)[0]) = (2, 2u8);
        ok!(cuMemcpyDtoHAsync_v2(pageable.as_mut_ptr(), on_device, 2usize, NULL));
        assert_eq!(pageable, [1, 2]);
    });
}

#[test]
fn freeing_what_queued_work_uses_is_a_violation() {
    expect(
        &[
            "cuMemFree_v2: queued",
            "cuMemFreeAsync: work on another stream",
            "races with cuMemAllocAsync",
        ],
        || {
            let (first, second) = (stream(), stream());
            let use_on = |address: usize, stream: usize| {
                ok!(cuMemsetD8Async(address, 0u8, 8usize, stream));
                address
            };
            ok!(cuMemFree_v2(use_on(device(8), first)));
            ok!(cuMemFreeAsync(use_on(make!(cuMemAllocAsync(8usize, first)), first), first));
            ok!(cuMemFreeAsync(use_on(make!(cuMemAllocAsync(8usize, first)), first), second));
            use_on(make!(cuMemAllocAsync(8usize, first)), second);
        },
    );
}

#[test]
fn an_event_is_ready_on_the_second_poll_and_covers_no_later_work() {
    expect(&["no timing"], || {
        let (work, bytes) = (stream(), pinned(2));
        let start = record(work);
        ok!(cuMemsetD8Async(bytes, 1u8, 1usize, work));
        let end = record(work);
        ok!(cuMemsetD8Async(bytes + 1, 1u8, 1usize, work));
        assert_eq!(call!(cuEventElapsedTime(&mut 0f32, start, end)), 600);
        assert_eq!([call!(cuEventQuery(end)), call!(cuEventQuery(end))], [600, 0]);
        assert_eq!([peek(bytes), peek(bytes + 1)], [1, 0xff]);
        ok!(cuEventElapsedTime_v2(&mut 0f32, start, end));
        assert_eq!(call!(cuEventElapsedTime(&mut 0f32, start, make!(cuEventCreate(2)))), 400);
        assert_eq!([call!(cuStreamQuery(work)), call!(cuStreamQuery(work))], [600, 0]);
    });
}
