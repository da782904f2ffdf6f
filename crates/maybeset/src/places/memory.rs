//! A filter in memory: the engine of any kind, as a backend.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::trust;
use crate::backend::{AsBackend, Backend, Properties, Trust, from_bytes};
use crate::backend::{Count, Expire, Insert, Load, Merge, Query, Remove};
use crate::keys::{Digest, Hasher, Key, KeyRef, Keys, Match, Repeats, with_slice};
use crate::kinds::engine::{Mode, STRIP, in_strips};
use crate::kinds::merge::Combine;
use crate::kinds::texts;
use crate::kinds::window::time;
use crate::kinds::{Bloom, Classic, Counting, Cuckoo, Elastic, Engine, Filter, Scalable, Window};
use crate::store::{Layer, Store, snapshot};
use crate::types::{Abilities, Ability, Change, Error, Estimate, Info, LayerFill, Notes};
use crate::types::{Result, Stopped};

static PROPERTIES: Properties = Properties {
    description: "a filter in memory",
    abilities: Abilities::ALL,
    in_process: true,
    is_remote: false,
    has_checksums: false,
};

/// A filter that cannot take keys must say so before anything is done about them.
pub(super) fn expect_takes<K: Key>(engine: &impl Engine, keys: &[K]) -> Result<()> {
    engine.store().prepare_keys(keys)?;
    if engine.report()?.awaits_time() { Err(time::not_told()) } else { Ok(()) }
}

/// The keys' digests, and whether each is the first of a key that is absent.
pub(super) fn find_new<K: Key>(
    engine: &impl Engine,
    keys: &[K],
) -> Result<(Vec<Digest>, Vec<bool>)> {
    if u32::try_from(keys.len()).is_err() {
        return Err(Error::invalid("batch size", keys.len(), "fewer than 2^32 keys"));
    }
    expect_takes(engine, keys)?;
    let hasher = engine.store().hasher();
    let digests: Vec<Digest> = keys.iter().map(|key| hasher.digest(key.as_key())).collect();
    let mut new = vec![false; digests.len()];
    for (digests, found) in digests.chunks(STRIP).zip(new.chunks_mut(STRIP)) {
        engine.find_digests(digests, found)?;
    }
    new.iter_mut().for_each(|found| *found = !*found);
    Repeats::default().unflag(&digests, &mut new)?;
    Ok((digests, new))
}

/// Stores digests that were found to be new.
pub(super) fn put_new(engine: &impl Engine, digests: &[Digest]) -> Result<()> {
    let mut answers = vec![false; digests.len()];
    for (digests, answers) in digests.chunks(STRIP).zip(answers.chunks_mut(STRIP)) {
        engine.put_digests(digests, answers, Mode::Always).map_err(|stopped| stopped.cause)?;
    }
    Ok(())
}

/// Merges `theirs` into `ours`, which may then be saved wherever `theirs` may.
fn merge(engine: &impl Engine, theirs: &Store, how: Combine) -> Result<()> {
    let ours = engine.store();
    #[cfg(feature = "os")]
    let known = theirs.provenance.known();
    engine.combine(theirs, how, &mut || trust::raise(ours, Trust::Incomplete))?;
    #[cfg(feature = "os")]
    ours.provenance.inherit(known);
    Ok(())
}

impl<E: Engine> AsBackend for E {
    type Backend = Self;

    #[inline(always)]
    fn backend(&self) -> &Self {
        self
    }

    #[inline(always)]
    fn find_typed(&self, key: impl Key) -> Result<bool> {
        self.find_key(key)
    }

    fn find_slice<K: Key>(&self, keys: &[K], found: &mut [bool]) -> Result<()> {
        let (store, hasher) = (self.store(), self.store().hasher());
        if hasher.rule.needs_text() {
            let find = |digests: &[Digest], found: &mut [bool]| self.find_digests(digests, found);
            return store.matcher().answer(keys, found, find);
        }
        hasher.check_all(keys)?;
        self.find_keys(keys, found).map_err(|stopped| stopped.cause)
    }

    #[inline(always)]
    fn change_typed(&self, how: Change, key: impl Key) -> Result<bool> {
        match how {
            Change::Insert => self.put_key(key, Mode::Always),
            Change::InsertIfAbsent => self.put_key(key, Mode::IfAbsent),
            Change::Remove => {
                self.store().require(Ability::Remove)?;
                let (digest, mut removed) = (self.store().hasher().hash(key)?.digest(), [false]);
                self.remove_digests(&[digest], &mut removed).map_err(|stopped| stopped.cause)?;
                Ok(removed[0])
            }
        }
    }

    fn change_slice<K: Key>(
        &self,
        how: Change,
        keys: &[K],
        answers: &mut [bool],
    ) -> Result<(), Stopped> {
        let (store, hasher) = (self.store(), self.store().hasher());
        if how == Change::Remove {
            store.require(Ability::Remove)?;
            hasher.check_all(keys)?;
            return in_strips(hasher, keys, answers, |digests, removed| {
                self.remove_digests(digests, removed)
            });
        }
        if hasher.has_features() {
            return texts::put(self, keys, (answers, Mode::of(how)), &mut |_, _| Ok(()));
        }
        store.prepare_keys(keys)?;
        self.put_keys(keys, answers, Mode::of(how))
    }
}

