//! One progress bar and one summary for several readings.

use std::cell::RefCell;

use maybeset_records::{Note, Summary};

use crate::messages::say;
use crate::progress::Progress;

pub struct Report {
    pub(super) progress: RefCell<Progress>,
    summary: RefCell<Option<Summary>>,
}

impl Report {
    pub fn new(progress: Progress) -> Self {
        Self { progress: progress.into(), summary: None.into() }
    }

    pub(super) fn add(&self, later: &Summary) {
        match &mut *self.summary.borrow_mut() {
            Some(summary) => summary.add_records_of(later),
            none => *none = Some(later.clone()),
        }
    }

    /// Says what there is to say of the records that were read.
    pub fn conclude(&self) {
        if let Some(summary) = self.summary.take() {
            summary.empty_keys().iter().chain(&summary.notes()).for_each(tell);
        }
    }
}

pub(super) fn tell(note: &Note) {
    match note {
        Note::Choice(message) => say(message),
        Note::Warning(message) => say(format_args!("warning: {message}")),
    }
}
