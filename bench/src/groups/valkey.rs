//! `valkey`: the servers' processor time for a key, against `BITFIELD` on the same servers.
//!
//! The peer is the usual Bloom filter on stock commands: one pipelined `BITFIELD` of seven one-bit
//! operations for each key, on a string the size of a filter of 10M keys, on one of the servers.

#[allow(dead_code)] // The tests of maybeset-valkey use the rest.
#[path = "../../../crates/maybeset-valkey/tests/servers/servers.rs"]
pub(super) mod servers;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use maybeset::integration::{ClaimId, Claims, Holder, LEASE};
use maybeset::prelude::*;
use maybeset::{Claimed, Keys};
use maybeset_valkey::ValkeyFilter;
use redis::InfoDict;
use servers::{Server, free_port, wait_until};

use crate::keys::{integers, scramble};
use crate::ratio::Ratio;
use crate::rounds::{Series, timed, turns};
use crate::table::{Table, figure};

const BATCH: u64 = 1000;
const ROUNDS: u64 = 15;
const STORED: u64 = 5_000_000;
const PEER_BITS: u64 = 95_850_584;
pub(super) const MODULE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../target/release/libmaybeset_module.so");

pub fn run() -> Result<()> {
    let version: InfoDict = Server::start("").call("INFO server");
    let version: Option<String> = version.get("valkey_version");
    println!("## Valkey {}: server time for a key\n", version.context("this needs valkey-server")?);
    let mut table =
        Table::new(&["Filter", "Module", "Work", "Ours", "BITFIELD", "Ratio", "One client"]);
    let mut claims = Table::new(&["Filter", "Module", "Claim and commit", "Insert", "Ratio"]);
    let bloom = |capacity| Options::new().kind(Kind::Bloom).capacity(capacity).rate(0.01);
    for module in [false, true] {
        let settings = if module { format!("--loadmodule {MODULE}") } else { String::new() };
        let single = || vec![Server::start(&settings)];
        let cases = [
            ("`bloom` of 10M at 1%", single(), bloom(10_000_000)),
            ("The same on three primaries", cluster(&settings)?, bloom(10_000_000)),
            ("`bloom` of 10^9 at 1%", single(), bloom(1_000_000_000)),
            ("`scalable` at 1e-9, with 5M", single(), Options::new().or_growing()),
        ];
        for (name, servers, options) in cases {
            rows(&mut table, (name, module), &servers, &options)?;
            claims_row(&mut claims, (name, module), &servers[0])?;
        }
    }
    table.print();
    println!("\n## Valkey: one client's time for a new key, with a claim and without\n");
    claims.print();
    Ok(())
}

fn cluster(settings: &str) -> Result<Vec<Server>> {
    let start = |_| {
        Server::start(&format!("--cluster-enabled yes --cluster-port {} {settings}", free_port()))
    };
    let servers: Vec<Server> = (0..3).map(start).collect();
    let addresses = servers.iter().map(|server| format!("127.0.0.1:{}", server.port));
    let made = Command::new("valkey-cli")
        .args(["--cluster", "create"])
        .args(addresses)
        .arg("--cluster-yes")
        .output()?;
    ensure!(made.status.success(), "{}", String::from_utf8_lossy(&made.stdout));
    let is_up =
        |server: &Server| server.call::<String>("CLUSTER INFO").contains("cluster_state:ok");
    wait_until("the cluster is up", || servers.iter().all(is_up));
    Ok(servers)
}

/// The seconds that the servers have run for, in their own code and in the kernel's.
fn processor_time(servers: &[Server]) -> f64 {
    let time = |info: InfoDict| {
        ["used_cpu_user", "used_cpu_sys"].map(|field| info.get(field).unwrap_or(f64::NAN))
    };
    servers.iter().flat_map(|server| time(server.call("INFO cpu"))).sum()
}

