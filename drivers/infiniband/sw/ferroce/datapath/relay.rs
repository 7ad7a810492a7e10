// SPDX-License-Identifier: GPL-2.0

//! Passing the doorbells of a busy kernel consumer to a thread.
//!
//! A request that is sent at once may wake its receiver, or be answered, before
//! the next is posted; however deep the consumer's queue, each then pays for its
//! own packets and wake-ups. The thread sends all that were posted by the time
//! it runs. Only trying tells whether any will be, so it is tried now and then.

use super::schedule::Target;
use crate::{counters::Counter, device::Device};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};
use sync::{BhOff, Handler, Work};

/// Wake-ups in a row for a lone doorbell, after which doorbells bypass the thread.
const PATIENCE: u32 = 8;
/// How many do: few at first, and more each time.
const FIRST_BYPASS: u32 = 16;
const LONGEST_BYPASS: u32 = 2048;

/// A race on any of the counts only shifts a decision: each doorbell still leads to a run.
struct Courier {
    target: Target,
    gathered: Atomic<u32>,
    wasted_wakeups: Atomic<u32>,
    bypass_left: Atomic<u32>,
    next_bypass: Atomic<u32>,
}

impl Courier {
    fn judge(&self, doorbells: u32) {
        let mut wasted = self.wasted_wakeups.load(Relaxed).saturating_add(1);
        let mut bypass = self.next_bypass.load(Relaxed);
        if doorbells > 1 {
            wasted = 0;
            bypass = (bypass / 2).max(FIRST_BYPASS);
        } else if wasted >= PATIENCE {
            wasted = 0;
            self.bypass_left.store(bypass, Relaxed);
            bypass = bypass.saturating_mul(2).min(LONGEST_BYPASS);
        }
        self.wasted_wakeups.store(wasted, Relaxed);
        self.next_bypass.store(bypass, Relaxed);
    }
}

impl Handler for Courier {
    fn run(&self) {
        let Some(qp) = self.target.get() else {
            return;
        };
        let doorbells = self.gathered.xchg(0, Relaxed);
        self.judge(doorbells);
        let _ = BhOff::with(|bh| {
            let tally = qp.device.counters.local(bh);
            tally.add(Counter::RelayedDoorbells, doorbells.into());
        });
        qp.ring();
    }
}

#[pin_data]
pub(super) struct Relay {
    #[pin]
    work: Work<Courier>,
}

impl Relay {
    pub(super) fn new(device: &Device, number: u32) -> impl PinInit<Self> + use<'_> {
        let courier = Courier {
            target: Target::new(device, number),
            gathered: Atomic::new(0),
            wasted_wakeups: Atomic::new(0),
            bypass_left: Atomic::new(FIRST_BYPASS),
            next_bypass: Atomic::new(FIRST_BYPASS),
        };
        pin_init!(Self { work <- Work::on(device.workers.clone(), courier) })
    }

    /// Returns whether the thread will run the queue pair. Works in any context.
    #[inline]
    pub(super) fn takes_doorbell(&self) -> bool {
        let courier = self.work.handler();
        if let Some(left) = courier.bypass_left.load(Relaxed).checked_sub(1) {
            courier.bypass_left.store(left, Relaxed);
            return false;
        }
        courier.gathered.add(1, Relaxed);
        self.work.queue();
        true
    }
}
