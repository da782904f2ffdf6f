//! `maybeset remove`

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use maybeset::{Ability, Change, Code, Keys, Kind, Query, Removal};

use crate::flushing::Flusher;
use crate::input::{Batch, Outcome, Purpose, Reading, with_keys};
use crate::messages::say;
use crate::overlap::FileId;
use crate::reached::{Reached, explained};
use crate::stored::{self, naming};

const EXAMPLES: &str = "\
Each line undoes one add of its key. Empty lines are skipped. If the list has so many keys that are
not in the filter that others may be false positives, it stops rather than remove the wrong keys.

Examples:
  maybeset build block.mbs --kind cuckoo blocklist.txt
  maybeset remove block.mbs pardoned.txt
  echo ads.example | maybeset remove block.mbs";

/// Remove keys from an elastic, counting or cuckoo filter
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The filter to remove from
    filter: PathBuf,

    #[command(flatten)]
    reading: Reading,

    /// Go on however many keys are not in the filter, though that can remove other keys
    #[arg(long)]
    force: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let filter = stored::open(&args.filter)?;
    let input = args.reading.open(Purpose::List, &[("the filter", FileId::at(&args.filter))])?;
    naming(&args.filter, filter.require(Ability::Remove))?;
    let (mut absent, mut first_absent, mut reached) = (0, None, Reached::default());
    let (mut removal, covers) = (Removal::new(&filter)?, filter.info()?.needs_text());
    let (counts_copies, mut left) = (filter.info()?.kind == Kind::Elastic, 0);
    let mut remove = |batch: &Batch| -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let outcome = match args.force {
            true => Outcome::of(&filter, Change::Remove, batch),
            false => remove_with_care(&mut removal, batch, covers),
        };
        reached.note(batch, &outcome);
        let is_refused =
            outcome.stopped.as_ref().is_some_and(|stop| stop.cause.code() == Code::Mismatch);
        let removed = outcome.into_result(batch, "the keys before it were removed, and no others");
        let removed = removed.map_err(|error| match is_refused {
            true => {
                anyhow!("{error}; remove only keys that you added, once each, or give --force")
            }
            false => error,
        })?;
        absent += removed.iter().filter(|&&removed| !removed).count();
        if counts_copies {
            let found = with_lookup_keys(batch, covers, |keys| filter.find(keys))?;
            left +=
                found.iter().zip(&removed).filter(|&(&found, &removed)| found && removed).count();
        }
        if first_absent.is_none() {
            first_absent = removed.iter().position(|removed| !removed).map(|at| batch.place(at));
        }
        Ok(())
    };
    let mut probation = args.reading.probation();
    let result = Flusher::during(&filter, |flusher| {
        input.until_interrupted().with_upkeep(flusher).for_each(&filter, |batch| {
            probation.admit(batch, &mut remove).map(ControlFlow::Continue)
        })?;
        Ok(())
    });
    reached.conclude(result.map_err(|error| explained(error, &probation, "removed")), "removed")?;
    if let Some(stuck @ 1..) = filter.info()?.stuck_counters {
        say(format_args!(
            "warning: {stuck} counters are stuck at their top, so a key that was added that often \
             is still reported"
        ));
    }
    if left > 0 {
        say(format_args!(
            "warning: {left} of the keys were still reported after their removal; a key that was \
             added several times must be removed as often"
        ));
    }
    if let Some(place) = first_absent {
        say(format_args!(
            "warning: {absent} of the keys were not in the filter, the first at {place}"
        ));
    }
    Ok(())
}

fn remove_with_care(removal: &mut Removal, batch: &Batch, covers: bool) -> Outcome {
    let mut answers = vec![false; batch.len()];
    let result = with_lookup_keys(batch, covers, |keys| removal.remove(keys, &mut answers));
    Outcome { answers, stopped: result.err() }
}

/// A lookup under a rule that `covers` needs the text.
fn with_lookup_keys<T>(batch: &Batch, covers: bool, use_keys: impl FnOnce(Keys<'_>) -> T) -> T {
    match covers {
        true => Keys::with(&batch.texts().collect::<Vec<_>>(), use_keys),
        false => with_keys(batch, use_keys),
    }
}
