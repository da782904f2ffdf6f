//! A [`FilterFile`] as a backend: each call finds the current filter, locks it if it must, and hands
//! over to it.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::filter_file::FilterFile;
use super::mapped::{Mapped, PROPERTIES};
use crate::backend::{AsBackend, Backend, Claims, Guarding, Properties, Trust};
use crate::backend::{Count, Expire, Insert, Merge, Query, Remove};
use crate::files::{self, Access, Replace};
use crate::keys::{Hasher, Key, KeyRef, Keys, Match, with_slice};
use crate::kinds::engine::Mode;
use crate::kinds::merge::Combine;
use crate::kinds::{Engine, Filter};
use crate::places::trust;
use crate::store::header::HeaderWord;
use crate::sys::file::FileId;
use crate::types::{Change, Error, Estimate, Info, LayerFill, Notes, Result, Stopped};
use crate::types::{Verified, WhenFull};

impl AsBackend for FilterFile {
    type Backend = Self;

    fn backend(&self) -> &Self {
        self
    }

    fn find_typed(&self, key: impl Key) -> Result<bool> {
        self.current()?.find_one(key)
    }

    fn find_slice<K: Key>(&self, keys: &[K], found: &mut [bool]) -> Result<()> {
        self.current()?.find(keys, found)
    }

    fn change_slice<K: Key>(
        &self,
        how: Change,
        keys: &[K],
        answers: &mut [bool],
    ) -> Result<(), Stopped> {
        let mut change = |mapped: &Mapped| self.apply(mapped, how, keys, answers);
        match how {
            Change::Remove => self.take_turn(&mut change)?,
            _ => self.take_turn_to_insert(&mut change)?,
        }
    }
}

impl FilterFile {
    /// Does what [`Backend::change`] does, for a caller that must not wait. It changes nothing and gives `None` if
    /// it would have to: for the lock, for the disk after a flush, or to read claims or record a rebuild's keys.
    /// The caller sees to it that the filter [need not grow](crate::Snapshot::grown_bytes), and its process never forks.
    #[doc(hidden)]
    pub fn try_change(
        &self,
        how: Change,
        keys: &[&[u8]],
        answers: &mut [bool],
    ) -> Option<Result<(), Stopped>> {
        let result = self.try_turn(|mapped| self.apply(mapped, how, keys, answers))?;
        Some(result.unwrap_or_else(|error| Err(error.into())))
    }

    /// Changes the filter during a turn. It gives the result, and whether the contents changed.
    fn apply<K: Key>(
        &self,
        mapped: &Mapped,
        how: Change,
        keys: &[K],
        answers: &mut [bool],
    ) -> Result<(Result<(), Stopped>, bool)> {
        mapped.check_for_change(keys)?;
        if how != Change::Remove && !self.record_for_rebuild(mapped, keys)? {
            // The caller still has the keys, and would have to hash them again after the rebuild.
            if how == Change::Insert {
                return Err(Error::OtherHasher);
            }
            self.end_rebuild(mapped);
        }
        let filter = &mapped.filter;
        let has_features = filter.store().hasher().has_features();
        let result = match how {
            Change::Insert | Change::InsertIfAbsent if has_features => {
                self.insert_texts(mapped, keys, (answers, Mode::of(how)))
            }
            Change::InsertIfAbsent => self.insert_unclaimed(mapped, keys, answers),
            _ => filter.change_slice(how, keys, answers),
        };
        if result.as_ref().is_err_and(Stopped::is_refusal) {
            return Ok((result, false));
        }
        let spec = filter.store().spec();
        let stores_repeats = how == Change::Insert && (spec.definition.forgets || has_features);
        let changed =
            result.is_err() || answers.contains(&true) || stores_repeats && !keys.is_empty();
        if how == Change::Insert && !has_features {
            let digest = |index: usize| spec.hasher.digest(keys[index].as_key());
            self.unflag_claimed(mapped, answers, digest)?;
        }
        Ok((result, changed))
    }
}

