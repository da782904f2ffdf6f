//! `foreign`: `check` on a filter of 10M URLs that DCSO's `bloom` made, against `bloom check`.

use anyhow::Result;

use super::dedup::checked_output;
use super::inputs::{finish, race, time_row, write_lines};
use crate::args::Args;
use crate::job::{Input, Job};
use crate::keys::push_url_line;
use crate::scratch::ScratchFile;
use crate::table::Table;

const KEYS: u64 = 10_000_000;

fn url(index: u64) -> String {
    let mut line = String::new();
    push_url_line(&mut line, index);
    line.trim_end().into()
}

pub fn run(args: &Args) -> Result<()> {
    println!("## A DCSO filter of 10M URLs at 1%\n");
    let filter = ScratchFile::new("urls.bloom", args.keep_data)?;
    let members = write_lines("members.txt", (0..KEYS).map(url), args)?;
    let create = Job::peer("bloom").arg("create").arg("-p=0.01").arg(format!("-n={KEYS}"));
    finish(&create.arg(&filter.path).input(Input::Redirect(members.path.clone())))?;
    drop(members);

    let mut table = Table::new(&["Work", "Ours", "Against", "Ratio"]);
    for (work, has_members) in
        [("`check`, 10M URLs, half of them members", true), ("No members", false)]
    {
        let line =
            |number: u64| url(if has_members && number % 2 == 1 { number } else { KEYS + number });
        let lines = write_lines("urls.txt", (0..KEYS).map(line), args)?;
        let jobs = [Job::maybeset("check").arg("--format=dcso"), Job::peer("bloom").arg("check")];
        let [ours, peer] =
            jobs.map(|job| job.arg(&filter.path).input(Input::Redirect(lines.path.clone())));
        let output = |job: &Job| job.output(|output| Ok(std::io::read_to_string(output)?));
        let (printed, expected) = (output(&ours)?, output(&peer)?);
        time_row(&mut table, work, &race([&ours, &peer], args)?, "`bloom check`");
        let count = format!("{} lines", printed.lines().count());
        table.row(checked_output(work, count, "the peer's lines", printed == expected));
    }
    table.print();
    Ok(())
}
