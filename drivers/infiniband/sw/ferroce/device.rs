// SPDX-License-Identifier: GPL-2.0

//! One RDMA device, and what all of them share.

use crate::{
    counters::{Counter, Counters, Index},
    datapath::{self, Qp},
    gids::Gids,
    limits,
    memory::Key,
    multicast::Groups,
    quota::Quota,
    verbs,
};
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use net::{Attachment, BufferPool, Datagram, NetDevice, PinnedNamespace, Service};
use rdma::{Capabilities, DriverId, Gid, PortCounters, PortProperties};
use roce::{DropReason, Mtu};
use sync::{new_bh_lock, BhLock, BhOff, PerCpu, Table, Workers};

/// The numbers below are those of special queue pairs, and the one above means multicast.
const QP_NUMBERS: core::ops::RangeInclusive<u32> = 16..=0xff_fffe;
/// The upper 24 bits of keys; zero is left to [`rdma::LOCAL_DMA_KEY`].
const KEY_NUMBERS: core::ops::RangeInclusive<u32> = 1..=0xff_ffff;
/// Zero means an address within the work request.
const AH_NUMBERS: core::ops::RangeInclusive<u32> = 1..=0xff_ffff;

/// The module parameters.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) batching: bool,
    pub(crate) one_copy: bool,
    pub(crate) extensions: bool,
}

/// The packet memory of one CPU.
#[pin_data]
pub(crate) struct Buffers {
    #[pin]
    pub(crate) outgoing: BhLock<BufferPool>,
    /// For a received packet that is not contiguous.
    #[pin]
    pub(crate) incoming: BhLock<[u8; 4096 + roce::wire::MAX_OVERHEAD]>,
}

/// What all devices share.
pub(crate) struct Shared {
    settings: Settings,
    service: Arc<Service<Device>>,
    buffers: Arc<PerCpu<Buffers>>,
    workers: Arc<Workers>,
}

impl Shared {
    pub(crate) fn new(settings: Settings) -> Result<Self> {
        let buffers = PerCpu::new(|| {
            try_pin_init!(Buffers {
                outgoing <- new_bh_lock!(BufferPool::new()?),
                incoming <- new_bh_lock!(pin_init::init_zeroed()),
            })
        })?;
        Ok(Self {
            settings,
            service: Service::new()?,
            buffers: Arc::new(buffers, GFP_KERNEL)?,
            workers: Workers::new(c"ferroce")?,
        })
    }
}

/// The state of a device that its objects and packet reception use.
#[pin_data]
pub(crate) struct Device {
    pub(crate) netdev: ARef<NetDevice>,
    pub(crate) namespace: PinnedNamespace,
    pub(crate) settings: Settings,
    pub(crate) buffers: Arc<PerCpu<Buffers>>,
    pub(crate) workers: Arc<Workers>,
    pub(crate) counters: Counters,
    pub(crate) qps: Arc<Table<Qp>>,
    pub(crate) keys: Arc<Table<Key>>,
    pub(crate) addresses: Arc<Table<verbs::UserAddress>>,
    pub(crate) parked_bytes: Arc<Quota>,
    #[pin]
    pub(crate) gids: Gids,
    #[pin]
    pub(crate) groups: Groups,
}

impl Device {
    /// Returns the largest path MTU that the network device carries.
    pub(crate) fn active_mtu(&self) -> Mtu {
        Mtu::within(self.netdev.mtu().saturating_sub(limits::PACKET_OVERHEAD))
    }
}

impl net::Receiver for Device {
    const PORT: u16 = roce::wire::UDP_PORT;

    fn device(&self) -> &NetDevice {
        &self.netdev
    }

    fn receive(devices: &[Arc<Self>], netdev: &NetDevice, datagram: &Datagram<'_>, bh: &BhOff) {
        datapath::receive(devices, netdev, datagram, bh);
    }

    fn refused(devices: &[Arc<Self>], netdev: &NetDevice, bh: &BhOff) {
        datapath::count_stray(devices, netdev, (DropReason::Length.into(), 1), bh);
    }
}

