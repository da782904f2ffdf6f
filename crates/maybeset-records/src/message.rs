//! Errors and notes. Each says where, what happened, and what to do about it.

use std::fmt::{self, Display};

use crate::advice::Advice;

/// The result of any call that can fail.
pub type Result<T, E = Message> = std::result::Result<T, E>;

/// An error, or the text of a [`Note`]. It is displayed with the advice for the command.
#[derive(Clone, Debug)]
pub struct Message {
    pub(crate) text: String,
    advice: Vec<Advice>,
}

/// A message that does not stop the reading.
#[derive(Clone, Debug)]
pub enum Note {
    /// The reader made a choice that the user may want to overrule, such as skipping a title.
    Choice(Message),
    /// Some keys are probably wrong or missing.
    Warning(Message),
}

impl Message {
    pub(crate) fn new(text: impl Display) -> Self {
        Self { text: text.to_string(), advice: Vec::new() }
    }

    /// Puts the source's name, or some other context, before the text.
    pub(crate) fn within(self, context: impl Display) -> Self {
        Self { text: format!("{context}: {}", self.text), ..self }
    }

    pub(crate) fn at(self, source: &str, line: u64) -> Self {
        self.within(format_args!("{source}:{line}"))
    }

    pub(crate) fn advise(mut self, advice: Advice) -> Self {
        self.advice.push(advice);
        self
    }

    /// The message without the advice that names an option, for a front end that has none.
    pub fn without_advice(&self) -> &str {
        &self.text
    }

    /// The whole message, with options spelled as Python's keywords.
    pub fn for_python(&self) -> String {
        let advice = self.advice.iter().map(|advice| format!("; {}", advice.python));
        self.text.clone() + &advice.collect::<String>()
    }
}

impl Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        self.advice.iter().try_for_each(|advice| write!(f, "; {}", advice.command))
    }
}

impl std::error::Error for Message {}

/// A count of the records that gave no key, for one message at the end.
#[derive(Clone, Default)]
pub(crate) struct Tally {
    pub count: u64,
    /// Why the first of them gave no key.
    pub example: Option<Message>,
}

impl Tally {
    /// Counts one record. Only the first is asked for its `reason`.
    pub fn record(&mut self, reason: impl FnOnce() -> Message) {
        self.count += 1;
        self.example.get_or_insert_with(reason);
    }

    /// Adds the records of a later batch.
    pub fn add(&mut self, later: Self) {
        self.count += later.count;
        self.example = self.example.take().or(later.example);
    }
}

/// The start of some text, quoted for a message.
pub(crate) fn excerpt(text: &[u8]) -> String {
    let more = if text.len() > 100 { "..." } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(&text[..text.len().min(100)]))
}
