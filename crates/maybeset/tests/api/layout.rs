//! Pins the bytes of saved filters. A file must mean the same to every release and every CPU.
//!
//! A change of hash, sizing, bit positions or format fails here. If the change is meant, paste in
//! the table that the failure prints: `cargo test -p maybeset --test api layout`.

use std::process::Command;

use maybeset::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::case::*;
use crate::image::Image;

/// Kind, hash, key type, capacity, rate and seed; then the length and the XXH3-64 of the file.
const PINS: &str = "
bloom    fast64  bytes    3000  1e-2 0    8192 7030c3ec72fc7ad8
bloom    fast64  bytes 1000000  1e-6 7 3952640 f31f187ca234f8bc
bloom    fast128 bytes    3000 1e-15 7   36864 abb54a87ed0a5a10
bloom    keyed   bytes    3000  1e-2 0    8192 0ff2fd41d17abead
bloom    fast64  int      3000  1e-2 0    8192 2dab2c927ad4e1b7
bloom    fast64  int   1000000  1e-6 7 3952640 38a9ea48439fb874
bloom    fast128 int      3000 1e-15 7   36864 b8f3844c8a793f46
bloom    keyed   int      3000  1e-2 0    8192 6e1152e2437df77b
classic  fast64  bytes    3000  1e-2 0    8192 6214fdd2131467d2
classic  fast64  bytes 1000000  1e-6 7 3600384 0f15954939a9bcbb
classic  fast128 bytes    3000 1e-15 7   32768 bda280eb5493a6f9
classic  keyed   bytes    3000  1e-2 0    8192 c7ca6d7eaa809872
classic  fast64  int      3000  1e-2 0    8192 73899c2bced7ef3c
classic  fast64  int   1000000  1e-6 7 3600384 468070c1c0bba5a6
classic  fast128 int      3000 1e-15 7   32768 8f701bc1759fa50c
classic  keyed   int      3000  1e-2 0    8192 b60c914d9482180d
scalable fast128 bytes     500  1e-2 0   24576 21aa9e1bf181cc94
scalable fast128 bytes 1000000  1e-6 7 4440064 e8508d16c3a9c5b1
scalable fast128 bytes     500 1e-15 7   53248 f3d07cc01ef6adbb
scalable keyed   bytes     500  1e-2 0   24576 4e10c38b53f96bfe
scalable fast128 int       500  1e-2 0   24576 405886fe80387f66
scalable fast128 int   1000000  1e-6 7 4440064 ee3268ba7ab396ea
scalable fast128 int       500 1e-15 7   53248 d14b7b1ecfaae7fa
scalable keyed   int       500  1e-2 0   24576 cb604286ef91d2f2
";

fn pin(case: Case, capacity: u64, rate: f64, seed: u64) -> String {
    let filter = match case.keyed {
        true => case.filter(capacity, rate),
        false => Filter::from_options(&case.options(capacity, rate).seed(seed)).unwrap(),
    };
    filter.insert_many(&ints(0..2000)).unwrap();
    filter.insert_many(&[-1, i64::MIN, i64::MAX]).unwrap();
    if case.keys == KeyType::Bytes {
        let every_length: Vec<Vec<u8>> =
            (0..300).map(|len| (0..=255).cycle().take(len).collect()).collect();
        filter.insert_many(&every_length).unwrap();
    }
    let (Case { kind, keys, .. }, hash) = (case, filter.info().unwrap().hash);
    let bytes = Image::of(&filter).0;
    let (len, sum) = (bytes.len(), xxh3_64(&bytes));
    format!("{kind:8} {hash:7} {keys:5} {capacity:7} {rate:5e} {seed} {len:7} {sum:016x}\n")
}

#[test]
fn saved_bytes_are_pinned() {
    let mut table = String::from("\n");
    for case in Case::all() {
        // One probe, or layers; several probes and segments; and the wide hash.
        let first = if case.can().grows { 500 } else { 3000 };
        table += &pin(case, first, 1e-2, 0);
        if !case.keyed {
            table += &pin(case, 1_000_000, 1e-6, 7);
            table += &pin(case, first, 1e-15, 7);
        }
    }
    assert!(table == PINS, "the saved bytes have changed:\nconst PINS: &str = \"{table}\";");
}

#[test]
fn the_scalar_kernel_saves_the_same_bytes() {
    let mut binary = Command::new(std::env::current_exe().unwrap());
    binary.env("MAYBESET_KERNEL", "scalar");
    crate::saving::assert_passes(&mut binary, "layout::saved_bytes_are_pinned");
}

#[test]
fn the_same_keys_give_the_same_bytes_in_any_order_and_any_store() {
    for case in Case::all() {
        let (forwards, mut keys) = (case.filter(5000, EXACT), ints(0..5000));
        let backwards = FilterFile::hold(forwards.empty_like().unwrap());
        forwards.insert_many(&keys).unwrap();
        keys.reverse();
        for batch in keys.chunks(1700) {
            backwards.insert_many(&batch.repeat(2)).unwrap();
        }
        assert_eq!(Image::of(&*backwards), Image::of(&forwards));
        forwards.insert(5000).unwrap();
        assert_ne!(Image::of(&*backwards), Image::of(&forwards));
    }
}
