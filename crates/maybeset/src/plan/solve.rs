//! Sizing in reverse: the capacity or the rate that a given memory allows.

use super::Plan;
use crate::blocks::model::least;
use crate::types::options::MAX_CAPACITY;
use crate::types::{Error, Options, Result};

/// The rates of three digits in each power of ten, and all of them from 1e-18 to 0.999.
const DECADE: u64 = 900;
const RATES: u64 = 18 * DECADE;

/// Rate number 1 to [`RATES`]. Both numbers here are exact, so it is the rate that its digits spell.
fn nth_rate(number: u64) -> f64 {
    let (decade, digits) = ((number - 1) / DECADE, 100 + (number - 1) % DECADE);
    digits as f64 / 10u128.pow(20 - decade as u32) as f64
}

pub(super) fn fitting(bytes: u64, options: &Options) -> Result<Plan> {
    let plan = Plan::new(options)?;
    if plan.bytes <= bytes {
        return Ok(plan);
    }
    let Plan { kind, capacity, rate, bytes: needed, .. } = plan;
    let kind = kind.with_article();
    let expected =
        format!("at least {needed} bytes, for {kind} of capacity {capacity} at rate {rate:?}");
    Err(Error::invalid("memory", format!("of {bytes} bytes"), expected))
}

pub(super) fn most_keys(bytes: u64, options: &Options) -> Result<Plan> {
    let with = |keys| fitting(bytes, &options.clone().capacity(keys));
    with(1)?;
    with(least(MAX_CAPACITY, |keys| with(keys).is_err()).map_or(MAX_CAPACITY, |keys| keys - 1))
}

pub(super) fn lowest_rate(bytes: u64, options: &Options) -> Result<Plan> {
    const STRIDE: u64 = 10;
    let with = |number| fitting(bytes, &options.clone().rate(nth_rate(number)));
    let fits = |number| with(number).is_ok();
    let Some(found) = least(RATES, fits) else { return with(RATES) };
    // A blocked filter gets smaller at a rate where it takes another probe, so lower ones may fit too.
    let mut lower = (found.saturating_sub(2 * DECADE).max(1)..found).step_by(STRIDE as usize);
    let near = lower.find(|&number| fits(number)).unwrap_or(found);
    with((near.saturating_sub(STRIDE).max(1)..near).find(|&number| fits(number)).unwrap_or(near))
}
