//! `maybeset check`

mod confirm;
mod matches;

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use maybeset::{Ability, Handle, Keys};

use crate::input::{Batch, Gathered, Input, Purpose, Reading, Row, Threads, Timing, with_keys};
use crate::messages::{Overfull, say};
use crate::output::{Output, ReaderGone, Sink, Writing};
use crate::overlap::{self, FileId};
use crate::stored::{self, Foreign, naming};

const EXAMPLES: &str = "\
Every stored key is printed, and so are others at the filter's rate. The exit status is 0 if a line
was selected or with --mask, 1 if none was, and 2 on an error.

Examples:
  maybeset check block.mbs requests.txt
  maybeset check -v seen.mbs urls.txt --output unseen.txt.gz
  maybeset check --field url --confirm hosts.txt hosts.mbs requests.jsonl.gz
  maybeset check -o block.mbs access.log | sort | uniq -c
  maybeset check --mask --field message words.mbs chat.jsonl
  maybeset check --counts hits.mbs urls.txt
  maybeset check --format guava --keys int users.bin ids.txt
  echo \"$url\" | maybeset check -q block.mbs && echo blocked";

const NOT_WITH_MATCHES: [&str; 6] = ["invert_match", "count", "counts", "quiet", "confirm", "time"];

/// Print the lines that may be in a filter
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The filter to ask
    filter: PathBuf,

    #[command(flatten)]
    reading: Reading,

    #[command(flatten)]
    threads: Threads,

    #[command(flatten)]
    writing: Writing,

    /// Select the lines that are certainly not in the filter
    #[arg(short = 'v', long)]
    invert_match: bool,

    /// Print only the number of selected lines
    #[arg(short, long, conflicts_with = "output")]
    count: bool,

    /// Put a key's count and a tab before its line. The filter must be an elastic or a counting one
    #[arg(long, conflicts_with_all = ["invert_match", "count", "quiet"])]
    counts: bool,

    /// Print each match on a line of its own, as it stands in the text
    #[arg(short, long, conflicts_with_all = NOT_WITH_MATCHES)]
    only_matching: bool,

    /// Print every line, with a star for each character of a match
    #[arg(long, conflicts_with = "only_matching", conflicts_with_all = NOT_WITH_MATCHES)]
    mask: bool,

    /// Print nothing, and stop at the first selected line
    #[arg(short, long, conflicts_with = "output")]
    quiet: bool,

    /// Make the answers exact, by checking the matches against the list that the filter was built
    /// from. Nothing is printed until the input has ended
    #[arg(long, value_name = "LIST", conflicts_with_all = ["counts", "time", "format"])]
    confirm: Option<PathBuf>,

    #[command(flatten)]
    timing: Timing,

    #[command(flatten)]
    foreign: Foreign,
}

impl Args {
    fn prints(&self) -> bool {
        !self.quiet && !self.count
    }

