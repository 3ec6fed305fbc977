//! cublasLtMatmul.

use super::library::{Library, serving};
use super::{Call, Part, element_bytes, multiply};
use crate::status::{SUCCESS, Status};
use oversub_runtime::residency::product::{Input, Product};
use std::cell::Cell;
use std::ffi::CStr;

// Attributes of a layout, in order.
const TYPE: i32 = 0;
const ORDER: i32 = 1;
const ROWS: i32 = 2;
const COLUMNS: i32 = 3;
const LEADING: i32 = 4;
const BATCH: i32 = 5;
const STRIDE: i32 = 6;
const PLANE_OFFSET: i32 = 7;
const BATCH_MODE: i32 = 8;
// Attributes of the operation.
const POINTER_MODE: i32 = 2;
const TRANSPOSE_A: i32 = 3;
const TRANSPOSE_B: i32 = 4;
const EPILOGUE: i32 = 7;
/// None, ReLU and GELU, which go element by element.
const PLAIN_EPILOGUES: [u64; 3] = [1, 2, 32];
/// This bit adds a vector with an element for each row.
const BIAS: u64 = 4;
const ALLOCATION_FAILED: Status = 3;

type Get = unsafe extern "C" fn(usize, i32, *mut u64, usize, *mut usize) -> Status;
type Create = unsafe extern "C" fn(*mut usize, i32, u64, u64, i64) -> Status;
type Destroy = unsafe extern "C" fn(usize) -> Status;

#[derive(Clone, Copy, Default)]
struct Layout {
    kind: i32,
    element: u64,
    rows: u64,
    columns: u64,
    leading: u64,
    batch: u64,
    stride: u64,
}

/// # Safety
/// `object` is what `getter` takes, and the attribute has this size, which is at most 8.
unsafe fn attribute(
    library: Library,
    getter: &'static CStr,
    object: usize,
    name: i32,
    bytes: usize,
) -> Option<u64> {
    let (mut value, mut written) = (0, 0);
    // SAFETY: the caller's promise.
    let status =
        unsafe { library.function::<Get>(getter)?(object, name, &mut value, bytes, &mut written) };
    (status == SUCCESS).then_some(value)
}

impl Layout {
    /// `None` unless it is by columns, in one plane, with its batch at a stride.
    fn read(library: Library, layout: usize) -> Option<Self> {
        // SAFETY: the layout is the program's, and the sizes are the header's.
        let get = |name, bytes| unsafe {
            attribute(library, c"cublasLtMatrixLayoutGetAttribute", layout, name, bytes)
        };
        let positive = |name, bytes| get(name, bytes).filter(|value| (1..1 << 40).contains(value));
        let is_usual = get(ORDER, 4)? == 0
            && get(PLANE_OFFSET, 8)? == 0
            && get(BATCH_MODE, 4).unwrap_or(0) == 0;
        let kind = get(TYPE, 4).filter(|_| is_usual)? as i32;
        let rows = positive(ROWS, 8)?;
        Some(Self {
            kind,
            element: element_bytes(kind)?,
            rows,
            columns: positive(COLUMNS, 8)?,
            leading: positive(LEADING, 8).filter(|&leading| leading >= rows)?,
            batch: positive(BATCH, 4)?,
            stride: get(STRIDE, 8).filter(|&stride| stride < 1 << 40)?,
        })
    }

