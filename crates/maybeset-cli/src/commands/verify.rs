//! `maybeset verify`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use maybeset::prelude::*;

use crate::output::Output;
use crate::progress::Progress;
use crate::stored::{self};

const EXAMPLES: &str = "\
Other commands check only the parts of a large file that their keys need. A file that may have lost
keys in a power loss fails until you accept that.

Examples:
  maybeset verify seen.mbs
  maybeset verify --accept-lost-writes seen.mbs";

/// Read a whole filter and check it for damage
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The filter to check
    filter: PathBuf,

    /// Take the file as it is after a power loss: checksum it, and stop warning that keys may be missing
    #[arg(long)]
    accept_lost_writes: bool,
}

pub fn run(args: &Args) -> Result<()> {
    if args.accept_lost_writes {
        stored::locate(&args.filter)?.open(true)?.accept_lost_writes()?;
    }
    let filter = stored::open_for_reading(&args.filter)?;
    let verified = {
        let mut progress = Progress::new("verifying", Some(filter.info()?.bytes));
        filter.verify(|bytes| progress.advance(bytes))?
    };
    ensure!(
        !filter.info()?.may_have_lost_writes,
        "{}: no damage was found, but it does not pass while keys may be missing",
        args.filter.display()
    );
    let verdict = match verified.filter(|verified| verified.dirty_chunks > 0) {
        None if !filter.properties().has_checksums => {
            "every part is there, though bits on Valkey or Redis have no checksums".into()
        }
        None => "ok".into(),
        Some(verified) => format!(
            "ok, but {} of {} chunks changed after the last flush and have no checksum yet",
            verified.dirty_chunks, verified.chunks
        ),
    };
    Output::standard()?.text(format!("{}: {verdict}\n", args.filter.display()))
}
