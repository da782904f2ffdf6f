//! The command on JSON Lines, on gzip and on a blocklist, against the pipelines that it replaces.
//!
//! The peers are DuckDB, Polars, and the system's jq, awk, gzip and grep, in the C locale, where they are fastest. An
//! untimed run of each of our command lines has its output checked line by line.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};

use anyhow::{Result, ensure};

use super::dedup::{checked_output, output_row};
use crate::args::{Args, Group};
use crate::contest::Contest;
use crate::job::{Job, Usage};
use crate::keys::{push_url_line, scramble};
use crate::log::{Lines, Log};
use crate::ratio::Ratio;
use crate::rounds::turns;
use crate::scratch::ScratchFile;
use crate::table::Table;

const RECORDS: u64 = 2_000_000;
const LINES: u64 = 10_000_000;
const DOMAINS: u64 = 1_000_000;
/// One request in this many is for a listed domain.
const LISTED_EVERY: u64 = 20;

pub fn run(args: &Args) -> Result<()> {
    println!("## JSON Lines, gzip and blocklists\n");
    let mut table = Table::new(&["Work", "Ours", "Against", "Ratio"]);
    if args.selects(Group::Json) {
        json(&mut table, args)?;
    }
    if args.selects(Group::Gzip) {
        gzip(&mut table, args)?;
    }
    if args.selects(Group::Domains) {
        domains(&mut table, "`check`, 10M URLs against 1M domains", request, args)?;
    }
    if args.selects(Group::Logs) {
        domains(&mut table, "`check`, 10M log lines against 1M domains", log_line, args)?;
    }
    table.print();
    Ok(())
}

