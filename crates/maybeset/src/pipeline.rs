//! The batch loop: locate keys well ahead of probing them, so that their cache misses overlap.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

/// Keys between locating and probing. On a 12 MB filter, 16, 32 and 64 took 10.5, 6.3 and 4.7 ns
/// a key, and 128 gained nothing more.
const DEPTH: usize = 64;

/// Sets `outputs[i]` to `visit(&locate(&inputs[i]))`, in order. `locate` runs ahead and should
/// [`prefetch`] what `visit` will touch.
#[inline(always)]
pub(crate) fn ahead<I, S: Copy, O>(
    inputs: &[I],
    outputs: &mut [O],
    mut locate: impl FnMut(&I) -> S,
    mut visit: impl FnMut(&S) -> O,
) {
    assert_eq!(inputs.len(), outputs.len());
    let (first, rest) = inputs.split_at(inputs.len().min(DEPTH));
    let (steady, last) = outputs.split_at_mut(rest.len());
    let mut ring = [MaybeUninit::<S>::uninit(); DEPTH];
    for (slot, input) in ring.iter_mut().zip(first) {
        slot.write(locate(input));
    }
    // SAFETY: the loop above wrote the first `first.len()` slots, and `MaybeUninit<S>` has the
    // layout of `S`.
    let ring = unsafe { std::slice::from_raw_parts_mut(ring.as_mut_ptr().cast(), first.len()) };
    for (inputs, outputs) in rest.chunks(DEPTH).zip(steady.chunks_mut(DEPTH)) {
        for ((slot, input), output) in ring.iter_mut().zip(inputs).zip(outputs) {
            *output = visit(slot);
            *slot = locate(input);
        }
    }
    let (newer, older) = ring.split_at(rest.len() % DEPTH);
    for (slot, output) in older.iter().chain(newer).zip(last) {
        *output = visit(slot);
    }
}

/// Asks the CPU to start loading the cache line of `item`.
#[inline(always)]
pub(crate) fn prefetch<T>(item: &T) {
    let address = std::ptr::from_ref(item).cast::<i8>();
    // SAFETY: a prefetch neither faults nor changes memory, and every x86-64 CPU has SSE.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(address, std::arch::x86_64::_MM_HINT_T0);
    }
    // SAFETY: a prefetch neither faults nor changes memory.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Keeps the items whose flag equals `keep`, without a branch that depends on the flags.
#[inline]
pub(crate) fn retain_where<T: Copy>(items: &mut Vec<T>, flags: &[bool], keep: bool) {
    let mut kept = 0;
    for (index, &flag) in flags[..items.len()].iter().enumerate() {
        items[kept] = items[index];
        kept += usize::from(flag == keep);
    }
    items.truncate(kept);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_input_is_visited_once_and_in_order() {
        for len in 0..=3 * DEPTH + 1 {
            let inputs: Vec<usize> = (0..len).collect();
            let mut outputs = vec![(0, 0); len];
            let mut visits = 0..;
            ahead(&inputs, &mut outputs, |i| i * 2, |&s| (s, visits.next().unwrap()));
            assert!(outputs.iter().enumerate().all(|(i, &output)| output == (i * 2, i)), "{len}");
        }
    }
}
