//! Moving pieces: to make room, and to carry out a decision.

use super::allocate::PAGES_IN_PIECE;
use super::{Block, Heap, Held, Storage};
use crate::cuda::{self, Error, Mover, Piece, Result, Side, attribute};
use crate::residency::{Decision, PieceState};
use std::cmp::Reverse;
use std::ops::Range;
use std::time::Instant;

const MEMORY_CLOCK_KHZ: i32 = 36;
const MEMORY_BUS_BITS: i32 = 37;
/// Bytes a second, until some have moved.
const USUAL_MOVING_RATE: f64 = 6e9;
const MOST_WORKSPACE: u64 = 1 << 30;

impl Heap {
    /// With whether each may move.
    fn all_pieces(&self) -> impl Iterator<Item = (&Piece, bool)> {
        let ranges = self.blocks.values().filter_map(|it| Some((it.range()?, !it.is_shared)));
        ranges.flat_map(|(range, is_movable)| range.pieces().iter().map(move |it| (it, is_movable)))
    }

    pub fn pieces(&self) -> Vec<PieceState> {
        let state = |(&Piece { address, bytes, side, .. }, is_movable)| PieceState {
            address,
            bytes,
            is_on_host: side == Side::Host,
            is_movable,
        };
        self.all_pieces().map(state).collect()
    }

    /// The bytes that pieces may have on the GPU.
    pub fn capacity_for_pieces(&self) -> u64 {
        let resident = self.all_pieces().filter(|(piece, _)| piece.side == Side::Device);
        let resident: u64 = resident.map(|(piece, _)| piece.bytes).sum();
        (i128::from(resident) + self.spare(self.reserve())).max(0) as u64
    }

    /// The ranges that make up one allocation from `address` on, until `end`. A program that maps
    /// handles side by side uses them as one.
    fn ranges_from(&self, address: u64, end: u64) -> impl Iterator<Item = &cuda::Range> {
        let is_created = |block: &Block| matches!(block.storage, Storage::Created(_));
        let next = move |&(start, block): &(u64, &Block)| {
            let next = Some(start + block.bytes).filter(|&next| next < end && is_created(block))?;
            self.blocks.get(&next).filter(|it| is_created(it)).map(|block| (next, block))
        };
        std::iter::successors(self.find_any(address), next).filter_map(|(_, block)| block.range())
    }

    /// How many of `bytes` from `address` lie in one allocation of pieces, if any do.
    pub fn bytes_in_pieces(&self, address: u64, bytes: u64) -> Option<u64> {
        let last = self.ranges_from(address, address.saturating_add(bytes)).last()?;
        Some(bytes.min(last.address + last.bytes - address))
    }

    /// The parts of `span` that are on the host, in order. `None` unless one allocation holds it.
    pub fn on_host(&self, span: Range<u64>) -> Option<Vec<Range<u64>>> {
        let bytes = span.end - span.start;
        self.bytes_in_pieces(span.start, bytes).filter(|&held| held == bytes)?;
        let parts = self.ranges_from(span.start, span.end).flat_map(cuda::Range::pieces);
        let parts = parts.filter(|piece| piece.side == Side::Host);
        let parts =
            parts.map(|it| it.address.max(span.start)..(it.address + it.bytes).min(span.end));
        Some(parts.filter(|part| !part.is_empty()).collect())
    }

    /// Whether `span` can be reached by no other address.
    pub fn is_unshared(&self, span: Range<u64>) -> bool {
        let first = self.find_any(span.start).map(|(start, _)| start);
        first.is_some_and(|first| self.blocks.range(first..span.end).all(|(_, it)| !it.is_shared))
    }

    /// What must leave the GPU before `bytes` can be taken there, beside the headroom.
    pub fn shortfall(&self, bytes: u64) -> u64 {
        (i128::from(bytes) - self.spare(self.headroom())).clamp(0, u64::MAX.into()) as u64
    }

    pub fn movable_bytes(&self) -> u64 {
        self.evictable().map(|(_, piece)| piece.bytes).sum()
    }

    /// Each with its block's serial number. A block's end comes first, as in `layout`.
    fn evictable(&self) -> impl Iterator<Item = (u64, &Piece)> {
        let movable = self.blocks.values().filter(|it| !it.is_shared);
        movable.filter_map(|it| Some((it.serial, it.range()?))).flat_map(|(serial, range)| {
            let resident = range.pieces().iter().rev().filter(|it| it.side == Side::Device);
            resident.map(move |piece| (serial, piece))
        })
    }

    /// Sends at least `bytes` to the host, if it can: the coldest pieces, or else the oldest. Gives
    /// whether any went.
    ///
    /// # Safety
    /// No work is running on any GPU, and none can be queued meanwhile.
    pub unsafe fn evict(&mut self, bytes: u64) -> bool {
        let heat = |piece: &Piece| self.heat.get(&piece.address).copied().unwrap_or(f64::MAX);
        let mut pieces: Vec<_> = self.evictable().collect();
        pieces.sort_by(|(i, a), (j, b)| heat(a).total_cmp(&heat(b)).then(i.cmp(j)));
        let mut left = bytes;
        let needed = pieces.iter().map_while(|(_, piece)| {
            (left > 0).then_some(piece.address).inspect(|_| left = left.saturating_sub(piece.bytes))
        });
        let (needed, before) = (needed.collect::<Vec<_>>(), self.history.moved);
        // SAFETY: the caller's promise.
        let _ = unsafe { self.move_pieces(&needed, &[]) };
        self.history.moved > before
    }

