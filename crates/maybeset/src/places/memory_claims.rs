//! Claims on a filter in memory, which only the threads of one process share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::claim_table::{ClaimTable, Deadline, decide, generation};
use crate::backend::{Backend, ClaimId, Claimed, Claims, Holder};
use crate::keys::Keys;
use crate::kinds::Engine;
use crate::types::{Change, Error, Result, Stopped};

/// A holder cannot die without the filter, so its lease never runs out.
pub(crate) struct MemoryClaims {
    filter: Arc<dyn Backend>,
    table: Mutex<ClaimTable>,
}

impl MemoryClaims {
    pub(crate) fn new(filter: Arc<dyn Backend>) -> Self {
        Self { filter, table: Mutex::default() }
    }

    fn table(&self) -> MutexGuard<'_, ClaimTable> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Claims for MemoryClaims {
    fn claim(
        &self,
        id: ClaimId,
        _: Duration,
        keys: Keys<'_>,
        answers: &mut [Claimed],
    ) -> Result<()> {
        let filter =
            self.filter.as_memory().ok_or_else(|| self.filter.unsupported("hold claims"))?;
        let mut table = self.table();
        let now = generation(filter);
        let new = decide((filter, Some(id.holder)), keys, answers, |digests, found| {
            table.find(digests, (Some(id.holder), now), found)
        })?;
        if !answers.contains(&Claimed::New) {
            return Ok(());
        }
        table.add(id, new.digests, (now, Deadline::MAX), filter.store().spec().probe_rate())
    }

    fn commit(&self, id: ClaimId, keys: Option<Keys<'_>>) -> Result<bool, Stopped> {
        let keys =
            keys.ok_or_else(|| Error::invalid("commit", "without keys", "the claim's keys"))?;
        let (mut table, mut was_held) = (self.table(), false);
        table.end(id.holder, id.number, |ended| was_held |= ended == id);
        // The keys are known to be new, even those that have since become false positives.
        self.filter.change(Change::Insert, keys, &mut vec![false; keys.len()])?;
        Ok(was_held)
    }

    fn release(&self, holder: Holder) -> Result<()> {
        self.table().end(holder, u64::MAX, drop);
        Ok(())
    }

    fn renew(&self, holders: &[Holder], _: Duration) -> Result<Vec<bool>> {
        let table = self.table();
        Ok(holders.iter().map(|&holder| table.deadline(holder).is_some()).collect())
    }
}
