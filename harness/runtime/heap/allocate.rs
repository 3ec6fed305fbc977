//! New blocks, of the kind of memory that was chosen.

use super::{Heap, Memory, Storage};
use crate::cuda::{ATTACH_GLOBAL, Error, Range, Result, Side, Vmm};
use crate::host::HostMemory;
use oversub_model::{ManagedLimit, ManagedPolicy, ManagedRoom};

/// Smaller blocks stay the driver's own, which packs them together, and never move.
const PAGES_IN_SMALL_BLOCK: u64 = 2;
/// Smaller pieces cost more to make and move than they gain in precision.
pub(super) const PAGES_IN_PIECE: u64 = 8;
const MOST_PIECES: u64 = 512;
const PORTABLE_AND_MAPPED: u32 = 3;

impl Heap {
    /// A block that spills nothing. Out of memory means that it does not fit.
    pub fn allocate(&mut self, bytes: u64) -> Result<u64> {
        match self.settings.memory {
            Memory::Mapped => self.allocate_mapped(bytes),
            Memory::Managed => {
                self.admit_managed(bytes, self.settings.managed)?;
                self.allocate_managed(bytes, ATTACH_GLOBAL)
            }
            Memory::Spill if self.is_large(bytes) => {
                let pieces = match self.room() >= bytes {
                    true => self.allocate_pieces(bytes, u64::MAX),
                    false => Err(does_not_fit(bytes)),
                };
                match pieces {
                    // The driver can find more than it calls free, in its pools and its graphs.
                    Err(error) if error.is_unsupported() || self.reserve() == 0 => {
                        self.allocate_plain(bytes)
                    }
                    result => result,
                }
            }
            Memory::Spill | Memory::Device => self.allocate_plain(bytes),
        }
    }

    /// Whether a block of this size is made of pieces.
    pub fn is_large(&self, bytes: u64) -> bool {
        self.vmm.as_ref().is_ok_and(|vmm| bytes >= PAGES_IN_SMALL_BLOCK * vmm.page)
    }

    /// A block with whatever does not fit on the host.
    pub fn spill(&mut self, bytes: u64) -> Result<u64> {
        if !self.is_large(bytes) {
            return self.allocate_mapped(bytes);
        }
        self.with_all_room(bytes, |heap, room| heap.allocate_pieces(bytes, room))
    }

    /// Has `allocate` take the room that there is on the GPU, or less if the driver has less.
    pub(super) fn with_all_room(
        &mut self,
        bytes: u64,
        allocate: impl Fn(&mut Self, u64) -> Result<u64>,
    ) -> Result<u64> {
        let mut room = self.spare(self.headroom()).max(0) as u64;
        loop {
            match allocate(self, room) {
                // Another process took some, or the page tables did.
                Err(Error::OutOfMemory { call, .. }) if room > 0 && !call.contains("host") => {
                    room = (room.min(bytes) / 8 * 7).saturating_sub(self.headroom());
                }
                result => return result,
            }
        }
    }

    /// Whether `bytes` that can never move may be taken on the GPU. They may use half the reserve.
    pub fn has_room_for(&self, bytes: u64) -> bool {
        let spare = match self.reserve() {
            0 => self.spare_capacity(),
            reserve => self.spare(reserve / 2),
        };
        spare >= bytes.into()
    }

    fn allocate_plain(&mut self, bytes: u64) -> Result<u64> {
        if !self.has_room_for(bytes) {
            return Err(does_not_fit(bytes));
        }
        let mut address = 0;
        // SAFETY: the pointer is to a live address.
        unsafe { self.driver.cuMemAlloc_v2(&mut address, bytes as usize) }?;
        Ok(self.enter(address, bytes, Storage::Plain))
    }

    fn allocate_pieces(&mut self, bytes: u64, room: u64) -> Result<u64> {
        let range = self.build(&self.layout(bytes, room)?, Range::new)?;
        Ok(self.enter(range.address, bytes, Storage::Pieces(range)))
    }

