//! What a count of false positives says about a promised rate.

/// The confidence level of [`Sample::interval`].
pub const CONFIDENCE: f64 = 0.99;

/// No sample can tell a rate that equals the promise from one a hair above it, so the promise counts
/// as kept once the rate is known to be under this multiple of it.
const TOLERANCE: f64 = 1.1;

/// With this many hits expected at the promised rate, the interval is narrower than the tolerance.
pub const DECISIVE_HITS: f64 = 3000.0;

/// The outcome of looking up absent keys.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    /// The keys that were looked up.
    pub lookups: u64,
    /// The false positives among them.
    pub hits: u64,
}

/// Whether a filter delivers the rate that it promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The rate is at most a tenth above the promise.
    Kept,
    /// The rate is above the promise, or stored keys are missing.
    Broken,
    /// The sample is too small to tell.
    Inconclusive,
}

impl Verdict {
    /// The verdict in one lower-case word.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::Broken => "broken",
            Self::Inconclusive => "inconclusive",
        }
    }
}

impl Sample {
    /// The measured rate.
    pub fn rate(self) -> f64 {
        self.hits as f64 / self.lookups as f64
    }

    /// The lower and upper confidence bounds of the true rate.
    pub fn interval(self) -> [f64; 2] {
        interval(self.hits as f64, self.lookups as f64)
    }

    pub(crate) fn verdict(self, promised: f64) -> Verdict {
        judge(self.interval(), promised)
    }

    /// A larger number of lookups that is very likely to give a verdict. It goes by the `modelled`
    /// rate unless this sample contradicts that.
    pub(crate) fn enough(self, promised: f64, modelled: f64) -> f64 {
        let [low, high] = self.interval();
        let rate = if (low..=high).contains(&modelled) { modelled } else { self.rate() };
        let decides = |lookups: f64| {
            let (mean, deviation) = (rate * lookups, (rate * lookups).sqrt());
            (-12..=12).map(|quarters| f64::from(quarters) / 4.0).all(|z_score| {
                let hits = (mean + z_score * deviation).round().clamp(0.0, lookups);
                judge(interval(hits, lookups), promised) != Verdict::Inconclusive
            })
        };
        let round = (0..=22).flat_map(|power| [1, 2, 5].map(|n| (n * 10u128.pow(power)) as f64));
        let mut larger = round.filter(|&lookups| lookups > self.lookups as f64);
        larger.find(|&lookups| decides(lookups)).unwrap_or(DECISIVE_HITS / promised)
    }
}

fn judge([low, high]: [f64; 2], promised: f64) -> Verdict {
    if low > promised {
        Verdict::Broken
    } else if high <= promised * TOLERANCE {
        Verdict::Kept
    } else {
        Verdict::Inconclusive
    }
}

/// The Clopper-Pearson interval: the rates at which so few hits, or so many, are not too unlikely.
fn interval(hits: f64, lookups: f64) -> [f64; 2] {
    let tail = (1.0 - CONFIDENCE) / 2.0;
    let reach = 5.0 * hits.sqrt() + 10.0;
    let rate_where = |most: f64, chance: f64| {
        let [mut low, mut high] =
            [hits - reach, hits + reach].map(|mean| (mean / lookups).clamp(0.0, 1.0));
        for _ in 0..40 {
            let middle = f64::midpoint(low, high);
            if at_most(most, lookups, middle) < chance { high = middle } else { low = middle }
        }
        high
    };
    [
        if hits == 0.0 { 0.0 } else { rate_where(hits - 1.0, 1.0 - tail) },
        if hits == lookups { 1.0 } else { rate_where(hits, tail) },
    ]
}

/// The binomial chance of `most` hits or fewer. Terms are summed outwards from the likeliest count,
/// each from its neighbour, as factorials of 10^12 would lose every digit.
fn at_most(most: f64, lookups: f64, rate: f64) -> f64 {
    let (odds, mode) = (rate / (1.0 - rate), ((lookups + 1.0) * rate).floor().min(lookups));
    let up = |&(count, weight): &(f64, f64)| {
        Some((count + 1.0, weight * odds * (lookups - count) / (count + 1.0)))
    };
    let down = |&(count, weight): &(f64, f64)| {
        Some((count - 1.0, weight / odds * count / (lookups - count + 1.0)))
    };
    let matters = |&(_, weight): &(f64, f64)| weight > 1e-15;
    let above = std::iter::successors(Some((mode, 1.0)), up).take_while(matters);
    let below = std::iter::successors(Some((mode, 1.0)), down).skip(1).take_while(matters);
    let (within, all) = above.chain(below).fold((0.0, 0.0), |(within, all), (count, weight)| {
        (if count <= most { within + weight } else { within }, all + weight)
    });
    within / all
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bounds are quantiles of the beta distribution, from SciPy.
    #[test]
    fn the_interval_is_the_exact_binomial_one() {
        for (hits, lookups, expected) in [
            (0, 1, [0.0, 0.995]),
            (1, 1, [0.005, 1.0]),
            (5, 10, [0.12831055, 0.87168945]),
            (0, 1_000_000, [0.0, 5.2983033e-06]),
            (1, 1_000_000, [5.0125418e-09, 7.4301056e-06]),
            (9, 10_000_000_000_000, [3.1324023e-13, 1.9998423e-12]),
            (100_000, 10_000_000, [0.0099191365, 0.01008133]),
            (999, 1_000, [0.99259371, 0.99999499]),
        ] {
            let found = Sample { hits, lookups }.interval();
            for (found, expected) in found.into_iter().zip::<[f64; 2]>(expected) {
                assert!((found - expected).abs() <= 1e-6 * expected, "{hits}/{lookups}: {found}");
            }
        }
    }

    #[test]
    fn a_decisive_sample_is_never_inconclusive() {
        let lookups = (DECISIVE_HITS / 1e-4) as u64;
        let mut verdicts: Vec<_> =
            (2900..3300).map(|hits| Sample { lookups, hits }.verdict(1e-4)).collect();
        verdicts.dedup();
        assert_eq!(verdicts, [Verdict::Kept, Verdict::Broken]);
    }

    #[test]
    fn a_filter_far_under_its_rate_needs_fewer_lookups() {
        let sample = Sample { lookups: 1000, hits: 0 };
        assert_eq!(sample.verdict(1e-9), Verdict::Inconclusive);
        assert_eq!(sample.enough(1e-9, 0.0), 5e9);
        assert_eq!(sample.enough(1e-9, 1e-9), 5e12);
    }
}
