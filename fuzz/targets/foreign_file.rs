//! Any bytes as another tool's file. Whatever opens must keep what it is given, through a flush too.
#![no_main]

use maybeset::prelude::*;
use maybeset_foreign::redisbloom::Loader;
use maybeset_foreign::{ForeignFilter, Format};

/// The bytes as a RedisBloom header of one or two layers, and then as chunks: each a cursor, a length and its bytes.
fn load_chunks(data: &[u8]) {
    for (header, mut rest) in [73, 126].into_iter().filter_map(|end| data.split_at_checked(end)) {
        let Ok(mut loader) = Loader::new(header) else { continue };
        if loader.bytes() > 1 << 20 {
            continue;
        }
        while let [cursor, length, after @ ..] = rest
            && let Some((chunk, after)) = after.split_at_checked((*length).into())
        {
            let _ = loader.load((*cursor).into(), chunk);
            rest = after;
        }
        let is_complete = loader.is_complete();
        let filter = loader.finish();
        assert_eq!(filter.is_ok(), is_complete);
        if let Ok(filter) = filter {
            filter.insert("a").unwrap();
            assert!(filter.contains("a").unwrap());
        }
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    load_chunks(data);
    let file = tempfile::NamedTempFile::new().unwrap();
    for &format in Format::ALL {
        std::fs::write(&file, data).unwrap();
        let options = if format == Format::Mmh3 {
            Options::new().capacity(100).rate(0.01)
        } else {
            Options::new().keys(KeyType::Bytes)
        };
        let open = || ForeignFilter::open(&file, format, &options);
        let Ok(filter) = open() else { continue };
        let keys = [0, -1, 1_234_567, i64::MIN];
        filter.contains_many(&keys).unwrap();
        filter.estimate().unwrap();
        let is_stored = filter.insert_many(&keys).is_ok();
        if is_stored && filter.info().unwrap().bytes < 1 << 20 {
            let mut bytes = Vec::new();
            filter.write_to(&mut bytes).unwrap();
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(open().unwrap().contains_many(&keys).unwrap(), [true; 4]);
        }
        // So that there is nothing to flush to.
        std::fs::remove_file(&file).unwrap();
    }
});
