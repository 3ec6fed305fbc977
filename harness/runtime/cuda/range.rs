//! One address range made of pieces, each on the GPU or on the host. A piece can change sides.

use super::{Error, NON_BLOCKING, Result, Side, Vmm};
use cudarc::driver::sys::{CUdeviceptr, CUstream};
use std::cell::Cell;
use std::os::fd::OwnedFd;

/// How often a step that undoes or frees is tried, since its failure would lose or leak memory.
const ATTEMPTS: usize = 3;

#[derive(Debug, Clone, Copy)]
pub struct Piece {
    pub address: CUdeviceptr,
    pub bytes: u64,
    pub side: Side,
    handle: u64,
}

pub struct Range {
    pub address: CUdeviceptr,
    pub bytes: u64,
    pieces: Vec<Piece>,
}

impl Range {
    /// `layout` gives each piece's side and size, in whole pages.
    pub(crate) fn new(vmm: &Vmm, layout: &[(Side, u64)]) -> Result<Self> {
        Self::unmapped(vmm, layout)?.reserved(vmm)
    }

    /// Memory that has no address yet.
    pub(crate) fn unmapped(vmm: &Vmm, layout: &[(Side, u64)]) -> Result<Self> {
        Self::gather(vmm, layout, |side, bytes| vmm.create(side, bytes))
    }

    /// Another process's range. `receive` gives what its `export` did, one piece at a time.
    pub fn import(
        vmm: &Vmm,
        sizes: &[u64],
        mut receive: impl FnMut() -> Result<OwnedFd>,
    ) -> Result<Self> {
        let layout: Vec<_> = sizes.iter().map(|&bytes| (Side::Device, bytes)).collect();
        Self::gather(vmm, &layout, |_, _| vmm.import(&receive()?))?.reserved(vmm)
    }

    fn gather(
        vmm: &Vmm,
        layout: &[(Side, u64)],
        mut handle_for: impl FnMut(Side, u64) -> Result<u64>,
    ) -> Result<Self> {
        let mut range = Self { address: 0, bytes: 0, pieces: Vec::new() };
        for &(side, bytes) in layout {
            // SAFETY: the range is dropped with the error.
            let undo = |_: &Error| _ = unsafe { range.release(vmm) };
            let handle = handle_for(side, bytes).inspect_err(undo)?;
            range.pieces.push(Piece { address: range.bytes, bytes, side, handle });
            range.bytes += bytes;
        }
        Ok(range)
    }

    /// Gives it an address of its own, and access.
    fn reserved(mut self, vmm: &Vmm) -> Result<Self> {
        // SAFETY: nobody has seen the address. The first error is the one to report.
        unsafe {
            let address = vmm.reserve(self.bytes).inspect_err(|_| _ = self.release(vmm))?;
            self.rebase(address);
            self.map_at(vmm, address).inspect_err(|_| {
                let _ = self.release(vmm);
                let _ = vmm.driver.cuMemAddressFree(address, self.bytes as usize);
            })?;
            self.grant_access(vmm).inspect_err(|_| _ = self.free(vmm))?;
        }
        Ok(self)
    }

    /// Says where it is mapped.
    pub(crate) fn rebase(&mut self, address: CUdeviceptr) {
        self.pieces.iter_mut().for_each(|it| it.address = address + (it.address - self.address));
        self.address = address;
    }

    /// Maps every piece, with no access yet, or none.
    ///
    /// # Safety
    /// The addresses are the caller's to map.
    pub(crate) unsafe fn map_at(&self, vmm: &Vmm, address: CUdeviceptr) -> Result<()> {
        let driver = vmm.driver;
        let place =
            |piece: &Piece| (address + (piece.address - self.address), piece.bytes as usize);
        self.pieces.iter().enumerate().try_for_each(|(index, piece)| {
            let (at, bytes) = place(piece);
            // SAFETY: the caller's promise, and what is unmapped was just mapped.
            unsafe {
                driver.cuMemMap(at, bytes, 0, piece.handle, 0).map_err(|error| {
                    let mapped = self.pieces[..index].iter().map(place);
                    mapped.for_each(|(at, bytes)| _ = driver.cuMemUnmap(at, bytes));
                    error.allocating(piece.bytes)
                })
            }
        })
    }

    /// The driver's handle, if one holds all of it.
    pub(crate) fn only_handle(&self) -> Option<u64> {
        if let [piece] = self.pieces[..] { Some(piece.handle) } else { None }
    }

    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    pub(crate) fn bytes_on(&self, side: Side) -> u64 {
        self.pieces.iter().filter(|piece| piece.side == side).map(|piece| piece.bytes).sum()
    }

    pub(crate) fn grant_access(&self, vmm: &Vmm) -> Result<()> {
        vmm.grant_access(self.address, self.bytes)
    }

    /// A descriptor for each piece, made as it is asked for, since a process may hold only so many.
    pub fn export(&self, vmm: &Vmm) -> impl Iterator<Item = Result<OwnedFd>> {
        self.pieces.iter().map(|piece| vmm.export(piece.handle))
    }

