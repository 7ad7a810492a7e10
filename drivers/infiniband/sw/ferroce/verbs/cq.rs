// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{
    abi::{cqe, response, Ring},
    device::Ferroce,
    limits,
    queues::CompletionQueue,
    quota::Share,
};
use kernel::{prelude::*, sync::Arc};
use rdma::{CompletionSink, CqHandle, Notify, UserData};

pub(crate) struct Cq {
    pub(super) queue: Arc<CompletionQueue>,
    _share: Share,
}

fn checked(entries: u32) -> Result<u32> {
    (1..=limits::CQ_ENTRIES)
        .contains(&entries)
        .then_some(entries)
        .ok_or(EINVAL)
}

fn shared_ring(entries: u32, user: &UserData<'_>) -> Result<Ring> {
    let ring = Ring::new(user, checked(entries)?, cqe::SIZE)?;
    response::completion_queue(user, &ring)?;
    Ok(ring)
}

impl rdma::CompletionQueue<Ferroce> for Cq {
    fn new(
        ferroce: &Ferroce,
        entries: u32,
        handle: CqHandle,
        user: Option<UserData<'_>>,
    ) -> Result<Self> {
        let share = ferroce.quotas.cqs.take(1)?;
        let queue = match user {
            Some(user) => CompletionQueue::for_user(shared_ring(entries, &user)?, handle),
            None => CompletionQueue::for_kernel(checked(entries)?, handle),
        }?;
        Ok(Self {
            queue,
            _share: share,
        })
    }

    fn capacity(&self) -> u32 {
        self.queue.capacity()
    }

    fn resize(&self, entries: u32, user: UserData<'_>) -> Result {
        self.queue.resize(&mut shared_ring(entries, &user)?)
    }

    fn poll(&self, sink: &mut CompletionSink<'_>) {
        self.queue.poll(sink);
    }

    fn arm(&self, notify: Notify) -> bool {
        self.queue.arm(notify)
    }
}
