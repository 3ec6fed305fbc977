//! The driver and cuBLAS. All of the crate's `unsafe` is below this module.
#![allow(unsafe_code)]

mod blas;
mod blas_library;
mod block;
mod device;
mod driver;
mod error;
mod gpu;
mod ledger;
mod managed;
mod narrow;
mod stream;
mod symbols;
mod view;
mod xt;

pub(crate) use blas::{Blas, Gemm};
pub(crate) use block::Block;
pub(crate) use device::{Device, device_count};
pub(crate) use error::{Error, Result};
pub(crate) use gpu::Gpu;
pub(crate) use ledger::{Kind, Usage};
pub(crate) use managed::Side;
pub(crate) use narrow::Narrow;
pub(crate) use stream::{Event, Stream};
pub(crate) use view::View;
pub(crate) use xt::Xt;
