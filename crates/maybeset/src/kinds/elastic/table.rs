//! Reading and writing the entries of one layer.
//!
//! A bucket is one cache line: a tag for each slot, a byte of overflow flags, and the slots' remainders.
//! An entry never moves within a layer, and it appears or goes with one store. So neither a lookup, a
//! kill nor a disk that took only some pages can miss an entry that was there before.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::layout::{Layout, REMAINDER_BITS};
use super::model::{Account, PART_BITS, PARTS};
use crate::batch::pipeline::prefetch;
use crate::blocks::Kernel;
use crate::keys::Digest;
use crate::store::Layer;
use crate::store::words::{LINE_WORDS, Line};

/// The low bits of an overflow cell hold its copies. A cell without any is a tombstone, unless it is all
/// zeros, and a search goes on past it.
const COUNT_BITS: u32 = 2;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;

/// The slots of a bucket in a large table at 1e-9, and a power of two above those of any.
const USUAL_SLOTS: u32 = 12;
const MAX_SLOTS: usize = 32;

/// An insert that passes this many tombstones has the table built again.
const MAX_TOMBSTONES: usize = 48;

/// The first bits of a digest, then a 1, and then zeros: an entry apart from any table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Prefix(pub(super) u128);

impl Prefix {
    pub(super) fn len(self) -> u64 {
        127 - u64::from(self.0.trailing_zeros())
    }
}

/// A key or an entry, located in a table. A key's remainder is all digest.
#[derive(Clone, Copy)]
pub(super) struct Probe<'a> {
    pub(super) bucket: &'a Line,
    pub(super) address: u64,
    pub(super) tag: u8,
    pub(super) remainder: u64,
}

/// The entries of one group. Each is a word that starts with its address within the group, and goes on
/// with its remainder.
#[derive(Default)]
pub(super) struct Entries {
    buffer: Vec<u64>,
    singles: usize,
    /// Those that have more than one copy, with their copies.
    pub(super) repeated: Vec<(u64, u64)>,
}

impl Entries {
    pub(super) fn singles(&self) -> &[u64] {
        &self.buffer[..self.singles]
    }
}

/// Where an entry is stored.
#[derive(Clone, Copy)]
pub(super) enum Spot {
    Slot(u32),
    /// The index of the cell's first word in the layer.
    Cell(usize),
}

/// An entry that a probe matches.
#[derive(Clone, Copy)]
pub(super) struct Hit {
    pub(super) spot: Spot,
    pub(super) remainder: u64,
    pub(super) copies: u64,
}

/// Why a table cannot take an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lack {
    /// It holds its capacity.
    Room,
    /// The overflow area is full.
    Overflow,
    /// It must be built again, as when tombstones have made its overflow area slow to search.
    Upkeep,
    /// The count does not fit in a narrow cell.
    WideCells,
    /// Its entries cannot have this length.
    Length(u64),
}

#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    pub(super) layout: Layout,
    lines: &'a [Line],
    words: &'a [AtomicU64],
    group_bits: u32,
    group_lines: u64,
    buckets: u64,
    /// 2^32 over a bucket's addresses, rounded up. A product with it divides by them exactly.
    reciprocal: u64,
    remainder_bits: u32,
}

/// Whether the entry with the `stored` remainder is a prefix of the one at the same address.
#[inline(always)]
fn covers(stored: u64, remainder: u64) -> bool {
    (stored ^ remainder) >> 1 < stored & stored.wrapping_neg()
}

#[inline(always)]
fn flip(word: &AtomicU64, bits: u64) {
    word.store(word.load(Relaxed) ^ bits, Release);
}

#[inline(always)]
fn byte(line: &Line, index: u32) -> u8 {
    (line.0[index as usize / 8 % LINE_WORDS].load(Relaxed) >> (index % 8 * 8)) as u8
}

#[inline(always)]
fn flip_byte(line: &Line, index: u32, bits: u8) {
    flip(&line.0[index as usize / 8 % LINE_WORDS], u64::from(bits) << (index % 8 * 8));
}

/// The positions of the set bits.
#[inline(always)]
pub(super) fn set_bits(mut bits: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros());
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

#[inline(always)]
pub(super) fn part_of(digest: Digest) -> usize {
    (digest.place >> (64 - PART_BITS)) as usize
}

