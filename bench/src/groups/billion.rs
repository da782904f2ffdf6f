//! `billion`: a `bloom` filter of 10^9 keys at 1%, against its plan.
//!
//! The keys are consecutive integers, which a weak hash would show. Memory is what the process
//! gained while it made and filled the filter.

use std::fs;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use maybeset::Plan;
use maybeset::prelude::*;

use crate::contenders::maybeset::integers_at;
use crate::contenders::{BATCH, RATE, count_true};
use crate::keys::FIRST_ABSENT;
use crate::table::{Table, figure};

const KEYS: u64 = 1_000_000_000;

/// A million hits, which measure the rate to 0.1%.
const ABSENT_KEYS: u64 = 100_000_000;

pub fn run() -> Result<()> {
    println!("## A billion keys at 1%\n");
    let options = integers_at(RATE).capacity(KEYS);
    let planned = Plan::new(&options)?.forecast(KEYS).context("the plan has no forecast")?;
    let before = resident_bytes()?;
    let filter = Bloom::from_options(&options)?;
    count(0..KEYS, |keys| filter.insert_many(keys))?;
    let bytes = resident_bytes()? - before;
    ensure!(count(0..KEYS, |keys| filter.contains_many(keys))? == KEYS, "keys were lost");
    let hits = count(FIRST_ABSENT..FIRST_ABSENT + ABSENT_KEYS, |keys| filter.contains_many(keys))?;

    let mut table = Table::new(&["Figure", "Measured", "Planned", "Off by"]);
    for (name, unit, measured, planned) in [
        ("Rate", "%", 100.0 * hits as f64 / ABSENT_KEYS as f64, 100.0 * planned.rate),
        ("Memory", " MB", bytes / 1e6, planned.bytes as f64 / 1e6),
    ] {
        let off = 100.0 * (measured / planned - 1.0);
        table.row([
            name.into(),
            figure(measured, unit),
            figure(planned, unit),
            format!("{off:+.2}%"),
        ]);
    }
    table.print();
    Ok(())
}

/// Counts the keys that `call` answers `true` for.
fn count(keys: Range<u64>, call: impl Fn(&[u64]) -> maybeset::Result<Vec<bool>>) -> Result<u64> {
    keys.clone().step_by(BATCH).try_fold(0, |sum, first| {
        let batch: Vec<u64> = (first..keys.end.min(first + BATCH as u64)).collect();
        Ok(sum + count_true(&call(&batch)?))
    })
}

fn resident_bytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}
