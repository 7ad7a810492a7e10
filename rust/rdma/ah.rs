// SPDX-License-Identifier: GPL-2.0

//! Address vectors and address handles.

use crate::{device::Device, object::Object, pd, Driver, Gid, UserData, PORT};
use core::net::Ipv6Addr;
use kernel::prelude::*;
use net::NetDevice;
use rdma_bindings as bindings;

/// The way to a peer.
#[derive(Clone, Copy)]
pub struct AddressVector {
    /// Our address.
    pub source: Gid,
    /// The peer's address; IPv4 addresses are mapped into IPv6.
    pub destination: Ipv6Addr,
    /// The flow label, or zero to have one derived.
    pub flow_label: u32,
    /// The hop limit.
    pub hop_limit: u8,
    /// DSCP and ECN.
    pub traffic_class: u8,
    /// What RoCEv2 in software has no use for, kept so that it reads back.
    pub unused: UnusedFields,
}

/// The service level, the rate and the peer's Ethernet address.
#[derive(Clone, Copy, Default)]
pub struct UnusedFields {
    service_level: u8,
    rate: u8,
    mac: [u8; 6],
}

impl AddressVector {
    /// # Safety
    ///
    /// The core must have filled in the source GID of `attr`, and still hold it.
    pub(crate) unsafe fn from_raw(attr: &bindings::rdma_ah_attr, port: &NetDevice) -> Result<Self> {
        if attr.port_num != PORT || u32::from(attr.ah_flags) & bindings::IB_AH_GRH == 0 {
            return Err(EINVAL);
        }
        // SAFETY: By the caller's guarantee; both unions hold plain bytes.
        let (source, destination, mac) = unsafe {
            (
                Gid::from_raw(attr.grh.sgid_attr, port)?,
                attr.grh.dgid.raw,
                attr.__bindgen_anon_1.roce.dmac,
            )
        };
        let this = Self {
            source,
            destination: destination.into(),
            flow_label: attr.grh.flow_label,
            hop_limit: attr.grh.hop_limit,
            traffic_class: attr.grh.traffic_class,
            unused: UnusedFields {
                service_level: attr.sl,
                rate: attr.static_rate,
                mac,
            },
        };
        this.has_one_ip_version().then_some(this).ok_or(EINVAL)
    }

    /// Returns whether both addresses are IPv4, or both IPv6.
    pub fn has_one_ip_version(&self) -> bool {
        self.source.address.to_ipv4_mapped().is_some()
            == self.destination.to_ipv4_mapped().is_some()
    }

    /// Returns the flow label and the UDP source port between two queue pairs.
    pub fn entropy(&self, local_qp: u32, remote_qp: u32) -> (u32, u16) {
        let label = self.flow_label & bindings::IB_GRH_FLOWLABEL_MASK;
        // SAFETY: This is plain arithmetic.
        (label, unsafe {
            bindings::rdma_get_udp_sport(label, local_qp, remote_qp)
        })
    }

    pub(crate) fn to_raw(self) -> bindings::rdma_ah_attr {
        let mut attr = bindings::rdma_ah_attr {
            sl: self.unused.service_level,
            static_rate: self.unused.rate,
            port_num: PORT,
            ah_flags: bindings::IB_AH_GRH as u8,
            type_: bindings::RDMA_AH_ATTR_TYPE_ROCE,
            ..Default::default()
        };
        attr.grh.dgid.raw = self.destination.octets();
        attr.grh.flow_label = self.flow_label;
        attr.grh.sgid_index = self.source.index as u8;
        attr.grh.hop_limit = self.hop_limit;
        attr.grh.traffic_class = self.traffic_class;
        attr.__bindgen_anon_1.roce.dmac = self.unused.mac;
        attr
    }
}

/// An address handle.
///
/// Those of kernel consumers are created and dropped in any context.
pub trait AddressHandle<D: Driver>: Sized + Send + Sync {
    /// Creates one. May sleep only if there is `user` data.
    fn new(
        device: &D,
        pd: &D::Pd,
        vector: AddressVector,
        user: Option<UserData<'_>>,
    ) -> Result<Self>;

    /// Returns the vector that it was created with.
    fn vector(&self) -> &AddressVector;
}

pub(crate) type Storage<D> = Object<bindings::ib_ah, <D as Driver>::Ah>;

/// # Safety
///
/// Only the core may call this, as `create_ah` or `create_user_ah` of a device of `D`.
pub(crate) unsafe extern "C" fn create<D: Driver>(
    ah: *mut bindings::ib_ah,
    attr: *mut bindings::rdma_ah_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core allocated the size that the device gave it, and holds
    // the protection domain and the source GID.
    unsafe {
        Storage::<D>::create(ah, || {
            let (device, pd) = pd::get::<D>((*ah).pd);
            let vector =
                AddressVector::from_raw(&*(*attr).ah_attr, &Device::<D>::get((*ah).device).netdev)?;
            D::Ah::new(device, pd, vector, UserData::from_raw(udata))
        })
    }
}

/// # Safety
///
/// Only the core may call this, as `query_ah` of a device of `D`.
pub(crate) unsafe extern "C" fn query<D: Driver>(
    ah: *mut bindings::ib_ah,
    attr: *mut bindings::rdma_ah_attr,
) -> c_int {
    // SAFETY: By the caller's guarantee.
    unsafe { attr.write(Storage::<D>::get(ah).vector().to_raw()) };
    0
}

/// # Safety
///
/// Only the core may call this, as `destroy_ah` of a device of `D`.
pub(crate) unsafe extern "C" fn destroy<D: Driver>(ah: *mut bindings::ib_ah, _flags: u32) -> c_int {
    // SAFETY: This is the last operation on the object.
    unsafe { Storage::<D>::destroy(ah) }
}
