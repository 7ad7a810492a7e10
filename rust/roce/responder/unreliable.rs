// SPDX-License-Identifier: GPL-2.0

//! Receiving on UC and UD, where a bad packet costs a message and nothing more.

use super::message::{Message, Refusal};
use super::Responder;
use crate::burst::Receipt;
use crate::connection::Connection;
use crate::counter::DropReason;
use crate::host::{Host, Target};
use crate::psn::Seq;
use crate::ring::Storage;
use crate::wire::{Body, Packet};
use crate::work::Status;

/// The room that a datagram's receive keeps for the network header.
const NETWORK_HEADER: u32 = 40;
/// What the receives of queue pair 1 hold besides that.
const MANAGEMENT_DATAGRAM: u32 = 256;

impl<S: Storage> Responder<S> {
    pub(crate) fn datagram<H: Host>(
        &mut self,
        connection: &mut Connection,
        host: &mut H,
        packet: &Packet,
        payload: &H::Payload<'_>,
    ) -> Receipt {
        let source_qp = match packet.body {
            Body::Datagram {
                qkey, source_qp, ..
            } if qkey == connection.qkey() => source_qp,
            _ => return Receipt::Dropped(DropReason::Qkey),
        };
        // The MAD layer never replaces a receive that has failed.
        if connection.is_management() && packet.payload_len > MANAGEMENT_DATAGRAM {
            return Receipt::Dropped(DropReason::Length);
        }
        let length = packet.payload_len.saturating_add(NETWORK_HEADER);
        let placed = self
            .claim(host)
            .and_then(|capacity| match length <= capacity {
                true => host
                    .place(Target::Datagram, payload)
                    .map_err(Refusal::local),
                false => Err(Refusal::TooLong),
            });
        match placed {
            Ok(()) => {
                self.deliver(host, packet, length, source_qp);
                Receipt::Accepted
            }
            Err(refusal) => self.refuse_silently(connection, host, refusal),
        }
    }

    #[inline(never)]
    pub(crate) fn unreliable<H: Host>(
        &mut self,
        connection: &mut Connection,
        host: &mut H,
        packet: &Packet,
        payload: &H::Payload<'_>,
    ) -> Receipt {
        // The receive of an abandoned message stays claimed for the next.
        if packet.first || packet.psn != self.expected.psn() {
            self.message = Message::None;
        }
        if let Err(refusal) = self.place(connection, host, packet, payload) {
            return self.refuse_silently(connection, host, refusal);
        }
        self.expected = Seq::start(packet.psn.plus(packet.count));
        Receipt::Accepted
    }

    #[cold]
    fn refuse_silently<H: Host>(
        &mut self,
        connection: &mut Connection,
        host: &mut H,
        refusal: Refusal,
    ) -> Receipt {
        let receipt = match refusal {
            Refusal::Stalled => return Receipt::Stalled,
            Refusal::NoReceive => Receipt::Dropped(DropReason::NoReceive),
            Refusal::Invalid | Refusal::NoReplySlot => Receipt::Dropped(DropReason::Sequence),
            Refusal::Length => Receipt::Dropped(DropReason::Length),
            Refusal::Denied | Refusal::InvalidKey => Receipt::Dropped(DropReason::Access),
            Refusal::TooLong => {
                self.fail_receive(host, Status::LocalLength);
                Receipt::Accepted
            }
            Refusal::BadReceive(status) => {
                self.fail_receive(host, status);
                connection.fail();
                Receipt::Accepted
            }
        };
        self.message = Message::None;
        receipt
    }
}