fn rows(
    table: &mut Table,
    (name, module): (&str, bool),
    servers: &[Server],
    options: &Options,
) -> Result<()> {
    let filter = ValkeyFilter::at(&servers[0].locator("f"))?;
    let local = Filter::from_options(&filter.prepare(options)?)?;
    local.insert_many(&integers(0..STORED))?;
    filter.upload(&local, false)?;
    drop(local);
    // The slot of this key is on the first primary.
    servers[0].call::<()>(&format!("SETBIT b {PEER_BITS} 0"));
    let mut connection = servers[0].connect()?;

    let mut next = STORED;
    for inserts in [true, false] {
        let [mut times, mut walls]: [[Series; 2]; 2] = Default::default();
        for round in 0..ROUNDS {
            for turn in turns(round, 2) {
                let batches = if turn == 0 && module { 100 } else { 10 };
                let before = processor_time(servers);
                let ((), wall) = timed(|| {
                    for _ in 0..batches {
                        let keys = integers(next..next + BATCH);
                        next += BATCH;
                        match (turn, inserts) {
                            (0, true) => drop(filter.insert_many(&keys)?),
                            (0, false) => drop(filter.contains_many(&keys)?),
                            _ => bitfield(&keys, inserts).exec(&mut connection)?,
                        }
                    }
                    Ok(())
                })?;
                let keys = (batches * BATCH) as f64;
                times[turn].push((processor_time(servers) - before) * 1e9 / keys);
                walls[turn].push(keys / wall);
            }
        }
        let ratio = if module { Ratio::Speed } else { Ratio::Cost };
        table.row([
            name.into(),
            if module { "yes" } else { "no" }.into(),
            if inserts { "insert" } else { "lookup" }.into(),
            figure(times[0].median(), " ns"),
            figure(times[1].median(), " ns"),
            ratio.peer_cell(&times[0], &times[1]),
            figure(walls[0].median() / 1e6, "M keys/s"),
        ]);
    }
    ensure!(
        !filter.contains_many(&integers(STORED - 9000..STORED))?.contains(&false),
        "the filter lost a key"
    );
    Ok(())
}

/// Goes on with the filter that [`rows`] has left.
fn claims_row(table: &mut Table, (name, module): (&str, bool), server: &Server) -> Result<()> {
    let (filter, holder) = (ValkeyFilter::at(&server.locator("f"))?, Holder::random()?);
    let (mut times, mut next): ([Series; 2], u64) = (Default::default(), 1 << 40);
    let batches = if module { 100 } else { 10 };
    for round in 0..ROUNDS {
        for turn in turns(round, 2) {
            let ((), wall) = timed(|| {
                for _ in 0..batches {
                    let mut keys = integers(next..next + BATCH);
                    let id = ClaimId { holder, number: next / BATCH };
                    next += BATCH;
                    if turn == 1 {
                        filter.insert_many_if_absent(&keys)?;
                        continue;
                    }
                    let mut answers = vec![Claimed::Seen; keys.len()];
                    Keys::with(&keys, |keys| filter.claim(id, LEASE, keys, &mut answers))?;
                    let mut answers = answers.into_iter();
                    keys.retain(|_| answers.next() == Some(Claimed::New));
                    Keys::with(&keys, |keys| filter.commit(id, Some(keys)))
                        .map_err(|stopped| stopped.cause)?;
                }
                Ok(())
            })?;
            times[turn].push(wall * 1e9 / (batches * BATCH) as f64);
        }
    }
    table.row([
        name.into(),
        if module { "yes" } else { "no" }.into(),
        figure(times[0].median(), " ns"),
        figure(times[1].median(), " ns"),
        Ratio::Cost.cell(&times[0], &times[1]),
    ]);
    Ok(())
}

fn bitfield(keys: &[u64], inserts: bool) -> redis::Pipeline {
    let mut pipeline = redis::pipe();
    for &key in keys {
        pipeline.cmd("BITFIELD").arg("b");
        for bit in (0..7).map(|number| scramble(key.wrapping_add(number)) % PEER_BITS) {
            if inserts {
                pipeline.arg(("SET", "u1", bit, 1))
            } else {
                pipeline.arg(("GET", "u1", bit))
            };
        }
    }
    pipeline
}
