//! The fake holds work until something waits for it, and logs each race between streams.

use crate::work::{Narrow, multiply, product, whole_numbers};
use crate::{Bench, KINDS, hopper, isolated, on};
use cudarc::driver::{CudaContext, DevicePtr};
use fake_cuda::{Fault, When};
use oversub::MemoryKind::{Managed, Pinned};
use oversub::{Allocator, HostBuffer};
use std::thread;

#[test]
fn host_access_waits_for_every_stream() {
    on(&hopper(), |bench| {
        let streams = [bench.stream.clone(), bench.new_stream()];
        for (kind, stream) in
            [Pinned, Managed].into_iter().flat_map(|kind| streams.iter().map(move |s| (kind, s)))
        {
            bench.allocator.set_kind(kind);
            let numbers = whole_numbers(&mut fastrand::Rng::with_seed(1), 16);
            let (mut a, mut c) = (bench.holding(&numbers), bench.holding(&[0.0; 16]));
            multiply(&bench.allocator, stream, &a, &a, &mut c);
            // Writing A must wait for the GEMM that reads it.
            a.as_mut_slice().unwrap().fill(1.0);
            assert_eq!(c.as_slice().unwrap(), product(&numbers, &numbers));
            multiply(&bench.allocator, stream, &a, &a, &mut c);
            assert_eq!(c.as_slice().unwrap(), [4.0; 16]);
        }
    });
}

#[test]
fn a_reused_block_comes_after_every_reader_of_its_last_owner() {
    // More streams than a block keeps events for.
    for readers in [2, 20] {
        on(&hopper(), |bench| {
            let (allocator, a) = (&bench.allocator, bench.holding(&[3.0]));
            let products: Vec<_> = (0..readers)
                .map(|_| {
                    let stream = bench.new_stream();
                    let mut c = allocator.alloc(&stream, 1).unwrap();
                    multiply(allocator, &stream, &a, &a, &mut c);
                    c
                })
                .collect();
            let (address, next) = (a.device_ptr(&bench.stream).0, bench.new_stream());
            drop(a);
            let reused = allocator.alloc_zeros::<f32>(&next, 1).unwrap();
            assert_eq!(reused.device_ptr(&next).0, address);
            assert_eq!(next.clone_dtoh(&reused).unwrap(), [0.0]);
            products.iter().for_each(|c| assert_eq!(next.clone_dtoh(c).unwrap(), [9.0]));
        });
    }
}

#[test]
fn a_block_from_the_same_stream_is_preferred() {
    on(&hopper(), |bench| {
        let other = bench.new_stream();
        let [ours, theirs] =
            [&bench.stream, &other].map(|stream| bench.allocator.alloc::<u8>(stream, 1).unwrap());
        let address = ours.device_ptr(&bench.stream).0;
        drop((ours, theirs));
        assert_eq!(bench.holding(&[0.0]).device_ptr(&bench.stream).0, address);
    });
}

#[test]
fn kernels_and_pinned_copies_are_ordered_across_streams_that_come_and_go() {
    on(&hopper(), |bench| {
        let narrow = Narrow::load(bench.allocator.context());
        for (kind, seed) in KINDS.into_iter().zip(1..) {
            let numbers = whole_numbers(&mut fastrand::Rng::with_seed(seed), 100);
            let mut input = HostBuffer::new(Some(&bench.allocator), 100).unwrap();
            let mut output = HostBuffer::new(Some(&bench.allocator), 100).unwrap();
            let mut from = bench.allocator.alloc_as(kind, &bench.stream, 100).unwrap();
            let mut to = bench.allocator.alloc_as(kind, &bench.stream, 100).unwrap();
            input.as_mut_slice().unwrap().copy_from_slice(&numbers);
            bench.new_stream().memcpy_htod(&input, &mut from).unwrap();
            narrow.run(&bench.new_stream(), &from, &mut to);
            bench.new_stream().memcpy_dtoh(&to, &mut output).unwrap();
            input.as_mut_slice().unwrap().fill(0.0);
            assert_eq!(output.as_slice().unwrap(), Narrow::expected(&numbers));
        }
    });
}

#[test]
fn per_thread_streams_are_ordered_although_they_share_a_handle() {
    isolated(&hopper(), || {
        let context = CudaContext::new(0).unwrap();
        let (allocator, stream) = (Allocator::new(&context).unwrap(), context.per_thread_stream());
        let bench = Bench { allocator, stream };
        let buffer = bench.holding(&[2.0]);
        let read = thread::scope(|scope| scope.spawn(|| bench.stream.clone_dtoh(&buffer)).join());
        assert_eq!(read.unwrap().unwrap(), [2.0]);
    });
}

#[test]
fn a_use_that_cannot_be_tracked_is_reported_and_still_ordered() {
    for nth in [1, 2] {
        on(&hopper().fault("cuEventCreate", When::Nth(nth), Fault::Error(2)), |bench| {
            let (other, mut buffer) = (bench.new_stream(), bench.holding(&[1.0]));
            other.memcpy_htod(&[2.0], &mut buffer).unwrap();
            assert!(other.context().check_err().is_err());
            assert_eq!(bench.stream.clone_dtoh(&buffer).unwrap(), [2.0]);
        });
    }
}
