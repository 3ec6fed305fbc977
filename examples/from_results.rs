//! Picks the kind of memory from a results folder, and multiplies two matrices in it.
//!
//! `cargo run --example from_results -- oversub-results`. With no folder, the built-in results.

use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::{Gemm, GemmConfig};
use oversub::{Allocator, Dtype, HostBuffer, Results, Shape};
use std::error::Error;
use std::process::ExitCode;

const N: usize = 256;

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<(), Box<dyn Error>> {
    let results =
        std::env::args_os().nth(1).map_or_else(|| Ok(Results::builtin()), Results::load)?;
    let allocator = Allocator::open(0)?;
    let answer =
        allocator.choose_automatically(&results, Shape::square(N as u64), Dtype::F32, 1)?;
    println!(
        "{} memory, for the strategy {} ({})",
        allocator.kind(),
        answer.strategy,
        answer.basis
    );

    // These copies work for every kind. Pinned and managed buffers can be filled in place instead.
    let stream = allocator.context().new_stream()?;
    let mut host = HostBuffer::<f32>::new(Some(&allocator), N * N)?;
    host.as_mut_slice()?.fill(1.0);
    let (mut a, mut c) = (allocator.alloc(&stream, N * N)?, allocator.alloc(&stream, N * N)?);
    stream.memcpy_htod(&host, &mut a)?;

    let (n, transa, transb) = (N as i32, CUBLAS_OP_N, CUBLAS_OP_N);
    let square =
        GemmConfig { transa, transb, m: n, n, k: n, alpha: 1.0, lda: n, ldb: n, beta: 0.0, ldc: n };
    #[allow(unsafe_code)]
    // SAFETY: each matrix has N by N elements.
    unsafe {
        allocator.blas(&stream)?.gemm(square, &a, &a, &mut c)?
    };

    stream.memcpy_dtoh(&c, &mut host)?;
    println!("the last element of the product is {}", host.as_slice()?[N * N - 1]);
    println!("{:?}", allocator.usage(allocator.kind()));
    Ok(())
}
