//! The error model, and the rule that keeps the rate at every size.
//!
//! An entry is the first l bits of a key's digest, so an absent key matches it with a chance of 2^-l. The
//! rate is the sum of that over the distinct entries, however they are laid out. Each part of the filter
//! may spend an equal share of the rate, and gives new entries a length at which as many again as it
//! holds would spend a fifth of what it has left. So entries get a little over one bit longer with each
//! doubling, and the share is never used up.

use std::sync::atomic::Ordering::{Relaxed, Release};

use libm::{ceil, log2};

use crate::store::Spec;
use crate::store::words::Line;

/// The parts, which the first bits of a digest choose. Each has its own budget and its own lock.
pub(super) const PARTS: usize = 1 << PART_BITS;
pub(super) const PART_BITS: u32 = 6;

/// The lowest rate at which the entries of 10^11 keys still fit in a table.
pub(crate) const LEAST_RATE: f64 = 1e-12;

/// A higher rate would save no space, as a slot has at least 16 bits.
const HIGHEST_RATE: f64 = 1.0 / 128.0;

/// The first entries are as long as those of a filter of this many keys, so that a small filter spends
/// next to nothing of its rate.
const LEAST_KEYS: u64 = 1 << 20;

/// What is left of a part's share, over what a doubling may spend.
const THRIFT: f64 = 5.0;

/// The chance that an absent key matches an entry of this length.
pub(super) fn rate_of(length: u64) -> f64 {
    f64::from_bits(1023u64.saturating_sub(length) << 52)
}

/// The rate that one part must stay under.
pub(super) fn share(spec: &Spec) -> f64 {
    spec.probe_rate().min(HIGHEST_RATE) / PARTS as f64
}

/// What one part has spent of its share. It depends only on the order of that part's keys.
#[derive(Clone, Copy, Default)]
pub(super) struct Budget {
    /// The length of new entries. No entry is longer.
    pub(super) length: u64,
    /// The distinct entries, and the sum of their rates. Sums of so few powers of two are exact.
    pub(super) keys: u64,
    pub(super) rate: f64,
    /// The entries that may be added before the length is worked out again.
    pub(super) allowed: u64,
}

impl Budget {
    /// With the length for its next entries.
    pub(super) fn renewed(self, spec: &Spec) -> Self {
        let keys = self.keys.max(spec.capacity.max(LEAST_KEYS) / PARTS as u64);
        // It aims at half of its share, so that any two filters can be merged. The second term is what
        // a union goes on with.
        let left = (share(spec) / 2.0 - self.rate).max((share(spec) - self.rate) / 8.0);
        let length = ceil(log2(keys as f64 * THRIFT / left.max(f64::MIN_POSITIVE))) as u64;
        Self { length: self.length.max(length), allowed: keys / 4, ..self }
    }

    /// As it will be once it has this many distinct entries.
    pub(super) fn at(mut self, spec: &Spec, keys: u64) -> Self {
        while self.keys < keys {
            if self.allowed == 0 {
                self = self.renewed(spec);
            }
            let added = self.allowed.min(keys - self.keys);
            self.keys += added;
            self.rate += added as f64 * rate_of(self.length);
            self.allowed -= added;
        }
        self
    }
}

/// A [`Budget`] as it is kept in a layer, in the form that a new entry changes only one word of.
#[derive(Clone, Copy)]
pub(super) struct Account<'a>(pub(super) &'a Line);

const LENGTH: usize = 0;
const KEYS: usize = 1;
const RATE: usize = 2;
const ALLOWED: usize = 3;
/// The entries of the present length that the other words do not count yet.
const ADDED: usize = 4;
/// The role that the layer had when it took the part.
const ROLE: usize = 5;

impl Account<'_> {
    #[inline(always)]
    fn word(self, index: usize) -> u64 {
        self.0.0[index].load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn length(self) -> u64 {
        self.word(LENGTH)
    }

    #[inline(always)]
    pub(super) fn must_renew(self) -> bool {
        self.word(ADDED) >= self.word(ALLOWED)
    }

    /// Counts an entry of the present length.
    #[inline(always)]
    pub(super) fn add(self) {
        self.0.0[ADDED].store(self.word(ADDED).wrapping_add(1), Relaxed);
    }

    /// Starts it in a layer that has this role.
    pub(super) fn open(self, budget: Budget, role: u64) {
        self.write(budget);
        self.0.0[ROLE].store(role, Relaxed);
    }

    pub(super) fn role(self) -> u64 {
        self.word(ROLE)
    }

    /// Takes out an entry that has this rate.
    pub(super) fn subtract(self, rate: f64) {
        let old = self.read();
        self.write(Budget {
            keys: old.keys.saturating_sub(1),
            rate: (old.rate - rate).max(0.0),
            ..old
        });
    }

    pub(super) fn read(self) -> Budget {
        let (length, added) = (self.length(), self.word(ADDED));
        Budget {
            length,
            keys: self.word(KEYS).saturating_add(added),
            rate: f64::from_bits(self.word(RATE)) + added as f64 * rate_of(length),
            allowed: self.word(ALLOWED).saturating_sub(added),
        }
    }

    /// A kill between the words leaves some entries counted twice, which is safe for the rate.
    pub(super) fn write(self, budget: Budget) {
        let Budget { length, keys, rate, allowed } = budget;
        let words = [
            (RATE, rate.to_bits()),
            (KEYS, keys),
            (ADDED, 0),
            (LENGTH, length),
            (ALLOWED, allowed),
        ];
        for (index, value) in words {
            self.0.0[index].store(value, Release);
        }
    }
}
