//! The program's own cuMemCreate, where it gets a handle of ours with pieces behind it.
//!
//! They can move while they are mapped once, for their own GPU alone. They are then a block.

use super::allocate::{PAGES_IN_PIECE, does_not_fit};
use super::{Block, Heap, Held, Storage};
use crate::cuda::{AllocationProperties, Error, FILE_DESCRIPTOR, Range, Result, Side};

/// No handle of the driver's has these top bits.
const TAG: u64 = 0x6f76 << 48;
const INVALID_VALUE: Error = Error::Driver { call: "cuMemMap", code: 1 };

pub(super) struct Created {
    wanted: AllocationProperties,
    /// `None` while it is the block at the first of `addresses`.
    range: Option<Range>,
    addresses: Vec<u64>,
    references: usize,
    is_shared: bool,
}

impl Heap {
    /// Whether pieces can stand in for this memory.
    pub fn can_stand_in(&self, bytes: u64, wanted: &AllocationProperties) -> bool {
        let is_plain = wanted.exported_as & !FILE_DESCRIPTOR == 0 && wanted.compression == 0;
        let is_large = |page| bytes >= PAGES_IN_PIECE * page && bytes.is_multiple_of(page);
        self.spills()
            && is_plain
            && wanted.usage == 0
            && self.vmm.as_ref().is_ok_and(|it| is_large(it.page))
    }

    /// Out of memory means that it does not fit.
    pub fn create_pieces(&mut self, bytes: u64, wanted: AllocationProperties) -> Result<u64> {
        if self.room() < bytes {
            return Err(does_not_fit(bytes));
        }
        self.create_with(bytes, wanted, u64::MAX)
    }

    pub fn create_spilled(&mut self, bytes: u64, wanted: AllocationProperties) -> Result<u64> {
        self.with_all_room(bytes, |heap, room| heap.create_with(bytes, wanted, room))
    }

    fn create_with(&mut self, bytes: u64, wanted: AllocationProperties, room: u64) -> Result<u64> {
        let mut layout = self.layout(bytes, room)?;
        // Only one piece can be exported, so several are for what is large and would not fit as one.
        if wanted.exported_as != 0 && (room >= bytes || layout.len() <= 2) {
            layout = vec![(if room >= bytes { Side::Device } else { Side::Host }, bytes)];
        }
        let range = self.build(&layout, Range::unmapped)?;
        self.count(Held::of(&range));
        self.history.blocks += 1;
        let handle = TAG | (self.ordinal as u64) << 40 | self.history.blocks;
        let (range, addresses) = (Some(range), Vec::new());
        self.created
            .insert(handle, Created { wanted, range, addresses, references: 1, is_shared: false });
        Ok(handle)
    }

    pub fn owns_handle(&self, handle: u64) -> bool {
        self.created.contains_key(&handle)
    }

    pub fn properties_of(&self, handle: u64) -> Option<AllocationProperties> {
        self.created.get(&handle).map(|created| created.wanted)
    }

    /// Stops the pieces being a block, and so from moving.
    fn held_still(&mut self, handle: u64) -> Result<(&mut Created, Range)> {
        let created = self.created.get_mut(&handle).ok_or(INVALID_VALUE)?;
        if let Some(range) = created.range.take() {
            return Ok((created, range));
        }
        let block = created.addresses.first().and_then(|address| self.blocks.remove(address));
        let Some(Block { storage: Storage::Created(range), is_shared, .. }) = block else {
            return Err(Error::Misuse("a handle has lost its pieces"));
        };
        created.is_shared |= is_shared;
        Ok((created, range))
    }

    /// The driver's own handle, for a use after which the memory must stay where it is.
    pub fn share_handle(&mut self, handle: u64) -> Result<u64> {
        let (created, range) = self.held_still(handle)?;
        created.is_shared = true;
        let only = created.range.insert(range).only_handle();
        only.ok_or(Error::Unsupported(
            "memory that is split between GPU and host cannot be exported",
        ))
    }

    /// # Safety
    /// The addresses are the program's to map.
    pub unsafe fn map_created(&mut self, handle: u64, address: u64, bytes: u64) -> Result<()> {
        let vmm = self.vmm.clone()?;
        let (created, range) = self.held_still(handle)?;
        let range = created.range.insert(range);
        (range.bytes == bytes).then_some(()).ok_or(INVALID_VALUE)?;
        // SAFETY: the caller's promise.
        unsafe { range.map_at(&vmm, address) }?;
        created.addresses.push(address);
        Ok(())
    }

    /// The handles that are mapped at an address in the span.
    fn mapped_in(&self, address: u64, bytes: u64) -> Vec<u64> {
        let is_within = |at: &u64| (address..address.saturating_add(bytes)).contains(at);
        let mapped = self.created.iter().filter(|(_, it)| it.addresses.iter().any(is_within));
        mapped.map(|(&handle, _)| handle).collect()
    }

    /// `is_usual` is whether the access is this GPU's, to read and write, which a move gives again.
    pub fn note_access(&mut self, address: u64, bytes: u64, is_usual: bool) {
        for handle in self.mapped_in(address, bytes) {
            let Ok((created, mut range)) = self.held_still(handle) else { continue };
            created.is_shared |= !is_usual;
            let (is_shared, &[only]) = (created.is_shared, &created.addresses[..]) else {
                created.range = Some(range);
                continue;
            };
            range.rebase(only);
            let (bytes, storage) = (range.bytes, Storage::Created(range));
            self.blocks
                .insert(only, Block { bytes, context: 0, serial: handle, storage, is_shared });
        }
    }

    pub(super) fn unmap_created(&mut self, address: u64, bytes: u64) {
        for handle in self.mapped_in(address, bytes) {
            if let Ok((created, range)) = self.held_still(handle) {
                created.range = Some(range);
                created
                    .addresses
                    .retain(|at| !(address..address.saturating_add(bytes)).contains(at));
            }
            let _ = self.release_if_unused(handle);
        }
    }

    /// The handle that is mapped at `address`, with one more reference.
    pub fn retain_created(&mut self, address: u64) -> Option<u64> {
        let holds = |created: &Created| {
            let block = || created.addresses.first().and_then(|it| self.blocks.get(it)?.range());
            let bytes = created.range.as_ref().or_else(block).map_or(0, |range| range.bytes);
            created.addresses.iter().any(|&at| (at..at + bytes).contains(&address))
        };
        let (&handle, _) = self.created.iter().find(|(_, created)| holds(created))?;
        self.created.get_mut(&handle)?.references += 1;
        Some(handle)
    }

    pub fn release_created(&mut self, handle: u64) -> Result<()> {
        let created = self.created.get_mut(&handle).ok_or(INVALID_VALUE)?;
        created.references = created.references.checked_sub(1).ok_or(INVALID_VALUE)?;
        self.release_if_unused(handle)
    }

    fn release_if_unused(&mut self, handle: u64) -> Result<()> {
        if !self
            .created
            .get(&handle)
            .is_some_and(|it| it.references == 0 && it.addresses.is_empty())
        {
            return Ok(());
        }
        let Some(range) = self.created.remove(&handle).and_then(|it| it.range) else {
            return Ok(());
        };
        self.discount(Held::of(&range));
        // SAFETY: it is mapped nowhere, and the program has no handle to it.
        unsafe { range.release(self.vmm.as_ref().map_err(Error::clone)?) }
    }
}