    /// A record with an empty key is in no filter, so only `-v` selects it.
    fn shows(&self, row: Row) -> bool {
        self.invert_match || row != Row::EmptyKey
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let open = if args.timing.time.is_some() {
        // Time passes in a copy, so that the filter itself forgets nothing.
        stored::open_copy
    } else if args.confirm.is_some() {
        stored::open_whole
    } else {
        stored::open_for_reading
    };
    let filter = stored::open_as(&args.filter, &args.foreign, open)?;
    Overfull::report(&filter)?;
    let outputs = [args.writing.id()];
    overlap::refuse(&[("the filter", FileId::at(&args.filter)), outputs[0]])?;
    let input = args.reading.open(Purpose::Lookup { prints: args.prints() }, &outputs)?;
    let input = input.on_threads(&args.threads);
    if args.counts {
        naming(&args.filter, filter.require(Ability::Count))?;
    }
    let mut output = args.writing.open(false)?;
    let selected = if let Some(list) = &args.confirm {
        confirm::run(args, list, input, &filter, &mut output)
    } else if args.timing.time.is_some() {
        select(
            args,
            naming(&args.filter, input.timed(&args.timing, &filter))?,
            &filter,
            &mut output,
        )
    } else if args.only_matching || args.mask {
        matches::run(args, input, &filter, &mut output)
    } else if args.counts {
        print_counts(input, &filter, &mut output)
    } else {
        select(args, input, &filter, &mut output)
    };
    let closed = output.close_array();
    let selected = selected.and_then(|selected| closed.map(|()| selected))?;
    output.finish()?;
    if args.count && !args.quiet {
        match Output::standard()?.text(format!("{selected}\n")) {
            Err(error) if error.is::<ReaderGone>() => {}
            result => result?,
        }
    }
    Ok(ExitCode::from(u8::from(selected == 0 && !args.mask)))
}

fn contains(filter: &Handle, batch: &Batch) -> maybeset::Result<Vec<bool>> {
    answers(batch, |keys| filter.find(keys))
}

/// Gives each record the greatest answer of any of its keys.
fn answers<A: Copy + Ord>(
    batch: &Batch,
    ask: impl Fn(Keys<'_>) -> maybeset::Result<Vec<A>>,
) -> maybeset::Result<Vec<A>> {
    let mut answers = with_keys(batch, &ask)?;
    let (records, earlier): (Vec<_>, Vec<_>) = batch.earlier_keys().unzip();
    if !earlier.is_empty() {
        for (index, answer) in records.into_iter().zip(Keys::with(&earlier, ask)?) {
            answers[index] = answers[index].max(answer);
        }
    }
    Ok(answers)
}

/// The records of a batch that are to be printed, and the number of its keys that they stand for.
#[derive(Default)]
struct Selection {
    records: Gathered,
    count: usize,
}

/// Gives the number of records that were selected.
fn select(args: &Args, input: Input, filter: &Handle, output: &mut Sink) -> Result<usize> {
    let (wanted, mut selected) = (!args.invert_match, 0);
    let (mut hint, mut has_matched) = (None, false);
    let look_up = |batch: &Batch, selection: &mut Selection| {
        let found = contains(filter, batch)?;
        selection.count = found.iter().filter(|&&found| found == wanted).count();
        if args.prints() {
            batch.gather((&found, wanted), |row| args.shows(row), &mut selection.records);
        }
        Ok(())
    };
    input.for_each_prepared(filter, look_up, |batch, &mut Selection { ref records, count }| {
        selected += count;
        has_matched |= if wanted { count > 0 } else { count < batch.len() };
        hint = hint.take().or_else(|| batch.hint.clone());
        if args.invert_match {
            selected += batch.empty_key_count();
        }
        if args.prints() {
            output.prepare_for(batch);
            output.gathered(records)?;
        }
        Ok(if args.quiet && selected > 0 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    })?;
    give_hint(hint.filter(|_| !has_matched));
    Ok(selected)
}

/// Says why the input may have had no match.
fn give_hint(hint: Option<impl std::fmt::Display>) {
    if let Some(hint) = hint {
        say(format_args!("warning: {hint}"));
    }
}

fn print_counts(input: Input, filter: &Handle, output: &mut Sink) -> Result<usize> {
    let mut selected = 0;
    let look_up = |batch: &Batch, Selection { records, count }: &mut Selection| {
        let counts = answers(batch, |keys| filter.counts(keys))?;
        let found: Vec<bool> = counts.iter().map(|&count| count > 0).collect();
        *count = found.iter().filter(|&&found| found).count();
        records.clear();
        let mut text = Vec::new();
        for (row, record) in batch.selected(&found, true) {
            text.clear();
            match row {
                Row::Header => write!(text, "count\t"),
                Row::EmptyKey => continue,
                Row::Passed => write!(text, "\t"),
                Row::Keyed(index) => write!(text, "{}\t", counts[index]),
            }?;
            text.extend(record);
            records.push(&text);
        }
        Ok(())
    };
    input.for_each_prepared(filter, look_up, |_, selection| {
        selected += selection.count;
        output.gathered(&selection.records)?;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(selected)
}
