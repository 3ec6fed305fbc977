//! Odd arguments, missing libraries, failing calls and the automatic choice.

use crate::{Bench, KINDS, hopper, isolated, on, rig};
use cudarc::driver::CudaContext;
use fake_cuda::{Device, Fault, When};
use oversub::{
    AllocError, Allocator, Basis, Buffer, BufferView, BufferViewMut, Dtype, HostBuffer,
    ManagedPolicy, MemoryKind, Results, Shape, Strategy,
};
use std::error::Error;

const _: fn() = || {
    fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(Allocator, AllocError, Buffer<f32>, HostBuffer<f32>)>();
    crosses_threads::<(BufferView<'_, f32>, BufferViewMut<'_, f32>)>();
};

#[test]
fn zeros_are_zeros_in_a_reused_block_and_at_length_zero() {
    on(&hopper(), |bench| {
        for (kind, len) in KINDS.into_iter().flat_map(|kind| [(kind, 0), (kind, 100)]) {
            bench.allocator.set_kind(kind);
            drop(bench.holding(&[7.0; 100]));
            let zeros = bench.allocator.alloc_zeros::<f32>(&bench.stream, len).unwrap();
            assert_eq!(bench.ledger(kind), (512, 0));
            assert_eq!(bench.stream.clone_dtoh(&zeros).unwrap(), vec![0.0; len]);
            let on_host = zeros.as_slice().ok().map(<[f32]>::len);
            assert_eq!(on_host, (kind != MemoryKind::Device).then_some(len));
        }
    });
}

#[test]
fn sizes_that_overflow_are_out_of_memory() {
    on(&hopper(), |bench| {
        let is_short = |error| matches!(error, Some(AllocError::OutOfMemory { .. }));
        // The first wraps round to 8 bytes, for which there is a cached block.
        for len in [(1 << 61) + 1, 1 << 60, usize::MAX] {
            for kind in KINDS {
                drop(bench.bytes(kind, 8).unwrap());
                assert!(is_short(bench.allocator.alloc_as::<u64>(kind, &bench.stream, len).err()));
            }
            for allocator in [None, Some(&bench.allocator)] {
                assert!(is_short(HostBuffer::<u64>::new(allocator, len).err()));
            }
        }
    });
}

#[test]
fn bad_ranges_shares_and_streams_are_errors() {
    on(&hopper().gpus(2), |bench| {
        let is_invalid = |error| matches!(error, Some(AllocError::Invalid(_)));
        let mut buffer = bench.holding(&[0.0; 10]);
        for (start, end) in [(0, 11), (11, 11), (3, 2), (usize::MAX, 0)] {
            assert!(is_invalid(buffer.view(start..end).err()));
        }
        assert!(is_invalid(buffer.view(..=usize::MAX).err()));
        assert!(is_invalid(buffer.view(2..6).unwrap().view(..5).err()));
        assert!(is_invalid(buffer.view_mut(5..).unwrap().split_at(6).err()));
        assert!(buffer.view(10..).unwrap().is_empty());
        for share in [0.0, -0.5, 1.01, f64::NAN, f64::INFINITY] {
            assert!(is_invalid(bench.allocator.set_share(share).err()));
        }
        let foreign = CudaContext::new(1).unwrap().default_stream();
        assert!(is_invalid(bench.allocator.alloc::<u8>(&foreign, 1).err()));
        assert!(is_invalid(bench.allocator.blas(&foreign).err()));
    });
}

#[test]
fn a_missing_or_damaged_cublas_is_an_error_and_buffers_still_work() {
    // A machine with a real cuBLAS finds that one in place of a missing fake.
    let (missing, damaged) =
        (hopper().without_cublas(), hopper().without_symbol("cublasSetStream_v2"));
    for (rig, may_find_another) in [(missing, true), (damaged, false)] {
        on(&rig, |bench| {
            let error = bench.allocator.blas(&bench.stream).err();
            assert!(error.map_or(may_find_another, |error| error.to_string().contains("cuBLAS")));
            assert_eq!(bench.stream.clone_dtoh(&bench.holding(&[1.0])).unwrap(), [1.0]);
        });
    }
}

