//! `dedup --state` from one run to the next.

use crate::sandbox::{Sandbox, urls};

#[test]
fn a_state_is_created_and_then_continued() {
    let sandbox = Sandbox::new();
    sandbox.feed("dedup --state s.mbs", "a\nb\na\n").succeeds().prints("a\nb\n");
    sandbox.feed("dedup --state s.mbs", "c\nb\r\nc\n").succeeds().prints("c\n");
    sandbox.feed("dedup --state s.mbs", "a\nb\nc\n").succeeds().prints("");
    sandbox.assert_sealed("s.mbs");
    let info = sandbox.info("s.mbs");
    assert_eq!((&info["kind"], &info["rate"]), (&"scalable".into(), &1e-9.into()));
    assert_eq!(sandbox.files(), ["s.mbs"]);
}

#[test]
fn a_state_forgets_nothing_as_it_grows_over_many_runs() {
    let sandbox = Sandbox::new();
    let mut seen = 0;
    for total in [1, 10, 11, 30, 31, 1000, 50_000] {
        let outcome = sandbox.feed("dedup --state s.mbs --capacity 10", urls(0..total));
        outcome.succeeds().prints(urls(seen..total));
        seen = total;
    }
    assert!(sandbox.info("s.mbs")["layers"].as_u64().unwrap() > 10);
    sandbox.assert_holds("s.mbs", &urls(0..seen));
    sandbox.assert_sealed("s.mbs");
}

#[test]
fn repeating_a_line_does_not_grow_a_state() {
    let sandbox = Sandbox::new();
    sandbox.feed("dedup --state s.mbs --capacity 1", "a\n".repeat(100_000)).prints("a\n");
    sandbox.feed("add s.mbs", "a\n".repeat(100_000)).succeeds();
    assert_eq!(sandbox.info("s.mbs")["layers"], 1);
}

#[test]
fn a_built_filter_serves_as_a_state() {
    let sandbox = Sandbox::new();
    sandbox.feed("build s.mbs --capacity 100 --keys int --seed 9", "1\n").succeeds();
    sandbox.feed("add s.mbs", "2\n").succeeds();
    sandbox.feed("dedup --state s.mbs", "01\n02\n03\n").succeeds().prints("03\n");
    sandbox.assert_holds("s.mbs", "1\n2\n3\n");
}

#[test]
fn reopening_with_other_parameters_names_both_values() {
    let sandbox = Sandbox::new();
    let flags = "--capacity 500 --rate 0.001 --seed 41";
    sandbox.feed(&format!("dedup --state s.mbs {flags}"), "1\n").succeeds();
    let before = sandbox.read("s.mbs");
    for (flag, phrases) in [
        ("--rate 2%", ["rate", "0.001", "0.02"]),
        ("--capacity 600", ["capacity", "500", "600"]),
        ("--kind classic", ["kind", "scalable", "classic"]),
        ("--keys int", ["key type", "bytes", "int"]),
        ("--seed 42", ["seed", "41", "42"]),
        ("--keyed", ["hash", "fast128", "keyed"]),
    ] {
        let outcome = sandbox.feed(&format!("dedup --state s.mbs {flag}"), "2\n");
        outcome.fails(&phrases).says(&["s.mbs"]).prints("");
    }
    assert!(sandbox.read("s.mbs") == before);
    sandbox.feed("dedup --state s.mbs --rate 0.1% --capacity 5e2", "1\n2\n").prints("2\n");
}

#[test]
fn reopening_like_a_filter_that_differs_is_refused() {
    let sandbox = Sandbox::new();
    for (name, flag) in [("a", "--seed 41"), ("b", "--seed 42"), ("c", "--keyed"), ("d", "--keyed")]
    {
        sandbox.run(&format!("build {name}.mbs --capacity 100 {flag}")).succeeds();
    }
    for (state, like, other, phrases) in
        [("s", "a", "b", &["seed", "41", "42"][..]), ("t", "c", "d", &["secret"])]
    {
        let dedup = |like| format!("dedup --state {state}.mbs --like {like}.mbs");
        sandbox.feed(&dedup(like), "1\n").succeeds().prints("1\n");
        sandbox.feed(&dedup(other), "2\n").fails(phrases).prints("");
        sandbox.feed(&dedup(like), "1\n2\n").succeeds().prints("2\n");
    }
}

#[test]
fn a_file_that_is_no_filter_is_never_taken_over_as_a_state() {
    let sandbox = Sandbox::new();
    for contents in ["", "my only copy\n"] {
        sandbox.write("notes", contents);
        sandbox.feed("dedup --state notes", "a\n").fails(&["not a maybeset filter"]).prints("");
        assert_eq!(sandbox.text("notes"), contents);
    }
}
