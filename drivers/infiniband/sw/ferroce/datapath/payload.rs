// SPDX-License-Identifier: GPL-2.0

//! The payload of received packets.

use crate::memory::{Accessor, Buffers, Need};
use core::cell::Cell;
use net::Headers;
use rdma::{DatagramOrigin, Span};
use roce::Fault;

/// The network header that starts the receive buffer of a datagram.
#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    /// An IPv4 header takes the last 20 bytes.
    pub(super) header: [u8; 40],
    pub(super) origin: DatagramOrigin,
}

impl Envelope {
    pub(super) fn new(headers: &Headers, vlan: Option<u16>) -> Self {
        let mut header = [0; 40];
        for (to, from) in header
            .iter_mut()
            .rev()
            .zip(headers.ip_header().iter().rev())
        {
            *to = *from;
        }
        Self {
            header,
            origin: DatagramOrigin {
                ipv4: headers.is_ipv4(),
                vlan,
            },
        }
    }
}

/// Part of a message that is still in its sender's memory.
pub(crate) struct Outgoing<'a> {
    pub(super) memory: &'a Accessor<'a>,
    pub(super) buffers: Buffers<'a>,
    pub(super) need: Need,
    pub(super) offset: usize,
    pub(super) length: usize,
    /// Why the receiver could not read it.
    pub(super) failed: Cell<Option<Fault>>,
}

impl Outgoing<'_> {
    /// Fills `to` from `offset` bytes in; with `publish`, its last byte last.
    #[inline]
    pub(super) fn copy_to(&self, to: Span<'_>, offset: usize, publish: bool) -> Result<(), Fault> {
        let range = (self.offset.saturating_add(offset), to.len());
        self.memory
            .visit(self.buffers, range, self.need, |done, from| {
                let last = done.saturating_add(from.len()) == to.len();
                copy(to.slice(done, from.len()), Some(from), publish && last)
            })
    }
}

#[inline]
fn copy(to: Option<Span<'_>>, from: Option<Span<'_>>, publish: bool) -> Result<(), Fault> {
    let (to, from) = to.zip(from).ok_or(Fault::Length)?;
    if publish {
        to.publish_from(from)
    } else {
        to.copy_from(from)
    }
    .ok_or(Fault::Denied)
}

#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    /// From the wire; datagrams have an envelope.
    Bytes(&'a [u8], Option<&'a Envelope>),
    /// From a queue pair of the same device.
    Local(&'a Outgoing<'a>),
}

impl Payload<'_> {
    /// Copies the payload to `offset` bytes into a message.
    #[inline]
    pub(super) fn place(
        &self,
        memory: &Accessor<'_>,
        (buffers, offset): (Buffers<'_>, usize),
        need: Need,
    ) -> Result<(), Fault> {
        let length = self.length();
        memory.visit(buffers, (offset, length), need, |done, to| {
            // Programs poll the end of what is written to them.
            let publish = need.is_remote() && done.saturating_add(to.len()) == length;
            match self {
                Self::Bytes(bytes, _) => {
                    copy(Some(to), Span::from(*bytes).slice(done, to.len()), publish)
                }
                // A fault there is the sender's; the receiver just takes nothing.
                Self::Local(source) => source.copy_to(to, done, publish).map_err(|fault| {
                    source.failed.set(Some(fault));
                    Fault::NotResident
                }),
            }
        })
    }

    #[inline]
    pub(super) fn length(&self) -> usize {
        match self {
            Self::Bytes(bytes, _) => bytes.len(),
            Self::Local(source) => source.length,
        }
    }
}
