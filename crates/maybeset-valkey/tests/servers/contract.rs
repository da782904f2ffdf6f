//! What a filter on servers promises, as one in memory does.

use std::time::{Duration, Instant};

use maybeset::prelude::*;
use maybeset::{Error, KeyRef, WhenFull};

use crate::cluster::{Nodes, on_every_set_up};
use crate::keys::*;
use crate::servers::wait_until;

on_every_set_up! {
    it_answers_as_a_filter_in_memory_does,
    every_key_is_kept_and_counted_once,
    no_byte_splits_a_key,
    a_repeat_is_not_new_and_takes_no_room,
    small_shards_keep_the_rate,
    an_overfull_filter_says_so,
    entries_cover_keys_as_they_do_in_memory,
    a_batch_with_an_invalid_key_is_refused_whole,
    one_of_the_clients_that_race_wins,
    one_client_wins_while_a_window_rotates,
    a_window_forgets_and_frees_its_memory,
    any_missing_key_is_an_error,
    creating_never_wipes_and_refuses_other_options,
    clear_and_delete_leave_nothing_and_spare_other_filters,
}

/// At this rate the order of the keys decides many answers. With one shard, layers fill alike.
fn it_answers_as_a_filter_in_memory_does(nodes: &Nodes) {
    for kind in KINDS {
        for (rate, keyed) in [(0.2, false), (1e-4, true)] {
            let mut options =
                options_for(kind, 3000, rate).shards(if kind.grows() { 1 } else { 16 });
            options.when_full = (!kind.grows()).then_some(WhenFull::Overfill);
            let filter = nodes.create("f", &if keyed { options.keyed() } else { options });
            let twin = filter.empty_like().unwrap();
            let keys: Vec<u64> = (0..6000).map(|i| i * i % 6007).collect();
            let mut rest = &keys[..];
            for size in [0, 1, 2, 65, 1500, 4097] {
                let batch = rest.split_off(..size).unwrap();
                assert!(filter.contains_many(batch).unwrap() == twin.contains_many(batch).unwrap());
                assert!(
                    filter.insert_many(batch).unwrap() == twin.insert_many(batch).unwrap(),
                    "{kind} at {rate}"
                );
            }
            let (info, expected) = (filter.info().unwrap(), twin.info().unwrap());
            assert_eq!((info.bytes, info.layers), (expected.bytes, expected.layers));
            assert_eq!(filter.quick_estimate().unwrap(), twin.quick_estimate().unwrap());
            // A window's file also has the time.
            assert!(
                kind == Kind::Window || bytes_of(&filter) == bytes_of(&twin),
                "{kind} at {rate}"
            );
        }
    }
}

fn every_key_is_kept_and_counted_once(nodes: &Nodes) {
    for kind in KINDS {
        let filter = nodes.create("f", &options_for(kind, 3000, EXACT).keyed());
        let empty = filter.info().unwrap().version;
        assert_eq!(hits(&filter, 0..100), 0);
        assert!(filter.insert("0").unwrap() && filter.insert_if_absent(1).unwrap());
        assert_eq!(count(&filter.insert_many(&ints(0..2000)).unwrap()), 1998);
        assert_eq!(count(&filter.insert_many_if_absent(&ints(1500..3000)).unwrap()), 1000);
        let other = nodes.at("f");
        assert_holds(&other, 0..3000);
        assert_eq!(hits(&other, 3000..4000), 0);
        assert!(other.contains(other.hasher().unwrap().hash(7).unwrap()).unwrap());
        let info = other.info().unwrap();
        assert!(info.layers > 1 || !kind.grows());
        assert_eq!(other.estimate().unwrap().keys, 3000.0);
        assert!(info.version != empty && info.version == filter.info().unwrap().version);
        // A copy goes on as the filter would.
        let copy = other.download().unwrap();
        assert_eq!(count(&copy.insert_many(&ints(0..4000)).unwrap()), 1000);
    }
}

