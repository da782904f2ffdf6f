//! Tests a filter's false-positive rate against its promise, and times it.
//!
//! ```
//! use maybeset::Options;
//! use maybeset_measure::{Measurement, Verdict};
//!
//! let measurement = Measurement { samples: Some(50_000), ..Measurement::default() };
//! let report = measurement.of_new(&Options::new().capacity(1000).rate(0.1), 0.5, None)?;
//! assert_eq!(report.verdict(), Verdict::Kept);
//! # Ok::<(), maybeset_measure::Error>(())
//! ```

mod filling;
mod keys;
mod plot;
mod report;
mod speed;
mod verdict;

use std::fmt;
use std::num::NonZero;

use maybeset::prelude::*;
use maybeset::{Info, Plan};

use filling::Factory;
pub use filling::options_of;
pub use keys::KeyList;
use keys::{KeyFormat, Keys};
pub use plot::Plot;
use plot::Point;
pub use report::Report;
pub use speed::Speed;
use verdict::DECISIVE_HITS;
pub use verdict::{CONFIDENCE, Sample, Verdict};

const DEFAULT_CAPACITY: u64 = 1_000_000;
/// The bounds on the number of lookups, unless the caller sets it.
const MIN_SAMPLES: u64 = 1_000_000;
const MAX_SAMPLES: u64 = 20_000_000;
const TIMED_KEYS: u64 = 500_000;
const PLOT_POINTS: u32 = 16;

/// How to measure. Keys are generated, unless a [`KeyList`] is given.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    /// The absent keys to look up. The default is enough for a verdict, from 1 to 20 million.
    pub samples: Option<u64>,
    /// The thread counts to time. The default is 1, 2, 4 and so on, up to the cores.
    pub threads: Vec<NonZero<usize>>,
    /// Whether to make a [`Plot`]. A new filter is then filled to 16 more levels.
    pub plot: bool,
}

impl Measurement {
    /// An empty list that takes as many keys as [`Self::of_existing`] can use.
    pub fn list_for_existing(&self, info: &Info) -> Result<KeyList, Error> {
        Ok(KeyList::new(KeyFormat::of(info)?, self.samples.unwrap_or(MAX_SAMPLES))?)
    }

    /// An empty list that takes as many keys as [`Self::of_new`] can use.
    pub fn list_for_new(&self, options: &Options, fill: f64) -> Result<KeyList, Error> {
        let to_store = Factory::new(options, MAX_SAMPLES)?.keys_needed(fill);
        let limit = to_store.saturating_add(self.samples.unwrap_or(MAX_SAMPLES));
        Ok(KeyList::new(Factory::new(options, 1)?.key_format()?, limit)?)
    }

    /// Measures a filter as it is, without changing it. It must hold none of the `absent` keys.
    pub fn of_existing(
        &self,
        filter: &(impl Query + Sync),
        absent: Option<KeyList>,
    ) -> Result<Report, Error> {
        let info = filter.info()?;
        let absent = match absent {
            Some(list) => list.into_keys(),
            None => Keys::Generated { format: KeyFormat::of(&info)?, stored: false },
        };
        let mut report = self.look_up(filter, &absent)?;
        if self.plot {
            // A window holds a generation more than its capacity covers.
            let full = info.capacity as f64 * if info.kind == Kind::Window { 1.25 } else { 1.0 };
            let (plan, fill) = (Plan::new(&options_of(&info))?, report.model.keys / full);
            let points = vec![Point { fill, sample: report.sample }];
            report.plot = Some(Plot { plan, max_fill: (1.1 * fill).max(2.0), points });
        }
        Ok(report)
    }

