//! The tables in which a shard keeps the fingerprints of its claimed keys. `hold.lua` and `claims.lua` do the
//! same.

use maybeset::integration::prefetch;
use maybeset::integration::sharded::{FINGERPRINT_BYTES, Fingerprint};

use crate::call::{doubles, pack, whole};

/// A fingerprint, and then the ticket of the call that took it.
type Slot = [u8; 16];

const SLOT_BYTES: u64 = size_of::<Slot>() as u64;
const LONGEST_STRING: u64 = 512 << 20;
const TICKETS: u64 = 1 << 48;
/// The keys whose slots are prefetched before their turn.
const AHEAD: usize = 16;

/// The answers, as the scripts give them.
pub const FREE: u8 = b'1';
pub const OWN: u8 = b'0';
pub const TAKEN: u8 = b'2';

/// Open addressing with linear probing. A slot whose ticket is below `first` is empty.
#[derive(Clone, Copy)]
pub struct Table {
    /// Its first slot in the string.
    start: u64,
    slots: u64,
    pub first: u64,
    /// The keys that were put in it, and those of them that are still held.
    used: u64,
    live: u64,
}

impl Table {
    /// Gives the bytes that follow it too.
    pub fn read(packed: &[u8]) -> Option<(Self, &[u8])> {
        let (numbers, rest) = doubles(packed)?;
        let [offset, slots, first, used, live] = numbers.map(whole);
        let table = Self {
            start: offset? / SLOT_BYTES,
            slots: slots?,
            first: first?,
            used: used?,
            live: live?,
        };
        let fits = table.slots > 0 && table.end() <= LONGEST_STRING && table.live <= TICKETS;
        fits.then_some((table, rest))
    }

    pub fn pack(&self, to: &mut Vec<u8>) {
        let numbers = [self.start * SLOT_BYTES, self.slots, self.first, self.used, self.live];
        pack(&numbers.map(|number| number as f64), to);
    }

    /// The length that the string must have.
    pub fn end(&self) -> u64 {
        (self.start + self.slots) * SLOT_BYTES
    }

    fn home(&self, &[a, b, c, d, ..]: &Fingerprint) -> usize {
        (u32::from_le_bytes([a, b, c, d]) % self.slots as u32) as usize
    }

    /// The fingerprint's slot and its ticket, or else the slot that it would take. A full table gives nothing.
    fn search(&self, slots: &[Slot], fingerprint: &Fingerprint) -> Option<(usize, Option<u64>)> {
        let (start, mut index) = (self.start as usize, self.home(fingerprint));
        for _ in 0..self.slots {
            let slot = &slots[start + index];
            let ticket = (u128::from_le_bytes(*slot) >> (8 * FINGERPRINT_BYTES)) as u64;
            if ticket < self.first || slot.starts_with(fingerprint) {
                return Some((start + index, Some(ticket).filter(|_| ticket >= self.first)));
            }
            index = if index + 1 < self.slots as usize { index + 1 } else { 0 };
        }
        None
    }
}

/// A shard's tables, oldest first.
pub struct Tables {
    pub next_ticket: u64,
    pub list: Vec<Table>,
}

impl Default for Tables {
    fn default() -> Self {
        Self { next_ticket: 1, list: Vec::new() }
    }
}

impl Tables {
    pub fn read(packed: &[u8]) -> Option<Self> {
        let ([next_ticket], mut rest) = doubles(packed)?;
        let mut list = Vec::new();
        while !rest.is_empty() {
            let table;
            (table, rest) = Table::read(rest)?;
            list.push(table);
        }
        Some(Self { next_ticket: whole(next_ticket).filter(|&ticket| ticket > 0)?, list })
    }

    /// Leaves out those that hold no key, but for the newest.
    pub fn pack(&self) -> Vec<u8> {
        let mut packed = Vec::new();
        pack(&[self.next_ticket as f64], &mut packed);
        if let Some((newest, older)) = self.list.split_last() {
            let kept = older.iter().filter(|table| table.live > 0).chain([newest]);
            kept.for_each(|table| table.pack(&mut packed));
        }
        packed
    }