fn no_byte_splits_a_key(nodes: &Nodes) {
    let filter = nodes.create("f", &options(Kind::Bloom, 100, EXACT).shards(2));
    let keys = ["a\nb", "c d", "\0", "a+b/c==", "e\r\nf"];
    assert_eq!(filter.insert_many(&keys).unwrap(), [true; 5]);
    assert_eq!(filter.contains_many(&keys).unwrap(), [true; 5]);
    assert_eq!(filter.contains_many(&["a", "b", "c", "e", ""]).unwrap(), [false; 5]);
}

fn a_repeat_is_not_new_and_takes_no_room(nodes: &Nodes) {
    let filter = nodes.create("f", &options(Kind::Scalable, 100, EXACT).shards(1));
    let answers = filter.insert_many(&ints(0..100).repeat(30)).unwrap();
    assert_eq!((count(&answers[..100]), count(&answers)), (100, 100));
    assert_eq!(filter.info().unwrap().layers, 1);
    assert!(filter.insert(100).unwrap());
    assert_eq!(filter.info().unwrap().layers, 2);
}

fn small_shards_keep_the_rate(nodes: &Nodes) {
    for (kind, capacity, keys) in [
        (Kind::Bloom, 100, 100),
        (Kind::Bloom, 20_000, 20_000),
        (Kind::Bloom, 2000, 20_000),
        (Kind::Scalable, 10, 10_000),
        (Kind::Window, 10, 3000),
    ] {
        let filter = nodes.create("f", &options(kind, capacity, 0.01).shards(32));
        filter.insert_many(&ints(0..keys)).unwrap();
        let copy = filter.download().unwrap();
        assert_holds(&copy, 0..keys);
        assert_eq!(hits(&filter, 100_000..102_000), hits(&copy, 100_000..102_000));
        assert!(copy.estimate().unwrap().rate <= 0.01, "{kind} of {capacity}");
        assert!(hits(&copy, 100_000..400_000) <= 3000, "{kind} of {capacity}");
    }
}

fn an_overfull_filter_says_so(nodes: &Nodes) {
    let filter = nodes
        .create("f", &options(Kind::Bloom, 5000, 0.01).shards(2).when_full(WhenFull::Overfill));
    filter.insert_many(&ints(0..5000)).unwrap();
    assert!(!filter.info().unwrap().overfull);
    filter.insert_many(&ints(5000..12_000)).unwrap();
    let (reported, true_rate) =
        (filter.estimate().unwrap().rate, filter.download().unwrap().estimate().unwrap().rate);
    assert!(filter.info().unwrap().overfull && true_rate > 0.05);
    assert!((reported / true_rate - 1.0).abs() < 0.2, "{reported} for {true_rate}");
}

fn entries_cover_keys_as_they_do_in_memory(nodes: &Nodes) {
    let (writer, reader) = (
        nodes.create("f", &Options::new().match_rule(MatchRule::Domain).capacity(100)),
        nodes.at("f"),
    );
    let hosts =
        ["https://a.b.example.com/x", "www.example.org", "x.ads.example.net", "example.net"];
    writer.insert("Example.COM").unwrap();
    assert_eq!(reader.contains_many(&hosts).unwrap(), [true, false, false, false]);
    // An entry of a length that the reader has not met.
    writer.insert("ads.example.net").unwrap();
    assert_eq!(reader.contains_many(&hosts).unwrap(), [true, false, true, false]);
    let copy = nodes.at("copy");
    copy.upload(&reader, false).unwrap();
    assert_eq!(copy.contains_many(&hosts).unwrap(), [true, false, true, false]);
}

