// SPDX-License-Identifier: GPL-2.0

//! Gathering the doorbells of a program that posts faster than packets can leave.
//!
//! One trip through the network stack then carries many requests, and one
//! acknowledgement answers them. Times are judged against what a doorbell costs
//! on this machine, and a program that waits for anything is never held.

use roce::{Instant, Mtu, Psn};

/// Hurried doorbells in a row, with nothing awaited between, that start the gathering.
const STREAK: u32 = 16;
const MOST_DOORBELLS: u32 = 32;
const MOST_BYTES: u32 = 256 << 10;
/// A held request leaves after the time of this many doorbells at the latest.
const HOLD_COSTS: u64 = 16;
const LONGEST_HOLD_NS: u64 = 2_000_000;
/// Doorbells that pass freely once a program has stopped with requests held. It may
/// only have been preempted, so they are few at first, and more each time.
const FIRST_COOLDOWN: u32 = 16;
const LONGEST_COOLDOWN: u32 = 1024;

/// What is known when a program rings.
pub(super) struct Doorbell {
    pub(super) now: Instant,
    /// When the last doorbell that was not held returned.
    pub(super) returned: Instant,
    pub(super) send_psn: Psn,
    pub(super) receive_psn: Psn,
    pub(super) mtu: Mtu,
}

#[derive(Default)]
pub(super) struct Cork {
    last_ring: Instant,
    /// How long a doorbell takes that sends only its own requests.
    cost_ns: u64,
    streak: u32,
    cooldown: u32,
    /// The last cooldown, less one for each doorbell that was held since.
    penalty: u32,
    held: u32,
    /// The doorbells that the last one to pass stood for, and the PSN before them.
    released: (u32, Psn),
    receive_psn: Psn,
}

fn between(earlier: Instant, later: Instant) -> u64 {
    later.as_nanos().saturating_sub(earlier.as_nanos())
}

impl Cork {
    /// Returns until when the doorbell may wait, if it should.
    ///
    /// `is_waiting` says whether the program has been waiting for its own
    /// requests, or is about to.
    #[inline]
    pub(super) fn hold(
        &mut self,
        doorbell: &Doorbell,
        is_waiting: impl FnOnce() -> bool,
    ) -> Option<Instant> {
        let hurried = self.is_hurried(doorbell);
        let answering =
            core::mem::replace(&mut self.receive_psn, doorbell.receive_psn) != doorbell.receive_psn;
        self.cooldown = self.cooldown.saturating_sub(1);
        let streams = hurried && !answering && self.cooldown == 0 && !is_waiting();
        if streams {
            self.streak = self.streak.saturating_add(1);
        } else if !hurried || self.held == 0 {
            self.streak = 0;
        }

        let rings = self.held.saturating_add(1);
        if streams && self.streak > STREAK && self.has_room(rings, doorbell) {
            self.held = rings;
            self.penalty = self.penalty.saturating_sub(1);
            let hold = self.cost_ns.saturating_mul(HOLD_COSTS).min(LONGEST_HOLD_NS);
            return Some(Instant::from_nanos(
                doorbell.now.as_nanos().saturating_add(hold),
            ));
        }
        self.held = 0;
        self.released = (rings, doorbell.send_psn);
        None
    }

    /// Notes a run that no doorbell started, which sends what was held.
    #[inline]
    pub(super) fn release(&mut self, now: Instant) {
        if core::mem::take(&mut self.held) != 0 && between(self.last_ring, now) > self.cost_ns {
            self.penalty = self
                .penalty
                .saturating_mul(8)
                .clamp(FIRST_COOLDOWN, LONGEST_COOLDOWN);
            self.cooldown = self.penalty;
        }
    }

    #[inline]
    fn is_hurried(&mut self, doorbell: &Doorbell) -> bool {
        let last_ring = core::mem::replace(&mut self.last_ring, doorbell.now);
        if let (cost @ 1.., 1) = (between(last_ring, doorbell.returned), self.released.0) {
            self.cost_ns = (self.cost_ns / 2).saturating_add(cost.min(LONGEST_HOLD_NS) / 2);
        }
        between(last_ring.max(doorbell.returned), doorbell.now) < self.cost_ns
    }

    /// Takes the coming requests to be as long as the last ones.
    fn has_room(&self, rings: u32, doorbell: &Doorbell) -> bool {
        let (earlier_rings, first_psn) = self.released;
        let packets = doorbell.send_psn.since(first_psn);
        let earlier_bytes = packets.saturating_mul(doorbell.mtu.bytes());
        rings < MOST_DOORBELLS
            && earlier_bytes.saturating_mul(rings) < MOST_BYTES.saturating_mul(earlier_rings)
    }
}
