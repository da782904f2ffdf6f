//! What guards share, and rebuilds that keep the adds made meanwhile.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::time::Duration;

use maybeset::integration::{Backend, ClaimId, Claims, Guarding, Holder, NextSecret, Trust};
use maybeset::prelude::*;
use maybeset::{Claimed, Code, Error, Guard, Handle, Key, Keys, WhenFull};
use maybeset_valkey::ValkeyFilter;

use crate::cluster::{Nodes, on_every_set_up};
use crate::failures::growing;
use crate::keys::*;
use crate::servers::wait_until;

on_every_set_up! {
    trust_only_rises_until_the_filter_is_replaced,
    open_writes_are_listed_until_they_end_or_lapse,
    a_rebuild_keeps_every_kind_of_add,
    a_rebuild_ends_when_it_could_miss_an_add,
    other_processes_add_throughout_rebuilds,
}

const LONG: Duration = Duration::from_secs(3600);
const SHORT: Duration = Duration::from_millis(20);

/// Starts a rebuild, and gives the filter for it, which has these keys.
fn start(filter: &ValkeyFilter, id: u128, options: &Options, keys: &[u64]) -> Filter {
    let secret = NextSecret::random().unwrap();
    assert!(filter.start_rebuild(Holder(id), secret, LONG).unwrap());
    let new = Filter::from_options(&secret.options(options.clone())).unwrap();
    new.insert_many(keys).unwrap();
    new
}

fn trust(filter: &ValkeyFilter) -> Trust {
    let status = filter.status().unwrap();
    assert_eq!(Keys::with(&[1], |keys| filter.look_up(keys, &mut [false])).unwrap(), status);
    status.trust
}

fn trust_only_rises_until_the_filter_is_replaced(nodes: &Nodes) {
    let (filter, other) = (nodes.create("f", &growing()), nodes.at("f"));
    let first = other.status().unwrap();
    assert_eq!(first.trust, Trust::Unknown);
    filter.mark(Trust::Filled).unwrap();
    filter.mark(Trust::Unfilled).unwrap();
    filter.insert(1).unwrap();
    assert_eq!((trust(&other), other.status().unwrap().identity), (Trust::Filled, first.identity));
    filter.clear().unwrap();
    assert_eq!(trust(&other), Trust::Incomplete);
    filter.upload(&filter.download().unwrap(), true).unwrap();
    assert_eq!(trust(&other), Trust::Unknown);
    assert_ne!(other.status().unwrap().identity, first.identity);
}

fn open_writes_are_listed_until_they_end_or_lapse(nodes: &Nodes) {
    let filter = nodes.create("f", &growing());
    assert!(!filter.begin_write(Holder(1), LONG).unwrap());
    let new = start(&filter, 9, &growing(), &[]);
    assert!(filter.begin_write(Holder(2), SHORT).unwrap());
    assert!(filter.finish_rebuild(Holder(9), &new).unwrap());
    wait_until("one has lapsed", || filter.open_writes().unwrap() == [Holder(1)]);
    assert!(filter.end_write(Holder(1)).unwrap() && !filter.end_write(Holder(2)).unwrap());
    filter.begin_write(Holder(3), LONG).unwrap();
    start(&filter, 9, &growing(), &[]);
    filter.insert(1).unwrap();
    filter.delete().unwrap();
    assert!(nodes.keys().is_empty());
}

