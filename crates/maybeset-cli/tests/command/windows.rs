//! `--window`, by the clock. A busy machine may delay these tests, but cannot fail them.

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use crate::sandbox::{Sandbox, wait_until};

const WINDOW: Duration = Duration::from_millis(400);

#[test]
fn a_line_passes_again_after_its_window_however_often_it_was_dropped() {
    for state in ["", "--state s.mbs"] {
        let (sandbox, started) = (Sandbox::new(), Instant::now());
        let mut dedup = sandbox.start(&format!("dedup --window 400ms --capacity 100 {state}"));
        wait_until("the line to pass again", || {
            dedup.send("a\n");
            dedup.stdout.has("a\na\n")
        });
        assert!(started.elapsed() >= WINDOW);
        dedup.finish().succeeds();
    }
}

#[test]
fn a_state_keeps_its_window_from_run_to_run() {
    let sandbox = Sandbox::new();
    sandbox.feed("dedup --state long.mbs --window 1h", "a\na\n").succeeds().prints("a\n");
    sandbox.feed("build short.mbs --window 400ms", "a\n").succeeds();
    sleep(WINDOW.mul_f64(1.3));
    assert_eq!(sandbox.members("short.mbs", "a\n"), "");
    sandbox.feed("dedup --state short.mbs", "a\n").succeeds().prints("a\n");
    sandbox.feed("dedup --state long.mbs", "a\nb\n").succeeds().prints("b\n");
    sandbox.feed("dedup --state long.mbs --window 60m", "b\n").succeeds().prints("");
}

#[test]
fn add_starts_a_key_s_window_again() {
    let sandbox = Sandbox::new();
    // A round that took longer than the window shows nothing, and is run again.
    wait_until("a round without a delay", || {
        sandbox.feed("build f.mbs --force --window 1s --capacity 100", "a\nb\n").succeeds();
        sleep(Duration::from_millis(700));
        let added = Instant::now();
        sandbox.feed("add f.mbs", "a\n").succeeds();
        sleep(Duration::from_millis(600));
        let members = sandbox.members("f.mbs", "a\nb\n");
        let in_time = added.elapsed() < Duration::from_secs(1);
        assert!(members == "a\n" || !in_time, "{members:?}");
        in_time
    });
}

#[test]
fn info_gives_the_window_in_seconds_and_the_time() {
    let sandbox = Sandbox::new();
    for (window, seconds) in [("10m", 600.0), ("10M", 600.0), ("1.5h", 5400.0), ("250ms", 0.25)] {
        let before = SystemTime::now() - Duration::from_millis(1);
        sandbox.run(&format!("build f.mbs --force --window {window} /dev/null")).succeeds();
        let info = sandbox.info("f.mbs");
        assert_eq!(info["window"], seconds);
        let time = humantime::parse_rfc3339(info["time"].as_str().unwrap()).unwrap();
        assert!((before..=SystemTime::now()).contains(&time));
    }
}
