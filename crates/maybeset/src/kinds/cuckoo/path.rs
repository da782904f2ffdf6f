//! Finding room for a fingerprint, without changing anything.

use super::table::{Entry, SLOTS, Table};

/// The buckets looked at before a key is refused: every path of up to six moves. At the planned load
/// a search takes about ten.
const MAX_BUCKETS: usize = 11_000;

/// A bucket, reached by moving the fingerprint in `slot` out of the bucket of step `parent`.
#[derive(Clone, Copy)]
struct Step {
    bucket: u64,
    from: Option<(usize, u64)>,
}

/// The memory of a search, kept for the next.
#[derive(Default)]
pub(super) struct Search {
    steps: Vec<Step>,
    path: Vec<u64>,
}

impl Search {
    /// Slots, of which the first is empty, each can take the fingerprint in the next, and the last is
    /// in one of the entry's buckets. It is a shortest path, so no slot comes twice.
    pub(super) fn path(&mut self, table: Table<'_>, entry: Entry) -> Option<&[u64]> {
        self.steps.clear();
        self.steps.extend(entry.buckets.map(|bucket| Step { bucket, from: None }));
        for index in 0..MAX_BUCKETS {
            let Step { bucket, mut from } = *self.steps.get(index)?;
            if let Some(empty) = table.slot_with(bucket, 0) {
                self.path.clear();
                self.path.push(empty);
                while let Some((parent, slot)) = from {
                    self.path.push(slot);
                    from = self.steps[parent].from;
                }
                return Some(&self.path);
            }
            // Copies of one key lead to one bucket and straight back. Following them all would use up
            // the search, and make each refusal of a repeated key cost as much as that of a full table.
            let came_from = from.map(|(parent, _)| self.steps[parent].bucket);
            let siblings = self.steps.len();
            for slot in bucket * SLOTS..(bucket + 1) * SLOTS {
                let bucket = table.other(bucket, table.slots.get(slot));
                let reached = Some(bucket) == came_from
                    || entry.buckets.contains(&bucket)
                    || self.steps[siblings..].iter().any(|step| step.bucket == bucket);
                if !reached {
                    table.prefetch(bucket);
                    self.steps.push(Step { bucket, from: Some((index, slot)) });
                }
            }
        }
        None
    }
}
