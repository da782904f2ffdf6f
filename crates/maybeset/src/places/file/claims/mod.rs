//! Keys that someone is acting on, and that must not be stored until the action is safe.
//!
//! That may take longer than the filter's lock can be held. So the keys are *claimed* meanwhile, in a log
//! that the file's other writers follow. None of them takes a claimed key for new, and a claim ends with
//! its handle. A header word says whether there may be any claims. Each claimant also sets a
//! [mark](crate::sys::marks) on the file, for the writers that cannot reach its log.

mod book;
mod folder;
mod keys;
mod log;
mod queue;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use book::{Book, Claim};
pub use folder::delete;
pub use log::ClaimLog;
pub use queue::ClaimQueue;

use super::filter_file::FilterFile;
use super::mapped::Mapped;
use crate::backend::Claimant;
use crate::batch::flags::positions;
use crate::keys::{Digest, Keys, with_slice};
use crate::kinds::engine::{Mode, STRIP};
use crate::kinds::{Engine, Filter};
use crate::places::memory;
use crate::store::header::HeaderWord;
use crate::sys::PerProcess;
use crate::types::{Code, Error, Result};

/// How long a writer waits for claims that it cannot read, while the filter does not change. Their owner
/// may be waiting for this writer, as an earlier stage of its pipeline.
const PATIENCE: Duration = Duration::from_secs(5);

const OUT_OF_REACH: &str = "another process has claimed keys that this one cannot read, and has stored \
    none for 5 seconds; try again once it has ended, or have both reach the file in one writable folder, \
    not through a hard link or a mount of the file alone";

/// A handle's part in its file's claims. A forked child has none of its parent's, and follows them.
#[derive(Default)]
pub(super) struct OpenClaims {
    book: PerProcess<Mutex<Book>>,
    /// The book may hold the keys of others.
    is_following: AtomicBool,
}

