//! Making a filter of any kind that holds a given number of keys.

use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use maybeset::prelude::*;
use maybeset::{Info, Plan, Result};

use crate::keys::{KeyFormat, Keys};

/// A window's length has no bearing on its rate, and its time is simulated.
const WINDOW: Duration = Duration::from_secs(3600);

/// The settings of an existing filter. A keyed one gets a secret of its own.
pub fn options_of(info: &Info) -> Options {
    let mut options = info.options().comparison();
    options = options.kind(info.kind).capacity(info.capacity).rate(info.rate);
    if let Some(bits) = info.counter_bits {
        options = options.counter_bits(bits);
    }
    match info.seed {
        Some(seed) => options.seed(seed),
        None => options.keyed(),
    }
}

/// Makes the filters of one measurement.
pub struct Factory {
    options: Options,
    pub plan: Plan,
}

impl Factory {
    pub fn new(options: &Options, default_capacity: u64) -> Result<Self> {
        let mut options = options.clone();
        // Even a kind that grows is filled to a capacity here, so ask as for one that needs it.
        if options.clone().kind(Kind::Bloom).needs_capacity() {
            options = options.capacity(default_capacity);
        }
        let plan = Plan::new(&options)?;
        let options = match plan.kind {
            Kind::Window => options.window(WINDOW).caller_time(),
            Kind::Static => options.sized_for(plan.capacity),
            _ => options,
        };
        Ok(Self { options, plan })
    }

    pub fn empty(&self) -> Result<Filter> {
        let filter = Filter::from_options(&self.options)?;
        if self.plan.kind == Kind::Window {
            filter.advance_to(UNIX_EPOCH)?;
        }
        Ok(filter)
    }

    pub fn key_format(&self) -> Result<KeyFormat> {
        KeyFormat::of(&self.empty()?.info()?)
    }

    /// The keys that it takes to reach this fill, including any that will have expired.
    pub fn keys_needed(&self, fill: f64) -> u64 {
        self.live(self.count_at(fill)).end
    }

    /// The keys that make this multiple of the capacity.
    pub fn count_at(&self, fill: f64) -> u64 {
        ((self.plan.capacity as f64 * fill).round() as u64).max(1)
    }

    /// The indices of the keys that a filter of `count` keys must report. A window is given earlier
    /// keys too, so that it is measured in steady traffic just before a generation expires, when its
    /// rate is highest. Past its capacity it needs more of them, as it must first grow.
    pub fn live(&self, count: u64) -> Range<u64> {
        let earlier = match self.plan.kind {
            Kind::Window if count > self.plan.capacity => count / 4 * 3,
            Kind::Window => count / 4,
            _ => 0,
        };
        earlier..earlier + count
    }

    pub fn filled(&self, count: u64, keys: &Keys) -> Result<Filter> {
        let (filter, end) = (self.empty()?, self.live(count).end);
        let insert = |keys: &[maybeset::KeyRef<'_>]| filter.insert_many(keys).map(drop);
        match &filter {
            Filter::Static(empty) => {
                let mut builder = empty.builder();
                keys.each(0..end, |keys| builder.extend(keys))?;
                return Ok(Filter::Static(builder.finish()?));
            }
            Filter::Window(_) => {
                let step = count.div_ceil(1024);
                for start in (0..end).step_by(step as usize) {
                    filter.advance_to(UNIX_EPOCH + WINDOW.mul_f64(start as f64 / count as f64))?;
                    keys.each(start..end.min(start + step), insert)?;
                }
            }
            _ => keys.each(0..end, insert)?,
        }
        Ok(filter)
    }
}
