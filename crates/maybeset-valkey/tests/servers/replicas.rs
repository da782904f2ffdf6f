//! Replicas: waiting for them, reading from them, and what follows their promotion.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use maybeset::integration::Backend;
use maybeset::prelude::*;
use maybeset_valkey::ValkeyFilter;
use rustix::process::Signal;

use crate::cluster::{Nodes, PRIMARIES, info};
use crate::failures::{growing, signal};
use crate::keys::*;
use crate::servers::{Server, free_port, wait_until};

fn at(server: &Server, name: &str) -> ValkeyFilter {
    ValkeyFilter::at(&server.locator(name)).unwrap()
}

#[test]
fn writes_wait_for_the_replicas_that_there_are() {
    let primary = Server::start("");
    let filter = at(&primary, "f?timeout=2s");
    filter.create(&growing()).unwrap();
    // It comes after the handle has last heard from the primary.
    let replica = primary.replica("");
    signal(&replica, Signal::STOP);
    assert_fails(filter.insert(1), "fewer than 1 of its replicas");
    assert!(at(&primary, "f?wait=0").insert(2).unwrap());
    signal(&replica, Signal::CONT);
    at(&primary, "f").insert_many(&ints(0..1000)).unwrap();
    assert_holds(&at(&replica, "f?allow=replica"), 0..1000);
    drop(replica);
    wait_until("the replica has gone", || info(&primary, "connected_slaves") == "0");
    assert!(filter.insert(1000).unwrap() && !may_have_lost_writes(&filter));
}

#[test]
fn a_failover_is_flagged() {
    let mut primary = Server::start("");
    let replica = primary.replica("");
    at(&primary, "f").create(&growing()).unwrap();
    signal(&replica, Signal::STOP);
    primary.call::<()>("CLIENT KILL TYPE replica");
    at(&primary, "f").insert_many(&ints(0..100)).unwrap();
    primary.kill();
    signal(&replica, Signal::CONT);
    replica.call::<()>("REPLICAOF NO ONE");
    let filter = at(&replica, "f");
    assert!(hits(&filter, 0..100) == 0 && may_have_lost_writes(&filter));
    filter.accept_lost_writes().unwrap();
    assert!(!may_have_lost_writes(&filter));
}

#[test]
fn a_primary_that_was_a_replica_meanwhile_is_flagged() {
    let nodes = Nodes::single(false);
    let filter = nodes.create("f", &growing());
    nodes.0[0].call::<()>(&format!("REPLICAOF 127.0.0.1 {}", free_port()));
    nodes.0[0].call::<()>("REPLICAOF NO ONE");
    assert!(may_have_lost_writes(&filter));
}

#[test]
fn a_replica_is_read_only_if_that_is_allowed_and_its_link_is_up() {
    let mut primary = Server::start("");
    let replica = primary.replica("--replica-read-only no");
    at(&primary, "f").create(&growing()).unwrap();
    at(&primary, "f").insert(1).unwrap();
    assert_fails(at(&replica, "f").contains(1), "add allow=replica");
    assert_fails(at(&replica, "f").download(), "add allow=replica");
    let allowed = at(&replica, "f?allow=replica&timeout=1s");
    assert!(allowed.contains(1).unwrap() && !may_have_lost_writes(&allowed));
    assert_fails(allowed.insert(2), "name its primary");
    assert!(!allowed.contains(2).unwrap());
    primary.kill();
    wait_until("the link is down", || info(&replica, "master_link_status") == "down");
    assert_fails(allowed.contains(1), "link to its primary is down");
    assert_fails(at(&replica, "f?allow=replica").download(), "link to its primary is down");
}

#[test]
fn a_primary_whose_replica_has_taken_over_is_refused() {
    let old = Server::start("");
    let (new, open) = (old.replica(""), at(&old, "f?timeout=1s"));
    at(&old, "f").create(&growing()).unwrap();
    assert!(!open.contains(1).unwrap());
    new.call::<()>("REPLICAOF NO ONE");
    wait_until("the replica has gone", || info(&old, "connected_slaves") == "0");
    // So far it is only a copy.
    assert!(at(&old, "f").insert(0).unwrap());
    at(&new, "f").insert(1).unwrap();
    for filter in [open, at(&old, "f")] {
        assert_fails(filter.contains(1), "has taken over");
        assert_fails(filter.insert(1), "has taken over");
        assert_fails(filter.download(), "has taken over");
    }
}

#[test]
fn a_cluster_node_that_was_paused_through_a_failover_is_not_believed() {
    let nodes = Nodes::cluster(false, true);
    let options = options(Kind::Bloom, 1000, EXACT);
    let reader = nodes.create("f?timeout=10m", &options);
    assert_eq!(hits(&reader, 0..500), 0);
    signal(&nodes.0[0], Signal::STOP);
    wait_until("the replica is promoted", || info(&nodes.0[PRIMARIES], "role") == "master");
    at(&nodes.0[PRIMARIES], "f").insert_many(&ints(0..500)).unwrap();
    std::thread::scope(|scope| {
        // The lookup is waiting when the node wakes, so it is answered before the node hears of anything.
        scope.spawn(|| assert_holds(&reader, 0..500));
        std::thread::sleep(std::time::Duration::from_millis(200));
        signal(&nodes.0[0], Signal::CONT);
    });
    assert!(may_have_lost_writes(&reader));
}

/// Passes each new connection on to the port that is set then, as a name that moves would.
fn endpoint(target: Arc<AtomicU16>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let server = TcpStream::connect(("127.0.0.1", target.load(Relaxed))).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || {
                    let _ = std::io::copy(&mut from, &mut to);
                    let _ = to.shutdown(Shutdown::Both);
                });
            }
        }
    });
    port
}

#[test]
fn handles_that_have_only_read_follow_an_endpoint_that_moves() {
    let old = Server::start("");
    let (new, target) = (old.replica(""), Arc::new(AtomicU16::new(old.port)));
    at(&old, "f").create(&growing()).unwrap();
    let locator = format!("redis://127.0.0.1:{}/f", endpoint(target.clone()));
    let [reader, writer] = [(); 2].map(|()| ValkeyFilter::at(&locator).unwrap());
    assert!(!reader.contains(1).unwrap() && !writer.contains(1).unwrap());
    new.call::<()>("REPLICAOF NO ONE");
    old.call::<()>(&format!("REPLICAOF 127.0.0.1 {}", free_port()));
    at(&new, "f").insert(1).unwrap();
    old.call::<()>("CONFIG RESETSTAT");
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(reader.contains(1).unwrap()));
        scope.spawn(|| assert!(writer.insert(2).unwrap()));
        // The name moves only after they have tried it again.
        let mut own = 0;
        wait_until("they have connected again", || {
            own += 1;
            info(&old, "total_connections_received").parse::<u32>().unwrap() > own + 4
        });
        target.store(new.port, Relaxed);
    });
}
