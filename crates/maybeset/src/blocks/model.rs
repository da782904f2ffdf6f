//! The error model of the blocked layout, and sizing as its inverse.
//!
//! | Symbol | Meaning |
//! | --- | --- |
//! | n, p | keys, and the rate asked for |
//! | B, X | blocks, and probes for each key |
//! | j | probes that landed in one block: Poisson, with mean nX / B |
//! | g(j) | the chance that an absent key passes such a block: (1 - (63/64)^j)^8 |
//!
//! The rate is E[g]^X. The arithmetic uses `libm`, so that every platform picks the same size and
//! filters built apart can be merged.

use libm::{exp, lgamma, log, pow, sqrt};

use super::geometry::{BLOCK_BYTES, Geometry, MAX_PROBES};
use crate::store::Shape;
use crate::types::{Estimate, Forecast};

/// Small enough that a filter of a few megabytes has several to lock or to shard, and large enough
/// that their uneven loads raise the rate by 1% at most.
const MAX_SEGMENT_BLOCKS: u64 = (1 << 20) / BLOCK_BYTES;

/// Each probe is a cache miss, so the fewest are used that keep within this multiple of the
/// textbook size. Where none do, the smallest layout is.
const SPACE_FOR_SPEED: f64 = 1.15;

/// One filter's rate is scattered about the mean, widely if it has few blocks. Sizing allows for
/// this many standard deviations.
const MARGIN: f64 = 3.0;

/// Sizing aims this far under the rate, for 0.4% more bits, so that a measurement of a full filter
/// does not come out above it half the time. That also covers the hash's floor.
const AIM: f64 = 0.98;

/// The bits of the textbook Bloom filter.
pub(crate) fn textbook_bits(keys: f64, rate: f64) -> f64 {
    -keys * log(rate) / (std::f64::consts::LN_2 * std::f64::consts::LN_2)
}

/// The Poisson probabilities of all but a negligible tail of counts, as `(count, probability)`.
pub(crate) fn poisson(mean: f64) -> impl Iterator<Item = (f64, f64)> {
    let reach = 10.0 * sqrt(mean) + 20.0;
    let first = (mean - reach).max(0.0).floor();
    let start = if first > 0.0 { first * log(mean) - lgamma(first + 1.0) } else { 0.0 };
    let next =
        move |&(count, chance): &(f64, f64)| Some((count + 1.0, chance * mean / (count + 1.0)));
    std::iter::successors(Some((first, exp(start - mean))), next)
        .take_while(move |&(count, _)| count <= mean + reach)
}

/// The mean and variance, over blocks, of the chance that one probe passes.
fn one_probe(load: f64) -> (f64, f64) {
    if load <= 0.0 || load > 2000.0 {
        return (f64::from(load > 0.0), 0.0);
    }
    let eighth_power = |x: f64| (0..3).fold(x, |x, _| x * x);
    let (mut mean, mut square, mut slope) = (0.0, 0.0, 0.0);
    // The chances that one given bit of a lane is clear, and that two are.
    let mut clear = None;
    for (count, chance) in poisson(load) {
        let (one, two) =
            clear.unwrap_or_else(|| (pow(63.0 / 64.0, count), pow(62.0 / 64.0, count)));
        let passes = eighth_power(1.0 - one);
        mean += chance * passes;
        square += chance * eighth_power((1.0 - one + 63.0 * (1.0 - 2.0 * one + two)) / 64.0);
        slope += chance * passes * (count - load);
        clear = Some((one * (63.0 / 64.0), two * (62.0 / 64.0)));
    }
    // The total of the counts is fixed, so the part of the variance that follows it drops out.
    (mean.min(1.0), (square - mean * mean - slope * slope / load).max(0.0))
}

/// The rate with `keys` stored, `margin` standard deviations above the mean.
fn rate_with_margin(geometry: Geometry, keys: f64, margin: f64) -> f64 {
    let (blocks, probes) = (geometry.blocks as f64, geometry.probes as f64);
    let at = |keys: f64| {
        let (mean, variance) = one_probe(keys * probes / blocks);
        pow((mean + margin * sqrt(variance / blocks)).min(1.0), probes)
    };
    if geometry.probes == 1 || geometry.segment_bits == 0 {
        return at(keys);
    }
    // A key's probes share a segment, so they all meet its luck: average a light and a heavy one.
    let deviation = sqrt(keys * (1u64 << geometry.segment_bits) as f64).min(keys);
    (at(keys - deviation) + at(keys + deviation)) / 2.0
}

