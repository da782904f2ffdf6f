//! The keys that a run has printed and not yet recorded.
//!
//! A key goes into the state only once its line has been delivered, which may take as long as a reader
//! likes. A run cannot hold the state's lock that long, since its reader may need the lock. So it
//! *claims* the key meanwhile, in a log that the other runs on the same file read. They take a claimed
//! key for a repeat, and a claim ends with its process.

mod folder;
mod keys;
mod log;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use maybeset::integration::{HashedKeyBytes, positions};
use maybeset::{HashedKey, Hasher, Info, KeyRef, Keys};

use crate::digests::{self, digest};
use crate::input::Batch;
use crate::messages::say;
use folder::Folder;
use keys::ClaimedKeys;
use log::{Log, LogReader};

/// The size of a hashed key in a log.
const KEY_BYTES: usize = 24;

const NO_ROOM: &str = "cannot keep the keys that are not yet recorded in a temporary file";

/// The keys that one batch claimed.
#[derive(Clone, Copy)]
pub struct Claim {
    keys: usize,
    bytes: usize,
    is_hashed: bool,
}

pub struct Claims {
    own: ClaimedKeys,
    /// It is made for the first claim. It comes before `folder`, so that it is removed first.
    log: Option<Log>,
    /// `None` if the claims are not shared.
    folder: Option<Folder>,
    others: HashMap<OsString, Other>,
    /// It hashes keys for a state on a server, which takes them as text.
    hasher: Hasher,
    rate: f64,
}

/// The claims of another run.
struct Other {
    log: LogReader,
    keys: ClaimedKeys,
}

impl Claims {
    /// They are shared with the other runs on the state's `file`, if it is in one.
    pub fn new(info: &Info, file: Option<&Path>) -> Result<Self> {
        Ok(Self {
            own: ClaimedKeys::new(info.rate),
            log: None,
            folder: file.map(Folder::beside).transpose()?,
            others: HashMap::new(),
            hasher: digests::hasher_for(&info.options(), 1e-15)?,
            rate: info.rate,
        })
    }

    /// The number of keys that this run has claimed.
    pub fn len(&self) -> usize {
        self.own.len()
    }

    /// Clears the flag of each key that any run has claimed, and says whether there was one. Call it
    /// under the state's lock.
    pub fn unflag(&mut self, batch: &Batch, new: &mut [bool]) -> Result<bool> {
        self.read_others().context("cannot read the claims of another run on this state")?;
        let others = self.others.values().map(|other| &other.keys);
        let all: Vec<_> = others.chain([&self.own]).filter(|keys| keys.len() > 0).collect();
        if all.is_empty() {
            return Ok(false);
        }
        let (flagged, mut any) = (positions(new, true), false);
        let digests = self.digests(batch, &flagged)?;
        for keys in all {
            keys.find(&digests, |index| (new[flagged[index] as usize], any) = (false, true))?;
        }
        Ok(any)
    }

    /// Claims the keys that [`Self::unflag`] has left flagged, under the same hold of the lock.
    pub fn add(&mut self, batch: &Batch, new: &[bool]) -> Result<Claim> {
        let flagged = positions(new, true);
        let mut bytes = Vec::with_capacity(KEY_BYTES * flagged.len());
        if let Some(keys) = batch.hashed() {
            for &index in &flagged {
                bytes.extend_from_slice(keys[index as usize].to_bytes().as_flattened());
            }
        } else {
            for (text, _) in batch.texts().zip(new).filter(|&(_, &new)| new) {
                bytes.extend((text.len() as u32).to_le_bytes());
                bytes.extend(text);
            }
        }
        self.log().and_then(|log| Ok(log.append(&bytes)?)).context(NO_ROOM)?;
        self.own.add(&self.digests(batch, &flagged)?)?;
        Ok(Claim { keys: flagged.len(), bytes: bytes.len(), is_hashed: batch.hashed().is_some() })
    }

    /// Has `record` store the keys of the oldest claim, and then ends it.
    pub fn settle(
        &mut self,
        claim: Claim,
        record: impl FnOnce(Keys<'_>) -> Result<()>,
    ) -> Result<()> {
        let log = self.log()?;
        let bytes = log.oldest(claim.bytes).context(NO_ROOM)?;
        if claim.is_hashed {
            record(Keys::Hashed(&hashed_keys(&bytes).collect::<Vec<_>>()))?;
        } else {
            record(Keys::Any(&texts(&bytes).map(KeyRef::Bytes).collect::<Vec<_>>()))?;
        }
        log.release(claim.bytes).context(NO_ROOM)?;
        self.own.forget_oldest(claim.keys);
        Ok(())
    }

    fn digests(&self, batch: &Batch, indexes: &[u32]) -> Result<Vec<u128>> {
        let indexes = indexes.iter().map(|&index| index as usize);
        if let Some(keys) = batch.hashed() {
            return Ok(indexes.map(|index| digest(&keys[index])).collect());
        }
        let texts: Vec<&[u8]> = batch.texts().collect();
        indexes.map(|index| Ok(digest(&self.hasher.hash(texts[index])?))).collect()
    }

    fn log(&mut self) -> Result<&mut Log> {
        let log = match self.log.take() {
            Some(log) => log,
            None => match self.folder.as_ref().map(Folder::create_log) {
                Some(Ok(log)) => log,
                Some(Err(error)) => {
                    say(format_args!(
                        "warning: {error:#}; runs that share the state may repeat lines"
                    ));
                    Log::private()?
                }
                None => Log::private()?,
            },
        };
        Ok(self.log.insert(log))
    }

    fn read_others(&mut self) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let mut known = std::mem::take(&mut self.others);
        for name in folder.names()? {
            if self.log.as_ref().is_some_and(|log| log.has_name(&name)) {
                continue;
            }
            let mut other = match known.remove(&name) {
                Some(other) => other,
                None => match folder.open_log(&name)? {
                    Some(log) => Other { log, keys: ClaimedKeys::new(self.rate) },
                    None => continue,
                },
            };
            if other.log.is_abandoned() {
                folder.remove(&name);
                continue;
            }
            other.keys.forget_oldest(other.log.catch_up()? as usize / KEY_BYTES);
            while let Some(bytes) = other.log.read(4096 * KEY_BYTES)? {
                other.keys.add(&hashed_keys(&bytes).map(|key| digest(&key)).collect::<Vec<_>>())?;
            }
            self.others.insert(name, other);
        }
        Ok(())
    }
}

fn hashed_keys(bytes: &[u8]) -> impl Iterator<Item = HashedKey> {
    bytes.as_chunks().0.as_chunks().0.iter().map(|&words| HashedKey::from_bytes(words))
}

fn texts(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (&len, rest) = bytes.split_first_chunk()?;
        let text;
        (text, bytes) = rest.split_at_checked(u32::from_le_bytes(len) as usize)?;
        Some(text)
    })
}
