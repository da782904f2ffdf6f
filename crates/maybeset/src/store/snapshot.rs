//! Writing a whole filter as a file. Equal filters give equal bytes.

use std::io::{BufWriter, Write};
use std::path::Path;

use super::chunks::Chunks;
use super::header::{Header, HeaderWord};
use super::words::{checksum, copy_out};
use super::{Layer, Shape, Spec, Store, write_state};
use crate::types::{Error, Result};

/// Writes a sealed file without the free layers, and gives its version. For a mapped store the caller
/// holds its lock.
pub(crate) fn write(store: &Store, writer: &mut dyn Write, path: &Path) -> Result<u64> {
    write_with_trust(store, writer, path, 0)
}

/// [`write`] with a value for [`HeaderWord::Trust`].
pub(crate) fn write_with_trust(
    store: &Store,
    writer: &mut dyn Write,
    path: &Path,
    trust: u64,
) -> Result<u64> {
    let _held = store.exclusive()?;
    let layers = store.layers_in_use()?;
    let checksums =
        layers.iter().map(|layer| checksums(store, layer)).collect::<Result<Vec<_>>>()?;
    let header = header(store, &layers, checksum(checksums.iter().flatten().copied()), trust)?;

    let mut writer = BufWriter::with_capacity(1 << 20, writer);
    let mut put = |bytes: &[u8]| writer.write_all(bytes).map_err(Error::io("write", path));
    put(copy_out(header.words(), &mut vec![0; Header::bytes(store.spec())]))?;
    put(&store.spec().annex().to_bytes())?;
    for (layer, checksums) in layers.iter().zip(checksums) {
        let mut chunks = Chunks::of(layer);
        (0..checksums.len()).try_for_each(|index| put(chunks.bytes(index)))?;
        put(&tail(&layer.shape, &checksums))?;
    }
    writer.flush().map_err(Error::io("write", path))?;
    Ok(header.get(HeaderWord::Version))
}

/// A layer's checksums. The chunks of a mapped file are checked on the way, so that damage does not
/// get a good checksum in the copy.
fn checksums(store: &Store, layer: &Layer) -> Result<Vec<u64>> {
    let check = store.file().is_some() && !store.was_open_at_reboot();
    let mut chunks = Chunks::of(layer);
    (0..layer.shape.chunks())
        .map(|index| match check {
            true => chunks.checked(index, store.path()),
            false => Ok(chunks.compute(index)),
        })
        .collect()
}

pub(super) fn header(
    store: &Store,
    layers: &[&Layer],
    contents: u64,
    trust: u64,
) -> Result<Header> {
    let entry = |layer: &&Layer| {
        let fill = if store.was_open_at_reboot() { store.recount(layer) } else { layer.fill() };
        (layer.shape, [layer.role(), fill, layer.extra()])
    };
    let old = store.header();
    sealed_header(store.spec(), layers.iter().map(entry), contents, |header| {
        for word in [HeaderWord::Time, HeaderWord::MaxJump] {
            header.set_checked(word, old.checked(word));
        }
        for word in [HeaderWord::KeyVersion, HeaderWord::Anchor, HeaderWord::Skew, HeaderWord::Gap]
        {
            header.set(word, old.get(word));
        }
        header.add_lengths(old.lengths());
        header.set(HeaderWord::Trust, trust);
        header.set_when_full(old.when_full());
        header.set_notes(old.notes());
        header.set(HeaderWord::Lost, store.may_have_lost_writes().into());
    })
}

/// The header of a file of layers with these shapes, roles, fills and extra counters, whose checksums
/// hash to `contents`. `state` sets the other words that a save keeps.
pub(crate) fn sealed_header(
    spec: &Spec,
    layers: impl ExactSizeIterator<Item = (Shape, [u64; 3])>,
    contents: u64,
    state: impl FnOnce(&Header),
) -> Result<Header> {
    let header = Header::new(spec)?;
    let mut offset = Header::end(spec);
    header.set_checked(HeaderWord::Layers, layers.len() as u64);
    for (index, (shape, [role, fill, extra])) in layers.enumerate() {
        shape.write_entry(&header.entry(index), offset);
        write_state(&header.entry(index), role, fill, extra);
        offset += shape.extent() as u64;
    }
    state(&header);
    header.set(HeaderWord::Version, checksum([header.checksum(), contents]));
    header.set_contents(contents);
    header.seal();
    Ok(header)
}

/// What follows a layer's bits in a file.
pub(crate) fn tail(shape: &Shape, checksums: &[u64]) -> Vec<u8> {
    let mut tail: Vec<u8> = checksums.iter().copied().flat_map(u64::to_le_bytes).collect();
    tail.resize(shape.extent() - shape.bytes as usize, 0);
    tail
}