/// The expected rate with `keys` stored.
pub(crate) fn rate(geometry: Geometry, keys: f64) -> f64 {
    rate_with_margin(geometry, keys, 0.0)
}

/// The estimate from a layer's fill counter.
pub(crate) fn estimate(geometry: Geometry, fill: u64) -> Estimate {
    Estimate::from_fill(fill, |keys| rate(geometry, keys))
}

/// The size of a layer, and its expected rate with `keys` stored.
pub(crate) fn forecast(shape: &Shape, keys: f64) -> Forecast {
    Forecast { bytes: shape.bytes, rate: rate(Geometry::of(shape), keys) }
}

/// Rounds a count of blocks up to equal segments.
pub(crate) fn segmented(blocks: u64, probes: u64) -> Geometry {
    let segments = blocks.div_ceil(MAX_SEGMENT_BLOCKS).next_power_of_two();
    Geometry {
        blocks: blocks.next_multiple_of(segments),
        probes,
        segment_bits: segments.ilog2().into(),
    }
}

/// The least value in `1..=most` that is `enough`, where all larger ones are too.
pub(crate) fn least(most: u64, enough: impl Fn(u64) -> bool) -> Option<u64> {
    let (mut low, mut high) = (0, Some(most).filter(|&most| enough(most))?);
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        *(if enough(middle) { &mut high } else { &mut low }) = middle;
    }
    Some(high)
}

/// The geometry that keeps `rate` with `keys` stored.
pub(crate) fn size(keys: u64, rate: f64) -> Geometry {
    let textbook = textbook_bits(keys as f64, rate) / (8 * BLOCK_BYTES) as f64;
    let (keys, rate) = (keys as f64, rate * AIM);
    // Room for any rate with the right probes: 512 bits a key, and more for a handful of keys.
    let most = keys as u64 + 1024;
    let mut best = segmented(most, MAX_PROBES);
    for probes in 1..=MAX_PROBES {
        let enough = |blocks| rate_with_margin(segmented(blocks, probes), keys, MARGIN) <= rate;
        let Some(blocks) = least(most, enough) else { continue };
        let geometry = segmented(blocks, probes);
        if geometry.blocks >= best.blocks {
            break;
        }
        best = geometry;
        if best.blocks as f64 <= SPACE_FOR_SPEED * textbook {
            break;
        }
    }
    best
}

/// Sizes a layer as [`size`] does, but with at least 2^`shard_bits` segments.
pub(crate) fn size_in_shards(keys: u64, rate: f64, shard_bits: u64) -> Geometry {
    let whole = size(keys, rate);
    if whole.segment_bits >= shard_bits {
        return whole;
    }
    // Small shards get uneven shares. A shard's rate rises with at most the 8X-th power of its keys,
    // and the mean of that power is no more than that of the mean share plus 4X keys.
    let share = keys.div_ceil(1 << shard_bits);
    let shard = size(share + share.isqrt() + 4 * MAX_PROBES, rate);
    Geometry {
        blocks: shard.blocks << shard_bits,
        segment_bits: shard.segment_bits + shard_bits,
        ..shard
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_is_within_15_percent_of_the_textbook() {
        for keys in [10_000, 33_333, 1_000_000, 1_000_000_000_000] {
            for step in 0..=300 {
                let rate = 0.03 * pow(1e-9 / 0.03, f64::from(step) / 300.0);
                let ratio =
                    (size(keys, rate).blocks * 512) as f64 / textbook_bits(keys as f64, rate);
                assert!((1.0..=1.15).contains(&ratio), "{keys} keys at {rate}: {ratio}");
            }
        }
    }

    #[test]
    fn every_size_meets_its_rate_and_rises_with_capacity() {
        for wanted in [0.999, 0.5, 1e-2, 1e-6, 1e-12, 1e-18, 1e-22] {
            let mut last = 0;
            for keys in (0..=13).map(|power| 10u64.pow(power)) {
                let geometry = size(keys, wanted);
                assert!(Geometry::accepts(&geometry.shape(keys)));
                assert!(rate(geometry, keys as f64) <= wanted, "{keys} keys at {wanted}");
                assert!(geometry.blocks >= last, "{keys} keys at {wanted}");
                last = geometry.blocks;
            }
        }
    }
}
