// SPDX-License-Identifier: GPL-2.0

//! Receiving packets from the wire, to completion in the softirq that brings them.

use super::{
    payload::{Envelope, Payload},
    rxe_flush, Qp, Run,
};
use crate::{
    counters::{Counter, Tally},
    device::Device,
};
use kernel::sync::Arc;
use net::Datagram;
use roce::{
    icrc::Pseudo,
    wire::{self, Packet},
    DropReason,
};
use sync::BhOff;

const MULTICAST_QP: u32 = 0xff_ffff;

/// Hands a batch to the device that it is for.
pub(crate) fn receive(devices: &[Arc<Device>], datagram: &Datagram<'_>, bh: &BhOff) {
    let (headers, netdev) = (datagram.headers(), datagram.device());
    let on_netdev = || {
        devices
            .iter()
            .find(|device| device.netdev.index() == netdev.index())
    };
    let owner = |device: &'_ Arc<Device>| device.gids.accepting(headers.destination(), netdev);
    let found = match headers.is_multicast() {
        true => on_netdev().map(|device| (device, None)),
        false => devices
            .iter()
            .find_map(|device| Some((device, owner(device)?.vlan))),
    };
    let Some((device, vlan)) = found else {
        if let Some(device) = on_netdev().or(devices.first()) {
            device
                .counters
                .local(bh)
                .add(Counter::DropWrongDestination, datagram.count().into());
        }
        return;
    };

    let tally = device.counters.local(bh);
    tally.add(Counter::ReceivedPackets, datagram.count().into());
    tally.add(Counter::ReceivedBytes, datagram.length() as u64);
    tally.add(Counter::ReceivedBatches, 1);
    let Some(pseudo) = Pseudo::new(headers.as_bytes()) else {
        return tally.add(DropReason::Icrc, datagram.count().into());
    };
    let mut scratch = device.buffers.local(bh).incoming.lock(bh);
    let mut arrival = Arrival {
        device,
        datagram,
        tally,
        pseudo,
        vlan,
        scratch: &mut scratch[..],
        bh,
    };
    let mut index = 0;
    while index < datagram.count() {
        index = arrival.deliver_from(index);
    }
}

/// A batch on its way to the queue pairs.
struct Arrival<'a> {
    device: &'a Device,
    datagram: &'a Datagram<'a>,
    tally: &'a Tally,
    pseudo: Pseudo,
    vlan: Option<u16>,
    scratch: &'a mut [u8],
    bh: &'a BhOff,
}

/// Returns packet `index` of a batch and its payload, if it is whole and intact.
#[inline]
fn open<'a>(
    bytes: Option<&'a [u8]>,
    index: u16,
    pseudo: &mut Pseudo,
) -> Result<(Packet, &'a [u8]), DropReason> {
    let bytes = bytes.ok_or(DropReason::Truncated)?;
    let parsed = wire::parse(bytes)?;
    let mut intact = |index| {
        pseudo.set_segment(bytes.len(), index);
        pseudo.verify(bytes, net::crc32) || rxe_flush::is_intact(&parsed.0.body, bytes, pseudo)
    };
    // Receive offload also merges packets whose IPv4 IDs are all the same.
    (intact(index) || index != 0 && intact(0))
        .then_some(parsed)
        .ok_or(DropReason::Icrc)
}

impl Arrival<'_> {
    /// Delivers packet `first` and those that follow it to the same queue pair,
    /// under one hold of its lock. Returns the index of the next packet.
    fn deliver_from(&mut self, first: u16) -> u16 {
        let (datagram, headers) = (self.datagram, self.datagram.headers());
        let mut next = first.saturating_add(1);
        let bytes = datagram.get(first, self.scratch);
        let (packet, payload) = match open(bytes, first, &mut self.pseudo) {
            Ok(opened) => opened,
            Err(reason) => {
                self.tally.add(reason, 1);
                return next;
            }
        };
        let (vlan, bh) = (self.vlan, self.bh);
        let deliver =
            |run: &mut Run<'_>, index, packet: &Packet, payload: &[u8]| {
                let envelope =
                    run.host.qp.rules.is_datagram().then(|| {
                        Envelope::new(&headers.of_segment(index, packet.wire_len()), vlan)
                    });
                run.deliver(packet, &Payload::Bytes(payload, envelope.as_ref()));
            };

        let number = packet.dest_qp();
        if headers.is_multicast() {
            let members = self.device.groups.members(headers.destination(), bh);
            let members = members
                .filter(|_| number == MULTICAST_QP)
                .filter_map(|n| self.device.qps.get(n));
            let delivered = members
                .map(|qp| qp.receive(datagram, bh, |run| deliver(run, first, &packet, payload)));
            if delivered.last().is_none() {
                self.tally.add(Counter::DropNoQp, 1);
            }
            return next;
        }
        let Some(qp) = self.device.qps.get(number) else {
            self.tally.add(Counter::DropNoQp, 1);
            return next;
        };
        let mut state = qp.state.lock(bh);
        if !state.link.accepts(headers.source(), headers.destination()) {
            self.tally.add(Counter::DropWrongSource, 1);
            return next;
        }
        let (mut run, link) = Run::start(&qp, &mut state, bh);
        deliver(&mut run, first, &packet, payload);
        while next < datagram.count() {
            let bytes = datagram.get(next, self.scratch);
            match open(bytes, next, &mut self.pseudo) {
                Ok((packet, _)) if packet.dest_qp() != number => break,
                Ok((packet, payload)) => deliver(&mut run, next, &packet, payload),
                Err(reason) => self.tally.add(reason, 1),
            }
            next = next.saturating_add(1);
        }
        qp.answer(run, link, datagram);
        next
    }
}

impl Qp {
    fn receive(&self, datagram: &Datagram<'_>, bh: &BhOff, deliver: impl FnOnce(&mut Run<'_>)) {
        let mut state = self.state.lock(bh);
        let (mut run, link) = Run::start(self, &mut state, bh);
        deliver(&mut run);
        self.answer(run, link, datagram);
    }

    /// Sends what a batch calls for, before the lock lets a reply overtake its acknowledgement.
    #[inline]
    fn answer(&self, mut run: Run<'_>, link: &mut super::Link, datagram: &Datagram<'_>) {
        if datagram.headers().congestion_experienced() {
            run.transport.congestion_experienced(run.now);
        }
        match link.local_peer {
            Some(_) => self.defer(),
            None => run.transmit(link),
        }
        self.defer_if(run.finish());
    }
}
