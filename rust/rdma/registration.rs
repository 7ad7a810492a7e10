// SPDX-License-Identifier: GPL-2.0

//! Registration of a driver with the RDMA core.

use crate::{
    ah, capabilities, context, cq,
    device::{self, Device},
    gid, mr, mw,
    object::status,
    pd, port, qp, srq, stats, Driver,
};
use core::{marker::PhantomData, ptr};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Release},
        Mutex,
    },
    types::Opaque,
};
use net::{DeviceEvent, NetDevice, Notifier, Observer};
use rdma_bindings as bindings;

/// The `Links<D>` of the module's registration, since the core passes `newlink` no context.
static LINKS: Atomic<*mut c_void> = Atomic::new(ptr::null_mut());

/// Creates devices, and follows their network devices.
#[pin_data]
struct Links<D: Driver> {
    module: &'static ThisModule,
    shared: D::Shared,
    /// Keeps two devices from being created on one network device.
    #[pin]
    creating: Mutex<()>,
    _driver: PhantomData<fn() -> D>,
}

impl<D: Driver> Links<D> {
    /// Runs `f` on the registered device that serves `netdev`, if there is one.
    fn with_device(&self, netdev: &NetDevice, f: impl FnOnce(*mut bindings::ib_device)) -> bool {
        let port = netdev.without_vlans().as_raw();
        // SAFETY: The network device is alive.
        let device = unsafe { bindings::ib_device_get_by_netdev(port, D::ID as u32) };
        if device.is_null() {
            return false;
        }
        // SAFETY: The lookup returned a reference.
        if unsafe { (*device).ops.owner } == self.module.as_ptr() {
            f(device);
        }
        // SAFETY: Gives up that reference.
        unsafe { bindings::ib_device_put(device) };
        true
    }

    /// # Safety
    ///
    /// Only the core may call this, as the `newlink` of a [`Registration<D>`].
    unsafe extern "C" fn new_link(name: *const c_char, netdev: *mut bindings::net_device) -> c_int {
        // SAFETY: `LINKS` points to this registration's links while the core can
        // call it, and the core holds both arguments during the call.
        let (this, name, netdev) = unsafe {
            (
                &*LINKS.load(Acquire).cast::<Self>(),
                CStr::from_char_ptr(name),
                NetDevice::from_raw(netdev),
            )
        };
        status(|| {
            let _creating = this.creating.lock();
            if this.with_device(netdev, |_| ()) {
                return Err(EEXIST);
            }
            let driver = D::new(&this.shared, netdev)?;
            Device::register(
                driver,
                netdev,
                name,
                this.module,
                &Registration::<D>::HANDLERS,
            )
        })
    }
}

impl<D: Driver> Observer for Links<D> {
    fn notify(&self, netdev: &NetDevice, event: DeviceEvent) {
        self.with_device(netdev, |raw| {
            // SAFETY: The device is ours, and the reference keeps it registered.
            let device = unsafe { Device::<D>::get(raw) };
            if !ptr::eq(netdev, &*device.netdev) && !ptr::eq(netdev, netdev.without_vlans()) {
                return;
            }
            match event {
                // SAFETY: As above. Unregistering at once would take RTNL, which is held.
                DeviceEvent::Unregistering => unsafe { bindings::ib_unregister_device_queued(raw) },
                DeviceEvent::LinkChanged => {
                    device.driver.link_changed(device.netdev.has_link());
                    // SAFETY: As above. The core does the same, except for bonds; it drops repeats.
                    unsafe { bindings::ib_dispatch_port_state_event(raw, netdev.as_raw()) };
                }
            }
        });
    }
}

/// Offers a link type to `rdma link add`. Dropping it removes all its devices.
///
/// A module can have one at a time.
///
/// # Invariants
///
/// `ops` is registered, and `LINKS` points to the observer of `links`.
#[pin_data(PinnedDrop)]
pub struct Registration<D: Driver> {
    #[pin]
    links: Notifier<Links<D>>,
    #[pin]
    ops: Opaque<bindings::rdma_link_ops>,
}

// SAFETY: Any thread may unregister, and the shared state is `Send`.
unsafe impl<D: Driver> Send for Registration<D> {}
// SAFETY: Nothing can be done with a shared registration.
unsafe impl<D: Driver> Sync for Registration<D> {}

