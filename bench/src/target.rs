//! Targets, and the cells that say whether a measurement meets one.

use crate::rounds::Series;
use crate::table::figure;

#[derive(Clone, Copy)]
pub enum Target {
    /// The other's time over ours is at least this.
    Faster(f64),
    /// Our time or memory over the other's is at most this.
    Within(f64),
}

impl Target {
    /// The cells for ratio, target and result. The ratio is the median over the rounds, with the
    /// quartiles in brackets.
    pub fn judge(self, ours: &Series, other: &Series) -> [String; 3] {
        let (ratios, target, met): (_, _, &dyn Fn(f64) -> bool) = match self {
            Self::Faster(least) => {
                (other.over(ours), format!("speed ≥ {least}x"), &move |ratio| ratio >= least)
            }
            Self::Within(most) => {
                (ours.over(other), format!("cost ≤ {most}x"), &move |ratio| ratio <= most)
            }
        };
        [ratio(&ratios), target, verdict(met(ratios.median()))]
    }
}

pub fn ratio(ratios: &Series) -> String {
    let [low, median, high] = [0.25, 0.5, 0.75].map(|share| figure(ratios.quantile(share), ""));
    format!("{median}x ({low}–{high})")
}

pub fn verdict(met: bool) -> String {
    if met { "met" } else { "**missed**" }.into()
}
