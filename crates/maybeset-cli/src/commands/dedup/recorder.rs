//! Recording keys in the state, each only once its line has been delivered.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use maybeset::{Change, Error, Handle, Info, Keys, Stopped};

use super::Write;
use crate::claims::{Claim, Claims};
use crate::flushing::Flusher;
use crate::input::{Batch, Upkeep, with_keys};
use crate::interrupt;
use crate::output::{ReaderGone, Receipt};

/// With this many keys waiting for the disk, the run waits too.
const MAX_UNSYNCED: usize = 1 << 20;

/// How long a reader has, after Ctrl-C, to take what is in its pipe.
const PATIENCE: Duration = Duration::from_secs(1);

const UNDELIVERED: &str = "standard output: cannot write";

pub struct Recorder<'a> {
    state: &'a Handle,
    info: &'a Info,
    flusher: &'a Flusher<'a>,
    receipt: Receipt,
    /// Keys are recorded before their lines are written.
    claims_first: bool,
    claims: RefCell<Claims>,
    /// The batches that are written and not yet recorded, oldest first.
    pending: RefCell<VecDeque<Pending>>,
    /// The bytes of output so far.
    written: Cell<u64>,
}

struct Pending {
    claim: Claim,
    /// The bytes of output up to its end.
    end: u64,
    /// The place of its first line.
    place: String,
    since: Instant,
}

impl<'a> Recorder<'a> {
    pub fn new(
        (state, info): (&'a Handle, &'a Info),
        flusher: &'a Flusher<'a>,
        receipt: Receipt,
        claims_first: bool,
    ) -> Result<Self> {
        let file = (!state.properties().is_remote).then(|| state.name());
        let claims = Claims::new(info, file)?.into();
        let (pending, written) = Default::default();
        Ok(Self { state, info, flusher, receipt, claims_first, claims, pending, written })
    }

    /// Whether lines are written under the state's lock, which keeps them from mixing with those of
    /// another run that has the same output.
    pub fn writes_under_lock(&self) -> bool {
        !self.claims_first && !self.state.properties().is_remote && !self.waits_for_the_end()
    }

    fn waits_for_the_end(&self) -> bool {
        matches!(self.receipt, Receipt::AtTheEnd)
    }

    /// Has a batch's new lines written, and records their keys now or later.
    pub fn pass(&self, batch: &Batch, write: Write) -> Result<()> {
        let writes_at_once = !self.claims_first && !self.waits_for_the_end();
        let (mut new, mut claim, mut failure) = (Vec::new(), None, None);
        // It answers whether the state is to store the absent keys now.
        let mut act = |absent: &[bool]| -> Result<bool> {
            let mut claims = self.claims.borrow_mut();
            new = absent.to_vec();
            let any_claimed = claims.unflag(batch, &mut new)?;
            let stores =
                !any_claimed && (self.claims_first || matches!(self.receipt, Receipt::AtOnce));
            if !stores && new.contains(&true) {
                claim = Some(claims.add(batch, &new)?);
            }
            if writes_at_once {
                self.written.set(write(&new)?);
            }
            Ok(stores)
        };
        let stored = with_keys(batch, |keys| {
            self.state.insert_after(self.info, keys, |absent| {
                act(absent).map_err(|error| failure = Some(error)).unwrap_or(false)
            })
        });
        failure.map_or(Ok(()), Err)?;
        let mut recorded = match stored {
            Err(stopped) if new.is_empty() => return Err(stopped.cause.into()),
            stored => stored.map_err(|stopped| unrecorded(batch, stopped)),
        };
        if self.claims_first
            && let Some(claim) = claim.take()
        {
            recorded = self.record(claim, &batch.place(0));
        }
        // Some of the keys may be in the state even if that failed, so their lines must be written.
        if !writes_at_once {
            self.written.set(write(&new)?);
        }
        if let Some(claim) = claim {
            let (end, place, since) = (self.written.get(), batch.place(0), Instant::now());
            self.pending.borrow_mut().push_back(Pending { claim, end, place, since });
            self.receipt.request(end);
        }
        if matches!(self.receipt, Receipt::Disk(..)) && self.claims.borrow().len() > MAX_UNSYNCED {
            self.receipt.wait(Duration::ZERO).context(UNDELIVERED)?;
        }
        recorded
    }