    /// Fills a new filter to `fill` times its capacity, and measures it. The first of the `keys` are
    /// stored, and the rest looked up. The default capacity is half of those keys, or else a million.
    pub fn of_new(
        &self,
        options: &Options,
        fill: f64,
        keys: Option<KeyList>,
    ) -> Result<Report, Error> {
        let half = |list: &KeyList| ((list.len() as f64 / 2.0 / fill.max(1.0)) as u64).max(1);
        let factory = Factory::new(options, keys.as_ref().map_or(DEFAULT_CAPACITY, half))?;
        let (format, needed) = (factory.key_format()?, factory.keys_needed(fill));
        let [stored, absent] = match keys {
            None => [true, false].map(|stored| Keys::Generated { format: format.clone(), stored }),
            Some(list) if list.len() > needed => list.split(needed, format)?,
            Some(list) => return Err(Error::TooFewKeys { found: list.len(), needed }),
        };
        let count = factory.count_at(fill);
        let filter = factory.filled(count, &stored)?;
        let mut report = self.look_up(&filter, &absent)?;
        report.missing = Some(count - stored.found_in(&filter, factory.live(count))?);
        drop(filter);
        if factory.plan.kind != Kind::Static {
            let timed = 0..count.min(TIMED_KEYS).min(factory.plan.capacity);
            report.speeds.extend(stored.with(timed, |keys| {
                self.time(|threads| speed::inserts(|| factory.empty(), keys, threads))
            })?);
        }
        if self.plot {
            let first = Point { fill, sample: report.sample };
            report.plot = Some(plot_fills(factory, first, &stored, &absent)?);
        }
        Ok(report)
    }

    /// Measures the rate, and the speed of lookups.
    fn look_up(&self, filter: &(impl Query + Sync), absent: &Keys) -> Result<Report, Error> {
        let (info, own_keys) = (filter.info()?, matches!(absent, Keys::Own(_)));
        let enough = ((DECISIVE_HITS / info.rate).ceil() as u64).clamp(MIN_SAMPLES, MAX_SAMPLES);
        let wanted = self.samples.unwrap_or(if own_keys { MAX_SAMPLES } else { enough });
        let lookups = wanted.min(absent.len());
        if lookups == 0 {
            return Err(Error::NoAbsentKeys);
        }
        let sample = Sample { lookups, hits: absent.found_in(filter, 0..lookups)? };
        let speeds = absent.with(0..lookups.min(TIMED_KEYS), |keys| {
            self.time(|threads| speed::lookups(filter, keys, threads))
        })?;
        let model = filter.quick_estimate()?;
        Ok(Report { info, model, sample, own_keys, missing: None, speeds, plot: None })
    }

    /// Calls `run` with each thread count.
    fn time(&self, run: impl Fn(usize) -> maybeset::Result<Speed>) -> maybeset::Result<Vec<Speed>> {
        if !self.threads.is_empty() {
            return self.threads.iter().map(|count| run(count.get())).collect();
        }
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let powers = (0..).map(|power| 1 << power).take_while(|&count| count < cores);
        powers.chain([cores]).map(run).collect()
    }
}

/// Measures the rate at evenly spaced fills, with fewer lookups than the `first` point had.
fn plot_fills(factory: Factory, first: Point, stored: &Keys, absent: &Keys) -> Result<Plot, Error> {
    let max_fill = first.fill.max(2.0);
    let lookups = first.sample.lookups.min(MIN_SAMPLES).max(first.sample.lookups / 8);
    let mut points = vec![first];
    for step in 1..=PLOT_POINTS {
        let fill = max_fill * f64::from(step) / f64::from(PLOT_POINTS);
        let count = factory.count_at(fill);
        let fits = factory.plan.forecast(count).is_some();
        if fits && factory.keys_needed(fill) <= stored.len() && fill != first.fill {
            let hits = absent.found_in(&factory.filled(count, stored)?, 0..lookups)?;
            let fill = count as f64 / factory.plan.capacity as f64;
            points.push(Point { fill, sample: Sample { lookups, hits } });
        }
    }
    Ok(Plot { plan: factory.plan, max_fill, points })
}

/// Why a measurement could not be made.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The filter could not be made, or a call on it failed.
    Filter(maybeset::Error),
    /// The list leaves no key over once the filter is filled.
    TooFewKeys {
        /// The distinct keys in the list.
        found: u64,
        /// The keys that fill the filter.
        needed: u64,
    },
    /// There is no key to look up.
    NoAbsentKeys,
}

impl From<maybeset::Error> for Error {
    fn from(error: maybeset::Error) -> Self {
        Self::Filter(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Filter(error) => error.fmt(f),
            Self::TooFewKeys { found, needed } => write!(
                f,
                "the input has {found} distinct keys, and it takes {needed} to fill the filter and \
                 more to look up"
            ),
            Self::NoAbsentKeys => f.write_str("the input has no absent keys to look up"),
        }
    }
}

impl std::error::Error for Error {}
