// SPDX-License-Identifier: GPL-2.0

//! A spinlock for data that packet reception also uses.

use crate::{BhOff, LockClass};
use core::{
    cell::UnsafeCell,
    ops::{Deref, DerefMut},
    ptr,
};
use kernel::{
    prelude::*,
    types::{NotThreadSafe, Opaque},
};
use pin_init::Wrapper;
use rdma_bindings as bindings;

/// Creates a [`BhLock`] initialiser with a lock class of its own.
#[macro_export]
macro_rules! new_bh_lock {
    ($value:expr) => {
        $crate::BhLock::new($value, $crate::lock_class!())
    };
}

/// A spinlock that can only be taken with bottom halves off.
///
/// Unlike the kernel crate's locks, two of one class can be held together.
#[pin_data]
pub struct BhLock<T> {
    #[pin]
    lock: Opaque<bindings::spinlock_t>,
    #[pin]
    value: UnsafeCell<T>,
}

// SAFETY: An unlocked spinlock is tied to no thread.
unsafe impl<T: Send> Send for BhLock<T> {}
// SAFETY: The lock gives one thread at a time access to the value.
unsafe impl<T: Send> Sync for BhLock<T> {}

impl<T> BhLock<T> {
    /// Creates an initialiser; see [`new_bh_lock`].
    pub fn new(value: impl Init<T>, (name, class): LockClass) -> impl PinInit<Self>
    where
        T: Unpin,
    {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes; the name and class are static.
            lock <- Opaque::ffi_init(|slot| unsafe {
                bindings::__spin_lock_init(slot, name.as_char_ptr(), class.as_ptr())
            }),
            value <- UnsafeCell::pin_init(value),
        })
    }

    /// Takes the lock.
    #[inline]
    pub fn lock<'a>(&'a self, _: &'a BhOff) -> BhGuard<'a, T> {
        // SAFETY: The lock is initialised.
        unsafe { bindings::spin_lock(self.lock.get()) };
        // INVARIANT: The lock was just taken.
        BhGuard(self, NotThreadSafe)
    }

    /// Takes the lock if it is free.
    pub fn try_lock<'a>(&'a self, _: &'a BhOff) -> Option<BhGuard<'a, T>> {
        // SAFETY: The lock is initialised.
        let taken = unsafe { bindings::spin_trylock(self.lock.get()) } != 0;
        // INVARIANT: The lock was just taken.
        taken.then(|| BhGuard(self, NotThreadSafe))
    }

    /// Takes two locks in the order of their addresses, unless they are one.
    pub fn lock_with<'a>(
        &'a self,
        other: &'a Self,
        bh: &'a BhOff,
    ) -> Option<(BhGuard<'a, T>, BhGuard<'a, T>)> {
        if ptr::eq(self, other) {
            return None;
        }
        let ascending = ptr::from_ref(self) < ptr::from_ref(other);
        let (low, high) = if ascending {
            (self, other)
        } else {
            (other, self)
        };
        let low = low.lock(bh);
        // SAFETY: The lock is initialised.
        unsafe { bindings::spin_lock_second(high.lock.get()) };
        // INVARIANT: The lock was just taken.
        let high = BhGuard(high, NotThreadSafe);
        Some(if ascending { (low, high) } else { (high, low) })
    }
}

/// Access to the value of a [`BhLock`].
///
/// # Invariants
///
/// The guard holds the lock.
pub struct BhGuard<'a, T>(&'a BhLock<T>, NotThreadSafe);

impl<T> Deref for BhGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: The guard holds the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for BhGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: The guard holds the lock and is borrowed exclusively.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for BhGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: The guard holds the lock.
        unsafe { bindings::spin_unlock(self.0.lock.get()) };
    }
}
