//! `--time`: windows that take their time from the records.

use std::time::{Duration, UNIX_EPOCH};

use maybeset::prelude::*;

use crate::sandbox::Sandbox;

const DEDUP: &str = "dedup --field k --time t --window 10m --capacity 100";

#[test]
fn the_answers_are_those_of_telling_the_window_each_record_s_time() {
    let options = Options::new().window(Duration::from_millis(1001)).rate(1e-9).caller_time();
    let window = Window::from_options(&options.capacity(100)).unwrap();
    let (mut input, mut expected) = (String::from("t,k\n"), String::from("t,k\n"));
    for number in 0..30_000_u64 {
        let scramble = number.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(20).wrapping_mul(31);
        // Some records are late.
        let (time, key) = (1_700_000_000_000 + 3 * number - scramble % 40, (scramble >> 32) % 300);
        let row = format!("{time},{key}\n");
        window.advance_to(UNIX_EPOCH + Duration::from_millis(time)).unwrap();
        if window.insert_if_absent(key).unwrap() {
            expected += &row;
        }
        input += &row;
    }
    assert!((5_000..25_000).contains(&expected.lines().count()));
    for flags in ["", "--state s.mbs", "--max-jump 60ms"] {
        let dedup = format!("dedup --field k --time t --window 1001ms --capacity 100 {flags}");
        Sandbox::new().feed(&dedup, &input).succeeds().prints(&expected);
    }
}

#[test]
fn a_state_goes_on_from_its_time() {
    let (sandbox, record) = (Sandbox::new(), |time: &str| format!("{{\"k\":1,\"t\":{time}}}\n"));
    let first = record("\"2024-03-01T12:00:00Z\"");
    sandbox.feed(&format!("{DEDUP} --state s.mbs"), &first).succeeds().prints(&first);
    let later = [record("\"2024-03-01 13:09:00+01:00\""), record("1709295180")];
    sandbox.feed("dedup --state s.mbs --field k --time t", later.concat()).prints(&later[1]);
    assert_eq!(sandbox.info("s.mbs")["time"], "2024-03-01T12:13:00.000Z");
}

#[test]
fn a_wild_time_stops_it_until_the_limit_is_raised() {
    let (sandbox, table) = (Sandbox::new(), "t,k\n0,a\n86400,a\n");
    let outcome = sandbox.feed(&format!("{DEDUP} --bad-records skip"), table);
    outcome.fails(&["standard input:3:", "1day", "--max-jump"]).prints("t,k\n0,a\n");
    sandbox.feed(&format!("{DEDUP} --max-jump 1d"), table).succeeds().prints(table);
}

#[test]
fn a_record_with_no_time_is_bad_and_is_passed_in_its_place() {
    let (sandbox, table) = (Sandbox::new(), "t,k\nsoon,a\n0,a\n,a\n900,a\n1/2/24,a\n");
    sandbox.feed(DEDUP, table).fails(&[":2:", "\"soon\" is not a time"]).prints("t,k\n");
    sandbox.feed(&format!("{DEDUP} --bad-records pass"), table).says(&["passed 3"]).prints(table);
}

#[test]
fn check_lets_time_pass_without_changing_the_file() {
    let sandbox = Sandbox::new();
    let build = "build f.mbs --window 10m --capacity 100 --field k --time t";
    sandbox.feed(build, "t,k\n0,old\n900,a\n").succeeds();
    sandbox.feed("add f.mbs --field k --time t", "t,k\n1500,b\n").succeeds();
    let before = sandbox.read("f.mbs");
    let table = "t,k\n1500,old\n1500,a\n2000,a\n2000,b\n2300,b\n";
    let outcome = sandbox.feed("check f.mbs --field k --time t", table);
    outcome.succeeds().prints("t,k\n1500,a\n2000,b\n");
    assert!(sandbox.read("f.mbs") == before);
    assert_eq!(sandbox.members("f.mbs", "old\na\nb\n"), "a\nb\n");
}

#[test]
fn the_wrong_source_of_time_is_an_error_that_names_the_flag() {
    let sandbox = Sandbox::new();
    sandbox.feed("build told.mbs --window 1h --time t", "t\n").succeeds();
    sandbox.run("build clock.mbs --window 1h").succeeds();
    for command in [
        "add told.mbs",
        "dedup --state told.mbs",
        "dedup --state told.mbs --window 1h",
        "build new.mbs --like told.mbs",
        "add clock.mbs --time t",
        "check clock.mbs --time t",
        "dedup --state clock.mbs --window 1h --time t",
        "dedup --state new.mbs --time t",
        "build new.mbs --time t",
    ] {
        sandbox.feed(command, "t\n1\n").fails(&["--time"]).prints("");
    }
    assert_eq!(sandbox.files(), ["clock.mbs", "told.mbs"]);
}

#[test]
fn a_spreadsheet_s_days_are_not_taken_for_seconds() {
    let sandbox = Sandbox::new();
    sandbox.feed(DEDUP, "t,k\n45352.5,a\n45353.5,a\n").fails(&[":2:", "spreadsheet"]);
    let seconds = "t,k\n25000,a\n26000,a\n";
    sandbox.feed(DEDUP, seconds).succeeds().prints(seconds);
}
