//! No acknowledged key is lost and none loses its winner, whatever happens to the servers.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::thread::JoinHandleExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use maybeset::prelude::*;
use maybeset_valkey::ValkeyFilter;
use rustix::process::{Pid, Signal, kill_process};

use crate::cluster::{Nodes, PRIMARIES, info, module_setting};
use crate::keys::*;
use crate::servers::{Server, wait_until};

pub fn growing() -> Options {
    options(Kind::Scalable, 500, EXACT)
}

/// Has two clients add keys of their own and look up earlier ones while `trouble` runs. It is given a
/// function that returns once more keys have been acknowledged.
fn under_load(locator: &str, trouble: impl FnOnce(&dyn Fn())) {
    const BATCH: u64 = 200;
    let (taken, acknowledged, stop) =
        (AtomicU64::new(0), AtomicU64::new(0), AtomicBool::new(false));
    let filter = ValkeyFilter::at(locator).unwrap();
    let client = || {
        let mut earlier = 0..0;
        while !stop.load(Relaxed) {
            let first = taken.fetch_add(BATCH, Relaxed);
            let new = filter.insert_many(&ints(first..first + BATCH)).unwrap();
            assert_eq!(count(&new) as u64, BATCH, "a new key was called seen");
            assert_holds(&filter, std::mem::replace(&mut earlier, first..first + BATCH));
            acknowledged.fetch_add(1, Relaxed);
        }
    };
    std::thread::scope(|scope| {
        let clients = [scope.spawn(client), scope.spawn(client)];
        let progress = || {
            let before = acknowledged.load(Relaxed);
            let failed = || clients.iter().any(|client| client.is_finished());
            wait_until("more keys are acknowledged", || {
                acknowledged.load(Relaxed) > before + 4 || failed()
            });
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            progress();
            trouble(&progress);
            progress();
        }));
        stop.store(true, Relaxed);
        outcome.unwrap();
    });
    let total = taken.load(Relaxed);
    assert_holds(&filter.download().unwrap(), 0..total);
    assert_eq!(filter.estimate().unwrap().keys, total as f64);
}

pub fn signal(node: &Server, signal: Signal) {
    kill_process(Pid::from_child(&node.process), signal).unwrap();
}

#[test]
fn shards_are_spread_evenly_even_while_the_filter_is_small() {
    let nodes = Nodes::cluster(false, false);
    for kind in KINDS {
        let filter = nodes.create("f", &options(kind, 1000, 0.01));
        filter.insert_many(&ints(0..3000)).unwrap();
        assert_eq!(filter.info().unwrap().shards, Some(32));
        for node in &nodes.0 {
            let states = node.keys().iter().filter(|key| key.matches(':').count() == 4).count();
            assert!((10..=11).contains(&states), "{states}");
        }
    }
    let bytes = nodes.create("f", &options(Kind::Bloom, 30_000_000, 0.01)).info().unwrap().bytes;
    for node in &nodes.0 {
        let lengths = node
            .keys()
            .into_iter()
            .filter_map(|key| node.try_call::<u64>(&format!("STRLEN {key}")).ok());
        assert!((0.31..0.35).contains(&(lengths.sum::<u64>() as f64 / bytes as f64)));
    }
}

/// Moves a slot as `--cluster reshard` does, but one key at a time, so that clients meet it half moved.
pub fn move_slot(nodes: &Nodes, slot: u16, from: &Server, to: &Server, progress: &dyn Fn()) {
    let [source, target] = [from, to].map(|node| node.call::<String>("CLUSTER MYID"));
    to.call::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {source}"));
    from.call::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {target}"));
    while let Some(key) = from.call::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 1")).pop()
    {
        from.call::<()>(&format!("MIGRATE 127.0.0.1 {} {key} 0 30000", to.port));
        std::thread::sleep(Duration::from_millis(10));
    }
    if to.call::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 1")) == ["maybeset:f"] {
        // Every call now has to follow an ASK.
        progress();
    }
    for node in [to, from].into_iter().chain(&nodes.0) {
        node.call::<()>(&format!("CLUSTER SETSLOT {slot} NODE {target}"));
    }
}

