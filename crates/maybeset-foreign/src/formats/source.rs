//! Reading a file, without believing a size before its length has confirmed it.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use maybeset::{Error, Result};

use super::Format;
use crate::bits::{Bits, Order};

pub(crate) struct Source<'a> {
    pub(crate) reader: &'a mut dyn Read,
    /// The bytes that are left. Of a compressed file, the most that can be.
    pub(crate) left: u64,
    pub(crate) path: &'a Path,
    pub(crate) format: Format,
}

impl Source<'_> {
    pub(crate) fn wrong(&self, detail: impl Display) -> Error {
        Error::NotInFormat {
            path: self.path.into(),
            format: self.format.name(),
            detail: detail.to_string(),
        }
    }

    pub(crate) fn expect(&self, holds: bool, what: &str, value: impl Display) -> Result<()> {
        if holds { Ok(()) } else { Err(self.wrong(format!("its {what} would be {value}"))) }
    }

    pub(crate) fn failed(&self, source: io::Error) -> Error {
        match source.kind() {
            ErrorKind::UnexpectedEof => self.wrong("it ends too soon"),
            ErrorKind::InvalidInput | ErrorKind::InvalidData => self.wrong(source),
            _ => Error::Io { path: self.path.into(), action: "read", source },
        }
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.left = self.left.saturating_sub(buffer.len() as u64);
        self.reader.read_exact(buffer).map_err(|error| self.failed(error))
    }

    pub(crate) fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read(&mut bytes).map(|()| bytes)
    }

    /// Reads bits of which the header says that they take so many bytes.
    pub(crate) fn bits(&mut self, bytes: u64, order: Order) -> Result<Bits> {
        if bytes > self.left {
            return Err(self.wrong(format!(
                "it is too short for the {bytes} bytes of bits that it would have"
            )));
        }
        let mut bits = Bits::zeroed(bytes, order)?;
        bits.fill(|buffer| self.read(buffer)).map(|()| bits)
    }

    /// Reads bits that must end the file.
    pub(crate) fn last_bits(&mut self, bytes: u64, order: Order) -> Result<Bits> {
        if bytes < self.left {
            return Err(self.wrong(format!(
                "it has {} bytes of bits, where it would have {bytes}",
                self.left
            )));
        }
        self.bits(bytes, order)
    }
}
