//! `open`: opening a 1 GB filter file read-only to look one key up, and `maybeset verify` on it.
//!
//! Each is timed with the file in the page cache, and after asking the kernel to drop it; a
//! virtual machine's host may still have it cached then. The filter is far from full, but has keys
//! on every page.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use maybeset::prelude::*;
use rustix::fs::{Advice, fadvise};

use crate::args::Args;
use crate::contenders::maybeset::bloom;
use crate::job::{Job, Usage};
use crate::keys::{KeySet, integers, scramble};
use crate::rounds::{Series, timed};
use crate::scratch::ScratchFile;
use crate::table::{Table, figure};

/// At about ten bits a key, this makes a gigabyte.
const CAPACITY: u64 = 800_000_000;
const KEYS_STORED: u64 = 8_000_000;

pub fn run(args: &Args) -> Result<()> {
    let scratch = ScratchFile::new("large.mbs", args.keep_data)?;
    let filter = bloom(KeySet::Int, CAPACITY)?;
    filter.insert_many(&integers(0..KEYS_STORED))?;
    filter.save(&scratch.path)?;
    drop(filter);
    let file = File::open(&scratch.path)?;
    file.sync_all()?;
    println!("## A filter file of {:.2} GB\n", file.metadata()?.len() as f64 / 1e9);

    let verify = Job::maybeset("verify").arg(&scratch.path);
    let [mut cold_open, mut warm_open]: [Series; 2] = Default::default();
    let [mut cold_verify, mut warm_verify]: [Usage; 2] = Default::default();
    for round in 0..args.rounds {
        fadvise(&file, 0, None, Advice::DontNeed)?;
        cold_open.push(open_and_look_up(&scratch.path, scramble(round))?);
        fadvise(&file, 0, None, Advice::DontNeed)?;
        verify.time(&mut cold_verify)?;
        verify.time(&mut warm_verify)?;
        warm_open.push(open_and_look_up(&scratch.path, scramble(round))?);
    }

    let mut table = Table::new(&["Work", "Cached", "Not cached"]);
    table.row([
        "Open and look one key up".into(),
        figure(warm_open.median(), " ms"),
        figure(cold_open.median(), " ms"),
    ]);
    table.row(["`maybeset verify`".into(), warm_verify.time(), cold_verify.time()]);
    table.print();
    Ok(())
}

/// Returns the milliseconds taken, closing included.
fn open_and_look_up(path: &Path, member: u64) -> Result<f64> {
    let (found, seconds) = timed(|| Ok(FilterFile::open_read_only(path)?.contains(member)?))?;
    ensure!(found, "the saved filter lost a key");
    Ok(seconds * 1e3)
}
