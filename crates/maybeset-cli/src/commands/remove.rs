//! `maybeset remove`

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context, Result};
use maybeset::prelude::*;

use crate::flushing::Flusher;
use crate::input::{NO_KEYS, Purpose, Reading};
use crate::messages::{self, say};
use crate::overlap::FileId;

const EXAMPLES: &str = "\
Each line undoes one add of its key. Remove only keys that you added: any other may be a false
positive, and removing it then removes another key. Empty lines are skipped.

Examples:
  maybeset build block.mbs --kind cuckoo blocklist.txt
  maybeset remove block.mbs pardoned.txt
  echo ads.example | maybeset remove block.mbs";

/// Remove keys from a counting or cuckoo filter
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The filter to remove from
    filter: PathBuf,

    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: &Args) -> Result<()> {
    let file = messages::watch(FilterFile::open(&args.filter)?)?;
    let input = args.reading.open(Purpose::List, &[("the filter", FileId::at(&args.filter))])?;
    file.remove_many(NO_KEYS).with_context(|| args.filter.display().to_string())?;
    let (mut absent, mut first_absent) = (0, None);
    Flusher::during(&file, |flusher| {
        input.until_interrupted().flushing(flusher).for_each(&file, |batch| {
            let removed = file.remove_many(batch.keys()).map_err(|error| {
                batch.locate(error, "the keys before it were removed, and no others")
            })?;
            absent += removed.iter().filter(|&&removed| !removed).count();
            if first_absent.is_none() {
                first_absent =
                    removed.iter().position(|removed| !removed).map(|at| batch.place(at));
            }
            Ok(ControlFlow::Continue(()))
        })
    })?;
    if let Some(place) = first_absent {
        say(format_args!(
            "warning: {absent} of the keys were not in the filter, the first at {place}; removing \
             keys that were never added can remove others"
        ));
    }
    Ok(())
}
