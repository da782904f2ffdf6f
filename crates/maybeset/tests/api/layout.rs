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
bloom    fast64  bytes    3000  1e-2 0    8192 870e5bf930d72436
bloom    fast64  bytes 1000000  1e-6 7 3952640 12ca38a4ffa96761
bloom    fast128 bytes    3000 1e-15 7   36864 4297f690d2ced7a5
bloom    keyed   bytes    3000  1e-2 0    8192 8655a742b0808f60
bloom    fast64  int      3000  1e-2 0    8192 91537d42379872f5
bloom    fast64  int   1000000  1e-6 7 3952640 b39a4c4705cd5493
bloom    fast128 int      3000 1e-15 7   36864 0c3b36586f5a818d
bloom    keyed   int      3000  1e-2 0    8192 bd24182445b4ec48
classic  fast64  bytes    3000  1e-2 0    8192 a2bf1493318b8a37
classic  fast64  bytes 1000000  1e-6 7 3600384 0e50766d39f8d311
classic  fast128 bytes    3000 1e-15 7   32768 d77fedc4ea3d1ba2
classic  keyed   bytes    3000  1e-2 0    8192 3bf3861580ee03a8
classic  fast64  int      3000  1e-2 0    8192 de7d0baedc48306f
classic  fast64  int   1000000  1e-6 7 3600384 dd5a3e8b04d70645
classic  fast128 int      3000 1e-15 7   32768 8d97e59b0bac8d40
classic  keyed   int      3000  1e-2 0    8192 2c99165f9df27e08
scalable fast128 bytes     500  1e-2 0   24576 49c60e7686d0a411
scalable fast128 bytes 1000000  1e-6 7 4440064 4b8d46ba5ded38ed
scalable fast128 bytes     500 1e-15 7   53248 0735238dc5d17cef
scalable keyed   bytes     500  1e-2 0   24576 d1a0bb1385c814aa
scalable fast128 int       500  1e-2 0   24576 e95358eb8960253b
scalable fast128 int   1000000  1e-6 7 4440064 7d0ebd7c8b6d69a6
scalable fast128 int       500 1e-15 7   53248 6784bf8cc3155e43
scalable keyed   int       500  1e-2 0   24576 238c1172dcab9c38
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
