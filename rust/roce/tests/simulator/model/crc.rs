// SPDX-License-Identifier: GPL-2.0

//! CRC-32 without inversions, as the kernel's `crc32_le`.

const TABLE: [u32; 256] = {
    let mut table = [0; 256];
    let mut step = 0;
    while step < 256 * 8 {
        let crc = if step % 8 == 0 {
            step as u32 / 8
        } else {
            table[step / 8]
        };
        table[step / 8] = (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
        step += 1;
    }
    table
};

pub(crate) fn crc32_le(crc: u32, bytes: &[u8]) -> u32 {
    bytes.iter().fold(crc, |crc, &byte| {
        (crc >> 8) ^ TABLE[usize::from(crc as u8 ^ byte)]
    })
}
