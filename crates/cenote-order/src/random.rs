//! The generator behind every order and random transform.
//!
//! A run is replayed from its seed, so these numbers must never change. That is why they are
//! written out here: `rand` promises no stable values across its versions.

const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;
const FEISTEL_ROUNDS: usize = 8;
/// A Feistel network on fewer bits reaches some permutations much more often than others.
const MIN_HALF_BITS: u32 = 4;
/// Each round waits for the one before, so a core works on this many numbers in the time of two.
const SIDE_BY_SIDE: usize = 8;

/// What numbers are drawn for. Each purpose has a stream of its own.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// The full shuffle.
    Rows = 1,
    /// The order of blocks.
    Blocks = 2,
    /// The order within a window of blocks.
    Window = 3,
    /// Crops and flips.
    Transform = 4,
    /// The hash of the rows in a saved state.
    RowHash = 5,
    /// Clips and windows of audio.
    Time = 6,
    /// The seed that a closure gets.
    Closure = 7,
    /// The length of a lane's first window.
    Cut = 8,
    /// What the rows of a batch are mixed with.
    Mix = 9,
}

/// SplitMix64's output function, a bijection.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Takes one word of a key into a state.
pub(crate) fn absorb(state: u64, word: u64) -> u64 {
    mix(state.wrapping_add(GOLDEN_GAMMA)) ^ word
}

/// SplitMix64.
#[derive(Clone)]
pub struct Random(u64);

impl Random {
    /// The stream of a purpose and a key.
    pub fn new(purpose: Purpose, key: &[u64]) -> Self {
        Self(mix(key.iter().copied().fold(purpose as u64, absorb)))
    }

    /// The next output.
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN_GAMMA);
        mix(self.0)
    }

    /// A number in `0..bound`, with a bias of at most `bound` in 2⁶⁴.
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.bits()) * u128::from(bound)) >> 64) as u64
    }

    /// A number in `low..high`.
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * ((self.bits() >> 11) as f64 / (1u64 << 53) as f64)
    }
}

/// A keyed bijection on `0..len`, in constant memory.
pub(crate) struct Permutation {
    len: u64,
    half_bits: u32,
    keys: [u64; FEISTEL_ROUNDS],
}

impl Permutation {
    pub(crate) fn new(len: u64, random: &mut Random) -> Self {
        let bits = u64::BITS - len.leading_zeros();
        let half_bits = bits.div_ceil(2).max(MIN_HALF_BITS);
        Self { len, half_bits, keys: std::array::from_fn(|_| random.bits()) }
    }

    /// The network permutes a power of four. Applying it until the result is in range stays on
    /// the cycle of `index`, which is in range itself, so the walk ends and is a bijection.
    pub(crate) fn get(&self, mut index: u64) -> u64 {
        loop {
            [index] = self.network([index]);
            if index < self.len {
                return index;
            }
        }
    }

    /// Replaces each index with what [`get`](Self::get) gives for it.
    pub(crate) fn apply(&self, indexes: &mut [u64]) {
        let mut walking: Vec<usize> = (0..indexes.len()).collect();
        while walking.len() >= SIDE_BY_SIDE {
            let whole = walking.len() - walking.len() % SIDE_BY_SIDE;
            let mut kept = 0;
            for first in (0..whole).step_by(SIDE_BY_SIDE) {
                let slots: [usize; SIDE_BY_SIDE] = std::array::from_fn(|at| walking[first + at]);
                let permuted = self.network(slots.map(|slot| indexes[slot]));
                for (slot, index) in slots.into_iter().zip(permuted) {
                    indexes[slot] = index;
                    // Up to three in four go round again, and a branch on that would be mispredicted.
                    walking[kept] = slot;
                    kept += usize::from(index >= self.len);
                }
            }
            walking.drain(kept..whole);
        }
        for slot in walking {
            indexes[slot] = self.get(indexes[slot]);
        }
    }

    #[inline]
    fn network<const N: usize>(&self, indexes: [u64; N]) -> [u64; N] {
        let mask = (1 << self.half_bits) - 1;
        let mut halves = indexes.map(|index| (index >> self.half_bits, index & mask));
        for key in &self.keys {
            for (left, right) in &mut halves {
                (*left, *right) = (*right, *left ^ (mix(*right ^ key) & mask));
            }
        }
        halves.map(|(left, right)| left << self.half_bits | right)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn the_generator_is_splitmix64() {
        // The first outputs of the reference implementation from the state 0.
        let mut random = Random(0);
        let outputs = [random.bits(), random.bits(), random.bits()];
        assert_eq!(outputs, [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4, 0x06c4_5d18_8009_454f]);
    }

    #[test]
    fn every_permutation_of_four_is_equally_likely() {
        let mut counts = HashMap::new();
        for seed in 0..4800 {
            let permutation = Permutation::new(4, &mut Random::new(Purpose::Rows, &[seed]));
            *counts.entry([0, 1, 2, 3].map(|index| permutation.get(index))).or_insert(0.0) += 1.0;
        }
        assert_eq!(counts.len(), 24);
        let chi_squared: f64 =
            counts.values().map(|count| (count - 200.0f64).powi(2) / 200.0).sum();
        // The 99.9th percentile at 23 degrees of freedom.
        assert!(chi_squared < 49.7, "{chi_squared}");
    }

    #[test]
    fn many_indexes_at_once_go_where_each_goes_alone() {
        for len in [1, 7, 8, 9, 256, 257, 1000, 5003] {
            let permutation = Permutation::new(len, &mut Random::new(Purpose::Rows, &[len]));
            let mut indexes: Vec<u64> = (0..len).collect();
            permutation.apply(&mut indexes);
            assert!(indexes.into_iter().eq((0..len).map(|index| permutation.get(index))), "{len}");
        }
    }

    #[test]
    fn the_longest_range_does_not_overflow() {
        let permutation = Permutation::new(u64::MAX, &mut Random::new(Purpose::Rows, &[0]));
        assert_ne!(permutation.get(u64::MAX - 1), permutation.get(0));
    }
}
