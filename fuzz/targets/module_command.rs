//! Any bytes as the arguments of the server module's commands, and as the tables of claims that it finds.
#![no_main]

// The module's crate cannot be linked, as its allocator is the server's.
#[allow(dead_code)]
#[path = "../../crates/maybeset-module/src/call.rs"]
mod call;
#[allow(dead_code)]
#[path = "../../crates/maybeset-module/src/tables.rs"]
mod tables;

use call::Call;
use maybeset::integration::sharded::{PROBE_BYTES, put, test};
use tables::{FREE, OWN, Tables};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    store(data);
    claim(data);
});

/// Reads a call and a shard's tables, and takes the call's keys.
fn claim(data: &[u8]) -> Option<()> {
    let (&[tables, probes], rest) = data.split_first_chunk()?;
    let (tables, rest) = rest.split_at_checked(tables.into())?;
    let (probes, call) = rest.split_at_checked(probes.into())?;
    let call = Call::read(call, probes)?;
    assert_eq!(call.keys() * call.key_bytes(), probes.len());
    assert!([0, call.keys()].contains(&call.fingerprints.len()));

    let mut tables = if tables.is_empty() { Tables::default() } else { Tables::read(tables)? };
    let newest = tables.make_room(call.keys() as u64)?;
    assert_eq!(Tables::read(&tables.pack()).unwrap().pack(), tables.pack());
    let (mut held, mut taken) = (vec![0; newest.end().min(1 << 16) as usize], Vec::new());
    let mut hold = |taken| {
        let mut answers = vec![FREE; call.fingerprints.len()];
        tables.hold(&mut held, (call.fingerprints, &mut answers), |_| FREE, taken).map(|()| answers)
    };
    let first = hold(Some(&mut taken))?;
    // Only a damaged table starts after the next ticket.
    if newest.first <= tables.next_ticket {
        assert!(hold(None)?.iter().all(|&answer| answer == OWN));
    }
    assert_eq!(first.iter().filter(|&&answer| answer == FREE).count(), taken.len());
    Some(())
}

/// Stores probes in strings of any lengths.
fn store(data: &[u8]) {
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
}
