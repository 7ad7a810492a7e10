// SPDX-License-Identifier: GPL-2.0

//! What a driver provides.

use crate::{
    AddressHandle, Capabilities, CompletionQueue, Gid, MemoryRegion, MemoryWindow, PortCounters,
    PortProperties, ProtectionDomain, QueuePair, SharedReceiveQueue,
};
use kernel::prelude::*;
use net::NetDevice;
use rdma_bindings as bindings;

/// The number by which a provider in user space recognises its driver.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum DriverId {
    /// None: only the kernel can use the device.
    Unknown = bindings::RDMA_DRIVER_UNKNOWN,
    /// The Soft-RoCE ABI of `rdma_user_rxe.h`.
    Rxe = bindings::RDMA_DRIVER_RXE,
}

/// A driver; each value is one RDMA device with one RoCEv2 port.
///
/// A device is dropped after all of its objects.
pub trait Driver: Sized + Send + Sync + 'static {
    /// See [`DriverId`].
    const ID: DriverId;
    /// The version of the driver's user ABI.
    const ABI_VERSION: u32;
    /// The type in `rdma link add NAME type TYPE`.
    const LINK_TYPE: &'static CStr;
    /// The initial node description.
    const DESCRIPTION: &'static str;

    /// What the devices of the module share.
    type Shared: Send + Sync;
    /// Its protection domains.
    type Pd: ProtectionDomain<Self>;
    /// Its address handles.
    type Ah: AddressHandle<Self>;
    /// Its completion queues.
    type Cq: CompletionQueue<Self>;
    /// Its shared receive queues.
    type Srq: SharedReceiveQueue<Self>;
    /// Its queue pairs.
    type Qp: QueuePair<Self>;
    /// Its memory regions.
    type Mr: MemoryRegion<Self>;
    /// Its memory windows.
    type Mw: MemoryWindow<Self>;

    /// Creates a device on top of `netdev`. It is removed when `netdev` is.
    fn new(shared: &Self::Shared, netdev: &NetDevice) -> Result<Self>;

    /// Returns the device's limits and features.
    fn capabilities(&self) -> Capabilities;

    /// Returns what the network device does not determine about the port.
    fn port_properties(&self) -> PortProperties;

    /// Learns whether the port has a link; may repeat itself. Called with RTNL held.
    fn link_changed(&self, has_link: bool);

    /// Learns of a new entry of the GID table.
    fn add_gid(&self, gid: &Gid) -> Result;

    /// Learns that an entry of the GID table is gone.
    fn remove_gid(&self, index: u16) -> Result;

    /// Returns the names of the counters in `rdma statistic`.
    fn counter_names() -> impl Iterator<Item = &'static CStr>;

    /// Returns the counter at `index` in [`Driver::counter_names`].
    fn counter(&self, index: usize) -> u64;

    /// Returns the counters that InfiniBand defines. May be called in any context.
    fn port_counters(&self) -> PortCounters;
}
