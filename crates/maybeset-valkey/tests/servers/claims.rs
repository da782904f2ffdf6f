//! Claims: one winner among all clients, and nothing left of a holder that has gone.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::time::Duration;

use maybeset::Claimed::{self, Held, New, Seen};
use maybeset::integration::{ClaimId, Claims, Holder};
use maybeset::prelude::*;
use maybeset::{Code, Key, Keys, WhenFull};
use maybeset_valkey::ValkeyFilter;

use crate::cluster::{Nodes, info, module_path, module_setting, on_every_set_up};
use crate::failures::{flaky_link, growing};
use crate::keys::*;
use crate::servers::{Server, wait_until};

on_every_set_up! {
    a_key_is_held_until_it_is_committed_or_released,
    claims_answer_as_a_map_of_holders_does,
    one_of_the_holders_that_race_wins,
    a_holder_can_keep_many_claims_until_the_end,
    a_lease_that_runs_out_leaves_nothing,
    a_claim_renews_the_lease_in_every_shard,
    an_add_of_a_held_key_does_not_win,
    entries_are_compared_as_an_insert_compares_them,
    claims_end_with_their_filter,
    a_commit_that_does_not_fit_keeps_its_claim,
    a_server_at_its_limit_refuses_only_new_claims,
    claims_end_if_one_of_their_keys_is_evicted,
}

const LONG: Duration = Duration::from_secs(3600);

fn id(holder: u128, number: u64) -> ClaimId {
    ClaimId { holder: Holder(holder), number }
}

fn claim_for(
    filter: &ValkeyFilter,
    id: ClaimId,
    lease: Duration,
    keys: &[impl Key],
) -> Vec<Claimed> {
    let mut answers = vec![Seen; keys.len()];
    Keys::with(keys, |keys| filter.claim(id, lease, keys, &mut answers)).unwrap();
    answers
}

fn claim(filter: &ValkeyFilter, id: ClaimId, keys: &[impl Key]) -> Vec<Claimed> {
    claim_for(filter, id, LONG, keys)
}

fn commit(filter: &ValkeyFilter, id: ClaimId, keys: &[impl Key]) -> bool {
    Keys::with(keys, |keys| filter.commit(id, Some(keys))).unwrap()
}

fn won(keys: &[u64], answers: &[Claimed]) -> Vec<u64> {
    keys.iter().zip(answers).filter(|(_, answer)| **answer == New).map(|(&key, _)| key).collect()
}

#[track_caller]
fn assert_all(filter: &ValkeyFilter, id: ClaimId, keys: Range<u64>, expected: Claimed) {
    assert!(claim(filter, id, &ints(keys)).iter().all(|&answer| answer == expected));
}

fn has_claims(nodes: &Nodes) -> bool {
    let is_of_claims =
        |key: &str| ["held", "claims", "leases"].iter().any(|end| key.ends_with(end));
    nodes.keys().iter().any(|(_, key)| is_of_claims(key))
}

fn a_key_is_held_until_it_is_committed_or_released(nodes: &Nodes) {
    for kind in KINDS {
        let (a, b) = (nodes.create("f", &options(kind, 100, EXACT).keyed()), nodes.at("f"));
        a.insert("stored").unwrap();
        assert_eq!(claim(&a, id(1, 0), &["stored", "x", "x", "y"]), [Seen, New, Seen, New]);
        assert_eq!(claim(&b, id(2, 0), &["stored", "x", "z"]), [Seen, Held, New]);
        assert_eq!(claim(&b, id(1, 1), &["x", "z", "w"]), [Seen, Held, New]);
        assert_eq!(a.contains_many(&["x", "y", "z", "w"]).unwrap(), [false; 4]);
        assert!(commit(&b, id(1, 0), &["x", "y"]));
        assert_eq!(a.contains_many(&["x", "y", "z", "w"]).unwrap(), [true, true, false, false]);
        assert_eq!(a.renew(&[1, 2, 3].map(Holder), LONG).unwrap(), [true, true, false]);
        a.release(Holder(2)).unwrap();
        assert_eq!(claim(&b, id(3, 0), &["x", "z", "w"]), [Seen, New, Held]);
        assert!(!commit(&b, id(2, 0), &["z"]) && b.contains("z").unwrap());
        assert_eq!(a.commit(id(1, 1), None).unwrap_err().cause.code(), Code::Unsupported);
        [1, 3, 4].iter().for_each(|&holder| b.release(Holder(holder)).unwrap());
        assert!(!has_claims(nodes), "{kind}");
    }
}

