//! The core's kernel over the strings of a layer. Each function gives nothing, and changes nothing, if a string
//! is missing or a probe lies outside them.

use maybeset::integration::sharded::{self, PROBE_BYTES};

use crate::keys::{Key, decimal, replay, text};

/// What replicas and the append-only file get. It uses the module where that is loaded.
const REPLAY: &str = concat!(
    "if redis.pcall('MAYBESET.PUT', ARGV[1], ARGV[2], #ARGV[1], unpack(KEYS))[1] then return end\n",
    include_str!("../../maybeset-valkey/src/scripts/set.lua"),
    "set(KEYS, ARGV[1], tonumber(ARGV[2]), #ARGV[1])"
);

fn read<'a>(strings: &'a mut [Key<'_>]) -> Option<Vec<&'a [u8]>> {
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
    let (mut first, mut rest) = (Vec::with_capacity(keys.len() * PROBE_BYTES), Vec::new());
    keys.clone().for_each(|key| first.extend_from_slice(&key[..PROBE_BYTES]));
    let mut answers = sharded::test(&strings, &first)?;
    keys.zip(&answers)
        .filter(|key| *key.1 == b'1')
        .for_each(|(key, _)| rest.extend_from_slice(key));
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
    probes: &[u8],
    per_key: usize,
    room: u64,
) -> Option<(Vec<u8>, u64)> {
    let mut bytes: Vec<&mut [u8]> =
        strings.iter_mut().map(Key::bytes_mut).collect::<Option<_>>()?;
    let answers = sharded::put(&mut bytes, probes, per_key, room)?;
    let count = answers.iter().filter(|&&answer| answer == b'1').count();
    if count > 0 {
        let size = per_key * PROBE_BYTES;
        let changed = if count * size == probes.len() {
            text(probes)
        } else {
            let mut changed = Vec::with_capacity(count * size);
            let new = probes.chunks_exact(size).zip(&answers).filter(|key| *key.1 == b'1');
            new.for_each(|(key, _)| changed.extend_from_slice(key));
            text(changed)
        };
        replay(REPLAY, &strings.iter().collect::<Vec<_>>(), &[&changed, &decimal(per_key as u64)]);
    }
    Some((answers, count as u64))
}
