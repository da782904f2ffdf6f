//! Any bytes as a summary and as a delta, and as changes to a real delta. A delta that is refused must change
//! nothing, and one that is taken must leave a filter that verifies.
#![no_main]

use maybeset::integration::copying::{Summary, Update, capture, summarize};
use maybeset::prelude::*;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let (origin, path) = (folder.path().join("origin.mbs"), folder.path().join("copy.mbs"));
    let origin =
        FilterFile::open_or_create(origin, &Options::new().capacity(20_000).seed(1)).unwrap();
    origin.insert("old").unwrap();
    origin.save(&path).unwrap();
    origin.insert("new").unwrap();
    let copy = FilterFile::open(&path).unwrap();
    let delta_from = |held: &Summary| {
        let mut delta = Vec::new();
        let capture = capture(&origin, held, tempfile::tempfile().unwrap(), || ()).unwrap();
        capture.write_delta(&mut delta).unwrap();
        delta
    };
    if let Ok(held) = Summary::from_bytes(data) {
        assert_eq!(Summary::from_bytes(&held.to_bytes()).unwrap(), held);
        delta_from(&held);
    }
    let mut changed = delta_from(&summarize(&copy).unwrap());
    for &[low, high, bits] in data.as_chunks().0 {
        let at = usize::from(u16::from_le_bytes([low, high])) % changed.len();
        changed[at] ^= bits;
    }
    for mut delta in [&changed[..], data] {
        let before = std::fs::read(&path).unwrap();
        let admit = |bytes| match bytes < 1 << 24 {
            true => Ok(()),
            false => Err(maybeset::Error::invalid("size", bytes, "less")),
        };
        match Update::receive(&mut delta, &path, admit)
            .and_then(|(update, ())| update.apply(Some(&copy), 7, || ()))
        {
            Ok(_) => _ = FilterFile::open(&path).unwrap().verify(|_| {}).unwrap(),
            Err(_) => assert_eq!(std::fs::read(&path).unwrap(), before),
        }
    }
});