fn claims_answer_as_a_map_of_holders_does(nodes: &Nodes) {
    // A holder that is alone has its own way through the module.
    for holders in [1, 2, 5] {
        compare_with_a_map(&[nodes.create("f", &growing().shards(2))], holders);
    }
}

/// Batches of all sizes fill tables, free them and use their room again. Each goes through any of the handles.
fn compare_with_a_map(handles: &[ValkeyFilter], holders: u64) {
    let (mut stored, mut held) = (HashSet::new(), HashMap::new());
    let mut open: [VecDeque<(u64, Vec<u64>)>; 5] = Default::default();
    let mut below = dice();
    for number in 0..240 * holders {
        let (filter, holder) =
            (&handles[below(handles.len() as u64) as usize], below(holders) as usize);
        match below(10) {
            0 => {
                filter.release(Holder(holder as u128)).unwrap();
                held.retain(|_, by| *by != holder);
                open[holder].clear();
            }
            1..=3 => {
                let Some((number, keys)) = open[holder].pop_front() else { continue };
                assert!(commit(filter, id(holder as u128, number), &keys));
                held.retain(|key, _| !keys.contains(key));
                stored.extend(keys);
            }
            _ => {
                let size = 1 << below(7);
                let keys: Vec<u64> = (0..size).map(|_| number * 8 + below(1000)).collect();
                let expected = keys.iter().map(|&key| match held.get(&key) {
                    _ if stored.contains(&key) => Seen,
                    Some(&by) if by == holder => Seen,
                    Some(_) => Held,
                    None => held.insert(key, holder).map_or(New, |_| Seen),
                });
                let expected: Vec<_> = expected.collect();
                assert_eq!(claim(filter, id(holder as u128, number), &keys), expected, "{number}");
                open[holder].push_back((number, won(&keys, &expected)));
            }
        }
    }
    assert_eq!(handles[0].estimate().unwrap().keys, stored.len() as f64);
}

fn one_of_the_holders_that_race_wins(nodes: &Nodes) {
    race(nodes, |_| nodes.at("f"), |_| true);
}

/// Clients with batches of four sizes race for the same keys, which those that do not claim insert.
fn race(
    nodes: &Nodes,
    handle: impl Fn(usize) -> ValkeyFilter + Sync,
    claims: impl Fn(usize) -> bool + Sync,
) {
    for kind in KINDS {
        let capacity = if kind.grows() { 8 } else { 1500 };
        let filter = nodes.create("f", &options(kind, capacity, EXACT).shards(4));
        let client = |size: usize| {
            let (filter, mut all) = (handle(size), Vec::new());
            for (number, keys) in (0..).zip(ints(0..1500).chunks(size)) {
                if !claims(size) {
                    let new = filter.insert_many_if_absent(keys).unwrap();
                    all.extend(keys.iter().zip(new).filter_map(|(&key, new)| new.then_some(key)));
                    continue;
                }
                let new = won(keys, &claim(&filter, id(size as u128, number), keys));
                assert!(commit(&filter, id(size as u128, number), &new));
                all.extend(new);
            }
            all
        };
        let mut winners = std::thread::scope(|scope| {
            let clients = [47, 50, 53, 59].map(|size| scope.spawn(move || client(size)));
            clients.map(|client| client.join().unwrap()).concat()
        });
        winners.sort_unstable();
        assert!(winners == ints(0..1500), "{kind}");
        assert_holds(&filter, 0..1500);
        assert!(!has_claims(nodes));
    }
}

fn a_holder_can_keep_many_claims_until_the_end(nodes: &Nodes) {
    let filter = nodes.create("f", &growing().shards(1));
    // The last takes several commands.
    let ranges: Vec<_> =
        (0..40).map(|n| n * 50..n * 50 + 50).chain(std::iter::once(2000..7000)).collect();
    for (number, keys) in (0..).zip(&ranges) {
        assert_all(&filter, id(1, number), keys.clone(), New);
    }
    assert_all(&filter, id(2, 0), 0..7000, Held);
    for (number, keys) in (0..).zip(ranges) {
        assert!(commit(&filter, id(1, number), &ints(keys)));
    }
    assert_all(&filter, id(2, 1), 0..7000, Seen);
    assert!(!has_claims(nodes));
}

