// SPDX-License-Identifier: GPL-2.0

//! A statistics counter that needs no atomic instruction.

use crate::BhOff;
use core::cell::UnsafeCell;

/// A counter that one CPU adds to and any may read. Keep it in a [`crate::PerCpu`].
///
/// Additions from two CPUs at once can be lost, and nothing worse.
#[derive(Default)]
pub struct LocalCounter(UnsafeCell<u64>);

// SAFETY: Every access is a volatile one of an aligned word, which the kernel's
// memory model treats as `READ_ONCE` or `WRITE_ONCE`.
unsafe impl Sync for LocalCounter {}

impl LocalCounter {
    /// Returns the count.
    #[inline]
    pub fn get(&self) -> u64 {
        // SAFETY: The word is valid, and see `Sync`.
        unsafe { self.0.get().read_volatile() }
    }

    /// Adds to the count.
    #[inline]
    pub fn add(&self, amount: u64, _: &BhOff) {
        // SAFETY: The word is valid, and see `Sync`.
        unsafe { self.0.get().write_volatile(self.get().wrapping_add(amount)) };
    }
}
