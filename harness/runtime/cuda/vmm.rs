//! Physical memory from cuMemCreate, on a GPU or on the host, and mappings of it.

use super::device::{NO_HOST_MAPPING, attribute};
use super::driver::{AccessDescription, AllocationProperties, Driver, Location};
use super::{Device, Error, FILE_DESCRIPTOR, ON_DEVICE, PINNED, READ_WRITE, Result, Side};
use cudarc::driver::sys::{CUdevice, CUdeviceptr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

const EXPORTS_FILE_DESCRIPTORS: i32 = 103;
const HAS_RDMA_WITH_VMM: i32 = 110;
const NEAREST_HOST_NODE: i32 = 134;
const ON_HOST_NODE: i32 = 3;
const MINIMUM_GRANULARITY: i32 = 0;
const INVALID_VALUE: i32 = 1;
const NOT_SUPPORTED: i32 = 801;

/// One GPU's virtual memory management.
#[derive(Clone)]
pub struct Vmm {
    pub(super) driver: &'static Driver,
    /// The unit of size that suits both sides.
    pub page: u64,
    /// The GPUs that may use what is mapped from now on. The owner is first.
    users: Vec<CUdevice>,
    on_device: AllocationProperties,
    /// The nearest first.
    host_nodes: Vec<i32>,
}

impl Vmm {
    /// Fails with the reason why this GPU cannot spill.
    pub(crate) fn new(driver: &'static Driver, ordinal: CUdevice, device: &Device) -> Result<Self> {
        if let Some(reason) = device.why_no_spill() {
            return Err(Error::Unsupported(reason));
        }
        let has = |number| attribute(driver, ordinal, number).map(|value| value == Some(1));
        // cuMemAlloc's memory can be shared and used for RDMA, so this must be too.
        let on_device = AllocationProperties {
            kind: PINNED,
            exported_as: if has(EXPORTS_FILE_DESCRIPTORS)? { FILE_DESCRIPTOR } else { 0 },
            location: Location { kind: ON_DEVICE, id: ordinal },
            is_rdma_capable: has(HAS_RDMA_WITH_VMM)?.into(),
            ..Default::default()
        };
        // A host without NUMA gives -1, and its memory is node 0.
        let nearest = attribute(driver, ordinal, NEAREST_HOST_NODE)?.unwrap_or(0).max(0);
        let others = nodes_with_cpus().into_iter().filter(|&node| node != nearest);
        let host_nodes = [nearest].into_iter().chain(others).collect();
        let granularity = |properties: AllocationProperties| {
            let mut bytes = 0;
            // SAFETY: both pointers are to live values.
            unsafe {
                driver.cuMemGetAllocationGranularity(&mut bytes, &properties, MINIMUM_GRANULARITY)
            }
            .map(|()| bytes.max(1) as u64)
        };
        let on_host = granularity(on_host_node(on_device, nearest)).map_err(refused_on_host)?;
        let page = granularity(on_device)?.max(on_host);
        Ok(Self { driver, page, users: vec![ordinal], on_device, host_nodes })
    }

    /// Lets a peer use later mappings. `Range::grant_access` brings earlier ones up to date.
    pub(crate) fn add_peer(&mut self, peer: CUdevice) {
        if !self.users.contains(&peer) {
            self.users.push(peer);
        }
    }

    pub fn users(&self) -> &[CUdevice] {
        &self.users
    }

    pub(super) fn create(&self, side: Side, bytes: u64) -> Result<u64> {
        match side {
            Side::Device => self.create_as(self.on_device, bytes).map_err(|e| e.allocating(bytes)),
            Side::Host => self.create_on_host(self.on_device, bytes),
        }
    }

    /// Host memory in place of the device memory that `wanted` describes.
    pub(crate) fn create_on_host(&self, wanted: AllocationProperties, bytes: u64) -> Result<u64> {
        // The driver never falls back from one NUMA node to another.
        for (index, &node) in self.host_nodes.iter().enumerate() {
            match self.create_as(on_host_node(wanted, node), bytes) {
                Err(error) if error.is_out_of_memory() || index > 0 => {}
                result => return result.map_err(refused_on_host),
            }
        }
        Err(Error::OutOfMemory { call: "cuMemCreate on the host", bytes })
    }

    fn create_as(&self, properties: AllocationProperties, bytes: u64) -> Result<u64> {
        let mut handle = 0;
        // SAFETY: both pointers are to live values.
        unsafe { self.driver.cuMemCreate(&mut handle, bytes as usize, &properties, 0) }?;
        Ok(handle)
    }

    pub(super) fn reserve(&self, bytes: u64) -> Result<CUdeviceptr> {
        let mut address = 0;
        // SAFETY: the pointer is to a live address.
        unsafe { self.driver.cuMemAddressReserve(&mut address, bytes as usize, 0, 0, 0) }
            .map_err(|error| error.allocating(bytes))?;
        Ok(address)
    }

    /// Maps a handle with access to it, or leaves the address unmapped.
    ///
    /// # Safety
    /// The address is reserved and unmapped, and the handle is live and of this size.
    pub(super) unsafe fn map(&self, address: CUdeviceptr, bytes: u64, handle: u64) -> Result<()> {
        // SAFETY: the caller's promise, and nobody can use a mapping that has no access.
        unsafe {
            self.driver.cuMemMap(address, bytes as usize, 0, handle, 0)?;
            self.grant_access(address, bytes)
                .inspect_err(|_| _ = self.driver.cuMemUnmap(address, bytes as usize))
        }
    }

    pub(super) fn grant_access(&self, address: CUdeviceptr, bytes: u64) -> Result<()> {
        let describe = |&id| AccessDescription {
            location: Location { kind: ON_DEVICE, id },
            flags: READ_WRITE,
        };
        let access: Vec<_> = self.users.iter().map(describe).collect();
        // SAFETY: the count is that of the descriptions. The driver checks the range.
        unsafe {
            self.driver.cuMemSetAccess(address, bytes as usize, access.as_ptr(), access.len())
        }
        .map_err(|error| error.allocating(bytes))
    }

    pub(super) fn export(&self, handle: u64) -> Result<OwnedFd> {
        let mut file = -1;
        // SAFETY: on success the driver has written a descriptor that is ours alone.
        unsafe {
            self.driver.cuMemExportToShareableHandle(&mut file, handle, FILE_DESCRIPTOR, 0)?;
            Ok(OwnedFd::from_raw_fd(file))
        }
    }

    pub(super) fn import(&self, file: &OwnedFd) -> Result<u64> {
        let (mut handle, file) = (0, file.as_raw_fd() as usize);
        // SAFETY: the pointer is to a live value, and the descriptor is open.
        unsafe { self.driver.cuMemImportFromShareableHandle(&mut handle, file, FILE_DESCRIPTOR) }?;
        Ok(handle)
    }
}

fn on_host_node(device: AllocationProperties, node: i32) -> AllocationProperties {
    AllocationProperties {
        kind: PINNED,
        exported_as: device.exported_as,
        location: Location { kind: ON_HOST_NODE, id: node },
        ..Default::default()
    }
}

/// A node with no CPU is a GPU's own memory, as on Grace Hopper.
fn nodes_with_cpus() -> Vec<i32> {
    let list = std::fs::read_to_string("/sys/devices/system/node/has_cpu").unwrap_or_default();
    let span = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse::<i32>().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(span).flatten().collect()
}

/// Before CUDA 12.9 no attribute says whether host locations work, so a refusal is the only sign.
fn refused_on_host(error: Error) -> Error {
    match error {
        Error::Driver { code: INVALID_VALUE | NOT_SUPPORTED, .. } => {
            Error::Unsupported(NO_HOST_MAPPING)
        }
        other => other,
    }
}
