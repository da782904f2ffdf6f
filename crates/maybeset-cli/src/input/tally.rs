//! Counting the records that gave no key, for one message at the end.

use std::fmt::Display;

use crate::messages::say;

#[derive(Default)]
pub struct Tally {
    count: u64,
    example: Option<String>,
}

impl Tally {
    pub fn count(&mut self, line: impl FnOnce() -> u64, source: &str, reason: impl Display) {
        self.count += 1;
        self.example.get_or_insert_with(|| format!("{source}:{}: {reason}", line()));
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Adds those of a later batch.
    pub fn add(&mut self, later: Self) {
        self.count += later.count;
        self.example = self.example.take().or(later.example);
    }

    /// As in "skipped 2 bad records".
    pub fn report(self, verb: &str, noun: &str) {
        if let Some(example) = self.example {
            let (count, plural) = (self.count, if self.count == 1 { "" } else { "s" });
            say(format_args!("warning: {verb} {count} {noun}{plural}, such as {example}"));
        }
    }
}
