// SPDX-License-Identifier: GPL-2.0

//! How many packets may be in flight.
//!
//! A loss alone says little, since a cable loses packets at any rate. It counts
//! as congestion only as far as the round trip shows a queue, or when losses
//! are too many to be chance. The window covers READ responses as well.

use crate::round_trip::RoundTrip;
use crate::time::{Instant, MILLISECOND};
use crate::REORDER_WINDOW;

const INITIAL: u32 = 128;
const MINIMUM: u32 = 4;
/// The packets that a flow may keep queued. Being equal for all, it makes flows converge.
const BACKLOG: u32 = 32;
/// Delay up to this much is scheduling noise.
const NOISE: u64 = MILLISECOND;
/// A queue this long is congestion even if it drops nothing.
const LONG_QUEUE: u64 = 20 * MILLISECOND;
/// The loss rate is judged over at least this many packets.
const LOSS_SAMPLE: u32 = 128;
/// Packets added per round trip while there is a queue.
const ADDITIVE_STEP: u32 = 2;

pub(crate) struct Congestion {
    window: u32,
    /// Deliveries not yet turned into growth.
    credit: u32,
    /// Deliveries that each add a packet to the window.
    growth_cost: u32,
    /// Round trips for which the window still counts as in use.
    in_use: u8,
    /// Congestion has been met, so growth is no longer by doubling.
    cautious: bool,
    /// A reduction has not taken effect until then.
    settled_at: Instant,
    delivered: u32,
    lost: u32,
}

impl Congestion {
    pub(crate) fn new() -> Self {
        Self {
            window: INITIAL,
            credit: 0,
            growth_cost: 1,
            in_use: 0,
            cautious: false,
            settled_at: Instant::default(),
            delivered: 0,
            lost: 0,
        }
    }

    #[inline]
    pub(crate) fn window(&self) -> u32 {
        self.window
    }

    /// Notes that the window held a packet back; only then may it grow.
    #[inline]
    pub(crate) fn filled(&mut self) {
        self.in_use = 2;
    }

    #[inline]
    pub(crate) fn delivered(&mut self, packets: u32) {
        self.delivered = self.delivered.saturating_add(packets);
        if self.in_use == 0 {
            return;
        }
        self.credit = self.credit.saturating_add(packets);
        if self.credit >= self.growth_cost {
            let growth = self.credit.checked_div(self.growth_cost).unwrap_or(0);
            self.credit = self.credit.checked_rem(self.growth_cost).unwrap_or(0);
            self.window = self.window.saturating_add(growth).min(REORDER_WINDOW);
        }
    }

    /// The window that would leave `delay`, and our backlog, in the queue.
    fn fitting(&self, round_trip: &RoundTrip, delay: u64) -> u32 {
        let shortest = round_trip.shortest();
        let allowed = shortest.saturating_add(delay.max(shortest >> 2));
        let scaled = u64::from(self.window).saturating_mul(allowed);
        let scaled = scaled.checked_div(round_trip.current());
        let scaled = scaled.and_then(|scaled| u32::try_from(scaled).ok());
        scaled.unwrap_or(u32::MAX).saturating_add(BACKLOG)
    }

    fn additive_cost(&self) -> u32 {
        self.window.div_ceil(ADDITIVE_STEP)
    }

    /// Takes in a new round-trip sample.
    pub(crate) fn measured(&mut self, round_trip: &RoundTrip, now: Instant) {
        self.in_use = self.in_use.saturating_sub(1);
        if self.delivered >= LOSS_SAMPLE {
            self.judge_losses(round_trip, now);
        }
        if self.in_use == 0 && round_trip.current() < LONG_QUEUE {
            return;
        }
        let fitting = self.fitting(round_trip, LONG_QUEUE);
        self.reduce(fitting.max(self.window >> 1), round_trip, now);
        if self.cautious {
            let room = self.fitting(round_trip, 0) > self.window.saturating_add(BACKLOG);
            self.growth_cost = match room && now >= self.settled_at {
                true => self.additive_cost().min(4),
                false => self.additive_cost(),
            };
        }
    }

    /// More than one loss in eight is a queue too short to show as delay.
    fn judge_losses(&mut self, round_trip: &RoundTrip, now: Instant) {
        if self.lost > self.delivered >> 3 {
            self.reduce(self.window >> 1, round_trip, now);
        }
        self.delivered = 0;
        self.lost = 0;
    }

    /// Notes lost packets, which are sent again one by one.
    pub(crate) fn lost(&mut self, packets: u32, round_trip: &RoundTrip, now: Instant) {
        self.lost = self.lost.saturating_add(packets);
        let fitting = self.fitting(round_trip, NOISE);
        self.reduce(fitting.max(self.window >> 1), round_trip, now);
    }

    /// Notes a loss that wastes all that was sent after it, so any queue is a cost.
    pub(crate) fn went_back(&mut self, in_flight: u32, round_trip: &RoundTrip, now: Instant) {
        self.lost = self.lost.saturating_add(1);
        self.window = self.window.min(in_flight.max(INITIAL));
        let fitting = self.fitting(round_trip, 0).saturating_sub(BACKLOG >> 1);
        self.reduce(
            fitting.min((self.window >> 1).max(INITIAL)),
            round_trip,
            now,
        );
        self.cautious = true;
        self.growth_cost = self.additive_cost();
    }

    /// Notes an explicit congestion signal.
    pub(crate) fn notified(&mut self, in_flight: u32, round_trip: &RoundTrip, now: Instant) {
        let used = match self.in_use {
            0 => self.window.min(in_flight.max(INITIAL)),
            _ => self.window,
        };
        self.reduce(used.saturating_sub(used >> 2), round_trip, now);
    }

    /// Starts afresh after a silence.
    pub(crate) fn timed_out(&mut self) {
        self.window = (self.window >> 1).clamp(MINIMUM, BACKLOG);
    }

    fn reduce(&mut self, window: u32, round_trip: &RoundTrip, now: Instant) {
        if window >= self.window || now < self.settled_at {
            return;
        }
        self.window = window.max(MINIMUM);
        self.cautious = true;
        self.credit = 0;
        self.growth_cost = self.additive_cost();
        self.settled_at = now.plus(round_trip.current().saturating_mul(2));
    }
}
