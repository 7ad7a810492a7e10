// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{
    device::Device,
    event::{Subscription, Target},
    object::{status, Object},
    CqHandle, Driver, KernelCompletion, UserData,
};
use core::{mem::MaybeUninit, ptr, slice};
use kernel::prelude::*;
use rdma_bindings as bindings;

/// Which completion an armed queue reports.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notify {
    /// The next one that is solicited or unsuccessful.
    Solicited,
    /// The next one.
    Any,
}

/// Where a kernel consumer's completions go when it polls.
pub struct CompletionSink<'a>(slice::IterMut<'a, MaybeUninit<bindings::ib_wc>>);

impl CompletionSink<'_> {
    /// Takes completions from `next` until it has no more or the consumer has enough.
    #[inline]
    pub fn fill(&mut self, mut next: impl FnMut() -> Option<KernelCompletion>) {
        while self.0.len() != 0 {
            let Some(completion) = next() else { break };
            if let Some(slot) = self.0.next() {
                slot.write(completion.into_raw());
            }
        }
    }
}

/// A completion queue. It outlives the queue pairs that use it.
pub trait CompletionQueue<D: Driver>: Sized + Send + Sync {
    /// Creates one with room for at least `entries` completions.
    fn new(device: &D, entries: u32, handle: CqHandle, user: Option<UserData<'_>>) -> Result<Self>;

    /// Returns how many completions it can hold.
    fn capacity(&self) -> u32;

    /// Changes the capacity of a program's queue, keeping its completions.
    fn resize(&self, entries: u32, user: UserData<'_>) -> Result;

    /// Hands over a kernel consumer's completions. Called in any context.
    fn poll(&self, sink: &mut CompletionSink<'_>);

    /// Asks for one notification; returns whether completions are waiting. Called in any context.
    fn arm(&self, notify: Notify) -> bool;
}

pub(crate) type Storage<D> = Object<bindings::ib_cq, (Subscription, <D as Driver>::Cq)>;

/// # Safety
///
/// Only the core may call this, as `create_cq` of a device of `D`.
pub(crate) unsafe extern "C" fn create<D: Driver>(
    cq: *mut bindings::ib_cq,
    attr: *const bindings::ib_cq_init_attr,
    bundle: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The core allocated the size that the device gave it and set the
    // device; the bundle is null for kernel consumers. The subscription is
    // dropped on failure or in `destroy`, before the core frees the queue.
    unsafe {
        Storage::<D>::create(cq, || {
            let (attr, device) = (&*attr, (*cq).device);
            if attr.flags != 0 {
                return Err(EOPNOTSUPP);
            }
            let udata = if bundle.is_null() {
                ptr::null_mut()
            } else {
                bindings::bundle_udata(bundle)
            };
            let user = UserData::from_raw(udata);
            let subscription = Subscription::new(Target::Cq(cq), user.is_some())?;
            let handle = subscription.cq_handle(attr.comp_vector);
            let queue = D::Cq::new(Device::<D>::driver(device), attr.cqe, handle, user)?;
            (*cq).cqe = queue.capacity().try_into()?;
            Ok((subscription, queue))
        })
    }
}

/// # Safety
///
/// Only the core may call this, as `resize_user_cq` of a device of `D`.
pub(crate) unsafe extern "C" fn resize<D: Driver>(
    cq: *mut bindings::ib_cq,
    entries: c_uint,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By the caller's guarantee. The size is the driver's to set, and
    // only C code reads it.
    status(|| unsafe {
        let (_, queue) = Storage::<D>::get(cq);
        queue.resize(entries, UserData::from_raw(udata).ok_or(EINVAL)?)?;
        (&raw mut (*cq).cqe).write_volatile(queue.capacity().try_into()?);
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `poll_cq` of a device of `D`.
pub(crate) unsafe extern "C" fn poll<D: Driver>(
    cq: *mut bindings::ib_cq,
    count: c_int,
    wc: *mut bindings::ib_wc,
) -> c_int {
    let Ok(room @ 1..) = usize::try_from(count) else {
        return 0;
    };
    // SAFETY: By the caller's guarantee; the consumer lends `count` entries.
    let ((_, queue), entries) = unsafe {
        (
            Storage::<D>::get(cq),
            slice::from_raw_parts_mut(wc.cast(), room),
        )
    };
    let mut sink = CompletionSink(entries.iter_mut());
    queue.poll(&mut sink);
    room.wrapping_sub(sink.0.len()) as c_int
}

/// # Safety
///
/// Only the core may call this, as `req_notify_cq` of a device of `D`.
pub(crate) unsafe extern "C" fn arm<D: Driver>(cq: *mut bindings::ib_cq, flags: u32) -> c_int {
    let notify = match flags & bindings::IB_CQ_SOLICITED_MASK {
        bindings::IB_CQ_SOLICITED => Notify::Solicited,
        _ => Notify::Any,
    };
    // SAFETY: By the caller's guarantee.
    let waiting = unsafe { Storage::<D>::get(cq) }.1.arm(notify);
    (waiting && flags & bindings::IB_CQ_REPORT_MISSED_EVENTS != 0).into()
}

/// Keeps a late notification from starting the polling that the core is about to cancel.
///
/// # Safety
///
/// Only the core may call this, as `pre_destroy_cq` of a device of `D`.
pub(crate) unsafe extern "C" fn silence<D: Driver>(cq: *mut bindings::ib_cq) -> c_int {
    // SAFETY: By the caller's guarantee.
    unsafe { Storage::<D>::get(cq) }.0.close();
    0
}

/// # Safety
///
/// Only the core may call this, as `destroy_cq` of a device of `D`.
pub(crate) unsafe extern "C" fn destroy<D: Driver>(
    cq: *mut bindings::ib_cq,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: A handler may still be using the queue, so that ends first. Then
    // this is the last operation on the object.
    unsafe {
        silence::<D>(cq);
        Storage::<D>::destroy(cq)
    }
}
