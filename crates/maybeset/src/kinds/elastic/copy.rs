//! Copying a part from one table to another, which is most of the work of growing.
//!
//! A group's entries are read out, sorted into their new buckets in scratch space, and then written a
//! whole bucket at a time. The few that need more than a slot are stored afterwards, one by one.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::table::{Entries, Lack, Prefix, Table};
use crate::blocks::Kernel;
use crate::store::Layer;

/// The most new groups that are filled at a time. A table seldom grows by more than this.
const WINDOW: u64 = 4;

/// The entries that are located at a time.
const STEP: usize = 256;

/// Writes a part's entries and its account over whatever another layer has in their place, and gives the
/// slots and cells that they take.
pub(super) fn copy_part(from: &Layer, to: &Layer, part: usize) -> Result<u64, Lack> {
    let (old, new) = (Table::of(from), Table::of(to));
    let budget = old.account(part).read();
    // The newer layer is smaller if a writer was killed while it cleared the filter.
    if new.layout.address_bits < old.layout.address_bits
        || new.layout.capacity < old.layout.capacity
    {
        return Err(Lack::Upkeep);
    }
    if budget.length > new.layout.longest() {
        return Err(Lack::Length(budget.length));
    }
    let taken = Kernel::current().run(
        #[inline(always)]
        || match (old.as_usual(), new.as_usual()) {
            (Some(old), Some(new)) => copy_groups(old, new, part),
            _ => copy_groups(old, new, part),
        },
    )?;
    new.account(part).open(budget, to.role());
    Ok(taken)
}

#[inline(always)]
fn copy_groups(old: Table, new: Table, part: usize) -> Result<u64, Lack> {
    let split = new.layout.groups() / old.layout.groups();
    let (window, slots) = (split.min(WINDOW), new.layout.slots as usize);
    let (buckets, group_lines) = (new.layout.buckets() as usize, new.layout.group_lines() as usize);
    // The bits of a new address within an old group, and within a window.
    let address_bits = new.layout.group_bits() + split.ilog2();
    let window_bits = new.layout.group_bits() + window.ilog2();
    let remainder_shift = 64 - new.layout.remainder_bits();

    let (mut entries, mut left_over, mut taken) = (Entries::default(), Vec::new(), 0);
    // One more line is always full, and stands for the entries that are too short or belong elsewhere.
    let full_line = window as usize * group_lines;
    let (mut used, mut sorted) = (vec![0; full_line + 1], vec![0u64; full_line * slots]);
    used[full_line] = u8::MAX;
    let (mut lines, mut values) = ([0; STEP], [0; STEP]);
    for group in old.groups(part) {
        old.read_group(group, &mut entries);
        for first in (group * split..(group + 1) * split).step_by(window as usize) {
            let start = (first - group * split) << new.layout.group_bits();
            for entries in entries.singles().chunks(STEP) {
                // This loop is vectorised, and the next then knows early where it will write.
                for ((&entry, line), value) in entries.iter().zip(&mut lines).zip(&mut values) {
                    let address = (entry >> (64 - address_bits)).wrapping_sub(start);
                    let ((own_line, tag), rest) = (new.locate(address), entry << address_bits);
                    let is_plain = (rest != 0) & (address >> window_bits == 0);
                    *line = select_unpredictable(is_plain, own_line, full_line);
                    *value = u64::from(tag) << 56 | rest >> remainder_shift;
                }
                for ((&entry, &line), &value) in entries.iter().zip(&lines).zip(&values) {
                    let slot = usize::from(used[line]);
                    if slot < slots {
                        used[line] += 1;
                        sorted[line * slots + slot] = value;
                    } else {
                        left_over.push((entry, 1));
                    }
                }
            }
            let first_line = new.lines_of(first..first + 1).start;
            for index in 0..window as usize {
                for line in index * group_lines..index * group_lines + buckets {
                    let bucket = &mut sorted[line * slots..][..slots];
                    new.write_bucket(first_line + line, bucket);
                    bucket.fill(0);
                    taken += u64::from(std::mem::take(&mut used[line]));
                }
                new.clear_overflow_area(first + index as u64);
            }
            let addresses =
                first << new.layout.group_bits()..(first + window) << new.layout.group_bits();
            for (entry, copies) in left_over.drain(..).chain(entries.repeated.iter().copied()) {
                if let Some(prefix) = old.prefix_in(group, entry) {
                    taken += store(&new, prefix, copies, addresses.clone())?;
                }
            }
        }
    }
    Ok(taken)
}

/// Stores the pieces of an entry that are at these addresses, and counts them.
fn store(table: &Table, prefix: Prefix, copies: u64, addresses: Range<u64>) -> Result<u64, Lack> {
    let mut taken = 0;
    for piece in table.pieces(prefix, addresses) {
        match table.free_slot(&piece) {
            Some(slot) if copies == 1 => table.fill_slot(&piece, slot),
            _ if table.can_count(copies) => {
                table.set_cell(&piece, table.free_cell(&piece)?, copies)
            }
            _ => return Err(Lack::WideCells),
        }
        taken += 1;
    }
    Ok(taken)
}
