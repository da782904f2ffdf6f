//! Saying how far a change got, where doing its keys a second time would do harm.

use anyhow::{Result, anyhow};
use maybeset::Error;

use crate::input::Batch;
use crate::interrupt;
use crate::messages::say;

#[derive(Default)]
pub struct Reached {
    /// The place of the last key that is known to be done.
    done: Option<String>,
    /// That of the last key of a batch whose outcome is not known.
    doubtful: Option<String>,
}

impl Reached {
    /// Notes the outcome of a batch that has keys.
    pub fn note<T>(&mut self, batch: &Batch, outcome: &maybeset::Result<T>) {
        let last = Some(batch.place(batch.len() - 1));
        match outcome {
            Ok(_) => self.done = last,
            Err(Error::OtherHasher) => {}
            // The error itself will give the place.
            Err(error) if stopped_at(error).is_some() => self.done = None,
            Err(_) => self.doubtful = last,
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

/// The key at which a change stopped, if the error tells.
fn stopped_at(error: &Error) -> Option<usize> {
    match error {
        // What became of the request in flight is not known.
        Error::Partial { cause, .. } if matches!(**cause, Error::Io { .. }) => None,
        Error::Partial { answers, .. } => Some(answers.len()),
        Error::Full { .. } | Error::Repeated => Some(0),
        _ => None,
    }
}

/// If a change stopped at one of the batch's keys, adds its place and the `outcome` to the error.
pub fn locate(batch: &Batch, error: Error, outcome: &str) -> anyhow::Error {
    let Some(index) = stopped_at(&error) else { return error.into() };
    let outcome = match &error {
        Error::Partial { cause, .. } if matches!(**cause, Error::Scattered { .. }) => {
            &outcome.replace("and no others", "and so were those")
        }
        _ => outcome,
    };
    anyhow!("{}: {error}; {outcome}", batch.place(index))
}
