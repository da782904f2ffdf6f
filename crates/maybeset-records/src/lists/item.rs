//! What a line of a list can hold.

use crate::advice::Advice;
use crate::message::Message;

pub enum Item<'a> {
    Entry(&'a [u8]),
    /// It follows an entry that only an important exception undoes.
    Overriding(&'a str),
    Exception {
        entry: &'a str,
        is_important: bool,
    },
    /// It follows an entry that was cut down to its first words.
    Shortened,
    /// A line that belongs in such a list, but that no filter can express.
    Unfit(Reason),
    /// A line that suggests another sort of file, or another match rule.
    Junk(Reason),
}

#[derive(Clone, Copy)]
pub struct Reason {
    pub text: &'static str,
    pub advice: Option<Advice>,
}

pub const fn because(text: &'static str) -> Reason {
    Reason { text, advice: None }
}

impl Reason {
    pub fn message(self) -> Message {
        self.advice.into_iter().fold(Message::new(self.text), Message::advise)
    }
}

pub type Found<'a> = &'a mut dyn FnMut(Item<'_>);
