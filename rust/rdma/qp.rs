// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

use crate::{
    cq,
    device::Device,
    event::{Subscription, Target},
    object::{status, Object},
    pd, srq, wr, Driver, PostedSend, PostedWork, QpAttributes, QpChange, QpHandle, UserData, PORT,
};
use core::{marker::PhantomData, net::Ipv6Addr};
use kernel::{error::to_result, prelude::*};
use rdma_bindings as bindings;

/// The service of a queue pair.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QpType {
    /// Reliable connection.
    Rc,
    /// Unreliable connection.
    Uc,
    /// Unreliable datagram.
    Ud,
    /// Queue pair 1, for management datagrams. Only the kernel creates it.
    Gsi,
}

/// The sizes of a queue pair's queues.
#[derive(Clone, Copy)]
pub struct QpCapacity {
    /// Outstanding send requests.
    pub sends: u32,
    /// Buffers of each.
    pub send_segments: u32,
    /// Inline bytes of each.
    pub inline: u32,
    /// Outstanding receives.
    pub receives: u32,
    /// Buffers of each.
    pub receive_segments: u32,
}

impl QpCapacity {
    fn store(self, cap: &mut bindings::ib_qp_cap) {
        cap.max_send_wr = self.sends;
        cap.max_send_sge = self.send_segments;
        cap.max_inline_data = self.inline;
        cap.max_recv_wr = self.receives;
        cap.max_recv_sge = self.receive_segments;
    }
}

/// What a queue pair is created from.
pub struct QpSetup<'a, D: Driver> {
    /// Its service.
    pub kind: QpType,
    /// Its protection domain.
    pub pd: &'a D::Pd,
    /// Where its sends complete.
    pub send_cq: &'a D::Cq,
    /// Where its receives complete.
    pub receive_cq: &'a D::Cq,
    /// Where its receives come from, if not from a queue of its own.
    pub srq: Option<&'a D::Srq>,
    /// The least sizes of its queues.
    pub capacity: QpCapacity,
    /// Every send request is signaled.
    pub signal_all: bool,
    /// Reaches its consumer.
    pub handle: QpHandle,
    /// Set if a program creates it.
    pub user: Option<UserData<'a>>,
}

/// Takes the driver's part of `rdma resource show qp -dd`.
///
/// # Invariants
///
/// `message` is a netlink message that is being built.
pub struct Details<'a> {
    message: *mut bindings::sk_buff,
    _call: PhantomData<&'a ()>,
}

impl Details<'_> {
    /// Adds a named number.
    pub fn add(&mut self, name: &CStr, value: u32) -> Result {
        // SAFETY: By the type's invariants; the name is copied.
        to_result(unsafe {
            bindings::rdma_nl_put_driver_u32(self.message, name.as_char_ptr(), value)
        })
    }
}

