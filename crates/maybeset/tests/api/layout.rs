//! Pins the bytes of saved filters. A file must mean the same to every release and every CPU.
//!
//! A change of hash, sizing, bit positions or format fails here. Only one of sizing may be meant, and it
//! stops old and new filters from merging. The failure prints the table to paste in.

use std::process::Command;

use maybeset::Key;
use maybeset::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::case::*;
use crate::image::{CONTENTS, Image, KEY_VERSION};

/// Kind, hash, key type, capacity, rate and seed; then the length and the XXH3-64 of the file.
const PINS: &str = "
bloom    fast64  bytes    3000  1e-2 0    8192 dcd89c533a1beb0b
bloom    fast64  bytes 1000000  1e-6 7 3952640 5e007e4bfa71008c
bloom    fast128 bytes    3000 1e-15 7   36864 3f316390774a7a6c
bloom    keyed   bytes    3000  1e-2 0    8192 9b31142ba472c00a
bloom    fast64  int      3000  1e-2 0    8192 3c0d7ba28d992df1
bloom    fast64  int   1000000  1e-6 7 3952640 01bc377ca0354f58
bloom    fast128 int      3000 1e-15 7   36864 f7b780e924c4474b
bloom    keyed   int      3000  1e-2 0    8192 9c8f5a41a2e8a3bf
classic  fast64  bytes    3000  1e-2 0    8192 339989a4eccf0640
classic  fast64  bytes 1000000  1e-6 7 3600384 168093c6dd851f69
classic  fast128 bytes    3000 1e-15 7   32768 c8ef0fe5190bb199
classic  keyed   bytes    3000  1e-2 0    8192 80fbc7df17723cf4
classic  fast64  int      3000  1e-2 0    8192 5463753d7fcbd6cd
classic  fast64  int   1000000  1e-6 7 3600384 4454b7114abb0b73
classic  fast128 int      3000 1e-15 7   32768 e372b39e6c3aed36
classic  keyed   int      3000  1e-2 0    8192 04dc8ebb6c8eabff
scalable fast128 bytes     500  1e-2 0   24576 577709b9cd3ee583
scalable fast128 bytes 1000000  1e-6 7 4440064 76c2500fe8ab5cbe
scalable fast128 bytes     500 1e-15 7   53248 28f063cbad740566
scalable keyed   bytes     500  1e-2 0   24576 3b5330383bdfc504
scalable fast128 int       500  1e-2 0   24576 c29a03061695f292
scalable fast128 int   1000000  1e-6 7 4440064 386dd1821f4a9ff3
scalable fast128 int       500 1e-15 7   53248 c6015312e38489ec
scalable keyed   int       500  1e-2 0   24576 82ec44ef1c5af336
counting fast64  bytes    3000  1e-2 0   20480 96a7d9490c3cd32b
counting fast64  bytes 1000000  1e-6 7 15790080 2ac9fa4001db81c1
counting fast128 bytes    3000 1e-15 7  126976 dafd5d5d511947af
counting keyed   bytes    3000  1e-2 0   20480 7def54100479baf0
counting fast64  int      3000  1e-2 0   20480 e2609266d6a42956
counting fast64  int   1000000  1e-6 7 15790080 a2d7fe3d9a9f0192
counting fast128 int      3000 1e-15 7  126976 845b6a53434d9b00
counting keyed   int      3000  1e-2 0   20480 657e135866c9cee6
cuckoo   fast64  bytes    3000  1e-2 0   12288 4c91e73bf542c5bd
cuckoo   fast64  bytes 1000000  1e-6 7 3043328 0912c44a438ce570
cuckoo   fast128 bytes    3000 1e-15 7   28672 f283f81cc71e7fff
cuckoo   keyed   bytes    3000  1e-2 0   12288 935e361ef8af72e6
cuckoo   fast64  int      3000  1e-2 0   12288 c69c50701fe32a64
cuckoo   fast64  int   1000000  1e-6 7 3043328 9e52d3224038d25b
cuckoo   fast128 int      3000 1e-15 7   28672 fc49cafd39da05cb
cuckoo   keyed   int      3000  1e-2 0   12288 a863cf65e0b18de4
window   fast128 bytes     500  1e-2 0   57344 571749f77ba6422a
window   fast128 bytes 1000000  1e-6 7 2482176 50d8499463b3c17e
window   fast128 bytes     500 1e-15 7   73728 b6c8c76100b49c93
window   keyed   bytes     500  1e-2 0   57344 31175c8619010fc3
window   fast128 int       500  1e-2 0   57344 540e83fe5e4732e0
window   fast128 int   1000000  1e-6 7 2482176 b603fa179c9f4bd8
window   fast128 int       500 1e-15 7   73728 207061c47f9ed7f1
window   keyed   int       500  1e-2 0   57344 f7b656d7d311ee1e
static   fast64  bytes    3000  1e-2 0    8192 be88b8518e24b0c1
static   fast64  bytes 1000000  1e-6 7   12288 5b66f3832f180fc4
static   fast128 bytes    3000 1e-15 7   24576 21b606d2118f398c
static   keyed   bytes    3000  1e-2 0    8192 d037aa261168ebe6
static   fast64  int      3000  1e-2 0    8192 a59169e36627b8b9
static   fast64  int   1000000  1e-6 7   12288 bce7ee92da85ea95
static   fast128 int      3000 1e-15 7   24576 93e8c9dd5af7ec56
static   keyed   int      3000  1e-2 0    8192 0b967b457e99fe86
elastic  fast128 bytes     500  1e-2 0   73728 0b1ca0249b31de82
elastic  fast128 bytes 1000000  1e-6 7 5107712 bbf28027cc92cccf
elastic  fast128 bytes     500 1e-12 7  561152 4ef44675ace51c29
elastic  keyed   bytes     500  1e-2 0   73728 33970b246cd638ef
elastic  fast128 int       500  1e-2 0   73728 2a54f482795eefeb
elastic  fast128 int   1000000  1e-6 7 5107712 f1b61d682c2cba29
elastic  fast128 int       500 1e-12 7  561152 c17f01b51890537e
elastic  keyed   int       500  1e-2 0   73728 5531e33c243031b2
";

