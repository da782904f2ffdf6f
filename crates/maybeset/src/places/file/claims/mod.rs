//! Keys that someone is acting on, and that must not be stored until the action is safe.
//!
//! That may take longer than the filter's lock can be held. So the keys are *claimed* meanwhile, in a log
//! that the file's other writers follow. None of them takes a claimed key for new, and a claim ends with
//! its handle at the latest. A header word says whether there may be any claims. Each claimant also sets a
//! [mark](crate::sys::marks) on the file, for the writers that cannot reach its log.

mod book;
mod folder;
mod log;
mod own;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use book::Book;
pub use folder::delete;
use own::{Made, OwnClaims};

use super::filter_file::FilterFile;
use super::mapped::Mapped;
use crate::backend::{AsBackend, Backend, ClaimId, Claimed, Claims, Holder};
use crate::batch::flags::positions;
use crate::files::Access;
use crate::keys::rules::{BANDS, Lengths};
use crate::keys::{Digest, Key, Keys, with_slice};
use crate::kinds::engine::{Mode, STRIP};
use crate::kinds::{Engine, texts};
use crate::places::claim_table::{Deadline, Needs, decide, generation};
use crate::store::header::HeaderWord;
use crate::sys::{PerProcess, uptime};
use crate::types::{Change, Code, Error, Result, Stopped};

const KEEP: &str = "keep the keys that are claimed and not yet stored";
const READ: &str = "read the keys that another process has claimed";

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

fn deadline_after(lease: Duration) -> Deadline {
    uptime().saturating_add(lease.as_millis().try_into().unwrap_or(Deadline::MAX))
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
        let has_all = book.follow(&self.absolute, mapped.id, store.spec().probe_rate());
        let has_all = has_all.map_err(Error::io(READ, &self.absolute))?;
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
        let mut unflag = |index: usize, _| new[flagged[index] as usize] = false;
        self.claims.with_book(|book| book.find(&digests, (None, now), &mut unflag))
    }

    /// Inserts the keys that are neither stored nor claimed. A claimed key is left to its holder, so that it
    /// is new again if that one releases it.
    #[inline]
    pub(super) fn insert_unclaimed<K: Key>(
        &self,
        mapped: &Mapped,
        keys: &[K],
        new: &mut [bool],
    ) -> Result<(), Stopped> {
        let (filter, hasher) = (&mapped.filter, mapped.filter.store().hasher());
        if !may_have_claims(mapped) {
            return filter.change_slice(Change::InsertIfAbsent, keys, new);
        }
        hasher.check_all(keys)?;
        let mut are_free = vec![true; keys.len()];
        self.unflag_claimed(mapped, &mut are_free, |index| hasher.digest(keys[index].as_key()))?;
        let indices = positions(&are_free, true);
        let free: Vec<_> = indices.iter().map(|&index| keys[index as usize].as_key()).collect();
        let mut answers = vec![false; free.len()];
        let result = filter.change_slice(Change::InsertIfAbsent, &free, &mut answers);
        for (&index, answer) in indices.iter().zip(answers) {
            new[index as usize] = answer;
        }
        result.map_err(|stopped| {
            let done = indices.get(stopped.done).map_or(keys.len(), |&index| index as usize);
            let skipped = done - stopped.done;
            stopped.after(skipped)
        })
    }

    /// Inserts texts under a rule with features. Those that are claimed vote as if they were stored.
    pub(super) fn insert_texts<K: Key>(
        &self,
        mapped: &Mapped,
        keys: &[K],
        (new, mode): (&mut [bool], Mode),
    ) -> Result<(), Stopped> {
        texts::put(&mapped.filter, keys, (new, mode), &mut |digests, are_held| {
            let mut are_free = Vec::from_iter(are_held.iter().map(|is_held| !is_held));
            self.unflag_claimed(mapped, &mut are_free, |index| digests[index])?;
            are_held.iter_mut().zip(are_free).for_each(|(is_held, is_free)| *is_held = !is_free);
            Ok(())
        })
    }

    /// Whether each key is neither stored nor claimed, and what those need. It stores nothing.
    pub(super) fn find_unclaimed(
        &self,
        mapped: &Mapped,
        keys: Keys<'_>,
    ) -> Result<(Vec<bool>, Needs)> {
        let (mut answers, now) = (vec![Claimed::Seen; keys.len()], generation(&mapped.filter));
        let needs = decide((&mapped.filter, None), keys, &mut answers, |digests, found| {
            match may_have_claims(mapped) {
                true => self.claims.with_book(|book| book.find(digests, (None, now), found)),
                false => Ok(()),
            }
        })?;
        let new = answers.iter().map(|&answer| answer == Claimed::New).collect();
        Ok((new, needs))
    }

    fn claim_absent(
        &self,
        (book, mapped): (&mut Book, &Mapped),
        (id, deadline): (ClaimId, Deadline),
        keys: Keys<'_>,
        answers: &mut [Claimed],
    ) -> Result<()> {
        let (store, failed) = (mapped.filter.store(), Error::io(KEEP, &self.absolute));
        if !book.has_log() {
            // This clears away the logs of killed processes.
            self.follow(book, mapped)?;
        }
        let is_repeated =
            book.change_own(|own| own.renew(id.holder, deadline).map(|_| own.has(id)));
        if is_repeated.map_err(&failed)? {
            return Err(Error::invalid("claim number", id.number, "one that is not in use"));
        }
        let generation = generation(&mapped.filter);
        let find = |digests: &[u128], found: &mut dyn FnMut(_, _)| {
            book.find(digests, (Some(id.holder), generation), found)
        };
        let new = decide((&mapped.filter, Some(id.holder)), keys, answers, find)?;
        // A blank text is new, and has no digest.
        let is_any_new = answers.contains(&Claimed::New);
        mapped.expect_same_filter()?;
        // A file that has just taken the place of another does not know of this handle's claims.
        if is_any_new || book.has_own_claims() {
            store.header().set(HeaderWord::Claimed, 1);
        }
        if !is_any_new {
            return Ok(());
        }
        let made = Made { generation, hasher: *store.hasher(), lengths: store.header().lengths() };
        let own = book.own_to_add(&self.absolute, mapped.id).map_err(&failed)?;
        own.add((id, deadline), new, made, store.spec().probe_rate()).map_err(&failed)
    }

    /// Ends a claim, and gives what its keys need unless it had ended already.
    fn take_claim(&self, mapped: &Mapped, id: ClaimId) -> Result<Option<(Made, Needs)>> {
        self.claims.with_book(|book| {
            let failed = Error::io(KEEP, &self.absolute);
            let oldest = book.change_own(|own| Ok(own.table.oldest(id.holder))).map_err(&failed)?;
            if let Some(oldest) = oldest.filter(|&oldest| oldest < id.number) {
                let expected = format!("{oldest}, as a holder commits its claims in order");
                return Err(Error::invalid("claim number", id.number, expected));
            }
            let claim =
                book.change_own(|own| own.get(id).and_then(|got| own.end(id).map(|()| got)));
            // The header word is left for another writer to clear if this fails.
            let _ = book.has_own_claims() || self.follow(book, mapped).is_ok();
            claim.map_err(&failed)
        })
    }

    /// Changes this handle's claims, and leaves the filter's file as it is.
    fn change_own_claims<T: Default>(
        &self,
        change: impl FnOnce(&mut OwnClaims) -> std::io::Result<T>,
    ) -> Result<T> {
        self.expect_writable()?;
        let _lock = self.lock(Access::Exclusive)?;
        let changed = self.claims.with_book(|book| book.change_own(change));
        changed.map_err(Error::io(KEEP, &self.absolute))
    }
}

