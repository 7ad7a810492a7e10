// SPDX-License-Identifier: GPL-2.0

//! What the timer of a queue pair is set for.
//!
//! The timer only ever moves earlier. While traffic flows the deadline keeps
//! receding, and one needless expiry is cheaper than following it.

use super::schedule::Wake;
use roce::Instant;
use sync::Timer;

const FIRST_RETRY_NS: u64 = 50_000;
const LAST_RETRY_NS: u64 = 500_000_000;
/// Distant times are rounded up to this, so that many queue pairs share an interrupt.
const GRID_NS: u64 = 1 << 21;
const DISTANT_NS: u64 = 4 * GRID_NS;

#[derive(Default)]
pub(super) struct Alarm {
    set_for: Option<Instant>,
    /// Since when polling has found nothing to do.
    idle_since: Option<Instant>,
    /// The last run ended waiting for something.
    waiting: bool,
    /// The next expiry must cause a run, whatever runs come before it.
    demanded: bool,
}

impl Alarm {
    #[inline]
    pub(super) fn note_progress(&mut self) {
        self.idle_since = None;
    }

    /// Makes sure of a run at `deadline`, unless a later call has none.
    #[inline]
    pub(super) fn follow(&mut self, timer: &Timer<Wake>, now: Instant, deadline: Option<Instant>) {
        self.waiting = deadline.is_some();
        if let Some(deadline) = deadline {
            self.set(timer, now, deadline);
        }
    }

    /// Makes sure of a run by `deadline`.
    #[inline]
    pub(super) fn demand(&mut self, timer: &Timer<Wake>, now: Instant, deadline: Instant) {
        self.demanded = true;
        self.set(timer, now, deadline);
    }

    /// Makes sure of a run soon; later, the longer nothing happens.
    pub(super) fn poll(&mut self, timer: &Timer<Wake>, now: Instant) {
        let since = self.idle_since.get_or_insert(now).as_nanos();
        let delay = (now.as_nanos().saturating_sub(since) / 4).clamp(FIRST_RETRY_NS, LAST_RETRY_NS);
        let retry = Instant::from_nanos(now.as_nanos().saturating_add(delay));
        self.demand(timer, now, retry);
    }

    /// Notes that the timer has expired; returns whether that calls for a run.
    pub(super) fn expire(&mut self) -> bool {
        self.set_for = None;
        core::mem::take(&mut self.demanded) || self.waiting
    }

    #[inline]
    fn set(&mut self, timer: &Timer<Wake>, now: Instant, deadline: Instant) {
        let deadline = deadline.as_nanos();
        let next = Instant::from_nanos(match deadline.saturating_sub(now.as_nanos()) {
            DISTANT_NS.. => deadline | (GRID_NS - 1),
            // A deadline that has passed waits for something else, a page or the local queue.
            _ => deadline.max(now.as_nanos().saturating_add(FIRST_RETRY_NS / 5)),
        });
        if self.set_for.is_none_or(|at| at <= now || next < at) {
            self.set_for = Some(next);
            timer.set(next.as_nanos());
        }
    }
}