    /// Gives back all that it can, and reports the first failure.
    ///
    /// # Safety
    /// Nothing is using the range, and it is freed once.
    pub unsafe fn free(&self, vmm: &Vmm) -> Result<()> {
        let driver = vmm.driver;
        // SAFETY: these are whole mappings and the whole reservation, and the caller's promise.
        unsafe {
            let unmapped =
                self.pieces.iter().map(|it| driver.cuMemUnmap(it.address, it.bytes as usize));
            let result = unmapped.fold(Ok(()), Result::and).and(self.release(vmm));
            result.and(driver.cuMemAddressFree(self.address, self.bytes as usize))
        }
    }

    /// Lets the memory go once nothing maps it.
    ///
    /// # Safety
    /// The range is not used again.
    pub(crate) unsafe fn release(&self, vmm: &Vmm) -> Result<()> {
        // SAFETY: the handles are ours, and the caller's promise.
        self.pieces
            .iter()
            .map(|it| unsafe { vmm.driver.cuMemRelease(it.handle) })
            .fold(Ok(()), Result::and)
    }
}

/// What moving takes: a stream, and an address at which the new memory is filled.
pub struct Mover<'a> {
    vmm: &'a Vmm,
    stream: CUstream,
    window: CUdeviceptr,
    window_bytes: u64,
    /// The memory that the last piece left. Pinning is slow, so the next takes it if it can.
    vacated: Cell<Option<Piece>>,
}

impl<'a> Mover<'a> {
    /// A context of the GPU must be current for as long as it lives.
    pub(crate) fn new(vmm: &'a Vmm, largest_piece: u64) -> Result<Self> {
        let (window, stream) = (vmm.reserve(largest_piece)?, std::ptr::null_mut());
        let mut mover =
            Self { vmm, stream, window, window_bytes: largest_piece, vacated: Cell::new(None) };
        // SAFETY: the pointer is to a live handle.
        unsafe { vmm.driver.cuStreamCreate(&mut mover.stream, NON_BLOCKING) }?;
        Ok(mover)
    }

    /// Puts the piece at `address` on the other side. After an error it is where it was, and whole.
    ///
    /// # Safety
    /// No work is running on any GPU, and none can be queued meanwhile.
    pub(crate) unsafe fn switch_side(&self, range: &mut Range, address: CUdeviceptr) -> Result<()> {
        let piece = (range.pieces.iter_mut())
            .find(|piece| piece.address == address && piece.bytes <= self.window_bytes)
            .ok_or(Error::Misuse("there is no such piece"))?;
        let side = if piece.side == Side::Host { Side::Device } else { Side::Host };
        let handle = match self.vacated.take() {
            Some(vacated) if (vacated.side, vacated.bytes) == (side, piece.bytes) => vacated.handle,
            unsuited => {
                self.release(unsuited);
                self.vmm.create(side, piece.bytes)?
            }
        };
        let arrived = Piece { side, handle, ..*piece };
        // SAFETY: the caller's promise.
        unsafe { self.fill(piece, handle).and_then(|()| self.remap(piece, handle)) }
            .inspect_err(|_| self.release(Some(arrived)))?;
        self.vacated.set(Some(std::mem::replace(piece, arrived)));
        Ok(())
    }

    fn release(&self, unused: Option<Piece>) {
        // SAFETY: the handle is ours, and no range has it.
        let _ = unused.map(|piece| unsafe { self.vmm.driver.cuMemRelease(piece.handle) });
    }

    unsafe fn fill(&self, piece: &Piece, handle: u64) -> Result<()> {
        let (driver, bytes) = (self.vmm.driver, piece.bytes as usize);
        // SAFETY: the window is unmapped between moves, and is unmapped after the wait.
        unsafe {
            self.vmm.map(self.window, piece.bytes, handle)?;
            let copied =
                driver.cuMemcpyDtoDAsync_v2(self.window, piece.address, bytes, self.stream);
            let waited = retrying(|| driver.cuStreamSynchronize(self.stream));
            copied.and(waited).and(driver.cuMemUnmap(self.window, bytes))
        }
    }

    unsafe fn remap(&self, piece: &Piece, handle: u64) -> Result<()> {
        // SAFETY: the piece is one whole mapping that nothing is using, and both handles are live.
        let map = |handle| unsafe { self.vmm.map(piece.address, piece.bytes, handle) };
        // SAFETY: as above.
        let unmapped = unsafe { self.vmm.driver.cuMemUnmap(piece.address, piece.bytes as usize) };
        // An unmap that failed may have taken effect all the same. If not, mapping over it is refused.
        // If the old memory cannot be mapped either, a use of it faults: it never reads as other data.
        unmapped.and_then(|()| map(handle)).inspect_err(|_| _ = retrying(|| map(piece.handle)))
    }
}

impl Drop for Mover<'_> {
    fn drop(&mut self) {
        self.release(self.vacated.take());
        let driver = self.vmm.driver;
        // SAFETY: both are ours, and idle.
        unsafe {
            let _ = driver.cuMemAddressFree(self.window, self.window_bytes as usize);
            if !self.stream.is_null() {
                let _ = driver.cuStreamDestroy_v2(self.stream);
            }
        }
    }
}

fn retrying(step: impl Fn() -> Result<()>) -> Result<()> {
    (1..ATTEMPTS).fold(step(), |result, _| result.or_else(|_| step()))
}
