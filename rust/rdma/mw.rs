// SPDX-License-Identifier: GPL-2.0

//! Memory windows.

use crate::{object::Object, pd, Driver};
use kernel::prelude::*;
use rdma_bindings as bindings;

/// How a window is bound and unbound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WindowType {
    /// Serves its whole protection domain, and is unbound by binding nothing.
    One,
    /// Serves the queue pair that bound it, and is unbound by invalidation.
    Two,
}

/// A memory window.
pub trait MemoryWindow<D: Driver>: Sized + Send + Sync {
    /// Creates one that is not bound.
    fn new(device: &D, pd: &D::Pd, kind: WindowType) -> Result<Self>;

    /// Returns the key that it was created with.
    fn key(&self) -> u32;
}

pub(crate) type Storage<D> = Object<bindings::ib_mw, <D as Driver>::Mw>;

/// # Safety
///
/// Only the core may call this, as `alloc_mw` of a device of `D`.
pub(crate) unsafe extern "C" fn create<D: Driver>(
    mw: *mut bindings::ib_mw,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core allocated the size that the device gave it, set the type
    // and holds the protection domain. The key is the driver's to set.
    unsafe {
        Storage::<D>::create(mw, || {
            let kind = match (*mw).type_ {
                bindings::IB_MW_TYPE_1 => WindowType::One,
                bindings::IB_MW_TYPE_2 => WindowType::Two,
                _ => return Err(EINVAL),
            };
            let (device, pd) = pd::get::<D>((*mw).pd);
            let window = D::Mw::new(device, pd, kind)?;
            (*mw).rkey = window.key();
            Ok(window)
        })
    }
}

/// # Safety
///
/// Only the core may call this, as `dealloc_mw` of a device of `D`.
pub(crate) unsafe extern "C" fn destroy<D: Driver>(mw: *mut bindings::ib_mw) -> c_int {
    // SAFETY: This is the last operation on the object.
    unsafe { Storage::<D>::destroy(mw) }
}
