//! The command line: which groups to run, and on what.

use std::path::PathBuf;

use clap::{Parser, ValueEnum, value_parser};

use crate::keys::KeySet;

/// Times maybeset against its peers and prints Markdown tables.
#[derive(Parser)]
#[command(name = "bench/run", bin_name = "bench/run")]
pub struct Args {
    /// What to measure [default: everything but serve-soak]
    #[arg(value_name = "GROUP")]
    groups: Vec<Group>,

    /// Filter sizes for batch, single and shared
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "100k,10M,200M")]
    pub sizes: Vec<Size>,

    /// Keys for batch and single
    #[arg(long, value_delimiter = ',', default_value = "int,url")]
    pub keys: Vec<KeySet>,

    /// Rates for batch
    #[arg(long, value_delimiter = ',', default_value = "1e-2,1e-4")]
    pub rates: Vec<f64>,

    /// Draw the batch group's ratios in this SVG file
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,

    /// Draw the near group's curves in this SVG file
    #[arg(long, value_name = "FILE")]
    pub curve: Option<PathBuf>,

    /// Runs of each command, and of each static build
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    pub rounds: u64,

    /// Leave the logs and filter files in bench/target/data, for profiling
    #[arg(long)]
    pub keep_data: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Group {
    /// Batch calls against fastbloom, sbbf-rs and Boost.Bloom
    Batch,
    /// One key a call against fastbloom and sbbf-rs
    Single,
    /// The rate and memory of a filter of a billion keys, against its plan
    Billion,
    /// Two threads against one on a shared filter
    Threads,
    /// cuckoo, static and scalable against crates of the same kind
    Kinds,
    /// elastic against scalable, and against a bloom of the same size
    Elastic,
    /// A shared file against private memory, and small writes to a 1 GB file
    Shared,
    /// The next three together
    Dedup,
    /// The command against release 0.1.0, DuckDB, Polars, huniq, runiq and xuniq, from a file
    DedupFile,
    /// The same from a pipe, against the peers that read one
    DedupPipe,
    /// The command with --state and without; runs no peer
    DedupState,
    /// dedup --field against DuckDB, Polars, and jq with awk
    Json,
    /// The command on a gzip file against zcat piped to it
    Gzip,
    /// dedup from Parquet to Parquet against Polars and DuckDB
    Parquet,
    /// dedup --out-dir on a corpus and on ten times that, and on many small shards; runs no peer
    Shards,
    /// check on a domain filter against grep -Ff
    Domains,
    /// The same on the lines of an access log, which it searches for hosts
    Logs,
    /// The spans of phrases against aho-corasick and pyahocorasick
    Phrases,
    /// The near and ngram rules against datasketch, rensa, dolma and exact similarities
    Near,
    /// check on a DCSO filter against DCSO's own bloom check
    Foreign,
    /// The dedup groups on 100M short lines, and the memory for each distinct line
    Scale,
    /// Opening and verifying a 1 GB file
    Open,
    /// The Python package against abloom and rbloom
    Python,
    /// The HTTP service under wrk: batches, and one key against /healthz
    Serve,
    /// What Redis commands cost the server, beside SET on Valkey
    Resp,
    /// Its memory over ten minutes of mixed requests
    ServeSoak,
    /// The bytes that an edge copy moves, and the waits of its origin's writers; runs no peer
    Sync,
    /// A filter on Valkey against BITFIELD, with the server module and without
    Valkey,
    /// dedup on a server against --claim-first; runs no peer
    Claims,
}

impl Group {
    pub const DEDUP: [Self; 3] = [Self::DedupFile, Self::DedupPipe, Self::DedupState];
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Size {
    #[value(name = "100k")]
    Small,
    #[value(name = "10M")]
    Medium,
    #[value(name = "200M")]
    Large,
}

impl Size {
    pub fn name(self) -> &'static str {
        match self {
            Self::Small => "100k",
            Self::Medium => "10M",
            Self::Large => "200M",
        }
    }

    pub fn keys(self) -> u64 {
        match self {
            Self::Small => 100_000,
            Self::Medium => 10_000_000,
            Self::Large => 200_000_000,
        }
    }
}

impl Args {
    pub fn selects(&self, group: Group) -> bool {
        (self.groups.is_empty() && group != Group::ServeSoak)
            || self.groups.contains(&group)
            || (self.groups.contains(&Group::Dedup) && Group::DEDUP.contains(&group))
    }
}
