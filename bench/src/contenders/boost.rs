//! Boost.Bloom, compiled with `-O3 -march=native` from `boost.cpp` and called in this process.
//!
//! It gets the same batches as maybeset. Ours return an answer for every key, whereas Boost's
//! insert gives none and its lookup only counts them, which takes up to a fifth less time than
//! storing them.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};

use anyhow::{Result, bail};

use super::{BATCH, Contender, Lookup, RATE};
use crate::keys::Keys;

unsafe extern "C" {
    safe fn boost_version() -> u32;
    safe fn boost_layout_count() -> usize;
    fn boost_layout_name(layout: usize) -> *const c_char;
    fn boost_new(layout: usize, capacity: u64, rate: f64) -> *mut c_void;
    fn boost_delete(filter: *mut c_void);
    fn boost_bits(filter: *const c_void) -> u64;
    fn boost_clear(filter: *mut c_void);
    fn boost_insert(filter: *mut c_void, keys: *const u64, count: usize);
    fn boost_lookup(filter: *const c_void, keys: *const u64, count: usize) -> u64;
}

/// The version of the headers, such as `1.90`.
pub fn version() -> String {
    let packed = boost_version();
    format!("{}.{}", packed / 100_000, packed / 100 % 1000)
}

pub struct Boost {
    layout: &'static CStr,
    /// From `boost_new`; owned by this value and live until it drops.
    filter: *mut c_void,
}

impl Boost {
    /// One filter of each layout in `boost.cpp`.
    pub fn layouts(capacity: u64) -> impl Iterator<Item = Self> {
        (0..boost_layout_count()).map(move |layout| {
            // SAFETY: `layout` is within the table, whose names are static C strings.
            unsafe {
                Self {
                    layout: CStr::from_ptr(boost_layout_name(layout)),
                    filter: boost_new(layout, capacity, RATE),
                }
            }
        })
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
        for batch in integers(keys)?.chunks(BATCH) {
            // SAFETY: the filter is live, and the call reads only it and `batch`.
            found += unsafe { boost_lookup(self.filter, batch.as_ptr(), batch.len()) };
        }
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
        for batch in integers(keys)?.chunks(BATCH) {
            // SAFETY: the filter is live and borrowed exclusively, and the call reads only `batch`.
            unsafe { boost_insert(self.filter, batch.as_ptr(), batch.len()) };
        }
        Ok(())
    }
}

impl Drop for Boost {
    fn drop(&mut self) {
        // SAFETY: this value owns the filter, and nothing uses it afterwards.
        unsafe { boost_delete(self.filter) };
    }
}

fn integers(keys: Keys<'_>) -> Result<&[u64]> {
    match keys {
        Keys::Int(keys) => Ok(keys),
        Keys::Url(_) => bail!("the Boost contender takes only integer keys"),
    }
}
