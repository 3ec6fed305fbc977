//! Adds the warning to a program that already allocates with cudarc. It needs no cargo features.
//!
//! `cargo run --example add_the_warning -- 40000`

use cudarc::driver::{CudaContext, sys};
use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let n: u16 = std::env::args().nth(1).map_or(Ok(1024), |text| text.parse())?;
    let elements = usize::from(n).pow(2);
    #[allow(unsafe_code)]
    // SAFETY: it only tries to load the driver, without which cudarc would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err("this example needs an NVIDIA driver".into());
    }
    let context = CudaContext::new(0)?;

    // The addition: ask what is free before allocating. It says nothing if the data fits.
    let (needed, free) = (3 * elements * size_of::<f32>(), context.mem_get_info()?.0);
    if let Some(warning) = oversub::check_capacity(needed as u64, free as u64) {
        eprintln!("warning: {warning}");
    }

    let stream = context.default_stream();
    let matrix = || stream.alloc_zeros::<f32>(elements);
    let matrices = [matrix()?, matrix()?, matrix()?];
    println!("allocated {} matrices of {n} by {n}", matrices.len());
    Ok(())
}