    /// Records what is left, once the output has ended. `is_whole` says that it ended well.
    pub fn finish(&self, is_whole: bool) -> Result<()> {
        match self.waits_for_the_end() {
            true if is_whole => self.record_up_to(u64::MAX),
            true => Ok(()),
            false => self.wait_for_delivery(),
        }
    }

    fn wait_for_delivery(&self) -> Result<()> {
        let mut deadline = None;
        while let Some(pause) = self.record_delivered()? {
            if interrupt::requested()
                && Instant::now() > *deadline.get_or_insert(Instant::now() + PATIENCE)
            {
                break;
            }
            self.flusher.flush_if_due()?;
            self.receipt.wait(pause).context(UNDELIVERED)?;
        }
        Ok(())
    }

    /// If any batch is still on its way, it gives the time until that is worth another look.
    fn record_delivered(&self) -> Result<Option<Duration>> {
        if self.pending.borrow().is_empty() || self.waits_for_the_end() {
            return Ok(None);
        }
        // This is asked first, as a reader may take the rest just before it leaves.
        let is_abandoned = self.receipt.has_lost_its_reader().context(UNDELIVERED)?;
        self.record_up_to(self.receipt.delivered(self.written.get()).context(UNDELIVERED)?)?;
        let Some(since) = self.pending.borrow().front().map(|oldest| oldest.since) else {
            return Ok(None);
        };
        if is_abandoned {
            return Err(anyhow::Error::msg(ReaderGone));
        }
        Ok(Some((since.elapsed() / 4).clamp(Duration::from_micros(50), Duration::from_millis(50))))
    }

    fn record_up_to(&self, delivered: u64) -> Result<()> {
        let mut pending = self.pending.borrow_mut();
        while let Some(&Pending { claim, end, ref place, .. }) = pending.front()
            && end <= delivered
        {
            // After a failure nothing is tried again, as a key must not be stored twice.
            self.record(claim, &place.clone()).inspect_err(|_| pending.clear())?;
            pending.pop_front();
        }
        Ok(())
    }

    fn record(&self, claim: Claim, place: &str) -> Result<()> {
        // In a file the keys are known to be new, even those that have since become false positives.
        let how =
            if self.state.properties().is_remote { Change::InsertIfAbsent } else { Change::Insert };
        self.flusher.note_change();
        let record = |keys: Keys<'_>| match self.state.change(
            how,
            keys,
            &mut vec![false; keys.len()],
        ) {
            // The filter that they belong in has been replaced.
            Ok(()) | Err(Stopped { cause: Error::OtherHasher, .. }) => Ok(()),
            Err(Stopped { cause, .. }) => Err(anyhow!(
                "{cause}; the new lines from {place} on were printed, and a later run may print them again"
            )),
        };
        self.claims.borrow_mut().settle(claim, record)
    }
}

impl Upkeep for Recorder<'_> {
    fn after_batch(&self) {
        self.flusher.note_change();
    }

    fn tend(&self) -> Result<Option<Duration>> {
        Ok(self.record_delivered()?.into_iter().chain(self.flusher.tend()?).min())
    }

    /// A key must go into the generation of its own record's time.
    fn before_rotation(&self) -> Result<()> {
        self.wait_for_delivery()
    }
}

/// The error for a batch that was written, and of which the state took only a part.
fn unrecorded(batch: &Batch, Stopped { done, in_doubt, cause }: Stopped) -> anyhow::Error {
    if done == batch.len() {
        return cause.into();
    }
    let (first, last) = (batch.place(done), batch.place(batch.len() - 1));
    match in_doubt {
        true => anyhow!(
            "{cause}; the new lines from {first} to {last} were printed, and a later run may print \
             them again"
        ),
        false => anyhow!(
            "{first}: {cause}; the lines before this one are recorded; the new ones from here to {last} \
             were printed but not recorded, so a later run prints them again"
        ),
    }
}
