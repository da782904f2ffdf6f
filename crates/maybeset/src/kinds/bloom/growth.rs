//! The further layers of a `bloom` that has filled.
//!
//! The first layer was sized for 98% of the rate p. Layer i from 1 up gets 1.5% of p times (1 - r) r^(i-1),
//! and keys with equal hashes may take 0.4%. The sum stays under p however far it grows.

use libm::pow;

use crate::blocks::{Geometry, model};
use crate::kinds::series;
use crate::store::{Shape, Spec};

/// The entries that fit in the one page of a `bloom`'s header.
pub(super) const MAX_LAYERS: usize = 28;

const LAYERS_SHARE: f64 = 0.015;
const COLLISIONS_SHARE: f64 = 0.004;

/// The r above.
const TIGHTENING: f64 = 0.8;

/// The second layer takes at least this many keys, so that the last takes over 10^11.
const LEAST_KEYS: u64 = 4096;

/// The fill at which the first layer holds its capacity. The fill misses the keys that were false
/// positives when they came, so it is lower by their number, less what chance may take from that.
pub(crate) fn first_limit(first: &Shape) -> u64 {
    const STEPS: u32 = 16;
    let step = first.capacity as f64 / f64::from(STEPS);
    let rate_in = |index| model::rate(Geometry::of(first), (f64::from(index) + 0.5) * step);
    let missed = (0..STEPS).map(rate_in).sum::<f64>() * step;
    first.capacity - (missed - 6.0 * missed.sqrt()) as u64
}

/// The second layer has half the capacity of the first, so that a few keys too many cost little, and
/// each later one has twice that of the one before.
pub(crate) fn next_shape(spec: &Spec, index: usize, before: &Shape) -> Option<Shape> {
    let capacity =
        if index == 1 { LEAST_KEYS.max(before.capacity / 2) } else { 2 * before.capacity };
    // Its keys cannot be hashed again, so it stops where its hash no longer tells them apart.
    let all_keys = spec.capacity as f64 + 2.0 * capacity as f64;
    if spec.hasher.function.floor(all_keys) > COLLISIONS_SHARE * spec.probe_rate()
        || capacity > series::MAX_KEYS
    {
        return None;
    }
    let share = LAYERS_SHARE * (1.0 - TIGHTENING) * pow(TIGHTENING, (index - 1) as f64);
    Some(series::shape(spec, capacity, share * spec.probe_rate()))
}
