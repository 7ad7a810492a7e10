// SPDX-License-Identifier: GPL-2.0

//! When a queue pair runs.

use super::{Qp, Run};
use kernel::sync::Arc;
use roce::Instant;
use sync::{BhOff, Handler, Table, Timer};

/// Runs that a program's doorbell may do itself; it can be preempted between them.
const USER_RUNS: u32 = 64;
/// A kernel consumer may be holding a lock.
const KERNEL_RUNS: u32 = 4;

const FIRST_RETRY_NS: u64 = 50_000;
const LAST_RETRY_NS: u64 = 500_000_000;

/// Whether a run ended because its budget did.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub(crate) enum Progress {
    Done,
    More,
}

/// What the timer of a queue pair is set for.
#[derive(Default)]
pub(super) struct Alarm {
    set_for: Option<Instant>,
    /// Since when polling has found nothing to do.
    idle_since: Option<Instant>,
}

impl Alarm {
    #[inline]
    pub(super) fn note_progress(&mut self) {
        self.idle_since = None;
    }

    /// Makes sure of a run at `deadline`, and with `poll` of one soon, later the longer nothing happens.
    ///
    /// The timer only ever moves earlier. While traffic flows the deadline keeps
    /// receding, and one needless expiry is cheaper than following it.
    #[inline]
    pub(super) fn update(
        &mut self,
        timer: &Timer<Resume>,
        now: Instant,
        deadline: Option<Instant>,
        poll: bool,
    ) {
        let retry = poll.then(|| {
            let idle = now
                .as_nanos()
                .saturating_sub(self.idle_since.get_or_insert(now).as_nanos());
            let delay = (idle / 4).clamp(FIRST_RETRY_NS, LAST_RETRY_NS);
            Instant::from_nanos(now.as_nanos().saturating_add(delay))
        });
        self.set_for.take_if(|at| *at <= now);
        let Some(next) = deadline.into_iter().chain(retry).min() else {
            return;
        };
        // A deadline that has passed waits for something else, a page or the local queue.
        let next = next.max(Instant::from_nanos(
            now.as_nanos().saturating_add(FIRST_RETRY_NS / 5),
        ));
        if self.set_for.is_none_or(|at| next < at) {
            self.set_for = Some(next);
            timer.set(next.as_nanos());
        }
    }
}

/// Runs a queue pair from its timer or its work item.
///
/// It goes by number, so that it cannot reach one that is being destroyed.
pub(super) struct Resume {
    qps: Arc<Table<Qp>>,
    number: u32,
}

impl Resume {
    pub(super) fn new(qps: Arc<Table<Qp>>, number: u32) -> Self {
        Self { qps, number }
    }
}

impl Handler for Resume {
    fn run(&self) {
        if let Some(qp) = self.qps.get(self.number) {
            qp.run_up_to(1);
        }
    }
}

impl Qp {
    /// Starts on posted work, in the caller's context if that allows it.
    pub(crate) fn ring(&self) {
        self.run_up_to(if self.posting.is_some() {
            KERNEL_RUNS
        } else {
            USER_RUNS
        });
    }

    /// Makes a softirq run the queue pair. Works in any context.
    pub(crate) fn defer(&self) {
        self.resume.queue();
    }

    pub(super) fn defer_if(&self, progress: Progress) {
        if progress == Progress::More {
            self.defer();
        }
    }

    fn run_up_to(&self, runs: u32) {
        for _ in 0..runs {
            match BhOff::with(|bh| self.run(bh)) {
                Ok(Progress::Done) => return,
                Ok(Progress::More) => {}
                Err(_) => break,
            }
        }
        self.defer();
    }

    pub(super) fn run(&self, bh: &BhOff) -> Progress {
        let mut state = self.state.lock(bh);
        if let Some(peer) = state.link.local_peer {
            drop(state);
            return self.run_locally(peer, bh);
        }
        let (mut run, link) = Run::start(self, &mut state, bh);
        run.deliver_parked();
        run.transmit(link);
        run.finish()
    }
}
