//! The server module, as one that comes and goes and as one that is sent anything.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use maybeset::prelude::*;
use maybeset_valkey::ValkeyFilter;
use redis::{RedisResult, Value};

use crate::cluster::{Nodes, module_path, module_setting};
use crate::failures::flaky_link_with;
use crate::keys::*;

#[test]
fn it_is_used_while_it_is_loaded() {
    let nodes = Nodes::single(false);
    let node = &nodes.0[0];
    let filter = nodes.create("f", &options(Kind::Bloom, 1000, EXACT));
    filter.insert_many(&ints(0..300)).unwrap();
    node.call::<()>(&format!("MODULE LOAD {}", module_path()));
    let loaded = nodes.at("f");
    node.call::<()>("CONFIG RESETSTAT");
    assert_eq!(count(&loaded.insert_many(&ints(0..600)).unwrap()), 300);
    assert_holds(&loaded, 0..600);
    assert!(!node.has_run("getrange") && !node.has_run("evalsha"));
    node.call::<()>("MODULE UNLOAD maybeset");
    assert_eq!(count(&loaded.insert_many(&ints(0..900)).unwrap()), 300);
    assert_holds(&loaded, 0..900);
    // The refusal of a lookup quotes its probes, which may be any bytes.
    for key in 0..10 {
        let reader = nodes.at("f");
        node.call::<()>(&format!("MODULE LOAD {}", module_path()));
        assert_holds(&reader, key..key + 10);
        node.call::<()>("MODULE UNLOAD maybeset");
        assert_holds(&reader, key..key + 10);
    }
}

#[test]
fn replicas_get_its_changes_with_it_or_without() {
    let nodes = Nodes::single(true);
    let replicas = [false, true].map(|module| nodes.0[0].replica(&module_setting(module)));
    let filter = nodes.create("f", &options(Kind::Scalable, 300, 1e-4));
    filter.insert_many(&ints(0..2000)).unwrap();
    for replica in &replicas {
        let copy = ValkeyFilter::at(&replica.locator("f?allow=replica")).unwrap();
        assert!(bytes_of(&copy) == bytes_of(&filter));
    }
}

#[test]
fn a_bad_call_is_refused_and_changes_nothing() {
    let nodes = Nodes::single(true);
    let node = &nodes.0[0];
    node.call::<()>("SETRANGE a 127 x");
    node.call::<()>("SET number 5");
    node.call::<()>("LPUSH list x");
    let before: Vec<u8> = node.call("GET a");
    let probe =
        |string: u32, block: u32| [&(string << 17 | block).to_le_bytes()[..], b"12345678"].concat();
    let call = |command: &str, probes: &[u8], rest: &str| -> RedisResult<Value> {
        redis::cmd(command)
            .arg(probes)
            .arg(rest.split_whitespace().collect::<Vec<_>>())
            .query(&mut node.connect()?)
    };
    let good = probe(0, 1);
    for (probes, keys) in [
        (good.clone(), ""),
        (good.clone(), "missing"),
        (good.clone(), "list"),
        (good.clone(), "number"),
        (good.clone(), "a a"),
        (good[..11].to_vec(), "a"),
        ([good.clone(), probe(0, 2)].concat(), "a"),
        ([good.clone(), probe(1, 0)].concat(), "a"),
        ([good.clone(), vec![0xff; 12]].concat(), "a"),
    ] {
        assert!(call("MAYBESET.TEST", &probes, keys).unwrap_err().code().is_some(), "{keys}");
        assert!(
            call("MAYBESET.PUT", &probes, &format!("1 9 {keys}")).unwrap_err().code().is_some(),
            "{keys}"
        );
    }
    for numbers in ["0 1", "2 1", "13 1", "-1 1", "x 1", "1 -1", "9223372036854775807 1", "1"] {
        assert!(
            call("MAYBESET.PUT", &good, &format!("{numbers} a")).unwrap_err().code().is_some(),
            "{numbers}"
        );
    }
    let table = |numbers: [f64; 5]| numbers.map(f64::to_le_bytes).concat();
    let fits = table([0.0, 4.0, 1.0, 0.0, 0.0]);
    for (held, fingerprints, table, ticket) in [
        ("missing", "0123456789", fits.clone(), "1"),
        ("list", "0123456789", fits.clone(), "1"),
        ("number", "0123456789", fits.clone(), "1"),
        ("claims", "0123456789", fits.clone(), "1"),
        ("a", "012345678", fits.clone(), "1"),
        ("a", "0123456789", fits.clone(), "281474976710656"),
        ("a", "0123456789", fits[..39].to_vec(), "1"),
        ("a", "0123456789", Vec::new(), "1"),
        ("a", "0123456789", table([0.0, 0.0, 1.0, 0.0, 0.0]), "1"),
        ("a", "0123456789", table([16.0, 8.0, 1.0, 0.0, 0.0]), "1"),
        ("a", "0123456789", table([f64::INFINITY, f64::NAN, -1.0, 0.0, 0.0]), "1"),
        ("a", "0123456789", table([0.0, 4.0, 0.0, 0.0, 0.0]), "1"),
    ] {
        let arguments = (held, "claims", fingerprints, table, ticket);
        let reply = redis::cmd("MAYBESET.HOLD").arg(arguments).exec(&mut node.connect().unwrap());
        assert!(reply.unwrap_err().code().is_some(), "{held} {fingerprints} {ticket}");
    }
    assert_eq!((node.call::<Vec<u8>>("GET a"), node.keys().len()), (before, 3));
    assert_eq!(call("MAYBESET.TEST", &good, "a").unwrap(), Value::BulkString(b"0".into()));
    call("MAYBESET.PUT", &good, "1 1 a").unwrap();
    assert_eq!(call("MAYBESET.TEST", &good, "a").unwrap(), Value::BulkString(b"1".into()));
}

