//! A filter that grows, removes and counts at about one cache miss a key: a hash table of the first bits
//! of digests, which is built again in a larger layer when it is full.
//!
//! What it answers depends only on its entries, which [`model`] gives their lengths, and never on the
//! table that holds them. So threads that share out the parts get the same answers whenever it grows.

mod copy;
mod growth;
mod layers;
mod layout;
mod lookup;
mod model;
mod table;
#[cfg(test)]
mod tests;
mod union;
mod writer;

use std::ops::Range;

use layers::SoleLayer;
use layout::{Demand, Layout};
pub(super) use model::LEAST_RATE;
use model::{PARTS, rate_of};
use table::{Table, part_of};
use writer::{Halt, Writer};

use super::engine::{Engine, Mode};
use super::merge::{self, Combine};
use crate::batch::pipeline::{ahead, prefetch};
use crate::keys::Digest;
use crate::store::{CHUNK, Definition, Layer, Locks, Store};
use crate::types::{Abilities, Error, Estimate, Info, Kind, Options, Result, Stopped, WhenFull};

pub(super) static DEFINITION: Definition = Definition {
    kind: Kind::Elastic,
    abilities: Abilities {
        insert: true,
        remove: true,
        count: true,
        clear: true,
        merge: true,
        set_time: false,
    },
    forgets: true,
    moves_keys: false,
    has_shards: false,
    when_full: &[WhenFull::Grow],
    // It takes up to 70 to grow from one key to 10^11.
    max_layers: 124,
    keeps_a_layer: false,
    default_capacity: Some(5000),
    most_keys: Some(u64::MAX),
    parameters: |_| Ok([0; 2]),
    accepts_parameters: |parameters| parameters == [0; 2],
    // A layer of zeros would lack its accounts, so `from_store` adds the first.
    first_shape: |_| None,
    accepts_shape: |_, shape| Layout::accepts(shape),
    stripes: |_| 1,
    fill_from_bits: |_, layer| {
        let (table, mut entries) = (Table::of(layer), 0);
        (0..table.layout.groups())
            .for_each(|group| table.for_each_entry(group, |_, _| entries += 1));
        entries
    },
    forecast: layout::forecast,
};

/// A filter that needs no capacity, removes and counts keys, and costs about one cache miss a key at any
/// size. It keeps its rate, of 1e-12 or more, up to 10^11 keys.
///
/// Each insert of a key is counted, and takes a removal to undo. Two with the same seed and rate can be
/// merged, whatever their sizes, and the union counts the inserts of both.
///
/// ```
/// # use maybeset::prelude::*;
/// let seen = Elastic::new(1e-9)?;
/// assert_eq!(seen.insert_many(&["a", "b", "a"])?, [true, true, false]);
/// assert_eq!(seen.count("a")?, 2);
/// assert!(seen.remove("b")?);
/// assert!(!seen.contains("b")?);
/// # Ok::<(), maybeset::Error>(())
/// ```
pub struct Elastic {
    store: Store,
    sole_layer: SoleLayer,
    /// Held to add or free a layer, or to give it a part. It is taken after a part's lock, never before.
    layer_lock: Locks,
}

impl std::fmt::Debug for Elastic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Elastic").field("store", &self.store).finish()
    }
}

/// The shortest run of parts that has all these keys.
fn parts_of(digests: &[Digest]) -> Range<usize> {
    let parts = digests.iter().fold(0u64, |parts, &digest| parts | 1 << part_of(digest));
    parts.trailing_zeros() as usize..PARTS - parts.leading_zeros() as usize
}

impl Elastic {
    /// A filter of byte keys that keeps `rate` however many there are.
    pub fn new(rate: f64) -> Result<Self> {
        Self::from_options(&Options::new().rate(rate))
    }

    /// A filter with the given options. A capacity is the room that it starts with.
    pub fn from_options(options: &Options) -> Result<Self> {
        Self::from_store(DEFINITION.empty_store(options)?)
    }

