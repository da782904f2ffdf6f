//! Solving for cells that XOR to every key's fingerprint.
//!
//! A cell that one key alone uses can be given to that key, which may leave other cells so. If that
//! accounts for every key, then setting those cells, last key first, satisfies them all.
//!
//! Each cell has one word of scratch: the sum of its keys' *marks*. A mark holds all that is needed of
//! its key, so the work never goes back to the digests, and moves through the cells in order.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::layout::Layout;
use crate::batch::pipeline::{ahead, prefetch};
use crate::keys::Digest;
use crate::store::Packed;
use crate::store::words::Words;
use crate::types::Result;
use crate::types::allocation::{expect_reserve, filled};

/// From its lowest bit, a mark has a 1 in six bits, so that a sum counts its keys; which of the key's
/// cells this is, in two; the key's two offsets; and as much of its fingerprint as fits.
const COUNT: u64 = 63;
const ROLE: u64 = 6;
const OFFSETS: u64 = 8;

/// Fills in `cells`, which are zero, and says whether this layout has a solution.
pub(super) fn solve(layout: Layout, groups: &[Vec<Digest>], cells: Packed<'_>) -> Result<bool> {
    let fingerprint_at = OFFSETS + 2 * layout.segment_bits;
    // A fingerprint that does not fit is solved in parts. They succeed or fail alike.
    for part in (0..layout.width).step_by(64 - fingerprint_at as usize) {
        let scratch = Words::zeroed((8 * layout.cells() as usize).next_multiple_of(64))?;
        expect_reserve()?;
        let solver = Solver { layout, fingerprint_at, sums: &scratch[..layout.cells() as usize] };
        if !groups.iter().all(|group| solver.add(group, part)) {
            return Ok(false);
        }
        let mut order = filled(0, groups.iter().map(Vec::len).sum())?;
        if !solver.peel(&mut order) {
            return Ok(false);
        }
        solver.assign(order);
        cells.overlay(solver.sums.iter().map(|value| value.load(Relaxed) << part));
    }
    Ok(true)
}

#[derive(Clone, Copy)]
struct Solver<'a> {
    layout: Layout,
    fingerprint_at: u64,
    sums: &'a [AtomicU64],
}

impl Solver<'_> {
    #[inline(always)]
    fn get(self, cell: u64) -> u64 {
        self.sums[cell as usize].load(Relaxed)
    }

    #[inline(always)]
    fn set(self, cell: u64, value: u64) -> u64 {
        self.sums[cell as usize].store(value, Relaxed);
        value
    }

    #[inline(always)]
    fn prefetch(self, cell: u64) {
        prefetch(self.sums.as_ptr().wrapping_add(cell as usize));
    }

    /// Visits each input's mark and cells, in order, having fetched the cells well before.
    #[inline(always)]
    fn each<I>(
        self,
        inputs: &[I],
        locate: impl Fn(&I) -> (u64, [u64; 3]),
        mut visit: impl FnMut(u64, [u64; 3]),
    ) {
        ahead(
            inputs,
            &mut vec![(); inputs.len()],
            #[inline(always)]
            |input| {
                let (mark, cells) = locate(input);
                cells.into_iter().for_each(|cell| self.prefetch(cell));
                (mark, cells)
            },
            #[inline(always)]
            |&(mark, cells)| visit(mark, cells),
        );
    }

    /// Adds the keys' marks, unless a count overflows, as only keys chosen for it can bring about.
    fn add(self, digests: &[Digest], part: u64) -> bool {
        let layout = self.layout;
        let mut fits = true;
        self.each(
            digests,
            #[inline(always)]
            |&digest| {
                let digest = layout.salted(digest);
                let [second, third] = layout.offsets_of(digest);
                let offsets = (second | third << layout.segment_bits) << OFFSETS;
                let fingerprint = layout.fingerprint(digest) >> part << self.fingerprint_at;
                (1 | offsets | fingerprint, layout.cells_of(digest))
            },
            #[inline(always)]
            |mark, cells| {
                for (role, cell) in (0..).zip(cells) {
                    let sum = self.set(cell, self.get(cell).wrapping_add(mark | role << ROLE));
                    fits &= sum & COUNT != 0;
                }
            },
        );
        fits
    }

    /// The mark of a cell that has one key, and that key's cells, with this one last.
    #[inline(always)]
    fn key_of(self, cell: u32) -> (u64, [u64; 3]) {
        let (cell, bits) = (u64::from(cell), self.layout.segment_bits);
        let mark = self.get(cell);
        let role = mark >> ROLE & 3;
        let offset = |role: u64| mark >> OFFSETS << bits >> (role * bits) & ((1 << bits) - 1);
        let first = (cell ^ offset(role)) - (role << bits);
        let [a, b, c] = self.layout.cells_from(first, [offset(1), offset(2)]);
        (mark, [if role == 0 { b } else { a }, if role == 2 { b } else { c }, cell])
    }

    /// Lists the cells that are given to keys, in order, and says whether every key got one. Each keeps
    /// its key's mark, and the rest are left zero.
    fn peel(self, order: &mut [u32]) -> bool {
        // Taking this many cells at a time keeps the work in the cache.
        const STRIDE: usize = 16_384;
        let mut given = 0;
        let (mut wave, mut next) = (Vec::new(), Vec::new());
        for start in (0..self.sums.len()).step_by(STRIDE) {
            let end = self.sums.len().min(start + STRIDE) as u64;
            let mut queued = 0;
            next.resize(next.len().max(STRIDE), 0);
            for cell in start as u64..end {
                next[queued] = cell as u32;
                queued += usize::from(self.get(cell) & COUNT == 1);
            }
            while queued > 0 {
                std::mem::swap(&mut wave, &mut next);
                next.resize(next.len().max(2 * queued), 0);
                let (next, order) = (&mut next[..], &mut order[..]);
                self.each(
                    &wave[..std::mem::take(&mut queued)],
                    #[inline(always)]
                    |&cell| self.key_of(cell),
                    #[inline(always)]
                    |mark, [a, b, own]| {
                        // The key may have been given another of its cells meanwhile.
                        if self.get(own) == 0 {
                            return;
                        }
                        let role = mark >> ROLE & 3;
                        for (other, role) in [(a, u64::from(role == 0)), (b, 2 - role / 2)] {
                            let its_mark = mark & !(3 << ROLE) | role << ROLE;
                            let left = self.set(other, self.get(other).wrapping_sub(its_mark));
                            next[queued] = other as u32;
                            queued += usize::from((left & COUNT == 1) & (other < end));
                        }
                        order[given] = own as u32;
                        given += 1;
                    },
                );
            }
        }
        given == order.len()
    }

    /// Replaces each mark with its cell's value. A key's other cells have theirs by then.
    fn assign(self, mut order: Vec<u32>) {
        order.reverse();
        for cells in order.chunks(1024) {
            cells.iter().for_each(|&cell| self.prefetch(cell.into()));
            self.each(
                cells,
                #[inline(always)]
                |&cell| self.key_of(cell),
                #[inline(always)]
                |mark, [a, b, own]| {
                    self.set(own, self.get(a) ^ self.get(b) ^ mark >> self.fingerprint_at);
                },
            );
        }
    }
}