/// Records of about 185 bytes, half of them with a new URL. jq prints only the URLs.
fn json(table: &mut Table, args: &Args) -> Result<()> {
    let (work, log) =
        ("`dedup --field`, 2M JSON records", Log::write(Lines::Urls, RECORDS, args.keep_data)?);
    let urls = BufReader::new(File::open(log.path())?).lines().collect::<Result<Vec<_>, _>>()?;
    let record = |number: u64| {
        let (url, random) = (&urls[number as usize], scramble(number));
        let (time, user, bytes) = (1_700_000_000_000 + number, random >> 44, random % 90_000);
        format!(
            r#"{{"time":{time},"user":{{"id":{user},"plan":"free"}},"method":"GET","url":"{url}","status":200,"bytes":{bytes},"cached":false}}"#
        )
    };
    let file = write_lines("requests.jsonl", (0..RECORDS).map(record), args)?;
    let ours = Job::maybeset("dedup").arg("--field=url").arg(&file.path);
    let peers = &[
        ("DuckDB", Job::data_frame("duckdb").arg(&file.path).arg("url")),
        ("Polars", Job::data_frame("polars").arg(&file.path).arg("url")),
        ("`jq -r` to awk", Job::shell(r#"jq -r .url "$1" | awk '!seen[$0]++'"#).arg(&file.path)),
    ];
    let mut seen = std::collections::HashSet::new();
    let new = (0..RECORDS).filter(|&number| seen.insert(&urls[number as usize]));
    let output = expect_lines(work, &ours, new.map(record))?;
    let contest = Contest { work, ours: &ours, peers };
    contest.expect_lines_of_peers(log.distinct)?;
    contest.run(table, args.rounds, || Ok(()))?;
    table.row(output);
    Ok(())
}

fn gzip(table: &mut Table, args: &Args) -> Result<()> {
    let (work, log) =
        ("`dedup`, 10M lines in gzip", Log::write(Lines::Urls, LINES, args.keep_data)?);
    let file = ScratchFile::new("urls.gz", args.keep_data)?;
    finish(&Job::shell(r#"gzip < "$1" > "$2" && sync "$2""#).arg(log.path()).arg(&file.path))?;
    let ours = Job::maybeset("dedup").arg(&file.path);
    let peer = Job::shell(r#"zcat "$1" | "$2" dedup"#).arg(&file.path).arg(ours.program());
    let peers =
        &[("`zcat` to `dedup`", peer), ("DuckDB", Job::data_frame("duckdb").arg(&file.path))];
    let output = output_row(work, &ours, log.lines, log.distinct)?;
    let contest = Contest { work, ours: &ours, peers };
    contest.expect_lines_of_peers(log.distinct)?;
    contest.run(table, args.rounds, || Ok(()))?;
    table.row(output);
    Ok(())
}

/// The filter is built beforehand, at a rate that lets its output be checked exactly.
fn domains(table: &mut Table, work: &str, request: fn(u64) -> String, args: &Args) -> Result<()> {
    let list = write_lines("domains.txt", (0..DOMAINS).map(domain), args)?;
    let log = write_lines("requests.txt", (0..LINES).map(request), args)?;
    let filter = ScratchFile::new("domains.mbs", args.keep_data)?;
    let build = Job::maybeset("build").arg("--match=domain").arg("--rate=1e-9");
    finish(&build.arg(&filter.path).arg(&list.path))?;
    let check = Job::maybeset("check").arg(&filter.path).arg(&log.path);
    let listed = (0..LINES).filter(|&number| is_listed(number));
    let output = expect_lines(work, &check, listed.map(request))?;

    // GNU grep stops at its first match if it writes to /dev/null, so both write to a pipe.
    let ours = Job::shell(r#""$1" check "$2" "$3" | cat"#).arg(check.program()).arg(&filter.path);
    let peer = Job::shell(r#"grep -Ff "$1" "$2" | cat"#).arg(&list.path);
    let usages = race([&ours.arg(&log.path), &peer.arg(&log.path)], args)?;
    time_row(table, work, &usages, "`grep -Ff`");
    let [ours, peer] = &usages;
    let cells = [format!("{work}: memory"), ours.memory(), format!("`grep -Ff` {}", peer.memory())];
    table.row(cells.into_iter().chain([Ratio::Cost.peer_cell(&ours.peak_mib, &peer.peak_mib)]));
    table.row(output);
    Ok(())
}

/// A distinct name for each index, of two to four labels.
fn domain(index: u64) -> String {
    const STARTS: [&str; 8] = ["", "", "", "my", "best-", "online", "ads.", "eu.track."];
    const ENDS: [&str; 4] = ["example", "example", "test", "invalid"];
    let random = scramble(index) as usize;
    // An odd multiplier permutes the 32-bit numbers.
    let name = (index as u32).wrapping_mul(0x9e37_79b1);
    format!("{}{name:08x}.{}", STARTS[random % 8], ENDS[random / 8 % 4])
}

fn is_listed(request: u64) -> bool {
    scramble(!request).is_multiple_of(LISTED_EVERY)
}

fn request(number: u64) -> String {
    let random = scramble(number) >> 8;
    let index = if is_listed(number) { random % DOMAINS } else { DOMAINS + random % (4 * DOMAINS) };
    let mut url = String::new();
    push_url_line(&mut url, number);
    let path = url.trim_end().splitn(4, '/').last().unwrap_or_default();
    format!("https://{}{}/{path}", ["", "www.", "www.", "cdn."][number as usize % 4], domain(index))
}

/// A proxy's line of about 210 bytes, in Apache's combined format.
fn log_line(number: u64) -> String {
    const AGENTS: [&str; 3] = [
        "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
        "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/126.0.0.0 Safari/537.36",
        "curl/8.5.0",
    ];
    let [a, b, c, minute, second, size, agent, _] = scramble(number ^ 1 << 63).to_le_bytes();
    let (url, agent) = (request(number), AGENTS[usize::from(agent) % 3]);
    let time = format!("01/Mar/2024:10:{:02}:{:02} +0000", minute % 60, second % 60);
    format!(r#"10.{a}.{b}.{c} - - [{time}] "GET {url} HTTP/1.1" 200 {size}7 "-" "{agent}""#)
}

pub fn write_lines(
    name: &str,
    mut lines: impl Iterator<Item = String>,
    args: &Args,
) -> Result<ScratchFile> {
    let file = ScratchFile::new(name, args.keep_data)?;
    let mut output = BufWriter::with_capacity(1 << 20, File::create(&file.path)?);
    lines.try_for_each(|line| writeln!(output, "{line}"))?;
    output.into_inner()?.sync_all()?;
    Ok(file)
}

/// Runs a job that prints nothing.
pub fn finish(job: &Job) -> Result<()> {
    let output = job.output(|output| Ok(std::io::read_to_string(output)?))?;
    ensure!(output.is_empty(), "unexpected output: {output}");
    Ok(())
}

pub fn race(jobs: [&Job; 2], args: &Args) -> Result<[Usage; 2]> {
    let mut usages: [Usage; 2] = Default::default();
    for round in 0..args.rounds {
        for turn in turns(round, jobs.len()) {
            jobs[turn].time(&mut usages[turn])?;
        }
    }
    Ok(usages)
}

pub fn time_row(table: &mut Table, work: &str, [ours, peer]: &[Usage; 2], name: &str) {
    let cells = [format!("{work}: time"), ours.time(), format!("{name} {}", peer.time())];
    table.row(cells.into_iter().chain([Ratio::Speed.peer_cell(&ours.seconds, &peer.seconds)]));
}

/// Runs the job, and returns a row that says whether it printed exactly these lines.
fn expect_lines(
    work: &str,
    job: &Job,
    expected: impl Iterator<Item = String>,
) -> Result<[String; 3]> {
    let output = job.output(|output| Ok(std::io::read_to_string(output)?))?;
    let is_right = expected.eq(output.lines());
    let printed = format!("{} lines", output.lines().count());
    Ok(checked_output(work, printed, "the right lines, in order", is_right))
}