    /// Has `answer` fill in the answers for the keys, from the tables in which they live.
    fn read<A>(
        &self,
        digests: &[Digest],
        answers: &mut [A],
        answer: impl Fn(Table, &[Digest], &mut [A]),
    ) -> Result<()> {
        let all = |layer: &Layer| answer(Table::of(layer), digests, answers);
        if self.sole_layer.read(&self.store, all)?.is_some() {
            return Ok(());
        }
        // Short runs, so that a growth cannot keep a long batch from ever finishing.
        for (digests, answers) in digests.chunks(256).zip(answers.chunks_mut(256)) {
            layers::read(&self.store, |homes| {
                for home in homes {
                    let table = Table::of(home.layer);
                    if home.parts == layers::ALL_PARTS {
                        return answer(table, digests, answers);
                    }
                    let own = digests.chunks(1).zip(answers.chunks_mut(1));
                    own.filter(|(digest, _)| home.has(part_of(digest[0])))
                        .for_each(|(digest, slot)| answer(table, digest, slot));
                }
            })?;
        }
        Ok(())
    }

    /// Runs `change` with these parts held. Each time that it halts for something that the table lacks,
    /// the filter grows, and `change` is run again to go on from there.
    #[inline(always)]
    fn write(
        &self,
        parts: Range<usize>,
        mut change: impl FnMut(&mut Writer) -> Result<(), Halt>,
    ) -> Result<()> {
        loop {
            let held = self.store.locks.run(parts.clone());
            let Some(layer) = self.sole_layer.get(&self.store)? else {
                drop(held);
                self.finish_growth()?;
                continue;
            };
            let (role, outcome) = (layer.role(), change(&mut Writer::new(&self.store, layer)));
            drop(held);
            match outcome {
                Ok(()) => return Ok(()),
                Err(Halt::Lacks(lack)) => self.outgrow(role, lack)?,
                Err(Halt::Failed(error)) => return Err(*error),
            }
        }
    }

    /// Has `change` answer for the keys. If it halts, it says how many of them it has answered, and is later
    /// given the rest.
    fn write_batch(
        &self,
        digests: &[Digest],
        answers: &mut [bool],
        change: impl Fn(&mut Writer, &[Digest], &mut [bool]) -> Result<(), (usize, Halt)>,
    ) -> Result<(), Stopped> {
        let mut done = 0;
        let outcome = self.write(parts_of(digests), |writer| {
            change(writer, &digests[done..], &mut answers[done..]).map_err(|(answered, halt)| {
                done += answered;
                halt
            })
        });
        outcome.map_err(|cause| Stopped::from(cause).after(done))
    }
}

impl Engine for Elastic {
    fn from_store(mut store: Store) -> Result<Self> {
        store.expect_kind(Kind::Elastic)?;
        let is_in_memory = store.file().is_none();
        if is_in_memory {
            store.locks = Locks::new(PARTS as u64);
            if store.layer_count() == 0 {
                growth::start_afresh(&store)?;
            }
        }
        // The accounts end a layer. So if it was freed while `cp` read it, they lack its role in the copy.
        let is_whole = |home: &layers::Home| {
            home.each_part().all(|part| Table::of(home.layer).account(part).role() == home.role)
        };
        if !layers::read(&store, |homes| homes.iter().all(is_whole))? {
            return Err(Error::damaged(
                store.path(),
                "it lacks a layer, as a copy does that was made while it grew",
            ));
        }
        Ok(Self {
            store,
            sole_layer: SoleLayer::default(),
            layer_lock: Locks::new(is_in_memory.into()),
        })
    }

    fn store(&self) -> &Store {
        &self.store
    }

    fn into_store(self) -> Store {
        self.store
    }

    fn empty_store(&self) -> Result<Store> {
        Store::new(self.store.spec().clone(), None)
    }

    fn describe(&self, _: &mut Info) -> Result<()> {
        Ok(())
    }

    fn find_digests(&self, digests: &[Digest], found: &mut [bool]) -> Result<()> {
        self.read(digests, found, lookup::find)
    }

    #[inline]
    fn find_digest(&self, digest: Digest) -> Result<bool> {
        let holds = |layer: &Layer| {
            let table = Table::of(layer);
            table.holds(&table.probe(digest))
        };
        if let Some(found) = self.sole_layer.read(&self.store, holds)? {
            return Ok(found);
        }
        let mut found = [false];
        self.find_digests(&[digest], &mut found).map(|()| found[0])
    }

    fn count_digests(&self, digests: &[Digest], counts: &mut [u32]) -> Result<()> {
        self.read(digests, counts, lookup::count)
    }

    fn words_read(&self, layer: &Layer, digests: &[Digest], visit: &mut dyn FnMut(usize)) {
        let table = Table::of(layer);
        table.account_words().into_iter().for_each(&mut *visit);
        for &digest in digests {
            let key = table.probe(digest);
            let area = table.overflow_area(key.address >> table.layout.group_bits());
            let ends = [table.word_of(&key), area.end - 1];
            area.step_by(CHUNK / 8).chain(ends).for_each(&mut *visit);
        }
    }