fn a_lease_that_runs_out_leaves_nothing(nodes: &Nodes) {
    let (filter, short) = (nodes.create("f", &growing().shards(2)), Duration::from_millis(30));
    claim_for(&filter, id(1, 0), short, &ints(0..50));
    // With no client at work.
    wait_until("the claims have gone", || !has_claims(nodes));

    // The keys of the claims now outlast the short leases.
    assert_all(&filter, id(2, 0), 0..50, New);
    assert_all(&filter, id(3, 0), 50..100, New);
    assert_eq!(filter.renew(&[Holder(3)], short).unwrap(), [true]);
    std::thread::sleep(2 * short);
    assert_eq!(filter.renew(&[Holder(2), Holder(3)], LONG).unwrap(), [true, false]);
    assert_all(&filter, id(3, 1), 100..150, New);
    assert_all(&filter, id(4, 0), 50..100, New);
    assert!(!commit(&filter, id(3, 0), &ints(50..100)));
    assert!(commit(&filter, id(3, 1), &ints(100..150)));
    assert_holds(&filter, 50..150);
}

fn a_claim_renews_the_lease_in_every_shard(nodes: &Nodes) {
    let filter = nodes.create("f", &growing());
    assert_all(&filter, id(1, 0), 0..200, New);
    claim_for(&filter, id(1, 1), Duration::from_millis(1), &[200]);
    wait_until("the claims have gone", || !has_claims(nodes));
}

fn an_add_of_a_held_key_does_not_win(nodes: &Nodes) {
    // The adds fill layers on their way.
    let filter = nodes.create("f", &options(Kind::Scalable, 10, EXACT).shards(2));
    let even: Vec<u64> = (0..400).step_by(2).collect();
    assert_eq!(claim(&filter, id(1, 0), &even), [New; 200]);
    let are_odd = [false, true].repeat(100);
    assert_eq!(nodes.at("f").insert_many_if_absent(&ints(0..200)).unwrap(), are_odd);
    assert_eq!(filter.contains_many(&ints(0..200)).unwrap(), are_odd);
    assert!(!filter.insert_if_absent(0).unwrap());
    assert_eq!(nodes.at("f").insert_many(&ints(200..400)).unwrap(), are_odd);
    assert_holds(&filter, 200..400);
    assert!(commit(&filter, id(1, 0), &even));
}

fn entries_are_compared_as_an_insert_compares_them(nodes: &Nodes) {
    let filter = nodes.create("f", &Options::new().match_rule(MatchRule::Domain).capacity(100));
    let entries = ["Example.COM", "example.com", "a.example.com"];
    assert_eq!(claim(&filter, id(1, 0), &entries), [New, Seen, New]);
    assert!(commit(&filter, id(1, 0), &[entries[0], entries[2]]));
    assert!(nodes.at("f").contains("www.example.com").unwrap());
}

fn claims_end_with_their_filter(nodes: &Nodes) {
    let filter = nodes.create("f", &growing());
    let empty = filter.download().unwrap();
    for end in [&(|| filter.clear()) as &dyn Fn() -> _, &|| filter.upload(&empty, true)] {
        assert_all(&filter, id(1, 0), 0..50, New);
        end().unwrap();
        assert!(!has_claims(nodes) && !commit(&filter, id(1, 0), &ints(0..50)));
        assert_holds(&filter, 0..50);
        filter.clear().unwrap();
    }
    assert_all(&filter, id(1, 0), 0..50, New);
    filter.delete().unwrap();
    assert!(nodes.keys().is_empty());
}

fn a_commit_that_does_not_fit_keeps_its_claim(nodes: &Nodes) {
    let options = options(Kind::Bloom, 100, EXACT).shards(1).when_full(WhenFull::Refuse);
    let (filter, keys) = (nodes.create("f", &options), ints(0..400));
    assert_all(&filter, id(1, 0), 0..400, New);
    let stopped = Keys::with(&keys, |keys| filter.commit(id(1, 0), Some(keys))).unwrap_err();
    assert_eq!(stopped.cause.code(), Code::Full);
    assert_holds(&filter, 0..stopped.done as u64);
    assert_eq!(claim(&filter, id(2, 0), &[0, 399]), [Seen, Held]);
}

fn a_server_at_its_limit_refuses_only_new_claims(nodes: &Nodes) {
    let limit = |bytes: u64| {
        nodes
            .primaries()
            .iter()
            .for_each(|node| node.call::<()>(&format!("CONFIG SET maxmemory {bytes}")))
    };
    let filter = nodes.create("f", &options(Kind::Bloom, 1000, EXACT));
    assert_all(&filter, id(1, 0), 0..100, New);
    limit(1);
    let refused = Keys::with(&[100], |keys| filter.claim(id(2, 0), LONG, keys, &mut [Seen]));
    assert_fails(refused, "maxmemory");
    assert_eq!(count(&filter.insert_many(&ints(50..200)).unwrap()), 100);
    assert!(commit(&filter, id(1, 0), &ints(0..100)));
    assert_holds(&filter, 0..200);
    limit(0);
}

