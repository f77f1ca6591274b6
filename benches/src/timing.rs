//! Timings and their quantiles.

use std::time::Instant;

use anyhow::Result;
use cenote_store::block_on;

/// Runs some work to its end, and gives the milliseconds that it took with its result.
pub(crate) fn timed<T: Send>(
    work: impl Future<Output = cenote_format::Result<T>> + Send,
) -> Result<(f64, T)> {
    let start = Instant::now();
    let result = block_on(work)?;
    Ok((start.elapsed().as_secs_f64() * 1e3, result))
}

/// The value that a share of `values` lies below, interpolated as NumPy does. There must be one.
pub(crate) fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = (sorted.len() - 1) as f64 * share;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

pub(crate) fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}
