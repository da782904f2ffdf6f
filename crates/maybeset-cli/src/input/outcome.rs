//! Changing a filter by a batch, and saying how far the change got.

use anyhow::{Result, anyhow};
use maybeset::{Change, Code, Handle, Stopped};

use super::{Batch, with_keys};

/// What a change did to the keys of a batch.
#[derive(Default)]
pub struct Outcome {
    pub answers: Vec<bool>,
    pub stopped: Option<Stopped>,
}

impl Outcome {
    pub fn of(filter: &Handle, how: Change, batch: &Batch) -> Self {
        // A header may come before a window has a time.
        if batch.is_empty() {
            return Self::default();
        }
        let mut answers = vec![false; batch.len()];
        let stopped = with_keys(batch, |keys| filter.change(how, keys, &mut answers)).err();
        Self { answers, stopped }
    }

    /// The number of answers that are `true`.
    pub fn new_count(&self) -> usize {
        self.answers.iter().filter(|&&new| new).count()
    }

    /// The answers up to any failure. On Valkey, other shards may have taken later keys.
    pub fn answered(&self) -> &[bool] {
        let Some(Stopped { done, .. }) = self.stopped else { return &self.answers };
        let taken = self.answers.iter().rposition(|&new| new).map_or(0, |last| last + 1);
        &self.answers[..taken.max(done)]
    }

    /// The key at which it stopped, unless that is in doubt or the whole batch was refused.
    pub fn stopped_at(&self) -> Option<usize> {
        let Stopped { done, in_doubt, cause } = self.stopped.as_ref()?;
        let has_begun = *done > 0 || cause.code() == Code::Full || self.answers.contains(&true);
        (has_begun && !in_doubt).then(|| (*done).min(self.answers.len() - 1))
    }

    /// The answers, or else the error. If the change stopped at one of the keys, the error has its
    /// line, and then `kept`, which says what became of the keys before it.
    pub fn into_result(self, batch: &Batch, kept: &str) -> Result<Vec<bool>> {
        let (index, Some(Stopped { cause, .. })) = (self.stopped_at(), self.stopped) else {
            return Ok(self.answers);
        };
        let Some(index) = index else { return Err(cause.into()) };
        let place = batch.place(index);
        Err(match self.answers[index..].iter().filter(|&&new| new).count() {
            0 => anyhow!("{place}: {cause}; {kept}"),
            later => {
                anyhow!("{place}: {cause}; {kept} but {later} later ones, which other shards took")
            }
        })
    }
}
