// SPDX-License-Identifier: GPL-2.0

//! Proof of the calling context.

use core::cell::Cell;
use kernel::{prelude::*, types::NotThreadSafe};
use rdma_bindings as bindings;

/// Proof that bottom halves are off on this CPU, outside any hard interrupt.
///
/// Transmitting needs it, and so does any lock that reception takes.
pub struct BhOff {
    /// A [`crate::BhRwLock`] is held for reading.
    pub(crate) reading: Cell<bool>,
    _this_cpu: NotThreadSafe,
}

impl BhOff {
    /// Runs `f` with bottom halves off.
    ///
    /// Fails with `EAGAIN` where turning them on again is illegal: in a hard
    /// interrupt or with interrupts off. Pending softirqs, packet reception
    /// among them, may run before this returns.
    #[inline]
    pub fn with<R>(f: impl FnOnce(&Self) -> R) -> Result<R> {
        // SAFETY: Both only read the state of this CPU.
        if unsafe { bindings::irqs_disabled() || bindings::in_hardirq() } {
            return Err(EAGAIN);
        }
        // SAFETY: Checked just above.
        Ok(unsafe { Self::with_unchecked(f) })
    }

    /// Like [`BhOff::with`], for callers that know their context.
    ///
    /// # Safety
    ///
    /// Interrupts must be on, and the caller outside any hard interrupt.
    #[inline]
    pub unsafe fn with_unchecked<R>(f: impl FnOnce(&Self) -> R) -> R {
        // SAFETY: Only reads the state of this CPU.
        let toggle = !unsafe { bindings::in_softirq() };
        if toggle {
            // SAFETY: Legal in the context that the caller guarantees.
            unsafe { bindings::local_bh_disable() };
        }
        let result = f(&Self::new());
        if toggle {
            // SAFETY: Pairs with the call above.
            unsafe { bindings::local_bh_enable() };
        }
        result
    }

    #[inline]
    fn new() -> Self {
        Self {
            reading: Cell::new(false),
            _this_cpu: NotThreadSafe,
        }
    }
}
