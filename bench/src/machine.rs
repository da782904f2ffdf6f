//! The report's opening: the hardware, settings and versions that the figures depend on.
//!
//! maybeset asks for huge pages and the peers do not, which matters where the kernel's setting is
//! `madvise`. Running with `GLIBC_TUNABLES=glibc.malloc.hugetlb=1` gives them to the peers too.

use std::{env, fs, thread};

use anyhow::Result;

use crate::contenders::boost;

const LOCK_FILE: &str = include_str!("../Cargo.lock");

const PEERS: [&str; 7] = [
    "fastbloom",
    "sbbf-rs-safe",
    "cuckoofilter",
    "qfilter",
    "xorf",
    "growable-bloom-filter",
    "foldhash",
];

pub fn print() -> Result<()> {
    let cpu = fs::read_to_string("/proc/cpuinfo")?;
    let pages =
        fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").unwrap_or_default();
    print!(
        "{} ({}), {} cores, transparent huge pages `{}`",
        between(&cpu, "model name\t: ", "\n"),
        env::consts::ARCH,
        thread::available_parallelism()?,
        between(&pages, "[", "]"),
    );
    if let Ok(tunables) = env::var("GLIBC_TUNABLES") {
        print!(", `GLIBC_TUNABLES={tunables}`");
    }
    let crates = PEERS.map(|name| {
        let version = between(LOCK_FILE, &format!("name = \"{name}\"\nversion = \""), "\"");
        format!("{name} {version}")
    });
    println!(".\nBoost {}, {}.", boost::version(), crates.join(", "));
    println!(
        "Times are medians. A ratio is the median over interleaved rounds, with its quartiles.\n"
    );
    Ok(())
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> &'a str {
    text.split_once(before)
        .and_then(|(_, rest)| rest.split_once(after))
        .map_or("unknown", |(found, _)| found)
}
