// SPDX-License-Identifier: GPL-2.0

//! A queue over memory that the caller provides.

use core::ops::DerefMut;

/// How the caller allocates the tables of a queue pair.
pub trait Storage {
    /// An owned array.
    type Slice<T>: DerefMut<Target = [T]>;
}

/// A first-in, first-out queue, indexed from its oldest item.
pub(crate) struct Ring<S: Storage, T> {
    slots: S::Slice<T>,
    head: u32,
    len: u32,
}

impl<S: Storage, T> Ring<S, T> {
    pub(crate) fn new(slots: S::Slice<T>) -> Self {
        Self {
            slots,
            head: 0,
            len: 0,
        }
    }

    /// Moves the queue to `slots`, keeping the newest items that fit.
    pub(crate) fn replace(&mut self, slots: S::Slice<T>) -> S::Slice<T>
    where
        T: Copy,
    {
        let old = core::mem::replace(self, Self::new(slots));
        for &item in (0..old.len).filter_map(|position| old.get(position)) {
            if self.is_full() {
                self.pop();
            }
            self.push(item);
        }
        old.slots
    }

    pub(crate) fn clear(&mut self) {
        self.head = 0;
        self.len = 0;
    }

    pub(crate) fn len(&self) -> u32 {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len as usize >= self.slots.len()
    }

    fn index(&self, position: u32) -> usize {
        let index = self.head.wrapping_add(position) as usize;
        index.checked_sub(self.slots.len()).unwrap_or(index)
    }

    pub(crate) fn get(&self, position: u32) -> Option<&T> {
        let slot = self.slots.get(self.index(position));
        slot.filter(|_| position < self.len)
    }

    pub(crate) fn get_mut(&mut self, position: u32) -> Option<&mut T> {
        let index = self.index(position);
        self.slots.get_mut(index).filter(|_| position < self.len)
    }

    /// Appends `item`; the caller has made sure that there is room.
    pub(crate) fn push(&mut self, item: T) {
        let index = self.index(self.len);
        if let (false, Some(slot)) = (self.is_full(), self.slots.get_mut(index)) {
            *slot = item;
            self.len = self.len.wrapping_add(1);
        }
    }

    pub(crate) fn pop(&mut self) {
        if let Some(len) = self.len.checked_sub(1) {
            self.head = self.index(1) as u32;
            self.len = len;
        }
    }

    /// The first item for which `reached` holds, given that it holds for all later ones.
    pub(crate) fn search(&self, reached: impl Fn(&T) -> bool) -> Option<(u32, &T)> {
        let oldest = self.get(0)?;
        if reached(oldest) {
            return Some((0, oldest));
        }
        let (mut low, mut high) = (1u32, self.len);
        while low < high {
            let middle = low.wrapping_add(high) >> 1;
            if reached(self.get(middle)?) {
                high = middle;
            } else {
                low = middle.wrapping_add(1);
            }
        }
        Some((low, self.get(low)?))
    }
}
