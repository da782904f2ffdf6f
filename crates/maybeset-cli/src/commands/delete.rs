//! `maybeset delete`

use std::path::PathBuf;

use anyhow::{Result, bail};
use maybeset::Code;

use crate::stored;

const EXAMPLES: &str = "\
On Valkey or Redis this deletes every key of the filter, and whatever an interrupted copy has left.
To take some keys out of a filter, see `maybeset remove`.

Examples:
  maybeset delete redis://127.0.0.1:6379/crawl
  maybeset delete seen.mbs";

/// Delete a whole filter
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The filter to delete
    filter: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    match stored::locate(&args.filter)?.delete() {
        Err(error) if error.code() == Code::NotFound => {
            bail!("{}: no such filter", args.filter.display())
        }
        deleted => Ok(deleted?),
    }
}
