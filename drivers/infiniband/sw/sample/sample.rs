// SPDX-License-Identifier: GPL-2.0

//! The smallest driver on the `rdma` crate: a port that follows an interface.
//!
//! `rdma link add NAME type sample netdev INTERFACE` creates a device, and
//! `rdma statistic` then shows how many GIDs it has. It moves no data.

#![forbid(unsafe_code)]

use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};
use net::NetDevice;
use rdma::{Capabilities, DriverId, Gid, PortCounters, PortProperties, Unsupported};

module! {
    type: SampleModule,
    name: "rdma_sample",
    authors: ["The Ferroce developers"],
    description: "Sample RDMA driver in Rust",
    license: "GPL",
}

#[pin_data]
struct SampleModule {
    #[pin]
    _registration: rdma::Registration<Sample>,
}

impl kernel::InPlaceModule for SampleModule {
    fn init(module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self { _registration <- rdma::Registration::new(module, ()) })
    }
}

struct Sample {
    gids: Atomic<u64>,
}

struct Pd;

impl rdma::ProtectionDomain<Sample> for Pd {
    fn new(_: &Sample) -> Result<Self> {
        Ok(Self)
    }
}

impl rdma::Driver for Sample {
    const ID: DriverId = DriverId::Unknown;
    const ABI_VERSION: u32 = 1;
    const LINK_TYPE: &'static CStr = c"sample";
    const DESCRIPTION: &'static str = "Rust sample";

    type Shared = ();
    type Pd = Pd;
    type Ah = Unsupported;
    type Cq = Unsupported;
    type Srq = Unsupported;
    type Qp = Unsupported;
    type Mr = Unsupported;
    type Mw = Unsupported;

    fn new((): &(), _: &NetDevice) -> Result<Self> {
        Ok(Self {
            gids: Atomic::new(0),
        })
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            pds: i32::MAX as u32,
            ..Default::default()
        }
    }

    fn port_properties(&self) -> PortProperties {
        PortProperties {
            gids: 16,
            mtu: 1024,
            ..Default::default()
        }
    }

    fn link_changed(&self, has_link: bool) {
        pr_debug!("link: {has_link}\n");
    }

    fn add_gid(&self, _: &Gid) -> Result {
        self.gids.fetch_add(1, Relaxed);
        Ok(())
    }

    fn remove_gid(&self, _: u16) -> Result {
        self.gids.fetch_sub(1, Relaxed);
        Ok(())
    }

    fn counter_names() -> impl Iterator<Item = &'static CStr> {
        [c"gids"].into_iter()
    }

    fn counter(&self, _: usize) -> u64 {
        self.gids.load(Relaxed)
    }

    fn port_counters(&self) -> PortCounters {
        PortCounters::default()
    }
}