impl<D: Driver> Registration<D> {
    const HANDLERS: bindings::rust_ib_handlers = bindings::rust_ib_handlers {
        query_device: Some(capabilities::query::<D>),
        modify_device: Some(device::modify::<D>),
        show_parent: Some(device::show_parent::<D>),
        dealloc_driver: Some(device::release::<D>),
        query_port: Some(port::query::<D>),
        get_port_immutable: Some(port::immutable::<D>),
        query_pkey: Some(port::query_pkey),
        add_gid: Some(gid::add::<D>),
        del_gid: Some(gid::remove::<D>),
        alloc_hw_port_stats: Some(stats::allocate::<D>),
        get_hw_stats: Some(stats::read::<D>),
        process_mad: Some(stats::process_mad::<D>),
        alloc_ucontext: Some(context::create),
        dealloc_ucontext: Some(context::destroy),
        mmap: Some(context::mmap),
        alloc_pd: Some(pd::create::<D>),
        dealloc_pd: Some(pd::destroy::<D>),
        create_ah: Some(ah::create::<D>),
        query_ah: Some(ah::query::<D>),
        destroy_ah: Some(ah::destroy::<D>),
        create_cq: Some(cq::create::<D>),
        resize_user_cq: Some(cq::resize::<D>),
        poll_cq: Some(cq::poll::<D>),
        req_notify_cq: Some(cq::arm::<D>),
        pre_destroy_cq: Some(cq::silence::<D>),
        destroy_cq: Some(cq::destroy::<D>),
        create_srq: Some(srq::create::<D>),
        modify_srq: Some(srq::modify::<D>),
        query_srq: Some(srq::query::<D>),
        post_srq_recv: Some(srq::post::<D>),
        destroy_srq: Some(srq::destroy::<D>),
        create_qp: Some(qp::create::<D>),
        modify_qp: Some(qp::modify::<D>),
        query_qp: Some(qp::query::<D>),
        post_send: Some(qp::post_send::<D>),
        post_recv: Some(qp::post_receive::<D>),
        attach_mcast: Some(qp::attach::<D>),
        detach_mcast: Some(qp::detach::<D>),
        fill_res_qp_entry: Some(qp::describe::<D>),
        destroy_qp: Some(qp::destroy::<D>),
        get_dma_mr: Some(mr::create_dma::<D>),
        reg_user_mr: Some(mr::register::<D>),
        rereg_user_mr: Some(mr::reregister::<D>),
        alloc_mr: Some(mr::allocate::<D>),
        map_mr_sg: Some(mr::map::<D>),
        advise_mr: Some(mr::advise::<D>),
        dereg_mr: Some(mr::destroy::<D>),
        alloc_mw: Some(mw::create::<D>),
        dealloc_mw: Some(mw::destroy::<D>),
    };

    /// Registers the driver.
    pub fn new(module: &'static ThisModule, shared: D::Shared) -> impl PinInit<Self, Error> {
        let (name, class) = sync::lock_class!();
        try_pin_init!(Self {
            links <- Notifier::new(pin_init!(Links {
                module,
                shared,
                creating <- Mutex::new((), name, class),
                _driver: PhantomData,
            })),
            ops <- Opaque::try_ffi_init(|slot: *mut bindings::rdma_link_ops| {
                let links = ptr::from_ref(links.observer()).cast_mut().cast();
                LINKS.cmpxchg(ptr::null_mut(), links, Full).map_err(|_| EBUSY)?;
                // SAFETY: `slot` is valid for writes and pinned, and the type is static.
                unsafe {
                    slot.write(bindings::rdma_link_ops {
                        type_: D::LINK_TYPE.as_char_ptr(),
                        newlink: Some(Links::<D>::new_link),
                        ..Default::default()
                    });
                    bindings::rdma_link_register(slot);
                }
                Ok::<(), Error>(())
            }),
        })
    }
}

#[pinned_drop]
impl<D: Driver> PinnedDrop for Registration<D> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: `ops` is registered. The first call waits for `newlink`, and
        // the second for every device, including those already being removed.
        unsafe {
            bindings::rdma_link_unregister(self.ops.get());
            bindings::ib_unregister_driver(D::ID as u32);
        }
        LINKS.store(ptr::null_mut(), Release);
    }
}
