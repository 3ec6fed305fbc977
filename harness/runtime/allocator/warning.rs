//! The warning: where it goes, and when it is due.

use derive_where::derive_where;
use oversub_model::{Oversubscription, check_capacity};
use std::sync::Arc;

/// Live bytes must fall to this much of capacity before the warning can come again.
const REARM_PERCENT: u128 = 80;

/// What happens when live device, spilled and managed bytes exceed what the GPU can hold.
///
/// The warning comes once, and again only after live bytes have fallen to 80% of capacity.
#[derive(Clone, Default)]
#[derive_where(Debug)]
#[non_exhaustive]
pub enum OnOversubscription {
    /// A warning through the `log` crate, with the target `oversub`.
    #[default]
    Log,
    /// A call on the thread that allocated. No lock is held, so it may use the allocator.
    /// A callback that owns a clone of the allocator keeps it alive until it is replaced.
    #[derive_where(skip_inner)]
    Call(Arc<dyn Fn(Oversubscription) + Send + Sync>),
    /// Nothing.
    Ignore,
    /// Every such allocation fails with [`Oversubscribed`](super::AllocError::Oversubscribed).
    Fail,
}

impl OnOversubscription {
    /// [`Self::Call`], from a closure.
    pub fn call(callback: impl Fn(Oversubscription) + Send + Sync + 'static) -> Self {
        Self::Call(Arc::new(callback))
    }

    pub(super) fn deliver(&self, warning: Oversubscription) {
        match self {
            Self::Log => log::warn!(target: "oversub", "{warning}"),
            Self::Call(callback) => callback(warning),
            Self::Ignore | Self::Fail => {}
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Latch {
    has_warned: bool,
}

impl Latch {
    /// The warning, if it is due now that live bytes have risen.
    pub fn rose(&mut self, live: u64, capacity: u64) -> Option<Oversubscription> {
        check_capacity(live, capacity).filter(|_| !std::mem::replace(&mut self.has_warned, true))
    }

    pub fn fell(&mut self, live: u64, capacity: u64) {
        self.has_warned &= u128::from(live) * 100 > u128::from(capacity) * REARM_PERCENT;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latch_turns_at_its_exact_bounds() {
        let mut latch = Latch::default();
        assert_eq!(latch.rose(1000, 1000), None);
        assert_eq!(latch.rose(1001, 1000), check_capacity(1001, 1000));
        latch.fell(801, 1000);
        assert_eq!(latch.rose(2000, 1000), None);
        latch.fell(800, 1000);
        assert!(latch.rose(1001, 1000).is_some());
    }
}
