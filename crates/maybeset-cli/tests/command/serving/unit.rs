//! The systemd unit, as `systemd-analyze` reads it.

use crate::sandbox::{Outcome, Sandbox};

const UNIT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/maybeset.service");

/// Runs `systemd-analyze` on the unit, with the program that was built and with one more line.
fn analyze(arguments: &str, line: &str) -> Outcome {
    let (sandbox, unit) = (Sandbox::new(), std::fs::read_to_string(UNIT).unwrap());
    let unit = unit.replace("/usr/local/bin/maybeset", env!("CARGO_BIN_EXE_maybeset"));
    sandbox.write("maybeset.service", unit.replace("[Install]", &format!("{line}\n[Install]")));
    sandbox.bash(&format!("systemd-analyze {arguments} ./maybeset.service"))
}

#[test]
#[ignore = "needs systemd-analyze; run scripts/test-server-tools"]
fn systemd_accepts_the_unit_and_finds_it_little_exposed() {
    // Without this flag, a line that systemd ignores is only a warning.
    let verify = "verify --recursive-errors=no";
    analyze(verify, "").succeeds();
    analyze(verify, "ProtectSistem=strict").exits(1);
    let security = "security --offline=true --threshold=15";
    analyze(security, "").exits(0);
    analyze(security, "SystemCallFilter=").exits(1);
}
