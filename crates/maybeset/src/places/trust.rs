//! A filter's [`Trust`], as its header keeps it.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::fence;

use crate::backend::Trust;
use crate::store::Store;
use crate::store::header::HeaderWord;

/// The word for a filter in the file with this inode. `Filled` names the file, so that it does not pass
/// to a copy, which lacks the keys added since.
pub(crate) fn word(trust: Trust, inode: u64) -> u64 {
    match trust {
        Trust::Unknown => 0,
        Trust::Incomplete => 1,
        Trust::Bypassed => 2,
        Trust::Unfilled => 3,
        Trust::Filled => 4 | inode << 8,
    }
}

fn inode(store: &Store) -> u64 {
    store.file().map_or(0, |file| file.inode())
}

/// The trust as it was no earlier than any bits that this thread has read.
#[inline]
pub(crate) fn read(store: &Store) -> Trust {
    fence(Acquire);
    let trust = match store.header().get(HeaderWord::Trust) {
        0 => Trust::Unknown,
        2 => Trust::Bypassed,
        3 => Trust::Unfilled,
        filled if filled == word(Trust::Filled, inode(store)) => Trust::Filled,
        copied if copied as u8 == 4 => Trust::Unknown,
        _ => Trust::Incomplete,
    };
    if store.may_have_lost_writes() { trust.max(Trust::Incomplete) } else { trust }
}

pub(crate) fn set(store: &Store, trust: Trust) {
    store.header().set(HeaderWord::Trust, word(trust, inode(store)));
    // Whoever sees a bit that is cleared after this sees the word too.
    fence(Release);
}

/// Sets the trust unless it is higher. It stays even if lost writes, which imply it, are accepted.
pub(crate) fn raise(store: &Store, trust: Trust) {
    set(store, trust.max(read(store)));
}
