//! `maybeset add`

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use maybeset::prelude::*;

use crate::flushing::Flusher;
use crate::input::{Input, NO_KEYS, Purpose, Reading, Timing, awaits_time};
use crate::messages::{self, Overfull};
use crate::overlap::FileId;

const EXAMPLES: &str = "\
The file is changed in place, and others may use it meanwhile. Empty lines are skipped. Every line
is stored, even if it is there already: a counting or cuckoo filter then holds it once more, and in a
window filter its time starts again.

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

    #[command(flatten)]
    timing: Timing,
}

pub fn run(args: &Args) -> Result<()> {
    if matches!(args.filter.try_exists(), Ok(false)) {
        bail!("{}: no such filter; make one with `maybeset build`", args.filter.display());
    }
    let file = messages::watch(FilterFile::open(&args.filter)?)?;
    let input = args.reading.open(Purpose::List, &[("the filter", FileId::at(&args.filter))])?;
    let name = || args.filter.display().to_string();
    if !awaits_time(&file.info()?) {
        file.insert_many(NO_KEYS).with_context(name)?;
    }
    Flusher::during(&file, |flusher| {
        let input = input.until_interrupted().flushing(flusher);
        let input = input.timed(&args.timing, &file).with_context(name)?;
        insert_all(input, &file, "the lines before this one were added, and no others")
    })?;
    Overfull::report(&file)
}

/// `if_refused` tells the user what has been kept, should the filter refuse a key.
pub fn insert_all(input: Input, filter: &impl Insert, if_refused: &str) -> Result<()> {
    let mut overfull = Overfull::default();
    input.for_each(filter, |batch| {
        if !batch.keys().is_empty() {
            filter.insert_many(batch.keys()).map_err(|error| batch.locate(error, if_refused))?;
        }
        overfull.warn_once(filter)?;
        Ok(ControlFlow::Continue(()))
    })
}
