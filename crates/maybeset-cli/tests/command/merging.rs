//! `merge`, and `--like`, which makes filters that can be merged.

use crate::sandbox::{Sandbox, assert_near, urls};

/// `a.mbs` holds 0 to 999, and `b.mbs` 500 to 1499.
fn with_pair(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.feed(&format!("build a.mbs --capacity 3000 {flags}"), urls(0..1000)).succeeds();
    sandbox.feed("build b.mbs --like a.mbs", urls(500..1500)).succeeds();
    sandbox
}

#[test]
fn a_union_holds_every_key_and_counts_the_shared_ones_once() {
    for flags in ["", "--kind classic", "--seed 3 --rate 1e-8", "--keyed --rate 1e-12"] {
        let sandbox = with_pair(flags);
        sandbox.feed("build c.mbs --like b.mbs", "c\n").succeeds();
        sandbox.run("merge out.mbs a.mbs b.mbs c.mbs").succeeds().prints("");
        assert_eq!(sandbox.members("out.mbs", &(urls(0..2000) + "c\n")), urls(0..1500) + "c\n");
        assert_near(sandbox.info("out.mbs")["estimated_keys"].as_f64().unwrap(), 1500.0, 0.05);
        assert_eq!(sandbox.members("a.mbs", &urls(0..2000)), urls(0..1000));
    }
}

#[test]
fn an_intersection_holds_the_shared_keys() {
    let sandbox = with_pair("");
    for (out, inputs) in [("out.mbs", "a.mbs b.mbs"), ("b.mbs", "a.mbs b.mbs")] {
        sandbox.run(&format!("merge --intersect {out} {inputs}")).succeeds();
        assert_eq!(sandbox.members(out, &urls(0..2000)), urls(500..1000));
    }
}

#[test]
fn a_merge_in_place_is_seen_by_a_running_check() {
    let sandbox = with_pair("");
    let mut check = sandbox.start("check a.mbs");
    check.echo(&urls(0..1));
    sandbox.run("merge a.mbs b.mbs ./a.mbs").succeeds();
    check.send(urls(1..2000));
    check.finish().succeeds().prints(urls(0..1500));
    sandbox.assert_sealed("a.mbs");
}

#[test]
fn an_output_that_is_not_an_input_is_replaced_only_with_force() {
    let sandbox = with_pair("");
    sandbox.run("merge a.mbs b.mbs").fails(&["a.mbs: already exists", "--force"]);
    sandbox.assert_holds("a.mbs", &urls(0..1000));
    sandbox.run("merge --force a.mbs b.mbs").succeeds();
    assert_eq!(sandbox.members("a.mbs", &urls(0..2000)), urls(500..1500));
}

#[test]
fn a_mismatch_is_named_and_changes_no_key() {
    let sandbox = with_pair("");
    for (flags, phrases) in [
        ("--capacity 4000", ["capacity", "3000", "4000"]),
        ("--capacity 3000 --rate 1%", ["rate", "1e-6", "0.01"]),
        ("--capacity 3000 --kind classic", ["kind", "bloom", "classic"]),
        ("--capacity 3000 --keys int", ["key type", "bytes", "int"]),
        ("--capacity 3000 --seed 77", ["seed", " 0", "77"]),
        ("--capacity 3000 --keyed", ["seed", " 0", "a secret"]),
    ] {
        sandbox.run(&format!("build odd.mbs --force {flags} /dev/null")).succeeds();
        for out in ["out.mbs", "a.mbs"] {
            let outcome = sandbox.run(&format!("merge {out} a.mbs b.mbs odd.mbs"));
            outcome.fails(&phrases).says(&["odd.mbs"]);
        }
        sandbox.run("merge a.mbs a.mbs odd.mbs").fails(&phrases);
        assert_eq!(sandbox.members("a.mbs", &urls(0..2000)), urls(0..1000));
        sandbox.assert_sealed("a.mbs");
        assert!(!sandbox.path("out.mbs").exists());
    }
}

#[test]
fn the_other_kinds_are_refused() {
    for kind in ["scalable", "counting", "cuckoo", "static", "window --window 1h"] {
        let sandbox = Sandbox::new();
        sandbox.feed(&format!("build a.mbs --kind {kind}"), "a\n").succeeds();
        sandbox.feed("build b.mbs --like a.mbs", "b\n").succeeds();
        let name = kind.split(' ').next().unwrap();
        for out in ["out.mbs", "a.mbs"] {
            let outcome = sandbox.run(&format!("merge {out} a.mbs b.mbs"));
            outcome.fails(&[
                &format!("a {name} filter cannot be merged"),
                "bloom, classic and elastic",
            ]);
        }
        assert_eq!(sandbox.members("a.mbs", "a\nb\n"), "a\n");
        assert_eq!(sandbox.files(), ["a.mbs", "b.mbs"]);
    }
}

#[test]
fn like_takes_the_settings_of_every_kind_and_none_of_the_keys() {
    for flags in ["--counter-bits 8", "--kind cuckoo", "--kind static", "--window 90s"] {
        let sandbox = Sandbox::new();
        sandbox.feed(&format!("build a.mbs --keyed --rate 1e-9 {flags}"), "a\n").succeeds();
        sandbox.feed("build b.mbs --like a.mbs", "b\n").succeeds();
        assert_eq!(sandbox.members("b.mbs", "a\nb\n"), "b\n");
        let (a, b) = (sandbox.info("a.mbs"), sandbox.info("b.mbs"));
        for name in
            ["kind", "capacity", "rate", "hash", "counter_bits", "fingerprint_bits", "window"]
        {
            assert_eq!(a[name], b[name], "{flags}: {name}");
        }
    }
}

#[test]
fn a_state_is_held_to_the_window_and_the_counters_of_like() {
    for (model, state, phrases) in [
        ("--window 1m", "--window 2m", ["window", "60s", "120s"]),
        ("--counter-bits 4", "--counter-bits 8", ["counter bits", "4", "8"]),
    ] {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("build a.mbs {model} /dev/null")).succeeds();
        sandbox.run(&format!("build s.mbs {state} /dev/null")).succeeds();
        sandbox.run("dedup --state s.mbs --like a.mbs").fails(&phrases);
        sandbox.run(&format!("dedup --state s.mbs {model}")).fails(&phrases);
        sandbox.run("dedup --state s.mbs --like s.mbs").succeeds();
    }
}

#[test]
fn a_file_that_is_no_filter_does_not_merge_even_with_itself() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "a\n");
    sandbox.run("merge list list").fails(&["list: not a maybeset filter"]);
}

#[test]
fn a_union_past_the_capacity_is_warned_of() {
    let sandbox = with_pair("");
    sandbox.feed("add b.mbs", urls(2000..3900)).succeeds();
    for out in ["out.mbs", "a.mbs"] {
        sandbox
            .run(&format!("merge {out} a.mbs b.mbs --when-full overfill"))
            .exits(0)
            .says(&["capacity of 3000"]);
    }
}

#[test]
fn like_refuses_a_flag_that_contradicts_it() {
    let outcome = with_pair("").run("build c.mbs --like a.mbs --capacity 7");
    outcome.fails(&["a.mbs", "capacity", "3000", "7"]);
}
