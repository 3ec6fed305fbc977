//! All of an unchanged program's memory on one GPU, kept within capacity.
//!
//! Large blocks are made of pieces from the start, since only those can later change sides and keep
//! their address. It works in whichever context of the GPU is current, and holds none.
#![allow(unsafe_code)]

mod allocate;
mod block;
mod created;
mod handles;
mod moves;
mod settings;
mod stream_ordered;

pub use block::{Block, Held, Storage};
pub use settings::{Memory, Settings, Summary};

use crate::cuda::{Device, Driver, Error, Result, Vmm};
use crate::host_budget::HostBudget;
use oversub_model::{Oversubscription, check_capacity};
use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

/// Once a program is past capacity, this is left for what the driver allocates out of our sight.
const HEADROOM: u64 = 64 << 20;

pub struct Heap {
    driver: &'static Driver,
    pub settings: Settings,
    host: &'static HostBudget,
    pub ordinal: i32,
    pub device: Device,
    /// Or why this GPU cannot spill.
    pub vmm: Result<Vmm>,
    blocks: BTreeMap<u64, Block>,
    /// Freed while the GPU could not be waited for.
    retired: Vec<(u64, Block)>,
    handles: handles::Handles,
    created: HashMap<u64, created::Created>,
    stream_ordered: stream_ordered::Cache,
    /// The address and size of the memory that GEMMs' inputs are copied to.
    workspace: Option<(u64, u64)>,
    /// By a piece's address, what a byte of it was last estimated to cost on the host.
    heat: HashMap<u64, f64>,
    held: Held,
    free_at_start: u64,
    total: u64,
    history: History,
}

#[derive(Debug, Default)]
struct History {
    blocks: u64,
    peak: u64,
    peak_host: u64,
    moved: u64,
    swapped: u64,
    swapping_seconds: f64,
    first_spill: Option<Instant>,
    last_move: Option<Instant>,
    warned_at: Option<u64>,
}

impl Heap {
    pub fn new(
        driver: &'static Driver,
        ordinal: i32,
        settings: Settings,
        host: &'static HostBudget,
    ) -> Result<Self> {
        let device = Device::query(driver, ordinal)?;
        let (free_at_start, total) = memory(driver)?;
        let (blocks, retired, handles, created, stream_ordered, heat, held, history) =
            Default::default();
        Ok(Self {
            driver,
            settings,
            host,
            ordinal,
            vmm: Vmm::new(driver, ordinal, &device),
            device,
            blocks,
            retired,
            handles,
            created,
            stream_ordered,
            workspace: None,
            heat,
            held,
            free_at_start,
            total,
            history,
        })
    }

    pub fn held(&self) -> Held {
        self.held
    }

    pub fn peak(&self) -> u64 {
        self.history.peak
    }

    pub fn has_spilled(&self) -> bool {
        self.history.first_spill.is_some()
    }

    /// Whether what does not fit goes to the host.
    pub fn spills(&self) -> bool {
        self.settings.memory == Memory::Spill && self.vmm.is_ok()
    }

    /// The block that holds `address`, and where it starts, unless the program mapped it itself.
    pub fn find(&self, address: u64) -> Option<(u64, &Block)> {
        self.find_any(address).filter(|(_, block)| !matches!(block.storage, Storage::Created(_)))
    }

    fn find_any(&self, address: u64) -> Option<(u64, &Block)> {
        let (&start, block) = self.blocks.range(..=address).next_back()?;
        (address - start < block.bytes).then_some((start, block))
    }

    /// Keeps the block that holds `address` where it is from now on.
    pub fn share(&mut self, address: u64) {
        if let Some(start) = self.find_any(address).map(|(start, _)| start) {
            self.blocks.entry(start).and_modify(|block| block.is_shared = true);
        }
    }

    pub fn add_peer(&mut self, peer: i32) -> Result<()> {
        let Ok(vmm) = &mut self.vmm else { return Ok(()) };
        vmm.add_peer(peer);
        let own = self.blocks.values().filter(|block| matches!(block.storage, Storage::Pieces(_)));
        own.filter_map(Block::range).try_for_each(|range| range.grant_access(vmm))
    }

    /// The bytes that may still be taken on the GPU.
    pub fn room(&self) -> u64 {
        self.spare(self.reserve()).max(0) as u64
    }

    /// What is left of free memory and of `--capacity`, with `reserve` kept free.
    fn spare(&self, reserve: u64) -> i128 {
        // If the driver will not say, it is asked for the memory and gives its own answer.
        let free = memory(self.driver).map_or(u64::MAX / 2, |(free, _)| free);
        (i128::from(free) - i128::from(reserve)).min(self.spare_capacity())
    }

    fn spare_capacity(&self) -> i128 {
        let taken = self.held.device + self.workspace.map_or(0, |(_, bytes)| bytes);
        i128::from(self.settings.capacity.unwrap_or(u64::MAX)) - i128::from(taken)
    }

    fn reserve(&self) -> u64 {
        let default = if self.held.host > 0 { self.headroom() } else { 0 };
        self.settings.reserve.filter(|_| self.spills()).unwrap_or(default)
    }

    fn headroom(&self) -> u64 {
        self.settings.reserve.unwrap_or(HEADROOM.min(self.total / 32))
    }

    /// The warning, the first time that the program is past capacity.
    pub fn take_warning(&mut self) -> Option<Oversubscription> {
        let (Held { device, host, .. }, needed) = (self.held, self.held.total());
        let mut warning = match self.settings.memory {
            _ if self.history.warned_at.is_some() => None,
            Memory::Spill if host > 0 => check_capacity(needed, device),
            _ if self.held.managed > 0 => check_capacity(needed - host, self.capacity()),
            _ => None,
        }?;
        self.history.warned_at = Some(warning.free);
        warning.on_host = host;
        Some(warning.on(self.device.memory_class, self.device.compute_capability).under_exec())
    }

