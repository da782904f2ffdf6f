//! A corpus of documents: from Parquet to Parquet against Polars and DuckDB, and from shards to shards.
//!
//! The input is in the page cache. We sync our output to disk, and the peers do not.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::args::Args;
use crate::job::{Job, Usage};
use crate::keys::scramble;
use crate::prose;
use crate::ratio::Ratio;
use crate::rounds::turns;
use crate::scratch::ScratchFile;
use crate::table::Table;

/// Records whose text has about 400 words. Every fourth has the text and the URL of an earlier one.
struct Corpus {
    paragraphs: Vec<String>,
}

impl Corpus {
    fn new() -> Self {
        Self { paragraphs: (0..100_000).map(prose::message).collect() }
    }

    fn is_repeat(id: u64) -> bool {
        id % 4 == 3
    }

    fn write(&self, path: &Path, ids: Range<u64>, has_text: bool) -> Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        for id in ids {
            let own = scramble(if Self::is_repeat(id) { (scramble(id) % id) & !3 } else { id });
            write!(file, r#"{{"id":{id},"url":"https://site{}.example/{own:x}""#, own % 9973)?;
            if has_text {
                let pick =
                    |at| &*self.paragraphs[scramble(own ^ at) as usize % self.paragraphs.len()];
                write!(file, r#","text":"{}""#, Vec::from_iter((0..10).map(pick)).join(r"\n\n"))?;
            }
            writeln!(file, "}}")?;
        }
        Ok(file.flush()?)
    }
}

fn frames(action: &str) -> Job {
    let script = Job::new("bench/python/parquet.py");
    Job::new(".tools/frames/bin/python").arg(script.program()).arg(action)
}

/// Times each job in turn, after `prepare`.
fn race(jobs: &[Job], rounds: u64, prepare: impl Fn() -> Result<()>) -> Result<Vec<Usage>> {
    let mut usages = vec![Usage::default(); jobs.len()];
    for round in 0..rounds {
        for turn in turns(round, jobs.len()) {
            prepare()?;
            jobs[turn].time(&mut usages[turn])?;
        }
    }
    Ok(usages)
}

fn cell(usage: &Usage) -> String {
    format!("{}, {}", usage.time(), usage.memory())
}

pub fn parquet(args: &Args) -> Result<()> {
    println!("## `dedup` from Parquet to Parquet\n");
    let (corpus, mut table) =
        (Corpus::new(), Table::new(&["Work", "Ours", "Against", "Time", "Memory"]));
    for (rows, field, codec) in
        [(300_000, "text", "snappy"), (300_000, "text", "zstd"), (10_000_000, "url", "snappy")]
    {
        let scratch =
            |name: &str| ScratchFile::new(&format!("{field}-{codec}{name}"), args.keep_data);
        let (text, input, output) =
            (scratch(".jsonl")?, scratch(".parquet")?, scratch("-out.parquet")?);
        corpus.write(&text.path, 0..rows, field == "text")?;
        frames("convert").arg(&text.path).arg(&input.path).arg(codec).lines()?;
        let work = format!(
            "{rows} rows by `{field}`, {codec}, {} MB",
            input.path.metadata()?.len() / 1_000_000
        );
        text.remove()?;
        let ours = Job::maybeset("dedup").arg(&input.path).arg("--field").arg(field);
        let peer = |name| frames(name).arg(&input.path).arg(&output.path).arg(codec).arg(field);
        let jobs = [ours.arg("--output").arg(&output.path), peer("polars"), peer("duckdb")];

        let kept = (0..rows).filter(|&id| !Corpus::is_repeat(id));
        let (count, sum) = (kept.clone().count(), kept.sum::<u64>());
        for (job, expected) in jobs.iter().zip([
            format!("{count} {sum}"),
            format!("{count} {sum}"),
            format!("{count} "),
        ]) {
            output.remove()?;
            job.lines()?;
            let found =
                frames("ids").arg(&output.path).output(|out| Ok(std::io::read_to_string(out)?))?;
            ensure!(
                found.starts_with(&expected),
                "{work}: the rows and their sum are {found}, not {expected}"
            );
        }
        let usages = race(&jobs, args.rounds, || output.remove())?;
        for (name, peer) in ["Polars", "DuckDB"].iter().zip(&usages[1..]) {
            table.row([
                work.clone(),
                cell(&usages[0]),
                format!("{name}: {}", cell(peer)),
                Ratio::Speed.peer_cell(&usages[0].seconds, &peer.seconds),
                Ratio::Cost.peer_cell(&usages[0].peak_mib, &peer.peak_mib),
            ]);
        }
    }
    table.print();
    Ok(())
}

pub fn shards(args: &Args) -> Result<()> {
    println!("## `dedup --out-dir` on shards of JSON Lines\n");
    let corpus = Corpus::new();
    let folder = |shards: u64, records: u64| -> Result<ScratchFile> {
        let folder = ScratchFile::new(&format!("shards-{shards}"), args.keep_data)?;
        fs::create_dir(&folder.path)?;
        for shard in 0..shards {
            let path = folder.path.join(format!("{shard:05}.jsonl"));
            corpus.write(&path, shard * records..(shard + 1) * records, true)?;
        }
        Ok(folder)
    };
    let folders = [folder(10, 5000)?, folder(100, 5000)?, folder(5000, 10)?];
    let (output, state) =
        (ScratchFile::new("shards-out", false)?, ScratchFile::new("shards.mbs", false)?);
    let mut table =
        Table::new(&["Flags", "10 shards of 5,000", "100 of 5,000", "Time", "5,000 of 10"]);
    for (flags, has_state) in
        [("", false), ("", true), ("--by paragraph", false), ("--match near", true)]
    {
        let jobs = folders.each_ref().map(|folder| {
            let job = Job::maybeset("dedup").arg(&folder.path).arg("--out-dir").arg(&output.path);
            let job = flags.split_whitespace().chain(["--field", "text"]).fold(job, Job::arg);
            if has_state { job.arg("--state").arg(&state.path) } else { job }
        });
        let usages = race(&jobs, args.rounds, || output.remove().and(state.remove()))?;
        table.row([
            format!("{flags} {}", if has_state { "--state" } else { "" }).trim().into(),
            cell(&usages[0]),
            cell(&usages[1]),
            Ratio::Cost.cell(&usages[1].seconds, &usages[0].seconds),
            cell(&usages[2]),
        ]);
    }
    table.print();
    Ok(())
}
