//! The server module, as one that comes and goes and as one that is sent anything.

use maybeset::prelude::*;
use redis::{RedisResult, Value};

use crate::cluster::{Nodes, info, module_path, module_setting};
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
    assert_eq!(info(node, "cmdstat_getrange"), "");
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
        let copy = maybeset_valkey::ValkeyFilter::at(&replica.locator("f?allow=replica")).unwrap();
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
        assert!(call("MAYBESET.ABSENT", &probes, &format!("1 {keys}")).is_err(), "{keys}");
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
    for numbers in ["0", "2", "-1", "9223372036854775807"] {
        assert!(call("MAYBESET.ABSENT", &good, &format!("{numbers} a")).is_err(), "{numbers}");
    }
    let table = |numbers: [f64; 5]| numbers.map(f64::to_le_bytes).concat();
    let fits = table([0.0, 4.0, 1.0, 0.0, 0.0]);
    for (held, answers, tables, ticket) in [
        ("missing", "1", fits.clone(), "1"),
        ("list", "1", fits.clone(), "1"),
        ("number", "1", fits.clone(), "1"),
        ("claims", "1", fits.clone(), "1"),
        ("a", "11", fits.clone(), "1"),
        ("a", "1", fits.clone(), "281474976710656"),
        ("a", "1", fits[..39].to_vec(), "1"),
        ("a", "1", Vec::new(), "1"),
        ("a", "1", table([0.0, 0.0, 1.0, 0.0, 0.0]), "1"),
        ("a", "1", table([16.0, 8.0, 1.0, 0.0, 0.0]), "1"),
        ("a", "1", table([f64::INFINITY, f64::NAN, -1.0, 0.0, 0.0]), "1"),
        ("a", "1", table([0.0, 4.0, 0.0, 0.0, 0.0]), "1"),
    ] {
        let arguments = (held, "claims", answers, "0123456789", tables, ticket, "holder");
        let reply = redis::cmd("MAYBESET.HOLD").arg(arguments).exec(&mut node.connect().unwrap());
        assert!(reply.unwrap_err().code().is_some(), "{held} {answers} {ticket}");
    }
    assert_eq!((node.call::<Vec<u8>>("GET a"), node.keys().len()), (before, 3));
    assert_eq!(call("MAYBESET.TEST", &good, "a").unwrap(), Value::BulkString(b"0".into()));
    call("MAYBESET.PUT", &good, "1 1 a").unwrap();
    assert_eq!(call("MAYBESET.TEST", &good, "a").unwrap(), Value::BulkString(b"1".into()));
}