    fn estimate_from_bits(&self) -> Result<Estimate> {
        layers::read(&self.store, |homes| {
            let mut sum = Estimate::default();
            for home in homes {
                let table = Table::of(home.layer);
                for group in home.each_part().flat_map(|part| table.groups(part)) {
                    table.for_each_entry(group, |prefix, _| {
                        let mut twins = 0;
                        for entry in table.pieces(prefix, 0..u64::MAX) {
                            table.for_each_hit(&entry, |hit| {
                                twins += u32::from(hit.remainder == entry.remainder)
                            });
                        }
                        let weight = 1.0 / f64::from(twins.max(1));
                        sum.keys += weight;
                        sum.rate += weight * rate_of(prefix.len());
                    });
                }
            }
            sum
        })
    }

    /// A cell counts once, however many copies it has. This reads only the overflow areas.
    fn uncounted_copies(&self) -> Result<u64> {
        layers::read(&self.store, |homes| {
            let in_home = |home: &layers::Home| {
                let table = Table::of(home.layer);
                let groups = home.each_part().flat_map(|part| table.groups(part));
                groups.map(|group| table.further_copies(group)).fold(0, u64::saturating_add)
            };
            homes.iter().map(in_home).fold(0, u64::saturating_add)
        })
    }

    fn estimate_from_fill(&self) -> Result<Estimate> {
        let budgets = union::budgets(&self.store)?;
        let keys = budgets.iter().map(|budget| budget.keys as f64).sum();
        Ok(Estimate { keys, rate: budgets.iter().map(|budget| budget.rate).sum() })
    }

    fn put_digests(&self, digests: &[Digest], new: &mut [bool], mode: Mode) -> Result<(), Stopped> {
        self.write_batch(digests, new, |writer, digests, new| writer.put(digests, new, mode))
    }

    fn put_digest(&self, digest: Digest, mode: Mode) -> Result<bool> {
        let (part, mut new) = (part_of(digest), false);
        self.write(part..part + 1, |writer| {
            let table = writer.table;
            new = writer.put_one(&table, part, &table.probe(digest), mode)?;
            Ok(())
        })?;
        Ok(new)
    }

    fn remove_digests(&self, digests: &[Digest], removed: &mut [bool]) -> Result<(), Stopped> {
        self.write_batch(digests, removed, |writer, digests, removed| {
            let (table, mut done, mut halt) = (writer.table, 0, None);
            let locate = |&digest: &Digest| {
                let key = table.probe(digest);
                prefetch(key.bucket);
                (part_of(digest), key)
            };
            ahead(digests, removed, locate, |(part, key)| {
                halt.is_none()
                    && writer.remove(*part, key).inspect(|_| done += 1).unwrap_or_else(|cause| {
                        halt = Some(cause);
                        false
                    })
            });
            halt.map_or(Ok(()), |halt| Err((done, halt)))
        })
    }

    fn combine(&self, other: &Store, how: Combine, _: &mut dyn FnMut()) -> Result<bool> {
        merge::expect_same_keys(&self.store, other)?;
        if how == Combine::Intersection {
            let (action, advice) = ("be intersected", "only bloom and classic filters can");
            return Err(Error::Unsupported { kind: Kind::Elastic, action, advice });
        }
        self.expect_room_for(other)?;
        merge::inherit_state(&self.store, other, how);
        self.add_entries_of(other)
    }

    fn grown_bytes(&self, keys: u64) -> Result<Option<u64>> {
        let newest = layers::homes(&self.store)?[0].layer;
        let (mut demand, keys): (Demand, _) =
            (Layout::of(&newest.shape).supply(), newest.fill().saturating_add(keys));
        if keys <= demand.capacity {
            return Ok(None);
        }
        while demand.capacity < keys.min(1 << 48) {
            demand.capacity = layout::next_capacity(self.store.spec(), demand.capacity);
        }
        demand.length =
            layout::length_when_full(self.store.spec(), Default::default(), demand.capacity);
        Ok(Layout::fitting(demand).map(|layout| layout.shape().bytes))
    }

    fn part_count(&self) -> usize {
        PARTS
    }

    fn clear_layers(&self) -> Result<()> {
        let _held = (self.store.locks.all(), self.layer_lock.all());
        growth::start_afresh(&self.store)
    }
}
