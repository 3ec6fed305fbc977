//! Our own count of the memory that we hold.

use crate::named::named_enum;
use std::ops::Index;
use std::sync::{Mutex, MutexGuard, PoisonError};

named_enum! {
    /// How memory was allocated, and so how it is freed.
    pub(crate) enum Kind: "a kind of memory" {
        /// `cuMemAlloc`.
        Device = "device",
        /// `cuMemAllocAsync`.
        Pool = "pool",
        /// Ordinary host memory.
        Pageable = "pageable",
        /// `cuMemHostAlloc`, mapped and not write-combined.
        Pinned = "pinned",
        /// Huge pages with `cuMemHostRegister`.
        Registered = "registered",
        /// `cuMemAllocManaged`.
        Managed = "managed",
    }
}

/// Bytes of one kind of memory, counted in whole blocks as the driver gave them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// In use.
    pub live: u64,
    /// Freed by the program and kept for reuse. The driver still counts it as taken.
    pub cached: u64,
    /// The most that `live` has been.
    pub peak: u64,
}

/// Every kind's usage at one moment.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Totals([Usage; Kind::ALL.len()]);

impl Index<Kind> for Totals {
    type Output = Usage;

    fn index(&self, kind: Kind) -> &Usage {
        &self.0[kind as usize]
    }
}

#[derive(Debug, Default)]
pub(crate) struct Ledger(Mutex<Totals>);

/// The column that a block is counted in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Live,
    Cached,
}

impl Ledger {
    pub fn totals(&self) -> Totals {
        *self.entries()
    }

    /// Live bytes of every kind together.
    pub fn live(&self) -> u64 {
        self.entries().0.iter().map(|usage| usage.live).sum()
    }

    /// Moves bytes between columns. `None` is the driver.
    pub(super) fn post(
        &self,
        kind: Kind,
        bytes: u64,
        from: Option<Standing>,
        to: Option<Standing>,
    ) {
        let usage = &mut self.entries().0[kind as usize];
        if let Some(from) = from {
            *usage.column(from) -= bytes;
        }
        if let Some(to) = to {
            *usage.column(to) += bytes;
        }
        usage.peak = usage.peak.max(usage.live);
    }

    fn entries(&self) -> MutexGuard<'_, Totals> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Usage {
    fn column(&mut self, standing: Standing) -> &mut u64 {
        match standing {
            Standing::Live => &mut self.live,
            Standing::Cached => &mut self.cached,
        }
    }
}
