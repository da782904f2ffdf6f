//! From one source after another to batches of records, by the syntax that each has.

use std::io::Read;

use maybeset::MatchRule;

use crate::batch::{Batch, slice, without_ending};
use crate::fields::{Columns, Fields};
use crate::host_list::HostList;
use crate::lines::Lines;
use crate::marks::{self, Mark};
use crate::message::{Message, Note, Result, Tally};
use crate::options::{BadRecords, Format, Purpose, ReadOptions};
use crate::{advice, mistakes};

enum Syntax {
    Lines,
    Hosts(HostList),
    Fields(Box<Fields>),
}

/// Reads the sources of one run, one after another.
pub struct Reader {
    options: ReadOptions,
    purpose: Purpose,
    rule: MatchRule,
    read_limit: usize,
    /// The columns of the first table, if records are printed under its header.
    printed_header: Option<Columns>,
    source: Option<(Lines, Syntax)>,
}

impl Reader {
    /// Makes a reader of keys for a filter that has this match rule.
    pub fn new(options: ReadOptions, purpose: Purpose, rule: MatchRule) -> Self {
        Self { options, purpose, rule, read_limit: usize::MAX, printed_header: None, source: None }
    }

    fn reads_host_lists(&self) -> bool {
        self.purpose.takes_host_lists(self.rule) && !self.options.wants_fields()
    }

    /// Starts on a source, and waits for the first bytes, which tell how it is packed and encoded.
    /// Messages give its `name`, whose extension may also decide the [`Format`].
    pub fn open(&mut self, name: &str, bytes: impl Read + Send + 'static) -> Result<()> {
        let options = &self.options;
        let format = options.format.or(Format::of_file(name));
        let has_rows = options.header == Some(true) || format == Some(Format::Csv);
        let syntax = if self.reads_host_lists() {
            Syntax::Hosts(HostList::default())
        } else if options.wants_fields() || has_rows {
            Syntax::Fields(Box::new(Fields::new(options, format, self.purpose)?))
        } else {
            Syntax::Lines
        };
        self.source = Some((Lines::new(name.into(), Box::new(bytes), options)?, syntax));
        Ok(())
    }

    /// Keeps the next batches to about this size, unless a line is longer. The most is 256 KiB.
    pub fn limit_batches(&mut self, bytes: usize) {
        self.read_limit = bytes.max(1);
    }

    /// Fills `batch` with the records that have arrived, waiting only if no line has. Gives `false`
    /// at the end of the source. After using the records, call [`Batch::take_error`].
    pub fn read(&mut self, batch: &mut Batch) -> Result<bool> {
        // Few blocklists are free of lines that name no host.
        batch.bad_records =
            if self.reads_host_lists() { BadRecords::Skip } else { self.options.bad_records };
        let Some((lines, syntax)) = &mut self.source else { return Ok(false) };
        let more = lines.read(batch, self.read_limit)?;
        if more && batch.first_line == 1 && !self.options.zero_terminated {
            let (text, source) = (&batch.buffer[..batch.bytes_read], &batch.source);
            if marks::is_tar(text) {
                return Err(mistakes::unreadable(Mark::Tar).within(source));
            }
            // Binary keys can look like UTF-16, and naming the format says that they are meant.
            if self.options.format != Some(Format::Lines)
                && let Some(message) = mistakes::unnamed_utf_16(text)
            {
                return Err(message.within(source));
            }
            if let Some(message) = mistakes::unnamed_encoding(text, self.rule) {
                batch.notes.push(Note::Warning(message.within(source)));
            }
            if lines.has_ended()
                && !matches!(syntax, Syntax::Hosts(_))
                && let Some(message) = mistakes::bare_returns(text)
            {
                return Err(message.within(source));
            }
        }
        match syntax {
            Syntax::Lines if self.purpose == Purpose::List => batch.drop_empty_lines(),
            Syntax::Lines => {}
            Syntax::Hosts(list) => read_hosts(list, batch),
            Syntax::Fields(fields) if more => fields.read(batch, &mut self.printed_header),
            Syntax::Fields(fields) => fields.finish(&batch.source)?,
        }
        batch.set_view(0..batch.record_count());
        if !more {
            self.source = None;
        }
        Ok(more)
    }

    /// An empty summary for this reader's batches.
    pub fn summary(&self) -> Summary {
        Summary {
            is_host_list: self.reads_host_lists(),
            bad_records: self.options.bad_records,
            keys: 0,
            unused: Tally::default(),
            empty_keys: Tally::default(),
            purpose: self.purpose,
        }
    }
}

/// Turns the lines of a batch into one record for each host.
fn read_hosts(list: &mut HostList, batch: &mut Batch) {
    let (buffer, source) = (std::mem::take(&mut batch.buffer), batch.source.clone());
    let mut tally = Tally::default();
    for (bytes, line) in std::mem::take(&mut batch.records).into_iter().zip(batch.first_line..) {
        list.parse(
            without_ending(slice(&buffer, &bytes)),
            |host| {
                let start = batch.key_text.len();
                batch.key_text.extend(host.as_bytes());
                batch.push(bytes.clone(), start, line, 0);
            },
            |reason| tally.record(|| Message::new(reason).at(&source, line)),
        );
    }
    (batch.buffer, batch.tally) = (buffer, tally);
}

/// What there is to say once all the input has been read.
pub struct Summary {
    is_host_list: bool,
    bad_records: BadRecords,
    keys: u64,
    unused: Tally,
    empty_keys: Tally,
    purpose: Purpose,
}

impl Summary {
    /// Counts a batch that has been hashed and used.
    pub fn add(&mut self, batch: &mut Batch) {
        self.unused.add(std::mem::take(&mut batch.tally));
        self.empty_keys.add(std::mem::take(&mut batch.empty_keys));
        self.keys += batch.record_count() as u64;
    }

    /// The number of keys, with their repeats.
    pub fn keys(&self) -> u64 {
        self.keys
    }

    /// The count of the records that gave no key, with an example, if there were any.
    pub fn warning(&self) -> Option<Note> {
        let (verb, noun) = match self.bad_records {
            _ if self.is_host_list => ("could not use", "line"),
            BadRecords::Pass => ("passed", "bad record"),
            _ => ("skipped", "bad record"),
        };
        let (count, mut example) = (self.unused.count, self.unused.example.clone()?);
        let plural = if count == 1 { "" } else { "s" };
        example.text = format!("{verb} {count} {noun}{plural}, such as {}", example.text);
        Some(Note::Warning(example))
    }

    /// The count of the records whose key fields were empty, and what became of them, if there were any.
    pub fn empty_keys(&self) -> Option<Note> {
        let (count, first) = (self.empty_keys.count, self.empty_keys.example.as_ref()?);
        let verb = match self.purpose {
            Purpose::Stream => "kept",
            Purpose::Lookup { .. } => "found no match for",
            Purpose::List => "skipped",
        };
        let plural = if count == 1 { "" } else { "s" };
        let text = format!("{verb} {count} record{plural} with an empty key, such as {first}");
        Some(Note::Choice(Message::new(text)))
    }

    /// Refuses a blocklist that has only unusable lines, so that a failed download replaces nothing.
    pub fn check(&self) -> Result<()> {
        if self.is_host_list && self.keys == 0 && self.unused.count > 0 {
            let message = Message::new("the list has no line that names a host");
            return Err(message.advise(advice::FIELD));
        }
        Ok(())
    }
}
