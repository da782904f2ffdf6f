//! `dedup`: the command against its peers on 10M URL lines, all with no options.
//!
//! The log is in the page cache and timed output goes to `/dev/null`. A pipe is fed by `cat`,
//! whose memory is not counted. Times are wall-clock medians, and memory is the highest peak of
//! any round. An untimed run of each of our command lines has its output checked line by line.

use anyhow::Result;

use crate::args::{Args, Group};
use crate::contest::Contest;
use crate::job::{Input, Job};
use crate::log::{Lines, Log, first_wrong_line};
use crate::scratch::ScratchFile;
use crate::table::Table;

const LINES: u64 = 10_000_000;

pub fn run(args: &Args) -> Result<()> {
    let log = Log::write(Lines::Urls, LINES, args.keep_data)?;
    println!("## `dedup` on 10M URL lines ({} MB, half of them distinct)\n", log.bytes / 1_000_000);
    let mut table = Table::new(&["Work", "Ours", "Against", "Ratio"]);
    if args.selects(Group::DedupFile) {
        let ours = Job::maybeset("dedup").arg(log.path());
        against_peers(&mut table, "From a file", &ours, &peers_on_a_file(&log), &log, args)?;
    }
    if args.selects(Group::DedupPipe) {
        let piped = |job: Job| job.input(Input::Pipe(log.path().into()));
        let peers = [
            ("DuckDB", piped(Job::data_frame("duckdb").arg("/dev/stdin"))),
            ("huniq", piped(Job::peer("huniq"))),
            ("runiq", piped(Job::peer("runiq"))),
            ("xuniq", piped(Job::peer("xuniq"))),
        ];
        against_peers(
            &mut table,
            "From a pipe",
            &piped(Job::maybeset("dedup")),
            &peers,
            &log,
            args,
        )?;
    }
    if args.selects(Group::DedupState) {
        with_new_state(&mut table, &log, args)?;
        with_full_state(&mut table, &log, args)?;
    }
    table.print();
    Ok(())
}

pub fn peers_on_a_file(log: &Log) -> [(&'static str, Job); 5] {
    // huniq and xuniq read only their standard input.
    let redirected = |name| Job::peer(name).input(Input::Redirect(log.path().into()));
    [
        ("DuckDB", Job::data_frame("duckdb").arg(log.path())),
        ("Polars", Job::data_frame("polars").arg(log.path())),
        ("huniq", redirected("huniq")),
        ("runiq", Job::peer("runiq").arg(log.path())),
        ("xuniq", redirected("xuniq")),
    ]
}

pub fn against_peers(
    table: &mut Table,
    work: &str,
    ours: &Job,
    peers: &[(&str, Job)],
    log: &Log,
    args: &Args,
) -> Result<()> {
    let (output, contest) =
        (output_row(work, ours, log.lines, log.distinct)?, Contest { work, ours, peers });
    contest.expect_lines_of_peers(log.distinct)?;
    contest.run(table, args.rounds, || Ok(()))?;
    table.row(output);
    Ok(())
}

pub fn with_new_state(table: &mut Table, log: &Log, args: &Args) -> Result<()> {
    let (work, state) = ("New `--state`", ScratchFile::new("state.mbs", args.keep_data)?);
    let ours = &Job::maybeset("dedup").arg(log.path()).arg("--state").arg(&state.path);
    let output = output_row(work, ours, log.lines, log.distinct)?;
    Contest { work, ours, peers: &[] }.run(table, args.rounds, || state.remove())?;
    table.row(output);
    Ok(())
}

/// The state holds every line already. Release 0.1.0 makes it, so that both can read it.
fn with_full_state(table: &mut Table, log: &Log, args: &Args) -> Result<()> {
    let (work, state) = ("Continued `--state`", ScratchFile::new("state.mbs", args.keep_data)?);
    let ours = &Job::maybeset("dedup").arg(log.path()).arg("--state").arg(&state.path);
    ours.of_first_release().lines()?;
    Contest { work, ours, peers: &[] }.run(table, args.rounds, || Ok(()))?;
    table.row(output_row(work, ours, log.lines, 0)?);
    Ok(())
}

/// Runs the job, which should print the log's first `distinct` lines, and returns a row that says
/// whether it did.
pub fn output_row(work: &str, job: &Job, lines: Lines, distinct: u64) -> Result<[String; 3]> {
    let wrong = job.output(|output| first_wrong_line(output, lines, distinct))?;
    let printed = wrong.map_or(format!("{distinct} lines"), |line| format!("wrong at line {line}"));
    Ok(checked_output(work, printed, "the new lines, in order", wrong.is_none()))
}

/// A row that says what a command printed, and whether that is the `expected` output.
pub fn checked_output(work: &str, printed: String, expected: &str, is_right: bool) -> [String; 3] {
    let check = if is_right { expected.into() } else { format!("**wrong**: not {expected}") };
    [format!("{work}: output"), printed, check]
}
