//! Modules and launches. The PTX is never run: the fake has its own copy of each kernel.

use super::{In, Out};
use crate::driver::entry::export;
use crate::driver::error::{Error, INVALID_PTX, NOT_FOUND, Result, require};
use crate::driver::gemm::{Element, Narrow};
use crate::driver::memory::Role;
use crate::driver::queue::Work;
use crate::driver::region::{Access, Mode, Region};
use crate::driver::{Driver, Handle, find, stale};
use std::ffi::c_char;

/// A function's handle is its module's plus its index here.
const KERNELS: [(&str, Element); 2] =
    [("narrow_f16", Element::F16), ("narrow_bf16", Element::Bf16)];

#[unsafe(no_mangle)]
extern "C" fn cuModuleLoadData(module: Out<Handle>, image: In<c_char>) -> i32 {
    export("cuModuleLoadData").run(|driver| {
        let text = image.text()?;
        if !text.contains(".entry") {
            return Err(Error::Misuse(INVALID_PTX, "the image is not PTX with an entry".into()));
        }
        let handle = driver.new_handle();
        driver.modules.insert(handle, text);
        module.set(handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: Handle) -> i32 {
    export("cuModuleUnload")
        .cleanup()
        .run(|driver| driver.modules.remove(&module).map(drop).ok_or_else(|| stale("module")))
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleGetFunction(function: Out<Handle>, module: Handle, name: In<c_char>) -> i32 {
    export("cuModuleGetFunction").run(|driver| {
        let (text, name) = (find(&mut driver.modules, module, "module")?, name.text()?);
        let index = KERNELS.iter().position(|(known, _)| *known == name && text.contains(known));
        function.set(module + index.ok_or(Error::Code(NOT_FOUND))?)
    })
}

/// Checks a kernel's operand, for its alignment too.
pub fn operand(
    driver: &mut Driver,
    region: Region,
    element: Element,
    role: Role,
    mode: Mode,
) -> Result<Access> {
    if !region.start.is_multiple_of(element.size()) {
        return Err(Error::IllegalAddress(format!(
            "{:#x} is misaligned for {element:?}",
            region.start
        )));
    }
    if region.is_empty() {
        return Ok(Access { region, allocation: None, mode });
    }
    driver.access(region, role, mode)
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    _shared_bytes: u32,
    stream: Handle,
    parameters: In<[In<usize>; 4]>,
    extra: usize,
) -> i32 {
    export("cuLaunchKernel").run(|driver| {
        let index = function % KERNELS.len();
        find(&mut driver.modules, function - index, "module")?;
        let output = KERNELS[index].1;
        let grid_fits = (1..1 << 31).contains(&grid_x)
            && [grid_y, grid_z].iter().all(|size| (1..1 << 16).contains(size));
        let threads = block_x.saturating_mul(block_y).saturating_mul(block_z);
        require(grid_fits && (1..=1024).contains(&threads), "the grid or block is out of range")?;
        require(extra == 0, "the fake takes only kernelParams")?;
        let stream = driver.stream(stream)?;
        let [to, from, count, beta] = parameters.get()?;
        let count = count.get()?;
        let mut array = |address: In<usize>, element: Element, mode| {
            let region = Region::linear(address.get()?, count.saturating_mul(element.size()));
            operand(driver, region, element, Role::Kernel, mode)
        };
        let accesses =
            vec![array(from, Element::F32, Mode::Read)?, array(to, output, Mode::Write)?];
        require(!accesses[0].conflicts(&accesses[1]), "the source and the destination overlap")?;
        driver.enqueue(stream, accesses, Work::Narrow(Narrow { output, beta: beta.cast().get()? }));
        Ok(())
    })
}
