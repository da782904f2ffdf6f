//! `dedup`: the command against huniq and runiq on 10M URL lines, all with no options.
//!
//! The log is in the page cache and timed output goes to `/dev/null`. A pipe is fed by `cat`,
//! whose memory is not counted. Times are wall-clock medians, and memory is the highest peak of
//! any round. An untimed run of each of our command lines has its output checked line by line.

use anyhow::Result;

use crate::args::{Args, Group};
use crate::job::{Input, Job, Usage};
use crate::ratio::Ratio;
use crate::rounds::turns;
use crate::scratch::ScratchFile;
use crate::table::Table;
use crate::url_log::{UrlLog, first_wrong_line};

const LINES: u64 = 10_000_000;

pub fn run(args: &Args) -> Result<()> {
    let log = UrlLog::write(LINES, args.keep_data)?;
    println!("## `dedup` on 10M URL lines ({} MB, half of them distinct)\n", log.bytes / 1_000_000);
    let mut table = Table::new(&["Work", "Ours", "Against", "Ratio"]);
    if args.selects(Group::DedupFile) {
        let jobs = [
            Job::maybeset("dedup").arg(log.path()),
            // huniq reads only its standard input.
            Job::peer("huniq").input(Input::Redirect(log.path().into())),
            Job::peer("runiq").arg(log.path()),
        ];
        against_peers(&mut table, "From a file", &jobs, &log, args.rounds)?;
    }
    if args.selects(Group::DedupPipe) {
        let jobs = [Job::maybeset("dedup"), Job::peer("huniq"), Job::peer("runiq")]
            .map(|job| job.input(Input::Pipe(log.path().into())));
        against_peers(&mut table, "From a pipe", &jobs, &log, args.rounds)?;
    }
    if args.selects(Group::DedupState) {
        with_state(&mut table, &log, args)?;
    }
    table.print();
    Ok(())
}

/// `jobs` are ours, huniq and runiq.
fn against_peers(
    table: &mut Table,
    work: &str,
    jobs: &[Job; 3],
    log: &UrlLog,
    rounds: u64,
) -> Result<()> {
    let output = output_row(work, &jobs[0], log.distinct)?;
    let mut usages: [Usage; 3] = Default::default();
    for round in 0..rounds {
        for turn in turns(round, jobs.len()) {
            jobs[turn].time(&mut usages[turn])?;
        }
    }
    let [ours, huniq, runiq] = &usages;
    let faster = if huniq.seconds.median() <= runiq.seconds.median() { huniq } else { runiq };
    let describe = |cell: fn(&Usage) -> String| {
        [cell(ours), format!("huniq {}, runiq {}", cell(huniq), cell(runiq))]
    };

    let speed = Ratio::Speed.peer_cell(&ours.seconds, &faster.seconds);
    table.row([format!("{work}: time")].into_iter().chain(describe(Usage::time)).chain([speed]));
    table.row([format!("{work}: memory")].into_iter().chain(describe(Usage::memory)));
    table.row(output);
    Ok(())
}

/// The cost of `--state` over a plain run: creating the state, and continuing one that already
/// holds every line.
fn with_state(table: &mut Table, log: &UrlLog, args: &Args) -> Result<()> {
    let state = ScratchFile::new("state.mbs", args.keep_data)?;
    let plain_job = Job::maybeset("dedup").arg(log.path());
    let state_job = plain_job.clone().arg("--state").arg(&state.path);
    let created_output = output_row("New `--state`", &state_job, log.distinct)?;
    let continued_output = output_row("Continued `--state`", &state_job, 0)?;

    let [mut plain, mut created, mut continued]: [Usage; 3] = Default::default();
    for _ in 0..args.rounds {
        state.remove()?;
        plain_job.time(&mut plain)?;
        state_job.time(&mut created)?;
        state_job.time(&mut continued)?;
    }
    for (work, usage, output) in [
        ("New `--state`", created, created_output),
        ("Continued `--state`", continued, continued_output),
    ] {
        table.row([
            format!("{work}: time"),
            usage.time(),
            format!("no state {}", plain.time()),
            Ratio::Cost.cell(&usage.seconds, &plain.seconds),
        ]);
        table.row([
            format!("{work}: memory"),
            usage.memory(),
            format!("no state {}", plain.memory()),
        ]);
        table.row(output);
    }
    Ok(())
}

/// Runs the job, which should print the log's first `distinct` URLs, and returns a row that says
/// whether it did.
pub fn output_row(work: &str, job: &Job, distinct: u64) -> Result<[String; 3]> {
    let wrong = job.output(|output| first_wrong_line(output, distinct))?;
    let printed = wrong.map_or(format!("{distinct} lines"), |line| format!("wrong at line {line}"));
    Ok(checked_output(work, printed, "the new lines, in order", wrong.is_none()))
}

/// A row that says what a command printed, and whether that is the `expected` output.
pub fn checked_output(work: &str, printed: String, expected: &str, is_right: bool) -> [String; 3] {
    let check = if is_right { expected.into() } else { format!("**wrong**: not {expected}") };
    [format!("{work}: output"), printed, check]
}
