//! Inserts and removals in one table, for a caller that holds the parts which they touch.
//!
//! Each stored key has a copy of an entry that is a prefix of its digest. A key that matches an entry
//! gets one more copy of that, and a removal takes a copy of the longest entry that matches. If that was
//! another key's, then the removed key's own entry is shorter, is a prefix of both, and serves the other.

use std::hint::select_unpredictable;
use std::iter::once;

use super::lookup::{RUN, choose, look_at_each};
use super::model::{Budget, rate_of};
use super::table::{Hit, Lack, Probe, Spot, Table, part_of};
use crate::keys::Digest;
use crate::kinds::engine::Mode;
use crate::store::{Layer, Store};
use crate::types::Error;

/// Why a change was not made.
pub(super) enum Halt {
    /// It can be made in a new table.
    Lacks(Lack),
    Failed(Box<Error>),
}

impl From<Lack> for Halt {
    fn from(lack: Lack) -> Self {
        Self::Lacks(lack)
    }
}

pub(super) struct Writer<'a> {
    store: &'a Store,
    layer: &'a Layer,
    pub(super) table: Table<'a>,
    must_mark_dirty: bool,
    /// The slots and cells that may still be taken, now and when it started.
    room: u64,
    first_room: u64,
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        // A kill may have left the counter too low for what is removed.
        let freed = self.room.saturating_sub(self.first_room).min(self.layer.fill());
        self.layer.add_fill(self.first_room.saturating_sub(self.room).wrapping_sub(freed));
    }
}

impl<'a> Writer<'a> {
    #[inline(always)]
    pub(super) fn new(store: &'a Store, layer: &'a Layer) -> Self {
        let room = layer.shape.capacity.saturating_sub(layer.fill());
        let (table, must_mark_dirty) = (Table::of(layer), store.must_mark_dirty(layer));
        Self { store, layer, table, must_mark_dirty, room, first_room: room }
    }

    /// Call it before a change to an entry's bucket, to the accounts, and to the `cell` if there is one.
    #[inline(always)]
    fn mark_dirty(&self, entry: &Probe, cell: Option<usize>) -> Result<(), Halt> {
        match self.must_mark_dirty {
            true => self.mark_words(once(self.table.word_of(entry)).chain(cell)),
            false => Ok(()),
        }
    }

    #[inline(never)]
    fn mark_words(&self, words: impl Iterator<Item = usize>) -> Result<(), Halt> {
        let words = words.chain(self.table.account_words());
        self.store.mark_dirty(self.layer, words).map_err(|error| Halt::Failed(error.into()))
    }

    /// Changes a part's budget, unless its entries would then be too long.
    #[cold]
    pub(super) fn rebudget(
        &self,
        part: usize,
        change: impl FnOnce(Budget) -> Budget,
    ) -> Result<(), Halt> {
        let budget = change(self.table.account(part).read());
        if budget.length > self.table.layout.longest() {
            return Err(Lack::Length(budget.length).into());
        }
        self.mark_words(std::iter::empty())?;
        self.table.account(part).write(budget);
        Ok(())
    }

    /// Stores keys in order. If it halts, it says how many it has answered.
    ///
    /// A first pass over each run takes the cache misses, and has no branch. It leaves a second pass only
    /// the keys that may need a change, most of them with the slot that they will take.
    pub(super) fn put(
        &mut self,
        digests: &[Digest],
        new: &mut [bool],
        mode: Mode,
    ) -> Result<(), (usize, Halt)> {
        /// What the first pass leaves in place of a slot.
        const UNSURE: u8 = 32;
        const DONE: u8 = 33;
        let (mut keys, mut slots, mut indices) = (Vec::new(), [0; RUN], [0; RUN]);
        let if_found = if mode == Mode::Always { UNSURE } else { DONE };
        self.table.tuned(
            #[inline(always)]
            |table| {
                for (run, (digests, new)) in
                    digests.chunks(RUN).zip(new.chunks_mut(RUN)).enumerate()
                {
                    let slots = &mut slots[..digests.len()];
                    look_at_each(
                        &table,
                        digests,
                        &mut keys,
                        slots,
                        #[inline(always)]
                        |key| {
                            let (found, has_more) = table.first_look(key);
                            let slot = table.free_slot(key).map_or(UNSURE, |slot| slot as u8);
                            select_unpredictable(
                                found,
                                if_found,
                                select_unpredictable(has_more, UNSURE, slot),
                            )
                        },
                    );
                    for &index in choose(slots, &mut indices, |&slot| slot == UNSURE) {
                        table.prefetch_cell(&keys[usize::from(index)]);
                    }
                    new.fill(false);
                    for &index in choose(slots, &mut indices, |&slot| slot != DONE) {
                        let index = usize::from(index);
                        let (key, part, slot) =
                            (&keys[index], part_of(digests[index]), slots[index]);
                        // A bucket's slots are taken in order. So if this one is still free, nothing in the
                        // bucket has changed.
                        let outcome = if slot != UNSURE && table.is_free(key, slot.into()) {
                            self.add_key(&table, part, key, Some(slot.into())).map(|()| true)
                        } else {
                            self.put_one(&table, part, key, mode)
                        };
                        new[index] = outcome.map_err(|halt| (run * RUN + index, halt))?;
                    }
                }
                Ok(())
            },
        )
    }