    fn input(self, address: u64, is_k_major: bool, may_cut: bool) -> Input {
        let Self { element, leading, stride, .. } = self;
        let width = if is_k_major { self.columns } else { self.rows };
        Input { address, element, leading, width, is_k_major, stride, may_cut, on_host: Vec::new() }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cublasLtMatmul(
    handle: usize,
    operation: usize,
    alpha: usize,
    a: u64,
    a_layout: usize,
    b: u64,
    b_layout: usize,
    beta: usize,
    c: u64,
    c_layout: usize,
    d: u64,
    d_layout: usize,
    algorithm: usize,
    space: usize,
    space_bytes: usize,
    stream: usize,
) -> Status {
    let (library, real) = serving!(cublasLtMatmul(
        usize, usize, usize, u64, usize, u64, usize, usize, u64, usize, u64, usize, usize, usize,
        usize, usize
    ));
    // SAFETY: these are the caller's arguments, or a part of its matrices or a copy of one.
    let call = |[a, b, c, d]: [u64; 4], [la, lb, lc, ld]: [usize; 4], algorithm| unsafe {
        real(
            handle,
            operation,
            alpha,
            a,
            la,
            b,
            lb,
            beta,
            c,
            lc,
            d,
            ld,
            algorithm,
            space,
            space_bytes,
            stream,
        )
    };
    let handles = [a_layout, b_layout, c_layout, d_layout];
    let known = Cell::new(([Layout::default(); 4], [false; 2]));
    let understand = || {
        let [Some(la), Some(lb), Some(lc), Some(ld)] = handles.map(|it| Layout::read(library, it))
        else {
            return None;
        };
        // SAFETY: the operation is the program's, and each of these has four bytes.
        let get = |name| unsafe {
            attribute(library, c"cublasLtMatmulDescGetAttribute", operation, name, 4)
        };
        let k_major = [get(TRANSPOSE_A)? != 0, get(TRANSPOSE_B)? == 0];
        let epilogue = get(EPILOGUE)?;
        // Narrow types come with scales for each row or block, which a part would not match.
        let is_plain = la.element > 1
            && ld.element > 1
            && PLAIN_EPILOGUES.contains(&(epilogue & !BIAS).max(1));
        let cuts_n = is_plain && ld.batch == 1 && get(POINTER_MODE)? <= 1;
        let inputs = [
            la.input(a, k_major[0], cuts_n && epilogue & BIAS == 0),
            lb.input(b, k_major[1], cuts_n),
        ];
        ([inputs[0].width, inputs[1].width] == [ld.rows, ld.columns]).then_some(())?;
        let k = if k_major[0] { la.rows } else { la.columns };
        let product = Product { inputs, k, batch: ld.batch, may_cut_batch: false };
        let output = Product { k: ld.rows, ..product.clone() }.addresses(&ld.input(d, true, false));
        known.set(([la, lb, lc, ld], k_major));
        Some(Call { product, stream, output, has_other_outputs: !is_plain })
    };
    let part = |part: Part| {
        let ([la, lb, lc, ld], k_major) = known.get();
        let [(a, a_leading), (b, b_leading)] = part.inputs;
        if (part.m, part.n) == (ld.rows, ld.columns) {
            return call([a, b, c, d], handles, algorithm);
        }
        let narrowed = |layout, width, leading, is_k_major| match is_k_major {
            true => Layout { columns: width, leading, ..layout },
            false => Layout { rows: width, leading, ..layout },
        };
        let output = |layout| Layout { rows: part.m, columns: part.n, ..layout };
        let layouts = [
            narrowed(la, part.m, a_leading, k_major[0]),
            narrowed(lb, part.n, b_leading, k_major[1]),
            output(lc),
            output(ld),
        ];
        let within = |address: u64, it: Layout| match address {
            0 => 0,
            _ => address + (part.column * it.leading + part.row) * it.element,
        };
        // The program's algorithm was chosen for the whole, so cuBLASLt chooses again.
        with_layouts(library, layouts, |handles| {
            call([a, b, within(c, lc), within(d, ld)], handles, 0)
        })
        .unwrap_or(ALLOCATION_FAILED)
    };
    multiply(understand, || call([a, b, c, d], handles, algorithm), part)
}

fn with_layouts(
    library: Library,
    layouts: [Layout; 4],
    call: impl Fn([usize; 4]) -> Status,
) -> Option<Status> {
    // SAFETY: these are the functions' types, and only what was created is destroyed.
    unsafe {
        let create: Create = library.function(c"cublasLtMatrixLayoutCreate")?;
        let destroy: Destroy = library.function(c"cublasLtMatrixLayoutDestroy")?;
        let handles = layouts.map(|Layout { kind, rows, columns, leading, .. }| {
            let mut handle = 0;
            if create(&mut handle, kind, rows, columns, leading as i64) == SUCCESS {
                handle
            } else {
                0
            }
        });
        let status = (!handles.contains(&0)).then(|| call(handles));
        handles.into_iter().filter(|&it| it != 0).for_each(|it| _ = destroy(it));
        status
    }
}