#[test]
fn slots_move_under_load() {
    for module in [false, true] {
        let nodes = Nodes::cluster(module, false);
        nodes.create("f", &growing().shards(4));
        under_load(&nodes.0[0].locator("f"), |progress| {
            let slot_of = |(node, key): (&Server, String)| {
                (node.call::<u16>(&format!("CLUSTER KEYSLOT {key}")), node.port)
            };
            let slots: std::collections::BTreeMap<u16, u16> =
                nodes.keys().into_iter().map(slot_of).collect();
            for (slot, port) in slots {
                let from = nodes.0.iter().position(|node| node.port == port).unwrap();
                move_slot(&nodes, slot, &nodes.0[from], &nodes.0[(from + 1) % PRIMARIES], progress);
                progress();
            }
        });
        assert!(!may_have_lost_writes(&nodes.at("f")));
    }
}

#[test]
fn a_server_with_an_append_only_file_is_killed_under_load() {
    // What the module wrote is read back without it, and the other way round.
    let settings = |module| format!("--appendonly yes {}", module_setting(module));
    let mut server = Server::start(&settings(true));
    let locator = server.locator("f");
    ValkeyFilter::at(&locator).unwrap().create(&growing()).unwrap();
    under_load(&locator, |progress| {
        for module in [true, false, true] {
            server.restart(&settings(module));
            progress();
        }
    });
}

#[test]
fn a_stalled_replica_is_promoted_under_load() {
    for module in [false, true] {
        let mut nodes = Nodes::cluster(module, true);
        let locator = nodes.0[0].locator("f?wait=1&timeout=90s");
        ValkeyFilter::at(&locator).unwrap().create(&growing()).unwrap();
        under_load(&locator, |_| {
            // The replica misses what the primary takes from now on.
            signal(&nodes.0[PRIMARIES], Signal::STOP);
            nodes.0[0].call::<()>("CLIENT KILL TYPE replica");
            std::thread::sleep(Duration::from_millis(500));
            nodes.0[0].kill();
            signal(&nodes.0[PRIMARIES], Signal::CONT);
            wait_until("the replica is promoted", || info(&nodes.0[PRIMARIES], "role") == "master");
            // The old primary comes back as its replica.
            let settings = nodes.0[0].settings.clone();
            nodes.0[0].restart(&settings);
        });
    }
}

#[test]
fn a_primary_hands_over_to_its_replica_under_load() {
    let nodes = Nodes::cluster(false, true);
    let locator = nodes.0[0].locator("f?timeout=90s");
    // Its inserts read nothing from a shard, so nothing else would find the new primary.
    ValkeyFilter::at(&locator).unwrap().create(&options(Kind::Bloom, 1_000_000, EXACT)).unwrap();
    under_load(&locator, |_| {
        wait_until("the replica is promoted", || {
            let _ = nodes.0[PRIMARIES].try_call::<()>("CLUSTER FAILOVER");
            std::thread::sleep(Duration::from_millis(500));
            info(&nodes.0[PRIMARIES], "role") == "master"
        });
    });
}

#[test]
fn a_change_that_no_replica_has_is_not_acknowledged() {
    let nodes = Nodes::single(false);
    nodes.create("f", &growing()).insert("a").unwrap();
    let waiting = nodes.at("f?wait=1&timeout=1s");
    assert!(waiting.contains("a").unwrap());
    for key in ["a", "b"] {
        assert_fails(waiting.insert(key), "fewer than 1 of its replicas");
    }
}

/// Passes a client's bytes on to a server, but cuts the connection in place of every seventh reply.
pub fn flaky_link(server: &Server) -> u16 {
    flaky_link_with(server, Arc::new(|| ()))
}