fn pin(case: Case, capacity: u64, rate: f64, seed: u64) -> String {
    let filter = match case.keyed {
        true => case.filter(capacity, rate),
        false => case.seeded(capacity, rate, seed),
    };
    let (small, edges) = (ints(0..2000), [-1, i64::MIN, i64::MAX]);
    let lengths = if case.keys == KeyType::Bytes { 0..300 } else { 0..0 };
    let text: Vec<Vec<u8>> = lengths.map(|len| (0..=255).cycle().take(len).collect()).collect();
    let keys = small.iter().map(Key::as_key).chain(edges.iter().map(Key::as_key));
    let filter = with_keys(filter, &keys.chain(text.iter().map(Key::as_key)).collect::<Vec<_>>());
    if case.can().expires {
        // A second generation, which a keyed window hashes differently.
        filter.advance_to(at(WINDOW / 2)).unwrap();
        filter.insert_many(&small[..100]).unwrap();
    }
    let (Case { kind, keys, .. }, hash) = (case, filter.info().unwrap().hash);
    // The pins are of the first release, which left the key version and the contents' checksum blank.
    let filter = Image::of(&filter).forged(&[(KEY_VERSION, 0)]).load().unwrap();
    let bytes = Image::of(&filter).forged(&[(CONTENTS, 0), (CONTENTS + 1, 0)]).0;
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
            table += &pin(case, first, if case.can().moves { EXACT } else { 1e-15 }, 7);
        }
    }
    assert!(table == PINS, "the saved bytes have changed:\nconst PINS: &str = \"{table}\";");
}

#[test]
fn the_lesser_kernels_save_the_same_bytes() {
    for kernel in ["scalar", "avx2"] {
        let mut binary = Command::new(std::env::current_exe().unwrap());
        binary.env("MAYBESET_KERNEL", kernel);
        crate::saving::assert_passes(&mut binary, "layout::saved_bytes_are_pinned");
    }
}

#[test]
fn the_same_keys_give_the_same_bytes_in_any_order_and_any_store() {
    // Where a table of fingerprints puts a key depends on those before it.
    for case in Case::writable().filter(|case| !matches!(case.kind, Kind::Cuckoo | Kind::Elastic)) {
        // They fit one layer, even of a window.
        let (forwards, mut keys) = (case.filter(20_000, EXACT), ints(0..5000));
        let backwards = FilterFile::hold(twin(&forwards));
        forwards.insert_many(&keys).unwrap();
        keys.reverse();
        for batch in keys.chunks(1700) {
            backwards.insert_many_if_absent(&batch.repeat(2)).unwrap();
        }
        assert_eq!(Image::of(&*backwards), Image::of(&forwards));
        forwards.insert(5000).unwrap();
        assert_ne!(Image::of(&*backwards), Image::of(&forwards));
    }
}
