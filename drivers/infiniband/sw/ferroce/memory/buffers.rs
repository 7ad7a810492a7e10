// SPDX-License-Identifier: GPL-2.0

//! The buffers of one message, wherever they are listed.

use crate::queues::SendEntry;
use rdma::{Buffer, Consumer, HeldReceive, Segment, Span};

#[derive(Clone, Copy)]
pub(crate) enum Buffers<'a> {
    /// A snapshot of a program's list.
    Segments(&'a [Segment]),
    /// Data within a program's request.
    Inline(Span<'a>),
    /// Those of a kernel consumer's send request at this position.
    Queued(&'a Consumer<SendEntry>, u32),
    /// Those of a kernel consumer's receive.
    Held(&'a HeldReceive),
    /// A range that a peer named.
    Remote(Segment),
}

impl<'a> Buffers<'a> {
    pub(crate) fn remote(at: roce::RemoteAddress, length: u32) -> Self {
        Self::Remote(Segment {
            address: at.address,
            length,
            key: at.key,
        })
    }

    #[inline(always)]
    fn get(self, index: usize) -> Option<Buffer<'a>> {
        match self {
            Self::Segments(segments) => segments.get(index).copied().map(Buffer::Keyed),
            Self::Inline(span) => (index == 0).then_some(Buffer::Direct(span)),
            Self::Queued(queue, position) => queue.buffer(position, index),
            Self::Held(receive) => receive.buffer(index),
            Self::Remote(segment) => (index == 0).then_some(Buffer::Keyed(segment)),
        }
    }

    #[inline]
    pub(crate) fn iter(self) -> impl Iterator<Item = Buffer<'a>> {
        (0..usize::MAX).map_while(move |index| self.get(index))
    }

    pub(crate) fn length(self) -> u64 {
        self.iter()
            .fold(0, |sum, buffer| sum.saturating_add(buffer.length().into()))
    }
}
