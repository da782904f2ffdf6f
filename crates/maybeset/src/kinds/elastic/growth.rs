//! Moving a filter to a new layer.
//!
//! In memory the parts move one by one, each under its own lock, and give their old pages back at once.
//! Every writer that arrives meanwhile helps. In a file they all move, the new layer is synced, and only
//! then does it take them over. The old layer is not written to, so a kill or a power loss leaves it whole.

use std::sync::atomic::Ordering::Relaxed;

use super::Elastic;
use super::copy::copy_part;
use super::layers::{self, ALL_PARTS, Home};
use super::layout::{Demand, Layout, MAX_DOUBLINGS, length_when_full, next_capacity};
use super::model::{Budget, PARTS};
use super::table::{Lack, Table};
use crate::store::chunks::Chunks;
use crate::store::{FREE, Layer, Store};
use crate::types::{Code, Error, Result};

/// A table that must be built again for any reason gets the next capacity, if it is this full.
const NEARLY_FULL: f64 = 0.7;

/// A role has 48 bits, which only a crafted file uses up.
fn next_role(store: &Store, role: u64) -> Result<u64> {
    let next = Some(role + 1).filter(|&next| next < 1 << 48);
    next.ok_or_else(|| Error::damaged(store.path(), "a layer's role is out of range"))
}

/// Adds a layer with this role, which holds no part yet.
fn add_layer(store: &Store, demand: Demand, role: u64) -> Result<&Layer> {
    if demand.doublings > MAX_DOUBLINGS {
        let reason = "far more keys fall in one place than chance allows; where strangers choose the \
                      keys, use a keyed filter";
        return Err(Error::refused(&store.path().to_string_lossy(), Code::Full, reason, None));
    }
    // The table of layers is finite, so a free layer that will do is used again.
    let mut layout = Layout::fitting(demand);
    for index in 0..store.layer_count() {
        let layer = store.layer(index)?;
        if layer.role() == FREE && Layout::of(&layer.shape).meets(store.spec(), demand) {
            layout = Some(Layout::of(&layer.shape));
        }
    }
    let layout = layout.ok_or(Error::Full { capacity: demand.capacity })?;
    let (bytes, most) = (layout.shape().bytes, store.most_bytes.load(Relaxed));
    if bytes > most {
        let reason = format!("it would grow to {bytes} bytes, and its limit is {most}");
        return Err(Error::refused(&store.path().to_string_lossy(), Code::Full, reason, None));
    }
    let layer = store.add_layer(layout.shape(), role)?;
    store.advance_epoch();
    Ok(layer)
}

/// Gives a layer all the parts, once it is on disk, and frees every other layer.
fn take_over(store: &Store, layer: &Layer) -> Result<()> {
    store.sync_layer(layer)?;
    layer.set_extra(ALL_PARTS);
    store.advance_epoch();
    let others = store.layers_in_use()?.into_iter().filter(|other| other.offset != layer.offset);
    others.into_iter().try_for_each(|other| store.free_layer(other))
}

/// Puts an empty layer in place of any that there are. The caller excludes other writers.
pub(super) fn start_afresh(store: &Store) -> Result<()> {
    let (spec, budget) = (store.spec(), Budget::default().renewed(store.spec()));
    let length = length_when_full(spec, budget, spec.capacity);
    let role = store.layers_in_use()?.iter().map(|layer| layer.role()).max();
    let role = next_role(store, role.unwrap_or(FREE))?;
    let layer =
        add_layer(store, Demand { capacity: spec.capacity, length, ..Demand::default() }, role)?;
    let table = Table::of(layer);
    store.mark_dirty(layer, table.account_words().into_iter())?;
    (0..PARTS).for_each(|part| table.account(part).open(budget, role));
    take_over(store, layer)
}