impl OpenClaims {
    /// Call it under the filter's lock, so that the book's is free.
    fn with_book<T>(&self, work: impl FnOnce(&mut Book) -> T) -> T {
        let book = self.book.get_or(Mutex::default);
        work(&mut book.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn may_have_claims(mapped: &Mapped) -> bool {
    mapped.filter.store().header().get(HeaderWord::Claimed) != 0
}

fn generation(filter: &Filter) -> u64 {
    if let Filter::Window(window) = filter { window.generation() } else { 0 }
}

impl FilterFile {
    /// Takes a turn in which all claims are known, so that [`Self::unflag_claimed`] can be called.
    pub(super) fn take_turn_to_insert<T>(
        &self,
        mut change: impl FnMut(&Mapped) -> Result<(T, bool)>,
    ) -> Result<T> {
        let mut stalled: Option<(u64, Instant)> = None;
        loop {
            let turn = self.take_turn(|mapped| match self.learn_claims(mapped)? {
                true => change(mapped).map(|(result, changed)| (Ok(result), changed)),
                false => Ok((Err(mapped.filter.store().header().get(HeaderWord::Version)), false)),
            });
            let version = match turn? {
                Ok(result) => return Ok(result),
                Err(version) => version,
            };
            stalled.take_if(|(before, _)| *before != version);
            let waited = stalled.get_or_insert((version, Instant::now())).1.elapsed();
            if waited > PATIENCE {
                let name = self.path().to_string_lossy();
                return Err(Error::refused(&name, Code::Refused, OUT_OF_REACH, None));
            }
            std::thread::sleep(Duration::from_millis(1) + waited / 32);
        }
    }

    /// Says whether all claims could be read.
    #[inline]
    fn learn_claims(&self, mapped: &Mapped) -> Result<bool> {
        if may_have_claims(mapped) {
            return self.claims.with_book(|book| self.follow(book, mapped));
        }
        if self.claims.is_following.load(Relaxed) {
            self.claims.is_following.store(false, Relaxed);
            self.claims.with_book(Book::forget_others);
        }
        Ok(true)
    }

    fn follow(&self, book: &mut Book, mapped: &Mapped) -> Result<bool> {
        let store = mapped.filter.store();
        self.claims.is_following.store(true, Relaxed);
        let has_all = book.follow(&self.absolute, mapped.id, store.spec().rate)?;
        store.header().set(HeaderWord::Claimed, (!has_all || !book.is_empty()).into());
        Ok(has_all)
    }

    /// Clears the flag of each key that is claimed. `digest` gives that of a key by its index.
    #[inline]
    pub(super) fn unflag_claimed(
        &self,
        mapped: &Mapped,
        new: &mut [bool],
        digest: impl Fn(usize) -> Digest,
    ) -> Result<()> {
        if !may_have_claims(mapped) {
            return Ok(());
        }
        let (flagged, now) = (positions(new, true), generation(&mapped.filter));
        let digests: Vec<_> = flagged.iter().map(|&key| digest(key as usize).to_u128()).collect();
        let unflag = |index: usize| new[flagged[index] as usize] = false;
        self.claims.with_book(|book| book.find(&digests, now, unflag))
    }

    fn claim_new(&self, mapped: &Mapped, digests: &[Digest], new: &mut [bool]) -> Result<()> {
        let store = mapped.filter.store();
        // A file that has just taken the place of another does not know of this handle's claims.
        if !may_have_claims(mapped) && self.claims.with_book(|book| book.has_own_claims()) {
            store.header().set(HeaderWord::Claimed, 1);
        }
        self.unflag_claimed(mapped, new, |index| digests[index])?;
        let flagged = positions(new, true);
        let digests: Vec<_> = flagged.iter().map(|&key| digests[key as usize].to_u128()).collect();
        let claim = Claim {
            keys: digests.len(),
            generation: generation(&mapped.filter),
            hasher: *store.hasher(),
            lengths: store.header().lengths(),
        };
        mapped.expect_same_filter()?;
        self.claims.with_book(|book| {
            if !book.has_log() {
                // This clears away the logs of killed processes.
                self.follow(book, mapped)?;
            }
            if digests.is_empty() {
                return Ok(());
            }
            store.header().set(HeaderWord::Claimed, 1);
            book.add((&self.absolute, mapped.id, store.spec().rate), &digests, claim)
        })
    }
}

impl Claimant for FilterFile {
    fn claim(&self, keys: Keys<'_>, act: &mut dyn FnMut(&[bool])) -> Result<()> {
        self.take_turn_to_insert(|mapped| {
            let (digests, mut new) = with_slice!(keys, |keys| {
                mapped.check_for_change(keys)?;
                memory::find_new(&mapped.filter, keys)?
            });
            self.claim_new(mapped, &digests, &mut new)?;
            act(&new);
            Ok(((), false))
        })
    }

    fn commit_oldest(&self) -> Result<()> {
        self.take_turn(|mapped| {
            let (filter, store) = (&mapped.filter, mapped.filter.store());
            let oldest = self.claims.with_book(|book| {
                let oldest = book.take_oldest(&self.absolute)?;
                // The header word is left for another writer to clear if this fails.
                let _ = book.has_own_claims() || self.follow(book, mapped).is_ok();
                Ok::<_, Error>(oldest)
            })?;
            // The filter that they belong in may have been replaced.
            let Some((claim, digests)) =
                oldest.filter(|(claim, _)| claim.hasher == *store.hasher())
            else {
                return Ok(((), false));
            };
            // Only their digests are left, which a rebuild cannot record.
            self.end_rebuild(mapped);
            store.header().add_lengths(claim.lengths);
            let mut new = vec![false; digests.len()];
            for (digests, new) in digests.chunks(STRIP).zip(new.chunks_mut(STRIP)) {
                mapped.check_digests(digests)?;
                // They are known to be new, even those that have since become false positives.
                match filter {
                    Filter::Window(window) => window.put_as_of(claim.generation, digests),
                    _ => filter.put_digests(digests, new, Mode::Always).map_err(|stop| stop.cause),
                }?;
            }
            Ok(((), true))
        })
    }
}
