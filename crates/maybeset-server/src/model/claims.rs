//! Clients' claims. They are claims on the served filter, so clients and other programs have one winner
//! between them.
//!
//! Valkey keeps all there is to know of a claim but its keys. A commit there brings them, so any front can take it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{MutexGuard, PoisonError};
use std::time::Duration;

use maybeset::integration::{AsBackend, ClaimId, Claims, Holder};
use maybeset::{Claimed, Code, Key, Keys};

use super::error::{Error, Result};
use super::ledger::Ledger;
use super::writer::Writer;

/// The claims that one filter may have at once. Each takes a few hundred bytes.
const MOST_CLAIMS: usize = 1_000_000;

fn lapsed() -> Error {
    Error::new(
        Code::Mismatch,
        "the claim holds no keys: its lease ran out, it was committed or released, or the server has \
         restarted; to store its keys all the same, add them",
    )
}

impl Writer<'_> {
    fn claims(&self) -> maybeset::Result<&dyn Claims> {
        self.handle().backend().claims()
    }

    /// Only a writer takes this lock, so it never waits.
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        let mut ledger = self.guard.filter.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        ledger.forget_lapsed();
        ledger
    }

    /// Makes a claim, or if it is `continued` adds keys to one that holds some. It is refused whole
    /// unless there would be room to commit all that is claimed, were all its keys new.
    pub fn claim(
        &self,
        id: ClaimId,
        continued: bool,
        lease: Duration,
        keys: &[impl Key],
    ) -> Result<Vec<Claimed>> {
        let mut answers = vec![Claimed::Seen; keys.len()];
        let mut claim = |id| {
            self.write(|_| {
                Keys::with(keys, |keys| self.claims()?.claim(id, lease, keys, &mut answers))
            })
        };
        if self.file().is_none() {
            claim(id)?;
            self.count_claimed(&answers);
            return Ok(answers);
        }
        let mut ledger = self.ledger();
        match ledger.span(id.holder).map(|(_, newest)| newest) {
            newest if continued && newest != Some(id.number) => return Err(lapsed()),
            Some(newest) if !continued && newest >= id.number => {
                let message = format!("that holder has made claim {newest}; give a higher number");
                return Err(Error::invalid(message));
            }
            _ => {}
        }
        let (claimed, most) =
            (ledger.digests + self.digests_of(keys)?, self.catalog.limits.claimed_keys);
        if claimed > most || ledger.parts >= MOST_CLAIMS {
            let message = format!(
                "a filter may have {most} keys claimed (--max-claimed), in {MOST_CLAIMS} claims; \
                 commit or release some"
            );
            return Err(Error::new(Code::Full, message));
        }
        self.make_room(claimed)?;
        claim(ledger.next_id(id))?;
        self.count_claimed(&answers);
        let new = || keys.iter().zip(&answers).filter(|(_, answer)| **answer == Claimed::New);
        ledger.add(id, (new().count() as u64, self.digests_of(new().map(|(key, _)| key))?), lease);
        Ok(answers)
    }

    /// The new keys of a claim count as added once they are committed.
    fn count_claimed(&self, answers: &[Claimed]) {
        let seen = answers.iter().filter(|&&answer| answer == Claimed::Seen).count() as u64;
        let traffic = &self.guard.filter.traffic;
        traffic.duplicates.fetch_add(seen, Relaxed);
        traffic.added.fetch_add(seen, Relaxed);
    }

    /// Stores the new `keys` of a claim on Valkey, and says whether it still held them.
    pub fn commit_with_keys(&self, id: ClaimId, keys: &[impl Key]) -> Result<bool> {
        let commit =
            |keys: Keys<'_>| self.claims()?.commit(id, Some(keys)).map_err(|stopped| stopped.cause);
        let was_held = self.write(|_| Keys::with(keys, commit))?;
        self.guard.filter.traffic.added.fetch_add(keys.len() as u64, Relaxed);
        Ok(was_held)
    }

    /// Stores the keys that a claim on a file holds. It fails with [`Code::Mismatch`] if the claim has lapsed.
    pub fn commit(&self, id: ClaimId) -> Result<()> {
        let mut ledger = self.ledger();
        if let Some((oldest, _)) = ledger.span(id.holder).filter(|span| span.0 < id.number) {
            return Err(Error::invalid(format!(
                "that holder must commit its claim {oldest} first"
            )));
        }
        let parts = ledger.parts_of(id);
        let keys = parts.iter().map(|part| part.keys).sum();
        let _reservation = self.make_room(parts.iter().map(|part| part.digests).sum())?;
        let mut was_held = !parts.is_empty();
        for part in parts {
            let part = ClaimId { number: part.number, ..id };
            let stored =
                self.write(|_| self.claims()?.commit(part, None).map_err(|stopped| stopped.cause));
            ledger.end_oldest(id.holder);
            was_held &= stored?;
        }
        if !was_held {
            return Err(lapsed());
        }
        self.guard.filter.traffic.added.fetch_add(keys, Relaxed);
        Ok(())
    }

    pub fn release(&self, holder: Holder) -> Result<()> {
        self.claims()?.release(holder)?;
        self.ledger().release(holder);
        Ok(())
    }

    /// Starts each holder's lease again, and says whether it had claims still.
    pub fn renew(&self, holders: &[Holder], lease: Duration) -> Result<Vec<bool>> {
        // The ledger is read first, so that it forgets no holder that the file has just renewed.
        let mut ledger = self.ledger();
        let have_claims = self.claims()?.renew(holders, lease)?;
        for (&holder, &has_claims) in holders.iter().zip(&have_claims) {
            if has_claims { ledger.renew(holder, lease) } else { ledger.release(holder) }
        }
        Ok(have_claims)
    }
}