fn a_batch_with_an_invalid_key_is_refused_whole(nodes: &Nodes) {
    let filter = nodes.create("f", &options(Kind::Bloom, 10_000, 0.01).keys(KeyType::Int));
    for size in [10, 5000] {
        let batch: Vec<_> = (0..size).map(KeyRef::Unsigned).chain([KeyRef::Bytes(b"x")]).collect();
        for result in [filter.insert_many(&batch), filter.contains_many(&batch)] {
            assert!(
                matches!(result, Err(Error::NotAnInteger { index, .. }) if index as u64 == size)
            );
        }
    }
    assert_eq!(filter.estimate().unwrap().keys, 0.0);
}

/// Counts each key's winners, among clients that take the keys in batches of different sizes.
fn race(nodes: &Nodes, keys: &[u64], pause: Duration) -> Vec<usize> {
    let client = |size: usize| {
        let filter = nodes.at("f");
        let add = |batch| {
            std::thread::sleep(pause);
            filter.insert_many_if_absent(batch).unwrap()
        };
        keys.chunks(size).flat_map(add).collect::<Vec<bool>>()
    };
    let answers = std::thread::scope(|scope| {
        [47, 50, 53, 59]
            .map(|size| scope.spawn(move || client(size)))
            .map(|client| client.join().unwrap())
    });
    (0..keys.len()).map(|key| answers.iter().filter(|answers| answers[key]).count()).collect()
}

fn one_of_the_clients_that_race_wins(nodes: &Nodes) {
    for kind in KINDS {
        let capacity = if kind.grows() { 8 } else { 1500 };
        let filter = nodes.create("f", &options(kind, capacity, EXACT).shards(4));
        assert_eq!(race(nodes, &ints(0..1500), Duration::ZERO), [1; 1500], "{kind}");
        assert!(!kind.grows() || filter.info().unwrap().layers > 4);
    }
}

fn one_client_wins_while_a_window_rotates(nodes: &Nodes) {
    // Each race is over well within a window, and the races together span generations.
    let window = Duration::from_secs(4);
    nodes.create("f", &options(Kind::Window, 400, EXACT).window(window).shards(4));
    let (started, mut first, mut judged) = (Instant::now(), 0, 0);
    while started.elapsed() < window * 3 / 8 || judged == 0 {
        let began = Instant::now();
        let winners = race(nodes, &ints(first..first + 300), Duration::from_millis(5));
        assert!(!winners.contains(&0));
        if began.elapsed() < window {
            assert_eq!(winners, [1; 300]);
            judged += 1;
        }
        first += 300;
    }
}

fn a_window_forgets_and_frees_its_memory(nodes: &Nodes) {
    let window = Duration::from_secs(1);
    let filter = nodes.create("f", &options(Kind::Window, 1000, EXACT).window(window).shards(2));
    let before = Instant::now();
    filter.insert_many(&["kept", "renewed", "repeated"]).unwrap();
    let after = Instant::now();
    let (mut renewed, mut repeated) = (after, false);
    loop {
        let asked = Instant::now();
        let found = filter.contains_many(&["kept", "renewed"]).unwrap();
        assert!(found[0] || before.elapsed() > window, "forgotten too soon");
        assert!(found[1] || renewed.elapsed() > window, "not renewed");
        if asked > after + window * 5 / 4 {
            assert!(!found[0], "remembered too long");
            break;
        }
        repeated |= filter.insert_if_absent("repeated").unwrap();
        renewed = Instant::now();
        filter.insert("renewed").unwrap();
        std::thread::sleep(window / 20);
    }
    assert!(repeated || filter.insert_if_absent("repeated").unwrap(), "a repeat renewed its key");
    // With no client at work.
    wait_until("the strings have expired", || nodes.strings().is_empty());
    assert_eq!(filter.info().unwrap().bytes, 0);
    assert!(filter.insert("kept").unwrap());
}

