//! What was seen of a program over one step, or over a stretch of time if it has no steps.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trace {
    /// In order of address.
    pub pieces: Vec<PieceState>,
    pub launches: Vec<Launch>,
    /// The time that the launches took, from the first to the last.
    pub seconds: f64,
    /// Seconds since pieces last moved, or since the program last grew.
    pub age: f64,
    /// The bytes that the pieces may have on the GPU.
    pub capacity: u64,
    pub rates: Rates,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct PieceState {
    pub address: u64,
    pub bytes: u64,
    pub is_on_host: bool,
    /// Not once it is shared with another process or device.
    pub is_movable: bool,
}

/// Bytes a second.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Rates {
    pub link: f64,
    pub memory: f64,
    /// Of changing a piece's side, the driver's calls included.
    pub moving: f64,
}

/// A kernel, a copy, a memset, a cuBLAS call or a graph's replay.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    /// The same for launches of the same code.
    pub function: u64,
    /// The number of thread blocks, or another measure of its size.
    pub grid: u64,
    /// Whether it has much shared memory. Such kernels work in tiles, and read their inputs again.
    pub is_tiled: bool,
    /// Whether the program waited for the GPU since the launch before.
    pub follows_wait: bool,
    /// Between events on its stream.
    pub seconds: f64,
    pub operands: Vec<Operand>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Operand {
    pub address: u64,
    pub bytes: u64,
    pub extent: Extent,
    /// Its place among the arguments.
    pub slot: u32,
}

impl Extent {
    pub(super) fn known_passes(self) -> Option<f64> {
        match self {
            Self::AtMost | Self::Whole => None,
            Self::Once | Self::Overlapped => Some(1.0),
            Self::Times(count) => Some(count.into()),
        }
    }
}

/// What an operand's `bytes` mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Extent {
    /// A kernel was given the pointer, and may use up to so many.
    AtMost,
    /// All are used, perhaps more than once.
    Whole,
    /// All cross the link once.
    Once,
    /// All cross the link once, in strips, while other strips are multiplied.
    Overlapped,
    /// All cross the link so many times.
    Times(u32),
}
