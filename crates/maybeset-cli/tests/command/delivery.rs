//! `dedup --state` records a line only once it has been read from its pipe, or synced to its disk.
#![cfg(target_os = "linux")]

use std::io::{PipeReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::io::ioctl_fionread;
use rustix::process::Signal;

use crate::sandbox::{Running, Sandbox, Tap, urls, wait_until};
use crate::serving::server::Server;

/// A run whose output has reached its pipe, and has not been read.
fn unread_run(sandbox: &Sandbox, arguments: &str) -> (Running, PipeReader) {
    let (reader, writer) = std::io::pipe().unwrap();
    let run = Running::new(sandbox.command(arguments).stdout(writer));
    wait_until("output", || ioctl_fionread(&reader).unwrap() > 0);
    (run, reader)
}

#[test]
fn lines_that_nobody_read_are_not_recorded_in_a_file_or_on_a_server() {
    let (sandbox, input) = (Sandbox::new(), urls(0..1000));
    sandbox.write("input", &input);
    let server = Server::start(&sandbox, "d");
    for state in ["s.mbs".into(), format!("{}/s", server.url())] {
        let dedup = format!("dedup --state {state} input");
        let (run, reader) = unread_run(&sandbox, &dedup);
        drop(reader);
        run.finish().succeeds();
        sandbox.bash(&format!("maybeset {dedup} | mistyped-command")).exits(127);
        sandbox.bash(&format!("maybeset {dedup} | head -c 10")).succeeds();
        sandbox.run(&dedup).succeeds().prints(&input);
        sandbox.run(&dedup).succeeds().prints("");
    }
}

#[test]
fn a_socket_counts_as_a_pipe_does() {
    let (sandbox, input) = (Sandbox::new(), urls(0..1000));
    sandbox.write("input", &input);
    for reads in [false, true] {
        let (reader, writer) = UnixStream::pair().unwrap();
        let run =
            Running::new(sandbox.command("dedup --state s input").stdout(OwnedFd::from(writer)));
        wait_until("output", || ioctl_fionread(&reader).unwrap() > 0);
        let output = reads.then(|| Tap::new(reader));
        run.finish().succeeds();
        let output = String::from_utf8(output.map(Tap::finish).unwrap_or_default()).unwrap();
        assert!(sandbox.members("s", &input) == output && (output == input) == reads);
    }
}

#[test]
fn whichever_side_stops_only_what_was_read_is_recorded() {
    let input = urls(0..50_000);
    for signal in [None, Some(Signal::INT), Some(Signal::KILL)] {
        let sandbox = Sandbox::new();
        sandbox.write("input", &input);
        let (run, mut reader) = unread_run(&sandbox, "dedup --state s.mbs input");
        let mut read = vec![0; 1_000_000];
        reader.read_exact(&mut read).unwrap();
        wait_until("a record", || !sandbox.members("s.mbs", &urls(15_000..15_001)).is_empty());
        match signal {
            Some(signal) => run.signal(signal),
            None => drop(reader),
        }
        run.wait().is_quiet();
        let held =
            sandbox.assert_holds_only_written("s.mbs", &input, str::from_utf8(&read).unwrap());
        sandbox.run("dedup --state s.mbs input").succeeds().prints(urls(held..50_000));
        assert_eq!(sandbox.files(), ["input", "s.mbs"]);
    }
}

#[test]
fn a_line_on_its_way_is_a_repeat_to_other_runs_until_its_own_run_fails() {
    for flags in ["", "--claim-first", "> out; cat out", "--output out; cat out"] {
        let sandbox = Sandbox::new();
        sandbox.write("first", urls(0..1000));
        sandbox.write("second", urls(500..1500));
        let (stalled, reader) = unread_run(&sandbox, "dedup --state s.mbs first first");
        let second = sandbox.bash(&format!("maybeset dedup --state s.mbs second {flags}"));
        second.exits(0).prints(urls(1000..1500));
        drop(reader);
        stalled.finish().exits(0);
        sandbox.run("dedup --state s.mbs first second").succeeds().prints(urls(0..1000));
    }
}

#[test]
fn each_key_goes_into_the_generation_of_its_own_time() {
    let sandbox = Sandbox::new();
    let rows = (0..3000).map(|row| format!("{},{}\n", row % 97 + row % 13, 1_700_000_000 + row));
    sandbox.write("log.csv", format!("ip,ts\n{}", rows.collect::<String>()));
    let dedup = "maybeset dedup --field ip --window 100s --time ts log.csv";
    let expected = sandbox.bash(dedup).succeeds().text();
    for rest in ["a | (sleep 0.1; cat)", "b > out; cat out"] {
        sandbox.bash(&format!("{dedup} --state {rest}")).succeeds().prints(&expected);
    }
}

/// The kernel may write the state's pages back at any time, so they must not change before the sync.
#[test]
fn the_state_takes_no_key_before_the_output_is_synced() {
    let (sandbox, input) = (Sandbox::new(), urls(0..30_000));
    sandbox.write("input", &input);
    for fault in ["error=EIO", "signal=KILL"] {
        let strace = format!("strace -f -o trace -e trace=fdatasync -e inject=fdatasync:{fault}");
        sandbox.run("dedup --state s.mbs /dev/null").succeeds();
        let outcome =
            sandbox.bash(&format!("{strace} maybeset dedup --state s.mbs input > out; exit $?"));
        if fault == "error=EIO" {
            outcome.fails(&["standard output: cannot write", "Input/output error"]);
        }
        assert!(sandbox.size("out") > 0);
        assert_eq!(sandbox.members("s.mbs", &input), "");
    }
    sandbox.bash("maybeset dedup --state s.mbs input input > out").succeeds();
    assert!(sandbox.text("out") == input);
    sandbox.assert_holds("s.mbs", &input);
}
