//! `shared`: what it costs to use a filter in place in its file.
//!
//! Batches on a `FilterFile` race against the same filter in private memory. The commands write a
//! few lines to a large file and to a small one.

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use maybeset::prelude::*;
use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};

use crate::args::{Args, Size};
use crate::comparison::{Comparisons, INSERT, LOOKUP};
use crate::contenders::maybeset::{Batches, bloom, integers_at};
use crate::contenders::{BATCH, Contender, Lookup, RATE};
use crate::job::{Job, Usage};
use crate::keys::{KeySet, push_url_line};
use crate::race::race;
use crate::ratio::Ratio;
use crate::rounds::turns;
use crate::scratch::ScratchFile;
use crate::table::{Table, figure};

/// A title, the kind, its first capacity, and the keys that it gets.
const WORKLOADS: [(&str, Kind, u64, Size); 4] = [
    ("`bloom`, 100k", Kind::Bloom, 100_000, Size::Small),
    ("`bloom`, 10M", Kind::Bloom, 10_000_000, Size::Medium),
    ("`bloom`, 200M", Kind::Bloom, 200_000_000, Size::Large),
    ("`scalable`, 1M to 10M", Kind::Scalable, 1_000_000, Size::Medium),
];

/// At about ten bits a key, these make 1 GB and 10 MB.
const CAPACITIES: [u64; 2] = [800_000_000, 8_000_000];

/// The first is too few to reach most pages of the small file, so it shows what a line costs there.
const LINES: [u64; 2] = [1_000, 100_000];

pub fn run(args: &Args) -> Result<()> {
    // The commands would inherit the setting.
    let were_disabled = transparent_huge_pages_are_disabled()?;
    disable_transparent_huge_pages(true)?;
    batches(args)?;
    disable_transparent_huge_pages(were_disabled)?;
    commands(args)
}

fn batches(args: &Args) -> Result<()> {
    println!(
        "## A shared file against private memory\n\n\
         Integers in batches of {BATCH}, with huge pages off for both sides. Each insert into the \
         file takes its lock. There is one writer, and no flush is timed.\n"
    );
    let mut table = Comparisons::new();
    for (title, kind, capacity, size) in WORKLOADS {
        if !args.sizes.contains(&size) {
            continue;
        }
        let scratch = ScratchFile::new("shared.mbs", args.keep_data)?;
        let options = integers_at(RATE).kind(kind).capacity(capacity);
        let mut contenders: [Box<dyn Contender>; 2] = [
            Box::new(Batches::new("shared", FilterFile::open_or_create(&scratch.path, &options)?)),
            Box::new(Batches::new("private", Filter::from_options(&options)?)),
        ];
        let outcomes = race(&mut contenders, KeySet::Int, size.keys())?;
        for (work, times) in [("insert", INSERT), ("lookup", LOOKUP)] {
            table.baseline_row(&format!("{title}: {work}"), times, &outcomes[0], &outcomes[1]);
        }
    }
    table.print();
    Ok(())
}

fn commands(args: &Args) -> Result<()> {
    println!(
        "## New lines into a filter of 1 GB and one of 10 MB\n\n\
         Whole commands with their final flush, on `bloom` files in the page cache. 100,000 lines \
         rewrite all of the small file, so the last column is for a line on the large one: its \
         time against that of one of 1,000 lines on the small file, and the bytes written for it.\n"
    );
    let filters = [saved(CAPACITIES[0], args)?, saved(CAPACITIES[1], args)?];
    let input = ScratchFile::new("new-urls.txt", args.keep_data)?;
    let mut next_key = CAPACITIES[0];
    let mut table = Table::new(&["Work", "1 GB", "10 MB", "Ratio", "A line"]);
    for (name, command) in
        [("add", Job::maybeset("add")), ("dedup --state", Job::maybeset("dedup").arg("--state"))]
    {
        let mut usages: [[Usage; 2]; LINES.len()] = Default::default();
        for round in 0..args.rounds {
            for (lines, usages) in LINES.into_iter().zip(&mut usages) {
                let keys = next_key..next_key + lines;
                next_key = keys.end;
                write_urls(&input.path, keys.clone())?;
                for turn in turns(round, filters.len()) {
                    let filter = &filters[turn].path;
                    command.clone().arg(filter).arg(&input.path).time(&mut usages[turn])?;
                    check_stored(filter, keys.clone())?;
                }
            }
        }
        for (lines, usage) in LINES.into_iter().zip(&usages) {
            cost_rows(&mut table, name, lines, usage, &usages[0][1]);
        }
    }
    table.print();
    Ok(())
}

/// A filter file that is far from full, but has keys on every page.
fn saved(capacity: u64, args: &Args) -> Result<ScratchFile> {
    let scratch = ScratchFile::new(&format!("urls-{capacity}.mbs"), args.keep_data)?;
    let filter = bloom(KeySet::Url, capacity)?;
    filter.insert_many(&Vec::from_iter(0..capacity / 100))?;
    filter.save(&scratch.path)?;
    Ok(scratch)
}

/// Waits for the disk, so that the command's flush has only its own writes to wait for.
fn write_urls(path: &Path, keys: Range<u64>) -> Result<()> {
    let mut text = String::new();
    keys.for_each(|index| push_url_line(&mut text, index));
    fs::write(path, text)?;
    Ok(File::open(path)?.sync_all()?)
}

/// A command that skipped its work would be cheap.
fn check_stored(path: &Path, keys: Range<u64>) -> Result<()> {
    let filter = Batches::new("file", FilterFile::open_read_only(path)?);
    let lost = keys.end - keys.start - KeySet::Url.with(keys, |keys| filter.lookup(keys))?;
    ensure!(lost == 0, "{} lost {lost} keys", path.display());
    Ok(())
}

/// `base` is the fewest lines on the small file.
fn cost_rows(table: &mut Table, name: &str, lines: u64, [large, small]: &[Usage; 2], base: &Usage) {
    let work = |what| format!("`{name}`, {}k lines: {what}", lines / 1000);
    let milliseconds = |usage: &Usage| figure(usage.seconds.median() * 1e3, " ms");
    let at_base_cost = base.seconds.times(lines as f64 / LINES[0] as f64);
    table.row([
        work("time"),
        milliseconds(large),
        milliseconds(small),
        Ratio::Cost.cell(&large.seconds, &small.seconds),
        Ratio::Cost.cell(&large.seconds, &at_base_cost),
    ]);

    if small.bytes_written.max() == 0.0 {
        // Some file systems, such as tmpfs, do not count the bytes written.
        return table.row([work("written"), "not counted here".into()]);
    }
    let megabytes = |usage: &Usage| figure(usage.bytes_written.median() / 1e6, " MB");
    let kib_a_line = large.bytes_written.median() / 1024.0 / lines as f64;
    table.row([
        work("written"),
        megabytes(large),
        megabytes(small),
        Ratio::Cost.cell(&large.bytes_written, &small.bytes_written),
        figure(kib_a_line, " KiB"),
    ]);
}
