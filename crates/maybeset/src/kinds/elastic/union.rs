//! Merging two filters of any sizes, entry by entry.

use super::Elastic;
use super::layers;
use super::layout::{Demand, Layout, next_capacity};
use super::model::{Budget, PARTS, share};
use super::table::{Prefix, Table};
use crate::store::Store;
use crate::types::{Error, Kind, Result};

/// The budget of each part.
pub(super) fn budgets(store: &Store) -> Result<[Budget; PARTS]> {
    layers::read(store, |homes| {
        let mut budgets = [Budget::default(); PARTS];
        for home in homes {
            home.each_part()
                .for_each(|part| budgets[part] = Table::of(home.layer).account(part).read());
        }
        budgets
    })
}

/// The entries of a part and their copies, from a filter that others may be changing.
fn entries(store: &Store, part: usize) -> Result<Vec<(Prefix, u64)>> {
    layers::read(store, |homes| {
        let mut entries = Vec::new();
        for table in homes.iter().filter(|home| home.has(part)).map(|home| Table::of(home.layer)) {
            for group in table.groups(part) {
                table.for_each_entry(group, |prefix, copies| entries.push((prefix, copies)));
            }
        }
        entries
    })
}

impl Elastic {
    /// Refuses a union that would leave a part too little of its rate to go on with.
    pub(super) fn expect_room_for(&self, other: &Store) -> Result<()> {
        let (ours, theirs) = (budgets(&self.store)?, budgets(other)?);
        let most = share(self.store.spec()) * 0.97;
        if ours.iter().zip(theirs).all(|(ours, theirs)| ours.rate + theirs.rate <= most) {
            return Ok(());
        }
        Err(Error::Unsupported {
            kind: Kind::Elastic,
            action: "keep its rate in a union of so many filters",
            advice: "add the keys to one filter",
        })
    }

    /// Adds every copy of the other filter's entries, and says whether it has any.
    pub(super) fn add_entries_of(&self, other: &Store) -> Result<bool> {
        let total = |store| {
            Ok::<_, Error>(
                budgets(store)?.iter().fold(0u64, |sum, budget| sum.saturating_add(budget.keys)),
            )
        };
        let keys = total(&self.store)?.saturating_add(total(other)?);
        // Entries come in the order of their addresses, so a table that was too small would fill at one end.
        self.make_room(
            keys.min(1 << 48),
            budgets(other)?.iter().map(|budget| budget.length).max().unwrap_or(0),
        )?;
        let mut has_changed = false;
        for part in 0..PARTS {
            let entries = entries(other, part)?;
            let length = entries.iter().map(|(prefix, _)| prefix.len()).max().unwrap_or(0);
            has_changed |= !entries.is_empty();
            let (mut done, mut pieces_done) = (0, 0);
            self.write(part..part + 1, |writer| {
                writer.rebudget(part, |old| Budget {
                    length: old.length.max(length),
                    allowed: 0,
                    ..old
                })?;
                for &(prefix, copies) in &entries[done..] {
                    // After a halt the table may have longer addresses, so progress is kept as a digest.
                    let table = writer.table;
                    for piece in table.pieces(prefix, 0..u64::MAX) {
                        let next = table.prefix(piece.address, piece.remainder).0;
                        if next >= pieces_done {
                            writer.put_entry(part, &piece, copies)?;
                            pieces_done = next.saturating_add(next & next.wrapping_neg());
                        }
                    }
                    (done, pieces_done) = (done + 1, 0);
                }
                Ok(())
            })?;
        }
        Ok(has_changed)
    }

    /// Grows, unless there is room for so many entries of this length.
    fn make_room(&self, keys: u64, length: u64) -> Result<()> {
        self.extend(|newest| {
            let supply = Layout::of(&newest.layer.shape).supply();
            let mut demand = Demand { length, ..supply };
            while demand.capacity < keys {
                demand.capacity = next_capacity(self.store.spec(), demand.capacity);
            }
            (demand.capacity > supply.capacity || length > supply.length).then_some(demand)
        })
    }
}
