//! A filter's file, of any kind, with words of its header changed.
//!
//! Its checksums are mended afterwards, or nothing would get past them. Whatever opens must answer,
//! keep what it is given, and save a file that opens again.
#![no_main]

use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use maybeset::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

static FILES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let cases = Kind::ALL
        .iter()
        .flat_map(|&kind| [MatchRule::Exact, MatchRule::Phrase].map(|rule| (kind, rule)));
    cases.map(|(kind, rule)| bytes_of(&filled(kind, rule))).collect()
});

fn filled(kind: Kind, rule: MatchRule) -> Filter {
    let (options, keys) =
        (Options::new().kind(kind).match_rule(rule).rate(0.01), Vec::from_iter(0..40));
    let options = match kind {
        Kind::Static => return Filter::Static(Static::from_options(keys, &options).unwrap()),
        Kind::Window => options.window(Duration::from_secs(60)).caller_time(),
        _ => options,
    };
    let filter =
        Filter::from_options(&options.capacity(if kind.grows() { 16 } else { 50 })).unwrap();
    let _ = filter.advance_to(UNIX_EPOCH + Duration::from_secs(1000));
    filter.insert_many(&keys).unwrap();
    filter
}

fn bytes_of(filter: &Filter) -> Vec<u8> {
    let mut bytes = Vec::new();
    filter.write_to(&mut bytes).unwrap();
    bytes
}

/// `docs/format.md` has the numbers of the words.
fn mend(words: &mut [[u8; 8]]) {
    let checksum = |words: &[[u8; 8]]| xxh3_64(words.as_flattened()).to_le_bytes();
    let guard = |word: &mut [u8; 8]| {
        let [a, b, c, d, e, f, ..] = *word;
        *word = [a, b, c, d, e, f, a ^ c ^ e ^ 0x5a, b ^ d ^ f ^ 0xa5];
    };
    words[31] = checksum(&words[..31]);
    // It was left open in another boot, so its bits are taken as they are.
    words[32] = *b"OP......";
    [36, 39, 40, 41].into_iter().for_each(|index| guard(&mut words[index]));
    for entry in words[64..128].chunks_mut(16) {
        entry[7] = checksum(&entry[..7]);
        guard(&mut entry[8]);
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&[file, mends, cut], changes)) = data.split_first_chunk() else { return };
    let mut bytes = FILES[usize::from(file) % FILES.len()].clone();
    let words = bytes.as_chunks_mut::<8>().0;
    for [index, value @ ..] in changes.as_chunks::<9>().0 {
        words[usize::from(*index) % 128] = *value;
    }
    if mends > 0 {
        mend(words);
    }
    bytes.truncate(bytes.len().saturating_sub(usize::from(cut.saturating_sub(200)).pow(3)));

    let Ok(filter) = Filter::from_bytes(&bytes) else { return };
    let keys = Vec::from_iter(30..70);
    let _ =
        (filter.estimate(), filter.quick_estimate(), filter.count_many(&keys), filter.contains(1));
    let _ =
        (filter.contains_many(&keys), filter.remove_many(&keys[..5]), filter.union_with(&filter));
    // A window's next layer is as large as its settings say.
    if filter.info().unwrap().capacity > 1 << 16 {
        return;
    }
    let is_stored = filter.insert_many(&keys).is_ok();
    let copy = Filter::from_bytes(&bytes_of(&filter)).unwrap();
    let follows_clock =
        copy.info().is_ok_and(|info| info.window.is_some() && info.max_jump.is_none());
    assert!(!is_stored || follows_clock || !copy.contains_many(&keys).unwrap().contains(&false));
});
