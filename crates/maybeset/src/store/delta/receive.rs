//! The receiver's side: reading a delta, and making the new filter of it and the old one.
//!
//! The chunks that are sent go to their places in a new file. That file is then either completed from the
//! old one, or only serves as the source of a change in place.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use xxhash_rust::xxh3::xxh3_64;

use super::{Source, layer_ids};
use crate::store::chunks::{Chunks, chunk_checksum, chunk_range, zero_checksum};
use crate::store::header::{Header, HeaderWord};
use crate::store::layer::extra_in;
use crate::store::words::{checksum, copy_out};
use crate::store::{CHUNK, Definitions, FREE, Layer, Shape, Store, read_state, snapshot};
use crate::sys::file;
use crate::types::allocation::filled;
use crate::types::{Error, Result};

/// A change is made in place only if at most one chunk in this many differs. A new file costs little more
/// than a larger one, and appears in one step.
const IN_PLACE_SHARE: usize = 4;

struct NewLayer {
    id: u64,
    shape: Shape,
    offset: u64,
    sources: Vec<Source>,
    /// Those of the chunks that are kept are unknown until [`Delta::complete_checksums`].
    checksums: Vec<u64>,
}

impl NewLayer {
    fn chunks_from(&self, source: Source) -> impl Iterator<Item = usize> {
        (0..self.sources.len()).filter(move |&index| self.sources[index] == source)
    }

    /// The words of a chunk that was sent.
    fn read(&self, index: usize, new: &File, path: &Path) -> Result<Vec<u64>> {
        let range = chunk_range(&self.shape, index);
        let mut bytes = vec![0; range.len()];
        file::read_at(new, &mut bytes, self.offset + range.start as u64)
            .map_err(Error::io("read", path))?;
        Ok(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }
}

/// A delta that is being received.
pub(crate) struct Delta {
    /// The new filter's settings and header. It has no layers behind it.
    head: Store,
    len: u64,
    layers: Vec<NewLayer>,
}

impl Delta {
    /// Reads and checks the header, after which the filter's size is known. Messages call it `path`.
    pub(crate) fn begin(reader: &mut dyn Read, path: &Path, kinds: Definitions) -> Result<Self> {
        let mut len = [0; 8];
        reader.read_exact(&mut len).map_err(Error::io("receive", path))?;
        let len = u64::from_le_bytes(len);
        let (header, spec) = Header::read(reader, len, path, kinds)?;
        let head = Store::around(spec, header, None, path);
        head.check_structure(len)?;
        let entries = Vec::from_iter((0..head.layer_count()).map(|index| head.header.entry(index)));
        let places = Vec::from_iter(entries.iter().filter_map(|entry| Shape::read_entry(entry)));
        let roles = Vec::from_iter(entries.iter().map(|entry| read_state(entry).0));
        if head.header.contents().is_none() || roles.contains(&FREE) || head.may_have_lost_moves() {
            return Err(Error::damaged(
                path,
                "the header that was sent is not that of a saved filter",
            ));
        }
        let ids = layer_ids(places.iter().map(|&(shape, _)| shape).zip(roles));
        let layer = |(id, (shape, offset))| NewLayer {
            id,
            shape,
            offset,
            sources: Vec::new(),
            checksums: Vec::new(),
        };
        Ok(Self { head, len, layers: ids.into_iter().zip(places).map(layer).collect() })
    }

    /// The [size](crate::Info::bytes) of the new filter.
    pub(crate) fn bytes(&self) -> u64 {
        self.layers.iter().map(|layer| layer.shape.bytes).sum()
    }

    pub(crate) fn has_secret(&self) -> bool {
        self.head.spec.seed().is_none()
    }

    /// Reads the rest, and puts the chunks in `new`.
    pub(crate) fn read_chunks(&mut self, reader: &mut dyn Read, new: &File) -> Result<()> {
        let (path, mut buffer) = (self.head.path(), vec![0; CHUNK]);
        let failed = Error::io("receive", path);
        for NewLayer { shape, offset, sources, checksums, .. } in &mut self.layers {
            let mut codes = filled(0, shape.chunks())?;
            reader.read_exact(&mut codes).map_err(&failed)?;
            for (index, code) in codes.into_iter().enumerate() {
                let source =
                    [Source::Kept, Source::Zeros, Source::Sent].get(usize::from(code)).copied();
                let source =
                    source.ok_or_else(|| Error::damaged(path, "a chunk has an unknown source"))?;
                sources.push(source);
                if source != Source::Sent {
                    checksums.push(zero_checksum(shape, index));
                    continue;
                }
                let range = chunk_range(shape, index);
                let bytes = &mut buffer[..range.len()];
                reader.read_exact(bytes).map_err(&failed)?;
                file::write_at(new, bytes, *offset + range.start as u64)
                    .map_err(Error::io("write", path))?;
                checksums.push(chunk_checksum(xxh3_64(bytes), index));
            }
        }
        match reader.read(&mut [0]).map_err(&failed)? {
            0 => Ok(()),
            _ => Err(Error::damaged(path, "more was sent than its chunks")),
        }
    }

    /// Whether anything is to be taken from an old filter.
    pub(crate) fn keeps_chunks(&self) -> bool {
        self.layers.iter().any(|layer| layer.sources.contains(&Source::Kept))
    }

