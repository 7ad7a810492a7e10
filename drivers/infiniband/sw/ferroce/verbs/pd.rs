// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use crate::{device::Ferroce, quota::Share};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

static NEXT_ID: Atomic<u64> = Atomic::new(0);

pub(crate) struct Pd {
    /// Never used again.
    pub(super) id: u64,
    _share: Share,
}

impl rdma::ProtectionDomain<Ferroce> for Pd {
    fn new(ferroce: &Ferroce) -> Result<Self> {
        Ok(Self {
            _share: ferroce.quotas.pds.take(1)?,
            id: NEXT_ID.fetch_add(1, Relaxed),
        })
    }
}