    /// The sides and sizes of the pieces of a block that may have `room` on the GPU.
    pub(super) fn layout(&self, bytes: u64, room: u64) -> Result<Vec<(Side, u64)>> {
        let page = self.vmm.as_ref().map_err(Error::clone)?.page;
        let pages = bytes.checked_next_multiple_of(page).ok_or(does_not_fit(bytes))? / page;
        Ok(layout(pages, room / page)
            .into_iter()
            .map(|(side, pages)| (side, pages * page))
            .collect())
    }

    pub(super) fn build(
        &self,
        layout: &[(Side, u64)],
        make: impl Fn(&Vmm, &[(Side, u64)]) -> Result<Range>,
    ) -> Result<Range> {
        let on_host = layout.iter().filter(|(side, _)| *side == Side::Host).map(|it| it.1).sum();
        self.pinning(on_host, || make(self.vmm.as_ref().map_err(Error::clone)?, layout))
    }

    fn allocate_mapped(&mut self, bytes: u64) -> Result<u64> {
        let (driver, mut host, mut address) = (self.driver, std::ptr::null_mut(), 0);
        // SAFETY: the pointers are to live values, and what is freed was just allocated.
        self.pinning(bytes, || unsafe {
            driver.cuMemHostAlloc(&mut host, bytes as usize, PORTABLE_AND_MAPPED)?;
            (driver.cuMemHostGetDevicePointer_v2(&mut address, host, 0))
                .inspect_err(|_| _ = driver.cuMemFreeHost(host))
        })?;
        Ok(self.enter(address, bytes, Storage::Mapped(host as usize)))
    }

    /// Managed memory that the program asked for by name. Only `off` and the ceiling limit it.
    pub fn allocate_own_managed(&mut self, bytes: u64, flags: u32) -> Result<u64> {
        self.admit_own_managed(bytes)?;
        self.allocate_managed(bytes, flags)
    }

    pub(super) fn admit_own_managed(&self, bytes: u64) -> Result<()> {
        match self.settings.own_managed_policy() {
            ManagedPolicy::Over => Ok(()),
            policy => self.admit_managed(bytes, policy),
        }
    }

    fn admit_managed(&self, bytes: u64, policy: ManagedPolicy) -> Result<()> {
        let limit = ManagedLimit::new(policy).map_err(|error| Error::Refused(error.to_string()))?;
        // Managed pages lower the free count as they arrive, so that count cannot judge them.
        let free = self.capacity().saturating_sub(self.held.device);
        let host = || HostMemory::read().usable().min(self.settings.host_limit.unwrap_or(u64::MAX));
        let room = ManagedRoom::new(limit, free, self.device.memory_class, host);
        limit.admit(self.held.managed.saturating_add(bytes), room).map_err(Error::Refused)
    }

    /// Its callers have asked the policy.
    fn allocate_managed(&mut self, bytes: u64, flags: u32) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the pointer is to a live address.
        unsafe { self.driver.cuMemAllocManaged(&mut address, bytes as usize, flags) }?;
        Ok(self.enter(address, bytes, Storage::Managed))
    }
}

pub(super) fn does_not_fit(bytes: u64) -> Error {
    Error::OutOfMemory { call: "cuMemAlloc", bytes }
}

/// Each piece's side and pages. The end goes to the host: tables and buffers are used from the start.
fn layout(pages: u64, room: u64) -> Vec<(Side, u64)> {
    let piece = PAGES_IN_PIECE.max(pages.div_ceil(MOST_PIECES));
    let place = |start: u64| {
        let end = pages.min(start + piece);
        (if end <= room { Side::Device } else { Side::Host }, end - start)
    };
    (0..pages).step_by(piece as usize).map(place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layout_has_every_page_and_fills_the_room_to_within_a_piece() {
        for pages in (1..200).chain([5000, 70_001]) {
            for room in [0, 1, pages / 3, pages - 1, pages, u64::MAX] {
                let pieces = layout(pages, room);
                let on = |side| pieces.iter().filter(|it| it.0 == side).map(|it| it.1).sum::<u64>();
                assert_eq!(on(Side::Device) + on(Side::Host), pages);
                assert!(on(Side::Device) <= room, "{pages}, {room}");
                assert!(on(Side::Device) + pieces[0].1 > room.min(pages), "{pages}, {room}");
            }
        }
    }
}