    /// Stores a key, and says whether it was new.
    #[inline(always)]
    pub(super) fn put_one(
        &mut self,
        table: &Table<'a>,
        part: usize,
        key: &Probe<'a>,
        mode: Mode,
    ) -> Result<bool, Halt> {
        if table.holds(key) {
            if mode == Mode::Always {
                self.copy_longest(key, 0, 1)?;
            }
            return Ok(false);
        }
        self.add_key(table, part, key, table.free_slot(key)).map(|()| true)
    }

    /// Gives a key that matches nothing an entry, in the free `slot` of its bucket if that has one.
    #[inline(always)]
    fn add_key(
        &mut self,
        table: &Table<'a>,
        part: usize,
        key: &Probe<'a>,
        slot: Option<u32>,
    ) -> Result<(), Halt> {
        let account = table.account(part);
        if account.must_renew() {
            self.rebudget(part, |budget| budget.renewed(self.store.spec()))?;
        }
        let entry = table.cut(*key, account.length());
        self.add(table, &entry, slot, 1)?;
        account.add();
        Ok(())
    }

    /// Stores an entry in this slot, or else in a cell of its own.
    #[inline(always)]
    fn add(
        &mut self,
        table: &Table,
        entry: &Probe,
        slot: Option<u32>,
        copies: u64,
    ) -> Result<(), Halt> {
        if self.room == 0 {
            return Err(Lack::Room.into());
        }
        match slot {
            Some(slot) => {
                self.mark_dirty(entry, None)?;
                table.fill_slot(entry, slot);
            }
            None => self.set_cell(table, entry, table.free_cell(entry)?, copies)?,
        }
        self.room -= 1;
        Ok(())
    }

    /// Stores copies of an entry from another filter. The part's length must not be below the entry's.
    pub(super) fn put_entry(
        &mut self,
        part: usize,
        entry: &Probe<'a>,
        copies: u64,
    ) -> Result<(), Halt> {
        if self.copy_longest(entry, entry.remainder.trailing_zeros(), copies)? {
            return Ok(());
        }
        let table = self.table;
        self.add(&table, entry, table.free_slot(entry).filter(|_| copies == 1), copies)?;
        let rate = self.rate_of(entry);
        self.rebudget(part, |old| Budget {
            keys: old.keys.saturating_add(1),
            rate: old.rate + rate,
            ..old
        })
    }

    fn rate_of(&self, entry: &Probe) -> f64 {
        rate_of(self.table.prefix(entry.address, entry.remainder).len())
    }

    #[inline(always)]
    fn set_cell(&self, table: &Table, entry: &Probe, cell: usize, copies: u64) -> Result<(), Halt> {
        if !table.can_count(copies) {
            return Err(Lack::WideCells.into());
        }
        self.mark_dirty(entry, Some(cell))?;
        table.set_cell(entry, cell, copies);
        Ok(())
    }

    /// The longest entry that matches, among those whose remainders end in at least so many zeros, and
    /// whether it is stored in another spot too.
    ///
    /// Further copies go to a cell and are taken from there first. So the spot that a flush has put on disk
    /// is the last to be emptied, and power loss cannot keep that change without a later copy.
    fn longest(&self, key: &Probe, zeros: u32) -> Option<(Hit, bool)> {
        let mut best: Option<(Hit, bool)> = None;
        self.table.for_each_hit(key, |hit| {
            let own = hit.remainder.trailing_zeros();
            let rival = best.map_or(u32::MAX, |(best, _)| best.remainder.trailing_zeros());
            if (zeros..=rival).contains(&own) {
                best = Some((hit, own == rival));
            }
        });
        best
    }

    /// Adds copies to the entry that [`Self::longest`] gives, and says whether there is one.
    #[inline(never)]
    fn copy_longest(&mut self, key: &Probe, zeros: u32, copies: u64) -> Result<bool, Halt> {
        let Some((hit, _)) = self.longest(key, zeros) else { return Ok(false) };
        let (table, entry) = (self.table, Probe { remainder: hit.remainder, ..*key });
        match hit.spot {
            Spot::Slot(_) => self.add(&table, &entry, None, copies)?,
            Spot::Cell(cell) => {
                self.set_cell(&table, &entry, cell, hit.copies.saturating_add(copies))?
            }
        }
        Ok(true)
    }

    /// Undoes one insert of a key, and says whether it was reported.
    pub(super) fn remove(&mut self, part: usize, key: &Probe) -> Result<bool, Halt> {
        let Some((hit, has_twin)) = self.longest(key, 0) else { return Ok(false) };
        let entry = Probe { remainder: hit.remainder, ..*key };
        match hit.spot {
            Spot::Slot(slot) => {
                self.mark_dirty(&entry, None)?;
                self.table.empty_slot(&entry, slot);
            }
            Spot::Cell(cell) => {
                self.set_cell(&self.table, &entry, cell, hit.copies.saturating_sub(1))?
            }
        }
        if hit.copies <= 1 {
            self.room += 1;
            if !has_twin {
                let rate = self.rate_of(&entry);
                self.table.account(part).subtract(rate);
            }
        }
        Ok(true)
    }
}
