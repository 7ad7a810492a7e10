// SPDX-License-Identifier: GPL-2.0

//! Taking in acknowledgements and responses.

use super::Requester;
use crate::burst::Receipt;
use crate::config::State;
use crate::connection::Connection;
use crate::counter::{Counter, DropReason};
use crate::host::{Fault, Host, Side, Target};
use crate::psn::{Psn, Seq};
use crate::ring::Storage;
use crate::time::Instant;
use crate::wire::{Body, Packet, Report, Syndrome};
use crate::work::{Operation, Status};
use crate::REORDER_WINDOW;

const UNEXPECTED: Receipt = Receipt::Dropped(DropReason::Unexpected);

impl<S: Storage> Requester<S> {
    pub(crate) fn receive<H: Host>(
        &mut self,
        connection: &mut Connection,
        host: &mut H,
        packet: &Packet,
        payload: &H::Payload<'_>,
        now: Instant,
    ) -> Receipt {
        if connection.state == State::ReadyToReceive {
            return Receipt::Dropped(DropReason::State);
        }
        let seq = self.marks.done.nearest(packet.psn);
        if let Body::Report(report) = &packet.body {
            return self.report(connection, host, seq, report, now);
        }
        if seq.plus(packet.count) > self.marks.next {
            return UNEXPECTED;
        }
        match packet.body {
            Body::Acknowledge(Syndrome::Ack, _) => {
                self.acknowledge(connection, host, seq.plus(1), now);
                Receipt::Accepted
            }
            Body::Acknowledge(syndrome, _) => self.nak(connection, host, seq, syndrome, now),
            _ => self.response(connection, host, seq, packet, payload, now),
        }
    }

    /// Notes that the responder has carried out, and answered, all before `end`.
    fn acknowledge<H: Host>(
        &mut self,
        connection: &mut Connection,
        host: &mut H,
        end: Seq,
        now: Instant,
    ) {
        if end > self.marks.done {
            self.arrived(end, now);
            self.response_holes.saw(end);
            self.executed(end, now);
            self.retire(connection, host);
        }
    }

    fn executed(&mut self, end: Seq, now: Instant) {
        if end > self.marks.executed {
            self.held.remove_range(self.marks.executed, end, |_| {});
            self.marks.executed = end;
            self.recovery.advanced(now);
        }
    }

    /// Feeds the news that the packet before `end` arrived to congestion control.
    #[inline(always)]
    fn arrived(&mut self, end: Seq, now: Instant) {
        let packets = end.since(self.delivered());
        if packets != 0 {
            self.recovery.heard(now);
            self.congestion.delivered(packets);
            if self.round_trip.answered(end, now) {
                self.congestion
                    .measured(&self.round_trip, self.in_flight(), now);
            }
        }
    }

    #[cold]
    fn nak<H: Host>(
        &mut self,
        connection: &mut Connection,
        host: &mut H,
        seq: Seq,
        syndrome: Syndrome,
        now: Instant,
    ) -> Receipt {
        let fatal = match syndrome {
            Syndrome::InvalidRequest => Some(Status::RemoteInvalidRequest),
            Syndrome::Access => Some(Status::RemoteAccess),
            Syndrome::Operation => Some(Status::RemoteOperation),
            _ => None,
        };
        // A READ can still fail after it has begun to be answered.
        let oldest = fatal.map_or(self.marks.executed, |_| self.marks.done);
        if seq < oldest {
            return UNEXPECTED;
        }
        self.acknowledge(connection, host, seq, now);
        // The packet that prompted it was no earlier than `seq`.
        self.round_trip.answered(seq.plus(1), now);
        match (fatal, syndrome) {
            _ if connection.state == State::Error => {}
            (Some(status), _) => self.fail(connection, host, seq, status),
            (_, Syndrome::NotReady(timer)) => self.not_ready(connection, host, timer, now),
            _ => self.out_of_sequence(host, now),
        }
        Receipt::Accepted
    }

