//! One holder's keys in memory, which expire as those of a window do.

use std::collections::VecDeque;

use super::keys::ClaimedKeys;
use crate::kinds::window::is_live;
use crate::types::Result;

/// The digests of one holder's keys, oldest first. Each has the generation of the window in which it
/// was claimed, or generation 0 if keys never expire.
pub(super) struct ClaimQueue {
    parts: VecDeque<Part>,
    len: usize,
    rate: f64,
}

struct Part {
    generation: u64,
    /// It goes on counting the keys once they have expired.
    len: usize,
    keys: ClaimedKeys,
}

impl ClaimQueue {
    /// `rate` is the filter's.
    pub(super) fn new(rate: f64) -> Self {
        Self { parts: VecDeque::new(), len: 0, rate }
    }

    /// Whether the keys that were claimed in a generation still count in generation `now`.
    pub(super) fn lasts(generation: u64, now: u64) -> bool {
        is_live(generation.saturating_add(1), now)
    }

    /// Adds distinct digests that are not found here.
    pub(super) fn add(&mut self, digests: &[u128], generation: u64) -> Result<()> {
        if self.parts.back().is_none_or(|last| last.generation != generation) {
            self.parts.push_back(Part { generation, len: 0, keys: ClaimedKeys::new(self.rate) });
        }
        let last = self.parts.len() - 1;
        self.len += digests.len();
        self.parts[last].len += digests.len();
        self.parts[last].keys.add(digests)
    }

    /// Tells `found` the index of each of the digests that is claimed in generation `now`.
    pub(super) fn find(
        &mut self,
        digests: &[u128],
        now: u64,
        mut found: impl FnMut(usize),
    ) -> Result<()> {
        for part in self.parts.iter_mut().rev().take_while(|part| part.keys.len() > 0) {
            match Self::lasts(part.generation, now) {
                true => part.keys.find(digests, &mut found)?,
                false => part.keys = ClaimedKeys::new(self.rate),
            }
        }
        Ok(())
    }

    /// Takes the oldest keys off the queue.
    pub(super) fn forget_oldest(&mut self, count: usize) {
        let mut count = count.min(self.len);
        self.len -= count;
        // The last part stays, so that its table is used again.
        while self.parts.len() > 1 && self.parts[0].len <= count {
            count -= self.parts[0].len;
            self.parts.pop_front();
        }
        if let Some(first) = self.parts.front_mut() {
            first.len -= count;
            first.keys.forget_oldest(count);
        }
    }
}
