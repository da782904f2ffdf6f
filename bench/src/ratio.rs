//! Table cells that compare our measurements with another contender's, round by round.

use crate::rounds::Series;
use crate::table::figure;

/// Which way round a ratio is given.
#[derive(Clone, Copy)]
pub enum Ratio {
    /// The other's time over ours, so higher is better.
    Speed,
    /// Our time or memory over the other's, so lower is better.
    Cost,
}

impl Ratio {
    /// The median ratio over the rounds, with the quartiles in brackets.
    pub fn cell(self, ours: &Series, other: &Series) -> String {
        let (name, ratios) = match self {
            Self::Speed => ("speed", other.over(ours)),
            Self::Cost => ("cost", ours.over(other)),
        };
        let [low, median, high] = [0.25, 0.5, 0.75].map(|share| figure(ratios.quantile(share), ""));
        format!("{name} {median}x ({low}–{high})")
    }

    /// The cell for a comparison with another tool. It is bold if that tool is ahead.
    pub fn peer_cell(self, ours: &Series, peer: &Series) -> String {
        let cell = self.cell(ours, peer);
        if ours.over(peer).median() > 1.0 { format!("**{cell}**") } else { cell }
    }
}
