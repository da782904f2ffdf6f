//! Recognising archives, encodings and filters by their first bytes.

use std::fmt;
use std::io::{self, Cursor, ErrorKind, Read};

use maybeset::integration::MAGIC;

pub(crate) const UTF_8_MARK: &[u8] = b"\xef\xbb\xbf";

pub(crate) type Stream = Box<dyn Read + Send>;

/// A compression format that a [`Reader`](crate::Reader) unpacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)] // The variants are the formats' names.
pub enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

/// What the first bytes of some data show it to be. It is displayed so as to follow "it is".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mark {
    /// Compressed data.
    Compressed(Compression),
    /// A zip archive, which a workbook is too.
    Zip,
    /// A tar archive.
    Tar,
    /// One of maybeset's filters. Its "lines" would show its secret.
    Filter,
    /// Text after the byte-order mark of UTF-8.
    Utf8,
    /// Text after the byte-order mark of little-endian UTF-16.
    Utf16Le,
    /// Text after the byte-order mark of big-endian UTF-16.
    Utf16Be,
    /// Text after a byte-order mark of UTF-32.
    Utf32,
}

/// The bytes that start some kind of data. Each lies between its counterparts in `low` and `high`.
struct Signature {
    low: &'static [u8],
    high: &'static [u8],
    mark: Mark,
}

const fn between(low: &'static [u8], high: &'static [u8], mark: Mark) -> Signature {
    Signature { low, high, mark }
}

const fn exactly(bytes: &'static [u8], mark: Mark) -> Signature {
    between(bytes, bytes, mark)
}

const BZIP2: Mark = Mark::Compressed(Compression::Bzip2);

/// Each is long enough to hold a byte that text does not. The first that matches counts.
const SIGNATURES: [Signature; 13] = [
    exactly(b"\x1f\x8b\x08", Mark::Compressed(Compression::Gzip)),
    exactly(b"\x28\xb5\x2f\xfd", Mark::Compressed(Compression::Zstd)),
    // pzstd starts with a skippable frame.
    between(b"\x50\x2a\x4d\x18", b"\x5f\x2a\x4d\x18", Mark::Compressed(Compression::Zstd)),
    exactly(b"\xfd7zXZ\0", Mark::Compressed(Compression::Xz)),
    // After the level come a block's magic number, its checksum, and an index below 900,000.
    between(b"BZh11AY&SY\0\0\0\0\0", b"BZh91AY&SY\xff\xff\xff\xff\x06", BZIP2),
    // An empty stream has no block.
    between(b"BZh1\x17\x72\x45\x38\x50\x90", b"BZh9\x17\x72\x45\x38\x50\x90", BZIP2),
    exactly(b"PK\x03\x04", Mark::Zip),
    exactly(&MAGIC, Mark::Filter),
    exactly(b"\xff\xfe\0\0", Mark::Utf32),
    exactly(b"\0\0\xfe\xff", Mark::Utf32),
    exactly(UTF_8_MARK, Mark::Utf8),
    exactly(b"\xff\xfe", Mark::Utf16Le),
    exactly(b"\xfe\xff", Mark::Utf16Be),
];

impl Signature {
    /// Whether `start` matches as far as both go.
    fn agrees_with(&self, start: &[u8]) -> bool {
        let ranges = self.low.iter().zip(self.high);
        ranges.zip(start).all(|((low, high), byte)| (low..=high).contains(&byte))
    }

    /// Data that ends inside an archive's signature is a truncated archive, unless it could be text.
    fn matches(&self, data: &[u8]) -> bool {
        let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
        let is_archive = matches!(self.mark, Mark::Compressed(_) | Mark::Zip);
        self.agrees_with(data)
            && (data.len() >= self.low.len()
                || is_archive && data.len() > 1 && !data.iter().all(is_text))
    }
}

impl Mark {
    /// The mark of some data, from all of it or its first 512 bytes. Plain text has none.
    pub fn of(data: &[u8]) -> Option<Self> {
        let signature = SIGNATURES.iter().find(|signature| signature.matches(data));
        signature.map(|signature| signature.mark).or_else(|| is_tar(data).then_some(Self::Tar))
    }
}

/// A tar archive starts with a file's name, padded with NULs, and has its magic number further on.
pub(crate) fn is_tar(data: &[u8]) -> bool {
    matches!(data.get(257..263), Some(b"ustar\0" | b"ustar ")) && data[99] == 0
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_ascii_lowercase())
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Compressed(compression) => return write!(f, "compressed with {compression}"),
            Self::Zip => "a zip archive or a workbook",
            Self::Tar => "a tar archive",
            Self::Filter => "a filter, not a list of keys",
            Self::Utf8 => "UTF-8",
            Self::Utf16Le | Self::Utf16Be => "UTF-16",
            Self::Utf32 => "UTF-32",
        })
    }
}

/// Gives the mark of a stream, and the stream without any byte-order mark. It reads only until every
/// signature is complete or ruled out, so a short line on a pipe is not held up. That is too little
/// to recognise a tar archive.
pub(crate) fn peek(mut stream: Stream) -> io::Result<(Option<Mark>, Stream)> {
    let (mut start, mut byte) = (Vec::new(), [0]);
    while SIGNATURES.iter().any(|known| start.len() < known.low.len() && known.agrees_with(&start))
    {
        match stream.read(&mut byte) {
            Ok(0) => {
                // A terminal would wait for more if it were read again.
                stream = Box::new(io::empty());
                break;
            }
            Ok(_) => start.extend(byte),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    let mark = Mark::of(&start);
    let skipped = match mark {
        Some(Mark::Utf8) => UTF_8_MARK.len(),
        Some(Mark::Utf16Le | Mark::Utf16Be) => 2,
        _ => 0,
    };
    Ok((mark, Box::new(Cursor::new(start.split_off(skipped)).chain(stream))))
}
