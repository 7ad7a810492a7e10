// SPDX-License-Identifier: GPL-2.0

//! Receiving requests on RC: each exactly once, and in order.

use super::message::{Message, Refusal};
use super::replies::Answer;
use super::Responder;
use crate::burst::Receipt;
use crate::connection::Connection;
use crate::counter::{Counter, DropReason};
use crate::host::{Access, Event, Host};
use crate::psn::Seq;
use crate::ring::Storage;
use crate::time::Instant;
use crate::wire::{Body, Packet, Syndrome};
use crate::work::{Attachment, RemoteAddress, Status};
use crate::MAX_MESSAGE;

impl<S: Storage> Responder<S> {
    #[inline]
    pub(crate) fn reliable<H: Host>(
        &mut self,
        connection: &mut Connection,
        host: &mut H,
        packet: &Packet,
        payload: &H::Payload<'_>,
        now: Instant,
    ) -> Receipt {
        let seq = self.expected;
        if packet.psn != seq.psn() {
            return match seq.nearest(packet.psn) {
                old if old < seq => self.duplicate(connection, host, old, packet),
                early => self.early(connection, host, early, packet, payload, now),
            };
        }
        let data = matches!(packet.body, Body::Send(_) | Body::Write(..));
        let taken = match data {
            true => self
                .place(connection, host, packet, payload)
                .map(|()| packet.count),
            false => self.answer(connection, host, packet),
        };
        match taken {
            Ok(psns) => self.expected = seq.plus(psns),
            Err(refusal) => return self.refuse(connection, host, packet, refusal),
        }
        let resumed = self.reorder.advance(host, seq..self.expected, now);
        self.owed.nak = None;
        if data {
            self.ack_end = self.expected;
            // A requester may ignore further NAKs until it has seen progress.
            self.owed.ack |= packet.wants_ack() || resumed;
        } else {
            // The response acknowledges all before it.
            if self.owed.ack {
                self.owed.implied = Some(seq);
            }
            self.owed.ack = connection.selective && self.reorder.has_news();
        }
        Receipt::Accepted
    }

    /// Carries out a request that has a response, and returns the PSNs it takes.
    fn answer<H: Host>(
        &mut self,
        connection: &Connection,
        host: &mut H,
        packet: &Packet,
    ) -> Result<u32, Refusal> {
        let config = &connection.config;
        let aligned = |at: RemoteAddress| at.address & 7 == 0;
        let valid = match packet.body {
            Body::Read(_, length) => config.remote_read && length <= MAX_MESSAGE,
            Body::Atomic(at, _) => config.remote_atomic && aligned(at),
            Body::AtomicWrite(at, _) => config.remote_write && aligned(at),
            _ => true,
        };
        let agreed = config.max_peer_reads != 0 || matches!(packet.body, Body::Flush(..));
        if !valid || !agreed || self.message != Message::None {
            return Err(Refusal::Invalid);
        }
        self.replies.check_room()?;
        let answer = match packet.body {
            Body::Read(_, 0) => Ok(Answer::Empty),
            Body::Read(at, length) => host
                .check(at, length, Access::Read)
                .map(|()| Answer::Read(at, length)),
            Body::Atomic(at, operation) => host.atomic(at, operation).map(Answer::Atomic),
            Body::AtomicWrite(at, data) => host.atomic_write(at, data).map(|()| Answer::Empty),
            Body::Flush(at, length, flush) => host.flush(at, length, flush).map(|()| Answer::Empty),
            _ => return Err(Refusal::Invalid),
        };
        let answer = answer.map_err(Refusal::remote)?;
        let psns = responses(connection, packet);
        self.messages = self.messages.wrapping_add(1);
        self.replies
            .push(self.expected, psns, answer, self.messages);
        Ok(psns)
    }

    #[cold]
    fn duplicate<H: Host>(
        &mut self,
        connection: &Connection,
        host: &mut H,
        seq: Seq,
        packet: &Packet,
    ) -> Receipt {
        host.count(Counter::DuplicateRequest, packet.count);
        self.reorder.duplicate(seq);
        if let Body::Send(_) | Body::Write(..) = packet.body {
            self.owed.ack |= packet.wants_ack() || !connection.selective;
            self.owed.duplicate.get_or_insert(seq.psn());
            if seq.plus(packet.count) > self.expected {
                self.reject(host, Syndrome::Sequence);
            }
        } else {
            let end = seq.plus(responses(connection, packet));
            self.replies.repeat(seq..end, connection.selective);
        }
        Receipt::Accepted
    }

    #[cold]
    fn refuse<H: Host>(
        &mut self,
        connection: &mut Connection,
        host: &mut H,
        packet: &Packet,
        refusal: Refusal,
    ) -> Receipt {
        let (syndrome, status) = match refusal {
            Refusal::Stalled => return Receipt::Stalled,
            Refusal::NoReceive => {
                self.reject(host, Syndrome::NotReady(connection.config.min_rnr_timer));
                return Receipt::Accepted;
            }
            // The NAK follows the replies, so there is room when the request returns.
            Refusal::NoReplySlot => {
                self.reject(host, Syndrome::Sequence);
                return Receipt::Dropped(DropReason::Overrun);
            }
            Refusal::Invalid | Refusal::Length => {
                (Syndrome::InvalidRequest, Status::RemoteInvalidRequest)
            }
            Refusal::TooLong => (Syndrome::InvalidRequest, Status::LocalLength),
            Refusal::Denied => (Syndrome::Access, Status::LocalAccess),
            Refusal::InvalidKey => (Syndrome::Access, Status::RemoteInvalidRequest),
            Refusal::BadReceive(status) => (Syndrome::Operation, status),
        };
        let has_receive = refusal != Refusal::Denied || packet.attachment() != Attachment::None;
        if !(has_receive && self.fail_receive(host, status)) {
            host.event(match syndrome {
                Syndrome::Access => Event::AccessViolation,
                _ => Event::InvalidRequest,
            });
        }
        self.reject(host, syndrome);
        connection.fail();
        Receipt::Accepted
    }
}

/// The response packets that a request asks for.
#[inline]
fn responses(connection: &Connection, packet: &Packet) -> u32 {
    match packet.body {
        Body::Read(_, length) => connection.config.mtu.packets(length),
        _ => 1,
    }
}