fn claims_end_if_one_of_their_keys_is_evicted(nodes: &Nodes) {
    for end in ["held", "claims", "leases"] {
        let filter = nodes.create("f", &growing().shards(1));
        assert_all(&filter, id(1, 0), 0..50, New);
        let (node, key) = nodes.keys().into_iter().find(|(_, key)| key.ends_with(end)).unwrap();
        node.call::<()>(&format!("DEL {key}"));
        assert!(!commit(&filter, id(1, 0), &ints(0..50)) && !has_claims(nodes), "{end}");
        assert_holds(&filter, 0..50);
    }
}

#[test]
fn clients_of_the_module_and_of_the_scripts_have_one_winner() {
    let nodes = Nodes::single(true);
    let handle = |size| if size < 51 { nodes.at("f") } else { nodes.scripted("f") };
    race(&nodes, handle, |_| false);
    race(&nodes, handle, |size| size == 47 || size == 53);
    assert!(
        ["maybeset.add", "maybeset.claim", "evalsha"].iter().all(|name| nodes.0[0].has_run(name))
    );
}

#[test]
fn the_module_and_the_scripts_keep_the_same_claims_and_so_do_replicas_and_files() {
    let settings =
        |module| format!("--enable-debug-command yes --appendonly yes {}", module_setting(module));
    let mut nodes = Nodes(vec![Server::start(&settings(true))]);
    let replicas = [false, true].map(|module| nodes.0[0].replica(&settings(module)));
    compare_with_a_map(&[nodes.create("f", &growing().shards(2)), nodes.scripted("f")], 5);
    assert!(has_claims(&nodes));
    let digest = |server: &Server| server.call::<String>("DEBUG DIGEST");
    let expected = digest(&nodes.0[0]);
    for replica in &replicas {
        wait_until("the replica is the same", || digest(replica) == expected);
    }
    assert!(replicas[1].has_run("maybeset.hold") && !replicas[1].has_run("getrange"));
    drop(replicas);
    for module in [false, true] {
        nodes.0[0].restart(&settings(module));
        assert_eq!(digest(&nodes.0[0]), expected);
    }
}

#[test]
fn thousands_of_holders_claim_a_key_each() {
    for module in [false, true] {
        let nodes = Nodes::single(module);
        let filter = nodes.create("f", &growing());
        for key in 0..2000u32 {
            assert_eq!(claim(&filter, id(key.into(), 0), &[key]), [New]);
        }
        let holders: Vec<_> = (0..2100).map(Holder).collect();
        assert_eq!(count(&filter.renew(&holders, LONG).unwrap()), 2000);
        assert_all(&filter, id(9999, 0), 0..2000, Held);
        for key in 0..2000u32 {
            assert!(commit(&filter, id(key.into(), 0), &[key]));
        }
        assert!(!has_claims(&nodes));
    }
}

#[test]
fn a_claim_or_a_commit_whose_reply_is_lost_gets_its_first_answers() {
    for module in [false, true] {
        let nodes = Nodes::single(module);
        nodes.create("f", &options(Kind::Scalable, 20, EXACT).shards(2));
        let link = flaky_link(&nodes.0[0]);
        let filter = ValkeyFilter::at(&format!("redis://127.0.0.1:{link}/f")).unwrap();
        for number in 0..100 {
            let keys = [2 * number, 2 * number + 1];
            assert_eq!(claim(&filter, id(1, number), &keys), [New; 2]);
            assert!(commit(&filter, id(1, number), &keys));
        }
        assert!(info(&nodes.0[0], "total_connections_received").parse::<u32>().unwrap() > 20);
    }
}

#[test]
fn claims_that_the_module_made_hold_without_it_and_on_replicas() {
    let nodes = Nodes::single(true);
    let primary = &nodes.0[0];
    let replicas = [false, true].map(|module| primary.replica(&module_setting(module)));
    let filter = nodes.create("f", &growing().shards(1));
    for number in 0..30 {
        assert_all(&filter, id(1, number), number * 10..number * 10 + 10, New);
    }
    assert!(!primary.has_run("evalsha"));
    primary.call::<()>("MODULE UNLOAD maybeset");
    assert_all(&filter, id(2, 0), 0..300, Held);
    assert_all(&filter, id(1, 30), 300..600, New);
    primary.call::<()>(&format!("MODULE LOAD {}", module_path()));
    assert_all(&filter, id(2, 1), 0..600, Held);
    for replica in &replicas {
        replica.call::<()>("REPLICAOF NO ONE");
        assert_all(&ValkeyFilter::at(&replica.locator("f")).unwrap(), id(2, 2), 0..600, Held);
    }
}
