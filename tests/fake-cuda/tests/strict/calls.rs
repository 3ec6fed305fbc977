//! Raw calls into the loaded fake, and short ways to state what a test expects.

use fake_cuda::{Device, Rig};
use libloading::Library;
use std::{slice, sync::LazyLock, thread};

pub static LIBRARY: LazyLock<Library> = LazyLock::new(|| unsafe {
    let library = Library::new("libcuda.so").unwrap();
    library.get::<*const ()>(b"fakeCudaLive").expect("these tests run on the fake alone");
    library
});

macro_rules! inferred {
    ($argument:expr) => {
        _
    };
}

/// Calls a symbol with the types of its arguments, and gives its result.
macro_rules! call {
    ($symbol:ident($($argument:expr),*)) => {{
        let name = stringify!($symbol).as_bytes();
        let function = unsafe { $crate::calls::LIBRARY.get::<extern "C" fn($(inferred!($argument)),*) -> i32>(name) };
        function.unwrap()($($argument),*)
    }};
}

macro_rules! ok {
    ($($call:tt)*) => { assert_eq!(call!($($call)*), 0, "{}", stringify!($($call)*)) };
}

/// Calls a symbol whose first argument receives a handle or an address.
macro_rules! make {
    ($symbol:ident($($argument:expr),*)) => {{
        let mut made = 0usize;
        ok!($symbol(&raw mut made $(, $argument)*));
        made
    }};
}

pub const NULL: usize = 0;
pub const MIB: usize = 1 << 20;

pub fn isolated(rig: &Rig, body: impl FnOnce()) -> bool {
    rig.run_isolated(thread::current().name().unwrap(), body)
}

pub fn start() {
    ok!(cuInit(0));
    ok!(cuCtxSetCurrent(make!(cuDevicePrimaryCtxRetain(0))));
}

/// Runs `body` with a context, and expects exactly these violations. True in the parent.
pub fn expect_on(rig: &Rig, violations: &[&str], body: impl FnOnce()) -> bool {
    let parent = isolated(rig, || {
        start();
        body();
    });
    if parent {
        assert_mentions(&rig.violations(), violations);
    }
    parent
}

pub fn expect(violations: &[&str], body: impl FnOnce()) {
    expect_on(&Rig::new(Device::Hopper), violations, body);
}

/// Expects `body` to kill its process with this signal. True in the parent.
pub fn expect_death(rig: &Rig, signal: &str, body: impl FnOnce()) -> bool {
    let run = std::panic::AssertUnwindSafe(|| {
        isolated(rig, || {
            start();
            body();
        })
    });
    match std::panic::catch_unwind(run) {
        Ok(parent) => assert!(!parent, "the child survived"),
        Err(panic) => {
            let message = panic.downcast::<String>().unwrap();
            assert!(message.contains(signal), "{message}");
            return true;
        }
    }
    false
}

pub fn assert_mentions(found: &[String], expected: &[&str]) {
    let matches = found.len() == expected.len()
        && found.iter().zip(expected).all(|(text, part)| text.contains(part));
    assert!(matches, "expected {expected:#?}, found {found:#?}");
}

pub fn view<'a, T>(address: usize, count: usize) -> &'a mut [T] {
    unsafe { slice::from_raw_parts_mut(address as *mut T, count) }
}

pub fn peek(address: usize) -> u8 {
    unsafe { (address as *const u8).read_volatile() }
}

pub fn device(bytes: usize) -> usize {
    make!(cuMemAlloc_v2(bytes))
}

pub fn pinned(bytes: usize) -> usize {
    make!(cuMemHostAlloc(bytes, 2))
}

pub fn managed(bytes: usize) -> usize {
    make!(cuMemAllocManaged(bytes, 1))
}

pub fn stream() -> usize {
    make!(cuStreamCreate(1))
}

pub fn free_bytes() -> usize {
    make!(cuMemGetInfo_v2(&mut 0usize))
}

/// Queues C = A B for square f32 matrices on the null stream.
pub fn sgemm(n: i32, [a, b, c]: [usize; 3]) -> i32 {
    call!(cublasSgemm_v2(make!(cublasCreate_v2()), 0, 0, n, n, n, &1f32, a, n, b, n, &0f32, c, n))
}
