//! `serve`: the HTTP service under load on loopback. `serve-soak`: its memory over ten minutes.
//!
//! For speed, the server has one thread and one core, which its flushes share, and the client has another.
//! Filters are keyed, as the server makes them. Half of the keys that are checked are present, and
//! every key that is added is new. Adds race release 0.1.0.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Context, Result, bail, ensure};
use maybeset::prelude::*;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::adder;
use crate::args::Args;
use crate::job::Job;
use crate::keys::{FIRST_ABSENT, KeySet, Keys, push_url_line};
use crate::ratio::Ratio;
use crate::rounds::{Series, turns};
use crate::scratch::ScratchFile;
use crate::table::{Table, figure};

const STORED: u64 = 10_000_000;
const BATCH: u64 = 1000;
/// Enough that their blocks do not stay in the CPU's cache.
const BATCHES: u64 = 300;
const SOAK_MINUTES: usize = 10;

/// A filter's name, the options that it is made with, and its name in a table.
type Subject = (&'static str, &'static str, &'static str);
const SIZED: Subject = ("sized", r#"{"capacity": 10000000}"#, "`bloom` at 1e-6");
const GROWING: Subject = ("growing", r#"{"kind": "scalable"}"#, "`scalable` at 1e-9");

/// Each is a workload in `serve.lua`, with its name in the table and its filter.
const BATCH_ROWS: [(&str, &str, Subject); 3] = [
    ("check", "Check, as lines", SIZED),
    ("check_json", "Check, as JSON", SIZED),
    ("check", "Check, as lines", GROWING),
];

pub fn run(args: &Args) -> Result<()> {
    let allowed = sched_getaffinity(None)?;
    let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
    // Neighbours in the numbering may be two threads of one core, so the third is better.
    let [first, .., last] = cores[..] else { bail!("serve needs two cores") };
    let other = cores.get(2).copied().unwrap_or(last);
    // Children inherit the core.
    let result = move_to(first).and_then(|()| {
        let server = Server::start(&["--threads", "1"])?;
        let release =
            Server::start_as(&Job::peer("maybeset-0.1.0"), "release", &["--threads", "1"])?;
        server.fill(SIZED)?;
        server.fill(GROWING)?;
        move_to(other)?;
        println!("## The HTTP service on one core\n");
        batches(&server, args.rounds)?;
        adds([&server, &release], 3 * args.rounds)?;
        single_keys(&server, 3 * args.rounds)
    });
    sched_setaffinity(None, &allowed)?;
    result
}

fn move_to(core: usize) -> Result<()> {
    let mut set = CpuSet::new();
    set.set(core);
    Ok(sched_setaffinity(None, &set)?)
}

fn batches(server: &Server, rounds: u64) -> Result<()> {
    let mut rates: [Series; BATCH_ROWS.len()] = Default::default();
    for round in 0..rounds {
        for turn in turns(round, rates.len()) {
            let (workload, _, (name, ..)) = BATCH_ROWS[turn];
            rates[turn].push(server.load(workload, name, 4, 1)?.rate() * BATCH as f64);
        }
    }
    println!(
        "Batches of 1,000 URLs. Checks ask a filter of 10M keys, and adds put 3M in an empty one.\n"
    );
    let mut table = Table::new(&["Work", "Filter", "Keys a second"]);
    for ((_, work, (_, _, filter)), rate) in BATCH_ROWS.into_iter().zip(rates) {
        table.row([work.into(), filter.into(), figure(rate.median() / 1e6, "M")]);
    }
    table.print();
    Ok(())
}

/// The servers are ours and the release's.
fn adds(servers: [&Server; 2], rounds: u64) -> Result<()> {
    let mut table = Table::new(&["Add, as lines", "Keys a second", "Release 0.1.0", "Ratio"]);
    for (_, options, filter) in [SIZED, GROWING] {
        let mut times: [Series; 2] = Default::default();
        for round in 0..rounds {
            for turn in turns(round, 2) {
                times[turn].push(servers[turn].add_to_empty(options)?);
            }
        }
        let [ours, theirs] = times.each_ref().map(|times| figure(1e-6 / times.median(), "M"));
        table.row([filter.into(), ours, theirs, Ratio::Speed.cell(&times[0], &times[1])]);
    }
    table.print();
    Ok(())
}

/// The second row shows the server's own cost, even where wrk is what limits the first.
fn single_keys(server: &Server, rounds: u64) -> Result<()> {
    let [mut times, mut cpu]: [[Series; 2]; 2] = Default::default();
    for round in 0..rounds {
        for turn in turns(round, 2) {
            let before = server.cpu_seconds()?;
            let load = server.load(["check_one", "health"][turn], SIZED.0, 32, 1)?;
            times[turn].push(1.0 / load.rate());
            cpu[turn].push((server.cpu_seconds()? - before) / load.requests);
        }
    }
    let mut table = Table::new(&["Work", "Check one key", "/healthz", "Ratio"]);
    let mut row = |work: &str, series: &[Series; 2], show: fn(f64) -> String| {
        let cells = series.each_ref().map(|series| show(series.median()));
        let speed = Ratio::Speed.cell(&series[0], &series[1]);
        table.row([work.into()].into_iter().chain(cells).chain([speed]));
    };
    row("Requests a second", &times, |seconds| figure(1e-3 / seconds, "k"));
    row("Server CPU for each", &cpu, |seconds| figure(seconds * 1e6, " µs"));
    table.print();
    Ok(())
}

/// The heap is the figure to watch, since the kernel may map and drop the files' pages as it likes.
pub fn soak() -> Result<()> {
    let server = Server::start(&[])?;
    server.fill(SIZED)?;
    server.ask("PUT /filters/recent", r#"{"window": 1}"#)?;
    server.ask("PUT /filters/churn", r#"{"kind": "counting", "capacity": 1000000}"#)?;
    let mut minutes: [[Series; 2]; SOAK_MINUTES] = Default::default();
    let load = thread::scope(|scope| {
        let load = scope.spawn(|| server.load("mixed", SIZED.0, 16, 60 * SOAK_MINUTES));
        for second in (0..60 * SOAK_MINUTES).take_while(|_| !load.is_finished()) {
            thread::sleep(Duration::from_secs(1));
            let [heap, all] = &mut minutes[second / 60];
            heap.push(server.mib("RssAnon:")?);
            all.push(server.mib("VmRSS:")?);
        }
        load.join().expect("it does not panic")
    })?;

    println!("## The HTTP service's memory under load\n");
    println!("{} mixed requests. Each figure is a minute's median.\n", load.requests);
    let mut table = Table::new(&["Minute", "Heap", "With mapped files"]);
    for (minute, [heap, all]) in (1..).zip(&minutes) {
        let mut cells = vec![minute.to_string()];
        cells.extend([heap, all].map(|series| figure(series.median(), " MiB")));
        table.row(cells);
    }
    table.print();
    Ok(())
}

struct Load {
    requests: f64,
    seconds: f64,
}

impl Load {
    fn rate(&self) -> f64 {
        self.requests / self.seconds
    }
}

pub(super) struct Server {
    process: Child,
    pub(super) address: String,
    folder: PathBuf,
    /// The keys that wrk sends. Every other one is stored in a filter that is filled.
    urls: ScratchFile,
}

impl Server {
    pub(super) fn start(flags: &[&str]) -> Result<Self> {
        Self::start_as(&Job::maybeset("serve"), "served", flags)
    }

    /// Runs the job's program on a folder of this name.
    fn start_as(job: &Job, name: &str, flags: &[&str]) -> Result<Self> {
        let urls = ScratchFile::new(&format!("{name}-urls.txt"), false)?;
        let mut text = String::new();
        for index in (0..STORED).step_by((2 * STORED / (BATCH * BATCHES)) as usize) {
            push_url_line(&mut text, index);
            push_url_line(&mut text, FIRST_ABSENT + index);
        }
        fs::write(&urls.path, text)?;
        let folder = urls.path.with_file_name(name);
        // An interrupted run leaves its filters.
        let _ = fs::remove_dir_all(&folder);
        let process = Command::new(job.program())
            .arg("serve")
            .arg(&folder)
            .args(["--listen", "127.0.0.1:0"])
            .args(flags)
            .stderr(Stdio::piped())
            .spawn()?;
        let mut server = Self { process, address: String::new(), folder, urls };
        let mut log = BufReader::new(server.process.stderr.take().expect("it is piped"));
        let mut line = String::new();
        log.read_line(&mut line)?;
        let address = line.split_once("http://").and_then(|(_, rest)| rest.split('"').next());
        server.address = address.with_context(|| format!("no server started: {line}"))?.into();
        thread::spawn(move || io::copy(&mut log, &mut io::sink()));
        Ok(server)
    }

    /// Gives the body of an answer that is a success.
    fn ask(&self, route: &str, body: &str) -> Result<String> {
        let (mut stream, mut reply) = (TcpStream::connect(&self.address)?, String::new());
        let request = format!("{route} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes())?;
        stream.read_to_string(&mut reply)?;
        let answer = reply.split_once("\r\n\r\n").filter(|_| reply.starts_with("HTTP/1.0 2"));
        Ok(answer.with_context(|| format!("{route}: {reply}"))?.1.into())
    }

    fn file(&self, name: &str) -> Result<FilterFile> {
        Ok(FilterFile::open(self.folder.join(name).with_extension("mbs"))?)
    }

    /// Makes a filter, stores its keys, and checks the answers that wrk will get and not read.
    fn fill(&self, (name, options, _): Subject) -> Result<()> {
        self.ask(&format!("PUT /filters/{name}"), options)?;
        let file = self.file(name)?;
        for start in (0..STORED).step_by(100_000) {
            KeySet::Url.with(start..start + 100_000, |keys| match keys {
                Keys::Url(urls) => file.insert_many(urls),
                Keys::Int(_) => unreachable!("URLs were asked for"),
            })?;
        }
        file.close()?;
        let urls = fs::read_to_string(&self.urls.path)?;
        let answers = self.ask(&format!("POST /filters/{name}/check"), &urls)?;
        let count = |skip| answers.lines().skip(skip).step_by(2).filter(|&is| is == "1").count();
        ensure!(2 * count(0) == urls.lines().count(), "the server lost a key");
        ensure!(count(1) < 10, "the server reports absent keys");
        Ok(())
    }

    /// Gives the seconds for each key.
    fn add_to_empty(&self, options: &str) -> Result<f64> {
        let text = fs::read_to_string(&self.urls.path)?;
        self.ask("PUT /filters/empty", options)?;
        let urls = Vec::from_iter(text.lines());
        let (keys, seconds) = adder::add(&self.address, "empty", &urls, BATCH as usize)?;
        let held = self.file("empty")?.quick_estimate()?.keys;
        ensure!(held > 0.99 * keys, "the server did not store the keys");
        self.ask("DELETE /filters/empty", "")?;
        Ok(seconds / keys)
    }

    /// Runs a workload of `serve.lua`, and fails if any request does.
    fn load(&self, workload: &str, filter: &str, clients: usize, seconds: usize) -> Result<Load> {
        let wrk = Job::new(".tools/wrk/bin/wrk")
            .arg(format!("--connections={clients}"))
            .arg(format!("--duration={seconds}"))
            .arg("--threads=1")
            .arg("--timeout=60")
            .arg(concat!("--script=", env!("CARGO_MANIFEST_DIR"), "/src/groups/serve.lua"))
            .arg(format!("http://{}", self.address))
            .arg(workload)
            .arg(filter)
            .arg(&self.urls.path);
        let report = wrk.output(|output| Ok(io::read_to_string(output)?))?;
        let last = report.lines().last().unwrap_or_default().split(' ').flat_map(str::parse);
        match last.collect::<Vec<f64>>()[..] {
            [requests, seconds, 0.0] if requests > 0.0 => Ok(Load { requests, seconds }),
            _ => bail!("requests of the workload {workload} failed:\n{report}"),
        }
    }

    fn cpu_seconds(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.process.id()))?;
        // User and system time, in hundredths of a second.
        let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<Result<f64, _>>()? / 100.0)
    }

    fn mib(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let kib = status.split_whitespace().skip_while(|&word| word != field).nth(1);
        Ok(kib.context("the server has ended")?.parse::<f64>()? / 1024.0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        let _ = fs::remove_dir_all(&self.folder);
    }
}
