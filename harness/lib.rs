//! Which way of allocating CUDA memory is fastest, and what happens when the data no longer fits.

// Without the program, much of the shared vocabulary has no caller.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod analysis;
mod capacity;
mod case;
mod hardware;
mod named;
mod record;
mod sampling;

#[cfg(feature = "cuda")]
mod allocator;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "cuda")]
mod host;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod bench;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod measure;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "cli")]
mod strategy;
#[cfg(feature = "cli")]
mod sweep;
#[cfg(feature = "cli")]
mod tiling;

#[cfg(feature = "cuda")]
pub use allocator::{
    AllocError, Allocator, Buffer, BufferView, BufferViewMut, HostBuffer, MemoryKind,
    OnOversubscription,
};
#[cfg(feature = "cuda")]
pub use cuda::{KernelArg, Usage};

pub use analysis::public::*;
pub use capacity::{ManagedPolicy, Oversubscription, check_capacity};
pub use case::{Dtype, Shape, Strategy};
pub use hardware::MemoryClass;
pub use named::ParseError;
#[cfg(fuzzing)]
pub use record::fuzzing;