impl<'a> Table<'a> {
    #[inline(always)]
    pub(super) fn of(layer: &'a Layer) -> Self {
        let layout = Layout::of(&layer.shape);
        Self {
            layout,
            lines: layer.data.lines().all(),
            words: &layer.data,
            group_bits: layout.group_bits(),
            group_lines: layout.group_lines(),
            buckets: layout.buckets(),
            reciprocal: u64::from(u32::MAX / layout.addresses as u32) + 1,
            remainder_bits: layout.remainder_bits(),
        }
    }

    /// With its slots as constants for the code that is inlined, if it has the usual ones.
    #[inline(always)]
    pub(super) fn as_usual(self) -> Option<Self> {
        let layout = Layout { slots: USUAL_SLOTS, ..self.layout };
        let remainder_bits = layout.remainder_bits();
        (self.layout.slots == USUAL_SLOTS).then_some(Self { layout, remainder_bits, ..self })
    }

    /// Runs a batch's `work`, which should be inlined, in the fastest copy that suits the table and the CPU.
    #[inline(always)]
    pub(super) fn tuned<T>(self, mut work: impl FnMut(Self) -> T) -> T {
        Kernel::current().run(
            #[inline(always)]
            || match self.as_usual() {
                Some(usual) => work(usual),
                None => work(self),
            },
        )
    }