    /// Takes in a selective acknowledgement from a responder that expects `expected`.
    #[inline(never)]
    fn report<H: Host>(
        &mut self,
        connection: &mut Connection,
        host: &mut H,
        expected: Seq,
        report: &Report,
        now: Instant,
    ) -> Receipt {
        if !connection.selective || expected > self.marks.next {
            return UNEXPECTED;
        }
        if report.duplicate != expected.psn() {
            let duplicate = expected.nearest(report.duplicate);
            self.recovery.duplicate(duplicate, &self.round_trip);
        }
        self.acknowledge(connection, host, expected, now);
        let executed = self.marks.executed;
        let plausible = executed..self.marks.cursor.min(executed.plus(REORDER_WINDOW));
        let mut end = executed;
        for (index, mut word) in report.indices.into_iter().zip(report.words) {
            while word != 0 {
                let bit = Psn::new((u32::from(index) << 6) | word.trailing_zeros());
                word &= word.wrapping_sub(1);
                let seq = expected.plus(bit.since(expected.psn()) % REORDER_WINDOW);
                if plausible.contains(&seq) {
                    self.held.insert(seq);
                    end = end.max(seq.plus(1));
                }
            }
        }
        if end > executed {
            self.arrived(end, now);
            self.request_holes.saw(end);
        }
        Receipt::Accepted
    }

    fn response<H: Host>(
        &mut self,
        connection: &mut Connection,
        host: &mut H,
        seq: Seq,
        packet: &Packet,
        payload: &H::Payload<'_>,
        now: Instant,
    ) -> Receipt {
        if seq < self.response_holes.seen().max(self.marks.done) && !connection.selective {
            // The whole rest of a READ is being repeated; asking again would only queue more.
            self.response_holes.postpone(now);
            self.recovery.busy(now);
        }
        if seq < self.marks.done {
            self.recovery.duplicate(seq, &self.round_trip);
            return UNEXPECTED;
        }
        let Some((_, slot)) = self.find(seq) else {
            return UNEXPECTED;
        };
        let mtu = connection.config.mtu;
        let (index, end) = (seq.since(slot.first), seq.plus(packet.count));
        let chunk_end = slot.chunk(seq).end;
        // Peers frame a repeated READ differently, so FIRST and LAST are not checked.
        let length = match (slot.request.operation, packet.body) {
            (Operation::Read(_), Body::ReadResponse(_)) if end <= chunk_end => {
                Some(mtu.portion(slot.request.length, index, packet.count))
            }
            (Operation::AtomicWrite(..) | Operation::Flush(..), Body::ReadResponse(_))
            | (Operation::Atomic(..), Body::AtomicResponse(..)) => Some(0),
            _ => None,
        };
        if length != Some(packet.payload_len) || end > chunk_end {
            let status = length.map_or(Status::BadResponse, |_| Status::LocalLength);
            self.acknowledge(connection, host, seq, now);
            if connection.state != State::Error {
                self.fail(connection, host, seq, status);
            }
            return Receipt::Accepted;
        }

        self.arrived(end, now);
        self.executed(chunk_end, now);
        if seq != self.marks.done {
            self.retire(connection, host);
        }
        if connection.state == State::Error {
            return Receipt::Accepted;
        }
        if seq != self.marks.done {
            self.response_holes.saw(end);
            return self.park(connection, host, seq, packet, payload);
        }

        let (position, offset) = (0, mtu.span(index));
        let placed = match packet.body {
            Body::AtomicResponse(_, value) => host.place_atomic_result(position, value),
            _ if packet.payload_len == 0 => Ok(()),
            _ => host.place(Target::Request { position, offset }, payload),
        };
        match placed {
            Ok(()) => {
                self.parked.remove_range(seq, end, |stale| {
                    host.discard_parked(Side::Requester, Some(stale.psn()));
                });
                self.marks.done = end;
                self.marks.cursor = self.marks.cursor.max(end);
                self.recovery.advanced(now);
                if end == chunk_end {
                    self.reads_outstanding = self.reads_outstanding.saturating_sub(1);
                    self.retire(connection, host);
                }
            }
            Err(Fault::NotResident) => return Receipt::Stalled,
            Err(fault) => self.fail(connection, host, seq, fault.local_status()),
        }
        Receipt::Accepted
    }

    #[inline(never)]
    fn park<H: Host>(
        &mut self,
        connection: &Connection,
        host: &mut H,
        seq: Seq,
        packet: &Packet,
        payload: &H::Payload<'_>,
    ) -> Receipt {
        let near = seq.since(self.marks.done) < REORDER_WINDOW;
        if !near || packet.count != 1 || connection.config.lossless {
            return Receipt::Dropped(DropReason::Sequence);
        }
        if self.parked.contains(seq) {
            self.recovery.duplicate(seq, &self.round_trip);
            return UNEXPECTED;
        }
        if !host.park(Side::Requester, packet, payload) {
            return Receipt::Dropped(DropReason::Sequence);
        }
        self.parked.insert(seq);
        host.count(Counter::AckDeferred, 1);
        host.count(Counter::Parked, 1);
        Receipt::Accepted
    }
}
