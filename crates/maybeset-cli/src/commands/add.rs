//! `maybeset add`

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Result, bail};
use maybeset::prelude::*;

use crate::flushing::Flusher;
use crate::input::{Input, Purpose, Reading};
use crate::messages::{self, Overfull};
use crate::overlap::FileId;

const EXAMPLES: &str = "\
The file is changed in place, and others may use it meanwhile. Empty lines are skipped.

Examples:
  maybeset add block.mbs more.txt
  echo https://example.com/ | maybeset add seen.mbs";

/// Add keys to a filter
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The filter to add to
    filter: PathBuf,

    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: &Args) -> Result<()> {
    if matches!(args.filter.try_exists(), Ok(false)) {
        bail!("{}: no such filter; make one with `maybeset build`", args.filter.display());
    }
    let file = messages::watch(FilterFile::open(&args.filter)?)?;
    let input = args.reading.open(Purpose::List, &[("the filter", FileId::at(&args.filter))])?;
    Flusher::during(&file, |flusher| {
        insert_all(input.until_interrupted().flushing(flusher), &file)
    })?;
    Overfull::report(&file)
}

pub fn insert_all(input: Input, filter: &impl Insert) -> Result<()> {
    let mut overfull = Overfull::default();
    input.for_each(filter, |batch| {
        filter.insert_many(batch.keys())?;
        overfull.warn_once(filter)?;
        Ok(ControlFlow::Continue(()))
    })
}