#[test]
fn an_old_driver_is_an_error() {
    isolated(&rig(Device::OldDriver), || {
        assert!(Allocator::open(0).unwrap_err().to_string().contains("update it"));
    });
}

/// Touches every driver call that the allocator makes.
fn tour(allocator: &Allocator) -> Result<(), Box<dyn Error>> {
    let [first, second] = [allocator.context().default_stream(), allocator.context().new_stream()?];
    for kind in KINDS {
        allocator.set_kind(kind);
        drop(allocator.alloc_zeros::<f32>(&first, 4)?);
        let (buffer, mut host) =
            (allocator.alloc::<f32>(&second, 4)?, HostBuffer::new(Some(allocator), 4)?);
        first.memcpy_dtoh(&buffer, &mut host)?;
        assert_eq!(host.as_slice()?, [0.0; 4]);
    }
    allocator.blas(&first)?;
    Ok(())
}

#[test]
fn a_failure_of_any_call_gives_no_panic_no_race_and_no_leak() {
    let symbols = "cuCtxSetCurrent cuCtxSynchronize cuMemGetInfo cuMemAlloc cuMemHostAlloc \
        cuMemHostGetDevicePointer cuMemAllocManaged cuMemsetD8Async cuEventCreate cuEventRecord \
        cuStreamWaitEvent cuStreamSynchronize cuEventSynchronize cuEventDestroy cublasCreate";
    for (symbol, nth) in symbols.split_whitespace().flat_map(|symbol| [(symbol, 1), (symbol, 2)]) {
        isolated(&hopper().fault(symbol, When::Nth(nth), Fault::Error(1)), || {
            let Ok(allocator) = Allocator::open(0) else { return };
            let _ = tour(&allocator);
            assert_eq!(KINDS.map(|kind| allocator.usage(kind).live), [0; 3]);
        });
    }
    on(&hopper(), |bench| tour(&bench.allocator).unwrap());
}

#[test]
fn the_automatic_choice_follows_the_results_within_the_policy() {
    on(&hopper(), |Bench { allocator, stream }| {
        let folder = tempfile::tempdir().unwrap();
        let machine = r#"{"format": 1, "gpu": "Fake H100", "source": "measured"}"#;
        let mut cases =
            "strategy,dtype,m,n,k,batch,bytes,free_bytes,status,reason,setup_s,first_s,steady_s\n"
                .to_owned();
        for (n, times) in [(16, [5, 1, 9]), (128, [5, 9, 1]), (512, [1, 5, 9])] {
            for (strategy, time) in ["device", "zero-copy", "managed"].into_iter().zip(times) {
                let bytes = 12 * n * n;
                cases +=
                    &format!("{strategy},f32,{n},{n},{n},1,{bytes},10485760,ok,,1,{time},{time}\n");
            }
        }
        std::fs::write(folder.path().join("machine.json"), machine).unwrap();
        std::fs::write(folder.path().join("cases.csv"), cases).unwrap();
        let results = Results::load(folder.path()).unwrap();
        let choose = |n| {
            let answer =
                allocator.choose_automatically(&results, Shape::square(n), Dtype::F32, 1).unwrap();
            assert_eq!(answer.basis, Basis::Measured);
            (answer.strategy, allocator.alloc::<f32>(stream, 1).unwrap().kind())
        };
        assert_eq!(choose(16), (Strategy::ZeroCopy, MemoryKind::Pinned));
        assert_eq!(choose(512), (Strategy::Device, MemoryKind::Device));
        assert_eq!(choose(128), (Strategy::Managed, MemoryKind::Managed));
        allocator.set_managed_policy(ManagedPolicy::Off).unwrap();
        assert_eq!(choose(128), (Strategy::Device, MemoryKind::Device));
    });
}
