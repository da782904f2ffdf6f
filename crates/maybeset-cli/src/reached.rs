//! Changing a filter by a batch, and saying how far the change got.

use anyhow::{Result, anyhow};
use maybeset::{Change, Code, Handle, Stopped};

use crate::input::{Batch, with_keys};
use crate::interrupt;
use crate::messages::say;

/// How far a whole run got, for a change that would do harm if its keys were given a second time.
#[derive(Default)]
pub struct Reached {
    /// The file and line of the last key that is known to be done.
    done: Option<String>,
    /// The file and line of the last key of a batch whose outcome is not known.
    doubtful: Option<String>,
}

impl Reached {
    /// Notes the outcome of a batch that has keys.
    pub fn note(&mut self, batch: &Batch, outcome: &Outcome) {
        let last = Some(batch.place(batch.len() - 1));
        match &outcome.stopped {
            None => self.done = last,
            Some(stopped) if stopped.in_doubt => self.doubtful = last,
            // The error itself will give the line.
            Some(_) if outcome.stopped_at().is_some() => self.done = None,
            Some(_) => {}
        }
    }

    /// Passes on the result of the whole work. `verb` is what was done to the keys.
    pub fn conclude(self, result: Result<()>, verb: &str) -> Result<()> {
        if result.is_ok() && !interrupt::requested() {
            return result;
        }
        let extent = match (self.done, self.doubtful) {
            (None, None) => return result,
            (Some(done), None) => format!("the keys up to {done} were {verb}"),
            (None, Some(last)) => format!("the keys up to {last} may have been {verb}"),
            (Some(done), Some(last)) => {
                format!("the keys up to {done} were {verb}, and perhaps those up to {last}")
            }
        };
        say(format_args!("stopped early: {extent}; leave them out if you run this again"));
        result
    }
}

/// What a change did to the keys of a batch.
pub struct Outcome {
    pub answers: Vec<bool>,
    pub stopped: Option<Stopped>,
}

impl Outcome {
    pub fn of(filter: &Handle, how: Change, batch: &Batch) -> Self {
        let mut answers = vec![false; batch.len()];
        let stopped = with_keys(batch, |keys| filter.change(how, keys, &mut answers)).err();
        Self { answers, stopped }
    }

    /// The key at which it stopped, unless that is in doubt or the whole batch was refused.
    fn stopped_at(&self) -> Option<usize> {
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
