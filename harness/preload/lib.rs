//! The library that `oversub exec` preloads. It exports the driver's and cuBLAS's own names.
//!
//! Locks are taken in this order: a GPU's GEMM workspace, the gate, its watcher, its heap.
#![cfg(feature = "entry-points")]
// The functions are the driver's, with its names and its contracts.
#![allow(non_snake_case)]

mod backoff;
mod blas;
mod caches;
mod entry;
mod gate;
mod graphs;
mod kernels;
mod loader;
mod memory;
mod messages;
mod process;
mod sharing;
mod status;
mod watcher;
