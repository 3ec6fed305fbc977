//! cuBLAS and cuBLASXt. Errors are driver codes here, and become statuses on the way out.

use super::kernel::operand;
use super::{In, Out};
use crate::config::CONFIG;
use crate::driver::entry::{Export, Needs, export};
use crate::driver::error::{self, Error, Result, invalid, require};
use crate::driver::gemm::{Element, Gemm};
use crate::driver::memory::Role;
use crate::driver::queue::Work;
use crate::driver::region::{Mode, Region};
use crate::driver::{Blas, BlasXt, CURRENT, Driver, Handle, find, stale};

const TF32_MATH: i32 = 3;
const COMPUTE_32F: i32 = 68;
const COMPUTE_32F_PEDANTIC: i32 = 69;
const COMPUTE_32F_FAST_TF32: i32 = 77;
const COMPUTE_64F: i32 = 70;

/// Major, minor and patch: the cuBLAS that came with the driver.
fn version() -> [i32; 3] {
    [CONFIG.driver_version / 1000, CONFIG.driver_version % 1000 / 10, 0]
}

/// Runs a call on a handle. As in the runtime API, a thread with no context gets device 0.
fn with_handle(export: Export, handle: Handle, body: impl FnOnce(&mut Driver) -> Result) -> i32 {
    export.needs(Needs::Init).run(|driver| {
        driver.sticky.map_or(Ok(()), |code| Err(Error::Code(code)))?;
        let gpu = find(&mut driver.blas, handle, "cuBLAS handle")?.gpu;
        if gpu != CURRENT.get().unwrap_or(0) || driver.gpus[gpu].context_references == 0 {
            return Err(Error::Misuse(
                error::INVALID_CONTEXT,
                "the handle's context is not current".into(),
            ));
        }
        driver.gpu = gpu;
        body(driver)
    })
}

fn with_settings(export: Export, handle: Handle, body: impl FnOnce(&mut Blas) -> Result) -> i32 {
    with_handle(export, handle, |driver| body(find(&mut driver.blas, handle, "cuBLAS handle")?))
}

