// SPDX-License-Identifier: GPL-2.0

//! Work that is cancelled when its owner goes away.

use crate::{lock_class, BhOff, LockClass};
use kernel::{container_of, prelude::*, types::Opaque};
use rdma_bindings as bindings;

/// What a [`Work`] or a [`crate::Timer`] runs.
pub trait Handler: Send + Sync + 'static {
    /// Does the work.
    fn run(&self);
}

/// A handler that can be queued any number of times and never runs twice at once.
///
/// Unlike the kernel crate's work items it keeps no object alive, so nothing
/// is ever dropped in a softirq. Dropping it cancels it, and sleeps.
#[pin_data(PinnedDrop)]
pub struct Work<H: Handler> {
    #[pin]
    work: Opaque<bindings::work_struct>,
    may_sleep: bool,
    #[pin]
    handler: H,
}

// SAFETY: A work item is tied to no thread, and handlers are `Send`.
unsafe impl<H: Handler> Send for Work<H> {}
// SAFETY: Queueing is safe from any thread, and handlers are `Sync`.
unsafe impl<H: Handler> Sync for Work<H> {}

impl<H: Handler> Work<H> {
    /// Creates work that runs in a softirq.
    pub fn softirq(handler: impl PinInit<H>) -> impl PinInit<Self> {
        Self::new(handler, false, lock_class!())
    }

    /// Creates work that runs in a thread and may sleep.
    pub fn threaded(handler: impl PinInit<H>) -> impl PinInit<Self> {
        Self::new(handler, true, lock_class!())
    }

    fn new(
        handler: impl PinInit<H>,
        may_sleep: bool,
        (name, class): LockClass,
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            handler <- handler,
            may_sleep,
            // SAFETY: `slot` is valid for writes; the name and class are static.
            work <- Opaque::ffi_init(|slot| unsafe {
                bindings::init_work_with_key(
                    slot,
                    Some(Self::run),
                    false,
                    name.as_char_ptr(),
                    class.as_ptr(),
                )
            }),
        })
    }

    /// Returns the handler.
    pub fn handler(&self) -> &H {
        &self.handler
    }

    fn workqueue(&self) -> *mut bindings::workqueue_struct {
        // SAFETY: Both are set during boot and never change.
        unsafe {
            if self.may_sleep {
                bindings::system_dfl_wq
            } else {
                bindings::system_bh_wq
            }
        }
    }

    /// Makes the handler run, unless it is already waiting to. Works in any context.
    pub fn queue(&self) {
        // SAFETY: The item is pinned, and is cancelled before it is freed.
        unsafe { bindings::queue_work(self.workqueue(), self.work.get()) };
    }

    /// Like [`Work::queue`], on `cpu` if that is online.
    pub fn queue_on(&self, cpu: u32, _: &BhOff) {
        // SAFETY: Only valid CPU numbers are tested.
        if cpu >= kernel::cpu::nr_cpu_ids() || !unsafe { bindings::cpu_online(cpu) } {
            return self.queue();
        }
        // SAFETY: As in `queue`; no CPU goes offline while this one has bottom halves off.
        unsafe { bindings::queue_work_on(cpu as c_int, self.workqueue(), self.work.get()) };
    }

    /// # Safety
    ///
    /// `work` must be the `work` field of a live `Self`.
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        // SAFETY: By the caller's guarantee; dropping `Self` waits for this function.
        unsafe { &(*container_of!(Opaque::cast_from(work), Self, work)).handler }.run();
    }
}

#[pinned_drop]
impl<H: Handler> PinnedDrop for Work<H> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The item is initialised.
        unsafe { bindings::cancel_work_sync(self.work.get()) };
    }
}
