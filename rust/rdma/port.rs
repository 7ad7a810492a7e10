// SPDX-License-Identifier: GPL-2.0

//! The port, which follows its network device.

use crate::{device::Device, object::status, qp_attr::mtu_to_raw, Driver, PORT};
use kernel::prelude::*;
use rdma_bindings as bindings;

const DEFAULT_PKEY: u16 = 0xffff;
const LINK_LOCAL_PREFIX: u64 = 0xfe80 << 48;

/// What the network device does not determine about a port.
#[derive(Clone, Copy, Default)]
pub struct PortProperties {
    /// The size of the GID table.
    pub gids: u16,
    /// The longest message, in bytes.
    pub max_message: u32,
    /// The largest path MTU that the network device carries, in bytes.
    pub mtu: u32,
    /// Packets dropped for their partition key.
    pub bad_pkeys: u64,
    /// Packets dropped for their queue key.
    pub bad_qkeys: u64,
}

/// # Safety
///
/// Only the core may call this, as `query_port` of a device of `D`.
pub(crate) unsafe extern "C" fn query<D: Driver>(
    raw: *mut bindings::ib_device,
    _port: u32,
    out: *mut bindings::ib_port_attr,
) -> c_int {
    // SAFETY: By the caller's guarantee.
    let device = unsafe { Device::<D>::get(raw) };
    let (properties, netdev) = (device.driver.port_properties(), &device.netdev);
    let (state, physical) = if netdev.has_link() {
        (
            bindings::IB_PORT_ACTIVE,
            bindings::IB_PORT_PHYS_STATE_LINK_UP,
        )
    } else if netdev.is_up() {
        (bindings::IB_PORT_DOWN, bindings::IB_PORT_PHYS_STATE_POLLING)
    } else {
        (
            bindings::IB_PORT_DOWN,
            bindings::IB_PORT_PHYS_STATE_DISABLED,
        )
    };
    let mut attr = bindings::ib_port_attr {
        subnet_prefix: LINK_LOCAL_PREFIX,
        state,
        phys_state: physical as u8,
        max_mtu: bindings::IB_MTU_4096,
        active_mtu: mtu_to_raw(properties.mtu),
        phys_mtu: netdev.mtu(),
        gid_tbl_len: properties.gids.into(),
        pkey_tbl_len: 1,
        port_cap_flags: bindings::IB_PORT_CM_SUP,
        max_msg_sz: properties.max_message,
        bad_pkey_cntr: properties.bad_pkeys.try_into().unwrap_or(u32::MAX),
        qkey_viol_cntr: properties.bad_qkeys.try_into().unwrap_or(u32::MAX),
        max_vl_num: 1,
        active_width: bindings::IB_WIDTH_1X as u8,
        active_speed: bindings::IB_SPEED_SDR as u16,
        ..Default::default()
    };
    attr.set_ip_gids(1);
    // SAFETY: All pointers are valid. The speed stays at its lowest if the
    // network device is going away.
    unsafe {
        bindings::ib_get_eth_speed(raw, PORT, &mut attr.active_speed, &mut attr.active_width);
        out.write(attr);
    }
    0
}

/// # Safety
///
/// Only the core may call this, as `get_port_immutable` of a device of `D`.
pub(crate) unsafe extern "C" fn immutable<D: Driver>(
    device: *mut bindings::ib_device,
    _port: u32,
    out: *mut bindings::ib_port_immutable,
) -> c_int {
    // SAFETY: By the caller's guarantee.
    let driver = unsafe { Device::<D>::driver(device) };
    let mut immutable = bindings::ib_port_immutable {
        pkey_tbl_len: 1,
        gid_tbl_len: driver.port_properties().gids.into(),
        core_cap_flags: bindings::RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP,
        max_mad_size: bindings::IB_MGMT_MAD_SIZE,
    };
    // Management datagrams and the connection manager need queue pair 1.
    if driver.capabilities().qps == 0 {
        immutable.core_cap_flags &=
            !(bindings::RDMA_CORE_CAP_IB_MAD | bindings::RDMA_CORE_CAP_IB_CM);
        immutable.max_mad_size = 0;
    }
    // SAFETY: By the caller's guarantee.
    unsafe { out.write(immutable) };
    0
}

/// # Safety
///
/// `pkey` must be valid for writes.
pub(crate) unsafe extern "C" fn query_pkey(
    _: *mut bindings::ib_device,
    _port: u32,
    index: u16,
    pkey: *mut u16,
) -> c_int {
    status(|| {
        if index != 0 {
            return Err(EINVAL);
        }
        // SAFETY: By the caller's guarantee.
        unsafe { pkey.write(DEFAULT_PKEY) };
        Ok(())
    })
}
