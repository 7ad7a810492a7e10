// SPDX-License-Identifier: GPL-2.0

//! The state machines, with the fuzzer choosing each packet, request and delay.

#![no_main]

mod model;

use model::{hostile::face_any_peer, rng::Rng, MS, US};

libfuzzer_sys::fuzz_target!(|choices: &[u8]| face_any_peer(&mut Rng::steered(choices)));
