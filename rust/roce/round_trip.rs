// SPDX-License-Identifier: GPL-2.0

//! Measuring the round trip.

use crate::psn::Seq;
use crate::time::{Instant, MILLISECOND};

/// The wait for an answer before anything has been measured.
const FIRST_PATIENCE: u64 = 50 * MILLISECOND;
/// The shortest round trip is forgotten after one or two of these, since routes change.
const EPOCH: u64 = 10_000 * MILLISECOND;

/// Times one packet per round trip.
#[derive(Default)]
pub(crate) struct RoundTrip {
    timed: Option<(Seq, Instant)>,
    /// A probe followed the timed packet, so its answer may be the probe's.
    doubtful: bool,
    was_doubtful: bool,
    smoothed: u64,
    deviation: u64,
    latest: u64,
    previous: u64,
    shortest: u64,
    shortest_this_epoch: u64,
    epoch_end: Instant,
}

impl RoundTrip {
    /// Notes that `seq` was sent for the first time.
    #[inline]
    pub(crate) fn sent(&mut self, seq: Seq, now: Instant) {
        if self.timed.is_none() {
            self.timed = Some((seq, now));
            self.doubtful = false;
        }
    }

    pub(crate) fn cancel(&mut self) {
        self.timed = None;
    }

    pub(crate) fn probed(&mut self) {
        self.doubtful = true;
    }

    /// Notes an answer to the packet before `end`; returns whether a round trip ended.
    #[inline]
    pub(crate) fn answered(&mut self, end: Seq, now: Instant) -> bool {
        let Some((_, sent)) = self.timed.take_if(|(seq, _)| *seq < end) else {
            return false;
        };
        // One doubtful sample is likely a loss; two are likely a slower path.
        let trusted = !self.doubtful || self.was_doubtful;
        self.was_doubtful = !trusted;
        // A caller may have read the clock before the packet was sent.
        let trusted = trusted && now > sent;
        if trusted {
            self.sample(now.since(sent), now);
        }
        trusted
    }

    fn sample(&mut self, sample: u64, now: Instant) {
        if self.smoothed == 0 {
            self.smoothed = sample;
            self.deviation = sample >> 1;
            self.latest = sample;
            self.shortest_this_epoch = sample;
        }
        // Samples are a whole round trip apart, so each weighs a quarter.
        let blend = |old: u64, new: u64| old.saturating_sub(old >> 2).saturating_add(new >> 2);
        self.deviation = blend(self.deviation, self.smoothed.abs_diff(sample));
        self.smoothed = blend(self.smoothed, sample);
        self.previous = core::mem::replace(&mut self.latest, sample);
        if now >= self.epoch_end {
            self.epoch_end = now.plus(EPOCH);
            self.shortest = core::mem::replace(&mut self.shortest_this_epoch, sample);
        }
        self.shortest = self.shortest.min(sample);
        self.shortest_this_epoch = self.shortest_this_epoch.min(sample);
    }

    pub(crate) fn smoothed(&self) -> u64 {
        self.smoothed
    }

    /// The round trip of the empty path.
    pub(crate) fn shortest(&self) -> u64 {
        self.shortest
    }

    /// The longest round trip that shows no more queue than `delay`.
    pub(crate) fn unqueued(&self, delay: u64) -> u64 {
        self.shortest.saturating_add(delay.max(self.shortest >> 2))
    }

    pub(crate) fn latest(&self) -> u64 {
        self.latest
    }

    /// The round trip now. A stalled CPU lengthens one sample; a queue, both.
    pub(crate) fn current(&self) -> u64 {
        self.latest.min(self.previous)
    }

    /// How long an answer may take before it is overdue.
    #[inline]
    pub(crate) fn patience(&self) -> u64 {
        match self.smoothed {
            0 => FIRST_PATIENCE,
            smoothed => {
                smoothed.saturating_add(self.deviation.saturating_mul(2).max(smoothed >> 2))
            }
        }
    }
}
