//! `maybeset remove`

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;
use maybeset::{Ability, Change, Query};

use crate::flushing::Flusher;
use crate::input::{Purpose, Reading};
use crate::messages::say;
use crate::overlap::FileId;
use crate::reached::{Outcome, Reached};
use crate::stored::{self, naming};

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
    let filter = stored::open(&args.filter)?;
    let input = args.reading.open(Purpose::List, &[("the filter", FileId::at(&args.filter))])?;
    naming(&args.filter, filter.require(Ability::Remove))?;
    let (mut absent, mut first_absent, mut reached) = (0, None, Reached::default());
    let result = Flusher::during(&filter, |flusher| {
        input.until_interrupted().flushing(flusher).for_each(&filter, |batch| {
            if batch.is_empty() {
                return Ok(ControlFlow::Continue(()));
            }
            let outcome = Outcome::of(&filter, Change::Remove, batch);
            reached.note(batch, &outcome);
            let removed =
                outcome.into_result(batch, "the keys before it were removed, and no others")?;
            absent += removed.iter().filter(|&&removed| !removed).count();
            if first_absent.is_none() {
                first_absent =
                    removed.iter().position(|removed| !removed).map(|at| batch.place(at));
            }
            Ok(ControlFlow::Continue(()))
        })
    });
    reached.conclude(result, "removed")?;
    if let Some(stuck @ 1..) = filter.info()?.stuck_counters {
        say(format_args!(
            "warning: {stuck} counters are stuck at their top, so a key that was added that often \
             is still reported"
        ));
    }
    if let Some(place) = first_absent {
        say(format_args!(
            "warning: {absent} of the keys were not in the filter, the first at {place}; removing \
             keys that were never added can remove others"
        ));
    }
    Ok(())
}
