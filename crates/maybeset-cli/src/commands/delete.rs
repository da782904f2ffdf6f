//! `maybeset delete`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::magic::{self, Contents};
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
    if let Some(remote) = stored::remote(&args.filter)? {
        return Ok(remote.delete()?);
    }
    let name = args.filter.display();
    ensure!(stored::exists(&args.filter)?, "{name}: no such filter");
    ensure!(
        magic::contents(&args.filter)? == Contents::Filter,
        "{name}: not a maybeset filter, so it is left alone"
    );
    std::fs::remove_file(&args.filter).with_context(|| format!("{name}: cannot delete"))
}
