//! A cluster's hash slots, and the choice of one for each shard.

pub(crate) const SLOTS: usize = 16_384;

/// The slot of a key without braces, or of any key with this hash tag.
pub(crate) fn slot_of(tag: &str) -> u16 {
    slot_of_tag(tag.as_bytes())
}

fn slot_of_tag(tag: &[u8]) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(tag) % SLOTS as u16
}

/// The slot of any key. Its hash tag is what its first braces hold, unless that is nothing.
pub(crate) fn slot_of_key(key: &[u8]) -> u16 {
    let rest = key.splitn(2, |&byte| byte == b'{').nth(1);
    let tag = rest.and_then(|rest| Some(&rest[..rest.iter().position(|&byte| byte == b'}')?]));
    slot_of_tag(tag.filter(|tag| !tag.is_empty()).unwrap_or(key))
}

/// Hash tags that deal `count` shards to the primaries in turn, and space each one's shards evenly
/// over its slots, so that they stay even when ranges of slots move. `start` varies the choice.
pub(crate) fn spread(primaries: &[Vec<u16>], count: usize, start: usize) -> Vec<String> {
    let each = count.div_ceil(primaries.len());
    let slot = |shard: usize| {
        let slots = &primaries[(start + shard) % primaries.len()];
        slots[(start + shard / primaries.len() * slots.len() / each) % slots.len()]
    };
    // Counting up reaches every slot by 109,757.
    let (mut tags, mut number) = (vec![None; SLOTS], 0u32);
    let mut tag_of = |slot: u16| loop {
        if let Some(tag) = tags[usize::from(slot)] {
            return u32::to_string(&tag);
        }
        tags[usize::from(slot_of(&number.to_string()))].get_or_insert(number);
        number += 1;
    };
    (0..count).map(|shard| tag_of(slot(shard))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_those_of_the_cluster_specification() {
        assert_eq!(slot_of("123456789"), 0x31c3);
        for (key, tag) in [("a{b}{c}", "b"), ("a{}{c}", "a{}{c}"), ("a{{b}}", "{b"), ("a{b", "a{b")]
        {
            assert_eq!(slot_of_key(key.as_bytes()), slot_of(tag));
        }
    }

    #[test]
    fn primaries_get_equal_shares_whatever_their_slots() {
        let primaries =
            [vec![7], (8..16_384).step_by(2).collect(), (9..16_384).step_by(2).collect()];
        for count in [1, 2, 32, 4096] {
            let slots: Vec<u16> =
                spread(&primaries, count, 12_345).iter().map(|tag| slot_of(tag)).collect();
            for owned in &primaries {
                let share = slots.iter().filter(|slot| owned.binary_search(slot).is_ok()).count();
                assert!((count / 3..=count.div_ceil(3)).contains(&share), "{share} of {count}");
            }
        }
    }
}
