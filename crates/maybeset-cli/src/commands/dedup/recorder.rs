//! Recording keys in the state, each only once its line has been delivered.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use maybeset::integration::{AsBackend, Claimant};
use maybeset::{Handle, Info, Stopped};

use super::Write;
use super::server_claims::ServerClaims;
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
    claims: Claims<'a>,
    /// The number of keys in the `pending` batches.
    claimed: Cell<usize>,
    /// When the reader's time is up, after a signal.
    deadline: OnceCell<Instant>,
    /// The batches that are written and not yet recorded, oldest first.
    pending: RefCell<VecDeque<Pending>>,
    /// The bytes of output so far.
    written: Cell<u64>,
}

/// Where keys are kept while their lines are on their way.
enum Claims<'a> {
    /// They are stored at once.
    Nowhere,
    InTheState(&'a dyn Claimant),
    InThisRun(Box<RefCell<ServerClaims>>),
}

struct Pending {
    keys: usize,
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
        let claims = match state.backend().claimant() {
            _ if claims_first || matches!(receipt, Receipt::AtOnce) => Claims::Nowhere,
            Some(claimant) => Claims::InTheState(claimant),
            None => Claims::InThisRun(Box::new(ServerClaims::new(info)?.into())),
        };
        let (claimed, deadline, pending, written) = Default::default();
        Ok(Self {
            state,
            info,
            flusher,
            receipt,
            claims_first,
            claims,
            claimed,
            deadline,
            pending,
            written,
        })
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
        let (mut new, mut failure) = (Vec::new(), None);
        // It says whether all went well.
        let mut act = |absent: &[bool]| {
            new = absent.to_vec();
            let mut act = || {
                if let Claims::InThisRun(claims) = &self.claims {
                    claims.borrow_mut().claim(batch, &mut new)?;
                }
                if writes_at_once {
                    self.written.set(write(&new)?);
                }
                anyhow::Ok(())
            };
            failure = act().err();
            failure.is_none()
        };
        let stores = matches!(self.claims, Claims::Nowhere);
        let stored = with_keys(batch, |keys| match self.claims {
            Claims::InTheState(claimant) => Ok(claimant.claim(keys, &mut |new| _ = act(new))?),
            _ => self.state.insert_after(self.info, keys, |new| act(new) && stores),
        });
        failure.map_or(Ok(()), Err)?;
        let recorded = match stored {
            Err(stopped) if new.is_empty() => return Err(stopped.cause.into()),
            stored => stored.map_err(|stopped| unrecorded(batch, stopped)),
        };
        // Some of the keys may be in the state even if that failed, so their lines must be written.
        if !writes_at_once {
            self.written.set(write(&new)?);
        }
        let keys = if stores { 0 } else { new.iter().filter(|&&new| new).count() };
        if keys > 0 {
            self.claimed.set(self.claimed.get() + keys);
            let (end, place, since) = (self.written.get(), batch.place(0), Instant::now());
            self.pending.borrow_mut().push_back(Pending { keys, end, place, since });
            self.receipt.request(end);
        }
        if matches!(self.receipt, Receipt::Disk(..)) && self.claimed.get() > MAX_UNSYNCED {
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
        while let Some(pause) = self.record_delivered()? {
            if interrupt::requested()
                && Instant::now() > *self.deadline.get_or_init(|| Instant::now() + PATIENCE)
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
        Ok(Some(self.receipt.pause(since.elapsed())))
    }

    fn record_up_to(&self, delivered: u64) -> Result<()> {
        let mut pending = self.pending.borrow_mut();
        while let Some(&Pending { keys, end, ref place, .. }) = pending.front()
            && end <= delivered
        {
            // After a failure nothing is tried again, as a key must not be stored twice.
            self.record_oldest(&place.clone()).inspect_err(|_| pending.clear())?;
            pending.pop_front();
            self.claimed.set(self.claimed.get() - keys);
        }
        Ok(())
    }

    fn record_oldest(&self, place: &str) -> Result<()> {
        self.flusher.note_change();
        let recorded = match &self.claims {
            Claims::Nowhere => Ok(()),
            Claims::InTheState(claimant) => claimant.commit_oldest().map_err(Into::into),
            Claims::InThisRun(claims) => claims.borrow_mut().commit_oldest(self.state),
        };
        recorded.map_err(|cause| {
            anyhow!("{cause:#}; the new lines from {place} on were printed, and a later run may print them again")
        })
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
