// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use crate::{
    event::{Subscription, Target},
    object::{status, Object},
    pd, wr, Driver, PostedWork, SrqHandle, UserData,
};
use kernel::prelude::*;
use rdma_bindings as bindings;

/// The size and the limit of a shared receive queue.
#[derive(Clone, Copy)]
pub struct SrqAttributes {
    /// How many receives it holds.
    pub entries: u32,
    /// How many buffers each may have.
    pub segments: u32,
    /// With fewer receives than this, it raises one event; zero for none.
    pub limit: u32,
}

/// A shared receive queue. It outlives the queue pairs that use it.
pub trait SharedReceiveQueue<D: Driver>: Sized + Send + Sync {
    /// Creates one that is at least as large as `wanted`.
    fn new(
        device: &D,
        pd: &D::Pd,
        wanted: SrqAttributes,
        handle: SrqHandle,
        user: Option<UserData<'_>>,
    ) -> Result<Self>;

    /// Changes the number of entries, the limit, both or neither.
    fn modify(
        &self,
        entries: Option<u32>,
        limit: Option<u32>,
        user: Option<UserData<'_>>,
    ) -> Result;

    /// Returns the current attributes.
    fn attributes(&self) -> Result<SrqAttributes>;

    /// Queues a kernel consumer's receive. Called in any context.
    fn post(&self, work: PostedWork<'_>) -> Result;
}

pub(crate) type Storage<D> = Object<bindings::ib_srq, (Subscription, <D as Driver>::Srq)>;

impl SrqAttributes {
    fn to_raw(self) -> bindings::ib_srq_attr {
        bindings::ib_srq_attr {
            max_wr: self.entries,
            max_sge: self.segments,
            srq_limit: self.limit,
        }
    }
}

/// # Safety
///
/// Only the core may call this, as `create_srq` of a device of `D`.
pub(crate) unsafe extern "C" fn create<D: Driver>(
    srq: *mut bindings::ib_srq,
    init: *mut bindings::ib_srq_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core allocated the size that the device gave it, holds the
    // protection domain and lends `init`. The subscription is dropped on
    // failure or in `destroy`, before the core frees the queue.
    unsafe {
        Storage::<D>::create(srq, || {
            let init = &mut *init;
            if init.srq_type != bindings::IB_SRQT_BASIC {
                return Err(EOPNOTSUPP);
            }
            let wanted = SrqAttributes {
                entries: init.attr.max_wr,
                segments: init.attr.max_sge,
                limit: init.attr.srq_limit,
            };
            let (device, pd) = pd::get::<D>((*srq).pd);
            let user = UserData::from_raw(udata);
            let subscription = Subscription::new(Target::Srq(srq), user.is_some())?;
            let queue = D::Srq::new(device, pd, wanted, subscription.srq_handle(), user)?;
            init.attr = queue.attributes()?.to_raw();
            Ok((subscription, queue))
        })
    }
}

/// # Safety
///
/// Only the core may call this, as `modify_srq` of a device of `D`.
pub(crate) unsafe extern "C" fn modify<D: Driver>(
    srq: *mut bindings::ib_srq,
    attr: *mut bindings::ib_srq_attr,
    mask: u32,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By the caller's guarantee.
    let ((_, queue), attr, user) =
        unsafe { (Storage::<D>::get(srq), &*attr, UserData::from_raw(udata)) };
    status(|| {
        if mask & !(bindings::IB_SRQ_MAX_WR | bindings::IB_SRQ_LIMIT) != 0 {
            return Err(EINVAL);
        }
        let entries = (mask & bindings::IB_SRQ_MAX_WR != 0).then_some(attr.max_wr);
        let limit = (mask & bindings::IB_SRQ_LIMIT != 0).then_some(attr.srq_limit);
        queue.modify(entries, limit, user)
    })
}

/// # Safety
///
/// Only the core may call this, as `query_srq` of a device of `D`.
pub(crate) unsafe extern "C" fn query<D: Driver>(
    srq: *mut bindings::ib_srq,
    attr: *mut bindings::ib_srq_attr,
) -> c_int {
    // SAFETY: By the caller's guarantee.
    status(|| unsafe {
        Storage::<D>::get(srq)
            .1
            .attributes()
            .map(|a| attr.write(a.to_raw()))
    })
}

/// # Safety
///
/// Only the core may call this, as `post_srq_recv` of a device of `D`.
pub(crate) unsafe extern "C" fn post<D: Driver>(
    srq: *mut bindings::ib_srq,
    first: *const bindings::ib_recv_wr,
    bad: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: By the caller's guarantee. The device does not offer this command
    // to programs, so the receives are a kernel consumer's.
    status(|| unsafe {
        let (_, queue) = Storage::<D>::get(srq);
        wr::post_receives(first, bad, |work| queue.post(work))
    })
}

/// # Safety
///
/// Only the core may call this, as `destroy_srq` of a device of `D`.
pub(crate) unsafe extern "C" fn destroy<D: Driver>(
    srq: *mut bindings::ib_srq,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: A handler may still be using the queue, so that ends first. Then
    // this is the last operation on the object.
    unsafe {
        Storage::<D>::get(srq).0.close();
        Storage::<D>::destroy(srq)
    }
}
