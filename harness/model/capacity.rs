//! Whether data fits in a GPU's free memory.

use super::{Bytes, ComputeCapability, MemoryClass};
use std::fmt;

/// Data that needs more memory than is free. Its `Display` is the warning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Oversubscription {
    /// Bytes needed.
    pub needed: u64,
    /// Bytes free.
    pub free: u64,
    /// Bytes that an allocator has spilled to the host so far.
    pub on_host: u64,
    overflow: Overflow,
}

/// What becomes of an allocation past capacity. Its `Display` ends the warning.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
enum Overflow {
    #[error(
        "Device allocations will fail and managed memory may thrash or hang the GPU. \
         `oversub exec -- COMMAND` runs a program with the excess in host memory."
    )]
    Fails,
    #[error(
        "On Windows and WSL device memory may spill to the host, slowly, and little can be \
         pinned: use less data, or free some GPU memory."
    )]
    Spills,
    #[error(
        "This GPU's memory is the host's, with the page cache counted as free, so the excess \
         has nowhere to go: use less data, or free some memory."
    )]
    NoOtherMemory,
    #[error("The benchmark now measures what that costs; expect out-of-memory rows.")]
    Measured,
    #[error(
        "Managed memory now pages, which may thrash or hang the GPU: use less of it, or free \
         some GPU memory."
    )]
    Pages,
}

/// Returns a warning if and only if `needed` exceeds `free`.
///
/// ```
/// assert!(oversub::check_capacity(100, 100).is_none());
/// let warning = oversub::check_capacity(150, 100).unwrap();
/// assert_eq!(warning.ratio(), 1.5);
/// ```
pub fn check_capacity(needed: u64, free: u64) -> Option<Oversubscription> {
    (needed > free).then_some(Oversubscription {
        needed,
        free,
        on_host: 0,
        overflow: Overflow::Fails,
    })
}

impl Oversubscription {
    /// Needed over free: above 1, and infinite when nothing is free.
    pub fn ratio(&self) -> f64 {
        self.needed as f64 / self.free as f64
    }

    /// With the advice that suits this GPU.
    pub fn on(self, class: MemoryClass, capability: ComputeCapability) -> Self {
        let overflow = match class {
            MemoryClass::Integrated => Overflow::NoOtherMemory,
            // From Pascal on, only that driver keeps managed memory from paging.
            MemoryClass::Limited if capability.0 >= 6 => Overflow::Spills,
            _ => Overflow::Fails,
        };
        Self { overflow, ..self }
    }

    /// With no advice, since the size is one that a benchmark means to measure.
    #[doc(hidden)]
    pub fn in_benchmark(self) -> Self {
        Self { overflow: Overflow::Measured, ..self }
    }

    /// For a program under `exec`, which needs no telling to use it. It goes after [`Self::on`].
    #[doc(hidden)]
    pub fn under_exec(self) -> Self {
        match self.overflow {
            Overflow::Fails => Self { overflow: Overflow::Pages, ..self },
            _ => self,
        }
    }
}

impl fmt::Display for Oversubscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { needed, free, on_host, .. } = *self;
        write!(
            f,
            "GPU memory is oversubscribed: {} ({needed} bytes) needed, {} ({free} bytes) free",
            Bytes(needed),
            Bytes(free)
        )?;
        if free > 0 {
            write!(f, ", {:.2} times capacity", self.ratio())?;
        }
        if on_host > 0 {
            return write!(
                f,
                ". So far {} ({on_host} bytes) has spilled to host memory, which kernels reach many \
                 times more slowly: use less data, or free some GPU memory.",
                Bytes(on_host)
            );
        }
        write!(f, ". {}", self.overflow)
    }
}

impl std::error::Error for Oversubscription {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_no_ratio_when_nothing_is_free() {
        assert!(!check_capacity(1, 0).unwrap().to_string().contains("inf"));
    }

    #[test]
    fn a_program_under_exec_is_not_told_to_use_it() {
        let text = check_capacity(2, 1).unwrap().under_exec().to_string();
        assert!(text.contains("may thrash") && !text.contains("exec"), "{text}");
    }
}