    /// The capacity that the warning gave.
    pub fn warned_at(&self) -> Option<u64> {
        self.history.warned_at
    }

    fn capacity(&self) -> u64 {
        self.free_at_start.min(self.settings.capacity.unwrap_or(u64::MAX))
    }

    pub fn summary(&self) -> Summary {
        let History { peak, peak_host, moved, first_spill, last_move, .. } = self.history;
        Summary {
            pid: std::process::id(),
            gpu: self.ordinal,
            name: self.device.name.clone(),
            uuid: self.device.uuid.clone(),
            capacity_bytes: self.capacity(),
            peak_bytes: peak,
            peak_host_bytes: peak_host,
            moved_bytes: moved,
            settled_s: first_spill.zip(last_move).map(|(first, last)| (last - first).as_secs_f64()),
        }
    }

    /// Enters a block. Its host bytes are already in the budget.
    fn enter(&mut self, address: u64, bytes: u64, storage: Storage) -> u64 {
        let (context, serial) = (current_context(self.driver), self.history.blocks);
        self.history.blocks += 1;
        let block = Block { bytes, context, serial, storage, is_shared: false };
        self.count(block.held());
        // The driver frees some memory by itself, such as a graph's, and uses the address again.
        if let Some(stale) = self.blocks.insert(address, block) {
            self.discount(stale.held());
        }
        address
    }

    fn count(&mut self, more: Held) {
        let (held, history) = (&mut self.held, &mut self.history);
        held.device += more.device;
        held.host += more.host;
        held.managed += more.managed;
        history.peak = history.peak.max(held.total());
        history.peak_host = history.peak_host.max(held.host);
        if more.host > 0 {
            history.first_spill.get_or_insert_with(Instant::now);
        }
    }

    fn discount(&mut self, less: Held) {
        self.held.device -= less.device;
        self.held.host -= less.host;
        self.held.managed -= less.managed;
        if less.host > 0 {
            self.host.give_back(less.host);
        }
    }

    /// Runs `pin` with `bytes` of the host's budget, which are given back if it fails.
    fn pinning<T>(&self, bytes: u64, pin: impl FnOnce() -> Result<T>) -> Result<T> {
        if bytes == 0 {
            return pin();
        }
        if !self.host.take(bytes) {
            return Err(Error::OutOfMemory { call: "the host limit", bytes });
        }
        pin().inspect_err(|_| self.host.give_back(bytes))
    }

    /// Takes out the block that starts at `address`, for `release` or `retire`.
    pub fn remove(&mut self, address: u64) -> Option<Block> {
        self.stream_ordered.forget(address, self.driver);
        self.blocks.remove(&address)
    }

    /// Stops counting a block that the driver is about to free.
    pub fn forget(&mut self, address: u64) {
        if let Some(block) = self.remove(address) {
            self.discount(block.held());
        }
    }

    /// Keeps a block that may still be in use, until `take_retired`.
    pub fn retire(&mut self, address: u64, block: Block) {
        self.retired.push((address, block));
    }

    pub fn take_retired(&mut self) -> Vec<(u64, Block)> {
        self.reap_graphs();
        std::mem::take(&mut self.retired)
    }

    /// # Safety
    /// Nothing is using the block.
    pub unsafe fn release(&mut self, address: u64, block: Block) -> Result<()> {
        self.discount(block.held());
        // SAFETY: each is freed the way it was made, once, and the caller's promise.
        unsafe {
            match block.storage {
                Storage::Pieces(range) => {
                    range.pieces().iter().for_each(|piece| _ = self.heat.remove(&piece.address));
                    range.free(self.vmm.as_ref().map_err(Error::clone)?)
                }
                Storage::Created(range) => range.release(self.vmm.as_ref().map_err(Error::clone)?),
                Storage::Mapped(host) => self.driver.cuMemFreeHost(host as *mut _),
                Storage::Plain
                | Storage::Pooled
                | Storage::Captured
                | Storage::Managed
                | Storage::PooledManaged => self.driver.cuMemFree_v2(address),
            }
        }
    }

    /// Frees what a context's end has not: memory from cuMemCreate belongs to none.
    ///
    /// # Safety
    /// The context is destroyed.
    pub unsafe fn end_context(&mut self, context: usize) {
        let own = self.blocks.extract_if(.., |_, block| block.context == context);
        let retired = self.retired.extract_if(.., |(_, block)| block.context == context);
        for (address, block) in own.chain(retired).collect::<Vec<_>>() {
            self.stream_ordered.abandon(address);
            match block.storage {
                // SAFETY: its work ended with the context.
                Storage::Pieces(_) => _ = unsafe { self.release(address, block) },
                _ => self.discount(block.held()),
            }
        }
    }
}

#[inline]
pub fn current_context(driver: &Driver) -> usize {
    let mut context = std::ptr::null_mut();
    // SAFETY: the pointer is to a live handle, which stays null on failure.
    let _ = unsafe { driver.cuCtxGetCurrent(&mut context) };
    context as usize
}

/// Free and total bytes.
fn memory(driver: &Driver) -> Result<(u64, u64)> {
    let (mut free, mut total) = (0, 0);
    // SAFETY: both pointers are to live integers.
    unsafe { driver.cuMemGetInfo_v2(&mut free, &mut total) }?;
    Ok((free as u64, total as u64))
}
