// SPDX-License-Identifier: GPL-2.0

//! What one device offers. Each limit is inclusive.

use rdma::{Capabilities, Feature};

pub(crate) const PDS: u32 = 1 << 20;
pub(crate) const AHS: u32 = 1 << 20;
pub(crate) const CQS: u32 = 1 << 20;
pub(crate) const QPS: u32 = 1 << 20;
pub(crate) const SRQS: u32 = 1 << 20;
pub(crate) const REGIONS: u32 = 1 << 20;
pub(crate) const WINDOWS: u32 = 1 << 20;

// One slot of a shared ring stays empty, so capacities are a power of two less one.
pub(crate) const CQ_ENTRIES: u32 = (1 << 22) - 1;
pub(crate) const QUEUE_ENTRIES: u32 = (1 << 21) - 1;

pub(crate) const SEGMENTS: u32 = 32;
pub(crate) const INLINE_BYTES: u32 = 512;
pub(crate) const READS: u8 = 128;
pub(crate) const FAST_REGISTRATION_PAGES: u32 = 512;
pub(crate) const GIDS: u16 = 1024;
pub(crate) const GROUPS: u32 = 8192;
pub(crate) const GROUP_MEMBERS: usize = 56;

/// Bytes of waiting entries that resizing a queue carries over, with its lock held.
pub(crate) const RESIZE_BYTES: usize = 8 << 20;

/// Bytes of received packets that may wait for their turn, or for a page.
pub(crate) const PARKED_BYTES: u32 = 64 << 20;

/// The most that an IP packet holds besides its payload: IPv6, UDP, the
/// transport headers of a WRITE with immediate data, and the ICRC.
pub(crate) const PACKET_OVERHEAD: u32 = 40 + 8 + 32 + 4;

pub(crate) fn capabilities() -> Capabilities {
    Capabilities {
        // That of rxe, by which programs recognise a software device.
        vendor_id: 0xff_ffff,
        features: Feature::Atomics
            | Feature::AtomicWrite
            | Feature::FlushGlobal
            | Feature::FastRegistration
            | Feature::Windows
            | Feature::OnDemandPaging
            | Feature::SrqResize,
        pds: PDS,
        ahs: AHS,
        cqs: CQS,
        cq_entries: CQ_ENTRIES,
        qps: QPS,
        srqs: SRQS,
        queue_entries: QUEUE_ENTRIES,
        segments: SEGMENTS,
        reads: READS.into(),
        regions: REGIONS,
        windows: WINDOWS,
        fast_registration_pages: FAST_REGISTRATION_PAGES,
        groups: GROUPS,
        group_members: GROUP_MEMBERS as u32,
        attachments: GROUPS.saturating_mul(GROUP_MEMBERS as u32),
        // 134 ms: a softirq can wait that long on a busy host.
        ack_delay: 15,
    }
}
