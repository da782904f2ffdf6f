//! The keys that this run has printed and not yet recorded on a server. Other runs cannot see them.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use maybeset::integration::{ClaimLog, ClaimQueue};
use maybeset::{Change, Handle, Hasher, Info, KeyRef, Keys};

use crate::digests::{self, digest};
use crate::input::Batch;

const NO_ROOM: &str = "cannot keep the keys that are not yet recorded in a temporary file";

/// The keys that one batch claimed.
struct Claim {
    keys: usize,
    bytes: usize,
    generation: u64,
}

pub struct ServerClaims {
    keys: ClaimQueue,
    /// The keys as text, which is how a server takes them.
    log: ClaimLog,
    claims: VecDeque<Claim>,
    hasher: Hasher,
    /// The state's window, if it follows the clock.
    window: Option<Duration>,
    started: Instant,
}

impl ServerClaims {
    pub fn new(info: &Info) -> Result<Self> {
        Ok(Self {
            keys: ClaimQueue::new(info.rate),
            log: ClaimLog::private().context(NO_ROOM)?,
            claims: VecDeque::new(),
            hasher: digests::hasher_for(&info.options(), 1e-15)?,
            window: info.window.filter(|_| info.max_jump.is_none()),
            started: Instant::now(),
        })
    }

    /// The quarters of a window that have gone by.
    fn generation(&self) -> u64 {
        self.window.map_or(0, |window| (4 * self.started.elapsed()).div_duration_f64(window) as u64)
    }

    /// Clears the flag of each key that is claimed, and claims those that are still flagged.
    pub fn claim(&mut self, batch: &Batch, new: &mut [bool]) -> Result<()> {
        let flagged: Vec<_> = batch.texts().enumerate().filter(|&(index, _)| new[index]).collect();
        let digests = flagged.iter().map(|(_, text)| Ok(digest(&self.hasher.hash(text)?)));
        let (digests, generation) = (digests.collect::<Result<Vec<_>>>()?, self.generation());
        self.keys.find(&digests, generation, |index| new[flagged[index].0] = false)?;
        let (mut bytes, mut claimed) = (Vec::new(), Vec::new());
        for (&(_, text), digest) in flagged.iter().zip(digests).filter(|(key, _)| new[key.0]) {
            bytes.extend((text.len() as u32).to_le_bytes());
            bytes.extend(text);
            claimed.push(digest);
        }
        if !claimed.is_empty() {
            self.log.append(&bytes).context(NO_ROOM)?;
            self.keys.add(&claimed, generation)?;
            self.claims.push_back(Claim { keys: claimed.len(), bytes: bytes.len(), generation });
        }
        Ok(())
    }

    /// Stores the keys of the oldest claim, unless they have expired, and ends it.
    pub fn commit_oldest(&mut self, state: &Handle) -> Result<()> {
        let Some(claim) = self.claims.pop_front() else { return Ok(()) };
        if ClaimQueue::lasts(claim.generation, self.generation()) {
            let bytes = self.log.oldest(claim.bytes).context(NO_ROOM)?;
            let keys: Vec<_> = texts(&bytes).map(KeyRef::Bytes).collect();
            let answers = &mut vec![false; keys.len()];
            let stored = state.change(Change::InsertIfAbsent, Keys::Any(&keys), answers);
            stored.map_err(|stopped| stopped.cause)?;
        }
        self.keys.forget_oldest(claim.keys);
        self.log.release(claim.bytes).context(NO_ROOM)
    }
}

fn texts(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (&len, rest) = bytes.split_first_chunk()?;
        let text;
        (text, bytes) = rest.split_at_checked(u32::from_le_bytes(len) as usize)?;
        Some(text)
    })
}
