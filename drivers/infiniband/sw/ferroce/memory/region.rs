// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use super::{Grant, Need};
use crate::{limits, quota::Quota};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{Arc, SpinLockIrq},
};
use rdma::{Access, OnDemand, PageList, ScatterList, Umem};
use roce::Fault;
use sync::{BhOff, BhRwLock};

/// A program's memory. Re-registration shares it between two regions for a moment.
#[derive(Clone)]
pub(crate) enum UserPages {
    Pinned(Arc<Umem>),
    OnDemand(Arc<OnDemand>),
}

/// The pages of a region, while access to them is allowed.
#[derive(Clone, Copy)]
pub(super) enum Pages<'a> {
    Pinned(&'a Umem),
    /// With the key of their region.
    OnDemand(&'a OnDemand, u32),
    Listed(&'a PageList),
}

/// A region that a program registered.
pub(crate) struct UserRegion {
    pub(crate) grant: Grant,
    pub(crate) pages: UserPages,
    /// Set if windows may be bound to the region; each then holds a share.
    pub(crate) windows: Option<Arc<Quota>>,
}

impl UserRegion {
    #[inline]
    pub(super) fn pages(&self) -> Pages<'_> {
        match &self.pages {
            UserPages::Pinned(umem) => Pages::Pinned(umem),
            UserPages::OnDemand(pages) => Pages::OnDemand(pages, self.grant.key),
        }
    }
}

/// A kernel consumer's region, which work requests register and invalidate.
#[pin_data]
struct FastRegion {
    /// The pages of the next registration. Consumers map them while the
    /// invalidation of the present one is still queued.
    #[pin]
    mapped: SpinLockIrq<PageList>,
    /// Read-locked during each copy, so that invalidation outwaits them.
    #[pin]
    active: BhRwLock<(Option<Grant>, PageList)>,
}

enum Kind {
    User(UserRegion),
    Fast(Pin<KBox<FastRegion>>),
}

pub(crate) struct Region {
    pd: u64,
    kind: Kind,
}

impl Region {
    pub(crate) fn for_user(pd: u64, grant: Grant, pages: UserPages) -> Result<Self> {
        let binds = grant.access.contains(Access::Bind);
        let windows = binds.then(|| Quota::new(limits::WINDOWS)).transpose()?;
        Ok(Self {
            pd,
            kind: Kind::User(UserRegion {
                grant,
                pages,
                windows,
            }),
        })
    }

    pub(crate) fn for_fast_registration(pd: u64, pages: u32) -> Result<Self> {
        let region = try_pin_init!(FastRegion {
            mapped <- new_spinlock_irq!(PageList::new(pages)?),
            active <- BhRwLock::new((None, PageList::new(pages)?)),
        });
        Ok(Self {
            pd,
            kind: Kind::Fast(KBox::pin_init(region, GFP_KERNEL)?),
        })
    }

    /// Returns a program's region, whatever its protection domain.
    pub(crate) fn user(&self) -> Option<&UserRegion> {
        match &self.kind {
            Kind::User(region) => Some(region),
            Kind::Fast(_) => None,
        }
    }

    /// Returns a program's region, if it is in `pd`.
    pub(crate) fn user_in(&self, pd: u64) -> Result<&UserRegion, Fault> {
        self.user().filter(|_| self.pd == pd).ok_or(Fault::Denied)
    }

    fn fast_in(&self, pd: u64) -> Result<&FastRegion, Fault> {
        match &self.kind {
            Kind::Fast(region) if self.pd == pd => Ok(region),
            _ => Err(Fault::Denied),
        }
    }

    /// Runs `f` on the pages and the offset of a range, if the access is allowed.
    ///
    /// Without an address, the range is the start of the region.
    #[inline(always)]
    pub(super) fn access<R>(
        &self,
        (key, address, length): (u32, Option<u64>, u64),
        need: Need,
        bh: &BhOff,
        f: impl FnOnce(Pages<'_>, u64) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        if self.pd != need.pd {
            return Err(Fault::Denied);
        }
        let offset =
            |grant: &Grant| grant.offset(key, address.unwrap_or(grant.iova), length, need.right);
        match &self.kind {
            Kind::User(region) => f(region.pages(), offset(&region.grant)?),
            Kind::Fast(region) => region.active.read(bh, |(grant, pages)| {
                f(
                    Pages::Listed(pages),
                    offset(grant.as_ref().ok_or(Fault::Denied)?)?,
                )
            }),
        }
    }

    pub(crate) fn map(&self, list: ScatterList<'_>) -> Result<u32> {
        list.map_into(&mut self.fast_in(self.pd).map_err(|_| EINVAL)?.mapped.lock())
    }

    /// Makes the mapped pages reachable under `new`, if the region is free.
    pub(crate) fn register(&self, new: Grant, pd: u64, bh: &BhOff) -> Result<(), Fault> {
        let region = self.fast_in(pd)?;
        region.active.write(bh, |(grant, pages)| {
            let mapped = region.mapped.lock();
            if grant.is_some() || new.length > mapped.length() {
                return Err(Fault::Denied);
            }
            pages.activate(&mapped).map_err(|_| Fault::Denied)?;
            *grant = Some(new);
            Ok(())
        })
    }

    /// Frees a fast registration. Consumers also invalidate those that are free already.
    pub(crate) fn invalidate(&self, key: u32, pd: u64, bh: &BhOff) -> Result<(), Fault> {
        self.fast_in(pd)?.active.write(bh, |(grant, pages)| {
            if grant.is_some_and(|grant| grant.key != key) {
                return Err(Fault::Denied);
            }
            *grant = None;
            pages.clear();
            Ok(())
        })
    }
}
