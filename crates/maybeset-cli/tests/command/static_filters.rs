//! The `static` kind: built once, and only asked after that.

use crate::sandbox::{Sandbox, assert_near, urls};

#[test]
fn a_list_with_repeats_is_held_at_the_rate_of_its_fingerprints() {
    for flags in ["", "--keyed"] {
        let sandbox = Sandbox::new();
        let arguments = format!("build f.mbs --kind static --rate 1% {flags}");
        sandbox.feed(&arguments, urls(0..30_000).repeat(2) + "\n").succeeds();
        sandbox.assert_holds("f.mbs", &urls(0..30_000));
        sandbox.assert_sealed("f.mbs");
        assert_eq!(sandbox.info("f.mbs")["estimated_keys"], 30_000);
        let false_positives = sandbox.members("f.mbs", &urls(30_000..230_000)).lines().count();
        assert_near(false_positives as f64, 200_000.0 / 128.0, 0.15);
    }
}

#[test]
fn tiny_lists_build() {
    for (list, members) in [("", ""), ("1\n", "1\n"), ("1\n01\n2\n", "1\n2\n")] {
        let sandbox = Sandbox::new();
        sandbox.feed("build f.mbs --kind static --keys int --allow-empty", list).succeeds();
        assert_eq!(sandbox.members("f.mbs", "1\n2\n3\n"), members);
    }
}

#[test]
fn changes_are_refused_before_any_input() {
    let sandbox = Sandbox::new();
    sandbox.feed("build f.mbs --kind static", "a\n").succeeds();
    let before = sandbox.read("f.mbs");
    for arguments in ["add f.mbs", "dedup --state f.mbs"] {
        sandbox.start(arguments).wait().fails(&["f.mbs: a static filter cannot be changed"]);
    }
    for flags in ["--kind static", "--like f.mbs", "--kind static --state s.mbs"] {
        sandbox.start(&format!("dedup {flags}")).wait().fails(&["static", "another kind"]);
    }
    assert!(sandbox.read("f.mbs") == before);
    assert_eq!(sandbox.files(), ["f.mbs"]);
}
