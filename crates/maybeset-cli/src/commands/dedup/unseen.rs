//! Setting aside the keys that a state holds already, before its lock is taken.
//!
//! Batches take the lock one at a time, but lookups need neither the lock nor an order: a key that is found is a
//! repeat, whatever the batches before it go on to add. So the workers look every key up. That also brings the
//! other keys' blocks into the shared cache.

use anyhow::Result;
use maybeset::integration::positions;
use maybeset::{Change, Code, Handle, HashedKey, Info, Keys, Kind, Query};

use crate::input::{Batch, Outcome, with_keys};

/// The keys of a batch that may be new.
#[derive(Default)]
pub struct Unseen {
    /// The index of each in the batch. `None` means that they are all of its keys.
    indices: Option<Vec<u32>>,
    keys: Vec<HashedKey>,
}

/// Whether a lookup tells as well as an insert would that a key is a repeat. A window may forget
/// the key meanwhile, and a rule that covers finds more than the same entry.
fn lookups_tell(info: &Info) -> bool {
    info.kind != Kind::Window && !info.needs_text()
}

impl Unseen {
    /// Looks the keys up in `state`, or with none takes them all.
    pub fn find(&mut self, batch: &Batch, state: Option<&Handle>) -> Result<()> {
        self.indices = None;
        let (Some(state), Some(keys)) = (state, batch.hashed()) else { return Ok(()) };
        // This is asked each time, as the state may be replaced.
        if !lookups_tell(&state.info()?) {
            return Ok(());
        }
        let indices = positions(&state.find(Keys::Hashed(keys))?, false);
        self.keys.clear();
        self.keys.extend(indices.iter().map(|&index| keys[index as usize]));
        self.indices = Some(indices);
        Ok(())
    }

    pub fn with_keys<T>(&self, batch: &Batch, use_keys: impl FnOnce(Keys<'_>) -> T) -> T {
        match self.indices {
            Some(_) => use_keys(Keys::Hashed(&self.keys)),
            None => with_keys(batch, use_keys),
        }
    }

    /// Turns an answer for each of these keys into one for each key of the batch. The others are `seen`.
    pub fn spread<A: Copy>(&self, batch: &Batch, answers: &[A], seen: A) -> Vec<A> {
        let Some(indices) = &self.indices else { return answers.into() };
        let mut all = vec![seen; batch.len()];
        indices.iter().zip(answers).for_each(|(&index, &answer)| all[index as usize] = answer);
        all
    }

    /// Stores those that are absent.
    pub fn insert(&self, batch: &Batch, state: &Handle) -> Outcome {
        let Some(indices) = &self.indices else {
            return Outcome::of(state, Change::InsertIfAbsent, batch);
        };
        let mut answers = vec![false; indices.len()];
        let result = state.change(Change::InsertIfAbsent, Keys::Hashed(&self.keys), &mut answers);
        let stopped = result.err().map(|stopped| {
            let done = indices.get(stopped.done).map_or(batch.len(), |&index| index as usize);
            let has_begun = stopped.done > 0 || stopped.cause.code() == Code::Full;
            let skipped = if has_begun { done - stopped.done } else { 0 };
            stopped.after(skipped)
        });
        Outcome { answers: self.spread(batch, &answers, false), stopped }
    }
}
