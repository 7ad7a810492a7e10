// SPDX-License-Identifier: GPL-2.0

//! The send queue of a queue pair.

use super::{Id, SendEntry, SendRules};
use crate::{
    abi::{
        wqe::{self, Data, Segments},
        Ring,
    },
    memory::Buffers,
};
use kernel::prelude::*;
use rdma::Consumer;
use roce::Status;

/// A program's ring, and a snapshot of the request last used.
///
/// Requests stay in the ring until they complete, and are read and checked
/// again when they are needed again. Changing one meanwhile is like posting it.
pub(crate) struct UserSends {
    ring: Ring,
    rules: SendRules,
    snapshot_of: Option<u32>,
    entry: SendEntry,
    data: Data,
    segments: Segments,
}

impl UserSends {
    #[inline(never)]
    fn take_snapshot(&mut self, index: u32) {
        if let Some(slot) = self.ring.slot(index) {
            (self.entry, self.data) = wqe::read_send(slot, &self.rules, &mut self.segments);
            self.snapshot_of = Some(index);
        }
    }
}

pub(crate) enum SendQueue {
    User(UserSends),
    Kernel(Consumer<SendEntry>),
}

impl SendQueue {
    pub(crate) fn for_user(ring: Ring, rules: SendRules) -> Result<Self> {
        Ok(Self::User(UserSends {
            ring,
            rules,
            snapshot_of: None,
            entry: SendEntry::invalid(Status::LocalOperation),
            data: Data::Segments,
            segments: Segments::new(rules.max_segments)?,
        }))
    }

    /// Returns the number of requests that have not completed.
    #[inline]
    pub(crate) fn count(&self) -> u32 {
        match self {
            Self::User(user) => user.ring.posted(),
            Self::Kernel(queue) => queue.count(),
        }
    }

    /// Returns whether a program has used so much of its ring that it may soon stop posting.
    pub(crate) fn is_filling(&self) -> bool {
        matches!(self, Self::User(user) if user.ring.posted() > user.ring.capacity() / 4)
    }

    /// Returns the request `position` places after the oldest, which must exist.
    #[inline(always)]
    pub(crate) fn get(&mut self, position: u32) -> Option<(&SendEntry, Buffers<'_>)> {
        let user = match self {
            Self::Kernel(queue) => {
                return Some((queue.get(position)?, Buffers::Queued(queue, position)))
            }
            Self::User(user) => user,
        };
        let index = user.ring.index_at(position);
        if user.snapshot_of != Some(index) {
            user.take_snapshot(index);
        }
        let buffers = match user.data {
            Data::Segments => Buffers::Segments(user.segments.as_slice()),
            Data::Inline(length) => Buffers::Inline(
                user.ring
                    .slot(index)?
                    .slice(wqe::SEND_HEADER, length as usize)?,
            ),
        };
        Some((&user.entry, buffers))
    }

    /// Removes the oldest request, whose identifier a program gave as `id`.
    #[inline]
    pub(crate) fn pop(&mut self, id: u64) -> Option<Id> {
        match self {
            Self::User(user) => {
                user.ring.consume(1);
                Some(Id::User(id))
            }
            Self::Kernel(queue) => queue.pop().map(Id::Kernel),
        }
    }

    /// Removes every request, without completions.
    pub(crate) fn clear(&mut self) {
        match self {
            Self::User(user) => {
                user.ring.consume(user.ring.posted());
                user.snapshot_of = None;
            }
            Self::Kernel(queue) => queue.clear(),
        }
    }
}
