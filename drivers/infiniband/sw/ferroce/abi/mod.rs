// SPDX-License-Identifier: GPL-2.0

//! The user ABI of `rdma_user_rxe.h`.
//!
//! Everything read here may be changing: it is copied once, and checked after.

pub(crate) mod cqe;
pub(crate) mod response;
mod ring;
pub(crate) mod wqe;

pub(crate) use ring::Ring;

/// Returns the `N` bytes at `offset` of a snapshot.
#[inline]
fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    let field = bytes.get(offset..).and_then(|rest| rest.first_chunk());
    field.copied().unwrap_or([0; N])
}

#[inline]
fn get_u32(bytes: &[u8], offset: usize) -> u32 {
    u32::from_ne_bytes(field(bytes, offset))
}

#[inline]
fn get_u64(bytes: &[u8], offset: usize) -> u64 {
    u64::from_ne_bytes(field(bytes, offset))
}

#[inline]
fn put<const N: usize>(bytes: &mut [u8], offset: usize, value: [u8; N]) {
    if let Some(field) = bytes
        .get_mut(offset..)
        .and_then(|rest| rest.first_chunk_mut())
    {
        *field = value;
    }
}
