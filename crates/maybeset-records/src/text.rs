//! The text of one source, read in blocks that may start and end anywhere in a line.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::array::{self, Elements, Expected};
use crate::decoding::open_text;
use crate::marks::Stream;
use crate::message::Result;
use crate::options::{Format, Purpose, ReadOptions};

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
    pub is_last: bool,
    pub failure: Option<io::Error>,
}

impl Block {
    /// The most that a block holds. This is about 4,000 URLs: enough for prefetching, and few enough to be in
    /// the cache when printed.
    pub const MAX_LEN: usize = 256 << 10;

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
        // A long line must not keep its memory for the rest of the run.
        if self.buffer.len() > 4 * Self::MAX_LEN {
            self.buffer = Vec::new();
        }
        // The last byte is for an ending that the last line may lack.
        if self.buffer.len() <= HEADROOM + len {
            self.buffer.resize(HEADROOM + len + 1, 0);
        }
        let (len, failure) = match read(&mut self.buffer[HEADROOM..HEADROOM + len]) {
            Ok(len) => (len, None),
            Err(error) => (0, Some(error)),
        };
        self.contents = Contents { layout: Some(layout.clone()), len, is_last: len == 0, failure };
    }
}

/// A source that has been opened: unpacked, decoded, and cut into its elements if it is a JSON array.
pub struct Text {
    pub(crate) layout: Arc<Layout>,
    stream: Stream,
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
        let taken = Arc::default();
        let source = Metered { source: bytes, taken: Arc::clone(&taken) };
        let (stream, mut plain_from) = open_text(Box::new(source), options.encoding)
            .map_err(|error| error.within("cannot read").within(name))?;
        let (format, mut stream) = settle_format(name, stream, options, purpose);
        let mut terminator = options.terminator();
        if format == Some(Format::Json) {
            stream = Box::new(Elements::new(name, stream, options.format.is_some()));
            (terminator, plain_from) = (array::END, None);
        }
        let layout = Arc::new(Layout { name: name.into(), format, terminator });
        Ok(Self { layout, stream, taken, plain_from })
    }

    /// Fills `block` with up to `limit` bytes, and waits only if none has arrived. A failure goes into the
    /// block, to be reported in its place. Read no further than the [last](Block::is_last) block.
    pub fn read(&mut self, block: &mut Block, limit: usize) {
        block.fill(&self.layout, limit.clamp(1, Block::MAX_LEN), |buffer| {
            uninterrupted(|| self.stream.read(buffer))
        });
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
