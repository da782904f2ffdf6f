//! Making a filter of any kind that holds a given number of keys.

use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use maybeset::prelude::*;
use maybeset::{Info, Plan};

use super::keys::{Form, Keys};

/// A window's length has no bearing on its rate, and its time is simulated.
const WINDOW: Duration = Duration::from_secs(3600);

/// The settings of an existing filter. A keyed one gets a secret of its own.
pub fn options_of(info: &Info) -> Options {
    let options = Form::of(info).options().kind(info.kind).capacity(info.capacity).rate(info.rate);
    let options = info.counter_bits.into_iter().fold(options, Options::counter_bits);
    match info.seed {
        Some(seed) => options.seed(seed),
        None => options.keyed(),
    }
}

/// How to make the filters of one measurement.
pub struct Maker {
    options: Options,
    pub plan: Plan,
}

impl Maker {
    pub fn new(options: Options) -> Result<Self> {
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

    /// The keys that make this multiple of the capacity.
    pub fn count_at(&self, fill: f64) -> u64 {
        ((self.plan.capacity as f64 * fill).round() as u64).max(1)
    }

    /// The places of the keys that a filter of `count` keys must report. A window gets some before
    /// them: it is measured in steady traffic, just before a generation expires, when its rate is at
    /// its highest. Past its capacity, it first has to grow to fit that traffic.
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
        let insert = |keys: &[maybeset::KeyRef<'_>]| Ok(filter.insert_many(keys).map(drop)?);
        match &filter {
            Filter::Static(empty) => {
                let mut builder = empty.builder();
                keys.each(0..end, |keys| Ok(builder.extend(keys)?))?;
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
