//! The geometry of a table, and the sizes through which a filter grows.
//!
//! The first bits of an entry are its *address*, and the rest its *remainder*. A table is cut into
//! groups by address. A group is a run of buckets, each for a fixed number of addresses, and then an
//! overflow area for the entries that found their bucket full. The parts' accounts come last.

use libm::{ceil, exp, log, sqrt};

use super::model::{Budget, PART_BITS, PARTS};
use crate::store::words::{LINE_WORDS, Line};
use crate::store::{Shape, Spec};
use crate::types::{Forecast, MatchRule};

/// The most bits of an address within its group, and of a remainder. With a count they fill one word.
pub(super) const GROUP_BITS: u32 = 18;
pub(super) const REMAINDER_BITS: u32 = 44;

/// The bits of a bucket, but for the byte that tells of its overflow.
const BUCKET_BITS: u32 = 504;
/// With fewer slots, their remainders would be wider than an overflow cell's.
const SLOTS: std::ops::RangeInclusive<u32> = 9..=31;

/// The entries in a full table, over the slots. About one in twelve has then overflowed. The space is
/// within 3% of its least from 0.85 to 1, and a lower load is faster.
const LOAD: f64 = 0.9;

/// An overflow area is at most 2 to this power times its usual size. That is room for every key to be repeated.
pub(super) const MAX_DOUBLINGS: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    pub(super) capacity: u64,
    pub(super) address_bits: u32,
    /// The addresses of a bucket, from 128 to 255. An entry's tag is its place among them, from 1.
    pub(super) addresses: u64,
    pub(super) slots: u32,
    /// An overflow cell has a second word, for counts above 3.
    pub(super) is_wide: bool,
    /// The size of a group's overflow area.
    pub(super) overflow_lines: u64,
}

/// What a table must have room for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Demand {
    pub(super) capacity: u64,
    /// The length of its longest entry.
    pub(super) length: u64,
    /// Its groups must not be larger than those of the table before it.
    pub(super) address_bits: u32,
    pub(super) is_wide: bool,
    /// The times that its overflow areas are doubled.
    pub(super) doublings: u32,
}

impl Demand {
    pub(super) fn at_least(self, other: Self) -> Self {
        Self {
            capacity: self.capacity.max(other.capacity),
            length: self.length.max(other.length),
            address_bits: self.address_bits.max(other.address_bits),
            is_wide: self.is_wide || other.is_wide,
            doublings: self.doublings.max(other.doublings),
        }
    }
}

/// The capacity after this one. Large tables grow by little, which keeps a filter at 1e-9 under 10 bytes
/// a key, and copies each entry three or four times in all. At high rates they grow by less still, as they
/// would otherwise average more space than `scalable`.
pub(super) fn next_capacity(spec: &Spec, capacity: u64) -> u64 {
    match capacity {
        // A text takes 32 entries, so even a small filter of them must not be half empty. In a large one the
        // entries are longer, and smaller steps keep a text under 128 bytes.
        200_000_000.. if spec.hasher.rule.name == MatchRule::Near => capacity + capacity / 8,
        250_000.. if spec.hasher.rule.name == MatchRule::Near => capacity + capacity / 5,
        ..1_000_000 => capacity * 4,
        1_000_000..4_000_000 => capacity * 2,
        _ if spec.probe_rate() > 1e-4 => capacity + capacity / 5,
        4_000_000..16_000_000 => capacity + capacity / 4,
        _ => capacity + capacity / 8 * 3,
    }
}

/// The length that a part's entries reach in a table of this capacity. It allows for a part with more
/// than its share of the keys.
pub(super) fn length_when_full(spec: &Spec, budget: Budget, capacity: u64) -> u64 {
    let keys = capacity / PARTS as u64;
    budget.at(spec, (keys + 4 * keys.isqrt()).max(budget.keys.saturating_add(1))).length
}

/// The size and the rate of a new filter once it holds so many distinct keys.
pub(super) fn forecast(spec: &Spec, keys: u64) -> Option<Forecast> {
    let mut demand = Demand { capacity: spec.capacity, ..Demand::default() };
    loop {
        demand.length = length_when_full(spec, Budget::default(), demand.capacity);
        let layout = Layout::fitting(demand)?;
        if keys <= demand.capacity {
            // One part's rate among all the keys is that of all the parts among their shares.
            let budget = Budget::default().at(spec, keys.div_ceil(PARTS as u64));
            let rate = budget.rate * keys as f64 / budget.keys.max(1) as f64;
            return Some(Forecast { bytes: layout.shape().bytes, rate });
        }
        demand.capacity = next_capacity(spec, demand.capacity);
        demand.address_bits = layout.address_bits;
    }
}