#[unsafe(no_mangle)]
extern "C" fn cublasCreate_v2(out: Out<Handle>) -> i32 {
    export("cublasCreate_v2").run(|driver| {
        let handle = driver.new_handle();
        driver
            .blas
            .insert(handle, Blas { gpu: driver.gpu, stream: 0, math_mode: 0, pointer_mode: 0 });
        out.set(handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasDestroy_v2(handle: Handle) -> i32 {
    // Succeeds after a sticky error too, since cudarc unwraps the result in a destructor.
    export("cublasDestroy_v2").needs(Needs::Init).cleanup().run(|driver| {
        let blas = driver.blas.remove(&handle).ok_or_else(|| stale("cuBLAS handle"))?;
        driver.finish_all(Some(blas.gpu));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetStream_v2(handle: Handle, stream: Handle) -> i32 {
    with_handle(export("cublasSetStream_v2"), handle, |driver| {
        driver.stream(stream)?;
        find(&mut driver.blas, handle, "cuBLAS handle").map(|blas| blas.stream = stream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetStream_v2(handle: Handle, stream: Out<Handle>) -> i32 {
    with_settings(export("cublasGetStream_v2"), handle, |blas| stream.set(blas.stream))
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetVersion_v2(_handle: Handle, out: Out<i32>) -> i32 {
    let [major, minor, patch] = version();
    let scale = if major < 12 { 1000 } else { 10000 };
    export("cublasGetVersion_v2")
        .needs(Needs::Nothing)
        .run(|_| out.set(major * scale + minor * 100 + patch))
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetProperty(property: u32, out: Out<i32>) -> i32 {
    export("cublasGetProperty").needs(Needs::Nothing).run(|_| {
        out.set(*version().get(property as usize).ok_or_else(|| invalid("unknown property"))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetMathMode(handle: Handle, mode: i32) -> i32 {
    with_settings(export("cublasSetMathMode"), handle, |blas| {
        // 16 is a flag that forbids reductions in lower precision.
        require(matches!(mode & !16, 0..=TF32_MATH), "unknown math mode")
            .map(|()| blas.math_mode = mode)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetMathMode(handle: Handle, mode: Out<i32>) -> i32 {
    with_settings(export("cublasGetMathMode"), handle, |blas| mode.set(blas.math_mode))
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetPointerMode_v2(handle: Handle, mode: i32) -> i32 {
    with_settings(export("cublasSetPointerMode_v2"), handle, |blas| {
        require(matches!(mode, 0 | 1), "unknown pointer mode").map(|()| blas.pointer_mode = mode)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetPointerMode_v2(handle: Handle, mode: Out<i32>) -> i32 {
    with_settings(export("cublasGetPointerMode_v2"), handle, |blas| mode.set(blas.pointer_mode))
}

/// The arguments that every GEMM shares, as the caller gave them.
#[derive(Clone, Copy)]
pub struct Request {
    pub transpose: [i32; 2],
    pub shape: [i64; 3],
    pub scalars: [In<u8>; 2],
    pub matrices: [usize; 3],
    pub leading: [i64; 3],
}

impl Request {
    pub fn volume(&self) -> usize {
        self.shape.iter().fold(1, |volume, &size| volume.saturating_mul(size.max(0) as usize))
    }

    pub fn enqueue(
        &self,
        driver: &mut Driver,
        stream: Handle,
        role: Role,
        [input, output]: [Element; 2],
        tf32: bool,
    ) -> Result {
        require(self.transpose.iter().all(|op| (0..=2).contains(op)), "unknown operation")?;
        require(self.shape.iter().all(|&size| size >= 0), "a negative dimension")?;
        let [m, n, k] = self.shape.map(|size| size as usize);
        let transposed = self.transpose.map(|op| op != 0);
        let stored = [
            if transposed[0] { (k, m) } else { (m, k) },
            if transposed[1] { (n, k) } else { (k, n) },
            (m, n),
        ];
        let roomy = stored
            .iter()
            .zip(self.leading)
            .all(|(&(rows, _), leading)| leading >= rows.max(1) as i64);
        require(roomy, "a leading dimension is less than the rows")?;
        let [alpha, beta] = self.scalars.map(|scalar| match input {
            Element::F64 => scalar.cast::<f64>().get(),
            _ => scalar.cast::<f32>().get().map(f64::from),
        });
        if m == 0 || n == 0 {
            return Ok(());
        }
        let mut accesses = Vec::new();
        for (index, (element, mode)) in
            [(input, Mode::Read), (input, Mode::Read), (output, Mode::Write)]
                .into_iter()
                .enumerate()
        {
            let (rows, height) = stored[index];
            let pitch = (self.leading[index] as usize).saturating_mul(element.size());
            let region = Region {
                start: self.matrices[index],
                width: rows.saturating_mul(element.size()),
                pitch,
                height,
            };
            accesses.push(operand(driver, region, element.size(), role, mode)?);
        }
        require(
            !accesses[..2].iter().any(|input| input.conflicts(&accesses[2])),
            "C overlaps A or B",
        )?;
        let gemm = Gemm {
            transposed,
            m,
            n,
            k,
            input,
            output,
            tf32,
            alpha: alpha?,
            beta: beta?,
            miscompute: driver.miscompute,
        };
        driver.enqueue(stream, accesses, Work::Gemm(gemm));
        Ok(())
    }

    /// `types` gives the input and output types, and whether tf32 was asked for.
    fn run(&self, export: Export, handle: Handle, types: Result<([Element; 2], bool)>) -> i32 {
        self.run_batch(export, handle, types, 1, [0; 3])
    }

    /// The `strides` between the products' operands are in elements.
    fn run_batch(
        &self,
        export: Export,
        handle: Handle,
        types: Result<([Element; 2], bool)>,
        count: i32,
        strides: [i64; 3],
    ) -> i32 {
        with_handle(export.bytes(self.volume().saturating_mul(count as usize)), handle, |driver| {
            require(count >= 0, "a negative batch count")?;
            let (elements, tf32) = types?;
            let &mut Blas { stream, math_mode, pointer_mode, .. } =
                find(&mut driver.blas, handle, "cuBLAS handle")?;
            require(pointer_mode == 0, "the fake takes alpha and beta from the host only")?;
            let tf32 = (tf32 || math_mode & !16 == TF32_MATH)
                && elements[0] == Element::F32
                && CONFIG.device.compute_capability().0 >= 8;
            let stream = driver.stream(stream)?;
            (0..i64::from(count)).try_for_each(|index| {
                let matrices = [0, 1, 2].map(|operand| {
                    let offset = index * strides[operand] * elements[operand / 2].size() as i64;
                    self.matrices[operand].wrapping_add_signed(offset as isize)
                });
                Request { matrices, ..*self }.enqueue(driver, stream, Role::Kernel, elements, tf32)
            })
        })
    }

    /// Runs at once on a stream of its own, so it races with any held work on its operands.
    fn run_xt(&self, export: Export, handle: Handle, element: Element) -> i32 {
        with_xt(export.bytes(self.volume()), |driver| {
            let selected = find(&mut driver.blas_xt, handle, "cuBLASXt handle")?.gpu;
            driver.gpu = selected
                .ok_or(Error::Misuse(error::NOT_INITIALIZED, "no device was selected".into()))?;
            let stream = driver.create_stream(false);
            let queued = self.enqueue(driver, stream, Role::EitherSide, [element; 2], false);
            driver.finish_stream(stream);
            driver.destroy_stream(stream).and(queued)
        })
    }
}

/// Exports a GEMM of one type, whose dimensions are of type `$size`.
macro_rules! plain_gemm {
    ($symbol:ident, $size:ty, $run:ident, $types:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $symbol(
            handle: Handle,
            transpose_a: i32,
            transpose_b: i32,
            m: $size,
            n: $size,
            k: $size,
            alpha: In<u8>,
            a: usize,
            lda: $size,
            b: usize,
            ldb: $size,
            beta: In<u8>,
            c: usize,
            ldc: $size,
        ) -> i32 {
            let request = Request {
                transpose: [transpose_a, transpose_b],
                shape: [m, n, k].map(i64::from),
                scalars: [alpha, beta],
                matrices: [a, b, c],
                leading: [lda, ldb, ldc].map(i64::from),
            };
            request.$run(export(stringify!($symbol)), handle, $types)
        }
    };
}

plain_gemm!(cublasSgemm_v2, i32, run, Ok(([Element::F32; 2], false)));
plain_gemm!(cublasDgemm_v2, i32, run, Ok(([Element::F64; 2], false)));
plain_gemm!(cublasXtSgemm, i64, run_xt, Element::F32);
plain_gemm!(cublasXtDgemm, i64, run_xt, Element::F64);

/// Exports y = alpha op(A) x + beta y, as a GEMM of one column.
macro_rules! gemv {
    ($symbol:ident, $element:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $symbol(
            handle: Handle,
            transpose: i32,
            rows: i32,
            columns: i32,
            alpha: In<u8>,
            a: usize,
            lda: i32,
            x: usize,
            x_step: i32,
            beta: In<u8>,
            y: usize,
            y_step: i32,
        ) -> i32 {
            let (m, k) = if transpose == 0 { (rows, columns) } else { (columns, rows) };
            let request = Request {
                transpose: [transpose, 0],
                shape: [m, 1, k].map(i64::from),
                scalars: [alpha, beta],
                matrices: [a, x, y],
                leading: [lda, k.max(1), m.max(1)].map(i64::from),
            };
            let dense = require([x_step, y_step] == [1, 1], "the fake takes increments of 1 only");
            request.run(export(stringify!($symbol)), handle, dense.map(|()| ([$element; 2], false)))
        }
    };
}

gemv!(cublasSgemv_v2, Element::F32);
gemv!(cublasDgemv_v2, Element::F64);

/// Reads cublasGemmEx's `cudaDataType`s and compute type.
pub fn mixed_types(data_types: [i32; 3], compute: i32) -> Result<([Element; 2], bool)> {
    let (input, output) = match (data_types, compute) {
        ([0, 0, 0], COMPUTE_32F | COMPUTE_32F_PEDANTIC | COMPUTE_32F_FAST_TF32) => {
            (Element::F32, Element::F32)
        }
        ([1, 1, 1], COMPUTE_64F) => (Element::F64, Element::F64),
        ([2, 2, 2], COMPUTE_32F) => (Element::F16, Element::F16),
        ([2, 2, 0], COMPUTE_32F) => (Element::F16, Element::F32),
        ([14, 14, 14], COMPUTE_32F) => (Element::Bf16, Element::Bf16),
        ([14, 14, 0], COMPUTE_32F) => (Element::Bf16, Element::F32),
        _ => {
            return Err(Error::Misuse(
                error::NOT_SUPPORTED,
                format!("types {data_types:?} do not go with compute type {compute}"),
            ));
        }
    };
    if input == Element::Bf16 && CONFIG.device.compute_capability().0 < 8 {
        return Err(Error::Code(error::NOT_SUPPORTED));
    }
    Ok(([input, output], compute == COMPUTE_32F_FAST_TF32))
}

#[unsafe(no_mangle)]
extern "C" fn cublasGemmEx(
    handle: Handle,
    transpose_a: i32,
    transpose_b: i32,
    m: i32,
    n: i32,
    k: i32,
    alpha: In<u8>,
    a: usize,
    a_type: i32,
    lda: i32,
    b: usize,
    b_type: i32,
    ldb: i32,
    beta: In<u8>,
    c: usize,
    c_type: i32,
    ldc: i32,
    compute: i32,
    _algorithm: i32,
) -> i32 {
    let request = Request {
        transpose: [transpose_a, transpose_b],
        shape: [m, n, k].map(i64::from),
        scalars: [alpha, beta],
        matrices: [a, b, c],
        leading: [lda, ldb, ldc].map(i64::from),
    };
    request.run(export("cublasGemmEx"), handle, mixed_types([a_type, b_type, c_type], compute))
}

#[unsafe(no_mangle)]
extern "C" fn cublasGemmStridedBatchedEx(
    handle: Handle,
    transpose_a: i32,
    transpose_b: i32,
    m: i32,
    n: i32,
    k: i32,
    alpha: In<u8>,
    a: usize,
    a_type: i32,
    lda: i32,
    a_stride: i64,
    b: usize,
    b_type: i32,
    ldb: i32,
    b_stride: i64,
    beta: In<u8>,
    c: usize,
    c_type: i32,
    ldc: i32,
    c_stride: i64,
    count: i32,
    compute: i32,
    _algorithm: i32,
) -> i32 {
    let request = Request {
        transpose: [transpose_a, transpose_b],
        shape: [m, n, k].map(i64::from),
        scalars: [alpha, beta],
        matrices: [a, b, c],
        leading: [lda, ldb, ldc].map(i64::from),
    };
    let (types, strides) =
        (mixed_types([a_type, b_type, c_type], compute), [a_stride, b_stride, c_stride]);
    request.run_batch(export("cublasGemmStridedBatchedEx"), handle, types, count, strides)
}

/// It reads the arrays at once, so they must be ready, and runs each product by itself.
#[unsafe(no_mangle)]
extern "C" fn cublasSgemmBatched(
    handle: Handle,
    transpose_a: i32,
    transpose_b: i32,
    m: i32,
    n: i32,
    k: i32,
    alpha: In<u8>,
    a: usize,
    lda: i32,
    b: usize,
    ldb: i32,
    beta: In<u8>,
    c: usize,
    ldc: i32,
    count: i32,
) -> i32 {
    let mut statuses = (0..count as usize).map(|index| {
        // SAFETY: the fake's device memory is the process's own, and each array has `count` pointers.
        let matrices = [a, b, c].map(|array| unsafe { *(array as *const usize).add(index) });
        let request = Request {
            transpose: [transpose_a, transpose_b],
            shape: [m, n, k].map(i64::from),
            scalars: [alpha, beta],
            matrices,
            leading: [lda, ldb, ldc].map(i64::from),
        };
        request.run(export("cublasSgemmBatched"), handle, Ok(([Element::F32; 2], false)))
    });
    statuses.find(|&status| status != 0).unwrap_or(0)
}

fn with_xt(export: Export, body: impl FnOnce(&mut Driver) -> Result) -> i32 {
    export
        .needs(Needs::Init)
        .run(|driver| driver.sticky.map_or_else(|| body(driver), |code| Err(Error::Code(code))))
}

#[unsafe(no_mangle)]
extern "C" fn cublasXtCreate(out: Out<Handle>) -> i32 {
    with_xt(export("cublasXtCreate"), |driver| {
        let handle = driver.new_handle();
        driver.blas_xt.insert(handle, BlasXt { gpu: None, block: 1024 });
        out.set(handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasXtDestroy(handle: Handle) -> i32 {
    with_xt(export("cublasXtDestroy").cleanup(), |driver| {
        driver.blas_xt.remove(&handle).map(drop).ok_or_else(|| stale("cuBLASXt handle"))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasXtDeviceSelect(handle: Handle, count: i32, devices: In<i32>) -> i32 {
    with_xt(export("cublasXtDeviceSelect"), |driver| {
        require(count == 1, "the fake selects exactly one device")?;
        let gpu = driver.ordinal(devices.get()?)?;
        let earlier = find(&mut driver.blas_xt, handle, "cuBLASXt handle")?.gpu.replace(gpu);
        require(earlier.is_none(), "devices can be selected only once")
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasXtSetBlockDim(handle: Handle, block: i32) -> i32 {
    with_xt(export("cublasXtSetBlockDim"), |driver| {
        require(block > 0, "the block size must be positive")?;
        find(&mut driver.blas_xt, handle, "cuBLASXt handle").map(|xt| xt.block = block)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasXtGetBlockDim(handle: Handle, block: Out<i32>) -> i32 {
    with_xt(export("cublasXtGetBlockDim"), |driver| {
        block.set(find(&mut driver.blas_xt, handle, "cuBLASXt handle")?.block)
    })
}
