//! Allocations that grow with the input, and so must fail with an error and not end the process.

use super::error::{Error, Result};

/// The memory that must stay free, for the small allocations that cannot report a failure.
const RESERVE: usize = 8 << 20;

/// Makes room for `more` items, as `Vec::reserve` does.
#[inline]
pub fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    if items.capacity() - items.len() >= more { Ok(()) } else { grow(items, more) }
}

#[cold]
fn grow<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    let bytes =
        (items.len() as u64).saturating_add(more as u64).saturating_mul(size_of::<T>() as u64);
    items.try_reserve(more).map_err(|_| Error::OutOfMemory { bytes })?;
    // A small list is not worth the two system calls that the look costs.
    if bytes < 16 << 10 { Ok(()) } else { expect_reserve() }
}

/// Does what `vec![value; len]` does.
pub fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    reserve(&mut items, len)?;
    items.resize(len, value);
    Ok(items)
}

/// Fails if memory is so nearly used up that some other allocation might be the one to be refused.
pub(crate) fn expect_reserve() -> Result<()> {
    let mut spare = Vec::<u8>::new();
    let reserved = spare.try_reserve_exact(RESERVE);
    // The compiler may otherwise remove an allocation that is never used.
    std::hint::black_box(&mut spare);
    reserved.map_err(|_| Error::OutOfMemory { bytes: RESERVE as u64 })
}
