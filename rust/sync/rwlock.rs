// SPDX-License-Identifier: GPL-2.0

//! A reader-writer spinlock for data that packet reception reads.

use crate::BhOff;
use core::cell::UnsafeCell;
use kernel::{prelude::*, types::Opaque};
use rdma_bindings as bindings;

/// A reader-writer spinlock that can only be taken with bottom halves off.
///
/// In that context a waiting writer does not hold readers back, so readers
/// may nest in any order. A writer must hold no other lock of this type.
#[pin_data]
pub struct BhRwLock<T> {
    #[pin]
    lock: Opaque<bindings::rwlock_t>,
    value: UnsafeCell<T>,
}

// SAFETY: An unlocked lock is tied to no thread.
unsafe impl<T: Send> Send for BhRwLock<T> {}
// SAFETY: Threads get either shared references together or an exclusive one alone.
unsafe impl<T: Send + Sync> Sync for BhRwLock<T> {}

impl<T> BhRwLock<T> {
    /// Creates an initialiser.
    pub fn new(value: T) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes.
            lock <- Opaque::ffi_init(|slot| unsafe { bindings::rwlock_init(slot) }),
            value: UnsafeCell::new(value),
        })
    }

    /// Runs `f` with shared access.
    #[inline]
    pub fn read<R>(&self, _: &BhOff, f: impl FnOnce(&T) -> R) -> R {
        // SAFETY: The lock is initialised.
        unsafe { bindings::read_lock(self.lock.get()) };
        // SAFETY: The read lock excludes writers.
        let result = f(unsafe { &*self.value.get() });
        // SAFETY: Taken above.
        unsafe { bindings::read_unlock(self.lock.get()) };
        result
    }

    /// Waits for all readers, then runs `f` with exclusive access.
    #[inline]
    pub fn write<R>(&self, _: &BhOff, f: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: The lock is initialised.
        unsafe { bindings::write_lock(self.lock.get()) };
        // SAFETY: The write lock excludes everyone else.
        let result = f(unsafe { &mut *self.value.get() });
        // SAFETY: Taken above.
        unsafe { bindings::write_unlock(self.lock.get()) };
        result
    }
}
