//! How deltas and listings are compressed on their way to an edge copy.

use std::io::{self, BufReader, Read, Write};

/// A delta is mostly bits that do not compress, or runs of zeros. A higher level would gain little on either.
const LEVEL: i32 = 1;

/// The logarithm of the most memory that a sender may ask the receiver to set aside: 8 MiB.
const WINDOW_LOG: u32 = 23;

/// The value of `Content-Encoding` and `Accept-Encoding`.
pub const ZSTD: &str = "zstd";

/// Compresses whatever `write` writes.
pub fn compress(
    out: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut encoder = zstd::Encoder::new(out, LEVEL)?;
    encoder.include_checksum(true)?;
    write(&mut encoder)?;
    encoder.finish().map(drop)
}

pub fn decompress<R: Read>(compressed: R) -> io::Result<zstd::Decoder<'static, BufReader<R>>> {
    let mut decoder = zstd::Decoder::new(compressed)?;
    decoder.window_log_max(WINDOW_LOG)?;
    Ok(decoder)
}
