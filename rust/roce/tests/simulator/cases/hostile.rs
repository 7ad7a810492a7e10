// SPDX-License-Identifier: GPL-2.0

//! Seeded runs of the checks that the fuzzers in `rust/fuzz` make.

use crate::model::hostile::{face_any_peer, parse_and_rewrite};
use crate::model::rng::{for_each_seed, Rng};

#[test]
fn no_packet_breaks_a_queue_pair() {
    for_each_seed(3000, |seed| face_any_peer(&mut Rng::new(seed)));
}

#[test]
fn whatever_parses_can_be_written_again() {
    for_each_seed(100_000, |seed| {
        let rng = &mut Rng::new(seed);
        let length = rng.below(80) as usize;
        let mut bytes = rng.bytes(length);
        if let (true, [opcode, flags, key0, key1, ..]) = (rng.chance(0.9), &mut bytes[..]) {
            [*opcode, *flags, *key0, *key1] =
                [*opcode & rng.pick(&[0x1f, 0xff]), *flags & 0xf0, 0xff, 0xff];
        }
        parse_and_rewrite(&bytes);
    });
}
