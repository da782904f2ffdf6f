//! `maybeset copy`

use std::path::PathBuf;

use anyhow::Result;

use crate::stored::{self, Destination};

const EXAMPLES: &str = "\
The copy is whole and checksummed even if others are writing to the filter, which `cp` cannot promise.

Examples:
  maybeset copy seen.mbs backup.mbs
  maybeset copy --force block.mbs http://127.0.0.1:8080/block
  maybeset copy http://127.0.0.1:8080/seen fetched.mbs
  maybeset copy block.mbs redis://127.0.0.1:6379/block";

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
}

pub fn run(args: &Args) -> Result<()> {
    let destination = Destination::new(&args.to, args.force)?;
    destination.save(&stored::open_for_reading(&args.from)?)
}
