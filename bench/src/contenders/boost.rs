//! Boost.Bloom, compiled with `-O3 -march=native` from `boost.cpp` and called in this process.
//!
//! It gets the same batches as maybeset. Its insert races `insert_all`, which gives no answers either
//! but counts the new keys. Its lookup only counts the answers, which takes up to a fifth less time than
//! storing them as ours does.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};

use anyhow::Result;

use super::{BATCH, Contender, Lookup};
use crate::keys::{KeySet, Keys, with_slice};

unsafe extern "C" {
    safe fn boost_version() -> u32;
    safe fn boost_layout_count() -> usize;
    fn boost_layout_name(layout: usize) -> *const c_char;
    fn boost_layout_rate(layout: usize) -> f64;
    fn boost_new(layout: usize, of_text: bool, capacity: u64) -> *mut c_void;
    fn boost_delete(filter: *mut c_void);
    fn boost_bits(filter: *const c_void) -> u64;
    fn boost_clear(filter: *mut c_void);
    fn boost_insert(filter: *mut c_void, keys: *const c_void, count: usize);
    fn boost_lookup(filter: *const c_void, keys: *const c_void, count: usize) -> u64;
}

/// The version of the headers, such as `1.90`.
pub fn version() -> String {
    let packed = boost_version();
    format!("{}.{}", packed / 100_000, packed / 100 % 1000)
}

pub struct Boost {
    layout: &'static CStr,
    set: KeySet,
    /// From `boost_new`; owned by this value and live until it drops.
    filter: *mut c_void,
}

impl Boost {
    /// One filter of each layout that `boost.cpp` has for this rate.
    pub fn layouts(set: KeySet, capacity: u64, rate: f64) -> impl Iterator<Item = Self> {
        // SAFETY: both types are two words, and any bits are a valid integer.
        let [_, length] = unsafe { std::mem::transmute::<&str, [usize; 2]>("abc") };
        assert_eq!(length, 3, "boost.cpp reads a `&str` as a pointer and then a length");
        (0..boost_layout_count()).filter_map(move |layout| {
            // SAFETY: `layout` is within the table, whose names are static C strings.
            unsafe {
                (boost_layout_rate(layout) == rate).then(|| Self {
                    layout: CStr::from_ptr(boost_layout_name(layout)),
                    set,
                    filter: boost_new(layout, set == KeySet::Url, capacity),
                })
            }
        })
    }

    fn expect(&self, keys: Keys) {
        assert_eq!(self.set == KeySet::Url, matches!(keys, Keys::Url(_)));
    }
}

impl Lookup for Boost {
    fn name(&self) -> String {
        format!("Boost `{}`", self.layout.to_string_lossy())
    }

    fn bits(&self) -> Result<u64> {
        // SAFETY: the filter is live.
        Ok(unsafe { boost_bits(self.filter) })
    }

    fn lookup(&self, keys: Keys) -> Result<u64> {
        let mut found = 0;
        self.expect(keys);
        with_slice!(keys => for batch in keys.chunks(BATCH) {
            // SAFETY: the filter is live and takes this type of key, and the call only reads.
            found += unsafe { boost_lookup(self.filter, batch.as_ptr().cast(), batch.len()) };
        });
        Ok(found)
    }
}

impl Contender for Boost {
    fn clear(&mut self) -> Result<()> {
        // SAFETY: the filter is live and borrowed exclusively.
        unsafe { boost_clear(self.filter) };
        Ok(())
    }

    fn insert(&mut self, keys: Keys) -> Result<()> {
        self.expect(keys);
        with_slice!(keys => for batch in keys.chunks(BATCH) {
            // SAFETY: the filter is live, borrowed exclusively, and takes this type of key.
            unsafe { boost_insert(self.filter, batch.as_ptr().cast(), batch.len()) };
        });
        Ok(())
    }
}

impl Drop for Boost {
    fn drop(&mut self) {
        // SAFETY: this value owns the filter, and nothing uses it afterwards.
        unsafe { boost_delete(self.filter) };
    }
}
