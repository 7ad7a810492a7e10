// SPDX-License-Identifier: GPL-2.0

//! The GID table, which the core fills from the addresses of network devices.

use crate::{device::Device, object::status, Driver};
use core::{net::Ipv6Addr, ptr};
use kernel::{prelude::*, sync::rcu};
use net::NetDevice;
use rdma_bindings as bindings;

const NO_VLAN: u16 = 0xffff;

/// An entry of the GID table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Gid {
    /// Its place in the table.
    pub index: u16,
    /// The address; IPv4 addresses are mapped into IPv6.
    pub address: Ipv6Addr,
    /// The index of the interface that has the address: the port's, or one on top of it.
    pub interface: u32,
    /// The VLAN of that interface.
    pub vlan: Option<u16>,
}

impl Gid {
    /// Fails with `ENODEV` unless the entry's interface is in the namespace of `port`.
    ///
    /// # Safety
    ///
    /// `attr` must be null, or belong to an entry of the core's table that the caller holds.
    pub(crate) unsafe fn from_raw(
        attr: *const bindings::ib_gid_attr,
        port: &NetDevice,
    ) -> Result<Self> {
        if attr.is_null() {
            return Err(EINVAL);
        }
        let mut vlan = NO_VLAN;
        let _rcu = rcu::read_lock();
        // SAFETY: The entry is held, and RCU keeps its network device alive.
        unsafe {
            let netdev = bindings::gid_attr_ndev_rcu(attr);
            if netdev.is_null()
                || NetDevice::from_raw(netdev).raw_namespace() != port.raw_namespace()
            {
                return Err(ENODEV);
            }
            bindings::rdma_read_gid_l2_fields(attr, &mut vlan, ptr::null_mut());
            Ok(Self {
                index: (*attr).index,
                address: (*attr).gid.raw.into(),
                interface: NetDevice::from_raw(netdev).index(),
                vlan: (vlan != NO_VLAN).then_some(vlan),
            })
        }
    }
}

/// # Safety
///
/// Only the core may call this, as `add_gid` of a device of `D`.
pub(crate) unsafe extern "C" fn add<D: Driver>(
    attr: *const bindings::ib_gid_attr,
    context: *mut *mut c_void,
) -> c_int {
    // SAFETY: By the caller's guarantee.
    let (device, gid) = unsafe {
        let device = Device::<D>::get((*attr).device);
        (device, Gid::from_raw(attr, &device.netdev))
    };
    // The core also lists upper devices in other namespaces, whose packets never reach us.
    let Ok(gid) = gid else { return 0 };
    status(|| {
        device.driver.add_gid(&gid)?;
        // SAFETY: The core lends the entry's context, which starts as null.
        unsafe { context.write(core::ptr::dangling_mut()) };
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `del_gid` of a device of `D`.
pub(crate) unsafe extern "C" fn remove<D: Driver>(
    attr: *const bindings::ib_gid_attr,
    context: *mut *mut c_void,
) -> c_int {
    // SAFETY: By the caller's guarantee.
    status(|| unsafe {
        match context.read().is_null() {
            true => Ok(()),
            false => Device::<D>::driver((*attr).device).remove_gid((*attr).index),
        }
    })
}
