//! Interleaved measurement.
//!
//! A shared machine's speed can drift twofold within seconds. So contenders take short turns, a
//! ratio is formed within each round, and the median of those ratios is reported. It need not
//! equal the ratio of the median times.

use std::time::Instant;

use anyhow::Result;

/// One contender's figure in each round.
#[derive(Clone, Default)]
pub struct Series(Vec<f64>);

impl Series {
    pub fn push(&mut self, figure: f64) {
        self.0.push(figure);
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The mean, as the figure of a single round.
    pub fn mean(&self) -> Self {
        Self(vec![self.0.iter().sum::<f64>() / self.0.len() as f64])
    }

    pub fn max(&self) -> f64 {
        self.quantile(1.0)
    }

    /// Interpolates between the two nearest figures.
    pub fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        let rank = share * (sorted.len() - 1) as f64;
        let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
        below + (above - below) * rank.fract()
    }

    pub fn times(&self, factor: f64) -> Self {
        Self(self.0.iter().map(|figure| figure * factor).collect())
    }

    /// This series divided by another, round by round.
    pub fn over(&self, other: &Self) -> Self {
        assert_eq!(self.0.len(), other.0.len(), "series of different rounds");
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a / b).collect())
    }
}

impl Extend<f64> for Series {
    fn extend<I: IntoIterator<Item = f64>>(&mut self, figures: I) {
        self.0.extend(figures);
    }
}

/// The order of turns in a round. It rotates, so that no contender always goes first.
pub fn turns(round: u64, contenders: usize) -> impl Iterator<Item = usize> {
    (0..contenders).map(move |turn| (turn + round as usize) % contenders)
}

/// Does the work, and returns its result and the seconds it took.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    let result = work()?;
    Ok((result, start.elapsed().as_secs_f64()))
}
