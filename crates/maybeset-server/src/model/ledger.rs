//! How many keys each claim of the server's clients holds, so that the limits can be kept.
//!
//! The file has the keys and decides who holds them. A claim may be sent in parts, each of which is one
//! claim on the file.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use maybeset::integration::{ClaimId, Holder};

#[derive(Clone, Copy)]
pub(super) struct Part {
    /// The client's number for the claim, and the file's number for this part of it.
    claim: u64,
    pub(super) number: u64,
    pub(super) keys: u64,
    /// The most digests that those have.
    pub(super) digests: u64,
}

struct Holding {
    deadline: Instant,
    /// Oldest first. There is at least one.
    parts: VecDeque<Part>,
}

#[derive(Default)]
pub(super) struct Ledger {
    holdings: HashMap<Holder, Holding>,
    deadlines: BTreeSet<(Instant, u128)>,
    /// The totals over all holders.
    pub(super) digests: u64,
    pub(super) parts: usize,
}

impl Ledger {
    /// A lease here starts after the file's, so the file has let go of these too.
    pub(super) fn forget_lapsed(&mut self) {
        let now = Instant::now();
        while let Some(&(_, holder)) = self.deadlines.first().filter(|first| first.0 <= now) {
            self.release(Holder(holder));
        }
    }

    /// The numbers of a holder's oldest claim and of its newest.
    pub(super) fn span(&self, holder: Holder) -> Option<(u64, u64)> {
        let parts = &self.holdings.get(&holder)?.parts;
        Some((parts.front()?.claim, parts.back()?.claim))
    }

    /// The file's id for the next part of a claim.
    pub(super) fn next_id(&self, id: ClaimId) -> ClaimId {
        let last = self.holdings.get(&id.holder).and_then(|holding| holding.parts.back());
        let number = last.map_or(0, |last| last.number.saturating_add(1)).max(id.number);
        ClaimId { number, ..id }
    }

    /// Records the next part of a claim if it holds any keys, and starts the holder's lease again.
    pub(super) fn add(&mut self, id: ClaimId, (keys, digests): (u64, u64), lease: Duration) {
        if keys > 0 {
            let part = Part { claim: id.number, number: self.next_id(id).number, keys, digests };
            let empty = || Holding { deadline: Instant::now(), parts: VecDeque::new() };
            self.holdings.entry(id.holder).or_insert_with(empty).parts.push_back(part);
            self.digests += digests;
            self.parts += 1;
        }
        self.renew(id.holder, lease);
    }

    pub(super) fn renew(&mut self, holder: Holder, lease: Duration) {
        if let Some(holding) = self.holdings.get_mut(&holder) {
            self.deadlines.remove(&(holding.deadline, holder.0));
            holding.deadline = Instant::now() + lease;
            self.deadlines.insert((holding.deadline, holder.0));
        }
    }

    /// The parts of a claim, if it is its holder's oldest.
    pub(super) fn parts_of(&self, id: ClaimId) -> Vec<Part> {
        let parts = self.holdings.get(&id.holder).into_iter().flat_map(|holding| &holding.parts);
        parts.take_while(|part| part.claim == id.number).copied().collect()
    }

    /// Forgets a holder's oldest part.
    pub(super) fn end_oldest(&mut self, holder: Holder) {
        let Some(holding) = self.holdings.get_mut(&holder) else { return };
        if let Some(part) = holding.parts.pop_front() {
            self.digests -= part.digests;
            self.parts -= 1;
        }
        if holding.parts.is_empty() {
            self.deadlines.remove(&(holding.deadline, holder.0));
            self.holdings.remove(&holder);
        }
    }

    pub(super) fn release(&mut self, holder: Holder) {
        while self.holdings.contains_key(&holder) {
            self.end_oldest(holder);
        }
    }
}
