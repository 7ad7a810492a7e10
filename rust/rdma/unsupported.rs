// SPDX-License-Identifier: GPL-2.0

//! A stand-in for each kind of object that a driver does not offer.

use crate::*;
use core::net::Ipv6Addr;
use kernel::prelude::*;

/// An object that cannot be created: every attempt fails with `EOPNOTSUPP`.
pub enum Unsupported {}

/// Implements the functions that would create one, and the methods that need one.
macro_rules! refuse {
    ($trait:ident {
        $(fn $function:ident($($argument:ty),*) -> $created:ty;)*
    } {
        $(fn $method:ident($($operand:ty),*) $(-> $result:ty)?;)*
    }) => {
        impl<D: Driver> $trait<D> for Unsupported {
            $(fn $function($(_: $argument),*) -> $created {
                Err(EOPNOTSUPP)
            })*
            $(fn $method(&self, $(_: $operand),*) $(-> $result)? {
                match *self {}
            })*
        }
    };
}

refuse!(AddressHandle {
    fn new(&D, &D::Pd, AddressVector, Option<UserData<'_>>) -> Result<Self>;
} {
    fn vector() -> &AddressVector;
});

refuse!(CompletionQueue {
    fn new(&D, u32, CqHandle, Option<UserData<'_>>) -> Result<Self>;
} {
    fn capacity() -> u32;
    fn resize(u32, UserData<'_>) -> Result;
    fn poll(&mut CompletionSink<'_>);
    fn arm(Notify) -> bool;
});

refuse!(SharedReceiveQueue {
    fn new(&D, &D::Pd, SrqAttributes, SrqHandle, Option<UserData<'_>>) -> Result<Self>;
} {
    fn modify(Option<u32>, Option<u32>, Option<UserData<'_>>) -> Result;
    fn attributes() -> Result<SrqAttributes>;
    fn post(PostedWork<'_>) -> Result;
});

refuse!(QueuePair {
    fn new(&D, QpSetup<'_, D>) -> Result<Self>;
} {
    fn number() -> u32;
    fn capacity() -> QpCapacity;
    fn modify(&QpChange<'_>) -> Result;
    fn attributes() -> Result<QpAttributes>;
    fn describe(&mut Details<'_>) -> Result;
    fn post_send(PostedSend<'_, D>) -> Result;
    fn post_receive(PostedWork<'_>) -> Result;
    fn doorbell() -> Result;
    fn attach(Ipv6Addr) -> Result;
    fn detach(Ipv6Addr) -> Result;
});

refuse!(MemoryRegion {
    fn register(&D, &D::Pd, UserMemory<'_>, UserRange, AccessFlags) -> Result<Self>;
    fn allocate(&D, &D::Pd, u32) -> Result<Self>;
    fn prefetch(&D, &D::Pd, Segment, Advice) -> Result;
} {
    fn reregister(&D, &D::Pd, UserMemory<'_>, Option<UserRange>, Option<AccessFlags>) -> Result<Self>;
    fn map(ScatterList<'_>) -> Result<u32>;
    fn key() -> u32;
    fn has_windows() -> bool;
});

refuse!(MemoryWindow {
    fn new(&D, &D::Pd, WindowType) -> Result<Self>;
} {
    fn key() -> u32;
});
