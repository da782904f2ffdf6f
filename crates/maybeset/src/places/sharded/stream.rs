//! A filter's file as a stream, read or written a piece at a time.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::{Layer, ShardedSpec};
use crate::keys::rules::Lengths;
use crate::kinds::definition;
use crate::kinds::window::time;
use crate::store::chunks::chunk_checksum;
use crate::store::header::{Header, HeaderWord};
use crate::store::words::copy_out;
use crate::store::{CHUNK, Shape, read_state, snapshot};
use crate::types::{Error, Result};

/// All that a filter holds beyond its settings and its bits.
#[derive(Clone, Default)]
pub struct Contents {
    /// Each layer in use, with its fill.
    pub layers: Vec<(Layer, u64)>,
    /// The lengths of its entries.
    pub lengths: u64,
    /// Its [`Info::may_have_lost_writes`](crate::Info::may_have_lost_writes).
    pub may_have_lost_writes: bool,
    /// A window's time, in milliseconds since 1970.
    pub time: Option<u64>,
}

/// Works out a layer's checksums as its bits go by.
#[derive(Default)]
struct Checksummer {
    checksums: Vec<u64>,
    partial: Vec<u8>,
}

impl Checksummer {
    fn feed(&mut self, mut bits: &[u8]) {
        while !bits.is_empty() {
            let (piece, rest) = bits.split_at(bits.len().min(CHUNK - self.partial.len()));
            self.partial.extend(piece);
            if self.partial.len() == CHUNK {
                self.end_chunk();
            }
            bits = rest;
        }
    }

    fn end_chunk(&mut self) {
        self.checksums.push(chunk_checksum(xxh3_64(&self.partial), self.checksums.len()));
        self.partial.clear();
    }

    fn finish(&mut self) -> Vec<u64> {
        if !self.partial.is_empty() {
            self.end_chunk();
        }
        std::mem::take(&mut self.checksums)
    }
}

/// Reads what [`Query::write_to`](crate::Query::write_to) wrote: for each layer its bits and then its end.
pub struct StreamReader<'a, R> {
    reader: R,
    name: &'a Path,
    checksummer: Checksummer,
}

impl<'a, R: Read> StreamReader<'a, R> {
    /// Reads the header. `name` is for messages.
    pub fn new(mut reader: R, name: &'a Path) -> Result<(Self, ShardedSpec, Contents)> {
        let (header, spec) = Header::read(&mut reader, u64::MAX, name, definition)?;
        let mut spec = ShardedSpec::of(spec)?;
        header.check(&spec.spec, name)?;
        (spec.when_full, spec.key_version) = (header.when_full(), header.key_version());
        time::expect_in_step(&spec.spec, &header)?;
        let layer = |index| {
            let entry = header.entry(index as usize);
            let (role, fill) = read_state(&entry);
            let layer = Layer { role, shape: Shape::read_entry(&entry)?.0 };
            Some((Layer::from_words(layer.to_words())?, fill))
        };
        let layers: Option<_> = (0..header.checked(HeaderWord::Layers)).map(layer).collect();
        let contents = Contents {
            layers: layers.ok_or_else(|| Error::damaged(name, "a layer is impossible"))?,
            lengths: header.lengths().0,
            may_have_lost_writes: header.get(HeaderWord::Lost) != 0,
            time: header.checked(HeaderWord::Time).checked_sub(1),
        };
        Ok((Self { reader, name, checksummer: Checksummer::default() }, spec, contents))
    }

    /// Fills the buffer with the next bits of the layer.
    pub fn bits(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.reader.read_exact(buffer).map_err(Error::io("read", self.name))?;
        self.checksummer.feed(buffer);
        Ok(())
    }

    /// Checks the layer, once all its bits are read.
    pub fn end(&mut self, layer: &Layer) -> Result<()> {
        let expected = snapshot::tail(&layer.shape, &self.checksummer.finish());
        let mut found = vec![0; expected.len()];
        self.reader.read_exact(&mut found).map_err(Error::io("read", self.name))?;
        if found != expected {
            return Err(Error::damaged(self.name, "a layer fails its checksums"));
        }
        Ok(())
    }
}

/// Writes a file: for each layer its bits and then its end, and the header last.
pub struct StreamWriter<'a> {
    file: &'a File,
    name: &'a Path,
    spec: ShardedSpec,
    checksummer: Checksummer,
    /// A running hash of the chunks' checksums, which seals the header.
    contents: Xxh3Default,
}

impl<'a> StreamWriter<'a> {
    /// Starts the file afresh. `name` is for messages.
    pub fn new(mut file: &'a File, name: &'a Path, spec: &ShardedSpec) -> Result<Self> {
        file.set_len(0).and_then(|()| file.rewind()).map_err(Error::io("write", name))?;
        let (checksummer, contents) = Default::default();
        let mut writer = Self { file, name, spec: spec.clone(), checksummer, contents };
        writer.write(&vec![0; Header::bytes(&spec.spec)])?;
        writer.write(&spec.spec.annex().to_bytes())?;
        Ok(writer)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(Error::io("write", self.name))
    }

    /// Adds the next bits of the layer.
    pub fn bits(&mut self, bits: &[u8]) -> Result<()> {
        self.checksummer.feed(bits);
        self.write(bits)
    }

    /// Ends the layer, once all its bits are added.
    pub fn end(&mut self, layer: &Layer) -> Result<()> {
        let checksums = self.checksummer.finish();
        for checksum in &checksums {
            self.contents.update(&checksum.to_le_bytes());
        }
        self.write(&snapshot::tail(&layer.shape, &checksums))
    }

    /// Writes the header, for the layers that were added.
    pub fn finish(mut self, contents: &Contents) -> Result<()> {
        let spec = self.spec.spec.clone();
        if contents.layers.len() > spec.definition.max_layers {
            return Err(Error::damaged(self.name, "it has more layers than a file can"));
        }
        let layers =
            contents.layers.iter().map(|(layer, fill)| (layer.shape, [layer.role, *fill, 0]));
        let header = snapshot::sealed_header(&spec, layers, self.contents.digest(), |header| {
            header.set_key_version(self.spec.key_version);
            header.set_checked(HeaderWord::Time, contents.time.map_or(0, |time| time + 1));
            header.add_lengths(Lengths(contents.lengths));
            header.set_when_full(self.spec.when_full);
            header.set(HeaderWord::Lost, contents.may_have_lost_writes.into());
        })?;
        self.file.rewind().map_err(Error::io("write", self.name))?;
        self.write(copy_out(header.words(), &mut vec![0; Header::bytes(&spec)]))
    }
}
