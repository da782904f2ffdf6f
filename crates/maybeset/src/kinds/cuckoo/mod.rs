//! A cuckoo filter that never drops a key: not for a refusal, a kill, or a racing lookup.
//!
//! An insert finds its whole path of moves first, so a refusal changes nothing. It then makes the
//! moves from the empty end, copying each fingerprint before its old slot is overwritten, so a kill
//! leaves at worst a spare copy. A lookup could still read the new bucket before the copy and the old
//! one after the overwrite. So a counter is advanced between the two, and a lookup that finds nothing
//! is repeated if the counter moved meanwhile. It never waits for a writer.

mod path;
mod table;

use std::sync::atomic::{Ordering::Acquire, fence};

use path::Search;
use table::{Entry, Table};

use super::engine::{Engine, Mode};
use crate::batch::pipeline::ahead;
use crate::keys::Digest;
use crate::store::header::HeaderWord;
use crate::store::{Definition, Layer, Store};
use crate::types::{Abilities, Error, Estimate, Info, Kind, Options, Result, Stopped, WhenFull};

pub(super) static DEFINITION: Definition = Definition {
    kind: Kind::Cuckoo,
    abilities: Abilities {
        insert: true,
        remove: true,
        count: false,
        clear: true,
        merge: false,
        set_time: false,
    },
    forgets: true,
    moves_keys: true,
    has_shards: false,
    when_full: &[WhenFull::Refuse],
    max_layers: 1,
    keeps_a_layer: true,
    default_capacity: None,
    most_keys: None,
    parameters: |_| Ok([0; 2]),
    accepts_parameters: |parameters| parameters == [0; 2],
    first_shape: |spec| Some(table::shape(spec.capacity, spec.probe_rate())),
    accepts_shape: |_, shape| table::accepts(shape),
    stripes: |_| 1,
    fill_from_bits: |_, layer| table::fill(layer),
    forecast: table::forecast,
};

/// A filter that can remove keys, in a third of the space of a [`Counting`](crate::Counting) one.
///
/// It takes its capacity of distinct keys, and about 2% more; after that an insert fails with
/// [`Error::Full`]. Each insert of a key takes a slot. One key has room for eight at most, and where
/// many keys are repeated, even a third copy may fail with [`Error::Repeated`].
///
/// Inserts move other keys. So if the machine stops while a [`FilterFile`](crate::FilterFile) of this
/// kind has unflushed changes, the file is refused until it is built again.
///
/// ```
/// # use maybeset::prelude::*;
/// let filter = Cuckoo::new(1000, 1e-6)?;
/// filter.insert("a")?;
/// assert!(filter.remove("a")?);
/// assert!(!filter.contains("a")?);
/// # Ok::<(), maybeset::Error>(())
/// ```
#[derive(Debug)]
pub struct Cuckoo {
    store: Store,
    layer: Layer,
}

impl Cuckoo {
    /// A filter of byte keys that keeps `rate` with up to `capacity` keys at a time.
    pub fn new(capacity: u64, rate: f64) -> Result<Self> {
        Self::from_options(&Options::new().capacity(capacity).rate(rate))
    }

    /// A filter with the given options, which must include a capacity.
    pub fn from_options(options: &Options) -> Result<Self> {
        Self::from_store(DEFINITION.empty_store(options)?)
    }

    /// The moves so far. Reads of the table are ordered against it on both sides.
    #[inline]
    fn moves(&self) -> u64 {
        fence(Acquire);
        self.store.header().get(HeaderWord::Epoch)
    }

    /// Answers for each digest in turn, with its buckets prefetched.
    #[inline(always)]
    fn each(
        &self,
        digests: &[Digest],
        answers: &mut [bool],
        mut answer: impl FnMut(Entry) -> bool,
    ) {
        let table = Table::of(&self.layer);
        ahead(
            digests,
            answers,
            #[inline(always)]
            |&digest| {
                let entry = table.entry(digest);
                entry.buckets.into_iter().for_each(|bucket| table.prefetch(bucket));
                entry
            },
            #[inline(always)]
            |&entry| answer(entry),
        );
    }

    /// Answers for each digest in turn under the lock, and stops at the first failure.
    fn change_each(
        &self,
        digests: &[Digest],
        answers: &mut [bool],
        mut answer: impl FnMut(Entry) -> Result<bool>,
    ) -> Result<(), Stopped> {
        let _held = self.store.locks.all();
        let (mut done, mut failure) = (0, None);
        self.each(digests, answers, |entry| {
            if failure.is_some() {
                return false;
            }
            match answer(entry) {
                Ok(answer) => {
                    done += 1;
                    answer
                }
                Err(error) => {
                    failure = Some(error);
                    false
                }
            }
        });
        failure.map_or(Ok(()), |cause| Err(Stopped::from(cause).after(done)))
    }