    /// Sees to it that the newest table stays at most half full with `count` more keys, and gives that table.
    pub fn make_room(&mut self, count: u64) -> Option<Table> {
        if let Some(&newest) = self.list.last()
            && 2 * (newest.used + count) <= newest.slots
        {
            return Some(newest);
        }
        let mut taken: Vec<Table> =
            self.list.iter().copied().filter(|table| table.live > 0).collect();
        taken.sort_unstable_by_key(|table| table.start);
        let live = taken.iter().fold(0, |sum, table| TICKETS.min(sum + table.live));
        // A claim that is alone is mostly committed before the next, so it gets no room to spare.
        let slots = 2 * (2 * live).max(if live > 0 { 8 * count } else { count }).max(32);
        // It takes the first gap that is large enough. The tickets that were there are all below its first.
        let mut start = 0;
        for table in &taken {
            if start + slots <= table.start {
                break;
            }
            start = table.start + table.slots;
        }
        let slots = slots.min(LONGEST_STRING / SLOT_BYTES - start);
        if slots < 2 * count.max(1) {
            return None;
        }
        self.list.retain(|table| table.live > 0);
        self.list.push(Table { start, slots, first: self.next_ticket, used: 0, live: 0 });
        self.list.last().copied()
    }

    /// Counts keys that were put in the newest table under the next ticket, which is then used up.
    pub fn count_taken(&mut self, count: u64) {
        if let Some(newest) = self.list.last_mut() {
            (newest.used, newest.live) = (newest.used + count, newest.live + count);
        }
        self.next_ticket += 1;
    }

    /// Counts keys that are no longer held, in the table with this first ticket.
    pub fn count_ended(&mut self, first: u64, count: u64) {
        for table in self.list.iter_mut().filter(|table| table.first == first) {
            table.live = table.live.saturating_sub(count);
        }
    }

    /// Gives each key that is [`FREE`] so far the answer that `of_ticket` has for its entry, if it has one.
    ///
    /// With `taken`, it puts the keys that are still free in the newest table under the next ticket, and
    /// lists them there, even if it then finds a table full and gives nothing.
    pub fn hold(
        &self,
        held: &mut [u8],
        (fingerprints, answers): (&[Fingerprint], &mut [u8]),
        mut of_ticket: impl FnMut(u64) -> u8,
        mut taken: Option<&mut Vec<Fingerprint>>,
    ) -> Option<()> {
        let (newest, older) = self.list.split_last()?;
        if self.next_ticket >= TICKETS
            || self.list.iter().any(|table| table.end() > held.len() as u64)
        {
            return None;
        }
        let slots: &mut [Slot] = held.as_chunks_mut().0;
        // A search often runs on into the next cache line.
        let fetch = |slots: &[Slot], key: &Fingerprint| {
            for table in &self.list {
                let home = table.start as usize + table.home(key);
                prefetch(&slots[home]);
                prefetch(&slots[(home + 3).min(slots.len() - 1)][15]);
            }
        };
        fingerprints.iter().take(AHEAD).for_each(|key| fetch(slots, key));
        for (key, (fingerprint, answer)) in fingerprints.iter().zip(answers).enumerate() {
            if let Some(later) = fingerprints.get(key + AHEAD) {
                fetch(slots, later);
            }
            if *answer != FREE {
                continue;
            }
            // A key is taken again only once its ticket has ended, so the newest entry decides.
            let (place, found) = newest.search(slots, fingerprint)?;
            let in_older =
                || older.iter().rev().find_map(|table| table.search(slots, fingerprint)?.1);
            if let Some(found) = found.or_else(in_older) {
                *answer = if found == self.next_ticket { OWN } else { of_ticket(found) };
            }
            if let (FREE, Some(taken)) = (*answer, &mut taken) {
                slots[place] =
                    (u128::from(self.next_ticket) << (8 * FINGERPRINT_BYTES)).to_le_bytes();
                slots[place][..FINGERPRINT_BYTES].copy_from_slice(fingerprint);
                taken.push(*fingerprint);
            }
        }
        Some(())
    }
}
