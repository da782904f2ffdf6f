//! What `info` reports.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_near, urls};

#[test]
fn json_gives_the_settings_and_the_estimates() {
    let sandbox = Sandbox::new();
    sandbox.feed("build f.mbs --capacity 10k --rate 1% --seed 5", urls(0..10_000)).succeeds();
    let info = sandbox.info("f.mbs");
    let settings = json!({
        "kind": "bloom", "keys": "bytes", "capacity": 10_000, "rate": 0.01, "seed": 5,
        "layers": 1, "format": 1, "overfull": false, "may_have_lost_writes": false,
    });
    for (name, value) in settings.as_object().unwrap() {
        assert_eq!(&info[name], value, "{name}");
    }
    assert_near(info["estimated_keys"].as_f64().unwrap(), 10_000.0, 0.03);
    assert_near(info["estimated_rate"].as_f64().unwrap(), 0.01, 0.3);
    // The textbook filter takes 11,982 bytes.
    assert!((11_982..13_800).contains(&info["bytes"].as_u64().unwrap()));
}

#[test]
fn the_table_has_a_row_for_each_field() {
    let sandbox = Sandbox::new();
    sandbox.run("build f.mbs --kind classic --capacity 123").succeeds();
    let table = sandbox.run("info f.mbs").succeeds().text();
    assert_eq!(table.lines().count(), sandbox.info("f.mbs").as_object().unwrap().len());
    for row in ["kind classic", "capacity 123", "rate 1e-6", "estimated keys 0", "overfull no"] {
        assert!(table.lines().any(|line| line.split_whitespace().eq(row.split(' '))), "{table}");
    }
}

#[test]
fn the_version_changes_with_the_contents_and_only_then() {
    let sandbox = Sandbox::new();
    let version_after = |arguments, keys| {
        sandbox.feed(arguments, keys).succeeds();
        sandbox.info("f.mbs")["version"].as_str().unwrap().to_owned()
    };
    let built = version_after("build f.mbs --capacity 100", "a\n");
    assert_eq!(version_after("add f.mbs", "a\n"), built);
    let added = version_after("add f.mbs", "b\n");
    assert_ne!(added, built);
    assert_eq!(version_after("dedup --state f.mbs", "b\n"), added);
    assert_ne!(version_after("dedup --state f.mbs", "c\n"), added);
    assert_ne!(version_after("build f.mbs --capacity 100 --force", "z\n"), built);
}

#[test]
fn repeated_keys_are_counted_once() {
    for kind in ["bloom", "classic", "scalable"] {
        let sandbox = Sandbox::new();
        let arguments = format!("build f.mbs --kind {kind} --capacity 2000");
        sandbox.feed(&arguments, urls(0..1000).repeat(100)).succeeds();
        assert_near(sandbox.info("f.mbs")["estimated_keys"].as_f64().unwrap(), 1000.0, 0.03);
    }
}

#[test]
fn each_kind_shows_its_own_fields_and_no_other_s() {
    let sandbox = Sandbox::new();
    let own = ["counter_bits", "stuck_counters", "fingerprint_bits", "window", "time"];
    for (flags, fields, row) in [
        ("--kind bloom", &own[..0], "kind bloom"),
        ("--kind counting", &own[..2], "stuck counters 0"),
        ("--kind cuckoo", &own[2..3], "kind cuckoo"),
        ("--kind static --rate 1%", &own[2..3], "fingerprint bits 7"),
        ("--window 90s", &own[3..], "window 1m 30s"),
    ] {
        sandbox.feed(&format!("build f.mbs --force {flags}"), "a\n").succeeds();
        let info = sandbox.info("f.mbs");
        assert_eq!(
            own.into_iter().filter(|name| info.get(name).is_some()).collect::<Vec<_>>(),
            fields
        );
        let table = sandbox.run("info f.mbs").succeeds().text();
        assert!(table.lines().any(|line| line.split_whitespace().eq(row.split(' '))), "{table}");
    }
}
