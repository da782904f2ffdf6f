//! From the bytes of a source to its text: unpacking it, and turning it into UTF-8.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek};
use std::ops::Range;

use bzip2::bufread::BzDecoder;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_16BE, UTF_16LE};
use flate2::bufread::GzDecoder;

use crate::marks::{self, Compression, Mark, Stream};
use crate::message::{Message, Result};
use crate::mistakes;
use crate::parquet::{ParquetFile, Rows};

const BUFFER: usize = 256 << 10;

/// A download may have been compressed a second time on its way.
const MAX_COMPRESSIONS: usize = 2;

/// A source that has been decompressed.
pub enum Unpacked {
    /// With the offset at which the text starts, if it is the source's own bytes.
    Text(Stream, Option<u64>),
    /// With whether it is the source's own bytes.
    Parquet(Stream, bool),
}

/// Decompresses and decodes a source. A byte-order mark outranks the `named` encoding. With neither,
/// or with the mark of UTF-8, the bytes pass unchanged.
pub fn open(mut stream: Stream, named: Option<&'static Encoding>) -> Result<Unpacked> {
    let mut compressions = 0;
    loop {
        let (mark, rest) = marks::peek(stream).map_err(Message::new)?;
        stream = match (mark, named) {
            (Some(Mark::Compressed(compression)), _) if compressions < MAX_COMPRESSIONS => {
                compressions += 1;
                unpack(rest, compression).map_err(Message::new)?
            }
            (Some(Mark::Utf8), _) | (None, None) => {
                let start = mark.map_or(0, |_| marks::UTF_8_MARK.len() as u64);
                return Ok(Unpacked::Text(rest, (compressions == 0).then_some(start)));
            }
            (Some(Mark::Utf16Le), _) => return Ok(Unpacked::Text(decode(rest, UTF_16LE), None)),
            (Some(Mark::Utf16Be), _) => return Ok(Unpacked::Text(decode(rest, UTF_16BE), None)),
            (None, Some(encoding)) => return Ok(Unpacked::Text(decode(rest, encoding), None)),
            (Some(marks::PARQUET), _) => return Ok(Unpacked::Parquet(rest, compressions == 0)),
            (Some(mark), _) => return Err(mistakes::unreadable(mark)),
        };
    }
}

/// Undoes [`compress`](crate::compress), whichever compression it used.
pub fn decompress(source: impl Read + Send + 'static) -> Result<impl Read> {
    match open(Box::new(source), None)? {
        Unpacked::Text(text, _) => Ok(text),
        Unpacked::Parquet(..) => Err(mistakes::unreadable(marks::PARQUET)),
    }
}

/// The text of a file from its start, decompressed. That of a Parquet file is its rows as JSON Lines.
pub fn unpack_file(name: &str, mut file: File) -> Result<Box<dyn Read + Send>> {
    let stream = file.rewind().and_then(|()| file.try_clone()).map_err(Message::new)?;
    match open(Box::new(stream), None)? {
        Unpacked::Text(text, _) => Ok(text),
        Unpacked::Parquet(..) => Ok(Box::new(Rows::json_lines(ParquetFile::open(name, file)?)?)),
    }
}

fn unpack(stream: Stream, compression: Compression) -> io::Result<Stream> {
    let packed = BufReader::with_capacity(128 << 10, stream);
    let decoder: Stream = match compression {
        Compression::Gzip => Box::new(Members(Some(GzDecoder::new(packed)))),
        Compression::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(packed)?;
            // This is the largest window that `zstd --long` can ask for.
            decoder.window_log_max(31)?;
            Box::new(decoder)
        }
        Compression::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(packed)),
        Compression::Bzip2 => Box::new(Members(Some(BzDecoder::new(packed)))),
    };
    Ok(Box::new(Decompressing { compression, decoder }))
}

/// A decoder that stops at the end of one member of a joined file.
trait Member: Read {
    fn rest(&mut self) -> &mut BufReader<Stream>;
    fn next(self) -> Self;
}

impl Member for GzDecoder<BufReader<Stream>> {
    fn rest(&mut self) -> &mut BufReader<Stream> {
        self.get_mut()
    }

    fn next(self) -> Self {
        Self::new(self.into_inner())
    }
}

impl Member for BzDecoder<BufReader<Stream>> {
    fn rest(&mut self) -> &mut BufReader<Stream> {
        self.get_mut()
    }

    fn next(self) -> Self {
        Self::new(self.into_inner())
    }
}

/// Reads every member, and skips the zeros with which tapes and block devices pad one.
struct Members<M>(Option<M>);

impl<M: Member> Read for Members<M> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let len = member.read(buffer)?;
            if len > 0 || buffer.is_empty() {
                return Ok(len);
            }
            let rest = member.rest().fill_buf()?;
            match rest.iter().take_while(|&&byte| byte == 0).count() {
                0 if rest.is_empty() => self.0 = None,
                0 => self.0 = self.0.take().map(M::next),
                zeros => member.rest().consume(zeros),
            }
        }
        Ok(0)
    }
}

/// Reports every decoder's errors in the same words, and passes on those of the source.
struct Decompressing {
    compression: Compression,
    decoder: Stream,
}

impl Read for Decompressing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|error| {
            if error.raw_os_error().is_some() || error.kind() == ErrorKind::StorageFull {
                return error;
            }
            let name = self.compression;
            io::Error::other(format!("the {name} data is truncated or damaged ({error})"))
        })
    }
}

fn decode(stream: Stream, encoding: &'static Encoding) -> Stream {
    Box::new(Decoding {
        reader: BufReader::with_capacity(BUFFER, stream),
        decoder: encoding.new_decoder_without_bom_handling(),
        text: vec![0; BUFFER],
        unread: 0..0,
        state: State::Reading,
    })
}

enum State {
    Reading,
    Ended,
    Malformed,
}

/// Fails at a malformed sequence. Replacing it would make different keys equal.
struct Decoding {
    reader: BufReader<Stream>,
    decoder: Decoder,
    text: Vec<u8>,
    unread: Range<usize>,
    state: State,
}

impl Decoding {
    fn decode_more(&mut self) -> io::Result<()> {
        let bytes = self.reader.fill_buf()?;
        let is_last = bytes.is_empty();
        let (result, read, written) =
            self.decoder.decode_to_utf8_without_replacement(bytes, &mut self.text, is_last);
        self.reader.consume(read);
        self.unread = 0..written;
        self.state = match result {
            DecoderResult::Malformed(..) => State::Malformed,
            DecoderResult::InputEmpty if is_last => State::Ended,
            _ => State::Reading,
        };
        Ok(())
    }
}

impl Read for Decoding {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.state {
                State::Reading => self.decode_more()?,
                State::Ended => return Ok(0),
                State::Malformed => {
                    let name = self.decoder.encoding().name();
                    let message = format!("it is not valid {name}; is that its encoding?");
                    return Err(io::Error::new(ErrorKind::InvalidData, message));
                }
            }
        }
        let len = (&self.text[self.unread.clone()]).read(buffer)?;
        self.unread.start += len;
        Ok(len)
    }
}
