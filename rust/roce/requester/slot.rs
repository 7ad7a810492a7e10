// SPDX-License-Identifier: GPL-2.0

//! One request in progress.

use crate::psn::Seq;
use crate::work::{Fence, Operation, Request, Status};
use core::ops::Range;

/// Room for one request that has started.
#[derive(Clone, Copy, Debug)]
pub struct RequestSlot {
    /// Our own copy, which the consumer cannot change.
    pub(super) request: Request,
    pub(super) first: Seq,
    /// Zero for a request that sends nothing.
    pub(super) packets: u32,
    /// A long READ is asked for in chunks of `1 << chunk_log2` packets.
    pub(super) chunk_log2: u8,
    pub(super) failure: Option<Status>,
}

impl Default for RequestSlot {
    fn default() -> Self {
        Self {
            request: Request {
                id: 0,
                operation: Operation::Invalid(Status::Flushed),
                length: 0,
                signaled: false,
                solicited: false,
                fence: Fence::None,
            },
            first: Seq::default(),
            packets: 0,
            chunk_log2: 0,
            failure: None,
        }
    }
}

impl RequestSlot {
    #[inline]
    pub(super) fn end(&self) -> Seq {
        self.first.plus(self.packets)
    }

    /// The PSNs of the request packet whose responses include `seq`.
    #[inline]
    pub(super) fn chunk(&self, seq: Seq) -> Range<Seq> {
        let size = 1u32.wrapping_shl(self.chunk_log2.into());
        let start = self.first.plus(seq.since(self.first) & size.wrapping_neg());
        start..start.plus(size).min(self.end())
    }
}