/// A [`flaky_link`] that calls `before_cut` each time.
pub fn flaky_link_with(server: &Server, before_cut: Arc<dyn Fn() + Send + Sync>) -> u16 {
    let replies = Arc::new(AtomicU64::new(0));
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.port);
    let link = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            let (replies, before_cut) = (replies.clone(), before_cut.clone());
            std::thread::spawn(move || {
                let mut buffer = vec![0; 1 << 20];
                while let Ok(len @ 1..) = server.read(&mut buffer) {
                    if replies.fetch_add(1, Relaxed) % 7 == 6 {
                        before_cut();
                        break;
                    }
                    if client.write_all(&buffer[..len]).is_err() {
                        break;
                    }
                }
                let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both));
            });
        }
    });
    link
}

#[test]
fn a_call_whose_reply_is_lost_gets_its_first_answers() {
    for module in [false, true] {
        let nodes = Nodes::single(module);
        let filter =
            ValkeyFilter::at(&format!("redis://127.0.0.1:{}/f", flaky_link(&nodes.0[0]))).unwrap();
        filter.create(&options(Kind::Scalable, 20, EXACT).shards(2)).unwrap();
        for first in (0..300).step_by(3) {
            assert_eq!(
                filter.insert_many(&[first, first + 1, first, first + 2]).unwrap(),
                [true, true, false, true]
            );
        }
        assert!(info(&nodes.0[0], "total_connections_received").parse::<u32>().unwrap() > 20);
        for _ in 0..7 {
            filter.upload(&nodes.at("f").download().unwrap(), true).unwrap();
        }
        assert_holds(&filter, 0..300);
        filter.delete().unwrap();
        assert!(nodes.keys().is_empty());
    }
}

#[test]
fn old_receipts_are_cleared_away() {
    for module in [false, true] {
        let nodes = Nodes::single(module);
        nodes.create("f", &growing().shards(1));
        let (node, state) =
            nodes.keys().into_iter().find(|(_, key)| key.matches(':').count() == 4).unwrap();
        redis::cmd("HSET")
            .arg((&state, "receipt:old", &[0u8; 16]))
            .exec(&mut node.connect().unwrap())
            .unwrap();
        nodes.at("f").insert(1).unwrap();
        nodes.at("f").insert(2).unwrap();
        let fields: Vec<String> = node.call(&format!("HKEYS {state}"));
        assert_eq!(fields.iter().filter(|field| field.starts_with("receipt:")).count(), 2);
        assert!(!fields.contains(&"receipt:old".into()));
    }
}

#[test]
#[allow(unsafe_code)]
fn a_handled_signal_does_not_break_a_connection() {
    extern "C" fn ignore(_: libc::c_int) {}
    let nodes = Nodes::single(false);
    let filter = nodes.create("f", &growing());
    nodes.0[0].call::<()>("CONFIG RESETSTAT");
    nodes.0[0].call::<()>("CLIENT PAUSE 200");
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGURG, ignore as *const () as libc::sighandler_t) };
    let caller = std::thread::spawn(move || filter.insert(1).unwrap());
    while !caller.is_finished() {
        // SAFETY: the thread has not been joined, so its id is still its own.
        unsafe { libc::pthread_kill(caller.as_pthread_t(), libc::SIGURG) };
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(caller.join().unwrap());
    // The pause, and this question.
    assert_eq!(info(&nodes.0[0], "total_connections_received"), "2");
}

#[test]
fn keeping_a_key_again_gives_wait_something_to_wait_for() {
    let server = Server::start("");
    server.call::<()>("SET key 1");
    let changes = || info(&server, "rdb_changes_since_last_save");
    let (before, keep) = (changes(), include_str!("../../src/scripts/keep.lua"));
    redis::cmd("EVAL").arg((keep, 1, "key", "")).exec(&mut server.connect().unwrap()).unwrap();
    assert_ne!(changes(), before);
    assert_eq!(server.call::<i64>("TTL key"), -1);
}
