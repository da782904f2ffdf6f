//! Several processes on one file.

use std::io::Read;
use std::thread;

use crate::sandbox::{Running, Sandbox, Tap, urls, wait_until};

#[track_caller]
fn assert_each_line_once(outputs: &[String], lines: &str) {
    let mut printed: Vec<_> = outputs.iter().flat_map(|output| output.lines()).collect();
    let mut expected: Vec<_> = lines.lines().collect();
    assert_eq!(printed.len(), expected.len());
    printed.sort_unstable();
    expected.sort_unstable();
    assert!(printed == expected);
}

#[test]
fn runs_that_race_to_create_and_grow_a_state_print_each_line_once() {
    let (sandbox, all) = (Sandbox::new(), urls(0..120_000));
    sandbox.write("forward", &all);
    sandbox.write("backward", all.split_inclusive('\n').rev().collect::<String>());
    let runs: Vec<_> = (["forward", "backward"].iter().cycle().take(8))
        .map(|name| sandbox.start(&format!("dedup --state s.mbs --capacity 100 {name}")))
        .collect();
    let outputs: Vec<_> = runs.into_iter().map(|run| run.finish().exits(0).text()).collect();
    assert_each_line_once(&outputs, &all);
    sandbox.assert_holds("s.mbs", &all);
    sandbox.assert_sealed("s.mbs");
}

#[test]
fn a_run_that_must_wait_says_so_once_and_lookups_go_on() {
    let sandbox = Sandbox::new();
    sandbox.feed("dedup --state s.mbs", "old\n").succeeds();
    sandbox.write("first", urls(0..60_000));
    sandbox.write("second", urls(0..90_000));
    let (mut reader, writer) = std::io::pipe().unwrap();
    let first = Running::new(sandbox.command("dedup --state s.mbs first").stdout(writer));
    // Its batch is larger than the pipe, so its turn lasts until more is read.
    let mut start = [0];
    reader.read_exact(&mut start).unwrap();

    let second = sandbox.start("dedup --state s.mbs second");
    second.stderr.wait_for("s.mbs: in use by another process; waiting");
    sandbox.assert_holds("s.mbs", "old\n");

    let output = Tap::new(std::io::Cursor::new(start).chain(reader));
    first.finish().exits(0);
    let second = second.finish();
    assert_eq!(second.exits(0).stderr.lines().count(), 1);
    let outputs = [String::from_utf8(output.finish()).unwrap(), second.text()];
    assert_each_line_once(&outputs, &urls(0..90_000));
}

#[test]
fn idle_runs_keep_nobody_out_and_see_what_the_others_record() {
    let sandbox = Sandbox::new();
    let mut dedup = sandbox.start("dedup --state s.mbs --capacity 10");
    dedup.echo("first\n");
    let mut check = sandbox.start("check s.mbs");
    check.echo("first\n");
    sandbox.feed("dedup --state s.mbs", urls(0..1000) + "first\n").exits(0).prints(urls(0..1000));
    dedup.send(&urls(0..1001));
    check.send(&urls(0..1000));
    dedup.finish().exits(0).prints(format!("first\n{}", urls(1000..1001)));
    check.finish().succeeds().prints(format!("first\n{}", urls(0..1000)));
}

#[test]
fn concurrent_adds_lose_no_key() {
    for flags in
        ["--capacity 200k", "--kind classic --capacity 200k", "--kind scalable --capacity 9"]
    {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("build f.mbs {flags}")).succeeds();
        let lists = [urls(0..100_000), urls(100_000..190_000)];
        thread::scope(|scope| {
            for list in &lists {
                scope.spawn(|| _ = sandbox.feed("add f.mbs", &**list).exits(0));
            }
        });
        sandbox.assert_holds("f.mbs", &lists.concat());
        sandbox.assert_sealed("f.mbs");
    }
}

/// Filters to replace a running command's with: like it, and hashed in other ways.
const REPLACEMENTS: [&str; 4] = ["", "--seed 7", "--keyed", "--kind scalable"];

fn rebuild(sandbox: &Sandbox, flags: &str, keys: &str) {
    sandbox.feed(&format!("build f.mbs --force --capacity 1000 {flags}"), keys).succeeds();
}

#[test]
fn a_running_check_moves_to_a_rebuilt_filter() {
    for flags in REPLACEMENTS {
        let sandbox = Sandbox::new();
        rebuild(&sandbox, "", "old\nboth\n");
        let mut check = sandbox.start("check f.mbs");
        check.echo("old\n");
        rebuild(&sandbox, flags, "both\nnew\n");
        check.send("old\nboth\nnew\n");
        check.finish().succeeds().prints("old\nboth\nnew\n");
    }
}

#[test]
fn a_running_add_moves_to_a_rebuilt_filter() {
    for flags in REPLACEMENTS {
        let sandbox = Sandbox::new();
        rebuild(&sandbox, "", "");
        let mut add = sandbox.start("add f.mbs");
        add.send("early\n");
        wait_until("the key", || sandbox.members("f.mbs", "early\n") == "early\n");
        rebuild(&sandbox, flags, "new\n");
        add.send("late\n");
        add.finish().succeeds();
        assert_eq!(sandbox.members("f.mbs", "early\nnew\nlate\n"), "new\nlate\n");
        sandbox.assert_sealed("f.mbs");
    }
}

#[test]
fn a_running_dedup_moves_to_a_rebuilt_state() {
    for flags in REPLACEMENTS {
        let sandbox = Sandbox::new();
        rebuild(&sandbox, "", "");
        let mut dedup = sandbox.start("dedup --state f.mbs --duplicates dropped");
        dedup.echo("early\n");
        rebuild(&sandbox, flags, "new\n");
        dedup.send("new\nlate\nlate\nearly\n");
        dedup.finish().succeeds().prints("early\nlate\nearly\n");
        assert_eq!(sandbox.text("dropped"), "new\nlate\n");
        sandbox.assert_holds("f.mbs", "early\nnew\nlate\n");
    }
}

#[test]
fn a_running_check_follows_a_change_of_key_type() {
    let sandbox = Sandbox::new();
    rebuild(&sandbox, "--keys int", "1\n");
    let mut check = sandbox.start("check f.mbs");
    check.echo("01\n");
    rebuild(&sandbox, "", "2\nword\nmore\n");
    check.send("word\n02\n2\n");
    check.send("more\n");
    check.finish().succeeds().prints("01\nword\n2\nmore\n");

    let mut check = sandbox.start("check f.mbs");
    check.echo("word\n");
    rebuild(&sandbox, "--keys int", "3\n");
    check.send("03\n\nword\n");
    check.finish().fails(&["standard input:4: "]).prints("word\n03\n");
}

#[test]
fn a_key_in_every_version_is_always_found_under_constant_rebuilding() {
    let (sandbox, keys) = (Sandbox::new(), urls(0..1000));
    rebuild(&sandbox, "", &keys);
    let mut check = sandbox.start("check -v f.mbs");
    thread::scope(|scope| {
        let builder = scope
            .spawn(|| (1..20).for_each(|seed| rebuild(&sandbox, &format!("--seed {seed}"), &keys)));
        while !builder.is_finished() {
            check.send(&keys);
        }
    });
    check.finish().exits(1).is_quiet().prints("");
}
