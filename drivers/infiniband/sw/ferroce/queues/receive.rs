// SPDX-License-Identifier: GPL-2.0

//! Posted receives, and the one that a queue pair is filling.

use super::{Id, SharedQueue};
use crate::{
    abi::{wqe, Ring},
    limits,
    memory::Buffers,
};
use kernel::{prelude::*, sync::Arc};
use rdma::{Consumer, HeldReceive, Producer, UserData};
use roce::Status;
use sync::BhOff;

/// Receives that wait for a message.
pub(crate) enum Receives {
    User(Ring),
    Kernel(Consumer<()>),
}

/// The receive that is being filled.
pub(crate) enum Claimed {
    User { id: u64, segments: wqe::Segments },
    Kernel(HeldReceive),
}

impl Receives {
    /// Creates a queue; for a kernel consumer, also the end that it posts to.
    pub(crate) fn new(
        entries: u32,
        segments: u32,
        user: Option<&UserData<'_>>,
    ) -> Result<(Self, Option<Producer<()>>)> {
        if entries > limits::QUEUE_ENTRIES || segments > limits::SEGMENTS {
            return Err(EINVAL);
        }
        let Some(user) = user else {
            let (producer, consumer) = rdma::work_queue(entries, segments, 0)?;
            return Ok((Self::Kernel(consumer), Some(producer)));
        };
        let size = wqe::SEGMENT
            .saturating_mul(segments as usize)
            .saturating_add(wqe::RECEIVE_HEADER);
        Ok((Self::User(Ring::new(user, entries, size)?), None))
    }

    pub(crate) fn ring(&self) -> Option<&Ring> {
        match self {
            Self::User(ring) => Some(ring),
            Self::Kernel(_) => None,
        }
    }

    #[inline]
    pub(crate) fn count(&self) -> u32 {
        match self {
            Self::User(ring) => ring.posted(),
            Self::Kernel(queue) => queue.count(),
        }
    }

    /// Moves the oldest receive into `claimed`, and returns its capacity.
    #[inline]
    pub(crate) fn claim(&mut self, claimed: &mut Claimed) -> Option<Result<u64, Status>> {
        match (self, claimed) {
            (Self::User(ring), Claimed::User { id, segments }) if ring.posted() != 0 => {
                let capacity;
                (*id, capacity) = wqe::read_receive(ring.slot(ring.index_at(0))?, segments);
                ring.consume(1);
                Some(capacity)
            }
            (Self::Kernel(queue), Claimed::Kernel(held)) => {
                queue.hold(held).then(|| Ok(Buffers::Held(held).length()))
            }
            _ => None,
        }
    }

    fn clear(&mut self) {
        match self {
            Self::User(ring) => ring.consume(ring.posted()),
            Self::Kernel(queue) => queue.clear(),
        }
    }
}

enum Supply {
    Own(Receives),
    Shared(Arc<SharedQueue>),
}

/// The receive side of a queue pair.
pub(crate) struct ReceiveQueue {
    supply: Supply,
    claimed: Claimed,
    /// The protection domain of the receives' keys.
    pub(crate) pd: u64,
}

impl ReceiveQueue {
    pub(crate) fn own(receives: Receives, segments: u32, pd: u64) -> Result<Self> {
        let user = receives.ring().is_some();
        Self::new(Supply::Own(receives), segments, pd, user)
    }

    pub(crate) fn shared(queue: Arc<SharedQueue>, user: bool) -> Result<Self> {
        let (segments, pd) = (queue.segments, queue.pd);
        Self::new(Supply::Shared(queue), segments, pd, user)
    }

    fn new(supply: Supply, limit: u32, pd: u64, user: bool) -> Result<Self> {
        let claimed = match user {
            true => Claimed::User {
                id: 0,
                segments: wqe::Segments::new(limit)?,
            },
            false => Claimed::Kernel(HeldReceive::new(limit)?),
        };
        Ok(Self {
            supply,
            claimed,
            pd,
        })
    }

    /// Returns whether receives can appear without a call into the driver.
    pub(crate) fn is_posted_silently(&self) -> bool {
        matches!(self.supply, Supply::Own(Receives::User(_)))
    }

    /// Claims the next receive, and returns its capacity.
    #[inline]
    pub(crate) fn claim(&mut self, bh: &BhOff) -> Option<Result<u32, Status>> {
        let capacity = match &mut self.supply {
            Supply::Own(receives) => receives.claim(&mut self.claimed),
            Supply::Shared(queue) => queue.claim(&mut self.claimed, bh),
        }?;
        Some(capacity.map(|bytes| bytes.try_into().unwrap_or(u32::MAX)))
    }

    /// Returns the buffers of the claimed receive.
    #[inline]
    pub(crate) fn buffers(&self) -> Buffers<'_> {
        match &self.claimed {
            Claimed::User { segments, .. } => Buffers::Segments(segments.as_slice()),
            Claimed::Kernel(held) => Buffers::Held(held),
        }
    }

    /// Gives up the claimed receive.
    #[inline]
    pub(crate) fn finish(&mut self) -> Option<Id> {
        match &mut self.claimed {
            Claimed::User { id, .. } => Some(Id::User(*id)),
            Claimed::Kernel(held) => held.finish().map(Id::Kernel),
        }
    }

    /// Removes every receive of its own, without completions.
    pub(crate) fn clear(&mut self) {
        self.finish();
        if let Supply::Own(receives) = &mut self.supply {
            receives.clear();
        }
    }
}
