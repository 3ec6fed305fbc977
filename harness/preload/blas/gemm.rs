//! cuBLAS's GEMMs, single and strided.

use super::library::{Library, serving};
use super::{Call, Part, element_bytes, multiply};
use crate::status::Status;
use oversub_runtime::residency::product::{Input, Product};

/// What every form has, and what a part of the call changes.
#[derive(Clone, Copy)]
struct Gemm {
    handle: usize,
    operations: [i32; 2],
    m: i32,
    n: i32,
    k: i32,
    /// The address, leading dimension and stride of A, B and C.
    matrices: [(u64, i32, i64); 3],
    elements: [Option<u64>; 3],
    batch: i32,
}

impl Gemm {
    fn understand(&self, library: Library) -> Option<Call> {
        let positive = |value: i32| u64::try_from(value).ok().filter(|&value| value > 0);
        let [m, n, k, batch] = [self.m, self.n, self.k, self.batch].map(positive);
        let (m, n, k, batch) = (m?, n?, k?, batch?);
        self.operations.iter().all(|it| (0..=2).contains(it)).then_some(())?;
        let matrix = |index: usize, width, is_k_major, rows| {
            let (address, leading, stride) = self.matrices[index];
            Some(Input {
                address,
                element: self.elements[index]?,
                leading: positive(leading).filter(|&leading| leading >= rows)?,
                width,
                is_k_major,
                stride: u64::try_from(stride).ok()?,
                may_cut: true,
                on_host: Vec::new(),
            })
        };
        let input = |index, width, is_k_major| {
            matrix(index, width, is_k_major, if is_k_major { k } else { width })
        };
        let inputs = [input(0, m, self.operations[0] != 0)?, input(1, n, self.operations[1] == 0)?];
        let product = Product { inputs, k, batch, may_cut_batch: true };
        let c = matrix(2, n, true, m)?;
        let output = Product { k: m, ..product.clone() }.addresses(&c);
        let stream = library.stream_of(self.handle)?;
        Some(Call { product, stream, output, has_other_outputs: false })
    }

    fn part(&self, part: Part) -> Self {
        let [(.., a_stride), (.., b_stride), (c, leading, stride)] = self.matrices;
        let first = part.item * stride as u64 + part.column * leading as u64 + part.row;
        let [(a, a_leading), (b, b_leading)] = part.inputs;
        let matrices = [
            (a, a_leading as i32, a_stride),
            (b, b_leading as i32, b_stride),
            (c + first * self.elements[2].unwrap_or(0), leading, stride),
        ];
        Self { m: part.m as i32, n: part.n as i32, batch: part.batch as i32, matrices, ..*self }
    }
}

/// Defines exported functions. `gemm` gathers the arguments, and `call` spreads them out again.
macro_rules! gemms {
    ([$($name:ident: $element:literal),+] $signature:tt $($rest:tt)+) => {
        gemms!(@each [$($name: $element),+] $signature {$($rest)+});
    };
    (@each [$($name:ident: $element:literal),+] $signature:tt $rest:tt) => {
        $(gemms!(@one $name $element $signature $rest);)+
    };
    (@one $name:ident $element:literal ($($argument:ident: $ty:ty),*) {
        |$size:ident| $gemm:expr, |$pattern:pat_param| $call:tt
    }) => {
        #[unsafe(no_mangle)]
        pub(super) unsafe extern "C" fn $name($($argument: $ty),*) -> Status {
            let (library, real) = serving!($name($($ty),*));
            let $size = Some($element);
            let gemm: Gemm = $gemm;
            // SAFETY: these are the caller's arguments, or a part of its matrices or a copy of one.
            let call = |$pattern: Gemm| unsafe { real $call };
            multiply(|| gemm.understand(library), || call(gemm), |part| call(gemm.part(part)))
        }
    };
}