    /// Takes the checksums of the kept chunks from `old`, whose lock the caller holds from here on. It
    /// fails unless all the checksums then are those of the sender's filter.
    pub(crate) fn complete_checksums(&mut self, old: Option<&Store>) -> Result<()> {
        if let Some(store) = old {
            for (id, old) in store.identified_layers()? {
                let Some(new) = self
                    .layers
                    .iter_mut()
                    .find(|new| new.id == id && new.shape.bytes == old.shape.bytes)
                else {
                    continue;
                };
                for (index, present) in
                    Chunks::of(old).present_checksums(store).into_iter().enumerate()
                {
                    if new.sources[index] == Source::Kept {
                        new.checksums[index] = present;
                    }
                }
            }
        }
        let contents = checksum(self.layers.iter().flat_map(|layer| &layer.checksums).copied());
        if self.head.header.contents() != Some(contents) {
            let detail =
                "the chunks that were sent and those that are here do not make up the filter";
            return Err(Error::damaged(self.head.path(), detail));
        }
        Ok(())
    }

    /// Whether the change is small and only sets bits, so that `old` would have all its keys after each step.
    pub(crate) fn fits_in_place(&self, old: &Store, new: &File) -> Result<bool> {
        let layers = old.identified_layers()?;
        let sources = || self.layers.iter().flat_map(|layer| &layer.sources);
        let is_alike = old.only_sets_bits()
            && !old.was_open_at_reboot()
            && old.spec.encode() == self.head.spec.encode()
            && layers
                .iter()
                .map(|(id, layer)| (*id, layer.shape))
                .eq(self.layers.iter().map(|layer| (layer.id, layer.shape)))
            && old.header.checked(HeaderWord::Time) <= self.head.header.checked(HeaderWord::Time)
            && sources().filter(|&&source| source == Source::Sent).count()
                <= sources().count() / IN_PLACE_SHARE;
        if !is_alike {
            return Ok(false);
        }
        for (layer, (_, before)) in self.layers.iter().zip(layers) {
            let mut chunks = Chunks::of(before);
            if layer
                .chunks_from(Source::Zeros)
                .any(|index| chunks.present_checksum(index, old) != layer.checksums[index])
            {
                return Ok(false);
            }
            for index in layer.chunks_from(Source::Sent) {
                let mut words =
                    chunks.words(index).iter().zip(layer.read(index, new, old.path())?);
                if words.any(|(before, after)| before.load(Relaxed) & !after != 0) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Makes a change that [fits](Self::fits_in_place), as a writer of the unsealed `old`.
    pub(crate) fn write_in_place(&self, old: &Store, new: &File) -> Result<()> {
        let old_layers = old.layers_in_use()?;
        // A window's delays go before its time, which would otherwise end layers too soon.
        for (place, layer) in old_layers.iter().enumerate() {
            let entry = self.head.header.entry(place);
            layer.set_fill(read_state(&entry).1);
            layer.set_extra(extra_in(&entry));
        }
        old.header.take_saved_state(&self.head.header);
        for (layer, old_layer) in self.layers.iter().zip(old_layers) {
            for index in layer.chunks_from(Source::Sent) {
                old.mark_dirty(old_layer, [index * CHUNK / 8].into_iter())?;
                let words = Chunks::of(old_layer).words(index).iter().zip(layer.read(
                    index,
                    new,
                    old.path(),
                )?);
                // The pages that stay as they are need not go to the disk.
                for (word, value) in words.filter(|(word, value)| word.load(Relaxed) != *value) {
                    word.store(value, Relaxed);
                }
            }
        }
        Ok(())
    }

    /// Makes `new` a sealed file of this version. The kept chunks come from `old`, with its open file.
    pub(crate) fn complete_file(
        &self,
        old: Option<(&Store, &File)>,
        new: &File,
        version: u64,
    ) -> Result<()> {
        let (Store { header, spec, .. }, failed) =
            (&self.head, Error::io("write", self.head.path()));
        new.set_len(self.len).map_err(&failed)?;
        if let Some((store, from)) = old {
            for (id, before) in store.identified_layers()? {
                if let Some(layer) = self.layers.iter().find(|layer| layer.id == id) {
                    copy_kept(layer, before, from, new).map_err(&failed)?;
                }
            }
        }
        for NewLayer { shape, offset, checksums, .. } in &self.layers {
            file::write_at(new, &snapshot::tail(shape, checksums), offset + shape.bytes)
                .map_err(&failed)?;
        }
        let contents = header.get(HeaderWord::Contents);
        header.set(HeaderWord::Version, version);
        header.set_contents(contents);
        header.seal();
        let mut head = vec![0; Header::bytes(spec)];
        copy_out(header.words(), &mut head);
        head.extend(spec.annex().to_bytes());
        file::write_at(new, &head, 0).map_err(&failed)
    }
}

/// Copies each run of kept chunks that are not zeros. On Linux that is `copy_file_range`, under which a file
/// system may share the blocks. The chunks keep their checksums, so any damage in them is still found.
fn copy_kept(layer: &NewLayer, before: &Layer, mut from: &File, mut to: &File) -> io::Result<()> {
    let has_bits = |&index: &usize| layer.checksums[index] != zero_checksum(&layer.shape, index);
    let kept = Vec::from_iter(layer.chunks_from(Source::Kept).filter(has_bits));
    for run in kept.chunk_by(|a, b| a + 1 == *b) {
        let start = chunk_range(&layer.shape, run[0]).start as u64;
        let len = chunk_range(&layer.shape, run[run.len() - 1]).end as u64 - start;
        from.seek(SeekFrom::Start(before.offset + start))?;
        to.seek(SeekFrom::Start(layer.offset + start))?;
        if io::copy(&mut from.take(len), &mut to)? < len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}