    fn mark_dirty(&self, table: Table<'_>, slots: &[u64]) -> Result<()> {
        let last = self.layer.data.len() - 1;
        let words = |&slot: &u64| [slot, slot + 1].map(|slot| table.slots.word_of(slot).min(last));
        self.store.mark_dirty(&self.layer, slots.iter().flat_map(words))
    }

    fn place(&self, table: Table<'_>, entry: Entry, search: &mut Search) -> Result<()> {
        let direct = entry.buckets.into_iter().find_map(|bucket| table.slot_with(bucket, 0));
        let path = match &direct {
            Some(slot) => std::slice::from_ref(slot),
            None => search.path(table, entry).ok_or_else(|| self.refusal())?,
        };
        self.mark_dirty(table, path)?;
        self.layer.set_fill(self.layer.fill().saturating_add(1));
        for pair in path.windows(2) {
            table.slots.set(pair[0], table.slots.get(pair[1]));
            self.store.advance_epoch();
        }
        table.slots.set(path[path.len() - 1], entry.fingerprint);
        Ok(())
    }

    fn refusal(&self) -> Error {
        let capacity = self.layer.shape.capacity;
        if self.layer.fill() < capacity { Error::Repeated } else { Error::Full { capacity } }
    }

    fn estimate_for(&self, slots: u64) -> Estimate {
        Estimate { keys: slots as f64, rate: Table::of(&self.layer).rate(slots as f64) }
    }
}

impl Engine for Cuckoo {
    fn from_store(store: Store) -> Result<Self> {
        store.expect_kind(Kind::Cuckoo)?;
        Ok(Self { layer: store.layer(0)?.clone(), store })
    }

    fn store(&self) -> &Store {
        &self.store
    }

    fn into_store(self) -> Store {
        self.store
    }

    fn find_digests(&self, digests: &[Digest], found: &mut [bool]) -> Result<()> {
        let (table, before) = (Table::of(&self.layer), self.moves());
        self.each(
            digests,
            found,
            #[inline(always)]
            |entry| table.holds(entry),
        );
        if self.moves() != before {
            for (&digest, found) in digests.iter().zip(found).filter(|(_, found)| !**found) {
                *found = self.find_digest(digest)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn find_digest(&self, digest: Digest) -> Result<bool> {
        let table = Table::of(&self.layer);
        let entry = table.entry(digest);
        loop {
            let before = self.moves();
            let found = table.holds(entry);
            if found || self.moves() == before {
                return Ok(found);
            }
        }
    }

    fn words_read(&self, layer: &Layer, digests: &[Digest], visit: &mut dyn FnMut(usize)) {
        let table = Table::of(layer);
        for bucket in digests.iter().flat_map(|&digest| table.entry(digest).buckets) {
            table.words_of(bucket).into_iter().for_each(&mut *visit);
        }
    }

    fn estimate_from_bits(&self) -> Result<Estimate> {
        Ok(self.estimate_for(table::fill(&self.layer)))
    }

    fn estimate_from_fill(&self) -> Result<Estimate> {
        Ok(self.estimate_for(self.layer.fill()))
    }

    fn describe(&self, info: &mut Info) -> Result<()> {
        info.overfull = self.layer.fill() > info.capacity;
        info.fingerprint_bits = Some(self.layer.shape.geometry[1] as u32);
        Ok(())
    }

    fn put_digests(&self, digests: &[Digest], new: &mut [bool], mode: Mode) -> Result<(), Stopped> {
        let (table, mut search) = (Table::of(&self.layer), Search::default());
        self.change_each(digests, new, |entry| {
            let new = !table.holds(entry);
            if new || mode == Mode::Always {
                self.place(table, entry, &mut search)?;
            }
            Ok(new)
        })
    }

    fn remove_digests(&self, digests: &[Digest], removed: &mut [bool]) -> Result<(), Stopped> {
        let table = Table::of(&self.layer);
        self.change_each(digests, removed, |Entry { fingerprint, buckets }| {
            let Some(slot) =
                buckets.into_iter().find_map(|bucket| table.slot_with(bucket, fingerprint))
            else {
                return Ok(false);
            };
            self.mark_dirty(table, &[slot])?;
            // Another key may have the same fingerprint, stored since a lookup read the other bucket.
            self.store.advance_epoch();
            table.slots.set(slot, 0);
            self.layer.set_fill(self.layer.fill().saturating_sub(1));
            Ok(true)
        })
    }
}