gemms!(
    [cublasHgemm: 2, cublasSgemm_v2: 4, cublasDgemm_v2: 8, cublasCgemm_v2: 8, cublasZgemm_v2: 16]
    (
        handle: usize, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: usize, a: u64, lda: i32,
        b: u64, ldb: i32, beta: usize, c: u64, ldc: i32
    )
    |size| Gemm {
        handle, operations: [ta, tb], m, n, k, batch: 1, elements: [size; 3],
        matrices: [(a, lda, 0), (b, ldb, 0), (c, ldc, 0)],
    },
    |Gemm { m, n, matrices: [a, b, c], .. }|
        (handle, ta, tb, m, n, k, alpha, a.0, a.1, b.0, b.1, beta, c.0, c.1)
);

gemms!(
    [
        cublasHgemmStridedBatched: 2, cublasSgemmStridedBatched: 4, cublasDgemmStridedBatched: 8,
        cublasCgemmStridedBatched: 8, cublasZgemmStridedBatched: 16
    ]
    (
        handle: usize, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: usize, a: u64, lda: i32,
        sa: i64, b: u64, ldb: i32, sb: i64, beta: usize, c: u64, ldc: i32, sc: i64, batch: i32
    )
    |size| Gemm {
        handle, operations: [ta, tb], m, n, k, batch, elements: [size; 3],
        matrices: [(a, lda, sa), (b, ldb, sb), (c, ldc, sc)],
    },
    |Gemm { m, n, batch, matrices: [a, b, c], .. }|
        (handle, ta, tb, m, n, k, alpha, a.0, a.1, sa, b.0, b.1, sb, beta, c.0, c.1, sc, batch)
);

gemms!(
    [cublasSgemmEx: 0]
    (
        handle: usize, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: usize, a: u64, at: i32,
        lda: i32, b: u64, bt: i32, ldb: i32, beta: usize, c: u64, ct: i32, ldc: i32
    )
    |_size| Gemm {
        handle, operations: [ta, tb], m, n, k, batch: 1, elements: [at, bt, ct].map(element_bytes),
        matrices: [(a, lda, 0), (b, ldb, 0), (c, ldc, 0)],
    },
    |Gemm { m, n, matrices: [a, b, c], .. }|
        (handle, ta, tb, m, n, k, alpha, a.0, at, a.1, b.0, bt, b.1, beta, c.0, ct, c.1)
);

gemms!(
    [cublasGemmEx: 0]
    (
        handle: usize, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: usize, a: u64, at: i32,
        lda: i32, b: u64, bt: i32, ldb: i32, beta: usize, c: u64, ct: i32, ldc: i32, compute: i32,
        algorithm: i32
    )
    |_size| Gemm {
        handle, operations: [ta, tb], m, n, k, batch: 1, elements: [at, bt, ct].map(element_bytes),
        matrices: [(a, lda, 0), (b, ldb, 0), (c, ldc, 0)],
    },
    |Gemm { m, n, matrices: [a, b, c], .. }|
        (handle, ta, tb, m, n, k, alpha, a.0, at, a.1, b.0, bt, b.1, beta, c.0, ct, c.1, compute, algorithm)
);

gemms!(
    [cublasGemmStridedBatchedEx: 0]
    (
        handle: usize, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: usize, a: u64, at: i32,
        lda: i32, sa: i64, b: u64, bt: i32, ldb: i32, sb: i64, beta: usize, c: u64, ct: i32,
        ldc: i32, sc: i64, batch: i32, compute: i32, algorithm: i32
    )
    |_size| Gemm {
        handle, operations: [ta, tb], m, n, k, batch, elements: [at, bt, ct].map(element_bytes),
        matrices: [(a, lda, sa), (b, ldb, sb), (c, ldc, sc)],
    },
    |Gemm { m, n, batch, matrices: [a, b, c], .. }| (
        handle, ta, tb, m, n, k, alpha, a.0, at, a.1, sa, b.0, bt, b.1, sb, beta, c.0, ct, c.1, sc,
        batch, compute, algorithm
    )
);
