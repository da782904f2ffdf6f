//! Writing what a [`Reader`](crate::Reader) can unpack.

use std::io::{self, Write};
use std::path::Path;

use crate::marks::Compression;

impl Compression {
    /// The compression that a file's last extension stands for.
    pub fn of_file(path: &Path) -> Option<Self> {
        Self::of_extension(&path.extension()?.to_string_lossy().to_ascii_lowercase())
    }

    pub(crate) fn of_extension(extension: &str) -> Option<Self> {
        match extension {
            "gz" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            "xz" => Some(Self::Xz),
            "bz2" => Some(Self::Bzip2),
            _ => None,
        }
    }
}

/// A writer whose data is whole only once it has been finished.
pub trait Compressor: Write {
    /// Writes the end of the data.
    fn end(&mut self) -> io::Result<()>;
}

/// Compresses as the format's own command does by default, with a checksum. With `None` the bytes pass
/// unchanged.
pub fn compress(
    out: impl Write + 'static,
    compression: Option<Compression>,
) -> io::Result<Box<dyn Compressor>> {
    Ok(match compression {
        None => Box::new(io::BufWriter::new(out)),
        Some(Compression::Gzip) => {
            let encoder = flate2::write::GzEncoder::new(out, flate2::Compression::default());
            Box::new(EvenGzip { encoder, piece: Vec::new() })
        }
        Some(Compression::Zstd) => {
            let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            encoder.include_checksum(true)?;
            Box::new(encoder)
        }
        Some(Compression::Xz) => Box::new(liblzma::write::XzEncoder::new(out, 6)),
        Some(Compression::Bzip2) => {
            Box::new(bzip2::write::BzEncoder::new(out, bzip2::Compression::best()))
        }
    })
}

impl<W: Write> Compressor for io::BufWriter<W> {
    fn end(&mut self) -> io::Result<()> {
        self.flush()
    }
}

/// The encoder's bytes depend on where its writes end, so it is given pieces of one length.
struct EvenGzip<W: Write> {
    encoder: flate2::write::GzEncoder<W>,
    piece: Vec<u8>,
}

impl<W: Write> Write for EvenGzip<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const PIECE: usize = 128 << 10;
        if self.piece.len() == PIECE {
            self.encoder.write_all(&self.piece)?;
            self.piece.clear();
        }
        let len = bytes.len().min(PIECE - self.piece.len());
        self.piece.extend_from_slice(&bytes[..len]);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.encoder.write_all(&std::mem::take(&mut self.piece))?;
        self.encoder.flush()
    }
}

impl<W: Write> Compressor for EvenGzip<W> {
    fn end(&mut self) -> io::Result<()> {
        self.encoder.write_all(&std::mem::take(&mut self.piece))?;
        self.encoder.try_finish()
    }
}

impl<W: Write> Compressor for zstd::Encoder<'_, W> {
    fn end(&mut self) -> io::Result<()> {
        self.do_finish()
    }
}

impl<W: Write> Compressor for liblzma::write::XzEncoder<W> {
    fn end(&mut self) -> io::Result<()> {
        self.try_finish()
    }
}

impl<W: Write> Compressor for bzip2::write::BzEncoder<W> {
    fn end(&mut self) -> io::Result<()> {
        self.try_finish()
    }
}