    #[inline(always)]
    pub(super) fn account(&self, part: usize) -> Account<'a> {
        Account(&self.lines[self.lines.len() - PARTS + part])
    }

    /// The first and the last word of the accounts.
    pub(super) fn account_words(&self) -> [usize; 2] {
        [self.words.len() - PARTS * LINE_WORDS, self.words.len() - 1]
    }

    /// The groups of a part.
    pub(super) fn groups(&self, part: usize) -> Range<u64> {
        let count = self.layout.groups() / PARTS as u64;
        part as u64 * count..(part as u64 + 1) * count
    }

    /// The lines of a run of groups.
    pub(super) fn lines_of(&self, groups: Range<u64>) -> Range<usize> {
        (groups.start * self.group_lines) as usize..(groups.end * self.group_lines) as usize
    }

    /// The index of the line with an address's bucket, and its tag there.
    #[inline(always)]
    pub(super) fn locate(&self, address: u64) -> (usize, u8) {
        let within = self.within_group(address);
        // Products of 32-bit factors can be vectorised.
        let times = |a: u64, b: u64| u64::from(a as u32) * u64::from(b as u32);
        let bucket = times(within, self.reciprocal) >> 32;
        let line = times(address >> self.group_bits, self.group_lines) + bucket;
        (line as usize, (within - times(bucket, self.layout.addresses) + 1) as u8)
    }

    #[inline(always)]
    fn within_group(&self, address: u64) -> u64 {
        address & ((1 << self.group_bits) - 1)
    }

    #[inline(always)]
    pub(super) fn at(&self, address: u64, remainder: u64) -> Probe<'a> {
        let (line, tag) = self.locate(address);
        Probe { bucket: &self.lines[line], address, tag, remainder }
    }

    #[inline(always)]
    pub(super) fn probe(&self, digest: Digest) -> Probe<'a> {
        let bits = self.layout.address_bits;
        let rest = digest.place << bits | digest.pattern >> (64 - bits);
        self.at(digest.place >> (64 - bits), rest >> (64 - self.remainder_bits))
    }

    /// The entries `within` some addresses that stand for a prefix, which must not be too long. One that is
    /// shorter than an address becomes an entry at each address that it covers.
    #[inline]
    pub(super) fn pieces(
        &self,
        prefix: Prefix,
        within: Range<u64>,
    ) -> impl Iterator<Item = Probe<'a>> {
        let bits = self.layout.address_bits;
        let missing = u64::from(bits).saturating_sub(prefix.len());
        let rest = if missing > 0 { 1 << 127 } else { prefix.0 << bits };
        let first = (prefix.0 >> (128 - bits)) as u64 >> missing << missing;
        let remainder = (rest >> (128 - self.remainder_bits)) as u64;
        (first.max(within.start)..within.end.min(first + (1 << missing)))
            .map(move |address| self.at(address, remainder))
    }

    pub(super) fn prefix(&self, address: u64, remainder: u64) -> Prefix {
        let bits = u128::from(address) << self.remainder_bits | u128::from(remainder);
        Prefix(bits << (128 - self.layout.address_bits - self.remainder_bits))
    }

    /// Cuts a key down to an entry of this length, or of the nearest that the table can hold.
    #[inline(always)]
    pub(super) fn cut(&self, key: Probe<'a>, length: u64) -> Probe<'a> {
        let spare = self.layout.longest().saturating_sub(length);
        let marker = 1u64 << spare.min((self.remainder_bits - 1).into());
        Probe { remainder: (key.remainder | marker) & marker.wrapping_neg(), ..key }
    }

    /// One bit for each slot that has this tag. Empty slots have 0.
    #[inline(always)]
    fn tagged(&self, bucket: &Line, tag: u8) -> u32 {
        let slots = self.layout.slots;
        let more = if slots > 16 { bucket.bytes_equal_to(1, tag) << 16 } else { 0 };
        (bucket.bytes_equal_to(0, tag) | more) & ((1 << slots) - 1)
    }

    /// The two words that may hold a slot's remainder, and its shift in the first.
    #[inline(always)]
    fn field(&self, slot: u32) -> (usize, usize, u32) {
        let bit = 8 * (self.layout.slots + 1) + slot * self.remainder_bits;
        let word = bit as usize / 64;
        (word % LINE_WORDS, (word + 1) % LINE_WORDS, bit % 64)
    }

    #[inline(always)]
    fn remainder_in(&self, slot: u32, word: impl Fn(usize) -> u64) -> u64 {
        let (low, high, shift) = self.field(slot);
        // Written with shifts alone, it would be compiled to a double shift, which is slow on AMD.
        let mask = (1 << self.remainder_bits) - 1;
        (word(low) >> shift).wrapping_add(word(high).wrapping_mul(2u64 << (63 - shift))) & mask
    }

    #[inline(always)]
    fn remainder(&self, bucket: &Line, slot: u32) -> u64 {
        self.remainder_in(slot, |index| bucket.0[index].load(Relaxed))
    }

    /// Whether an entry at this address may have overflowed.
    #[inline(always)]
    pub(super) fn has_overflowed(&self, probe: &Probe) -> bool {
        byte(probe.bucket, self.layout.slots) >> (probe.address % 8) & 1 != 0
    }

    /// Whether the first slot with the key's tag matches, and whether anything else might. It has no
    /// branch that depends on the key.
    #[inline(always)]
    pub(super) fn first_look(&self, key: &Probe) -> (bool, bool) {
        let slots = self.tagged(key.bucket, key.tag);
        let stored = self.remainder(key.bucket, slots.trailing_zeros());
        let has_more = (slots & slots.wrapping_sub(1) != 0) | self.has_overflowed(key);
        ((slots != 0) & covers(stored, key.remainder), has_more)
    }

    #[inline(always)]
    pub(super) fn holds(&self, key: &Probe) -> bool {
        let (found, has_more) = self.first_look(key);
        found || has_more && self.has_any_hit(key)
    }

    #[inline(always)]
    pub(super) fn has_any_hit(&self, key: &Probe) -> bool {
        let mut found = false;
        self.for_each_hit(key, |_| found = true);
        found
    }

    /// Visits the entries that match: those in the bucket, and then those that overflowed.
    #[inline(always)]
    pub(super) fn for_each_hit(&self, key: &Probe, mut visit: impl FnMut(Hit)) {
        for slot in set_bits(self.tagged(key.bucket, key.tag).into()) {
            let remainder = self.remainder(key.bucket, slot);
            if covers(remainder, key.remainder) {
                visit(Hit { spot: Spot::Slot(slot), remainder, copies: 1 });
            }
        }
        if self.has_overflowed(key) {
            let within = self.within_group(key.address);
            self.search(key.address, |index, cell| {
                let (address, remainder) = split(cell);
                if address == within && covers(remainder, key.remainder) && cell & COUNT_MASK != 0 {
                    visit(Hit { spot: Spot::Cell(index), remainder, copies: self.copies(index) });
                }
            });
        }
    }

    /// The words of a group's overflow area.
    #[inline(always)]
    pub(super) fn overflow_area(&self, group: u64) -> Range<usize> {
        let start = (group * self.group_lines + self.buckets) as usize * LINE_WORDS;
        start..start + self.layout.overflow_lines as usize * LINE_WORDS
    }

    /// An address's overflow area, and the cell there at which a search for it starts.
    #[inline(always)]
    fn first_cell(&self, address: u64) -> (Range<usize>, usize) {
        let area = self.overflow_area(address >> self.group_bits);
        let scattered = (self.within_group(address) as u32).wrapping_mul(0x9e37_79b9);
        let word = ((u64::from(scattered) * area.len() as u64) >> 32) as usize;
        let first = area.start + (word & !usize::from(self.layout.is_wide));
        (area, first)
    }

    /// Visits the cells from an address's first up to an empty one, and gives that unless there is none.
    #[inline(always)]
    fn search(&self, address: u64, mut visit: impl FnMut(usize, u64)) -> Option<usize> {
        let (area, first) = self.first_cell(address);
        let mut index = first;
        loop {
            match self.words[index].load(Relaxed) {
                0 => return Some(index),
                cell => visit(index, cell),
            }
            index += 1 + usize::from(self.layout.is_wide);
            if index == area.end {
                index = area.start;
            }
            if index == first {
                return None;
            }
        }
    }

    #[inline(always)]
    pub(super) fn prefetch_cell(&self, key: &Probe) {
        prefetch(self.words.as_ptr().wrapping_add(self.first_cell(key.address).1));
    }

    #[inline(always)]
    fn copies(&self, cell: usize) -> u64 {
        match self.layout.is_wide {
            true => self.words[cell + 1].load(Relaxed),
            false => self.words[cell].load(Relaxed) & COUNT_MASK,
        }
    }

    /// The compiler would not unroll a loop over the usual slots, in which every shift is a constant.
    #[inline(always)]
    fn for_each_slot(&self, mut visit: impl FnMut(u32)) {
        macro_rules! unrolled {
            ($($slot:literal)+) => {{ $(visit($slot);)+ }};
        }
        match self.layout.slots {
            USUAL_SLOTS => unrolled!(0 1 2 3 4 5 6 7 8 9 10 11),
            slots => {
                for slot in 0..slots {
                    visit(slot)
                }
            }
        }
    }

    /// Reads a group's entries into `entries`, in place of those that it had.
    #[inline(always)]
    pub(super) fn read_group(&self, group: u64, entries: &mut Entries) {
        let Layout { slots, addresses, .. } = self.layout;
        let buckets = &self.lines[self.lines_of(group..group + 1)][..self.buckets as usize];
        let (area, spare_bits) =
            (self.overflow_area(group), 64 - self.group_bits - self.remainder_bits);
        let entry = |address: u64, remainder: u64| {
            (address << self.remainder_bits | remainder) << spare_bits
        };
        let most = buckets.len() * slots as usize + area.len() + MAX_SLOTS;
        if entries.buffer.len() < most {
            entries.buffer.resize(most, 0);
        }
        entries.repeated.clear();
        // Every slot and cell is written out, and an empty one is then overwritten. That takes no branch.
        let (buffer, mut len) = (&mut entries.buffer[..], 0);
        for (bucket, first) in buckets.iter().zip((0u64..).step_by(addresses as usize)) {
            let (own, mut taken) = (&mut buffer[len..][..MAX_SLOTS], 0);
            let words = bucket.0.each_ref().map(|word| word.load(Relaxed));
            self.for_each_slot(
                #[inline(always)]
                |slot| {
                    let tag = words[slot as usize / 8 % LINE_WORDS] >> (slot % 8 * 8) & 0xff;
                    let remainder = self.remainder_in(slot, |index| words[index]);
                    own[taken % MAX_SLOTS] = entry((first + tag).wrapping_sub(1), remainder);
                    taken += usize::from(tag != 0);
                },
            );
            len += taken;
        }
        for index in area.step_by(1 + usize::from(self.layout.is_wide)) {
            let cell = self.words[index].load(Relaxed);
            let ((address, remainder), copies) = (split(cell), self.copies(index));
            buffer[len] = entry(address, remainder);
            let is_live = cell & COUNT_MASK != 0;
            if copies > 1 && is_live {
                entries.repeated.push((buffer[len], copies));
            }
            len += usize::from(is_live & (copies == 1));
        }
        entries.singles = len;
    }

    /// The copies in a group's cells beyond the first of each.
    pub(super) fn further_copies(&self, group: u64) -> u64 {
        let cells = self.overflow_area(group).step_by(1 + usize::from(self.layout.is_wide));
        let live = cells.filter(|&cell| self.words[cell].load(Relaxed) & COUNT_MASK != 0);
        live.map(|cell| self.copies(cell).saturating_sub(1)).fold(0, u64::saturating_add)
    }

    /// Visits each entry of a group, with its copies.
    pub(super) fn for_each_entry(&self, group: u64, mut visit: impl FnMut(Prefix, u64)) {
        let mut entries = Entries::default();
        self.read_group(group, &mut entries);
        let singles = entries.singles().iter().map(|&entry| (entry, 1));
        for (entry, copies) in singles.chain(entries.repeated.iter().copied()) {
            self.prefix_in(group, entry).into_iter().for_each(|prefix| visit(prefix, copies));
        }
    }

    /// The whole of an entry that [`Self::read_group`] gave. One without a remainder comes only of damage, or
    /// of a look at a table that is being freed.
    pub(super) fn prefix_in(&self, group: u64, entry: u64) -> Option<Prefix> {
        let bits = u128::from(group) << 64 | u128::from(entry);
        let prefix = Prefix(bits << (64 - (self.layout.address_bits - self.group_bits)));
        (entry << self.group_bits != 0).then_some(prefix)
    }

    /// Writes a whole bucket that no lookup reads yet. Each slot is a tag in the top byte, over a remainder.
    #[inline(always)]
    pub(super) fn write_bucket(&self, line: usize, slots: &[u64]) {
        let (mut words, slots) = ([0; LINE_WORDS], &slots[..self.layout.slots as usize]);
        self.for_each_slot(
            #[inline(always)]
            |slot| {
                let ((low, high, shift), value) = (self.field(slot), slots[slot as usize]);
                let remainder = value & ((1 << self.remainder_bits) - 1);
                words[slot as usize / 8 % LINE_WORDS] |= value >> 56 << (slot % 8 * 8);
                words[low] |= remainder << shift;
                words[high] |= remainder >> 1 >> (63 - shift);
            },
        );
        for (word, value) in self.lines[line].0.iter().zip(words) {
            word.store(value, Relaxed);
        }
    }

    pub(super) fn clear_overflow_area(&self, group: u64) {
        self.words[self.overflow_area(group)].iter().for_each(|word| word.store(0, Relaxed));
    }

    /// The index of a word in the line of a probe's bucket.
    #[inline(always)]
    pub(super) fn word_of(&self, probe: &Probe) -> usize {
        self.locate(probe.address).0 * LINE_WORDS
    }

    #[inline(always)]
    pub(super) fn free_slot(&self, probe: &Probe) -> Option<u32> {
        set_bits(self.tagged(probe.bucket, 0).into()).next()
    }

    #[inline(always)]
    pub(super) fn is_free(&self, probe: &Probe, slot: u32) -> bool {
        byte(probe.bucket, slot) == 0
    }

    /// Stores an entry in a free slot. The tag goes last, and makes it appear.
    #[inline(always)]
    pub(super) fn fill_slot(&self, entry: &Probe, slot: u32) {
        let (low, high, shift) = self.field(slot);
        let change = entry.remainder ^ self.remainder(entry.bucket, slot);
        flip(&entry.bucket.0[low], change << shift);
        flip(&entry.bucket.0[high], change >> 1 >> (63 - shift));
        flip_byte(entry.bucket, slot, entry.tag);
    }

    pub(super) fn empty_slot(&self, entry: &Probe, slot: u32) {
        flip_byte(entry.bucket, slot, byte(entry.bucket, slot));
    }

    /// The overflow cell that a new entry would take.
    #[inline(always)]
    pub(super) fn free_cell(&self, entry: &Probe) -> Result<usize, Lack> {
        let (mut reused, mut tombstones) = (None, 0);
        let empty = self.search(entry.address, |index, cell| {
            if cell & COUNT_MASK == 0 {
                reused.get_or_insert(index);
                tombstones += 1;
            }
        });
        if tombstones >= MAX_TOMBSTONES {
            return Err(Lack::Upkeep);
        }
        reused.or(empty).ok_or(Lack::Overflow)
    }

    #[inline]
    pub(super) fn can_count(&self, copies: u64) -> bool {
        self.layout.is_wide || copies <= COUNT_MASK
    }

    /// Makes a cell hold so many copies of an entry, which the table must be able to count.
    #[inline(always)]
    pub(super) fn set_cell(&self, entry: &Probe, cell: usize, copies: u64) {
        let flag = u8::from(!self.has_overflowed(entry)) << (entry.address % 8);
        flip_byte(entry.bucket, self.layout.slots, flag);
        if self.layout.is_wide && copies > 0 {
            self.words[cell + 1].store(copies, Relaxed);
        }
        let id = self.within_group(entry.address) << REMAINDER_BITS | entry.remainder;
        let count = if self.layout.is_wide { copies.min(1) } else { copies };
        self.words[cell].store(id << COUNT_BITS | count, Release);
    }
}

/// A cell's address within its group, and its remainder.
#[inline(always)]
fn split(cell: u64) -> (u64, u64) {
    (cell >> (REMAINDER_BITS + COUNT_BITS), cell >> COUNT_BITS & ((1 << REMAINDER_BITS) - 1))
}