/// The objects whose number no table limits.
pub(crate) struct Quotas {
    pub(crate) pds: Arc<Quota>,
    pub(crate) cqs: Arc<Quota>,
    pub(crate) srqs: Arc<Quota>,
    pub(crate) regions: Arc<Quota>,
    pub(crate) windows: Arc<Quota>,
}

/// A device as the RDMA core knows it.
pub(crate) struct Ferroce {
    _attachment: Attachment<Device>,
    pub(crate) device: Arc<Device>,
    pub(crate) quotas: Quotas,
    has_link: Atomic<bool>,
}

impl rdma::Driver for Ferroce {
    const ID: DriverId = DriverId::Rxe;
    const ABI_VERSION: u32 = 2;
    const LINK_TYPE: &'static CStr = c"rxe";
    const DESCRIPTION: &'static str = "Ferroce";

    type Shared = Shared;
    type Pd = verbs::Pd;
    type Ah = verbs::Ah;
    type Cq = verbs::Cq;
    type Srq = verbs::Srq;
    type Qp = verbs::Qp;
    type Mr = verbs::Mr;
    type Mw = verbs::Mw;

    fn new(shared: &Shared, netdev: &NetDevice) -> Result<Self> {
        let device = try_pin_init!(Device {
            netdev: netdev.into(),
            namespace: netdev.namespace().ok_or(ENODEV)?.pin(),
            settings: shared.settings,
            buffers: shared.buffers.clone(),
            workers: shared.workers.clone(),
            counters: Counters::new()?,
            // One more, for queue pair 1.
            qps: Table::new(QP_NUMBERS, limits::QPS + 1)?,
            keys: Table::new(KEY_NUMBERS, limits::REGIONS + limits::WINDOWS)?,
            addresses: Table::new(AH_NUMBERS, limits::AHS)?,
            parked_bytes: Quota::new(limits::PARKED_BYTES)?,
            gids <- Gids::new(),
            groups <- Groups::new(),
        });
        let device = Arc::pin_init(device, GFP_KERNEL)?;
        Ok(Self {
            _attachment: shared.service.attach(device.clone())?,
            device,
            quotas: Quotas {
                pds: Quota::new(limits::PDS)?,
                cqs: Quota::new(limits::CQS)?,
                srqs: Quota::new(limits::SRQS)?,
                regions: Quota::new(limits::REGIONS)?,
                windows: Quota::new(limits::WINDOWS)?,
            },
            has_link: Atomic::new(netdev.has_link()),
        })
    }

    fn capabilities(&self) -> Capabilities {
        limits::capabilities()
    }

    fn port_properties(&self) -> PortProperties {
        PortProperties {
            gids: limits::GIDS,
            max_message: roce::MAX_MESSAGE,
            mtu: self.device.active_mtu().bytes(),
            bad_pkeys: self.device.counters.total(DropReason::Pkey),
            bad_qkeys: self.device.counters.total(DropReason::Qkey),
        }
    }

    // Queue pairs are left alone: their retry counts decide what survives an outage.
    fn link_changed(&self, has_link: bool) {
        if self.has_link.xchg(has_link, Relaxed) && !has_link {
            let _ = BhOff::with(|bh| self.device.counters.local(bh).add(Counter::LinkDowned, 1));
        }
    }

    fn add_gid(&self, gid: &Gid) -> Result {
        self.device.gids.set(gid.index, Some(*gid))
    }

    fn remove_gid(&self, index: u16) -> Result {
        self.device.gids.set(index, None)
    }

    fn counter_names() -> impl Iterator<Item = &'static CStr> {
        Counters::names()
    }

    fn counter(&self, index: usize) -> u64 {
        self.device.counters.total(Index(index))
    }

    fn port_counters(&self) -> PortCounters {
        let counters = &self.device.counters;
        PortCounters {
            sent_packets: counters.total(Counter::SentPackets),
            sent_bytes: counters.total(Counter::SentBytes),
            received_packets: counters.total(Counter::ReceivedPackets),
            received_bytes: counters.total(Counter::ReceivedBytes),
            receive_errors: counters
                .total(DropReason::Icrc)
                .wrapping_add(counters.total(DropReason::Truncated)),
            send_discards: counters.total(Counter::SendErrors),
            link_downed: counters.total(Counter::LinkDowned),
        }
    }
}
