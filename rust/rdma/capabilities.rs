// SPDX-License-Identifier: GPL-2.0

//! The limits and features of a device.

use crate::{device::Device, Driver};
use kernel::{bits::bit_u32, impl_flags, prelude::*, sync::atomic::Relaxed};
use rdma_bindings as bindings;

impl_flags!(
    /// A set of optional features.
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub struct Features(u32);

    /// An optional feature.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub enum Feature {
        /// Compare-and-swap and fetch-and-add.
        Atomics = bit_u32(0),
        /// ATOMIC WRITE.
        AtomicWrite = bit_u32(1),
        /// FLUSH to global visibility.
        FlushGlobal = bit_u32(2),
        /// Fast registration, and local and remote invalidation.
        FastRegistration = bit_u32(3),
        /// Memory windows of types 1 and 2B.
        Windows = bit_u32(4),
        /// Explicit and implicit on-demand paging, for every operation.
        OnDemandPaging = bit_u32(5),
        /// Resizing shared receive queues.
        SrqResize = bit_u32(6),
    }
);

/// The limits and features of a device. Each limit is inclusive.
#[derive(Clone, Copy, Default)]
pub struct Capabilities {
    /// The IEEE vendor identifier.
    pub vendor_id: u32,
    /// What the device can do.
    pub features: Features,
    /// Protection domains.
    pub pds: u32,
    /// Address handles.
    pub ahs: u32,
    /// Completion queues.
    pub cqs: u32,
    /// Entries of one completion queue.
    pub cq_entries: u32,
    /// Queue pairs.
    pub qps: u32,
    /// Shared receive queues.
    pub srqs: u32,
    /// Entries of one send or receive queue.
    pub queue_entries: u32,
    /// Buffers of one work request.
    pub segments: u32,
    /// Outstanding READs and atomics of one queue pair, in each direction.
    pub reads: u32,
    /// Memory regions.
    pub regions: u32,
    /// Memory windows.
    pub windows: u32,
    /// Pages of one fast registration.
    pub fast_registration_pages: u32,
    /// Multicast groups.
    pub groups: u32,
    /// Queue pairs in one multicast group.
    pub group_members: u32,
    /// Attachments to all multicast groups together.
    pub attachments: u32,
    /// The longest wait for an acknowledgement, as 4.096 us times two to this power.
    pub ack_delay: u8,
}

impl Capabilities {
    fn device_flags(&self) -> u64 {
        let optional = [
            (Feature::AtomicWrite, bindings::IB_DEVICE_ATOMIC_WRITE),
            (Feature::FlushGlobal, bindings::IB_DEVICE_FLUSH_GLOBAL),
            (
                Feature::FastRegistration,
                bindings::IB_DEVICE_MEM_MGT_EXTENSIONS,
            ),
            (
                Feature::Windows,
                bindings::IB_DEVICE_MEM_WINDOW | bindings::IB_DEVICE_MEM_WINDOW_TYPE_2B,
            ),
            (Feature::SrqResize, bindings::IB_DEVICE_SRQ_RESIZE),
        ];
        let always = bindings::IB_DEVICE_BAD_PKEY_CNTR
            | bindings::IB_DEVICE_BAD_QKEY_CNTR
            | bindings::IB_DEVICE_UD_AV_PORT_ENFORCE
            | bindings::IB_DEVICE_CURR_QP_STATE_MOD
            | bindings::IB_DEVICE_PORT_ACTIVE_EVENT
            | bindings::IB_DEVICE_SYS_IMAGE_GUID
            | bindings::IB_DEVICE_RC_RNR_NAK_GEN;
        let present = optional
            .iter()
            .filter(|(feature, _)| self.features.contains(*feature));
        present.fold(always, |flags, (_, flag)| flags | flag) as u64
    }

    fn describe_paging(&self, attr: &mut bindings::ib_device_attr) {
        let flag_for = |feature, flag| {
            if self.features.contains(feature) {
                flag
            } else {
                0
            }
        };
        attr.kernel_cap_flags |= u64::from(bindings::IBK_ON_DEMAND_PAGING);
        let paging = &mut attr.odp_caps;
        paging.general_caps = (bindings::IB_ODP_SUPPORT | bindings::IB_ODP_SUPPORT_IMPLICIT).into();
        let services = &mut paging.per_transport_caps;
        services.ud_odp_caps = bindings::IB_ODP_SUPPORT_SEND
            | bindings::IB_ODP_SUPPORT_RECV
            | bindings::IB_ODP_SUPPORT_SRQ_RECV;
        services.uc_odp_caps = services.ud_odp_caps | bindings::IB_ODP_SUPPORT_WRITE;
        services.rc_odp_caps = services.uc_odp_caps
            | bindings::IB_ODP_SUPPORT_READ
            | flag_for(Feature::Atomics, bindings::IB_ODP_SUPPORT_ATOMIC)
            | flag_for(Feature::FlushGlobal, bindings::IB_ODP_SUPPORT_FLUSH)
            | flag_for(Feature::AtomicWrite, bindings::IB_ODP_SUPPORT_ATOMIC_WRITE);
    }

    fn to_raw(self, system_guid: u64) -> bindings::ib_device_attr {
        let mut attr = bindings::ib_device_attr {
            sys_image_guid: system_guid,
            vendor_id: self.vendor_id,
            device_cap_flags: self.device_flags(),
            kernel_cap_flags: (bindings::IBK_ALLOW_USER_UNREG | bindings::IBK_LOCAL_DMA_LKEY)
                .into(),
            max_mr_size: u64::MAX,
            // A page list takes any power of two; consumers expect none below 4 KiB.
            page_size_cap: 0xffff_f000,
            max_pd: self.pds,
            max_ah: self.ahs,
            max_cq: self.cqs,
            max_cqe: self.cq_entries,
            max_qp: self.qps,
            max_qp_wr: self.queue_entries,
            max_send_sge: self.segments,
            max_recv_sge: self.segments,
            max_sge_rd: self.segments,
            max_srq: self.srqs,
            max_srq_wr: self.queue_entries,
            max_srq_sge: self.segments,
            max_qp_rd_atom: self.reads,
            max_qp_init_rd_atom: self.reads,
            max_res_rd_atom: self.reads.saturating_mul(self.qps),
            max_mr: self.regions,
            max_mw: self.windows,
            max_fast_reg_page_list_len: self.fast_registration_pages,
            max_mcast_grp: self.groups,
            max_mcast_qp_attach: self.group_members,
            max_total_mcast_qp_attach: self.attachments,
            max_pkeys: 1,
            local_ca_ack_delay: self.ack_delay,
            ..Default::default()
        };
        if self.features.contains(Feature::Atomics) {
            attr.atomic_cap = bindings::IB_ATOMIC_HCA;
        }
        if self.features.contains(Feature::OnDemandPaging) {
            self.describe_paging(&mut attr);
        }
        attr
    }
}

/// # Safety
///
/// Only the core may call this, as `query_device` of a device of `D`.
pub(crate) unsafe extern "C" fn query<D: Driver>(
    device: *mut bindings::ib_device,
    attr: *mut bindings::ib_device_attr,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By the caller's guarantee.
    unsafe {
        let device = Device::<D>::get(device);
        attr.write(
            device
                .driver
                .capabilities()
                .to_raw(device.system_guid.load(Relaxed)),
        );
    }
    0
}
