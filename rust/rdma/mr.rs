// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use crate::{
    object::status, pd, Access, AccessFlags, Driver, OnDemand, ScatterList, Segment, Umem,
    LOCAL_DMA_KEY,
};
use core::{marker::PhantomData, slice};
use kernel::{
    error::{from_err_ptr, from_result},
    prelude::*,
    types::Opaque,
};
use rdma_bindings as bindings;

/// A range of a program's memory, and the address that work requests give its first byte.
#[derive(Clone, Copy)]
pub struct UserRange {
    /// Where it starts in the program.
    pub start: u64,
    /// Its length.
    pub length: u64,
    /// Where it starts under its key.
    pub iova: u64,
}

/// The address space of the program that called a verb.
///
/// # Invariants
///
/// `device` is alive for `'a`.
pub struct UserMemory<'a> {
    device: *mut bindings::ib_device,
    _verb: PhantomData<&'a ()>,
}

impl UserMemory<'_> {
    /// Pins `range`, for writing if any of `access` needs that.
    pub fn pin(&self, range: &UserRange, access: AccessFlags) -> Result<Umem> {
        // SAFETY: By the type's invariants.
        unsafe {
            Umem::pin(
                self.device,
                range.start.try_into()?,
                range.length.try_into()?,
                access,
            )
        }
    }

    /// Follows `range` without pinning it.
    pub fn follow(&self, range: &UserRange) -> impl PinInit<OnDemand, Error> {
        OnDemand::new(range.start as usize, range.length as usize)
    }
}

/// Which pages of on-demand regions a program wants ready.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Advice {
    /// All, for reading.
    Read,
    /// All, for writing.
    Write,
    /// Those that it has mapped already.
    Present,
}

/// A memory region.
///
/// Queued work may still name its key when it is dropped.
pub trait MemoryRegion<D: Driver>: Sized + Send + Sync {
    /// Registers a program's memory.
    fn register(
        device: &D,
        pd: &D::Pd,
        memory: UserMemory<'_>,
        range: UserRange,
        access: AccessFlags,
    ) -> Result<Self>;

    /// Creates the region that replaces this one, with what is given changed.
    fn reregister(
        &self,
        device: &D,
        pd: &D::Pd,
        memory: UserMemory<'_>,
        range: Option<UserRange>,
        access: Option<AccessFlags>,
    ) -> Result<Self>;

    /// Creates a kernel consumer's region for fast registration of up to `pages` pages.
    fn allocate(device: &D, pd: &D::Pd, pages: u32) -> Result<Self>;

