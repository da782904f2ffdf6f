//! The core's kernel over the strings of a layer. Each function gives nothing, and changes nothing, if a string
//! is missing or a probe lies outside them.

use maybeset::integration::sharded::{self, PROBE_BYTES};
use valkey_module::ValkeyString;

use crate::keys::{Constant, Few, Key, decimal, replay, text};

/// What replicas and the append-only file get. It uses the module where that is loaded.
static REPLAY: Constant = Constant::new(concat!(
    "if redis.pcall('MAYBESET.PUT', ARGV[1], ARGV[2], #ARGV[1], unpack(KEYS))[1] then return end\n",
    include_str!("../../maybeset-valkey/src/scripts/set.lua"),
    "set(KEYS, ARGV[1], tonumber(ARGV[2]), #ARGV[1])"
));

fn read<'a>(strings: &'a mut [Key<'_>]) -> Option<Few<&'a [u8]>> {
    strings.iter_mut().map(Key::bytes).collect()
}

/// Answers `1` or `0` for each probe, by whether its bits are set.
pub fn test(strings: &mut [Key<'_>], probes: &[u8]) -> Option<Vec<u8>> {
    sharded::test(&read(strings)?, probes)
}

/// Answers `1` for each key that fails a probe, and otherwise `0`. There must be whole keys, of some probes.
pub fn absent(strings: &mut [Key<'_>], probes: &[u8], per_key: usize) -> Option<Vec<u8>> {
    let (strings, keys) = (read(strings)?, probes.chunks_exact(per_key * PROBE_BYTES));
    // The first probe turns away nearly every absent key.
    let mut first = Vec::with_capacity(keys.len() * PROBE_BYTES);
    keys.for_each(|key| first.extend_from_slice(&key[..PROBE_BYTES]));
    let mut answers = sharded::test(&strings, &first)?;
    let rest = select(probes, per_key * PROBE_BYTES, &answers, |answer| answer == b'1');
    let passes = sharded::test(&strings, &rest)?;
    let mut passes = passes.chunks(per_key);
    for answer in &mut answers {
        let is_there = *answer == b'1' && !passes.next()?.contains(&b'0');
        *answer = if is_there { b'0' } else { b'1' };
    }
    Some(answers)
}

/// Stores keys, and gives their answers and the count of new ones as `set.lua` does.
pub fn set(
    strings: &mut [Key<'_>],
    probes: &ValkeyString,
    per_key: usize,
    room: u64,
) -> Option<(Vec<u8>, u64)> {
    let mut bytes: Few<&mut [u8]> =
        strings.iter_mut().map(Key::bytes_mut).collect::<Option<_>>()?;
    let answers = sharded::put(&mut bytes, probes, per_key, room)?;
    drop(bytes);
    let count = answers.iter().filter(|&&answer| answer == b'1').count();
    if count > 0 {
        let size = per_key * PROBE_BYTES;
        let changed = (count * size < probes.len())
            .then(|| select(probes, size, &answers, |answer| answer == b'1'));
        replay(&REPLAY, strings, &[changed.as_ref().unwrap_or(probes), &decimal(per_key as u64)]);
    }
    Some((answers, count as u64))
}

/// The probes, of `size` bytes a key, of the keys whose answers are wanted.
pub fn select(
    probes: &[u8],
    size: usize,
    answers: &[u8],
    is_wanted: impl Fn(u8) -> bool,
) -> ValkeyString {
    let mut chosen = Vec::with_capacity(probes.len());
    let keys = probes.chunks_exact(size).zip(answers).filter(|key| is_wanted(*key.1));
    keys.for_each(|(key, _)| chosen.extend_from_slice(key));
    text(chosen)
}
