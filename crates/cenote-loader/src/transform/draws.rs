//! The random numbers of one sample's transforms.

use cenote_order::engine::{Purpose, Random};

/// The loader's seed, the epoch and the row's position.
pub(crate) type Key = [u64; 3];

/// A row's numbers for one purpose. Each `stream` has numbers that are independent of the others'.
pub(crate) fn random(purpose: Purpose, key: Key, stream: u64) -> Random {
    let [seed, epoch, position] = key;
    if stream == 0 {
        return Random::new(purpose, &key);
    }
    Random::new(purpose, &[seed, epoch, position, stream])
}

/// Each sort of step draws apart, so columns that have the same geometric steps stay aligned
/// whatever else one of them has.
#[derive(Clone)]
pub(crate) struct Draws {
    pub(super) geometry: Random,
    pub(super) policy: Random,
    pub(super) colour: Random,
}

impl Draws {
    pub(crate) fn new(key: Key, stream: u64) -> Self {
        let [seed, epoch, position] = key;
        let sort = |sort| Random::new(Purpose::Transform, &[seed, epoch, position, stream, sort]);
        Self { geometry: random(Purpose::Transform, key, stream), policy: sort(1), colour: sort(2) }
    }
}

pub(super) fn uniform(random: &mut Random, [low, high]: [f64; 2]) -> f64 {
    random.between(low, high)
}

/// A whole number from 0 to `most`.
pub(super) fn up_to(random: &mut Random, most: usize) -> usize {
    random.below(most as u64 + 1) as usize
}

/// What is certain draws nothing.
pub(crate) fn happens(random: &mut Random, probability: f64) -> bool {
    probability >= 1.0 || random.between(0.0, 1.0) >= 1.0 - probability
}

/// From the standard normal distribution, by Box and Muller's method.
pub(crate) fn normal(random: &mut Random) -> f64 {
    let radius = (-2.0 * (1.0 - random.between(0.0, 1.0)).ln()).sqrt();
    radius * random.between(0.0, std::f64::consts::TAU).cos()
}
