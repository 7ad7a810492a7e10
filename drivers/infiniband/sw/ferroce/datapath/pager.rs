// SPDX-License-Identifier: GPL-2.0

//! Fetching absent pages of on-demand regions, where sleeping is allowed.

use super::Qp;
use crate::{
    counters::Counter,
    memory::{Key, PageRequest, Paging, UserPages},
};
use kernel::{prelude::*, sync::Arc};
use sync::{BhOff, Handler, Table};

/// Pages that the program has mapped this far beyond a fault are taken along.
const READ_AHEAD: usize = 256 << 10;

pub(super) struct Pager {
    qps: Arc<Table<Qp>>,
    number: u32,
}

impl Pager {
    pub(super) fn new(qps: Arc<Table<Qp>>, number: u32) -> Self {
        Self { qps, number }
    }
}

fn fetch(keys: &Table<Key>, request: &PageRequest) -> Result {
    let entry = Key::find(keys, request.key).map_err(|_| EFAULT)?;
    let region = entry
        .region()
        .and_then(|region| region.user())
        .ok_or(EFAULT)?;
    let UserPages::OnDemand(pages) = &region.pages else {
        return Err(EFAULT);
    };
    if region.grant.key != request.key {
        return Err(EFAULT);
    }
    pages.fetch(request.offset, request.length, request.write, true)?;
    let end = request.offset.saturating_add(request.length);
    let ahead = (region.grant.length as usize)
        .saturating_sub(end)
        .min(READ_AHEAD);
    // Whatever this misses is fetched when it is needed.
    let _ = pages.fetch(end, ahead, false, false);
    Ok(())
}

impl Handler for Pager {
    fn run(&self) {
        let Some(qp) = self.qps.get(self.number) else {
            return;
        };
        let Ok(Some(request)) = BhOff::with(|bh| qp.state.lock(bh).paging.get().wanted) else {
            return;
        };
        let failed = fetch(&qp.device.keys, &request).is_err().then_some(request);
        let _ = BhOff::with(|bh| {
            qp.device.counters.local(bh).add(Counter::PageFaults, 1);
            let state = qp.state.lock(bh);
            // A reset may have come between.
            if state.paging.get().wanted == Some(request) {
                state.paging.set(Paging {
                    wanted: None,
                    failed,
                });
            }
        });
        qp.ring();
    }
}
