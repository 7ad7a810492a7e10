// SPDX-License-Identifier: GPL-2.0

//! Fields of structures that are held as bytes.

/// Returns the `N` bytes at `offset` of a snapshot.
#[inline]
pub(super) fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    let field = bytes.get(offset..).and_then(|rest| rest.first_chunk());
    field.copied().unwrap_or([0; N])
}

#[inline]
pub(super) fn get_u32(bytes: &[u8], offset: usize) -> u32 {
    u32::from_ne_bytes(field(bytes, offset))
}

#[inline]
pub(super) fn get_u64(bytes: &[u8], offset: usize) -> u64 {
    u64::from_ne_bytes(field(bytes, offset))
}

#[inline]
pub(super) fn put<const N: usize>(bytes: &mut [u8], offset: usize, value: [u8; N]) {
    if let Some(field) = bytes
        .get_mut(offset..)
        .and_then(|rest| rest.first_chunk_mut())
    {
        *field = value;
    }
}
