// SPDX-License-Identifier: GPL-2.0

//! Memory windows.

use super::Pd;
use crate::{
    device::Ferroce,
    memory::{Key, Window},
    quota::Share,
};
use kernel::prelude::*;
use rdma::WindowType;
use sync::Owner;

pub(crate) struct Mw {
    _entry: Owner<Key>,
    key: u32,
    _share: Share,
}

impl rdma::MemoryWindow<Ferroce> for Mw {
    fn new(ferroce: &Ferroce, pd: &Pd, kind: WindowType) -> Result<Self> {
        let share = ferroce.quotas.windows.take(1)?;
        let (place, key) = Key::reserve(&ferroce.device.keys)?;
        let window = KBox::pin_init(Window::new(pd.id, kind), GFP_KERNEL_ACCOUNT)?;
        Ok(Self {
            _entry: place.publish(Key::Window(window))?,
            key,
            _share: share,
        })
    }

    fn key(&self) -> u32 {
        self.key
    }
}
