//! A filter's file as a stream, read or written a piece at a time.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::{Blueprint, Layer};
use crate::file::snapshot;
use crate::rules::Lengths;
use crate::store::header::{FIXED_BYTES, Header, Live};
use crate::store::seals::{CHUNK, seal_of};
use crate::store::words::{Words, copy_out};
use crate::store::{Shape, read_state};
use crate::{Error, Result};

/// All that a filter holds beyond its settings and its bits.
#[derive(Clone, Default)]
pub struct Contents {
    /// Each layer in use, with its fill.
    pub layers: Vec<(Layer, u64)>,
    /// The lengths of its entries.
    pub lengths: u64,
    /// As in [`Info`](crate::Info).
    pub may_have_lost_writes: bool,
    /// A window's time, in milliseconds since 1970.
    pub time: Option<u64>,
}

/// Works out a layer's seals as its bits go by.
#[derive(Default)]
struct Sealer {
    seals: Vec<u64>,
    unsealed: Vec<u8>,
}

impl Sealer {
    fn feed(&mut self, mut bits: &[u8]) {
        while !bits.is_empty() {
            let (piece, rest) = bits.split_at(bits.len().min(CHUNK - self.unsealed.len()));
            self.unsealed.extend(piece);
            if self.unsealed.len() == CHUNK {
                self.seal();
            }
            bits = rest;
        }
    }

    fn seal(&mut self) {
        self.seals.push(seal_of(xxh3_64(&self.unsealed), self.seals.len()));
        self.unsealed.clear();
    }

    fn finish(&mut self) -> Vec<u64> {
        if !self.unsealed.is_empty() {
            self.seal();
        }
        std::mem::take(&mut self.seals)
    }
}

/// Reads what [`Query::write_to`](crate::Query::write_to) wrote: for each layer its bits and then its end.
pub struct Unpacker<'a, R> {
    reader: R,
    name: &'a Path,
    sealer: Sealer,
}

impl<'a, R: Read> Unpacker<'a, R> {
    /// Reads the header. `name` is for messages.
    pub fn new(mut reader: R, name: &'a Path) -> Result<(Self, Blueprint, Contents)> {
        let mut start = [0; FIXED_BYTES];
        reader.read_exact(&mut start).map_err(Error::io("read", name))?;
        let blueprint = Blueprint::from_bytes(&start, name)?;
        let words = Words::read(Header::bytes(&blueprint.spec), &mut start.chain(&mut reader))?;
        let header = Header::from_words(words.map_err(Error::io("read", name))?);
        header.check(&blueprint.spec, name)?;
        let layer = |index| {
            let entry = header.entry(index as usize);
            let (role, fill) = read_state(&entry);
            let layer = Layer { role, shape: Shape::read_entry(&entry)?.0 };
            Some((Layer::from_words(layer.to_words())?, fill))
        };
        let layers: Option<_> = (0..header.guarded(Live::Layers)).map(layer).collect();
        let contents = Contents {
            layers: layers.ok_or_else(|| Error::damaged(name, "a layer is impossible"))?,
            lengths: header.lengths().0,
            may_have_lost_writes: header.get(Live::Lost) != 0,
            time: header.guarded(Live::Time).checked_sub(1),
        };
        Ok((Self { reader, name, sealer: Sealer::default() }, blueprint, contents))
    }

    /// Fills the buffer with the next bits of the layer.
    pub fn bits(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.reader.read_exact(buffer).map_err(Error::io("read", self.name))?;
        self.sealer.feed(buffer);
        Ok(())
    }

    /// Checks the layer, once all its bits are read.
    pub fn end(&mut self, layer: &Layer) -> Result<()> {
        let expected = snapshot::tail(&layer.shape, &self.sealer.finish());
        let mut found = vec![0; expected.len()];
        self.reader.read_exact(&mut found).map_err(Error::io("read", self.name))?;
        if found != expected {
            return Err(Error::damaged(self.name, "a layer fails its checksums"));
        }
        Ok(())
    }
}

/// Writes a file: for each layer its bits and then its end, and the header last.
pub struct Packer<'a> {
    file: &'a File,
    name: &'a Path,
    blueprint: Blueprint,
    sealer: Sealer,
    /// Of the seals so far.
    contents: Xxh3Default,
}

impl<'a> Packer<'a> {
    /// Starts the file afresh. `name` is for messages.
    pub fn new(mut file: &'a File, name: &'a Path, blueprint: Blueprint) -> Result<Self> {
        file.set_len(0).and_then(|()| file.rewind()).map_err(Error::io("write", name))?;
        let (sealer, contents) = Default::default();
        let mut packer = Self { file, name, blueprint, sealer, contents };
        packer.write(&vec![0; Header::bytes(&blueprint.spec)]).map(|()| packer)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(Error::io("write", self.name))
    }

    /// Adds the next bits of the layer.
    pub fn bits(&mut self, bits: &[u8]) -> Result<()> {
        self.sealer.feed(bits);
        self.write(bits)
    }

    /// Ends the layer, once all its bits are added.
    pub fn end(&mut self, layer: &Layer) -> Result<()> {
        let seals = self.sealer.finish();
        seals.iter().for_each(|seal| self.contents.update(&seal.to_le_bytes()));
        self.write(&snapshot::tail(&layer.shape, &seals))
    }

    /// Writes the header, for the layers that were added.
    pub fn finish(mut self, contents: &Contents) -> Result<()> {
        let spec = self.blueprint.spec;
        if contents.layers.len() > spec.kind.max_layers() {
            return Err(Error::damaged(self.name, "it has more layers than a file can"));
        }
        let layers =
            contents.layers.iter().map(|(layer, fill)| (layer.shape, [layer.role, *fill, 0]));
        let header = snapshot::sealed_header(&spec, layers, self.contents.digest(), |header| {
            header.set_guarded(Live::Time, contents.time.map_or(0, |time| time + 1));
            header.add_lengths(Lengths(contents.lengths));
            header.set(Live::Lost, contents.may_have_lost_writes.into());
        })?;
        self.file.rewind().map_err(Error::io("write", self.name))?;
        self.write(copy_out(header.words(), &mut vec![0; Header::bytes(&spec)]))
    }
}
