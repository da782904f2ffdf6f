//! `scale`: `dedup` on 100M short lines, half of them distinct, measured as in the `dedup` group.
//!
//! The peers need several GB of memory here, and take most of the time.

use anyhow::Result;

use super::dedup::{against_peers, output_row, peers_on_a_file, with_new_state};
use crate::args::Args;
use crate::job::{Job, Usage};
use crate::log::{Lines, Log};
use crate::ratio::Ratio;
use crate::rounds::turns;
use crate::table::{Table, figure};

const LINES: u64 = 100_000_000;

/// The millions of distinct lines at which the memory is measured. The filter grows in steps, so these lie at
/// different points between two of them.
const SIZES: [u64; 8] = [5, 6, 7, 10, 14, 20, 30, 50];

pub fn run(args: &Args) -> Result<()> {
    println!("## `dedup` on 100M lines of 10 bytes, half of them distinct\n");
    let log = Log::write(Lines::Short, LINES, args.keep_data)?;
    let ours = Job::maybeset("dedup").arg(log.path());
    let mut table = Table::new(&["Work", "Ours", "Against", "Ratio"]);
    against_peers(&mut table, "From a file", &ours, &peers_on_a_file(&log), &log, args)?;
    with_new_state(&mut table, &log, args)?;
    against_a_tenth(&mut table, &ours, args)?;
    table.print();
    memory_by_size(&log, args)
}

fn against_a_tenth(table: &mut Table, large: &Job, args: &Args) -> Result<()> {
    let log = Log::write(Lines::Short, LINES / 10, args.keep_data)?;
    let jobs = [large, &Job::maybeset("dedup").arg(log.path())];
    let mut usages: [Usage; 2] = Default::default();
    for round in 0..args.rounds {
        for turn in turns(round, jobs.len()) {
            jobs[turn].time(&mut usages[turn])?;
        }
    }
    let [large, small] = &usages;
    let ratio = Ratio::Cost.cell(&large.seconds, &small.seconds);
    table.row([
        "Ten times the lines".into(),
        large.time(),
        format!("10M: {}", small.time()),
        ratio,
    ]);
    table.row(output_row("10M lines", jobs[1], log.lines, log.distinct)?);
    Ok(())
}

/// The peak of the whole process, over the distinct lines.
fn memory_by_size(largest: &Log, args: &Args) -> Result<()> {
    let mut table = Table::new(&["Distinct lines", "Bytes for each", "In 0.1.0"]);
    for millions in SIZES {
        let (distinct, mut smaller) = (millions * 1_000_000, None);
        let log = match distinct == largest.distinct {
            true => largest,
            false => smaller.insert(Log::write(Lines::Short, 2 * distinct, args.keep_data)?),
        };
        let ours = Job::maybeset("dedup").arg(log.path());
        let bytes = |job: &Job| -> Result<String> {
            let mut usage = Usage::default();
            job.time(&mut usage)?;
            Ok(figure(usage.peak_mib.max() * f64::from(1 << 20) / distinct as f64, ""))
        };
        table.row([format!("{millions}M"), bytes(&ours)?, bytes(&ours.of_first_release())?]);
    }
    table.print();
    Ok(())
}
