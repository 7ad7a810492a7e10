// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use super::Pd;
use crate::{
    device::Ferroce,
    limits,
    memory::{Grant, Key, Region, UserPages},
    quota::Share,
};
use kernel::{prelude::*, sync::Arc};
use rdma::{Access, AccessFlags, Advice, ScatterList, Segment, UserMemory, UserRange};
use sync::Owner;

pub(crate) struct Mr {
    /// Dropping it waits for every copy in flight.
    entry: Owner<Key>,
    key: u32,
    /// What a program registered.
    range: Option<UserRange>,
    _share: Share,
}

impl Mr {
    fn new(
        ferroce: &Ferroce,
        range: Option<UserRange>,
        region: impl FnOnce(u32) -> Result<Region>,
    ) -> Result<Self> {
        let share = ferroce.quotas.regions.take(1)?;
        let (place, key) = Key::reserve(&ferroce.device.keys)?;
        Ok(Self {
            entry: place.publish(Key::Region(region(key)?))?,
            key,
            range,
            _share: share,
        })
    }

    /// Registers `range`, on `pages` if they are at hand.
    fn for_user(
        ferroce: &Ferroce,
        pd: &Pd,
        memory: UserMemory<'_>,
        (range, access): (UserRange, AccessFlags),
        pages: Option<UserPages>,
    ) -> Result<Self> {
        let iova = if access.contains(Access::ZeroBased) {
            0
        } else {
            range.iova
        };
        iova.checked_add(range.length.saturating_sub(1))
            .ok_or(EINVAL)?;
        Self::new(ferroce, Some(range), |key| {
            let pages = match pages {
                Some(pages) => pages,
                None if access.contains(Access::OnDemand) => {
                    UserPages::OnDemand(Arc::pin_init(memory.follow(&range), GFP_KERNEL_ACCOUNT)?)
                }
                None => {
                    UserPages::Pinned(Arc::new(memory.pin(&range, access)?, GFP_KERNEL_ACCOUNT)?)
                }
            };
            Region::for_user(
                pd.id,
                Grant {
                    key,
                    access,
                    iova,
                    length: range.length,
                },
                pages,
            )
        })
    }
}

impl rdma::MemoryRegion<Ferroce> for Mr {
    fn register(
        ferroce: &Ferroce,
        pd: &Pd,
        memory: UserMemory<'_>,
        range: UserRange,
        access: AccessFlags,
    ) -> Result<Self> {
        Self::for_user(ferroce, pd, memory, (range, access), None)
    }

    fn reregister(
        &self,
        ferroce: &Ferroce,
        pd: &Pd,
        memory: UserMemory<'_>,
        range: Option<UserRange>,
        access: Option<AccessFlags>,
    ) -> Result<Self> {
        let old = self.entry.region().and_then(Region::user).ok_or(EINVAL)?;
        let access = access.unwrap_or(old.grant.access);
        let writes = access.contains_any(Access::LocalWrite | Access::Bind);
        let suitable = match &old.pages {
            UserPages::Pinned(umem) => {
                !access.contains(Access::OnDemand) && (umem.is_writable() || !writes)
            }
            UserPages::OnDemand(_) => access.contains(Access::OnDemand),
        };
        let pages = (range.is_none() && suitable).then(|| old.pages.clone());
        Self::for_user(
            ferroce,
            pd,
            memory,
            (range.or(self.range).ok_or(EINVAL)?, access),
            pages,
        )
    }

    fn allocate(ferroce: &Ferroce, pd: &Pd, pages: u32) -> Result<Self> {
        if pages > limits::FAST_REGISTRATION_PAGES {
            return Err(EINVAL);
        }
        Self::new(ferroce, None, |_| {
            Region::for_fast_registration(pd.id, pages)
        })
    }

    fn map(&self, list: ScatterList<'_>) -> Result<u32> {
        self.entry.region().ok_or(EINVAL)?.map(list)
    }

    fn prefetch(ferroce: &Ferroce, pd: &Pd, segment: Segment, advice: Advice) -> Result {
        let (grant, pages) = Key::on_demand(&ferroce.device.keys, segment.key, Some(pd.id))?;
        let write = advice == Advice::Write;
        if write && !grant.access.contains(Access::LocalWrite) {
            return Err(EPERM);
        }
        let offset = grant.offset(segment.key, segment.address, segment.length.into(), None);
        pages.fetch(
            offset.map_err(|_| EFAULT)? as usize,
            segment.length as usize,
            write,
            advice != Advice::Present,
        )
    }

    fn key(&self) -> u32 {
        self.key
    }

    fn has_windows(&self) -> bool {
        self.entry
            .region()
            .and_then(Region::user)
            .and_then(|region| region.windows.as_ref())
            .is_some_and(|windows| windows.is_used())
    }
}
