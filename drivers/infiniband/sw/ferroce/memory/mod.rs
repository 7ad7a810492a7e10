// SPDX-License-Identifier: GPL-2.0

//! Keys, and the only route from a key to bytes.

mod accessor;
mod buffers;
mod key;
mod region;
mod window;

pub(crate) use accessor::{Accessor, PageRequest, Paging};
pub(crate) use buffers::Buffers;
pub(crate) use key::{Grant, Key, Need};
pub(crate) use region::{Region, UserPages};
pub(crate) use window::{Binding, Window};
