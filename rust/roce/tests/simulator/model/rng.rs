// SPDX-License-Identifier: GPL-2.0

//! Seeded chance, and running a test over many seeds.

use std::panic::{catch_unwind, resume_unwind, RefUnwindSafe};

/// SplitMix64, spelled out so that a seed means the same for ever.
pub(crate) struct Rng {
    state: u64,
    /// A fuzzer's choices, the next one last. Each decides one draw and no other.
    steering: Vec<u8>,
}

impl Rng {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            state: seed,
            steering: Vec::new(),
        }
    }

    #[allow(dead_code, reason = "only rust/fuzz steers")]
    pub(crate) fn steered(choices: &[u8]) -> Self {
        Self {
            state: 0,
            steering: choices.iter().rev().copied().collect(),
        }
    }

    pub(crate) fn next(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let drawn = self.state ^ self.steering.pop().map_or(0, u64::from);
        let mixed = (drawn ^ (drawn >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub(crate) fn below(&mut self, bound: u64) -> u64 {
        self.next() % bound.max(1)
    }

    pub(crate) fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && (self.next() as f64) < probability * u64::MAX as f64
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    pub(crate) fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length.next_multiple_of(8)];
        for chunk in bytes.chunks_exact_mut(8) {
            chunk.copy_from_slice(&self.next().to_le_bytes());
        }
        bytes.truncate(length);
        bytes
    }
}

pub(crate) fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().expect("a whole number"))
}

pub(crate) fn for_each_seed(count: u64, case: impl Fn(u64) + RefUnwindSafe) {
    let seeds = match setting("ROCE_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..setting("ROCE_SEEDS").unwrap_or(count),
    };
    for seed in seeds {
        if let Err(panic) = catch_unwind(|| case(seed)) {
            eprintln!("replay with ROCE_SEED={seed}");
            resume_unwind(panic);
        }
    }
}
