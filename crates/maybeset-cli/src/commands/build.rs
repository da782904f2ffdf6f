//! `maybeset build`

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;
use maybeset::Handle;
use maybeset::prelude::*;
use maybeset_foreign::{ForeignFilter, Format};

use super::add::insert_all;
use crate::creating::{self, Creating};
use crate::input::{Input, Purpose, Reading, Timing, with_keys};
use crate::overlap::FileId;
use crate::stored::Destination;
use crate::stored::foreign::formats;

const EXAMPLES: &str = "\
Unless told otherwise, the filter is a bloom at rate 1e-6, with room for the input and a fifth more.
Empty lines are skipped. With --match domain, the input may be a hosts file or an Adblock list.

Examples:
  maybeset build block.mbs blocklist.txt
  maybeset build hosts.mbs --match domain hosts.txt adblock.txt.gz
  maybeset build users.mbs --field email users.csv
  maybeset build ids.mbs --keys int --capacity 50M --rate 1% < ids.txt
  maybeset build empty.mbs --capacity 1M /dev/null
  maybeset build small.mbs --kind static blocklist.txt
  maybeset build hits.mbs --kind counting --counter-bits 8 requests.txt
  maybeset build recent.mbs --window 1h /dev/null
  maybeset build users.bin --format guava --capacity 1M --rate 3% users.txt";

/// Make a new filter from a list of keys
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The filter to write
    filter: PathBuf,

    #[command(flatten)]
    reading: Reading,

    #[command(flatten)]
    timing: Timing,

    /// Replace the filter if it exists. Those who have it open move to the new one
    #[arg(long)]
    force: bool,

    /// Write the file that another tool would. spark-v1 is for Spark 3, and dcso is in gzip if the name
    /// ends in .gz. mmh3 needs --capacity and --rate, which its file does not record
    #[arg(long, ignore_case = true, value_parser = formats())]
    format: Option<Format>,

    #[command(flatten)]
    creating: Creating,
}

pub fn run(args: &Args) -> Result<()> {
    if let Some(format) = args.format {
        return build_foreign(args, format);
    }
    let mut options = args.creating.timed_options(&args.timing)?;
    let destination = Destination::new(&args.filter, args.force)?;
    let mut input =
        args.reading.open(Purpose::List, &[("the filter", FileId::at(&args.filter))])?;
    let filter = match args.creating.model(&options)? {
        Some(model) => model.empty_like()?,
        None => {
            if options.needs_capacity() {
                let rule = options.chosen_rule().unwrap_or_default();
                options = options.sized_for(input.count(&destination.folder(), rule)?);
            }
            creating::expect_complete(&options)?;
            Filter::from_options(&destination.place.prepare(&options)?)?
        }
    };
    if let Filter::Static(empty) = &filter {
        let solved = solve(input.timed(&args.timing, &filter)?, empty)?;
        return destination.save(&Handle::new(solved));
    }
    let filter = Handle::new(filter);
    let input = input.timed(&args.timing, &filter)?;
    insert_all(input, &filter, None, "no filter was written")?;
    destination.save(&filter)
}

fn build_foreign(args: &Args, format: Format) -> Result<()> {
    let mut options = args.creating.foreign_options()?;
    // Bad options are refused before the input is read.
    let make = |options: &Options| ForeignFilter::new(format, options);
    make(&if options.needs_capacity() {
        options.clone().sized_for(1000)
    } else {
        options.clone()
    })?;
    let destination =
        Destination::in_format(&args.filter, args.force, Some((format, options.clone())))?;
    let mut input =
        args.reading.open(Purpose::List, &[("the filter", FileId::at(&args.filter))])?;
    if options.needs_capacity() {
        options = options.sized_for(input.count(&destination.folder(), MatchRule::Exact)?);
    }
    let filter = Handle::new(make(&options)?);
    insert_all(input.timed(&args.timing, &filter)?, &filter, None, "no filter was written")?;
    destination.save(&filter)
}

/// A static filter takes all its keys at once.
fn solve(input: Input, empty: &Static) -> Result<Filter> {
    let mut builder = empty.builder();
    input.for_each(empty, |batch| {
        with_keys(batch, |keys| builder.extend(keys.iter()))?;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(Filter::Static(builder.finish()?))
}