fn a_rebuild_keeps_every_kind_of_add(nodes: &Nodes) {
    for kind in KINDS {
        let options = options(kind, 100, EXACT).shards(2);
        let (filter, other) = (nodes.create("f", &options), nodes.at("f"));
        other.insert_many(&ints(0..300)).unwrap();
        let new = start(&filter, 1, &options.clone().capacity(400), &ints(0..100));
        assert!(!other.start_rebuild(Holder(2), NextSecret([0; 16]), LONG).unwrap());
        other.insert_many_if_absent(&ints(200..400)).unwrap();
        other.clear().unwrap();
        let id = ClaimId { holder: Holder(3), number: 0 };
        Keys::with(&[400], |keys| {
            other.claim(id, LONG, keys, &mut [Claimed::Seen]).unwrap();
            other.commit(id, Some(keys)).unwrap();
        });
        assert!(filter.renew_rebuild(Holder(1), LONG).unwrap());
        assert!(filter.finish_rebuild(Holder(1), &new).unwrap());
        assert_holds(&other, 0..100);
        assert_holds(&other, 200..401);
        assert_eq!((hits(&other, 100..200), trust(&other)), (0, Trust::Filled));
        assert!(!filter.renew_rebuild(Holder(1), LONG).unwrap());
        assert!(nodes.keys().iter().all(|(_, key)| !key.ends_with("records")));
    }
    let full = options(Kind::Bloom, 10, EXACT).when_full(WhenFull::Refuse);
    let filter = nodes.create("f", &full.clone().shards(1));
    let new = start(&filter, 1, &full.capacity(10_000), &[]);
    assert_eq!(filter.insert_many(&ints(0..5000)).unwrap_err().code(), Code::Full);
    assert!(filter.finish_rebuild(Holder(1), &new).unwrap());
    assert_holds(&filter, 0..5000);
}

fn a_rebuild_ends_when_it_could_miss_an_add(nodes: &Nodes) {
    let filter = nodes.create("f", &growing());
    let evict = || {
        let (node, key) =
            nodes.keys().into_iter().find(|(_, key)| key.ends_with("records")).unwrap();
        node.call::<()>(&format!("DEL {key}"));
    };
    let lapse = || {
        filter.renew_rebuild(Holder(1), SHORT).unwrap();
        wait_until("its records have gone", || {
            nodes.keys().iter().all(|(_, key)| !key.ends_with("records"))
        });
    };
    let endings: [&dyn Fn(); 5] = [
        &|| filter.cancel_rebuild(None).unwrap(),
        &|| _ = filter.insert(filter.hasher().unwrap().hash(2).unwrap()).unwrap(),
        &|| filter.upload(&filter.download().unwrap(), true).unwrap(),
        &evict,
        &lapse,
    ];
    for end in endings {
        let new = start(&filter, 1, &growing(), &[]);
        filter.insert(1).unwrap();
        filter.cancel_rebuild(Some(Holder(2))).unwrap();
        assert!(filter.renew_rebuild(Holder(1), LONG).unwrap());
        end();
        assert!(!filter.finish_rebuild(Holder(1), &new).unwrap());
        assert_eq!(trust(&filter), Trust::Unknown);
    }
    start(&filter, 1, &growing(), &[]);
    let other = Filter::from_options(&growing().keyed()).unwrap();
    assert_fails(filter.finish_rebuild(Holder(1), &other), "hash");
}

const ADD_TO: &str = "MAYBESET_TEST_ADD_TO";

/// Not a test, but the process that the next one starts. It adds keys from a first one until its input
/// ends, and prints where each batch ended once that was acknowledged, and when it began.
#[test]
#[ignore = "another test runs it"]
fn adder() {
    let Ok(job) = std::env::var(ADD_TO) else { return };
    let (locator, first) = job.split_once(' ').unwrap();
    let (filter, mut next) = (ValkeyFilter::at(locator).unwrap(), first.parse().unwrap());
    let input = std::thread::spawn(|| std::io::stdin().read_to_end(&mut Vec::new()));
    while !input.is_finished() {
        let began = micros();
        filter.insert_many(&ints(next..next + 5)).unwrap();
        next += 5;
        eprintln!("{next} {began}");
    }
}

fn micros() -> u128 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_micros()
}

