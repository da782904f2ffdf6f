//! Recognising archives, encodings and filters by their first bytes.

use std::fmt;
use std::io::{self, Cursor, ErrorKind, Read};

use maybeset::integration::MAGIC;

pub(crate) const UTF_8_MARK: &[u8] = b"\xef\xbb\xbf";

/// A line without the byte-order marks of the files that start there.
pub(crate) fn without_marks(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = line.strip_prefix(UTF_8_MARK) {
        line = rest;
    }
    line
}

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
    /// An archive or another binary format that is not read.
    Unread {
        /// What it is, such as "a tar archive".
        name: &'static str,
        /// How to get text out of it.
        remedy: &'static str,
    },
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

const fn unread(name: &'static str, remedy: &'static str) -> Mark {
    Mark::Unread { name, remedy }
}

const EXPORT: &str = "export its keys as CSV or JSON Lines";
const UNPACK: &str = "unpack it first";

const BZIP2: Mark = Mark::Compressed(Compression::Bzip2);
const LZ4: Mark = unread("compressed with lz4", "pipe it through `lz4 -dc`");
const ZIP: Mark =
    unread("a zip archive or a workbook", "pipe it through `unzip -p`, or save it as CSV");
const ZLIB: Mark = unread("compressed with zlib", "pipe it through `pigz -dc`");
const ARROW: Mark = unread("an Arrow or Feather file", EXPORT);
/// A [`Text`](crate::Text) reads it, unless it is told that the source is something else.
pub(crate) const PARQUET: Mark = unread("a Parquet file", EXPORT);
pub(crate) const BROTLI: Mark = unread("compressed with Brotli", "pipe it through `brotli -dc`");
pub(crate) const TAR: Mark = unread("a tar archive", "pipe it through `tar -xO`");

/// The formats that only an extension shows, as they start with nothing that text could not.
pub(crate) const UNMARKED: [(&str, Mark); 2] =
    [(".br", BROTLI), (".orc", unread("an ORC file", EXPORT))];

/// Each is long enough that text does not start with it. The first that matches counts.
const SIGNATURES: &[Signature] = &[
    exactly(b"\x1f\x8b\x08", Mark::Compressed(Compression::Gzip)),
    exactly(b"\x28\xb5\x2f\xfd", Mark::Compressed(Compression::Zstd)),
    // pzstd starts with a skippable frame.
    between(b"\x50\x2a\x4d\x18", b"\x5f\x2a\x4d\x18", Mark::Compressed(Compression::Zstd)),
    exactly(b"\xfd7zXZ\0", Mark::Compressed(Compression::Xz)),
    // After the level come a block's magic number, its checksum, and an index below 900,000.
    between(b"BZh11AY&SY\0\0\0\0\0", b"BZh91AY&SY\xff\xff\xff\xff\x06", BZIP2),
    // An empty stream has no block.
    between(b"BZh1\x17\x72\x45\x38\x50\x90", b"BZh9\x17\x72\x45\x38\x50\x90", BZIP2),
    exactly(b"PK\x03\x04", ZIP),
    exactly(b"PK\x05\x06", ZIP),
    exactly(b"PK\x07\x08", ZIP),
    exactly(b"\x04\x22\x4d\x18", LZ4),
    exactly(b"\x02\x21\x4c\x18", LZ4),
    exactly(b"\x78\x9c", ZLIB),
    between(
        b"\x1f\x9d\x89",
        b"\x1f\x9d\x90",
        unread("packed by `compress`", "pipe it through `gzip -dc`"),
    ),
    // After the properties come the dictionary's size, and a length that is left unknown.
    between(
        b"\x5d\0\0\0\0\xff\xff\xff\xff",
        b"\x5d\0\0\xff\xff\xff\xff\xff\xff",
        unread("compressed with lzma", "pipe it through `xz -dc`"),
    ),
    exactly(b"LZIP\x01", unread("compressed with lzip", "pipe it through `lzip -dc`")),
    exactly(b"\x89LZO\0", unread("compressed with lzop", "pipe it through `lzop -dc`")),
    exactly(b"\xff\x06\0\0sNaPpY", unread("compressed with Snappy", UNPACK)),
    exactly(b"7z\xbc\xaf\x27\x1c", unread("a 7z archive", "pipe it through `7z x -so`")),
    exactly(b"Rar!\x1a\x07", unread("a RAR archive", "pipe it through `unrar p`")),
    exactly(b"MSCF\0\0\0\0", unread("a cabinet archive", UNPACK)),
    exactly(b"PAR1\x15", PARQUET),
    exactly(b"ARROW1\0\0", ARROW),
    // A stream starts with a marker, the length of its schema, and the offset of the schema's root.
    between(
        b"\xff\xff\xff\xff\0\0\0\0\x04\0\0\0",
        b"\xff\xff\xff\xff\xff\xff\x01\0\x20\0\0\0",
        ARROW,
    ),
    exactly(b"Obj\x01", unread("an Avro file", EXPORT)),
    exactly(b"SQLite format 3\0", unread("an SQLite database", EXPORT)),
    exactly(b"\xd0\xcf\x11\xe0\xa1\xb1", unread("an Excel or Word file", "save it as CSV")),
    between(b"%PDF-1.0", b"%PDF-2.9", unread("a PDF document", "pipe it through `pdftotext - -`")),
    exactly(b"\x93NUMPY", unread("a NumPy array", EXPORT)),
    exactly(b"\x89HDF\r", unread("an HDF5 file", EXPORT)),
    between(b"\x80\x04\x95", b"\x80\x05\x95", unread("a Python pickle", EXPORT)),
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
        let is_archive = matches!(self.mark, Mark::Compressed(_) | ZIP);
        self.agrees_with(data)
            && (data.len() >= self.low.len()
                || is_archive && data.len() > 1 && !data.iter().all(is_text))
    }
}

impl Mark {
    /// That of a Parquet file.
    pub const PARQUET: Self = PARQUET;

    /// The mark of some data, from all of it or its first 512 bytes. Plain text has none.
    pub fn of(data: &[u8]) -> Option<Self> {
        let signature = SIGNATURES.iter().find(|signature| signature.matches(data));
        signature.map(|signature| signature.mark).or_else(|| is_tar(data).then_some(TAR))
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
            Self::Unread { name, .. } => name,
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
