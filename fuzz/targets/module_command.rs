//! Any bytes as the probes of the server module's commands, on strings of any lengths.
#![no_main]

use maybeset::integration::sharded::{PROBE_BYTES, put, test};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&[per_key, room, a, b, c], probes)) = data.split_first_chunk() else { return };
    let mut strings = [a, b, c].map(|length| vec![0; 3 * usize::from(length)]);
    let answers =
        put(&mut strings.each_mut().map(Vec::as_mut_slice), probes, per_key.into(), room.into());
    let found = test(&strings.each_ref().map(Vec::as_slice), probes);
    let Some(answers) = answers else {
        return assert!(
            strings.iter().flatten().all(|&byte| byte == 0),
            "a refused call changed a string"
        );
    };
    let stored = answers.len() * usize::from(per_key);
    let new = answers.iter().filter(|&&answer| answer == b'1').count();
    assert!(!found.unwrap()[..stored].contains(&b'0'));
    let room = usize::from(room);
    assert!(new == room || new < room && stored * PROBE_BYTES == probes.len());
});