impl Layout {
    /// The smallest that meets the demand, unless its entries are too long or too many for any.
    pub(super) fn fitting(demand: Demand) -> Option<Self> {
        let with = |slots: u32| {
            let buckets = (ceil(demand.capacity as f64 / (LOAD * f64::from(slots))) as u64).max(1);
            let needed = buckets.next_power_of_two().ilog2() + 7;
            // At the lowest rates, a small table needs more addresses for its entries than for its keys.
            let for_length = demand.length.saturating_sub((REMAINDER_BITS - 1).into()) as u32;
            let for_length = for_length.min(needed.max(21) + 1);
            let address_bits = needed.max(for_length).max(demand.address_bits).max(PART_BITS + 7);
            let addresses = (1u64.checked_shl(address_bits)? / buckets).min(255);
            let Demand { capacity, is_wide, .. } = demand;
            Some(Self { capacity, address_bits, addresses, slots, is_wide, overflow_lines: 0 })
        };
        let layout =
            SLOTS.rev().filter_map(with).find(|layout| layout.longest() >= demand.length)?;
        let overflow_lines = layout.usual_overflow_lines() << demand.doublings;
        Some(Self { overflow_lines, ..layout }).filter(Self::is_valid)
    }

    /// The overflow area that hardly any group fills before the table is full. The entries of a bucket
    /// follow a Poisson distribution.
    fn usual_overflow_lines(self) -> u64 {
        let load =
            self.capacity as f64 * self.addresses as f64 / (1u64 << self.address_bits) as f64;
        let (mut chance, mut mean, mut square) = (exp(-load), 0.0, 0.0);
        for entries in 1..4 * self.slots {
            chance *= load / f64::from(entries);
            let over = f64::from(entries.saturating_sub(self.slots));
            mean += chance * over;
            square += chance * over * over;
        }
        let (buckets, deviations) =
            (self.buckets() as f64, sqrt(2.0 * log(self.groups() as f64)) + 2.0);
        let cells = buckets * mean + deviations * sqrt(buckets * (square - mean * mean));
        (cells as u64 / LINE_WORDS as u64 + 2) << u32::from(self.is_wide)
    }

    /// The demand that it meets exactly.
    pub(super) fn supply(self) -> Demand {
        let Self { capacity, address_bits, is_wide, .. } = self;
        let doublings = (self.overflow_lines / self.usual_overflow_lines()).max(1).ilog2();
        Demand { capacity, length: self.longest(), address_bits, is_wide, doublings }
    }

    /// Whether it would serve in place of the table that [`Self::fitting`] gives.
    pub(super) fn meets(self, spec: &Spec, demand: Demand) -> bool {
        let supply = self.supply();
        supply.at_least(demand) == supply && supply.capacity < next_capacity(spec, demand.capacity)
    }

    #[inline(always)]
    pub(super) fn of(shape: &Shape) -> Self {
        let [address_bits, addresses, slots, overflow_lines] = shape.geometry;
        Self {
            capacity: shape.capacity,
            address_bits: address_bits as u32,
            addresses,
            slots: u32::from(slots as u8),
            is_wide: slots > 255,
            overflow_lines,
        }
    }

    pub(super) fn shape(self) -> Shape {
        let slots = u64::from(self.slots) + (u64::from(self.is_wide) << 8);
        Shape {
            bytes: (self.groups() * self.group_lines() + PARTS as u64) * size_of::<Line>() as u64,
            capacity: self.capacity,
            geometry: [self.address_bits.into(), self.addresses, slots, self.overflow_lines],
        }
    }

    fn is_valid(&self) -> bool {
        (PART_BITS + 7..=48).contains(&self.address_bits)
            && (128..=255).contains(&self.addresses)
            && SLOTS.contains(&self.slots)
            && (1..1 << 20).contains(&self.overflow_lines)
            && self.capacity <= 1 << self.address_bits
    }

    pub(super) fn accepts(shape: &Shape) -> bool {
        let layout = Self::of(shape);
        layout.is_valid() && layout.shape() == *shape
    }

    /// The bits of an address within its group.
    #[inline(always)]
    pub(super) fn group_bits(self) -> u32 {
        GROUP_BITS.min(self.address_bits - PART_BITS)
    }

    pub(super) fn groups(self) -> u64 {
        1 << (self.address_bits - self.group_bits())
    }

    /// The buckets of a group.
    #[inline(always)]
    pub(super) fn buckets(self) -> u64 {
        (1u32 << self.group_bits()).div_ceil(self.addresses as u32).into()
    }

    #[inline(always)]
    pub(super) fn group_lines(self) -> u64 {
        self.buckets() + self.overflow_lines
    }

    /// A remainder has the entry's bits after its address, then a 1, and then zeros.
    #[inline(always)]
    pub(super) fn remainder_bits(self) -> u32 {
        REMAINDER_BITS.min(BUCKET_BITS / self.slots - 8)
    }

    /// The length of the longest entry that it can hold.
    #[inline(always)]
    pub(super) fn longest(self) -> u64 {
        (self.address_bits + self.remainder_bits() - 1).into()
    }
}
