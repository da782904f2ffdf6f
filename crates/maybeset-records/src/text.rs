//! The text of one source, read in blocks that may start and end anywhere in a line.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::array::{self, Elements, Expected};
use crate::decoding::{self, Unpacked};
use crate::marks::Stream;
use crate::message::{Message, Result};
use crate::options::{Format, Purpose, ReadOptions};
use crate::parquet::{ParquetFile, Projection, Rows};

/// The room before a block's text, for the start of its first line.
///
/// It is no multiple of a page. A large buffer starts 16 bytes into one, and on AMD's Zen 3 the kernel takes
/// five times as long to copy a page to such an address.
pub(crate) const HEADROOM: usize = 18 << 10;

/// What the start of a source has shown about it.
pub(crate) struct Layout {
    pub name: Arc<str>,
    /// That of the flag, or else of the name and the first bytes. It is `Json` only for an array.
    pub format: Option<Format>,
    pub terminator: u8,
    /// For Parquet, whose blocks hold whole rows and no text.
    pub projection: Option<Arc<Projection>>,
}

/// Some bytes of a [`Text`]. To save an allocation, [take](crate::Batch::take_block) one from a batch.
#[derive(Default)]
pub struct Block {
    pub(crate) buffer: Vec<u8>,
    pub(crate) source_bytes: u64,
    pub(crate) contents: Contents,
}

/// What a block's buffer holds after its [`HEADROOM`].
#[derive(Default)]
pub(crate) struct Contents {
    /// `None` until the block has been read.
    pub layout: Option<Arc<Layout>>,
    pub len: usize,
    /// The number of Parquet rows.
    pub rows: usize,
    pub is_last: bool,
    pub failure: Option<io::Error>,
}

impl Block {
    /// The most that a block holds. This is about 4,000 URLs: enough for prefetching, and few enough to be in
    /// the cache when printed.
    pub const MAX_LEN: usize = crate::limits::MAX_BLOCK;

    /// Its bytes.
    pub fn text(&self) -> &[u8] {
        self.buffer.get(HEADROOM..HEADROOM + self.contents.len).unwrap_or_default()
    }

    /// Whether its source ended with it, or failed.
    pub fn is_last(&self) -> bool {
        self.contents.is_last
    }

    /// About how many bytes this many lines would take, if they were like its first ones.
    pub fn len_of_lines(&self, lines: usize) -> usize {
        let Some(layout) = &self.contents.layout else { return 0 };
        if layout.projection.is_some() {
            return (self.contents.len / self.contents.rows.max(1)).saturating_mul(lines);
        }
        let sample = &self.text()[..self.contents.len.min(8 << 10)];
        let endings = memchr::memchr_iter(layout.terminator, sample).count();
        sample.len().saturating_mul(lines).checked_div(endings).unwrap_or(usize::MAX)
    }

    /// Has `read` put up to `len` bytes in it.
    fn fill(
        &mut self,
        layout: &Arc<Layout>,
        len: usize,
        read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) {
        self.give_up_excess();
        // The last byte is for an ending that the last line may lack.
        if self.buffer.len() <= HEADROOM + len {
            self.buffer.resize(HEADROOM + len + 1, 0);
        }
        let (len, failure) = match read(&mut self.buffer[HEADROOM..HEADROOM + len]) {
            Ok(len) => (len, None),
            Err(error) => (0, Some(error)),
        };
        let layout = Some(layout.clone());
        self.contents = Contents { layout, len, rows: 0, is_last: len == 0, failure };
    }

    /// Puts about `len` bytes of rows in it.
    fn fill_with_rows(&mut self, layout: &Arc<Layout>, len: usize, source: &mut Rows) {
        self.give_up_excess();
        self.buffer.resize(HEADROOM, 0);
        let before = source.bytes_done();
        let (rows, len, failure) = match source.read(&mut self.buffer, len) {
            Ok(rows) => (rows, self.buffer.len() - HEADROOM, None),
            Err(error) => (0, 0, Some(io::Error::other(error))),
        };
        self.source_bytes = source.bytes_done() - before;
        let is_last = source.has_ended() || failure.is_some();
        self.contents = Contents { layout: Some(layout.clone()), len, rows, is_last, failure };
    }

