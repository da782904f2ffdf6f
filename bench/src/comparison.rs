//! The tables of a race: our filter against a peer, and every contender's own figures.

use crate::race::Outcome;
use crate::ratio::Ratio;
use crate::rounds::Series;
use crate::table::{Table, figure, percent};

/// Picks the inserts or the lookups.
pub type Times = fn(&Outcome) -> &Series;
pub const INSERT: Times = |outcome| &outcome.insert;
pub const LOOKUP: Times = |outcome| &outcome.lookup;

pub struct Comparisons(Table);

impl Comparisons {
    pub fn new() -> Self {
        Self(Table::new(&["Work", "Peer", "Ours", "Peer's", "Ratio", "Our rate", "Peer's rate"]))
    }
    /// A row against another tool's filter.
    pub fn row(&mut self, work: &str, times: Times, ours: &Outcome, peer: &Outcome, ratio: Ratio) {
        self.push(work, times, ours, peer, ratio.peer_cell(times(ours), times(peer)));
    }

    /// A row that gives our cost over a baseline, which is not a tool that anyone could use instead.
    pub fn baseline_row(&mut self, work: &str, times: Times, ours: &Outcome, baseline: &Outcome) {
        self.push(work, times, ours, baseline, Ratio::Cost.cell(times(ours), times(baseline)));
    }

    fn push(
        &mut self,
        work: &str,
        times: Times,
        ours: &Outcome,
        peer: &Outcome,
        mut ratio: String,
    ) {
        if is_higher(ours.rate, peer.rate, ours.absent_keys) {
            ratio.push_str(", at a higher rate");
        }
        self.0.row([
            work.into(),
            peer.name.clone(),
            figure(times(ours).median(), " ns"),
            figure(times(peer).median(), " ns"),
            ratio,
            percent(ours.rate),
            percent(peer.rate),
        ]);
    }

    pub fn print(self) {
        self.0.print();
    }
}

/// Whether a measured rate exceeds another by over three standard errors. Of two filters with the
/// same true rate, either measures higher half of the time.
fn is_higher(rate: f64, other: f64, lookups: u64) -> bool {
    rate - other > 3.0 * ((rate + other) / lookups as f64).sqrt()
}

/// Rates above `rate_limit` are marked.
pub fn print_contenders(outcomes: &[Outcome], rate_limit: Option<f64>) {
    let mut table = Table::new(&["Contender", "Insert", "Lookup", "Measured rate", "Bits a key"]);
    for outcome in outcomes {
        let too_high = rate_limit.is_some_and(|limit| outcome.rate > limit);
        table.row([
            outcome.name.clone(),
            figure(outcome.insert.median(), " ns"),
            figure(outcome.lookup.median(), " ns"),
            percent(outcome.rate) + if too_high { ", too high" } else { "" },
            format!("{:.2}", outcome.bits_per_key),
        ]);
    }
    table.print();
}
