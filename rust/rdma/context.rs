// SPDX-License-Identifier: GPL-2.0

//! User contexts: a program's driver-specific arguments, and what it may map.
//!
//! Offsets come from a table of our own rather than from
//! `rdma_user_mmap_entry_insert`, whose entries must not outlive their context
//! and whose search takes time in proportion to their number.

use crate::{
    object::{status, Object},
    SharedMemory,
};
use core::{marker::PhantomData, ops::Deref, ptr::NonNull};
use kernel::{
    error::to_result, mm::virt::VmaNew, page::PAGE_SHIFT, prelude::*, sync::Arc, uaccess::UserSlice,
};
use rdma_bindings as bindings;
use sync::{Owner, Table};

const MAX_MAPPINGS: u32 = 1 << 23;

pub(crate) type Storage = Object<bindings::ib_ucontext, Arc<Table<SharedMemory>>>;

/// Memory that one context may map for as long as this lives. Dropping it sleeps.
pub struct Mapping(Owner<SharedMemory>);

impl Mapping {
    /// Returns the offset to pass to `mmap`.
    pub fn offset(&self) -> u64 {
        u64::from(Owner::number(&self.0)) << PAGE_SHIFT
    }
}

impl Deref for Mapping {
    type Target = SharedMemory;

    #[inline]
    fn deref(&self) -> &SharedMemory {
        &self.0
    }
}

/// The driver-specific part of a verb that a program called.
///
/// # Invariants
///
/// `udata` belongs to a verb that is running in this thread, in a context of ours.
pub struct UserData<'a> {
    udata: NonNull<bindings::ib_udata>,
    _verb: PhantomData<&'a ()>,
}

impl UserData<'_> {
    /// Returns `None` for kernel consumers.
    ///
    /// # Safety
    ///
    /// `udata` must be the argument of the running operation, which the result must not outlive.
    pub(crate) unsafe fn from_raw(udata: *mut bindings::ib_udata) -> Option<Self> {
        NonNull::new(udata).map(|udata| Self {
            udata,
            _verb: PhantomData,
        })
    }

    fn raw(&self) -> &bindings::ib_udata {
        // SAFETY: By the type's invariants.
        unsafe { self.udata.as_ref() }
    }

    /// Reads the program's request, which may be longer only by zeroes.
    pub fn request<const N: usize>(&self) -> Result<[u8; N]> {
        if self.raw().inlen < N {
            return Err(EINVAL);
        }
        let mut bytes = [0; N];
        let from = UserPtr::from_ptr(self.raw().inbuf.cast_mut());
        UserSlice::new(from, N).reader().read_slice(&mut bytes)?;
        let rest = self.raw().inlen.wrapping_sub(N);
        // SAFETY: By the type's invariants; the range lies within the request.
        match unsafe { bindings::ib_is_udata_cleared(self.udata.as_ptr(), N, rest) } {
            true => Ok(bytes),
            false => Err(EOPNOTSUPP),
        }
    }

    /// Returns how long a reply the program expects.
    pub fn reply_len(&self) -> usize {
        self.raw().outlen
    }

    /// Sends the reply, which must fit; the rest of the program's buffer is cleared.
    pub fn reply(&self, bytes: &[u8]) -> Result {
        if self.reply_len() < bytes.len() {
            return Err(EINVAL);
        }
        // SAFETY: By the type's invariants; the pointer and length are those of a slice.
        to_result(unsafe {
            bindings::_ib_respond_udata(self.udata.as_ptr(), bytes.as_ptr().cast(), bytes.len())
        })
    }

    /// Allocates at least `size` bytes that the program's context may map.
    pub fn share(&self, size: usize) -> Result<Mapping> {
        // SAFETY: A verb that has user data holds its context, which `create` made.
        let table = unsafe { Storage::get(bindings::udata_to_ucontext(self.udata.as_ptr())) };
        Ok(Mapping(
            table.reserve_next()?.publish(SharedMemory::new(size)?)?,
        ))
    }
}

/// # Safety
///
/// Only the core may call this, as `alloc_ucontext`.
pub(crate) unsafe extern "C" fn create(
    context: *mut bindings::ib_ucontext,
    _: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core allocated the size that the device gave it.
    unsafe { Storage::create(context, || Table::new(1..=i32::MAX as u32, MAX_MAPPINGS)) }
}

/// # Safety
///
/// Only the core may call this, as `dealloc_ucontext`.
pub(crate) unsafe extern "C" fn destroy(context: *mut bindings::ib_ucontext) {
    // SAFETY: This is the last operation on the context.
    unsafe { Storage::destroy(context) };
}

/// # Safety
///
/// Only the core may call this, as `mmap`.
pub(crate) unsafe extern "C" fn mmap(
    context: *mut bindings::ib_ucontext,
    vma: *mut bindings::vm_area_struct,
) -> c_int {
    // SAFETY: The core holds the context, and the mapping is being set up.
    let (table, page, vma) = unsafe {
        (
            Storage::get(context),
            (*vma).vm_pgoff,
            VmaNew::from_raw(vma),
        )
    };
    status(|| table.get(page.try_into()?).ok_or(EINVAL)?.map_into(vma))
}
