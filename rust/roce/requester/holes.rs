// SPDX-License-Identifier: GPL-2.0

//! Deciding when a missing packet is lost, in constant space.
//!
//! A hole is *ripe* once a later packet has been known to have arrived for
//! longer than reordering explains. A cursor sweeps the ripe holes and repairs
//! each once. Repairs are checked in rounds: when something sent after a round
//! has arrived, or its answer is overdue, whatever it left open is swept again.

use crate::psn::Seq;
use crate::time::{backed_off, Instant};
use core::ops::Range;

/// Repairs that are on their way.
#[derive(Clone, Copy)]
struct Round {
    /// They all lie before this.
    end: Seq,
    /// The first new packet that was sent after them.
    follower: Seq,
    sent_at: Instant,
}

#[derive(Default)]
pub(super) struct Holes {
    /// The end of the newest packet known to have arrived.
    seen: Seq,
    /// Holes before this are ripe.
    ripe: Seq,
    /// What `ripe` becomes, and when.
    ripening: Option<(Seq, Instant)>,
    /// Holes before this have been repaired at least once.
    cursor: Seq,
    /// What is left of a second sweep.
    again: Range<Seq>,
    round: Option<Round>,
    /// Rounds in a row that were overdue.
    tries: u8,
    /// The oldest hole, when last looked at.
    floor: Seq,
    in_flight: u32,
}

impl Holes {
    #[inline]
    pub(super) fn seen(&self) -> Seq {
        self.seen
    }

    #[inline]
    pub(super) fn saw(&mut self, end: Seq) {
        self.seen = self.seen.max(end);
    }

    /// Whether there is any hole, given that nothing before `floor` is missing.
    #[inline]
    pub(super) fn any(&self, floor: Seq) -> bool {
        floor < self.seen
    }

    /// The repairs that may still be in the network.
    #[inline]
    pub(super) fn in_flight(&self, floor: Seq) -> u32 {
        if self.any(floor) {
            self.in_flight
        } else {
            0
        }
    }

    /// Lets time pass. `next` is the next new PSN, `reordering` how late a
    /// packet may be, and `patience` how long an answer may take.
    pub(super) fn tick(
        &mut self,
        floor: Seq,
        next: Seq,
        reordering: u64,
        patience: u64,
        now: Instant,
    ) {
        if floor > self.floor {
            self.floor = floor;
            self.tries = 0;
        }
        self.cursor = self.cursor.max(floor);
        self.ripe = self.ripe.max(floor);
        self.again.start = self.again.start.max(floor);

        if let Some((end, _)) = self
            .ripening
            .take_if(|&mut (end, at)| now >= at || end <= floor)
        {
            self.ripe = self.ripe.max(end);
        }
        if self.ripening.is_none() && self.ripe < self.seen {
            match reordering {
                0 => self.ripe = self.seen,
                _ => self.ripening = Some((self.seen, now.plus(reordering))),
            }
        }

        if let Some(round) = self.round {
            let overdue = now >= self.round_deadline(patience);
            if round.end <= floor || self.ripe > round.follower || overdue {
                self.tries = self
                    .tries
                    .saturating_add((overdue && round.end > floor).into());
                self.again = floor..round.end;
                self.round = None;
                self.in_flight = 0;
            }
        }
        if self.round.is_none() && self.cursor > floor {
            self.open_round(next, now);
        }
    }

    fn open_round(&mut self, follower: Seq, sent_at: Instant) {
        self.round = Some(Round {
            end: self.cursor,
            follower,
            sent_at,
        });
    }

    /// Restarts the wait for the repairs that are on their way.
    pub(super) fn postpone(&mut self, now: Instant) {
        if let Some(round) = &mut self.round {
            round.sent_at = now;
        }
    }

    fn round_deadline(&self, patience: u64) -> Instant {
        let wait = backed_off(patience, self.tries);
        self.round
            .map_or(Instant::NEVER, |round| round.sent_at.plus(wait))
    }

    pub(super) fn deadline(&self, floor: Seq, patience: u64) -> Instant {
        if !self.any(floor) {
            return Instant::NEVER;
        }
        let ripening = self.ripening.map_or(Instant::NEVER, |(_, at)| at);
        ripening.min(self.round_deadline(patience))
    }

    /// Where to look for the next hole to repair.
    pub(super) fn due(&self, floor: Seq) -> Option<Range<Seq>> {
        let range = match self.again.is_empty() {
            true => self.cursor..self.ripe,
            false => self.again.clone(),
        };
        Some(range).filter(|range| self.any(floor) && !range.is_empty())
    }

    /// Moves the sweep on to `end`.
    pub(super) fn pass(&mut self, end: Seq) {
        match self.again.is_empty() {
            true => self.cursor = self.cursor.max(end),
            false => self.again.start = end,
        }
    }

    /// Notes a repair, and returns whether it was the first of its hole.
    pub(super) fn repaired(&mut self, range: Range<Seq>, next: Seq, now: Instant) -> bool {
        let first = self.again.is_empty();
        self.pass(range.end);
        self.in_flight = self.in_flight.saturating_add(range.end.since(range.start));
        // Joining a round delays its check, unless nothing new has been sent since.
        if !first || self.round.is_none_or(|round| round.follower == next) {
            self.open_round(next, now);
        }
        first
    }
}
