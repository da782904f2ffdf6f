//! Turning text into UTF-8, when a byte-order mark or `--encoding` says what it is.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::ops::Range;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::signature::{Peeked, exactly};

const BUFFER: usize = 256 << 10;

pub const UTF_8_MARK: &[u8] = b"\xef\xbb\xbf";

pub fn by_label(label: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        "expected a label of the WHATWG Encoding Standard, such as gbk, shift_jis, windows-1252 or \
         utf-16le"
            .into()
    })
}

/// A mark outranks the `named` encoding. With neither, or with UTF-8's mark, bytes pass unchanged.
pub fn decoded(
    reader: Box<dyn Read>,
    named: Option<&'static Encoding>,
) -> io::Result<Box<dyn Read>> {
    let marks = [
        (exactly(b"\xff\xfe\0\0"), None),
        (exactly(b"\0\0\xfe\xff"), None),
        (exactly(UTF_8_MARK), Some(UTF_8)),
        (exactly(b"\xff\xfe"), Some(UTF_16LE)),
        (exactly(b"\xfe\xff"), Some(UTF_16BE)),
    ];
    let peeked = Peeked::new(reader, &marks)?;
    let (skip, encoding) = match marks.iter().find(|(mark, _)| peeked.has(mark)) {
        Some((_, None)) => return Err(io::Error::other("it is UTF-32; convert it with `iconv`")),
        Some((mark, Some(encoding))) => (mark.len(), Some(*encoding).filter(|&it| it != UTF_8)),
        None => (0, named),
    };
    let reader = peeked.resume(skip);
    let Some(encoding) = encoding else { return Ok(reader) };
    Ok(Box::new(Decoding {
        reader: BufReader::with_capacity(BUFFER, reader),
        decoder: encoding.new_decoder_without_bom_handling(),
        text: vec![0; BUFFER],
        unread: 0..0,
        state: State::Reading,
    }))
}

enum State {
    Reading,
    Ended,
    Malformed,
}

/// Fails at a malformed sequence. Replacing it would make different keys equal.
struct Decoding {
    reader: BufReader<Box<dyn Read>>,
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
