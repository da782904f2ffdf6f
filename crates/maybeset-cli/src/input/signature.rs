//! Knowing a stream by its first bytes, while waiting for no more of them than that takes.

use std::io::{self, Cursor, ErrorKind, Read};
use std::ops::RangeInclusive;

/// The bytes that are allowed at each place.
pub type Signature = Vec<RangeInclusive<u8>>;

pub fn exactly(bytes: &[u8]) -> Signature {
    bytes.iter().map(|&byte| byte..=byte).collect()
}

/// Whether they agree as far as both go.
pub fn agrees(signature: &Signature, start: &[u8]) -> bool {
    signature.iter().zip(start).all(|(allowed, byte)| allowed.contains(byte))
}

/// A stream, and what has been read from the front of it.
pub struct Peeked {
    pub start: Vec<u8>,
    /// `None` once it has ended. A terminal would wait for more if it were read again.
    rest: Option<Box<dyn Read>>,
}

impl Peeked {
    /// Reads until every one of the signatures is either complete or ruled out, or the stream ends.
    pub fn new<T>(mut reader: Box<dyn Read>, signatures: &[(Signature, T)]) -> io::Result<Self> {
        let (mut start, mut byte) = (Vec::new(), [0]);
        while signatures.iter().any(|(known, _)| start.len() < known.len() && agrees(known, &start))
        {
            match reader.read(&mut byte) {
                Ok(0) => return Ok(Self { start, rest: None }),
                Ok(_) => start.extend(byte),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Self { start, rest: Some(reader) })
    }

    pub fn has(&self, signature: &Signature) -> bool {
        self.start.len() >= signature.len() && agrees(signature, &self.start)
    }

    /// The whole stream, but for its first `skip` bytes.
    pub fn resume(mut self, skip: usize) -> Box<dyn Read> {
        let start = Cursor::new(self.start.split_off(skip));
        Box::new(start.chain(self.rest.unwrap_or_else(|| Box::new(io::empty()))))
    }
}
