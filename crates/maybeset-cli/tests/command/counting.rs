//! `check --counts`, and the counters behind it.

use crate::sandbox::Sandbox;

#[test]
fn members_are_printed_after_their_counts() {
    let sandbox = Sandbox::new();
    sandbox.feed("build f.mbs --kind counting --capacity 1000", "a\nb\na\na\n").succeeds();
    sandbox.feed("check --counts f.mbs", "x\nb\r\na").succeeds().prints("1\tb\r\n3\ta\n");
    sandbox.feed("remove f.mbs", "a\nb\n").succeeds();
    sandbox.feed("check --counts f.mbs", "a\nb\n").succeeds().prints("2\ta\n");
    sandbox.feed("check --counts f.mbs", "b\n").exits(1).prints("");
}

#[test]
fn a_full_counter_sticks_and_info_says_so() {
    for (bits, top) in [(4, 15), (8, 255)] {
        let sandbox = Sandbox::new();
        sandbox.feed(&format!("build f.mbs --counter-bits {bits}"), "a\n".repeat(300)).succeeds();
        sandbox.feed("remove f.mbs", "a\n".repeat(299)).exits(0).says(&["are stuck"]);
        sandbox.feed("check --counts f.mbs", "a\n").succeeds().prints(format!("{top}\ta\n"));
        let info = sandbox.info("f.mbs");
        assert_eq!((&info["kind"], &info["counter_bits"]), (&"counting".into(), &bits.into()));
        assert!(info["stuck_counters"].as_u64().unwrap() > 0);
    }
}

#[test]
fn counts_are_refused_where_there_are_none_to_print() {
    let sandbox = Sandbox::new();
    sandbox.run("build f.mbs --kind cuckoo /dev/null").succeeds();
    sandbox
        .start("check --counts f.mbs")
        .wait()
        .fails(&["f.mbs: ", "only elastic and counting filters"]);
    for flag in ["-v", "-c", "-q"] {
        sandbox.run(&format!("check --counts {flag} f.mbs")).fails(&["cannot be used with"]);
    }
}

#[test]
fn remove_says_that_a_key_has_further_copies() {
    let sandbox = Sandbox::new();
    sandbox
        .feed("build f.mbs --kind elastic --match domain", "a.test\nA.test\nb.test\n")
        .succeeds();
    sandbox.feed("remove f.mbs", "a.test\nb.test\n").exits(0).says(&["1 of the keys were still"]);
    sandbox.feed("remove f.mbs", "a.test\n").exits(0).is_quiet();
    sandbox.feed("check f.mbs", "a.test\nb.test\n").exits(1);
}
