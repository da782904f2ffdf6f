//! `maybeset copy`

use std::path::PathBuf;

use anyhow::Result;
use maybeset_foreign::Format;

use crate::stored::{self, Destination, redisbloom};
use crate::values;

const EXAMPLES: &str = "\
The copy is whole and checksummed even if others are writing to the filter, which `cp` cannot promise.

Examples:
  maybeset copy seen.mbs backup.mbs
  maybeset copy --force block.mbs http://127.0.0.1:8080/block
  maybeset copy http://127.0.0.1:8080/seen fetched.mbs
  maybeset copy block.mbs redis://127.0.0.1:6379/block
  maybeset copy --format redisbloom redis://127.0.0.1:6379/seen:urls seen.mbs";

/// Copy a filter between files and servers
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The filter to copy
    from: PathBuf,

    /// Where to put the copy
    to: PathBuf,

    /// Replace TO if it is a filter already. Those who have it open move to the copy
    #[arg(long)]
    force: bool,

    /// FROM is a RedisBloom filter: a key on a server, or a file of what BF.SCANDUMP returned. The copy
    /// reports all its keys, and takes more
    #[arg(long, ignore_case = true, value_parser = values::choice(&[Format::RedisBloom], Format::name))]
    format: Option<Format>,
}

pub fn run(args: &Args) -> Result<()> {
    let destination = Destination::new(&args.to, args.force)?;
    let filter = match args.format {
        Some(_) => redisbloom::load(&args.from)?,
        None => stored::open_for_reading(&args.from)
            .map_err(|error| redisbloom::explain(&args.from, error))?,
    };
    destination.save(&filter)
}
