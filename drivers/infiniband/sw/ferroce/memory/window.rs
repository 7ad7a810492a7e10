// SPDX-License-Identifier: GPL-2.0

//! Memory windows.

use super::{region::Pages, Binding, Grant, Key, Need};
use crate::quota::Share;
use kernel::prelude::*;
use rdma::{Access, WindowType};
use roce::Fault;
use sync::{BhOff, BhRwLock, Table};

struct Bound {
    grant: Grant,
    region: u32,
    /// Where the window starts under the region's key.
    address: u64,
    qp: u32,
    _region: Share,
}

#[pin_data]
pub(crate) struct Window {
    pd: u64,
    kind: WindowType,
    /// Read-locked during each copy, so that unbinding outwaits them.
    #[pin]
    bound: BhRwLock<Option<Bound>>,
}

impl Window {
    pub(crate) fn new(pd: u64, kind: WindowType) -> impl PinInit<Self> {
        pin_init!(Self { pd, kind, bound <- BhRwLock::new(None) })
    }

    fn serves(&self, bound: &Bound, qp: u32) -> bool {
        self.kind == WindowType::One || bound.qp == qp
    }

    /// Runs `f` on the pages and the offset of a range, if the access of `qp`'s peer is allowed.
    pub(super) fn access<R>(
        &self,
        (key, address, length): (u32, Option<u64>, u64),
        need: Need,
        (keys, qp): (&Table<Key>, u32),
        bh: &BhOff,
        f: impl FnOnce(Pages<'_>, u64) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        if self.pd != need.pd || !need.is_remote() {
            return Err(Fault::Denied);
        }
        self.bound.read(bh, |bound| {
            let bound = bound
                .as_ref()
                .filter(|bound| self.serves(bound, qp))
                .ok_or(Fault::Denied)?;
            let offset =
                bound
                    .grant
                    .offset(key, address.unwrap_or(bound.grant.iova), length, need.right)?;
            let address = bound.address.checked_add(offset).ok_or(Fault::Denied)?;
            // Binding can race with deregistration, so the region is checked again.
            let entry = Key::find(keys, bound.region, bh)?;
            let region = entry.region().ok_or(Fault::Denied)?.user_in(self.pd)?;
            f(
                region.pages(),
                region
                    .grant
                    .offset(bound.region, address, length, Some(Access::Bind))?,
            )
        })
    }

    /// Binds the window, whose key is `key` but for its lower bits, for `qp` in `pd`.
    pub(crate) fn bind(
        &self,
        key: u32,
        binding: &Binding,
        (keys, qp, pd): (&Table<Key>, u32, u64),
        bh: &BhOff,
    ) -> Result<(), Fault> {
        let zero_based = binding.access.contains(Access::ZeroBased);
        let valid = match self.kind {
            WindowType::One => !zero_based,
            WindowType::Two => binding.length != 0,
        };
        if !valid || self.pd != pd {
            return Err(Fault::Denied);
        }
        let mut new = None;
        if binding.length != 0 {
            let entry = Key::find(keys, binding.region, bh)?;
            let region = entry.region().ok_or(Fault::Denied)?.user_in(pd)?;
            region.grant.offset(
                binding.region,
                binding.address,
                binding.length,
                Some(Access::Bind),
            )?;
            if binding
                .access
                .contains_any(Access::RemoteWrite | Access::RemoteAtomic)
                && !region.grant.access.contains(Access::LocalWrite)
            {
                return Err(Fault::Denied);
            }
            let windows = region.windows.as_ref().ok_or(Fault::Denied)?;
            new = Some(Bound {
                grant: Grant {
                    key: Key::with_variant(key, binding.key),
                    access: binding.access,
                    iova: if zero_based { 0 } else { binding.address },
                    length: binding.length,
                },
                region: binding.region,
                address: binding.address,
                qp,
                _region: windows.take(1).map_err(|_| Fault::Denied)?,
            });
        }
        self.bound.write(bh, |bound| {
            if self.kind == WindowType::Two && bound.is_some() {
                return Err(Fault::Denied);
            }
            *bound = new;
            Ok(())
        })
    }

    /// Unbinds a window of type 2. With `peer_of`, that queue pair's peer is asking.
    pub(crate) fn invalidate(
        &self,
        key: u32,
        pd: u64,
        peer_of: Option<u32>,
        bh: &BhOff,
    ) -> Result<(), Fault> {
        if self.kind == WindowType::One || self.pd != pd {
            return Err(Fault::Denied);
        }
        self.bound.write(bh, |bound| {
            let allowed =
                |b: &Bound| b.grant.key == key && peer_of.is_none_or(|qp| self.serves(b, qp));
            if !bound.as_ref().is_none_or(allowed) {
                return Err(Fault::Denied);
            }
            *bound = None;
            Ok(())
        })
    }
}
