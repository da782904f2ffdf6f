//! `scale`: `dedup` on 100M lines against 10M, from a file, measured as in the `dedup` group.
//!
//! The larger log takes 6.6 GB of disk, and as much free memory to stay in the page cache.

use anyhow::Result;

use super::dedup::output_row;
use crate::args::Args;
use crate::job::{Job, Usage};
use crate::ratio::Ratio;
use crate::rounds::turns;
use crate::table::Table;
use crate::url_log::UrlLog;

pub fn run(args: &Args) -> Result<()> {
    println!("## `dedup` on 100M lines against 10M\n");
    let large_log = UrlLog::write(100_000_000, args.keep_data)?;
    let small_log = UrlLog::write(10_000_000, args.keep_data)?;
    let jobs = [&large_log, &small_log].map(|log| Job::maybeset("dedup").arg(log.path()));
    let output = output_row("100M lines", &jobs[0], large_log.distinct)?;

    let mut usages: [Usage; 2] = Default::default();
    for round in 0..args.rounds {
        for turn in turns(round, jobs.len()) {
            jobs[turn].time(&mut usages[turn])?;
        }
    }
    let [large, small] = &usages;
    let mut table = Table::new(&["Work", "100M lines", "10M lines", "Ratio"]);
    let time = Ratio::Cost.cell(&large.seconds, &small.seconds);
    table.row(["Time".into(), large.time(), small.time(), time]);
    let memory = Ratio::Cost.cell(&large.peak_mib, &small.peak_mib);
    table.row(["Memory".into(), large.memory(), small.memory(), memory]);
    table.row(output);
    table.print();
    Ok(())
}
