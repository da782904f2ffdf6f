//! The claims that were made through one handle, in memory and in its log.

use std::collections::HashMap;
use std::io;

use super::log::{ClaimLog, Event, record_len};
use crate::backend::{ClaimId, Holder};
use crate::keys::Hasher;
use crate::keys::rules::Lengths;
use crate::places::claim_table::{ClaimTable, Deadline, Needs};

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
    bands: usize,
    made: Made,
}

impl Logged {
    fn write(
        log: &mut ClaimLog,
        (id, deadline): (ClaimId, Deadline),
        needs: &Needs,
        made: Made,
    ) -> io::Result<Self> {
        let (keys, bands) = (needs.digests.len(), needs.bands.len());
        let event = Event::Claim { id, keys, generation: made.generation, deadline };
        let position = log.append(event, &needs.digests)?;
        if bands > 0 {
            log.append(Event::Bands(bands), &needs.bands)?;
        }
        Ok(Self { position, keys, bands, made })
    }

    fn read(&self, log: &ClaimLog) -> io::Result<Needs> {
        let bands = match self.bands {
            0 => Vec::new(),
            count => log.digests(self.position + record_len(self.keys), count)?,
        };
        Ok(Needs { digests: log.digests(self.position, self.keys)?, bands })
    }

    /// The bytes of its records.
    fn len(&self) -> u64 {
        record_len(self.keys) + if self.bands > 0 { record_len(self.bands) } else { 0 }
    }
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
        needs: Needs,
        made: Made,
        rate: f64,
    ) -> io::Result<()> {
        let logged = Logged::write(&mut self.log, (id, deadline), &needs, made)?;
        let when = (made.generation, deadline);
        self.table.add(id, needs.digests, when, rate).map_err(io::Error::other)?;
        self.live_bytes += logged.len();
        self.logged.insert(id, logged);
        self.log.publish()
    }

    /// What a claim's keys need, if it has not ended.
    pub(super) fn get(&self, id: ClaimId) -> io::Result<Option<(Made, Needs)>> {
        let Some(claim) = self.logged.get(&id) else { return Ok(None) };
        Ok(Some((claim.made, claim.read(&self.log)?)))
    }

    /// Ends a claim, and its holder's earlier ones.
    pub(super) fn end(&mut self, last: ClaimId) -> io::Result<()> {
        let before = self.live_bytes;
        self.table.end(last.holder, last.number, |id| {
            self.live_bytes -= self.logged.remove(&id).map_or(0, |claim| claim.len());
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
        for (&id, claim) in claims {
            let deadline = self.table.deadline(id.holder).unwrap_or_default();
            let needs = claim.read(&self.log)?;
            *claim = Logged::write(&mut self.log, (id, deadline), &needs, claim.made)?;
        }
        Ok(())
    }
}