fn store_claimed(mapped: &Mapped, made: Made, needs: Needs) -> Result<()> {
    mapped.filter.store().header().add_lengths(made.lengths);
    store_needed(mapped, needs, |digests| {
        digests.chunks(STRIP).try_for_each(|digests| {
            mapped.check_digests(digests)?;
            mapped.filter.put_absent(digests)
        })
    })
}

/// Stores the texts of any bands, and otherwise has `put` store the digests.
pub(super) fn store_needed(
    mapped: &Mapped,
    Needs { digests, bands }: Needs,
    put: impl FnOnce(&[Digest]) -> Result<()>,
) -> Result<()> {
    if bands.is_empty() {
        return put(&Vec::from_iter(digests.into_iter().map(Digest::from_u128)));
    }
    let mut writer = texts::Writer::default();
    bands.as_chunks::<BANDS>().0.iter().try_for_each(|text| {
        let text = text.map(Digest::from_u128);
        // No bit has been changed yet when it is called.
        let check = &mut |digests: &[Digest], _: &mut [bool]| mapped.check_digests(digests);
        let stored = writer.put(&mapped.filter, (&text, Lengths::default()), Mode::Always, check);
        stored.map(drop).map_err(|stopped| stopped.cause)
    })
}

impl Claims for FilterFile {
    fn claim(
        &self,
        id: ClaimId,
        lease: Duration,
        keys: Keys<'_>,
        answers: &mut [Claimed],
    ) -> Result<()> {
        self.claim_then(id, lease, keys, answers, &mut |_| {})
    }

    fn claim_then(
        &self,
        id: ClaimId,
        lease: Duration,
        keys: Keys<'_>,
        answers: &mut [Claimed],
        act: &mut dyn FnMut(&[Claimed]),
    ) -> Result<()> {
        self.take_turn_to_insert(|mapped| {
            with_slice!(keys, |keys| mapped.check_for_change(keys))?;
            let id = (id, deadline_after(lease));
            self.claims.with_book(|book| self.claim_absent((book, mapped), id, keys, answers))?;
            act(answers);
            Ok(((), false))
        })
    }

    fn commit(&self, id: ClaimId, keys: Option<Keys<'_>>) -> Result<bool, Stopped> {
        let was_stored = self.take_turn(|mapped| match self.take_claim(mapped, id)? {
            Some((made, needs)) if made.hasher == *mapped.filter.store().hasher() => {
                // A rebuild needs the keys themselves, as it hashes them differently.
                let record = |keys| with_slice!(keys, |keys| self.record_for_rebuild(mapped, keys));
                if !keys.map_or(Ok(false), record)? {
                    self.end_rebuild(mapped);
                }
                store_claimed(mapped, made, needs).map(|()| (true, true))
            }
            // It has lapsed, or its filter has been replaced by one that hashes differently.
            _ => Ok((false, false)),
        })?;
        if let Some(keys) = keys.filter(|_| !was_stored) {
            // An insert-if-absent would leave a key to whoever has claimed it since.
            self.change(Change::Insert, keys, &mut vec![false; keys.len()])?;
        }
        Ok(was_stored)
    }

    fn release(&self, holder: Holder) -> Result<()> {
        self.change_own_claims(|own| own.release(holder))
    }

    fn renew(&self, holders: &[Holder], lease: Duration) -> Result<Vec<bool>> {
        let mut have_claims: Vec<_> = self.change_own_claims(|own| {
            holders.iter().map(|&holder| own.renew(holder, deadline_after(lease))).collect()
        })?;
        have_claims.resize(holders.len(), false);
        Ok(have_claims)
    }
}