fn any_missing_key_is_an_error(nodes: &Nodes) {
    for kind in KINDS {
        let filter = nodes.create("f", &options(kind, 100, 1e-3).shards(2));
        filter.insert_many(&ints(0..150)).unwrap();
        for (node, key) in nodes.keys() {
            let dump: Vec<u8> = node.call(&format!("DUMP {key}"));
            node.call::<()>(&format!("DEL {key}"));
            let phrase = if key == "maybeset:f" { "no such filter" } else { &key };
            let fresh = nodes.at("f");
            assert_fails(fresh.contains_many(&ints(0..150)), phrase);
            assert_fails(fresh.info(), phrase);
            assert_fails(fresh.download(), phrase);
            for filter in [&filter, &fresh] {
                assert_fails(filter.insert_many(&ints(0..150)), phrase);
            }
            // Only a bloom filter can answer without its state, from what it knew.
            assert!(filter.contains_many(&ints(0..150)).map_or(true, |found| count(&found) == 150));
            assert!(!node.call::<bool>(&format!("EXISTS {key}")), "{key} was made again");
            redis::cmd("RESTORE").arg((&key, 0, dump)).exec(&mut node.connect().unwrap()).unwrap();
        }
        assert_holds(&filter, 0..150);
    }
}

fn creating_never_wipes_and_refuses_other_options(nodes: &Nodes) {
    let options = Options::new().capacity(1000).keyed();
    let winners = std::thread::scope(|scope| {
        let client = || {
            let filter = nodes.at("f");
            filter.create(&options).unwrap();
            filter.insert("a").unwrap()
        };
        [(); 4].map(|()| scope.spawn(client)).map(|client| client.join().unwrap())
    });
    let filter = nodes.at("f");
    let info = filter.info().unwrap();
    assert_eq!((count(&winners), info.kind, info.rate), (1, Kind::Scalable, 1e-9));
    assert_eq!(nodes.keys().len(), 1 + 2 * info.shards.unwrap() as usize);
    assert_fails(filter.create(&Options::new().rate(0.5)), "it is 1e-9, not 0.5");
    assert_fails(filter.create(&Options::new().shards(100)), "not 128");
    let other = nodes.at("other");
    assert_fails(
        other.create(&options.clone().kind(Kind::Cuckoo)),
        "use bloom, scalable or window",
    );
    assert_fails(
        other.create(&options.window(Duration::from_secs(1)).caller_time()),
        "server's clock",
    );
    assert_fails(other.insert_many::<u64>(&[]), "no such filter");
    assert!(filter.contains("a").unwrap());
}

fn clear_and_delete_leave_nothing_and_spare_other_filters(nodes: &Nodes) {
    let neighbour = nodes.create("f.x", &options(Kind::Bloom, 10, 0.01));
    neighbour.insert(1).unwrap();
    let before = nodes.keys().len();
    for kind in KINDS {
        let filter = nodes.create("f", &options_for(kind, 700, EXACT).keyed().shards(4));
        let (empty, hasher, other) = (nodes.keys().len(), filter.hasher().unwrap(), nodes.at("f"));
        other.insert_many(&ints(0..700)).unwrap();
        filter.clear().unwrap();
        assert_eq!((nodes.keys().len(), hits(&other, 0..700)), (empty, 0));
        assert!(other.hasher().unwrap() == hasher);
        assert_eq!(count(&other.insert_many(&ints(0..700)).unwrap()), 700);
        filter.delete().unwrap();
        assert_eq!(nodes.keys().len(), before);
        assert_fails(other.contains(1), "no such filter");
    }
    // Without a shard's state or the metadata, nothing lists the other keys.
    for colons in [4, 1] {
        let filter = nodes.create("f", &options(Kind::Scalable, 100, 0.01));
        let is_lost = |key: &String| !key.contains("f.x") && key.matches(':').count() == colons;
        let (node, key) = nodes.keys().into_iter().find(|(_, key)| is_lost(key)).unwrap();
        node.call::<()>(&format!("DEL {key}"));
        filter.delete().unwrap();
        assert_eq!(nodes.keys().len(), before);
    }
    assert!(neighbour.contains(1).unwrap());
}
