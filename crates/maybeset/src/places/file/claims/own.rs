//! The claims that were made through one handle, in memory and in its log.

use std::collections::HashMap;
use std::io;

use super::log::{ClaimLog, Event, record_len};
use crate::backend::{ClaimId, Holder};
use crate::keys::Hasher;
use crate::keys::rules::Lengths;
use crate::places::claim_table::{ClaimTable, Deadline};

/// The log is written anew once this many bytes of it, and three quarters of it, are of no more use.
const MIN_WASTE: u64 = 1 << 20;

/// The filter as it was when the claim was made.
#[derive(Clone, Copy)]
pub(super) struct Made {
    pub(super) generation: u64,
    pub(super) hasher: Hasher,
    pub(super) lengths: Lengths,
}

struct Logged {
    position: u64,
    keys: usize,
    made: Made,
}

pub(super) struct OwnClaims {
    pub(super) table: ClaimTable,
    log: ClaimLog,
    logged: HashMap<ClaimId, Logged>,
    /// The bytes of their records.
    live_bytes: u64,
}

impl OwnClaims {
    pub(super) fn new(log: ClaimLog) -> Self {
        Self { table: ClaimTable::default(), log, logged: HashMap::new(), live_bytes: 0 }
    }

    pub(super) fn has(&self, id: ClaimId) -> bool {
        self.logged.contains_key(&id)
    }

    /// Claims digests that nobody has claimed. `rate` is the filter's.
    pub(super) fn add(
        &mut self,
        (id, deadline): (ClaimId, Deadline),
        digests: Vec<u128>,
        made: Made,
        rate: f64,
    ) -> io::Result<()> {
        let (keys, generation) = (digests.len(), made.generation);
        let position =
            self.log.append(Event::Claim { id, keys, generation, deadline }, &digests)?;
        self.table.add(id, digests, (generation, deadline), rate).map_err(io::Error::other)?;
        self.logged.insert(id, Logged { position, keys, made });
        self.live_bytes += record_len(keys);
        self.log.publish()
    }

    /// A claim's digests, if it has not ended.
    pub(super) fn get(&self, id: ClaimId) -> io::Result<Option<(Made, Vec<u128>)>> {
        let Some(claim) = self.logged.get(&id) else { return Ok(None) };
        Ok(Some((claim.made, self.log.digests(claim.position, claim.keys)?)))
    }

    /// Ends a claim, and its holder's earlier ones.
    pub(super) fn end(&mut self, last: ClaimId) -> io::Result<()> {
        let before = self.live_bytes;
        self.table.end(last.holder, last.number, |id| {
            self.live_bytes -= self.logged.remove(&id).map_or(0, |claim| record_len(claim.keys));
        });
        if self.live_bytes == before { Ok(()) } else { self.record(Event::End(last)) }
    }

    pub(super) fn release(&mut self, holder: Holder) -> io::Result<()> {
        self.end(ClaimId { holder, number: u64::MAX })
    }

    /// Sets a holder's deadline, and says whether it has any claims.
    pub(super) fn renew(&mut self, holder: Holder, deadline: Deadline) -> io::Result<bool> {
        let Some(before) = self.table.deadline(holder) else { return Ok(false) };
        self.table.renew(holder, deadline);
        if deadline != before {
            self.record(Event::Renew(holder, deadline))?;
        }
        Ok(true)
    }

    /// Tells the other writers of a change that has been made to the table.
    fn record(&mut self, event: Event) -> io::Result<()> {
        let waste = self.log.len() - self.live_bytes;
        if self.logged.is_empty() || waste > MIN_WASTE.max(3 * self.live_bytes) {
            self.write_anew()?;
        } else {
            self.log.append(event, &[])?;
        }
        self.log.publish()
    }

    /// The records keep their order, so none is overwritten before it has been read.
    fn write_anew(&mut self) -> io::Result<()> {
        let mut claims: Vec<_> = self.logged.iter_mut().collect();
        claims.sort_unstable_by_key(|(_, claim)| claim.position);
        self.log.start_again();
        for (&id, Logged { position, keys, made }) in claims {
            let deadline = self.table.deadline(id.holder).unwrap_or_default();
            let event = Event::Claim { id, keys: *keys, generation: made.generation, deadline };
            let digests = self.log.digests(*position, *keys)?;
            *position = self.log.append(event, &digests)?;
        }
        Ok(())
    }
}
