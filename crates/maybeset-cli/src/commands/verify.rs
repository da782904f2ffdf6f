//! `maybeset verify`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use maybeset::prelude::*;

use crate::messages;
use crate::output::Output;
use crate::progress::Progress;

const EXAMPLES: &str = "\
Other commands do this whenever they open a file of up to 256 MiB. Of a larger one they check only
the header, the length and the parts that they change. A file that may have lost keys in a power
loss fails until you accept that.

Examples:
  maybeset verify seen.mbs
  maybeset verify --accept-loss seen.mbs";

/// Read a whole filter and check it for damage
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The filter to check
    filter: PathBuf,

    /// Take the file as it is after a power loss: seal it, and stop warning that keys may be missing
    #[arg(long)]
    accept_loss: bool,
}

pub fn run(args: &Args) -> Result<()> {
    if args.accept_loss {
        FilterFile::open(&args.filter)?.accept_lost_writes()?;
    }
    let filter = messages::open_for_reading(&args.filter)?;
    let mut progress = Progress::new("verifying", Some(filter.info()?.bytes));
    let verified = filter.verify(|bytes| progress.advance(bytes))?;
    drop(progress);
    ensure!(
        !filter.info()?.may_have_lost_writes,
        "{}: no damage was found, but it does not pass while keys may be missing",
        args.filter.display()
    );
    let verdict = match verified.dirty_chunks {
        0 => "ok".into(),
        dirty => format!(
            "ok, but {dirty} of {} chunks changed after the last flush and have no checksum yet",
            verified.chunks
        ),
    };
    Output::standard()?.text(format!("{}: {verdict}\n", args.filter.display()))
}
