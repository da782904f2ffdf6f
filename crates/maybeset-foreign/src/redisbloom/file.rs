//! A dump in a file: a line of JSON for each reply, or the replies' bytes end to end.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use maybeset::integration::{self, MAGIC, MAX_ARRAYS};
use maybeset::{Code, Error, Filter, Result};
use xxhash_rust::xxh3::Xxh3Default;

use super::FORMAT;
use super::header::{Header, START_BYTES};
use super::loader::Loader;

/// The bytes of a raw dump that are read at a time.
const PIECE: u64 = 1 << 20;

/// Reads a dump, and gives the filter that carries it.
///
/// The file has a line `[CURSOR, "BASE64"]` for each reply of `BF.SCANDUMP`, the header's first. Or it has only the
/// replies' bytes, in their order.
pub fn read(path: impl AsRef<Path>) -> Result<Filter> {
    let path = path.as_ref();
    let mut file = integration::open(path)?;
    let length = file.metadata().map_err(Error::io("read", path))?.len();
    load_file(&mut file, length, path)?.0.finish()
}

/// A complete loader from a file of `length` bytes, and a hash of the replies.
pub(crate) fn load_file(reader: &mut dyn Read, length: u64, path: &Path) -> Result<(Loader, u64)> {
    let mut start = Vec::new();
    reader.take(START_BYTES as u64).read_to_end(&mut start).map_err(Error::io("read", path))?;
    let reader = BufReader::new(start.as_slice().chain(reader));
    let mut file = DumpFile { reader, length, path, hash: Xxh3Default::new() };
    let loader = match start.first_chunk() {
        _ if start.starts_with(&MAGIC) => {
            Err(file.wrong("it is a maybeset filter, which needs no format"))
        }
        // A header has these zeros in its options. JSON has none in UTF-8, and never three in UTF-16.
        Some(start) if start[13..16] == [0; 3] => file.read_raw(Header::length(start)),
        _ => file.read_lines(),
    }?;
    loader.expect_complete().map_err(|error| file.named(error))?;
    Ok((loader, file.hash.digest()))
}

struct DumpFile<'a, R> {
    reader: R,
    length: u64,
    path: &'a Path,
    hash: Xxh3Default,
}

impl<R: BufRead> DumpFile<'_, R> {
    fn wrong(&self, detail: impl Display) -> Error {
        Error::NotInFormat { path: self.path.into(), format: FORMAT, detail: detail.to_string() }
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::io("read", self.path)(error)
    }

    /// An error of the loader, with the name of the file.
    fn named(&self, error: Error) -> Error {
        match (error.code(), error) {
            (code, Error::Refused { reason, .. }) => {
                Error::refused(&self.path.to_string_lossy(), code, reason, None)
            }
            (Code::Invalid, error) => self.wrong(error),
            (_, error) => error,
        }
    }

    /// No size is believed before the file's length has confirmed it.
    fn start(&mut self, header: &[u8]) -> Result<Loader> {
        let mut loader = Loader::new(header).map_err(|error| self.named(error))?;
        let bytes = loader.header().bytes();
        if bytes > self.length {
            return Err(self.wrong(format!(
                "a chunk is missing, as it is too short for its {bytes} bytes of bits"
            )));
        }
        self.hash.update(header);
        loader.reserve().map(|()| loader)
    }

    fn take(&mut self, length: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.reader.read_exact(&mut bytes).map_err(|error| self.failed(error))?;
        Ok(bytes)
    }

    fn read_raw(&mut self, header_length: u64) -> Result<Loader> {
        if header_length > self.length.min(64 * MAX_ARRAYS as u64) {
            return Err(self.wrong("it does not start with the header of a BF filter"));
        }
        let header = self.take(header_length)?;
        let mut loader = self.start(&header)?;
        let (bytes, present) = (loader.header().bytes(), self.length - header_length);
        if bytes != present {
            let cause = if present < bytes { "a chunk is missing" } else { "it is too long" };
            return Err(self.wrong(format!("{cause}: it has {present} bytes of bits, not {bytes}")));
        }
        let mut cursor = 1;
        for array in loader.header().arrays.clone() {
            let end = cursor + array.bytes;
            while cursor < end {
                let piece = self.take(PIECE.min(end - cursor))?;
                cursor += piece.len() as u64;
                self.hash.update(&piece);
                loader.load(cursor, &piece).map_err(|bad| self.wrong(bad))?;
            }
        }
        Ok(loader)
    }

    fn read_lines(&mut self) -> Result<Loader> {
        let (mut loader, mut line) = (None::<Loader>, Vec::new());
        for number in 1u64.. {
            line.clear();
            if self.reader.read_until(b'\n', &mut line).map_err(|error| self.failed(error))? == 0 {
                break;
            }
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if text.is_empty() {
                continue;
            }
            let wrong = |what: &dyn Display| self.wrong(format!("line {number} {what}"));
            let (cursor, bytes) = parse_line(text).ok_or_else(|| match text {
                [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => wrong(&"is in UTF-16, and not in UTF-8"),
                _ => wrong(&r#"is not [CURSOR, "BASE64"]"#),
            })?;
            match (cursor, &mut loader) {
                (0, Some(_)) if bytes.is_empty() => {}
                (1, None) => loader = Some(self.start(&bytes)?),
                (_, None) => {
                    return Err(wrong(&"is not the header, which comes with the cursor 1"));
                }
                (1, Some(_)) => return Err(wrong(&"starts a second dump")),
                (_, Some(loader)) => {
                    let loaded = loader.load(cursor, &bytes);
                    loaded.map_err(|bad| wrong(&format!("does not fit the header ({bad})")))?;
                    self.hash.update(&bytes);
                }
            }
        }
        loader.ok_or_else(|| self.wrong("it is empty"))
    }
}

/// A client may give null for the bytes of the last reply.
fn parse_line(line: &[u8]) -> Option<(u64, Vec<u8>)> {
    let (cursor, text): (u64, Option<String>) = serde_json::from_slice(line).ok()?;
    Some((cursor, STANDARD.decode(text.unwrap_or_default()).ok()?))
}
