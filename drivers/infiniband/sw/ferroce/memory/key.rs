// SPDX-License-Identifier: GPL-2.0

//! What a key leads to, and what it allows.
//!
//! The upper 24 bits of a key are a random index into the device's table. The
//! lower 8 start random too, and belong to the consumer.

use super::{Region, Window};
use kernel::prelude::*;
use rdma::{Access, AccessFlags};
use roce::Fault;
use sync::{Ref, Reservation, Table};

const VARIANT_BITS: u32 = 8;
const VARIANT_MASK: u32 = 0xff;

pub(crate) enum Key {
    Region(Region),
    Window(Pin<KBox<Window>>),
}

impl Key {
    /// Takes a place in the table, and returns it with its first key.
    pub(crate) fn reserve(
        keys: &kernel::sync::Arc<Table<Self>>,
    ) -> Result<(Reservation<Self>, u32)> {
        let place = keys.reserve_random()?;
        let key = place.number() << VARIANT_BITS | sync::random_between(0, VARIANT_MASK);
        Ok((place, key))
    }

    /// Finds the entry that `key` would belong to; its lower bits are not checked.
    #[inline]
    pub(crate) fn find(keys: &Table<Self>, key: u32) -> Result<Ref<Self>, Fault> {
        keys.get(key >> VARIANT_BITS).ok_or(Fault::Denied)
    }

    /// Returns `key` with the lower bits of `variant`.
    pub(crate) fn with_variant(key: u32, variant: u32) -> u32 {
        key & !VARIANT_MASK | variant & VARIANT_MASK
    }

    pub(crate) fn region(&self) -> Option<&Region> {
        match self {
            Self::Region(region) => Some(region),
            Self::Window(_) => None,
        }
    }
}

/// What an access needs of a key.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    /// The protection domain that the key must be in.
    pub(crate) pd: u64,
    /// The right; local reads need none.
    pub(crate) right: Option<Access>,
}

impl Need {
    pub(crate) fn is_remote(&self) -> bool {
        self.right.is_some_and(|right| right != Access::LocalWrite)
    }

    pub(crate) fn writes(&self) -> bool {
        matches!(
            self.right,
            Some(Access::LocalWrite | Access::RemoteWrite | Access::RemoteAtomic)
        )
    }
}

/// The addresses and rights that one key grants.
#[derive(Clone, Copy)]
pub(crate) struct Grant {
    pub(crate) key: u32,
    pub(crate) access: AccessFlags,
    pub(crate) iova: u64,
    pub(crate) length: u64,
}

impl Grant {
    /// Returns how far into the grant a range starts, if all of it is allowed.
    #[inline]
    pub(crate) fn offset(
        &self,
        key: u32,
        address: u64,
        length: u64,
        right: Option<Access>,
    ) -> Result<u64, Fault> {
        let offset = address.checked_sub(self.iova).ok_or(Fault::Denied)?;
        let allowed = key == self.key
            && right.is_none_or(|right| self.access.contains(right))
            && self
                .length
                .checked_sub(offset)
                .is_some_and(|room| length <= room);
        allowed.then_some(offset).ok_or(Fault::Denied)
    }
}
