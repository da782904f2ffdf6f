//! A run that does not end still puts its keys on disk.

use crate::sandbox::{Running, Sandbox, wait_until};

/// Runs `test` on each command that writes in place, once it has stored a key.
fn while_running(test: impl Fn(&Sandbox, &mut Running) + Sync) {
    std::thread::scope(|scope| {
        for arguments in ["dedup --state f.mbs", "add f.mbs"] {
            let test = &test;
            scope.spawn(move || {
                let sandbox = Sandbox::new();
                sandbox.run("build f.mbs --capacity 100").succeeds();
                let mut running = sandbox.start(arguments);
                running.send("one\n");
                wait_until("the key", || sandbox.members("f.mbs", "one\n") == "one\n");
                test(&sandbox, &mut running);
                running.finish().exits(0);
            });
        }
    });
}

#[test]
fn an_idle_run_flushes() {
    while_running(|sandbox, _| sandbox.wait_for_flush("f.mbs"));
}

#[test]
fn a_run_that_is_never_idle_flushes() {
    while_running(|sandbox, running| {
        wait_until("a flush", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            // A flush shows only until the next line, and may come before it or because of it.
            let was_flushed = sandbox.is_flushed("f.mbs");
            running.send("one\n");
            was_flushed || sandbox.is_flushed("f.mbs")
        });
    });
}
