//! `claims`: the default `dedup` on a server, which claims and commits, against `--claim-first`.
//!
//! With `--output`, a run holds all its keys until it ends. Each run makes a new filter. The client and the server share the two cores.

use anyhow::Result;

use super::dedup::output_row;
use super::serve;
use super::valkey::{MODULE, servers};
use crate::args::Args;
use crate::job::{Job, Usage};
use crate::log::{Lines, Log};
use crate::ratio::Ratio;
use crate::rounds::turns;
use crate::scratch::ScratchFile;
use crate::table::Table;

pub fn run(args: &Args) -> Result<()> {
    println!("## `dedup` on a server, against `--claim-first`\n");
    let mut table = Table::new(&["Work", "Default", "--claim-first", "Time"]);
    let http = serve::Server::start(&[])?;
    rows(&mut table, "HTTP, 2M URLs", &format!("http://{}/seen", http.address), 2_000_000, args)?;
    let valkey = servers::Server::start("");
    rows(&mut table, "Valkey, 100k URLs", &valkey.locator("seen"), 100_000, args)?;
    let valkey = servers::Server::start(&format!("--loadmodule {MODULE}"));
    rows(&mut table, "With the module, 2M URLs", &valkey.locator("seen"), 2_000_000, args)?;
    table.print();
    Ok(())
}

fn rows(table: &mut Table, work: &str, locator: &str, lines: u64, args: &Args) -> Result<()> {
    let log = Log::write(Lines::Urls, lines, args.keep_data)?;
    let default = Job::maybeset("dedup").arg(log.path()).arg("--state").arg(locator);
    let file = ScratchFile::new("claimed.txt", false)?;
    let (first, to_file) =
        (default.clone().arg("--claim-first"), default.clone().arg("--output").arg(&file.path));
    let jobs = [default, first, to_file];
    let delete = || Job::maybeset("delete").arg(locator).time(&mut Usage::default());
    let output = output_row(work, &jobs[0], log.lines, log.distinct)?;
    delete()?;
    let mut usages: [Usage; 3] = Default::default();
    for round in 0..args.rounds {
        for turn in turns(round, jobs.len()) {
            jobs[turn].time(&mut usages[turn])?;
            delete()?;
            file.remove()?;
        }
    }
    let [default, first, to_file] = &usages;
    for (name, usage) in [("time", default), ("with --output", to_file)] {
        let ratio = Ratio::Cost.cell(&usage.seconds, &first.seconds);
        table.row([format!("{work}: {name}"), usage.time(), first.time(), ratio]);
    }
    table.row(output);
    Ok(())
}
