// SPDX-License-Identifier: GPL-2.0

//! The transport's packets and states, in the terms of tracepoints and verbs.

use rdma::{QpState, TracedPackets};
use roce::{
    wire::{Body, Packet, Syndrome},
    State,
};

#[inline]
pub(super) fn packets(packet: &Packet) -> TracedPackets {
    TracedPackets {
        kind: match packet.body {
            Body::Send(_) => c"send",
            Body::Datagram { .. } => c"datagram",
            Body::Write(..) => c"write",
            Body::Read(..) => c"read",
            Body::Atomic(..) => c"atomic",
            Body::AtomicWrite(..) => c"atomic_write",
            Body::Flush(..) => c"flush",
            Body::ReadResponse(_) => c"read_response",
            Body::AtomicResponse(..) => c"atomic_response",
            Body::Acknowledge(Syndrome::Ack, _) => c"ack",
            Body::Acknowledge(Syndrome::NotReady(_), _) => c"nak_rnr",
            Body::Acknowledge(Syndrome::Sequence, _) => c"nak_sequence",
            Body::Acknowledge(Syndrome::InvalidRequest, _) => c"nak_invalid",
            Body::Acknowledge(Syndrome::Access, _) => c"nak_access",
            Body::Acknowledge(Syndrome::Operation, _) => c"nak_operation",
            Body::Report(_) => c"selective_ack",
            Body::Congestion => c"cnp",
        },
        psn: packet.psn().get(),
        count: packet.count(),
        bytes: packet.payload_len(),
    }
}

#[inline]
pub(crate) fn verbs_state(state: State) -> QpState {
    match state {
        State::Reset => QpState::Reset,
        State::Init => QpState::Init,
        State::ReadyToReceive => QpState::ReadyToReceive,
        State::ReadyToSend => QpState::ReadyToSend,
        State::SendQueueDrain => QpState::SendQueueDrain,
        State::SendQueueError => QpState::SendQueueError,
        State::Error => QpState::Error,
    }
}
