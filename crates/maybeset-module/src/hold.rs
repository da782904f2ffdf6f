//! The tables in which a shard keeps the fingerprints of its claimed keys. `hold.lua` does the same.

use std::collections::HashMap;

use maybeset::integration::prefetch;
use maybeset::integration::sharded::{FINGERPRINT_BYTES, Fingerprint};

/// A fingerprint, and then the ticket of the call that took it.
type Slot = [u8; 16];

/// A table is described by five doubles, of which the last two concern only the scripts.
pub const TABLE_BYTES: usize = 40;
const TICKETS: u64 = 1 << 48;
/// The keys whose slots are prefetched before their turn.
const AHEAD: usize = 16;

/// The answers, as the scripts give them.
pub const FREE: u8 = b'1';
pub const OWN: u8 = b'0';
pub const TAKEN: u8 = b'2';

/// Open addressing with linear probing. A slot whose ticket is below `first` is empty.
struct Table {
    start: usize,
    slots: usize,
    first: u64,
}

impl Table {
    /// Gives nothing unless it lies within `all` slots.
    fn read(packed: &[u8; TABLE_BYTES], all: usize) -> Option<Self> {
        let number = |index: usize| f64::from_le_bytes(packed.as_chunks().0[index]) as usize;
        let (start, slots) = (number(0) / size_of::<Slot>(), number(1));
        let fits = (1..=u32::MAX as usize).contains(&slots) && start.checked_add(slots)? <= all;
        fits.then_some(Self { start, slots, first: number(2) as u64 })
    }

    fn home(&self, &[a, b, c, d, ..]: &Fingerprint) -> usize {
        (u32::from_le_bytes([a, b, c, d]) % self.slots as u32) as usize
    }

    /// The fingerprint's slot and its ticket, or else the slot that it would take. A full table gives nothing.
    fn search(&self, slots: &[Slot], fingerprint: &Fingerprint) -> Option<(usize, Option<u64>)> {
        let mut index = self.home(fingerprint);
        for _ in 0..self.slots {
            let slot = &slots[self.start + index];
            let ticket = (u128::from_le_bytes(*slot) >> (8 * FINGERPRINT_BYTES)) as u64;
            if ticket < self.first || slot.starts_with(fingerprint) {
                return Some((self.start + index, Some(ticket).filter(|_| ticket >= self.first)));
            }
            index = if index + 1 < self.slots { index + 1 } else { 0 };
        }
        None
    }
}

/// What a call is to look for, and under which ticket it takes the keys that are free, unless that is 0.
pub struct Call<'a> {
    pub fingerprints: &'a [u8],
    pub tables: &'a [u8],
    pub ticket: u64,
}

/// Gives each key that is [`FREE`] so far the answer that `of_ticket` has for its entry, if it has one. The
/// fingerprints that it takes go to `taken`, even if it then finds a table full and gives nothing.
pub fn hold(
    held: &mut [u8],
    Call { fingerprints, tables, ticket }: Call<'_>,
    answers: &mut [u8],
    mut of_ticket: impl FnMut(u64) -> u8,
    taken: &mut Vec<u8>,
) -> Option<()> {
    let slots: &mut [Slot] = held.as_chunks_mut().0;
    let fingerprints: &[Fingerprint] = fingerprints.as_chunks().0.get(..answers.len())?;
    let (tables, []) = tables.as_chunks() else { return None };
    let newest_first = tables.iter().rev().map(|packed| Table::read(packed, slots.len()));
    let tables: Vec<Table> = newest_first.collect::<Option<_>>()?;
    let (newest, older) = tables.split_first().filter(|_| ticket < TICKETS)?;
    let mut known = HashMap::from([(ticket, OWN)]);
    for (key, (fingerprint, answer)) in fingerprints.iter().zip(answers).enumerate() {
        if let Some(later) = fingerprints.get(key + AHEAD) {
            tables.iter().for_each(|table| prefetch(&slots[table.start + table.home(later)]));
        }
        if *answer != FREE {
            continue;
        }
        // A key is taken again only once its ticket has ended, so the newest entry decides.
        let (place, found) = newest.search(slots, fingerprint)?;
        let in_older = || older.iter().find_map(|table| table.search(slots, fingerprint)?.1);
        if let Some(found) = found.or_else(in_older) {
            *answer = *known.entry(found).or_insert_with(|| of_ticket(found));
        }
        if *answer == FREE && ticket > 0 {
            slots[place] = (u128::from(ticket) << (8 * FINGERPRINT_BYTES)).to_le_bytes();
            slots[place][..FINGERPRINT_BYTES].copy_from_slice(fingerprint);
            taken.extend_from_slice(fingerprint);
        }
    }
    Some(())
}
