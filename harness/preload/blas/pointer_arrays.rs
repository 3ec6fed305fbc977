//! Batched GEMMs on arrays of pointers. Those of large matrices become single GEMMs.
//!
//! The arrays are in device memory, so reading them takes a wait. Only a large product repays that.

use super::gemm::{cublasCgemm_v2, cublasDgemm_v2, cublasGemmEx, cublasHgemm};
use super::gemm::{cublasSgemm_v2, cublasZgemm_v2};
use super::library::{Library, serving};
use crate::status::{SUCCESS, Status};
use crate::watcher::watched;
use crate::{gate, process};
use oversub_runtime::residency::product::TILE;

/// Well over a batch of such matrices in any host's memory.
const MOST_MATRICES: usize = 1 << 20;

/// Each product's A, B and C, if they are worth running one by one.
fn matrices(
    library: Library,
    handle: usize,
    shape: [i32; 3],
    arrays: [u64; 3],
    count: i32,
) -> Option<Vec<[u64; 3]>> {
    let process = process::process()?;
    let (strip_bytes, _) = watched(process)?.heap.lock().workspace_limits();
    let [m, n, k] = shape.map(|size| u64::try_from(size).unwrap_or(0));
    // The inputs of such a product would fill a strip if their elements were of 8 bytes.
    let is_large = m.min(n) > TILE && m.max(n) * k >= strip_bytes / 8;
    let count = usize::try_from(count).ok().filter(|it| (1..=MOST_MATRICES).contains(it))?;
    let stream = is_large.then(|| library.stream_of(handle))??;
    let read = |array| {
        let mut pointers = vec![0u64; count];
        let (driver, to) = (&process.driver, pointers.as_mut_ptr() as u64);
        // SAFETY: the program's array has `count` pointers, and the copy has ended on return.
        unsafe {
            let copied = driver.cuMemcpyAsync(to, array, 8 * count, stream as _);
            copied.and(driver.cuStreamSynchronize(stream as _)).ok().map(|()| pointers)
        }
    };
    let [a, b, c] = gate::after_stream(process, stream, || arrays.map(read))?;
    let (a, b, c) = (a?, b?, c?);
    Some((0..count).map(|index| [a[index], b[index], c[index]]).collect())
}

/// Runs each product up to the first that fails, or else the whole batch.
fn run(
    matrices: Option<Vec<[u64; 3]>>,
    single: impl Fn([u64; 3]) -> Status,
    whole: impl FnOnce() -> Status,
) -> Status {
    let Some(all) = matrices else { return whole() };
    all.into_iter().map(single).find(|&status| status != SUCCESS).unwrap_or(SUCCESS)
}

macro_rules! batches {
    ($($name:ident: $single:ident),+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            handle: usize, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: usize, a: u64, lda: i32,
            b: u64, ldb: i32, beta: usize, c: u64, ldc: i32, count: i32,
        ) -> Status {
            let (library, real) = serving!(
                $name(usize, i32, i32, i32, i32, i32, usize, u64, i32, u64, i32, usize, u64, i32, i32)
            );
            // SAFETY: these are the caller's arguments, or those of one of its products.
            unsafe {
                run(
                    matrices(library, handle, [m, n, k], [a, b, c], count),
                    |[a, b, c]| $single(handle, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc),
                    || real(handle, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, count),
                )
            }
        }
    )+};
}

batches!(
    cublasHgemmBatched: cublasHgemm, cublasSgemmBatched: cublasSgemm_v2,
    cublasDgemmBatched: cublasDgemm_v2, cublasCgemmBatched: cublasCgemm_v2,
    cublasZgemmBatched: cublasZgemm_v2
);

#[rustfmt::skip]
#[unsafe(no_mangle)]
unsafe extern "C" fn cublasGemmBatchedEx(
    handle: usize, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: usize, a: u64, at: i32, lda: i32,
    b: u64, bt: i32, ldb: i32, beta: usize, c: u64, ct: i32, ldc: i32, count: i32, compute: i32,
    algorithm: i32,
) -> Status {
    let (library, real) = serving!(cublasGemmBatchedEx(
        usize, i32, i32, i32, i32, i32, usize, u64, i32, i32, u64, i32, i32, usize, u64, i32, i32, i32, i32, i32
    ));
    // SAFETY: these are the caller's arguments, or those of one of its products.
    unsafe {
        run(
            matrices(library, handle, [m, n, k], [a, b, c], count),
            |[a, b, c]| cublasGemmEx(
                handle, ta, tb, m, n, k, alpha, a, at, lda, b, bt, ldb, beta, c, ct, ldc, compute, algorithm,
            ),
            || real(
                handle, ta, tb, m, n, k, alpha, a, at, lda, b, bt, ldb, beta, c, ct, ldc, count, compute, algorithm,
            ),
        )
    }
}
