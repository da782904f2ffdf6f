//! What became of the records, for `--stats`.

use std::ops::AddAssign;

use crate::input::Batch;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub keys: u64,
    /// The keys that were new, or that `check` selected.
    pub chosen: u64,
    /// Under `--by`, the records that lost none, some and all of their text.
    pub whole: u64,
    pub shortened: u64,
    pub emptied: u64,
    pub bad: u64,
    pub empty_keys: u64,
}

impl Counts {
    /// Those of a batch, before any key is chosen.
    pub fn of(batch: &Batch) -> Self {
        let (bad, empty_keys) = batch.keyless_counts();
        Self { keys: batch.len() as u64, bad, empty_keys, ..Self::default() }
    }

    /// Each count, under the name that a journal has for it.
    pub fn named(&mut self) -> [(&'static str, &mut u64); 7] {
        [
            ("keys", &mut self.keys),
            ("chosen", &mut self.chosen),
            ("whole", &mut self.whole),
            ("shortened", &mut self.shortened),
            ("emptied", &mut self.emptied),
            ("bad", &mut self.bad),
            ("empty_keys", &mut self.empty_keys),
        ]
    }

    /// The clauses for the records that had no key, each after a comma.
    pub fn keyless(&self) -> String {
        let clauses =
            [(self.bad, "more that were bad"), (self.empty_keys, "more with an empty key")];
        let clauses = clauses.iter().filter(|clause| clause.0 > 0);
        clauses.map(|(count, what)| format!(", {count} {what}")).collect()
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, mut other: Self) {
        self.named().into_iter().zip(other.named()).for_each(|(ours, theirs)| *ours.1 += *theirs.1);
    }
}