    pub fn note_heat(&mut self, decision: &Decision) {
        self.heat = decision.heat.iter().copied().collect();
    }

    /// Takes turns between the two directions, so that neither side needs room for all at once.
    ///
    /// # Safety
    /// No work is running on any GPU, and none can be queued meanwhile.
    pub unsafe fn move_pieces(&mut self, to_host: &[u64], to_device: &[u64]) -> Result<()> {
        let (vmm, start, before) = (self.vmm.clone()?, Instant::now(), self.history.moved);
        let largest = self.all_pieces().map(|(piece, _)| piece.bytes).max();
        let mover = Mover::new(&vmm, largest.unwrap_or(vmm.page))?;
        let mut inward: Vec<_> =
            to_device.iter().filter_map(|&it| self.movable(it, Side::Host)).collect();
        let mut outward: Vec<_> =
            to_host.iter().filter_map(|&it| self.movable(it, Side::Device)).collect();
        // Pieces of one size can take over each other's memory.
        outward.sort_by_key(|piece| Reverse(piece.bytes));
        inward.sort_by_key(|piece| piece.bytes);
        let mut room = self.spare(self.reserve());
        let mut turns = [None].into_iter().chain(outward.into_iter().map(Some));
        let result = turns.try_for_each(|leaving| {
            if let Some(piece) = leaving {
                // SAFETY: the caller's promise.
                unsafe { self.switch_side(&mover, piece) }?;
                room += i128::from(piece.bytes);
            }
            while let Some(piece) = inward.pop_if(|piece| i128::from(piece.bytes) <= room) {
                // SAFETY: the caller's promise.
                unsafe { self.switch_side(&mover, piece) }?;
                room -= i128::from(piece.bytes);
            }
            Ok(())
        });
        // An eviction has to pin new memory, so it says little of what the tuner's moves take.
        if !to_device.is_empty() {
            self.history.swapped += self.history.moved - before;
            self.history.swapping_seconds += start.elapsed().as_secs_f64();
        }
        result
    }

    /// The program may have freed or shared a piece since it was chosen.
    fn movable(&self, address: u64, side: Side) -> Option<Piece> {
        let (_, block) = self.find_any(address).filter(|(_, block)| !block.is_shared)?;
        block.range()?.pieces().iter().find(|it| it.address == address && it.side == side).copied()
    }

    unsafe fn switch_side(&mut self, mover: &Mover<'_>, piece: Piece) -> Result<()> {
        let Piece { address, bytes, side, .. } = piece;
        let block = self.blocks.range_mut(..=address).next_back().map(|(_, it)| &mut it.storage);
        let Some(Storage::Pieces(range) | Storage::Created(range)) = block else {
            return Err(Error::Misuse("a lost piece"));
        };
        let to = if side == Side::Host { Side::Device } else { Side::Host };
        if to == Side::Host && !self.host.take(bytes) {
            return Err(Error::OutOfMemory { call: "the host limit", bytes });
        }
        // SAFETY: the caller's promise.
        unsafe { mover.switch_side(range, address) }
            .inspect_err(|_| self.host.give_back(Held::on(to, bytes).host))?;
        self.discount(Held::on(side, bytes));
        self.count(Held::on(to, bytes));
        self.history.moved += bytes;
        self.history.last_move = Some(Instant::now());
        Ok(())
    }

    pub fn moving_rate(&self) -> f64 {
        // The usual rate counts as a tenth of a second's evidence.
        (self.history.swapped as f64 + USUAL_MOVING_RATE / 10.0)
            / (self.history.swapping_seconds + 0.1)
    }

    /// Bytes a second. Kernels reach about nine tenths of the bus's rate.
    pub fn memory_rate(&self) -> Option<f64> {
        let read = |number| attribute(self.driver, self.ordinal, number).ok()?.filter(|&it| it > 0);
        let (clock, bits) = (read(MEMORY_CLOCK_KHZ)?, read(MEMORY_BUS_BITS)?);
        Some(0.9 * 2e3 * f64::from(clock) * f64::from(bits) / 8.0)
    }

    /// The size of a strip of a GEMM's input, and the most that the workspace may be.
    pub fn workspace_limits(&self) -> (u64, u64) {
        let piece = self.vmm.as_ref().map_or(0, |vmm| PAGES_IN_PIECE * vmm.page);
        (piece * 3 / 2, MOST_WORKSPACE.min(self.capacity() / 8))
    }

    pub fn workspace(&self) -> Option<(u64, u64)> {
        self.workspace
    }

    /// Replaces the workspace with one of `bytes`, for which pieces make room.
    ///
    /// # Safety
    /// No work is running on any GPU, and none can be queued meanwhile.
    pub unsafe fn resize_workspace(&mut self, bytes: u64) -> Result<()> {
        let mut address = 0;
        // SAFETY: the caller's promise, and the pointer is to a live address.
        unsafe {
            self.workspace.take().map(|(old, _)| self.driver.cuMemFree_v2(old)).transpose()?;
            if self.shortfall(bytes) > self.movable_bytes() {
                return Err(super::allocate::does_not_fit(bytes));
            }
            self.evict(self.shortfall(bytes));
            if !self.has_room_for(bytes) {
                return Err(super::allocate::does_not_fit(bytes));
            }
            self.driver.cuMemAlloc_v2(&mut address, bytes as usize)?;
        }
        self.workspace = Some((address, bytes));
        Ok(())
    }

    /// For a workspace that ended with its context.
    pub fn forget_workspace(&mut self) {
        self.workspace = None;
    }
}
