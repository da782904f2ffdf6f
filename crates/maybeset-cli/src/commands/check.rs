//! `maybeset check`

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use maybeset::prelude::*;

use crate::input::{NO_KEYS, Purpose, Reading};
use crate::messages::{self, Overfull};
use crate::output::{Output, ReaderGone};
use crate::overlap::FileId;

const EXAMPLES: &str = "\
Every stored key is printed, and so are others at the filter's rate. The exit status is 0 if a line
was selected, 1 if none was, and 2 on an error.

Examples:
  maybeset check block.mbs requests.txt
  maybeset check -v seen.mbs urls.txt > unseen.txt
  maybeset check --counts hits.mbs urls.txt
  echo \"$url\" | maybeset check -q block.mbs && echo blocked";

/// Print the lines that may be in a filter
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The filter to ask
    filter: PathBuf,

    #[command(flatten)]
    reading: Reading,

    /// Select the lines that are certainly not in the filter
    #[arg(short = 'v', long)]
    invert_match: bool,

    /// Print only the number of selected lines
    #[arg(short, long)]
    count: bool,

    /// Put a key's count and a tab before its line. The filter must be a counting one
    #[arg(long, conflicts_with_all = ["invert_match", "count", "quiet"])]
    counts: bool,

    /// Print nothing, and stop at the first selected line
    #[arg(short, long)]
    quiet: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let filter = messages::open_for_reading(&args.filter)?;
    Overfull::report(&filter)?;
    let input =
        args.reading.open(Purpose::Stream, &[("standard output", FileId::of_standard_output())])?;
    if args.counts {
        filter.count_many(NO_KEYS).with_context(|| args.filter.display().to_string())?;
    }
    let mut output = Output::standard()?;
    let (wanted, mut selected) = (!args.invert_match, 0);
    input.for_each(&filter, |batch| {
        if args.counts {
            let counts = filter.count_many(batch.keys())?;
            selected += counts.iter().filter(|&&count| count > 0).count();
            output.counted_records(batch, &counts)?;
            return Ok(ControlFlow::Continue(()));
        }
        let found = filter.contains_many(batch.keys())?;
        selected += found.iter().filter(|&&found| found == wanted).count();
        if !args.quiet && !args.count {
            output.records(batch, &found, wanted)?;
        }
        Ok(if args.quiet && selected > 0 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    })?;
    if args.count && !args.quiet {
        match output.text(format!("{selected}\n")) {
            Err(error) if error.is::<ReaderGone>() => {}
            result => result?,
        }
    }
    Ok(ExitCode::from(u8::from(selected == 0)))
}
