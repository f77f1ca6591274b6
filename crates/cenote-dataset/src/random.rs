//! Random numbers that must never repeat.

use rand::{
    Rng, TryRngCore,
    distr::{Distribution, StandardUniform},
    rngs::OsRng,
};

/// A random number from the operating system. Forked processes inherit one state of any generator
/// in memory, and would give their objects and transactions the same names.
pub fn os_random<T>() -> T
where
    StandardUniform: Distribution<T>,
{
    OsRng.unwrap_err().random()
}
