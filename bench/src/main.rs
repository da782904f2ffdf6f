//! Times maybeset against its peers and prints Markdown. `bench/run` builds and starts it.
//!
//! A ratio is bold where a peer is ahead. Only a run that cannot finish, or a filter that loses a
//! key, is a failure. To race another filter, add a file to `contenders`; for other rows, add one
//! to `groups`.

mod args;
mod chart;
mod comparison;
mod contenders;
mod contest;
mod groups;
mod job;
mod keys;
mod log;
mod machine;
mod prose;
mod race;
mod ratio;
mod rounds;
mod scratch;
mod table;

use anyhow::Result;
use clap::Parser;

use args::{Args, Group};

fn main() -> Result<()> {
    let args = Args::parse();
    machine::print()?;
    if args.selects(Group::Batch) || args.selects(Group::Single) {
        groups::filters::run(&args)?;
    }
    if args.selects(Group::Billion) {
        groups::billion::run()?;
    }
    if args.selects(Group::Threads) {
        groups::threads::run()?;
    }
    if args.selects(Group::Kinds) {
        groups::kinds::run(&args)?;
    }
    if args.selects(Group::Elastic) {
        groups::elastic::run()?;
    }
    if args.selects(Group::Shared) {
        groups::shared::run(&args)?;
    }
    if Group::DEDUP.into_iter().any(|group| args.selects(group)) {
        groups::dedup::run(&args)?;
    }
    if [Group::Json, Group::Gzip, Group::Domains, Group::Logs]
        .into_iter()
        .any(|group| args.selects(group))
    {
        groups::inputs::run(&args)?;
    }
    if args.selects(Group::Parquet) {
        groups::corpus::parquet(&args)?;
    }
    if args.selects(Group::Shards) {
        groups::corpus::shards(&args)?;
    }
    if args.selects(Group::Phrases) {
        groups::phrases::run(&args)?;
    }
    if args.selects(Group::Near) {
        groups::near::run(&args)?;
    }
    if args.selects(Group::Foreign) {
        groups::foreign::run(&args)?;
    }
    if args.selects(Group::Scale) {
        groups::scale::run(&args)?;
    }
    if args.selects(Group::Open) {
        groups::open::run(&args)?;
    }
    if args.selects(Group::Python) {
        groups::python::run()?;
    }
    if args.selects(Group::Serve) {
        groups::serve::run(&args)?;
    }
    if args.selects(Group::Resp) {
        groups::resp::run(&args)?;
    }
    if args.selects(Group::Sync) {
        groups::sync::run()?;
    }
    if args.selects(Group::Valkey) {
        groups::valkey::run()?;
    }
    if args.selects(Group::Claims) {
        groups::claims::run(&args)?;
    }
    if args.selects(Group::ServeSoak) {
        groups::serve::soak()?;
    }
    Ok(())
}