impl Elastic {
    /// Adds a layer that has what the one with this `role` lacks, unless another writer has added one.
    pub(super) fn outgrow(&self, role: u64, lack: Lack) -> Result<()> {
        self.extend(|newest| {
            let (layer, mut demand) = (newest.layer, Layout::of(&newest.layer.shape).supply());
            if lack == Lack::Room || layer.fill() as f64 >= NEARLY_FULL * demand.capacity as f64 {
                demand.capacity = next_capacity(self.store.spec(), demand.capacity);
            } else if lack == Lack::Overflow {
                demand.doublings += 1;
            }
            demand.is_wide |= lack == Lack::WideCells;
            demand.length = if let Lack::Length(length) = lack { length } else { 0 };
            (newest.role == role).then_some(demand)
        })
    }

    /// Adds a layer, if `demand` asks for one on seeing the newest. It has room for the entries that the
    /// parts will have once it is full, however short the demand's are.
    pub(super) fn extend(&self, demand: impl FnOnce(Home) -> Option<Demand>) -> Result<()> {
        let _held = self.layer_lock.all();
        let homes = layers::homes(&self.store)?;
        let Some(mut demand) = demand(homes[0]) else { return Ok(()) };
        for home in homes.iter().filter(|home| home.parts != 0) {
            demand =
                demand.at_least(Demand { length: 0, ..Layout::of(&home.layer.shape).supply() });
        }
        for home in &homes {
            for part in home.each_part() {
                let budget = Table::of(home.layer).account(part).read();
                let length = length_when_full(self.store.spec(), budget, demand.capacity);
                demand.length = demand.length.max(length);
            }
        }
        add_layer(&self.store, demand, next_role(&self.store, homes[0].role)?).map(drop)
    }

    /// Moves every part to the newest layer. The caller holds no part.
    pub(super) fn finish_growth(&self) -> Result<()> {
        if self.store.file().is_some() {
            return self.move_file();
        }
        for part in 0..PARTS {
            if let Some(_held) = self.store.locks.try_run(part..part + 1) {
                self.move_part(part)?;
            }
        }
        for part in 0..PARTS {
            let _held = self.store.locks.run(part..part + 1);
            self.move_part(part)?;
        }
        Ok(())
    }

    /// Moves a part that the caller holds, if it is not in the newest layer.
    pub(super) fn move_part(&self, part: usize) -> Result<()> {
        let store = &self.store;
        let homes = layers::homes(store)?;
        let (to, Some(from)) = (homes[0], homes.iter().find(|home| home.has(part))) else {
            return Ok(());
        };
        if from.role != to.role {
            match copy_part(from.layer, to.layer, part) {
                Ok(entries) => to.layer.add_fill(entries),
                Err(lack) => return self.outgrow(to.role, lack),
            }
            {
                let _held = self.layer_lock.all();
                to.layer.set_extra(to.layer.extra() | 1 << part);
                store.advance_epoch();
            }
            let table = Table::of(from.layer);
            from.layer.data.part(table.lines_of(table.groups(part))).release();
        }
        let _held = self.layer_lock.all();
        match layers::homes(store)?[..] {
            [newest, _, ..] if newest.parts == ALL_PARTS => take_over(store, newest.layer),
            _ => Ok(()),
        }
    }

    fn move_file(&self) -> Result<()> {
        let store = &self.store;
        let homes = layers::homes(store)?;
        let (to, older) = (homes[0], &homes[1..]);
        // A writer may have been killed before it said that there is a new layer.
        store.advance_epoch();
        if to.parts != ALL_PARTS {
            // Damage must not get good checksums in the new layer.
            for home in homes.iter().filter(|home| home.parts != 0) {
                Chunks::of(home.layer).verify(true, store.path(), &mut |_| {})?;
            }
            Chunks::of(to.layer).mark_all();
            let mut fill = if to.parts == 0 { 0 } else { to.layer.fill() };
            for home in older {
                for part in home.each_part() {
                    match copy_part(home.layer, to.layer, part) {
                        Ok(entries) => fill += entries,
                        Err(lack) => return self.outgrow(to.role, lack),
                    }
                }
            }
            to.layer.set_fill(fill);
        }
        take_over(store, to.layer)
    }
}
