//! What one handle in one process knows of a file's claims: its own, and those that it follows.
//!
//! Every method is called under the filter's lock.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::path::Path;

use super::folder::Folder;
use super::log::{ClaimLog, LogReader};
use super::queue::ClaimQueue;
use crate::keys::rules::Lengths;
use crate::keys::{Digest, Hasher, digest};
use crate::sys::file::FileId;
use crate::sys::marks::{self, Marks};
use crate::types::{Error, Result};

/// An entry in a log is a digest and its generation.
const ENTRY_BYTES: usize = 24;

const KEEP: &str = "keep the keys that are claimed and not yet stored";
const READ: &str = "read the keys that another process has claimed";

/// The keys that one batch claimed.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub(super) keys: usize,
    pub(super) generation: u64,
    pub(super) hasher: Hasher,
    pub(super) lengths: Lengths,
}

/// The file that the claims are about.
struct Site {
    id: FileId,
    marks: Marks,
    folder: Folder,
}

struct Own {
    id: u64,
    log: ClaimLog,
    is_shared: bool,
    keys: ClaimQueue,
    claims: VecDeque<Claim>,
}

struct Other {
    log: LogReader,
    keys: ClaimQueue,
}

#[derive(Default)]
pub(super) struct Book {
    /// It comes first, so that the mark goes before the log does.
    site: Option<Site>,
    own: Option<Own>,
    others: HashMap<u64, Other>,
}

impl Book {
    pub(super) fn has_log(&self) -> bool {
        self.own.is_some()
    }

    pub(super) fn has_own_claims(&self) -> bool {
        self.own.as_ref().is_some_and(|own| !own.claims.is_empty())
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_own_claims() && self.others.values().all(|other| other.keys.is_empty())
    }

    pub(super) fn forget_others(&mut self) {
        self.others.clear();
        self.site.take_if(|_| self.own.is_none());
    }

    fn site<'a>(site: &'a mut Option<Site>, path: &Path, id: FileId) -> io::Result<&'a mut Site> {
        site.take_if(|site| site.id != id);
        match site {
            Some(site) => Ok(site),
            None => Ok(site.insert(Site {
                id,
                marks: Marks::open(path)?,
                folder: Folder::beside(path)?,
            })),
        }
    }

    /// Reads what is new in the others' logs, and says whether those have all of the others' claims.
    pub(super) fn follow(&mut self, path: &Path, id: FileId, rate: f64) -> Result<bool> {
        let failed = Error::io(READ, path);
        let site = Self::site(&mut self.site, path, id).map_err(&failed)?;
        let (mut known, own) = (std::mem::take(&mut self.others), self.own.as_ref());
        for id in site.folder.ids().map_err(&failed)? {
            let mut other = match known.remove(&id) {
                Some(other) => other,
                None if own.is_some_and(|own| own.id == id) => continue,
                None => match site.folder.open_log(id).map_err(&failed)? {
                    Some(log) => Other { log, keys: ClaimQueue::new(rate) },
                    None => continue,
                },
            };
            if other.log.is_abandoned() {
                site.folder.remove(id);
                continue;
            }
            let released = other.log.catch_up().map_err(&failed)?;
            other.keys.forget_oldest((released.end - released.start) as usize / ENTRY_BYTES);
            while let Some(bytes) = other.log.read(4096 * ENTRY_BYTES).map_err(&failed)? {
                for entries in bytes.as_chunks().0.chunk_by(|a, b| decode(a).1 == decode(b).1) {
                    let digests: Vec<_> = entries.iter().map(|entry| decode(entry).0).collect();
                    other.keys.add(&digests, decode(&entries[0]).1)?;
                }
            }
            self.others.insert(id, other);
        }
        Ok(!site.marks.has_any_but(self.others.keys().copied().collect()))
    }

    /// Tells `found` the index of each of the digests that anyone has claimed, in generation `now`.
    pub(super) fn find(
        &mut self,
        digests: &[u128],
        now: u64,
        mut found: impl FnMut(usize),
    ) -> Result<()> {
        let others = self.others.values_mut().map(|other| &mut other.keys);
        let mut all = others.chain(self.own.as_mut().map(|own| &mut own.keys));
        all.try_for_each(|keys| keys.find(digests, now, &mut found))
    }

    /// Claims digests that nobody has claimed.
    pub(super) fn add(
        &mut self,
        (path, id, rate): (&Path, FileId, f64),
        digests: &[u128],
        claim: Claim,
    ) -> Result<()> {
        let failed = Error::io(KEEP, path);
        let site = Self::site(&mut self.site, path, id).map_err(&failed)?;
        let own = match &mut self.own {
            Some(own) => own,
            none => {
                let id = digest::random()?[0] % marks::IDS;
                let shared = site.folder.create_log(id);
                let is_shared = shared.is_ok();
                let log = shared.or_else(|_| ClaimLog::private()).map_err(&failed)?;
                let (keys, claims) = (ClaimQueue::new(rate), VecDeque::new());
                none.insert(Own { id, log, is_shared, keys, claims })
            }
        };
        // The others must be able to read the claims, or else to tell that there are some.
        if !site.marks.set(own.id) && !own.is_shared {
            let reason = format!("{} cannot be written", site.folder.path.display());
            return Err(failed(io::Error::other(reason)));
        }
        let entries: Vec<_> = digests.iter().map(|&key| encode(key, claim.generation)).collect();
        own.log.append(entries.as_flattened()).map_err(&failed)?;
        own.claims.push_back(claim);
        own.keys.add(digests, claim.generation)
    }

    /// Ends this handle's oldest claim, and gives it with its digests.
    pub(super) fn take_oldest(&mut self, path: &Path) -> Result<Option<(Claim, Vec<Digest>)>> {
        let Some(own) = &mut self.own else { return Ok(None) };
        let Some(&claim) = own.claims.front() else { return Ok(None) };
        let bytes = own.log.oldest(claim.keys * ENTRY_BYTES).map_err(Error::io(KEEP, path))?;
        own.claims.pop_front();
        own.keys.forget_oldest(claim.keys);
        own.log.release(bytes.len()).map_err(Error::io(KEEP, path))?;
        if let Some(site) = self.site.as_mut().filter(|_| own.claims.is_empty()) {
            site.marks.clear();
        }
        let digests = bytes.as_chunks().0.iter().map(|entry| Digest::from_u128(decode(entry).0));
        Ok(Some((claim, digests.collect())))
    }
}

fn encode(digest: u128, generation: u64) -> [u8; ENTRY_BYTES] {
    let mut entry = [0; ENTRY_BYTES];
    entry[..16].copy_from_slice(&digest.to_le_bytes());
    entry[16..].copy_from_slice(&generation.to_le_bytes());
    entry
}

fn decode(entry: &[u8; ENTRY_BYTES]) -> (u128, u64) {
    let word = |index: usize| u64::from_le_bytes(entry.as_chunks().0[index]);
    (u128::from(word(1)) << 64 | u128::from(word(0)), word(2))
}
