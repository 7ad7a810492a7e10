// SPDX-License-Identifier: GPL-2.0

//! Packet sequence numbers.

const MASK: u32 = (1 << 24) - 1;

/// Half of the PSN space: the most that may be outstanding.
pub(crate) const HALF_SPACE: u32 = 1 << 23;

/// A 24-bit packet sequence number. It wraps, so it has no order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Psn(u32);

impl Psn {
    /// Takes the low 24 bits of `value`.
    #[inline]
    pub const fn new(value: u32) -> Self {
        Self(value & MASK)
    }

    /// The number itself.
    #[inline]
    pub const fn get(self) -> u32 {
        self.0
    }

    /// The PSN `count` packets later.
    #[inline]
    pub const fn plus(self, count: u32) -> Self {
        Self::new(self.0.wrapping_add(count))
    }

    /// How many packets lie from `earlier` up to this one.
    #[inline]
    pub const fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0) & MASK
    }
}

/// A PSN extended so that it never wraps, and so has an order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Seq(u64);

impl Seq {
    /// The start of a connection, with room below it for duplicates.
    pub(crate) fn start(psn: Psn) -> Self {
        Self(u64::from(psn.0) | (1 << 24))
    }

    #[inline]
    pub(crate) fn psn(self) -> Psn {
        Psn::new(self.0 as u32)
    }

    /// Extends `psn` to the value nearest to this one.
    #[inline]
    pub(crate) fn nearest(self, psn: Psn) -> Self {
        match psn.since(self.psn()) {
            ahead @ ..HALF_SPACE => self.plus(ahead),
            _ => self.minus(self.psn().since(psn)),
        }
    }

    #[inline]
    pub(crate) fn plus(self, count: u32) -> Self {
        Self(self.0.wrapping_add(count.into()))
    }

    #[inline]
    pub(crate) fn minus(self, count: u32) -> Self {
        Self(self.0.wrapping_sub(count.into()))
    }

    /// The distance from `earlier`, or zero if that is in fact later.
    #[inline]
    pub(crate) fn since(self, earlier: Self) -> u32 {
        u32::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(u32::MAX)
    }
}