    /// Maps the pages of its next fast registration. Called in any context.
    fn map(&self, list: ScatterList<'_>) -> Result<u32>;

    /// Makes pages of an on-demand region of `pd` present.
    fn prefetch(device: &D, pd: &D::Pd, segment: Segment, advice: Advice) -> Result;

    /// Returns the key that it was created with, both local and remote.
    fn key(&self) -> u32;

    /// Returns whether a window is bound to it, which keeps it from being dropped.
    fn has_windows(&self) -> bool;
}

/// Unlike its other objects, the core leaves allocating regions to the driver.
#[repr(C)]
struct Region<D: Driver> {
    core: Opaque<bindings::ib_mr>,
    /// A DMA region has none: it is only a name for [`LOCAL_DMA_KEY`].
    data: Option<D::Mr>,
}

fn publish<D: Driver>(create: impl FnOnce() -> Result<Option<D::Mr>>) -> *mut bindings::ib_mr {
    let region = create().and_then(|data| {
        let (lkey, rkey) = data
            .as_ref()
            .map_or((LOCAL_DMA_KEY, 0), |mr| (mr.key(), mr.key()));
        let core = Opaque::new(bindings::ib_mr {
            lkey,
            rkey,
            ..Default::default()
        });
        Ok(KBox::new(Region::<D> { core, data }, GFP_KERNEL_ACCOUNT)?)
    });
    region.map_or_else(Error::to_ptr, |region| KBox::into_raw(region).cast())
}

/// # Safety
///
/// `mr` must belong to a device of `D`, and not be destroyed during `'a`.
pub(crate) unsafe fn get<'a, D: Driver>(mr: *mut bindings::ib_mr) -> Result<&'a D::Mr> {
    // SAFETY: By the caller's guarantee, `publish` made it.
    unsafe { &(*mr.cast::<Region<D>>()).data }
        .as_ref()
        .ok_or(EINVAL)
}

/// Refuses remote access, which would open all of the kernel's memory to peers.
pub(crate) extern "C" fn create_dma<D: Driver>(
    _: *mut bindings::ib_pd,
    access: c_int,
) -> *mut bindings::ib_mr {
    let remote = Access::RemoteRead | Access::RemoteWrite | Access::RemoteAtomic;
    publish::<D>(
        || match AccessFlags::from_raw(access as u32).contains_any(remote) {
            true => Err(EOPNOTSUPP),
            false => Ok(None),
        },
    )
}

/// # Safety
///
/// Only the core may call this, as `reg_user_mr` of a device of `D`.
pub(crate) unsafe extern "C" fn register<D: Driver>(
    pd: *mut bindings::ib_pd,
    start: u64,
    length: u64,
    iova: u64,
    access: c_int,
    dmah: *mut bindings::ib_dmah,
    _: *mut bindings::ib_udata,
) -> *mut bindings::ib_mr {
    // SAFETY: The core holds the protection domain, and so its device.
    let (raw, (device, pd)) = unsafe { ((*pd).device, pd::get::<D>(pd)) };
    publish::<D>(|| {
        if !dmah.is_null() {
            return Err(EOPNOTSUPP);
        }
        let memory = UserMemory {
            device: raw,
            _verb: PhantomData,
        };
        let range = UserRange {
            start,
            length,
            iova,
        };
        D::Mr::register(
            device,
            pd,
            memory,
            range,
            AccessFlags::from_raw(access as u32),
        )
        .map(Some)
    })
}

/// # Safety
///
/// Only the core may call this, as `rereg_user_mr` of a device of `D`.
pub(crate) unsafe extern "C" fn reregister<D: Driver>(
    mr: *mut bindings::ib_mr,
    flags: c_int,
    start: u64,
    length: u64,
    iova: u64,
    access: c_int,
    pd: *mut bindings::ib_pd,
    _: *mut bindings::ib_udata,
) -> *mut bindings::ib_mr {
    // SAFETY: The core holds the region, and the protection domain that it is to have.
    let (old, raw, (device, pd)) = unsafe { (get::<D>(mr), (*pd).device, pd::get::<D>(pd)) };
    let changes = |flag| flags as u32 & flag != 0;
    // Given a new region, the core destroys the old one.
    let new = publish::<D>(|| {
        let old = old?;
        if old.has_windows() {
            return Err(EBUSY);
        }
        let memory = UserMemory {
            device: raw,
            _verb: PhantomData,
        };
        let range = changes(bindings::IB_MR_REREG_TRANS).then_some(UserRange {
            start,
            length,
            iova,
        });
        let access =
            changes(bindings::IB_MR_REREG_ACCESS).then(|| AccessFlags::from_raw(access as u32));
        old.reregister(device, pd, memory, range, access).map(Some)
    });
    if from_err_ptr(new).is_ok() {
        // SAFETY: The core holds the old region, and nobody knows the new one yet.
        unsafe {
            ((*new).iova, (*new).length) = match changes(bindings::IB_MR_REREG_TRANS) {
                true => (iova, length),
                false => ((*mr).iova, (*mr).length),
            };
        }
    }
    new
}

/// # Safety
///
/// Only the core may call this, as `alloc_mr` of a device of `D`.
pub(crate) unsafe extern "C" fn allocate<D: Driver>(
    pd: *mut bindings::ib_pd,
    kind: u32,
    pages: u32,
) -> *mut bindings::ib_mr {
    // SAFETY: The consumer holds the protection domain.
    let (device, pd) = unsafe { pd::get::<D>(pd) };
    publish::<D>(|| match kind {
        bindings::IB_MR_TYPE_MEM_REG => D::Mr::allocate(device, pd, pages).map(Some),
        _ => Err(EOPNOTSUPP),
    })
}

/// # Safety
///
/// Only the core may call this, as `map_mr_sg` of a device of `D`.
pub(crate) unsafe extern "C" fn map<D: Driver>(
    mr: *mut bindings::ib_mr,
    list: *mut bindings::scatterlist,
    count: c_int,
    offset: *mut c_uint,
) -> c_int {
    from_result(|| {
        // SAFETY: The consumer holds the region.
        let region = unsafe { get::<D>(mr) }?;
        // INVARIANT: These are the arguments.
        Ok(region
            .map(ScatterList {
                mr,
                list,
                count,
                offset,
                _call: PhantomData,
            })?
            .try_into()?)
    })
}

/// # Safety
///
/// Only the core may call this, as `advise_mr` of a device of `D`.
pub(crate) unsafe extern "C" fn advise<D: Driver>(
    pd: *mut bindings::ib_pd,
    advice: u32,
    _flags: u32,
    list: *mut bindings::ib_sge,
    count: u32,
    _: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    // The only flag asks to wait for the pages, which this always does.
    status(|| {
        let advice = match advice {
            bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH => Advice::Read,
            bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE => Advice::Write,
            bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT => Advice::Present,
            _ => return Err(EOPNOTSUPP),
        };
        if count == 0 {
            return Ok(());
        }
        // SAFETY: The core holds the protection domain, and its own copy of the list.
        let ((device, pd), list) = unsafe {
            (
                pd::get::<D>(pd),
                slice::from_raw_parts(list, count as usize),
            )
        };
        list.iter()
            .try_for_each(|sge| D::Mr::prefetch(device, pd, sge.into(), advice))
    })
}

/// # Safety
///
/// Only the core may call this, as `dereg_mr` of a device of `D`.
pub(crate) unsafe extern "C" fn destroy<D: Driver>(
    mr: *mut bindings::ib_mr,
    _: *mut bindings::ib_udata,
) -> c_int {
    // When a context closes, the core tries again once the windows are gone.
    // SAFETY: The core holds the region.
    if unsafe { get::<D>(mr) }.is_ok_and(D::Mr::has_windows) {
        return EBUSY.to_errno();
    }
    // SAFETY: `publish` made the box, and this is the last operation on it.
    drop(unsafe { KBox::from_raw(mr.cast::<Region<D>>()) });
    0
}
