//! `maybeset add`

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;
use maybeset::prelude::*;
use maybeset::{Ability, Change, Handle};

use crate::creating::Filling;
use crate::flushing::Flusher;
use crate::input::{Batch, Input, Inserted, Outcome, Purpose, Reading, Timing};
use crate::messages::Overfull;
use crate::overlap::FileId;
use crate::reached::{Reached, explained};
use crate::stored::{self, Foreign, naming};

const EXAMPLES: &str = "\
The file is changed in place, and others may use it meanwhile. Empty lines are skipped. Every line
is stored, even if it is there already: an elastic, counting or cuckoo filter then holds it once
more, and in a window filter its time starts again. With --format, a new file replaces the old one
in one step.

Examples:
  maybeset add block.mbs more.txt
  echo https://example.com/ | maybeset add seen.mbs
  maybeset add --format dcso feed.bloom.gz more.txt";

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

    #[command(flatten)]
    filling: Filling,

    #[command(flatten)]
    foreign: Foreign,
}

pub fn run(args: &Args) -> Result<()> {
    let mut foreign = args.foreign.clone();
    foreign.when_full = args.filling.when_full;
    let filter = stored::open_as(&args.filter, &foreign, stored::open)?;
    let input = args.reading.open(Purpose::List, &[("the filter", FileId::at(&args.filter))])?;
    naming(&args.filter, filter.require(Ability::Insert))?;
    if let Some(choice) = args.filling.when_full {
        naming(&args.filter, filter.set_when_full(choice))?;
    }
    let info = filter.info()?;
    let (mut reached, mut probation) = (Reached::default(), args.reading.probation());
    let result = Flusher::during(&filter, |flusher| {
        let input = input.until_interrupted().with_upkeep(flusher);
        let input = naming(&args.filter, input.timed(&args.timing, &filter))?;
        let stores_copies = info.kind.removes();
        let if_refused = "the lines before this one were added, and no others";
        let mut insert = |batch: &Batch| {
            let outcome = Outcome::of(&filter, Change::Insert, batch);
            if stores_copies && !batch.is_empty() {
                reached.note(batch, &outcome);
            }
            outcome.into_result(batch, if_refused).map(drop)
        };
        let mut overfull = Overfull::default();
        input.for_each(&filter, |batch| {
            probation.admit(batch, &mut insert)?;
            overfull.warn_once(&filter).map(ControlFlow::Continue)
        })?;
        Ok(())
    });
    reached.conclude(result.map_err(|error| explained(error, &probation, "added")), "added")?;
    Overfull::report(&filter)
}

/// `if_refused` tells the user what has been kept, should the filter refuse a key. It gives the number
/// of keys.
pub fn insert_all(input: Input, filter: &Handle, if_refused: &str) -> Result<u64> {
    let mut overfull = Overfull::default();
    let note = |batch: &Batch, Inserted { outcome, .. }: Inserted<()>| {
        outcome.into_result(batch, if_refused)?;
        overfull.warn_once(filter)
    };
    input.insert_each((filter, Change::Insert), |_, _, _| {}, note)
}
