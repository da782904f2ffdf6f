//! Pins the bytes of saved filters. A file must mean the same to every release and every CPU.
//!
//! A change of hash, sizing, bit positions or format fails here. If the change is meant, paste in
//! the table that the failure prints: `cargo test -p maybeset --test api layout`.

use std::process::Command;

use maybeset::Key;
use maybeset::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::case::*;
use crate::image::Image;

/// Kind, hash, key type, capacity, rate and seed; then the length and the XXH3-64 of the file.
const PINS: &str = "
bloom    fast64  bytes    3000  1e-2 0    8192 dcd89c533a1beb0b
bloom    fast64  bytes 1000000  1e-6 7 3952640 02f96f234dc5dc8e
bloom    fast128 bytes    3000 1e-15 7   36864 a0b255e6cddd0f9a
bloom    keyed   bytes    3000  1e-2 0    8192 9b31142ba472c00a
bloom    fast64  int      3000  1e-2 0    8192 3c0d7ba28d992df1
bloom    fast64  int   1000000  1e-6 7 3952640 480b8710a55af389
bloom    fast128 int      3000 1e-15 7   36864 b941d102ffac7040
bloom    keyed   int      3000  1e-2 0    8192 9c8f5a41a2e8a3bf
classic  fast64  bytes    3000  1e-2 0    8192 339989a4eccf0640
classic  fast64  bytes 1000000  1e-6 7 3600384 168093c6dd851f69
classic  fast128 bytes    3000 1e-15 7   32768 c8ef0fe5190bb199
classic  keyed   bytes    3000  1e-2 0    8192 80fbc7df17723cf4
classic  fast64  int      3000  1e-2 0    8192 5463753d7fcbd6cd
classic  fast64  int   1000000  1e-6 7 3600384 4454b7114abb0b73
classic  fast128 int      3000 1e-15 7   32768 e372b39e6c3aed36
classic  keyed   int      3000  1e-2 0    8192 04dc8ebb6c8eabff
scalable fast128 bytes     500  1e-2 0   24576 a96496b75dfc4e6c
scalable fast128 bytes 1000000  1e-6 7 4440064 c24ddb471116c57b
scalable fast128 bytes     500 1e-15 7   53248 94992677dfb6c715
scalable keyed   bytes     500  1e-2 0   24576 4c6e1ad9a29207fc
scalable fast128 int       500  1e-2 0   24576 04a50d1ef0c9eed1
scalable fast128 int   1000000  1e-6 7 4440064 2e0140f6f50dce30
scalable fast128 int       500 1e-15 7   53248 6dfcddc697113bd6
scalable keyed   int       500  1e-2 0   24576 63152d665976076d
counting fast64  bytes    3000  1e-2 0   20480 96a7d9490c3cd32b
counting fast64  bytes 1000000  1e-6 7 15790080 757968fa56bced23
counting fast128 bytes    3000 1e-15 7  126976 8e07ba9e0906f79a
counting keyed   bytes    3000  1e-2 0   20480 7def54100479baf0
counting fast64  int      3000  1e-2 0   20480 e2609266d6a42956
counting fast64  int   1000000  1e-6 7 15790080 9506ec9acbfa2666
counting fast128 int      3000 1e-15 7  126976 98efd7132badcca2
counting keyed   int      3000  1e-2 0   20480 657e135866c9cee6
cuckoo   fast64  bytes    3000  1e-2 0   12288 4c91e73bf542c5bd
cuckoo   fast64  bytes 1000000  1e-6 7 3043328 0912c44a438ce570
cuckoo   fast128 bytes    3000 1e-15 7   28672 f283f81cc71e7fff
cuckoo   keyed   bytes    3000  1e-2 0   12288 935e361ef8af72e6
cuckoo   fast64  int      3000  1e-2 0   12288 c69c50701fe32a64
cuckoo   fast64  int   1000000  1e-6 7 3043328 9e52d3224038d25b
cuckoo   fast128 int      3000 1e-15 7   28672 fc49cafd39da05cb
cuckoo   keyed   int      3000  1e-2 0   12288 a863cf65e0b18de4
window   fast128 bytes     500  1e-2 0   57344 2150ce631296906e
window   fast128 bytes 1000000  1e-6 7 2482176 402c144e37d010ec
window   fast128 bytes     500 1e-15 7   73728 9e7b9339d711e14a
window   keyed   bytes     500  1e-2 0   57344 0b6847486700170c
window   fast128 int       500  1e-2 0   57344 6899ecbaca170f45
window   fast128 int   1000000  1e-6 7 2482176 4cf42c75745ea180
window   fast128 int       500 1e-15 7   73728 0a325e147074c763
window   keyed   int       500  1e-2 0   57344 f24d1cf7ce8bad86
static   fast64  bytes    3000  1e-2 0    8192 be88b8518e24b0c1
static   fast64  bytes 1000000  1e-6 7   12288 5b66f3832f180fc4
static   fast128 bytes    3000 1e-15 7   24576 21b606d2118f398c
static   keyed   bytes    3000  1e-2 0    8192 d037aa261168ebe6
static   fast64  int      3000  1e-2 0    8192 a59169e36627b8b9
static   fast64  int   1000000  1e-6 7   12288 bce7ee92da85ea95
static   fast128 int      3000 1e-15 7   24576 93e8c9dd5af7ec56
static   keyed   int      3000  1e-2 0    8192 0b967b457e99fe86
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
    // Where a cuckoo filter puts a key depends on those before it.
    for case in Case::writable().filter(|case| case.kind != Kind::Cuckoo) {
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
