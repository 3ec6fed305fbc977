//! How much the allocator may hold, on the GPU and on the host.

use crate::cuda::{Gpu, Kind, Result, Totals};
use crate::host::HostMemory;

/// The memory that a kind of block takes up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Gpu,
    Host,
}

impl Place {
    pub fn of(kind: Kind) -> Self {
        if kind == Kind::Pinned { Self::Host } else { Self::Gpu }
    }

    pub fn kinds(self) -> &'static [Kind] {
        match self {
            Self::Gpu => &[Kind::Device, Kind::Managed],
            Self::Host => &[Kind::Pinned],
        }
    }

    pub fn live(self, totals: &Totals) -> u64 {
        self.kinds().iter().map(|&kind| totals[kind].live).sum()
    }

    pub fn held(self, totals: &Totals) -> u64 {
        self.kinds().iter().map(|&kind| totals[kind].live + totals[kind].cached).sum()
    }
}

#[derive(Debug, Clone, Copy)]
struct Extent {
    total: u64,
    /// What would be free if the allocator held nothing.
    capacity: u64,
}

pub(super) struct Room {
    pub share: f64,
    gpu: Extent,
    host: Extent,
}

impl Room {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let (capacity, total) = gpu.memory()?;
        let host = match HostMemory::read() {
            HostMemory { total: 0, .. } => Extent { total: u64::MAX, capacity: u64::MAX },
            known => Extent { total: known.limit(), capacity: known.usable() },
        };
        Ok(Self { share: 1.0, gpu: Extent { total, capacity }, host })
    }

    /// Reads the GPU's capacity again, since the rest of the program and others use it too.
    pub fn refresh(&mut self, gpu: &Gpu) -> Result<()> {
        let (free, totals) = (gpu.free_bytes()?, gpu.ledger.totals());
        let at_most = free.saturating_add(Place::Gpu.held(&totals));
        // Nothing says how much managed memory is on the GPU, and so missing from `free`. Within
        // what it could be, the last figure stands.
        let at_least = free.saturating_add(totals[Kind::Device].live + totals[Kind::Device].cached);
        self.gpu.capacity = self.gpu.capacity.clamp(at_least, at_most).min(self.gpu.total);
        Ok(())
    }

    pub fn capacity(&self) -> u64 {
        self.gpu.capacity
    }

    /// The most that may be live. The whole share is no limit: the driver and the policy decide.
    pub fn limit(&self, place: Place) -> Option<u64> {
        (self.share < 1.0).then(|| (self.extent(place).total as f64 * self.share) as u64)
    }

    /// While live and cached bytes together are above this, nothing stays cached.
    pub fn comfortable(&self, place: Place) -> u64 {
        self.extent(place).capacity.min(self.limit(place).unwrap_or(u64::MAX))
    }

    fn extent(&self, place: Place) -> Extent {
        match place {
            Place::Gpu => self.gpu,
            Place::Host => self.host,
        }
    }
}
