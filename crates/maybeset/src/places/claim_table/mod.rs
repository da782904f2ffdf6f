//! The keys that some holders have claimed, in memory.

mod keys;
mod queue;

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, VecDeque};

use queue::ClaimQueue;

use super::memory;
use super::texts::{Presence, Texts};
use crate::backend::{ClaimId, Claimed, Holder};
use crate::batch::flags::positions;
use crate::keys::{Digest, Keys, with_slice};
use crate::kinds::{Engine, Filter, texts};
use crate::types::{Error, Result};

/// A later claim of more keys than this goes into a queue of its holder's own, which is faster and smaller
/// than the table that all holders share. A lookup reads every queue, so a holder's first claim, which is
/// often its only one, never does.
const MAX_LISTED: usize = 256;

/// The [uptime](crate::sys::uptime) at which a lease runs out.
pub(super) type Deadline = i64;

#[derive(Default)]
pub(super) struct ClaimTable {
    holdings: HashMap<Holder, Holding>,
    /// The digests of the small claims, each with its holder and its generation.
    listed: HashMap<u128, (Holder, u64)>,
    queues: HashMap<Holder, ClaimQueue>,
    deadlines: BTreeSet<(Deadline, u128)>,
}

struct Holding {
    deadline: Deadline,
    /// Its claims by number, oldest first. There is at least one.
    claims: VecDeque<(u64, Kept)>,
}

enum Kept {
    Listed { digests: Vec<u128>, generation: u64 },
    Queued { count: usize },
}

/// The generation of a window that takes keys now, or 0 if keys never expire.
pub(super) fn generation(filter: &Filter) -> u64 {
    if let Filter::Window(window) = filter { window.generation() } else { 0 }
}

/// What the new keys of a batch need.
#[derive(Default)]
pub(super) struct Needs {
    /// The digests that nobody holds yet.
    pub(super) digests: Vec<u128>,
    /// Under `near`, the bands of each new text. They are stored in place of the digests, as an insert would store
    /// them. A filter's bits then depend only on its texts, and not on when they were claimed.
    pub(super) bands: Vec<u128>,
}

/// Sets the answer for each key, and gives what the new ones need. `find` does what
/// [`ClaimTable::find`] does for all claims on the filter.
pub(super) fn decide(
    (filter, holder): (&Filter, Option<Holder>),
    keys: Keys<'_>,
    answers: &mut [Claimed],
    find: impl FnOnce(&[u128], &mut dyn FnMut(usize, Holder)) -> Result<()>,
) -> Result<Needs> {
    if answers.len() != keys.len() {
        return Err(Error::invalid("number of answers", answers.len(), "one for each key"));
    }
    if filter.store().hasher().has_features() {
        return decide_texts((filter, holder), keys, answers, find);
    }
    let (digests, absent) = &with_slice!(keys, |keys| memory::find_new(filter, keys))?;
    for (answer, &absent) in answers.iter_mut().zip(absent) {
        *answer = if absent { Claimed::New } else { Claimed::Seen };
    }
    let indices = positions(absent, true);
    let mut new: Vec<_> = indices.iter().map(|&index| digests[index as usize].to_u128()).collect();
    let mut any_claimed = false;
    find(&new, &mut |index, other| {
        answers[indices[index] as usize] =
            if Some(other) == holder { Claimed::Seen } else { Claimed::Held };
        any_claimed = true;
    })?;
    if any_claimed {
        let mut are_new = indices.iter().map(|&index| answers[index as usize] == Claimed::New);
        new.retain(|_| are_new.next() == Some(true));
    }
    Ok(Needs { digests: new, bands: Vec::new() })
}

fn decide_texts(
    (filter, holder): (&Filter, Option<Holder>),
    keys: Keys<'_>,
    answers: &mut [Claimed],
    find: impl FnOnce(&[u128], &mut dyn FnMut(usize, Holder)) -> Result<()>,
) -> Result<Needs> {
    with_slice!(keys, |keys| memory::expect_takes(filter, keys))?;
    let batch = Texts::new(filter.store().hasher(), keys)?;
    filter.store().header().add_lengths(batch.lengths);
    let digests = Vec::from_iter(batch.digests().iter().map(|digest| digest.to_u128()));
    let (mut is_stored, mut claims) =
        (vec![false; digests.len()], vec![Presence::Absent; digests.len()]);
    texts::find(filter, batch.digests(), &mut is_stored)?;
    find(&digests, &mut |index, other| {
        claims[index] = if Some(other) == holder { Presence::Own } else { Presence::Held };
    })?;
    let presence = |(&claim, &is_stored)| if is_stored { Presence::Stored } else { claim };
    let mut taken =
        batch.decide(&Vec::from_iter(claims.iter().zip(&is_stored).map(presence)), false, answers);
    // A window stores them again, so that all of a text lasts equally long.
    let is_window = matches!(filter, Filter::Window(_));
    taken.retain(|&index| claims[index] == Presence::Absent && (is_window || !is_stored[index]));
    let mut needs = Needs::default();
    needs.digests.extend(taken.into_iter().map(|index| digests[index]));
    if Texts::depend_on_order(filter.store().hasher()) {
        needs.bands.extend(batch.of_new(answers).map(Digest::to_u128));
    }
    Ok(needs)
}