impl<E: Engine> Backend for E {
    fn properties(&self) -> &'static Properties {
        &PROPERTIES
    }

    fn name(&self) -> &Path {
        self.store().path()
    }

    fn report(&self) -> Result<Info> {
        let mut info = self.store().info()?;
        self.describe(&mut info)?;
        Ok(info)
    }

    fn fullness(&self, scan: bool) -> Result<Estimate> {
        let estimate = if scan { self.estimate_from_bits() } else { self.estimate_from_fill() };
        Ok(self.store().for_a_key(estimate?))
    }

    fn find(&self, keys: Keys<'_>, found: &mut [bool]) -> Result<()> {
        with_slice!(keys, |keys| self.find_slice(keys, found))
    }

    fn find_one(&self, key: KeyRef<'_>) -> Result<bool> {
        self.find_typed(key)
    }

    fn find_matches(&self, keys: Keys<'_>) -> Result<Vec<Match>> {
        let find = |digests: &[Digest], found: &mut [bool]| self.find_digests(digests, found);
        self.store().matcher().matches(&keys.to_vec(), find)
    }

    fn change(&self, how: Change, keys: Keys<'_>, answers: &mut [bool]) -> Result<(), Stopped> {
        with_slice!(keys, |keys| self.change_slice(how, keys, answers))
    }

    fn change_one(&self, how: Change, key: KeyRef<'_>) -> Result<bool> {
        self.change_typed(how, key)
    }

    fn parts(&self) -> usize {
        // A text's features lie in all of them.
        if self.store().hasher().has_features() { 1 } else { self.part_count() }
    }

    fn counts(&self, keys: Keys<'_>, counts: &mut [u32]) -> Result<()> {
        let (store, hasher) = (self.store(), self.store().hasher());
        store.require(Ability::Count)?;
        let count = |digests: &[Digest], counts: &mut [u32]| self.count_digests(digests, counts);
        with_slice!(keys, |keys| if hasher.rule.needs_text() {
            store.matcher().answer(keys, counts, count)
        } else {
            hasher.check_all(keys)?;
            in_strips(hasher, keys, counts, |digests, counts| Ok(count(digests, counts)?))
                .map_err(|stopped| stopped.cause)
        })
    }

    fn remove_all(&self) -> Result<()> {
        self.store().require(Ability::Clear)?;
        trust::raise(self.store(), Trust::Incomplete);
        self.clear_layers()
    }

    fn set_time(&self, time: Option<SystemTime>, max_jump: Option<Duration>) -> Result<()> {
        self.tell_time(time, max_jump)
    }

    fn merge(&self, other: &Filter, how: Combine) -> Result<()> {
        merge(self, other.store(), how)
    }

    fn notes(&self) -> Result<Notes> {
        Ok(self.store().header().notes())
    }

    fn set_notes(&self, notes: Notes) -> Result<()> {
        self.store().header().set_notes(notes);
        Ok(())
    }

    fn layer_fills(&self) -> Result<Vec<LayerFill>> {
        let copies = self.uncounted_copies()?;
        // This makes the counters of a filter in memory exact.
        let _held = self.store().exclusive()?;
        let fill = |layer: &Layer| LayerFill {
            bytes: layer.shape.bytes,
            capacity: layer.shape.capacity,
            fill: layer.fill(),
        };
        let mut layers = Vec::from_iter(self.store().layers_in_use()?.into_iter().map(fill));
        if let Some(last) = layers.last_mut() {
            last.fill = last.fill.saturating_add(copies);
        }
        Ok(layers)
    }

    fn key_hasher(&self) -> Result<Option<Hasher>> {
        Ok(Some(*self.store().hasher()))
    }

    fn as_memory(&self) -> Option<&Filter> {
        (self as &dyn std::any::Any).downcast_ref()
    }

    fn empty_copy(&self) -> Result<Filter> {
        Filter::from_store(self.empty_store()?)
    }

    fn write_file(&self, writer: &mut dyn Write) -> Result<()> {
        snapshot::write(self.store(), writer, "(stream)".as_ref()).map(drop)
    }

    #[cfg(feature = "os")]
    fn provenance(&self) -> Option<&crate::store::provenance::Provenance> {
        Some(&self.store().provenance)
    }

    #[cfg(feature = "os")]
    fn save_as(&self, path: &Path, replace: crate::files::Replace) -> Result<()> {
        crate::files::save(self.store(), path, replace)
    }
}

impl<E: Engine> Query for E {}

impl<E: Engine> Load for E {
    #[cfg(feature = "os")]
    fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_store(crate::files::load(path.as_ref(), crate::kinds::definition)?)
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        from_bytes(bytes)
    }
}

// A kind's own type has the traits of its abilities alone, so that any other call does not compile.
impl Insert for Bloom {}
impl Insert for Classic {}
impl Insert for Scalable {}
impl Insert for Counting {}
impl Insert for Cuckoo {}
impl Insert for Window {}
impl Insert for Elastic {}
impl Insert for Filter {}
impl Remove for Counting {}
impl Remove for Cuckoo {}
impl Remove for Elastic {}
impl Remove for Filter {}
impl Count for Counting {}
impl Count for Elastic {}
impl Count for Filter {}
impl Expire for Window {}
impl Expire for Filter {}

/// The types that have [`Merge`]. It is `pub` only so that a public impl may name it.
pub trait Mergeable: Engine {}

impl Mergeable for Bloom {}
impl Mergeable for Classic {}
impl Mergeable for Elastic {}
impl Mergeable for Filter {}

impl<E: Mergeable> Merge for E {
    fn union_with(&self, other: &Self) -> Result<()> {
        merge(self, other.store(), Combine::Union)
    }

    fn intersect_with(&self, other: &Self) -> Result<()> {
        merge(self, other.store(), Combine::Intersection)
    }
}
