//! `dedup` within one run: its output, `--duplicates` and `--stats`.

use crate::sandbox::{Sandbox, assert_near, urls};

#[test]
fn each_line_comes_out_once_and_in_order_without_options() {
    let sandbox = Sandbox::new();
    sandbox.feed("dedup", "b\na\nb\nc\na\na\n").succeeds().prints("b\na\nc\n");
    sandbox.run("dedup").succeeds().prints("");
    assert!(sandbox.files().is_empty());
}

#[test]
fn no_distinct_line_is_dropped_as_the_default_filter_grows() {
    let numbers: String = (0..2_200_000).map(|number| format!("{number}\n")).collect();
    Sandbox::new().feed("dedup", numbers.repeat(2)).succeeds().prints(&numbers);
}

#[test]
fn every_kind_removes_duplicates() {
    let input = urls(0..20_000) + &urls(10_000..30_000);
    for kind in ["bloom", "classic", "scalable"] {
        for state in ["", "--state s.mbs"] {
            let arguments = format!("dedup --kind {kind} --capacity 40k {state}");
            Sandbox::new().feed(&arguments, &input).succeeds().prints(urls(0..30_000));
        }
    }
}

#[test]
fn a_slow_pipe_sees_each_line_at_once() {
    for arguments in ["dedup", "dedup --state s.mbs", "dedup --stats --duplicates dropped"] {
        let sandbox = Sandbox::new();
        let mut dedup = sandbox.start(arguments);
        for number in 0..5 {
            dedup.echo(&urls(number..number + 1));
            dedup.send(urls(0..1));
        }
        dedup.finish().exits(0).prints(urls(0..5));
    }
}

#[test]
fn duplicates_gets_the_dropped_lines_unchanged() {
    let sandbox = Sandbox::new();
    sandbox.write("dropped", "left over from an earlier run\n");
    for arguments in ["dedup --duplicates dropped", "dedup --duplicates dropped --state s.mbs"] {
        sandbox.feed(arguments, b"a\n\xff\na\r\nb\n\xff\na").succeeds().prints(b"a\n\xff\nb\n");
        assert_eq!(sandbox.read("dropped"), b"a\r\n\xff\na\n");
    }
}

#[test]
fn stats_reports_lines_duplicates_time_and_memory_on_standard_error() {
    let outcome = Sandbox::new().feed("dedup --stats", urls(0..30_000) + &urls(0..12_345));
    outcome.exits(0).prints(urls(0..30_000));
    assert_eq!(outcome.number_before(" lines"), 42_345.0);
    assert_eq!(outcome.number_before(" kept"), 30_000.0);
    assert_eq!(outcome.number_before(" duplicates"), 12_345.0);
    assert!(outcome.number_before(" s,").is_finite());
    assert!((300.0..1000.0).contains(&outcome.number_before(" KiB of filter memory")));
    assert!(outcome.number_before(" expected to be wrongly dropped") < 30_000.0 * 1e-9);
}

/// Each line comes twice, so that the count of dropped lines does not give the answer away.
#[track_caller]
fn assert_expectation_is_near_the_truth(flags: &str, distinct: usize) {
    let sandbox = Sandbox::new();
    sandbox.write("input", (0..distinct).map(|n| format!("{n}\n{n}\n")).collect::<String>());
    let outcome = sandbox.run(&format!("dedup --stats {flags} input"));
    let truth = distinct - outcome.exits(0).text().lines().count();
    assert!(truth > 300, "{truth} are too few to measure");
    assert_near(outcome.number_before(" expected to be wrongly"), truth as f64, 0.15);
}

#[test]
fn stats_expects_about_as_many_wrongly_dropped_as_there_are() {
    assert_expectation_is_near_the_truth("--kind bloom --capacity 400k --rate 3%", 400_000);
    assert_expectation_is_near_the_truth("--kind classic --capacity 400k --rate 10%", 400_000);
    assert_expectation_is_near_the_truth("--kind scalable --capacity 1000 --rate 10%", 400_000);
}

#[test]
fn stats_expects_the_right_number_when_one_read_fills_the_filter() {
    assert_expectation_is_near_the_truth("--kind classic --capacity 20k --rate 10%", 20_000);
    assert_expectation_is_near_the_truth(
        "--kind bloom --capacity 5k --rate 1% --when-full overfill",
        15_000,
    );
}