    /// A long line must not keep its memory for the rest of the run.
    fn give_up_excess(&mut self) {
        if self.buffer.len() > 4 * Self::MAX_LEN {
            self.buffer = Vec::new();
        }
    }
}

/// A source that has been opened: unpacked, decoded, and cut into its elements if it is a JSON array.
pub struct Text {
    pub(crate) layout: Arc<Layout>,
    stream: Stream,
    /// They take the stream's place in a Parquet file.
    rows: Option<Rows>,
    /// The bytes taken from the source since the last block.
    taken: Arc<AtomicU64>,
    /// Where the text starts, if it is the source's own bytes.
    plain_from: Option<u64>,
}

impl Text {
    /// Waits for the first bytes of a source, which tell how it is packed and encoded. Messages give its
    /// `name`, whose extension may also decide the [`Format`].
    pub fn open(
        name: &str,
        bytes: impl Read + Send + 'static,
        options: &ReadOptions,
        purpose: Purpose,
    ) -> Result<Self> {
        Self::open_with(name, (bytes, None), options, purpose)
    }

    /// Opens a regular file. Parquet is then read in place, where [`open`](Self::open) needs a temporary copy.
    pub fn open_file(
        name: &str,
        mut file: File,
        options: &ReadOptions,
        purpose: Purpose,
    ) -> Result<Self> {
        let is_whole = file.stream_position().is_ok_and(|position| position == 0);
        let whole = is_whole.then(|| file.try_clone().ok()).flatten();
        Self::open_with(name, (file, whole), options, purpose)
    }

