//! A filter knows when its servers may have lost writes, or have lost its metadata.

use maybeset::integration::Backend;
use maybeset::prelude::*;

use crate::cluster::{Nodes, PRIMARIES};
use crate::failures::{growing, move_slot};
use crate::keys::*;
use crate::servers::Server;

const READER: &str = "--user reader on >r ~maybeset:f ~maybeset:f:* +@read +@connection -@dangerous \
                      +time +info +cluster|slots";

fn reader(server: &Server) -> maybeset_valkey::ValkeyFilter {
    maybeset_valkey::ValkeyFilter::at(&server.locator("f").replace("//", "//reader:r@")).unwrap()
}

fn restart(server: &mut Server) {
    server.restart(&server.settings.clone());
}

#[test]
fn a_restart_from_a_snapshot_is_flagged_until_the_loss_is_accepted() {
    let mut nodes = Nodes(vec![Server::start(READER)]);
    let (writer, reader) = (nodes.create("f", &growing()), reader(&nodes.0[0]));
    nodes.0[0].call::<()>("SAVE");
    writer.insert_many(&ints(0..2000)).unwrap();
    assert!(!may_have_lost_writes(&writer) && !may_have_lost_writes(&reader));
    restart(&mut nodes.0[0]);

    assert_eq!(hits(&reader, 0..2000), 0);
    assert!(reader.has_seen_lost_writes());
    assert!(may_have_lost_writes(&reader) && may_have_lost_writes(&nodes.at("f")));
    assert_eq!(count(&writer.insert_many(&ints(0..2000)).unwrap()), 2000);
    assert!(may_have_lost_writes(&writer) && may_have_lost_writes(&nodes.at("f")));
    // It goes with a copy, both ways.
    let (copy, published) = (reader.download().unwrap(), nodes.at("copy"));
    published.upload(&copy, false).unwrap();
    assert!(may_have_lost_writes(&copy) && may_have_lost_writes(&published));
    published.accept_lost_writes().unwrap();
    assert!(!may_have_lost_writes(&nodes.at("copy")));

    assert_fails(reader.accept_lost_writes(), "permissions");
    nodes.at("f").accept_lost_writes().unwrap();
    assert!(!may_have_lost_writes(&reader) && !may_have_lost_writes(&writer));
    assert!(!reader.has_seen_lost_writes());
    // Even a snapshot that has every write cannot show that it has.
    nodes.0[0].call::<()>("SAVE");
    restart(&mut nodes.0[0]);
    assert!(may_have_lost_writes(&writer));
    writer.clear().unwrap();
    assert!(!may_have_lost_writes(&reader));
}

#[test]
fn a_filter_without_a_history_is_flagged_only_after_a_restart() {
    let mut nodes = Nodes::single(false);
    nodes.create("f", &growing());
    // The first release kept none.
    nodes.0[0].call::<()>("HDEL maybeset:f servers");
    nodes.0[0].call::<()>("SAVE");
    let filter = nodes.at("f");
    filter.insert(1).unwrap();
    assert!(!may_have_lost_writes(&filter));
    restart(&mut nodes.0[0]);
    assert!(may_have_lost_writes(&filter));
}

#[test]
fn a_restart_is_no_loss_if_every_write_was_synced() {
    let settings = |policy| format!("--appendonly yes --appendfsync {policy} {READER}");
    let mut nodes = Nodes(vec![Server::start(&settings("always"))]);
    let filter = nodes.create("f", &growing());
    for key in 0..2 {
        filter.insert(key).unwrap();
        restart(&mut nodes.0[0]);
        assert!(!may_have_lost_writes(&filter) && !may_have_lost_writes(&reader(&nodes.0[0])));
    }
    assert_holds(&filter, 0..2);
    nodes.0[0].restart(&settings("everysec"));
    filter.insert(2).unwrap();
    assert!(!may_have_lost_writes(&filter));
    nodes.0[0].restart(&settings("always"));
    assert!(may_have_lost_writes(&filter));
}

#[test]
fn a_restart_of_any_node_of_a_cluster_is_flagged() {
    let mut nodes = Nodes::cluster_with(false, false, &|| READER.into());
    let (writer, reader) = (nodes.create("f", &growing()), reader(&nodes.0[0]));
    for node in 0..PRIMARIES {
        nodes.0[node].call::<()>("SAVE");
        writer.insert_many(&ints(0..300)).unwrap();
        assert!(!may_have_lost_writes(&reader));
        restart(&mut nodes.0[node]);
        assert!(may_have_lost_writes(&reader) && may_have_lost_writes(&nodes.at("f")), "{node}");
        writer.accept_lost_writes().unwrap();
    }
}

#[test]
fn a_node_that_has_been_given_a_shard_is_watched_too() {
    let mut nodes = Nodes::cluster(false, false);
    let filter = nodes.create("f", &growing().shards(1));
    let holder = |name: fn(&String) -> bool| {
        nodes.0.iter().position(|node| node.keys().iter().any(name)).unwrap()
    };
    let (meta, from) = (holder(|key| key == "maybeset:f"), holder(|key| key.contains('{')));
    let to = (0..PRIMARIES).find(|node| ![meta, from].contains(node)).unwrap();
    let key = nodes.0[from].keys().into_iter().find(|key| key.contains('{')).unwrap();
    let slot = nodes.0[from].call(&format!("CLUSTER KEYSLOT {key}"));
    move_slot(&nodes, slot, &nodes.0[from], &nodes.0[to], &|| ());
    assert!(!may_have_lost_writes(&nodes.at("f")));
    nodes.0[to].call::<()>("SAVE");
    filter.insert(1).unwrap();
    assert!(!may_have_lost_writes(&filter));
    restart(&mut nodes.0[to]);
    assert!(may_have_lost_writes(&nodes.at("f")));
}

#[test]
fn a_filter_whose_metadata_is_evicted_is_not_made_afresh() {
    for nodes in [Nodes::single(false), Nodes::cluster(false, false)] {
        let filter = nodes.create("f", &growing());
        let (copy, keys) = (filter.download().unwrap(), nodes.keys().len());
        let evict = || {
            let (node, _) = nodes.keys().into_iter().find(|(_, key)| key == "maybeset:f").unwrap();
            node.call::<()>("DEL maybeset:f");
        };
        evict();
        assert_fails(filter.create(&growing()), "delete the filter first");
        assert_fails(filter.upload(&copy, false), "delete the filter first");
        filter.upload(&copy, true).unwrap();
        assert_eq!(nodes.keys().len(), keys);
        evict();
        filter.delete().unwrap();
        filter.create(&growing()).unwrap();
    }
}

#[test]
fn a_server_that_evicts_is_refused_unless_that_is_allowed() {
    let nodes = Nodes::cluster(false, false);
    for policy in ["allkeys-lru", "volatile-ttl"] {
        nodes.0[2].call::<()>(&format!("CONFIG SET maxmemory-policy {policy}"));
        assert_fails(nodes.at("f").create(&growing()), policy);
        assert!(nodes.keys().is_empty());
    }
    nodes.at("f?allow=eviction").create(&growing()).unwrap();
    nodes.at("f").create(&growing()).unwrap();
    assert!(nodes.at("f").insert(1).unwrap());
}