impl ClaimTable {
    pub(super) fn is_empty(&self) -> bool {
        self.holdings.is_empty()
    }

    /// Tells `found` the index and the holder of each of the digests that is claimed in generation `now`.
    ///
    /// A key that the `asker` itself claimed a window ago is new to it again, so that a run with a slow
    /// reader prints a repeat when it is due. Queues forget such keys altogether, to bound their memory.
    pub(super) fn find(
        &mut self,
        digests: &[u128],
        (asker, now): (Option<Holder>, u64),
        found: &mut dyn FnMut(usize, Holder),
    ) -> Result<()> {
        if !self.listed.is_empty() {
            for (index, digest) in digests.iter().enumerate() {
                if let Some(&(holder, made)) = self.listed.get(digest)
                    && (Some(holder) != asker || ClaimQueue::lasts(made, now))
                {
                    found(index, holder);
                }
            }
        }
        for (&holder, queue) in &mut self.queues {
            queue.find(digests, now, |index| found(index, holder))?;
        }
        Ok(())
    }

    /// Adds a claim of digests that nobody holds, and sets its holder's deadline. `rate` is the filter's.
    pub(super) fn add(
        &mut self,
        ClaimId { holder, number }: ClaimId,
        digests: Vec<u128>,
        (generation, deadline): (u64, Deadline),
        rate: f64,
    ) -> Result<()> {
        let kept = if number > 0 && digests.len() > MAX_LISTED {
            let queue = self.queues.entry(holder).or_insert_with(|| ClaimQueue::new(rate));
            queue.add(&digests, generation)?;
            Kept::Queued { count: digests.len() }
        } else {
            self.listed.extend(digests.iter().map(|&digest| (digest, (holder, generation))));
            Kept::Listed { digests, generation }
        };
        let holding = self.holdings.entry(holder);
        holding
            .or_insert(Holding { deadline, claims: VecDeque::new() })
            .claims
            .push_back((number, kept));
        self.renew(holder, deadline);
        Ok(())
    }

    /// Sets a holder's deadline, and says whether it has any claims.
    pub(super) fn renew(&mut self, holder: Holder, deadline: Deadline) -> bool {
        let Some(holding) = self.holdings.get_mut(&holder) else { return false };
        self.deadlines.remove(&(holding.deadline, holder.0));
        self.deadlines.insert((deadline, holder.0));
        holding.deadline = deadline;
        true
    }

    pub(super) fn deadline(&self, holder: Holder) -> Option<Deadline> {
        self.holdings.get(&holder).map(|holding| holding.deadline)
    }

    /// A holder whose lease has run out by `now`.
    pub(super) fn lapsed(&self, now: Deadline) -> Option<Holder> {
        let first = self.deadlines.first().filter(|&&(deadline, _)| deadline <= now);
        first.map(|&(_, holder)| Holder(holder))
    }

    /// The number of a holder's oldest claim.
    pub(super) fn oldest(&self, holder: Holder) -> Option<u64> {
        self.holdings.get(&holder)?.claims.front().map(|&(number, _)| number)
    }

    /// Ends a holder's claims up to and including number `last`, and tells `ended` of each.
    pub(super) fn end(&mut self, holder: Holder, last: u64, mut ended: impl FnMut(ClaimId)) {
        let Entry::Occupied(mut holding) = self.holdings.entry(holder) else { return };
        let claims = &mut holding.get_mut().claims;
        for (number, kept) in claims.drain(..claims.partition_point(|&(number, _)| number <= last))
        {
            match kept {
                Kept::Listed { digests, generation } => {
                    // A key that has expired may have been claimed again.
                    for digest in digests {
                        if let Entry::Occupied(entry) = self.listed.entry(digest)
                            && *entry.get() == (holder, generation)
                        {
                            entry.remove();
                        }
                    }
                }
                Kept::Queued { count } => {
                    self.queues.entry(holder).and_modify(|queue| queue.forget_oldest(count));
                }
            }
            ended(ClaimId { holder, number });
        }
        if claims.is_empty() {
            self.deadlines.remove(&(holding.remove().deadline, holder.0));
            self.queues.remove(&holder);
        }
    }
}
