//! Keeping a blocklist that is about to be refused out of a filter that is changed as the list is read.

use std::sync::Arc;

use crate::batch::Batch;
use crate::message::Message;
use crate::options::BadRecords;
use crate::summary::{Verdict, counted};

/// Holds back the keys of a blocklist for as long as most of its lines so far are unusable. So an error page
/// changes nothing, and a list that only starts badly is taken whole.
pub struct Probation {
    bad_records: BadRecords,
    verdict: Verdict,
    /// The source and first line of the last batch, which may be shown again.
    last: Option<(Arc<str>, u64)>,
    held: Vec<Batch>,
    passed: u64,
}

impl Probation {
    /// It holds nothing back if bad records are to be skipped.
    pub fn new(bad_records: BadRecords) -> Self {
        Self { bad_records, verdict: Verdict::default(), last: None, held: Vec::new(), passed: 0 }
    }

    /// Calls `take` with the keys that were held back and then with this batch, or else holds this one
    /// back too. Call it after the batch has been hashed.
    pub fn admit<E>(
        &mut self,
        batch: &Batch,
        mut take: impl FnMut(&Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        let last = self.last.replace((batch.source.clone(), batch.first_line));
        if !last
            .is_some_and(|last| Arc::ptr_eq(&last.0, &batch.source) && last.1 == batch.first_line)
        {
            self.verdict.add(batch);
        }
        if self.bad_records == BadRecords::Error && self.verdict.refusal().is_some() {
            self.held.extend((!batch.is_empty()).then(|| batch.copy_keys()));
            return Ok(());
        }
        for batch in std::mem::take(&mut self.held).iter().chain([batch]) {
            take(batch)?;
            self.passed += batch.len() as u64;
        }
        Ok(())
    }

    /// Adds to an error of the input what had been done by then. `verb` is what is done to keys.
    pub fn explain(&self, mut error: Message, verb: &str) -> Message {
        error.text += &match self.passed {
            0 => format!("; no key was {verb}"),
            keys => format!("; {} had been {verb} by then", counted(keys, "key")),
        };
        error
    }
}
