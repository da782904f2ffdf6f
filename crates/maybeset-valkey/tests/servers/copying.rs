//! Copies to and from servers, and the room that they need.

use maybeset::Error;
use maybeset::prelude::*;

use crate::cluster::{Nodes, info, on_every_set_up};
use crate::keys::*;

on_every_set_up! {
    a_bloom_filter_comes_back_the_same_from_bounded_strings,
    a_filter_that_grows_goes_on_from_its_copy,
    readers_see_one_whole_version_while_it_is_replaced,
    a_filter_that_does_not_fit_is_refused_and_evicts_nothing,
}

fn filled(options: &Options, keys: std::ops::Range<u64>) -> Filter {
    let filter = Filter::from_options(options).unwrap();
    filter.insert_many(&ints(keys)).unwrap();
    filter
}

fn a_bloom_filter_comes_back_the_same_from_bounded_strings(nodes: &Nodes) {
    let folder = tempfile::tempdir().unwrap();
    // The last has one shard of three strings, so that a key's probes fall in several.
    for options in [
        options(Kind::Bloom, 1, 0.5),
        options(Kind::Bloom, 2_000_000, 0.01),
        options(Kind::Bloom, 5_000_000, 1e-6).shards(1),
    ] {
        let (original, filter) = (filled(&options, 0..30_000), nodes.at("f"));
        filter.upload(&original, true).unwrap();
        let strings = nodes.strings();
        assert!(strings.iter().all(|&length| length <= 8 << 20));
        assert_eq!(strings.iter().sum::<u64>(), original.info().unwrap().bytes);
        let more = ints(29_000..32_000);
        assert!(filter.contains_many(&more).unwrap() == original.contains_many(&more).unwrap());
        assert!(filter.insert_many(&more).unwrap() == original.insert_many(&more).unwrap());
        let path = folder.path().join("copy");
        filter.save(&path).unwrap();
        assert!(std::fs::read(&path).unwrap() == bytes_of(&original));
        assert!(matches!(filter.save_new(&path), Err(Error::Exists { .. })));
        assert!(matches!(filter.upload(&original, false), Err(Error::Exists { .. })));
    }
    let refused = filled(&options(Kind::Classic, 10, 0.01), 0..1);
    assert_fails(nodes.at("f").upload(&refused, true), "use bloom, scalable or window");
    assert_holds(&nodes.at("f"), 31_000..32_000);
}

fn a_filter_that_grows_goes_on_from_its_copy(nodes: &Nodes) {
    for kind in [Kind::Scalable, Kind::Window] {
        let (filter, mut end) = (nodes.at("f"), 500);
        let mut local = filled(&options(kind, 100, EXACT).shards(8).keyed(), 0..end);
        for _ in 0..2 {
            filter.upload(&local, true).unwrap();
            assert_eq!(count(&filter.insert_many(&ints(0..end + 500)).unwrap()), 500);
            assert_eq!(filter.info().unwrap().shards, Some(8));
            local = filter.download().unwrap();
            assert_eq!(count(&local.insert_many(&ints(0..end + 1000)).unwrap()), 500);
            assert!(local.estimate().unwrap().rate <= EXACT);
            end += 1000;
        }
    }
}

fn readers_see_one_whole_version_while_it_is_replaced(nodes: &Nodes) {
    // They share the keys 100 to 200, and differ in kind, size and hash.
    let versions = [
        filled(&options(Kind::Bloom, 200, EXACT).shards(8), 0..200),
        filled(&options(Kind::Scalable, 50, EXACT).keyed().shards(4), 100..300),
    ];
    let filter = nodes.at("f");
    filter.upload(&versions[0], false).unwrap();
    let keys = nodes.keys().len();
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut seen = [0; 2];
            while seen.iter().any(|&count| count < 20) {
                let found = filter.contains_many(&ints(0..300)).unwrap();
                let parts = [0, 1, 2].map(|part| count(&found[part * 100..][..100]));
                assert!(parts == [100, 100, 0] || parts == [0, 100, 100], "{parts:?}");
                seen[parts[2] / 100] += 1;
            }
        });
        while !reader.is_finished() {
            versions.iter().rev().for_each(|version| filter.upload(version, true).unwrap());
        }
    });
    assert_eq!(nodes.keys().len(), keys);
}

fn a_filter_that_does_not_fit_is_refused_and_evicts_nothing(nodes: &Nodes) {
    let set = |settings: &str| {
        nodes.primaries().iter().for_each(|node| node.call::<()>(&format!("CONFIG SET {settings}")))
    };
    let filter = nodes.at("f?allow=eviction");
    assert_fails(filter.create(&options(Kind::Bloom, 10u64.pow(13), 1e-3)), "its machine's memory");
    set("maxmemory 20mb maxmemory-policy allkeys-lru");
    for kind in KINDS {
        assert_fails(filter.create(&options(kind, 160_000_000_000, 0.01)), "its maxmemory");
    }
    assert_fails(
        filter.upload(&filled(&options(Kind::Bloom, 60_000_000, 0.01), 0..1), true),
        "its maxmemory",
    );
    assert!(nodes.keys().is_empty());

    // Its next layer would take 24 MiB.
    let local = Filter::from_options(
        &options(Kind::Scalable, 6_000_000, 0.01).keys(KeyType::Int).shards(1),
    )
    .unwrap();
    let mut end = 0;
    while local.quick_estimate().unwrap().keys < 5_980_000.0 {
        local.insert_many(&ints(end..end + 10_000)).unwrap();
        end += 10_000;
    }
    set("maxmemory 30mb");
    filter.upload(&local, true).unwrap();
    let Err(Error::Partial { answers, cause }) = filter.insert_many(&ints(end..end + 30_000))
    else {
        panic!()
    };
    assert!(cause.to_string().contains("its maxmemory"), "{cause}");
    assert_holds(&filter, end - 1000..end + answers.len() as u64);
    assert!(nodes.primaries().iter().all(|node| info(node, "evicted_keys") == "0"));
    set("maxmemory 0 maxmemory-policy noeviction");
    let again = filter.insert_many(&ints(end..end + 30_000)).unwrap();
    // No key was stored without its answer, though about one in a thousand is a false positive.
    assert!((29_900..=30_000).contains(&(count(&answers) + count(&again))));
}

#[test]
fn a_billion_keys_get_shards_of_bounded_size_even_on_one_server() {
    // Nothing is stored, so the server may claim memory that its machine lacks.
    let nodes = Nodes::single(false);
    nodes.0[0].call::<()>("CONFIG SET maxmemory 2gb");
    let options = nodes.at("f").prepare(&options(Kind::Bloom, 1_000_000_000, 0.01)).unwrap();
    let info = Filter::from_options(&options).unwrap().info().unwrap();
    assert!(info.bytes / u64::from(info.shards.unwrap()) <= 64 << 20, "{info:?}");
}