/// A queue pair.
pub trait QueuePair<D: Driver>: Sized + Send + Sync {
    /// Creates one in the reset state.
    fn new(device: &D, setup: QpSetup<'_, D>) -> Result<Self>;

    /// Returns its number.
    fn number(&self) -> u32;

    /// Returns the sizes of its queues.
    fn capacity(&self) -> QpCapacity;

    /// Makes all of a change, or none.
    fn modify(&self, change: &QpChange<'_>) -> Result;

    /// Returns its attributes.
    fn attributes(&self) -> Result<QpAttributes>;

    /// Describes its inner state to an administrator.
    fn describe(&self, details: &mut Details<'_>) -> Result;

    /// Queues a kernel consumer's send request. Called in any context.
    fn post_send(&self, send: PostedSend<'_, D>) -> Result;

    /// Queues a kernel consumer's receive. Called in any context.
    fn post_receive(&self, work: PostedWork<'_>) -> Result;

    /// Starts the send requests that were queued, by [`QueuePair::post_send`]
    /// or by a program in shared memory. Called in any context.
    fn doorbell(&self) -> Result;

    /// Joins a multicast group. Each call that succeeds is paired with a detach.
    fn attach(&self, group: Ipv6Addr) -> Result;

    /// Leaves a multicast group.
    fn detach(&self, group: Ipv6Addr) -> Result;
}

pub(crate) struct Data<D: Driver> {
    subscription: Subscription,
    qp: D::Qp,
    kind: QpType,
    signal_all: bool,
    user: bool,
}

pub(crate) type Storage<D> = Object<bindings::ib_qp, Data<D>>;

fn kind_of(init: &bindings::ib_qp_init_attr, user: bool) -> Result<QpType> {
    let kind = match init.qp_type {
        bindings::IB_QPT_RC => QpType::Rc,
        bindings::IB_QPT_UC => QpType::Uc,
        bindings::IB_QPT_UD => QpType::Ud,
        bindings::IB_QPT_GSI if !user => QpType::Gsi,
        _ => return Err(EOPNOTSUPP),
    };
    if init.create_flags != 0 || !init.rwq_ind_tbl.is_null() {
        return Err(EOPNOTSUPP);
    }
    if init.send_cq.is_null()
        || init.recv_cq.is_null()
        || kind == QpType::Gsi && init.port_num != PORT
    {
        return Err(EINVAL);
    }
    Ok(kind)
}

/// # Safety
///
/// Only the core may call this, as `create_qp` of a device of `D`.
pub(crate) unsafe extern "C" fn create<D: Driver>(
    raw: *mut bindings::ib_qp,
    init: *mut bindings::ib_qp_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core allocated the size that the device gave it, lends `init`
    // and holds the objects that it names, all of this device. The subscription
    // is dropped on failure or in `destroy`, before the core frees the queue pair.
    unsafe {
        Storage::<D>::create(raw, || {
            let (init, user) = (&mut *init, !udata.is_null());
            let kind = kind_of(init, user)?;
            let (device, pd) = pd::get::<D>((*raw).pd);
            let subscription = Subscription::new(Target::Qp(raw), user)?;
            let signal_all = init.sq_sig_type == bindings::IB_SIGNAL_ALL_WR;
            let setup = QpSetup {
                kind,
                pd,
                send_cq: &cq::Storage::<D>::get(init.send_cq).1,
                receive_cq: &cq::Storage::<D>::get(init.recv_cq).1,
                srq: (!init.srq.is_null()).then(|| &srq::Storage::<D>::get(init.srq).1),
                capacity: QpCapacity {
                    sends: init.cap.max_send_wr,
                    send_segments: init.cap.max_send_sge,
                    inline: init.cap.max_inline_data,
                    receives: init.cap.max_recv_wr,
                    receive_segments: init.cap.max_recv_sge,
                },
                signal_all,
                handle: subscription.qp_handle(raw),
                user: UserData::from_raw(udata),
            };
            let qp = D::Qp::new(device, setup)?;
            (*raw).qp_num = qp.number();
            qp.capacity().store(&mut init.cap);
            Ok(Data {
                subscription,
                qp,
                kind,
                signal_all,
                user,
            })
        })
    }
}

/// # Safety
///
/// Only the core may call this, as `modify_qp` of a device of `D`.
pub(crate) unsafe extern "C" fn modify<D: Driver>(
    qp: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_attr,
    mask: c_int,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By the caller's guarantee.
    status(|| unsafe {
        let port = &Device::<D>::get((*qp).device).netdev;
        let change = QpChange::new(&*attr, mask as u32, (*qp).qp_type, port)?;
        Storage::<D>::get(qp).qp.modify(&change)
    })
}

/// # Safety
///
/// Only the core may call this, as `query_qp` of a device of `D`.
pub(crate) unsafe extern "C" fn query<D: Driver>(
    qp: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_attr,
    _mask: c_int,
    init: *mut bindings::ib_qp_init_attr,
) -> c_int {
    // SAFETY: By the caller's guarantee; these fields of `qp` never change.
    status(|| unsafe {
        let data = Storage::<D>::get(qp);
        let mut current = data.qp.attributes()?.to_raw();
        data.qp.capacity().store(&mut current.cap);
        init.write(bindings::ib_qp_init_attr {
            event_handler: (*qp).registered_event_handler,
            qp_context: (*qp).qp_context,
            send_cq: (*qp).send_cq,
            recv_cq: (*qp).recv_cq,
            srq: (*qp).srq,
            cap: current.cap,
            sq_sig_type: match data.signal_all {
                true => bindings::IB_SIGNAL_ALL_WR,
                false => bindings::IB_SIGNAL_REQ_WR,
            },
            qp_type: (*qp).qp_type,
            port_num: PORT,
            ..Default::default()
        });
        attr.write(current);
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `post_send` of a device of `D`.
pub(crate) unsafe extern "C" fn post_send<D: Driver>(
    qp: *mut bindings::ib_qp,
    first: *const bindings::ib_send_wr,
    bad: *mut *const bindings::ib_send_wr,
) -> c_int {
    // SAFETY: By the caller's guarantee.
    let data = unsafe { Storage::<D>::get(qp) };
    let datagram = matches!(data.kind, QpType::Ud | QpType::Gsi);
    let post = |wr| {
        // A program can pass a list too, and its addresses are not the kernel's.
        if data.user {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: A kernel consumer is posting the request to this queue pair.
        let send = unsafe { PostedSend::from_raw(wr, datagram) }?;
        data.qp.post_send(send)
    };
    status(|| {
        // SAFETY: The core passes a list, and somewhere to point into it.
        let posted = unsafe { wr::post_each(first, bad, |wr| wr.0.next, post) };
        // The requests before a bad one stay posted.
        posted.and(data.qp.doorbell())
    })
}

/// # Safety
///
/// Only the core may call this, as `post_recv` of a device of `D`.
pub(crate) unsafe extern "C" fn post_receive<D: Driver>(
    qp: *mut bindings::ib_qp,
    first: *const bindings::ib_recv_wr,
    bad: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: By the caller's guarantee. The device does not offer this command
    // to programs, so the receives are a kernel consumer's.
    status(|| unsafe {
        let data = Storage::<D>::get(qp);
        wr::post_receives(first, bad, |work| data.qp.post_receive(work))
    })
}

/// # Safety
///
/// Only the core may call this, as `attach_mcast` of a device of `D`.
pub(crate) unsafe extern "C" fn attach<D: Driver>(
    qp: *mut bindings::ib_qp,
    group: *mut bindings::ib_gid,
    _lid: u16,
) -> c_int {
    // SAFETY: By the caller's guarantee.
    status(|| unsafe {
        Storage::<D>::get(qp)
            .qp
            .attach(group.read_unaligned().raw.into())
    })
}

/// # Safety
///
/// Only the core may call this, as `detach_mcast` of a device of `D`.
pub(crate) unsafe extern "C" fn detach<D: Driver>(
    qp: *mut bindings::ib_qp,
    group: *mut bindings::ib_gid,
    _lid: u16,
) -> c_int {
    // SAFETY: By the caller's guarantee.
    status(|| unsafe {
        Storage::<D>::get(qp)
            .qp
            .detach(group.read_unaligned().raw.into())
    })
}

/// # Safety
///
/// Only the core may call this, as `fill_res_qp_entry` of a device of `D`.
pub(crate) unsafe extern "C" fn describe<D: Driver>(
    message: *mut bindings::sk_buff,
    qp: *mut bindings::ib_qp,
) -> c_int {
    // SAFETY: The core holds the queue pair and is building the message; it
    // cancels the whole entry if this fails.
    status(|| unsafe {
        let nest =
            bindings::nla_nest_start_noflag(message, bindings::RDMA_NLDEV_ATTR_DRIVER as c_int);
        if nest.is_null() {
            return Err(EMSGSIZE);
        }
        Storage::<D>::get(qp).qp.describe(&mut Details {
            message,
            _call: PhantomData,
        })?;
        bindings::nla_nest_end(message, nest);
        Ok(())
    })
}

/// # Safety
///
/// Only the core may call this, as `destroy_qp` of a device of `D`.
pub(crate) unsafe extern "C" fn destroy<D: Driver>(
    qp: *mut bindings::ib_qp,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: A handler may still be using the queue pair, so that ends first.
    // Then this is the last operation on the object.
    unsafe {
        Storage::<D>::get(qp).subscription.close();
        Storage::<D>::destroy(qp)
    }
}