#[test]
fn a_call_that_it_ran_is_known_to_the_script_that_gets_the_retry() {
    let nodes = Arc::new(Nodes::single(false));
    nodes.create("f", &options(Kind::Bloom, 1000, EXACT).shards(4));
    let is_armed = Arc::new(AtomicBool::new(false));
    let unload = {
        let (nodes, is_armed) = (Arc::downgrade(&nodes), is_armed.clone());
        move || {
            if is_armed.swap(false, SeqCst) {
                nodes.upgrade().unwrap().0[0].call::<()>("MODULE UNLOAD maybeset");
            }
        }
    };
    let link = flaky_link_with(&nodes.0[0], Arc::new(unload));
    nodes.0[0].call::<()>(&format!("MODULE LOAD {}", module_path()));
    let filter = ValkeyFilter::at(&format!("redis://127.0.0.1:{link}/f")).unwrap();
    for first in (0..400).step_by(20) {
        // By then the client knows every shard, and each reply is that of an insert.
        is_armed.fetch_or(first == 100, SeqCst);
        assert_eq!(count(&filter.insert_many(&ints(first..first + 20)).unwrap()), 20);
    }
    assert!(nodes.0[0].has_run("evalsha"));
}

/// Calls that are nearly right, on a shard that is damaged now and then.
#[test]
fn no_call_and_no_stored_state_makes_it_fail() {
    const ODD: [f64; 9] = [0.0, 1.0, 2.0, 64.0, -1.0, 0.5, 9e15, f64::INFINITY, f64::NAN];
    let nodes = Nodes::single(true);
    let (mut connection, mut below) = (nodes.0[0].connect().unwrap(), dice());
    let names = ["state", "held", "claims", "leases", "bits"];
    let mut answered = 0;
    for number in 0..20_000 {
        let mut damage = redis::pipe();
        if number % 20 == 0 {
            damage.cmd("FLUSHALL").hset("state", "layers", "x").setrange("bits", 255, "\0");
        }
        let holder = [b'0' + below(2) as u8; 32];
        let odd: Vec<u8> =
            (0..below(12)).flat_map(|_| ODD[below(9) as usize].to_le_bytes()).collect();
        let (name, field) = (names[below(5) as usize], below(4) as usize);
        match below(40) {
            0 => damage.del(name),
            1 => damage.set(name, &odd),
            2 => {
                damage.hset("state", ["fill", "receipt", "claimed_until", "receipt:x"][field], &odd)
            }
            3 => damage.hset("claims", [&b"tables"[..], &holder, b"1", b"2"][field], &odd),
            4 => damage.hset("claims", field, [&holder[..], &odd].concat()),
            5 => damage.zadd("leases", &holder[..8 * (field + 1)], ODD[below(8) as usize]),
            _ => damage.ping(),
        };
        // A key may have another type by now.
        let _ = damage.exec(&mut connection);

        let (action, keys) = (b"iahhhcl"[below(7) as usize], below(5));
        let mut call = vec![action, 1, 1];
        for right in [1000.0, f64::from(number), f64::from(number / 4), 60_000.0] {
            call.extend(if below(30) == 0 { ODD[below(9) as usize] } else { right }.to_le_bytes());
        }
        call.extend(holder);
        let mut probes = Vec::new();
        for _ in 0..keys {
            let key = below(20) as u8;
            probes.extend([key % 4, 0, 0, 0].into_iter().chain([key; 8]));
            call.extend([key; 10].iter().filter(|_| !b"cl".contains(&action)));
        }
        let mut arguments = vec![call, probes];
        arguments.extend(
            ["x", "fill", "receipt"].iter().chain(&names).map(|word| word.as_bytes().to_vec()),
        );
        let (one, other) = (below(10) as usize, below(10) as usize);
        let place = below(arguments[one].len() as u64 + 1) as usize;
        match below(20) {
            0 => arguments.truncate(one),
            1 => arguments.swap(one, other),
            2 => arguments[one] = arguments[other].clone(),
            3 => arguments[one].truncate(place),
            4 => arguments[one]
                .iter_mut()
                .skip(place)
                .take(1)
                .for_each(|byte| *byte = below(256) as u8),
            _ => {}
        }
        let command =
            if (action == b'h') == (below(50) > 0) { "MAYBESET.CLAIM" } else { "MAYBESET.ADD" };
        match redis::cmd(command).arg(arguments).query(&mut connection) {
            Ok(Value::BulkString(_)) => answered += 1,
            Ok(_) => {}
            Err(error) => {
                assert!(
                    error.code().is_some() && !error.to_string().contains("failed"),
                    "{number}: {error}"
                )
            }
        }
    }
    assert!((5000..18_000).contains(&answered), "{answered}");
}