    fn open_with(
        name: &str,
        (bytes, whole): (impl Read + Send + 'static, Option<File>),
        options: &ReadOptions,
        purpose: Purpose,
    ) -> Result<Self> {
        let taken = Arc::default();
        let source = Metered { source: bytes, taken: Arc::clone(&taken) };
        let unreadable = |error: Message| error.within("cannot read").within(name);
        let named = options.format.or_else(|| Format::of_file(name));
        let unpacked = decoding::open(Box::new(source), options.encoding).map_err(unreadable)?;
        let refusal = |text| Err(unreadable(Message::new(text)));
        let (stream, mut plain_from) = match unpacked {
            Unpacked::Parquet(..)
                if options.format.is_some_and(|format| format != Format::Parquet) =>
            {
                return refusal("it is a Parquet file, and not of the type that was given");
            }
            Unpacked::Parquet(stream, is_plain) => {
                let file = whole.filter(|_| is_plain).map_or_else(|| copy_of(stream), Ok);
                let file = ParquetFile::open(name, file.map_err(unreadable)?)?;
                return Self::of_parquet(name, file, options, purpose);
            }
            Unpacked::Text(..) if named == Some(Format::Parquet) => {
                return refusal("it is not a Parquet file, or it is an encrypted one");
            }
            Unpacked::Text(..) if options.writes_parquet => {
                let text = "it is not a Parquet file, so its records cannot be written as one";
                return Err(Message::new(text).within(name));
            }
            Unpacked::Text(stream, plain_from) => (stream, plain_from),
        };
        let (format, mut stream) = settle_format(name, stream, options, purpose);
        let mut terminator = options.terminator();
        if format == Some(Format::Json) {
            stream = Box::new(Elements::new(name, stream, options.format.is_some()));
            (terminator, plain_from) = (array::END, None);
        }
        let layout = Arc::new(Layout { name: name.into(), format, terminator, projection: None });
        Ok(Self { layout, stream, rows: None, taken, plain_from })
    }

    fn of_parquet(
        name: &str,
        file: Arc<ParquetFile>,
        options: &ReadOptions,
        purpose: Purpose,
    ) -> Result<Self> {
        let projection =
            Projection::new(file, options, purpose).map_err(|error| error.within(name))?;
        let (projection, format) = (Arc::new(projection), Some(Format::Parquet));
        let rows = Some(Rows::new(projection.clone())?);
        let layout =
            Layout { name: name.into(), format, terminator: b'\n', projection: Some(projection) };
        let (stream, taken) = (Box::new(io::empty()), Arc::default());
        Ok(Self { layout: layout.into(), stream, rows, taken, plain_from: None })
    }

    /// Fills `block` with up to `limit` bytes, and waits only if none has arrived. A failure goes into the
    /// block, to be reported in its place. Read no further than the [last](Block::is_last) block.
    pub fn read(&mut self, block: &mut Block, limit: usize) {
        let limit = limit.clamp(1, Block::MAX_LEN);
        if let Some(rows) = &mut self.rows {
            return block.fill_with_rows(&self.layout, limit, rows);
        }
        block.fill(&self.layout, limit, |buffer| uninterrupted(|| self.stream.read(buffer)));
        block.source_bytes = self.taken.swap(0, Relaxed);
    }

    /// The way to read it out of order, if the text is the source's own bytes.
    pub fn plain(&self) -> Option<PlainText> {
        Some(PlainText { layout: self.layout.clone(), start: self.plain_from? })
    }
}

/// A [`Text`] whose blocks several threads can read at once, each from its own offset in the source.
pub struct PlainText {
    layout: Arc<Layout>,
    start: u64,
}

impl PlainText {
    /// The offset at which the text starts, after any byte-order mark.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// Fills `block` with the `len` bytes at `offset`, which `read_at` gives as `pread` does. If there are
    /// fewer, the text ends there.
    pub fn read(
        &self,
        block: &mut Block,
        (offset, len, is_last): (u64, usize, bool),
        read_at: impl Fn(&mut [u8], u64) -> io::Result<usize>,
    ) {
        block.fill(&self.layout, len, |buffer| {
            let mut done = 0;
            while done < len {
                match uninterrupted(|| read_at(&mut buffer[done..], offset + done as u64))? {
                    0 => break,
                    count => done += count,
                }
            }
            Ok(done)
        });
        block.contents.is_last |= is_last || block.contents.len < len;
        block.source_bytes = block.contents.len as u64;
    }
}

/// Parquet is read from its end, which a stream does not allow.
fn copy_of(mut stream: Stream) -> Result<File> {
    let copy =
        tempfile::tempfile().and_then(|mut file| io::copy(&mut stream, &mut file).map(|_| file));
    copy.map_err(|error| Message::new(error).within("cannot copy it to a temporary file"))
}

fn uninterrupted(mut read: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match read() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Goes by the flag, or else by the name and by whether the text is a JSON array.
fn settle_format(
    name: &str,
    text: Stream,
    options: &ReadOptions,
    purpose: Purpose,
) -> (Option<Format>, Stream) {
    if options.format.is_some() {
        return (options.format, text);
    }
    let format = Format::of_file(name);
    let expected = match format {
        Some(Format::Json) => Some(Expected::Json),
        Some(Format::Blanks) | None if options.wants_fields() => Some(Expected::Anything),
        None if purpose == Purpose::List => Some(Expected::Anything),
        None => Some(Expected::Lines),
        Some(_) => None,
    };
    let (is_array, text) = match expected {
        Some(expected) if !options.zero_terminated => array::recognise(text, expected),
        _ => (false, text),
    };
    match format {
        _ if is_array => (Some(Format::Json), text),
        Some(Format::Json) => (Some(Format::Jsonl), text),
        format => (format, text),
    }
}

/// Counts the bytes that are read from a source.
struct Metered<R> {
    source: R,
    taken: Arc<AtomicU64>,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(buffer)?;
        self.taken.fetch_add(len as u64, Relaxed);
        Ok(len)
    }
}
