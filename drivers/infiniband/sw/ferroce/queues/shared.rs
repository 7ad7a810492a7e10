// SPDX-License-Identifier: GPL-2.0

//! A receive queue that several queue pairs take from.

use super::{receive::Claimed, Receives};
use kernel::prelude::*;
use rdma::{SrqAttributes, SrqHandle};
use roce::Status;
use sync::{new_bh_lock, BhLock, BhOff};

struct State {
    receives: Receives,
    capacity: u32,
    limit: u32,
}

#[pin_data]
pub(crate) struct SharedQueue {
    pub(crate) pd: u64,
    pub(crate) segments: u32,
    handle: SrqHandle,
    #[pin]
    state: BhLock<State>,
}

impl SharedQueue {
    pub(crate) fn new(
        pd: u64,
        receives: Receives,
        size: SrqAttributes,
        handle: SrqHandle,
    ) -> impl PinInit<Self> {
        let capacity = receives.ring().map_or(size.entries, |ring| ring.capacity());
        pin_init!(Self {
            pd,
            segments: size.segments,
            handle,
            state <- new_bh_lock!(State { receives, capacity, limit: 0 }),
        })
    }

    pub(super) fn claim(&self, claimed: &mut Claimed, bh: &BhOff) -> Option<Result<u64, Status>> {
        let mut state = self.state.lock(bh);
        let capacity = state.receives.claim(claimed)?;
        if state.limit != 0 && state.receives.count() < state.limit {
            state.limit = 0;
            self.handle.limit_reached(bh);
        }
        Some(capacity)
    }

    pub(crate) fn attributes(&self, bh: &BhOff) -> SrqAttributes {
        let state = self.state.lock(bh);
        SrqAttributes {
            entries: state.capacity,
            segments: self.segments,
            limit: state.limit,
        }
    }

    /// Sets the limit, and moves the receives into `resized`, which is left with the old ring.
    pub(crate) fn modify(
        &self,
        resized: Option<&mut Receives>,
        limit: Option<u32>,
        bh: &BhOff,
    ) -> Result {
        let state = &mut *self.state.lock(bh);
        let limit = limit.unwrap_or(state.limit);
        match (&mut state.receives, resized) {
            (Receives::User(ring), Some(Receives::User(new))) if limit <= new.capacity() => {
                ring.resize_as_consumer(new)?;
                state.capacity = ring.capacity();
            }
            (_, None) if limit <= state.capacity => {}
            _ => return Err(EINVAL),
        }
        state.limit = limit;
        Ok(())
    }
}