impl Backend for FilterFile {
    fn properties(&self) -> &'static Properties {
        &PROPERTIES
    }

    fn name(&self) -> &Path {
        self.path()
    }

    fn report(&self) -> Result<Info> {
        self.current()?.with(Filter::report)
    }

    fn fullness(&self, scan: bool) -> Result<Estimate> {
        self.current()?.fullness(scan)
    }

    fn find(&self, keys: Keys<'_>, found: &mut [bool]) -> Result<()> {
        with_slice!(keys, |keys| self.find_slice(keys, found))
    }

    fn find_one(&self, key: KeyRef<'_>) -> Result<bool> {
        self.find_typed(key)
    }

    fn change(&self, how: Change, keys: Keys<'_>, answers: &mut [bool]) -> Result<(), Stopped> {
        with_slice!(keys, |keys| self.change_slice(how, keys, answers))
    }

    fn change_one(&self, how: Change, key: KeyRef<'_>) -> Result<bool> {
        if how == Change::InsertIfAbsent {
            // A key that is there already costs no lock.
            self.expect_writable()?;
            let mapped = self.current()?;
            let spec = mapped.filter.store().spec();
            let lookup_tells = spec.definition.abilities.insert && !spec.hasher.rule.needs_text();
            if lookup_tells
                && mapped.find_one(key)?
                && !mapped.may_be_rebuilding()
                && self.is_in_place(&mapped)
            {
                return Ok(false);
            }
        }
        let mut answer = [false];
        self.change_slice(how, &[key], &mut answer).map_err(|stopped| stopped.cause)?;
        Ok(answer[0])
    }

    fn find_matches(&self, keys: Keys<'_>) -> Result<Vec<Match>> {
        self.current()?.find_matches(keys)
    }

    fn counts(&self, keys: Keys<'_>, counts: &mut [u32]) -> Result<()> {
        self.current()?.counts(keys, counts)
    }

    fn remove_all(&self) -> Result<()> {
        self.write(|filter| Ok((filter.remove_all()?, true)))
    }

    fn set_time(&self, time: Option<SystemTime>, max_jump: Option<Duration>) -> Result<()> {
        self.write(|filter| {
            let stored_time = || filter.store().header().get(HeaderWord::Time);
            let before = stored_time();
            filter.set_time(time, max_jump)?;
            Ok(((), max_jump.is_some() || stored_time() != before))
        })
    }

    fn set_when_full(&self, choice: WhenFull) -> Result<()> {
        self.set_when_full(choice)
    }

    fn merge(&self, other: &Filter, how: Combine) -> Result<()> {
        self.take_turn(|mapped| {
            let mut before_loss = || trust::raise(mapped.filter.store(), Trust::Incomplete);
            let changed = mapped.filter.combine(other.store(), how, &mut before_loss)?;
            if how == Combine::Union {
                self.end_rebuild(mapped);
            }
            Ok(((), changed))
        })
    }

    fn notes(&self) -> Result<Notes> {
        self.current()?.with(Backend::notes)
    }

    fn set_notes(&self, notes: Notes) -> Result<()> {
        self.write(|filter| Ok((filter.set_notes(notes)?, true)))
    }

    fn layer_fills(&self) -> Result<Vec<LayerFill>> {
        self.current()?.with(Backend::layer_fills)
    }

    fn key_hasher(&self) -> Result<Option<Hasher>> {
        self.current()?.filter.key_hasher()
    }

    fn empty_copy(&self) -> Result<Filter> {
        self.current()?.filter.empty_copy()
    }

    fn write_file(&self, writer: &mut dyn Write) -> Result<()> {
        let (_lock, mapped) = self.lock(Access::Shared)?;
        mapped.with(|filter| filter.write_file(writer))
    }

    fn save_as(&self, path: &Path, replace: Replace) -> Result<()> {
        let (lock, mapped) = self.lock(Access::Shared)?;
        if replace != Replace::Nothing && FileId::at(path).is_ok_and(|other| other == lock.id) {
            // A copy renamed over the original would lose what others add meanwhile.
            drop(lock);
            return if self.expect_writable().is_ok() { self.flush() } else { Ok(()) };
        }
        let staged = mapped.with(|filter| files::stage(filter.store(), path))?;
        drop(lock);
        staged.put(path, replace)
    }

    fn flush(&self) -> Result<()> {
        self.flush()
    }

    fn flush_own_changes(&self) -> Result<()> {
        self.flush_if_written()
    }

    fn verify(&self, progress: &mut dyn FnMut(u64)) -> Result<Option<Verified>> {
        self.verify(progress).map(Some)
    }

    fn accept_lost_writes(&self) -> Result<()> {
        self.accept_lost_writes()
    }

    fn claims(&self) -> Result<&dyn Claims> {
        Ok(self)
    }

    fn guarding(&self) -> Option<&dyn Guarding> {
        Some(self)
    }

    fn expect_writable(&self) -> Result<()> {
        self.expect_writable()
    }
}

impl Query for FilterFile {}
impl Insert for FilterFile {}
impl Remove for FilterFile {}
impl Count for FilterFile {}
impl Expire for FilterFile {}

impl Merge<Filter> for FilterFile {
    fn union_with(&self, other: &Filter) -> Result<()> {
        self.merge(other, Combine::Union)
    }

    fn intersect_with(&self, other: &Filter) -> Result<()> {
        self.merge(other, Combine::Intersection)
    }
}
