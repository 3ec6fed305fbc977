//! Our own count of the memory that we hold.

use crate::named::named_enum;
use std::collections::BTreeMap;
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

/// Bytes of one kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub live: u64,
    pub peak: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger(Mutex<BTreeMap<Kind, Usage>>);

impl Ledger {
    pub fn usage(&self, kind: Kind) -> Usage {
        self.entries().get(&kind).copied().unwrap_or_default()
    }

    /// Live bytes of every kind together.
    pub fn live(&self) -> u64 {
        self.entries().values().map(|usage| usage.live).sum()
    }

    pub(super) fn allocated(&self, kind: Kind, bytes: u64) {
        let mut entries = self.entries();
        let usage = entries.entry(kind).or_default();
        usage.live += bytes;
        usage.peak = usage.peak.max(usage.live);
    }

    pub(super) fn freed(&self, kind: Kind, bytes: u64) {
        self.entries().entry(kind).or_default().live -= bytes;
    }

    fn entries(&self) -> MutexGuard<'_, BTreeMap<Kind, Usage>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
