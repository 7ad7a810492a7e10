// SPDX-License-Identifier: GPL-2.0

//! As much of the `kernel` crate as decoding a work request touches.

include!(concat!(env!("OUT_DIR"), "/impl_flags.rs"));

pub mod prelude {
    use std::ops::{Deref, DerefMut};

    pub type Result<T = (), E = ()> = std::result::Result<T, E>;
    pub const GFP_KERNEL_ACCOUNT: u32 = 0;

    pub struct KVec<T>(Vec<T>);

    impl<T: Clone> KVec<T> {
        #[allow(clippy::result_unit_err)]
        pub fn from_elem(value: T, count: usize, _flags: u32) -> Result<Self> {
            Ok(Self(vec![value; count]))
        }
    }

    impl<T> Deref for KVec<T> {
        type Target = [T];

        fn deref(&self) -> &[T] {
            &self.0
        }
    }

    impl<T> DerefMut for KVec<T> {
        fn deref_mut(&mut self) -> &mut [T] {
            &mut self.0
        }
    }
}
