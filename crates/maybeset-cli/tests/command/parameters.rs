//! Values that no filter can have.

use crate::sandbox::Sandbox;

/// The input stays open, so the refusal must come before it is read.
#[track_caller]
fn assert_refused(flag: &str, phrases: &[&str]) {
    let sandbox = Sandbox::new();
    for command in ["build f.mbs", "dedup", "dedup --state s.mbs"] {
        sandbox.start(&format!("{command} {flag}")).wait().fails(phrases);
    }
    assert!(sandbox.files().is_empty());
}

#[test]
fn a_degenerate_capacity_is_refused_with_the_valid_range() {
    for capacity in ["0", "1e18", "1e30", "-1", "-1k", "1.5", "NaN", "many"] {
        assert_refused(&format!("--capacity {capacity}"), &["capacity", "1 to 10^13"]);
    }
}

#[test]
fn a_degenerate_rate_is_refused_with_the_valid_range() {
    for rate in ["0", "1", "2", "-1", "NaN", "inf", "100%", "1e-19"] {
        assert_refused(&format!("--rate {rate}"), &["rate", "at least 1e-18 and below 1"]);
    }
}

#[test]
fn an_unknown_name_is_refused_with_the_known_ones() {
    assert_refused("--kind blossom", &["bloom", "classic", "scalable"]);
    assert_refused("--keys float", &["bytes", "int"]);
}

#[test]
fn a_keyed_filter_takes_no_seed() {
    assert_refused("--keyed --seed 1", &["--keyed", "--seed"]);
}

#[test]
fn dedup_asks_for_the_capacity_of_a_kind_that_cannot_grow() {
    Sandbox::new().start("dedup --kind bloom").wait().fails(&["bloom", "--capacity"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_filter_too_large_for_memory_is_an_error_that_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.bash("ulimit -v 2000000; maybeset build f.mbs --capacity 1e12");
    outcome.fails(&["cannot allocate", "capacity"]);
    assert!(sandbox.files().is_empty());
}

#[test]
fn the_ends_of_the_ranges_work() {
    for kind in ["bloom", "classic", "scalable"] {
        for rate in ["1e-18", "0.999"] {
            let sandbox = Sandbox::new();
            let arguments = format!("build f.mbs --kind {kind} --capacity 1 --rate {rate}");
            sandbox.feed(&arguments, "a\n").succeeds();
            sandbox.assert_holds("f.mbs", "a\n");
        }
    }
}

#[test]
fn a_window_needs_a_length_in_range_with_a_unit() {
    for window in ["10", "-1m", "soon", "1e30d"] {
        assert_refused(&format!("--window {window}"), &["--window", "such as 90s"]);
    }
    for window in ["0s", "1ms", "4000d"] {
        assert_refused(&format!("--window {window}"), &["window", "10 ms to 3,650 days"]);
    }
    assert_refused("--kind window", &["--window 10m"]);
}

#[test]
fn a_setting_of_one_kind_is_refused_for_another() {
    assert_refused("--counter-bits 5", &["counter bits", "4 or 8"]);
    assert_refused("--kind cuckoo --counter-bits 8", &["cuckoo", "counting"]);
    assert_refused("--kind bloom --window 1m", &["bloom", "window"]);
    Sandbox::new().run("build f.mbs --kind static --capacity 5").fails(&["capacity", "static"]);
}
