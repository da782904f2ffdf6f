//! Saying how far a run got in changing a filter.

use anyhow::Result;
use maybeset_records::{Message, Probation};

use crate::input::{Batch, Outcome};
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

/// Makes an error of the input say how many keys had been changed. `verb` is what was done to them.
pub fn explained(error: anyhow::Error, probation: &Probation, verb: &str) -> anyhow::Error {
    error
        .downcast::<Message>()
        .map_or_else(|other| other, |error| probation.explain(error, verb).into())
}