fn other_processes_add_throughout_rebuilds(nodes: &Nodes) {
    // It is small, so that a version must grow while it is staged.
    let options = options(Kind::Scalable, 16, EXACT).shards(4);
    let filter = nodes.create("f", &options);
    let mut adders = [0, 1 << 32].map(|first: u64| {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "guarding::adder", "--ignored", "--nocapture"])
            .env(ADD_TO, format!("{} {first}", nodes.0[0].locator("f")))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, ends) = std::sync::mpsc::channel();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        std::thread::spawn(move || {
            lines.try_for_each(|line| {
                let (end, began) = line.split_once(' ').expect(&line);
                sender.send((end.parse::<u64>().expect(&line), began.parse::<u128>().expect(&line)))
            })
        });
        (child, ends, first..first)
    });
    for id in 0..4 {
        let new = start(&filter, id, &options, &[]);
        let started = micros();
        for (_, ends, added) in &mut adders {
            // The scan has every batch that began before the rebuild, however late its line is read.
            let (end, _) = ends.iter().find(|&(_, began)| began > started).unwrap();
            new.insert_many(&ints(added.start..end - 5)).unwrap();
            added.end = ends.iter().nth(2).unwrap().0;
        }
        assert!(filter.finish_rebuild(Holder(id), &new).unwrap());
        for (_, ends, added) in &mut adders {
            added.end = ends.try_iter().last().map_or(added.end, |(end, _)| end);
            assert_holds(&filter, added.clone());
        }
    }
    for (mut child, ends, added) in adders {
        drop(child.stdin.take());
        assert!(child.wait().unwrap().success());
        assert_holds(&filter, added.start..ends.iter().last().map_or(added.end, |(end, _)| end));
    }
    let id_of = |(_, key): (_, String)| key.split(':').nth(3).map(String::from);
    let versions: std::collections::HashSet<_> =
        nodes.keys().into_iter().filter_map(id_of).collect();
    assert_eq!(versions.len(), 1);
}

#[test]
fn a_restart_ends_a_rebuild_and_the_next_mends_the_filter() {
    let mut nodes = Nodes::single(false);
    let filter = nodes.create("f", &growing());
    filter.mark(Trust::Filled).unwrap();
    let new = start(&filter, 1, &growing(), &[]);
    nodes.0[0].call::<()>("SAVE");
    filter.insert(1).unwrap();
    nodes.0[0].restart("");
    assert_eq!(trust(&filter), Trust::Incomplete);
    assert!(!filter.finish_rebuild(Holder(1), &new).unwrap());
    let new = start(&filter, 2, &growing(), &[1]);
    assert!(filter.finish_rebuild(Holder(2), &new).unwrap());
    assert!(trust(&filter) == Trust::Filled && !may_have_lost_writes(&filter));
}

#[test]
fn a_rebuild_after_a_restart_waits_for_the_writes_that_the_server_forgot() {
    let mut nodes = Nodes::single(false);
    let filter = nodes.create("f", &growing());
    let lease = Duration::from_secs(3);
    let guard = Guard::over(Handle::new(nodes.at("f"))).unwrap().lease(lease).unwrap();
    guard.rebuild(|_| Ok::<_, Error>(())).unwrap();
    nodes.0[0].call::<()>("SAVE");
    // A worker that dies with its commit on the way does no more than this.
    filter.begin_write(Holder(1), lease).unwrap();
    filter.insert(7).unwrap();
    nodes.0[0].restart("");
    let (table, mut waits) = (std::cell::RefCell::new(Vec::new()), 0);
    let commit_late = || {
        waits += 1;
        if waits == 5 {
            table.borrow_mut().push(7);
        }
        Ok(())
    };
    guard.rebuild_while(|keys| keys.add_many(&table.borrow()), commit_late).unwrap();
    assert!(filter.contains(7).unwrap() && trust(&filter) == Trust::Filled);
}

#[test]
fn a_replica_serves_no_guard() {
    let nodes = Nodes::single(false);
    nodes.create("f", &growing());
    let replica = nodes.0[0].replica("");
    let filter = ValkeyFilter::at(&replica.locator("f?allow=replica")).unwrap();
    let guarding = filter.guarding().unwrap();
    assert_eq!(guarding.status().unwrap_err().code(), Code::Unsupported);
    assert_eq!(guarding.look_up_one(1.as_key()).unwrap_err().code(), Code::Unsupported);
}
