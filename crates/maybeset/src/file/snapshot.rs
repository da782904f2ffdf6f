//! Whole filters, to and from files. Equal filters give equal bytes.

use std::io::{BufWriter, Write};
use std::path::Path;

use super::lock::{Access, FileLock};
use super::replace::Staged;
use crate::store::header::{Header, Live, checksum};
use crate::store::seals::Chunks;
use crate::store::words::copy_out;
use crate::store::{Layer, Shape, Spec, Store, write_state};
use crate::{Error, Result};

pub(crate) fn load(path: &Path) -> Result<Store> {
    let lock = FileLock::take(path, Access::Shared)?;
    let len = lock.file.metadata().map_err(Error::io("read", path))?.len();
    Store::read(&mut &lock.file, len, path)
}

/// Writes the filter beside `path`, ready to take its place.
pub(crate) fn stage(store: &Store, path: &Path) -> Result<Staged> {
    let mut staged = Staged::beside(path, store.spec().seed().is_none())?;
    write(store, staged.file(), path)?;
    Ok(staged)
}

/// Writes a sealed file without the free layers. For a mapped store the caller holds its lock.
pub(crate) fn write(store: &Store, writer: &mut dyn Write, path: &Path) -> Result<()> {
    let _guards = store.exclusive()?;
    let layers = store.layers_in_use()?;
    let seals = layers.iter().map(|layer| seals(store, layer)).collect::<Result<Vec<_>>>()?;
    let header = header(store, &layers, checksum(seals.iter().flatten().copied()))?;

    let mut writer = BufWriter::with_capacity(1 << 20, writer);
    let mut put = |bytes: &[u8]| writer.write_all(bytes).map_err(Error::io("write", path));
    put(copy_out(header.words(), &mut vec![0; Header::bytes(store.spec())]))?;
    for (layer, seals) in layers.iter().zip(seals) {
        let mut chunks = Chunks::of(layer);
        (0..seals.len()).try_for_each(|index| put(chunks.bytes(index)))?;
        put(&tail(&layer.shape, &seals))?;
    }
    writer.flush().map_err(Error::io("write", path))
}

/// The chunks of a mapped file are checked on the way, lest damage get a good checksum in the copy.
fn seals(store: &Store, layer: &Layer) -> Result<Vec<u64>> {
    let check = store.file().is_some() && !store.was_cut_off();
    let mut chunks = Chunks::of(layer);
    (0..layer.shape.chunks())
        .map(
            |index| {
                if check { chunks.checked(index, store.path()) } else { Ok(chunks.compute(index)) }
            },
        )
        .collect()
}

fn header(store: &Store, layers: &[&Layer], contents: u64) -> Result<Header> {
    let entry = |layer: &&Layer| {
        let fill = if store.was_cut_off() { store.recount(layer) } else { layer.fill() };
        (layer.shape, [layer.role(), fill, layer.note()])
    };
    let old = store.header();
    sealed_header(store.spec(), layers.iter().map(entry), contents, |header| {
        for word in [Live::Time, Live::MaxJump] {
            header.set_guarded(word, old.guarded(word));
        }
        header.add_lengths(old.lengths());
        header.set(Live::Lost, store.may_have_lost_writes().into());
    })
}

/// The header of a file of layers with these shapes, roles, fills and notes, whose seals have the
/// checksum `contents`. `state` sets the other words that a save keeps.
pub(crate) fn sealed_header(
    spec: &Spec,
    layers: impl ExactSizeIterator<Item = (Shape, [u64; 3])>,
    contents: u64,
    state: impl FnOnce(&Header),
) -> Result<Header> {
    let header = Header::new(spec)?;
    let mut offset = Header::bytes(spec) as u64;
    header.set_guarded(Live::Layers, layers.len() as u64);
    for (index, (shape, [role, fill, note])) in layers.enumerate() {
        shape.write_entry(&header.entry(index), offset);
        write_state(&header.entry(index), role, fill, note);
        offset += shape.extent() as u64;
    }
    state(&header);
    header.set(Live::Version, checksum([header.checksum(), contents]));
    header.seal();
    Ok(header)
}

/// What follows a layer's bits in a file.
pub(crate) fn tail(shape: &Shape, seals: &[u64]) -> Vec<u8> {
    let mut tail: Vec<u8> = seals.iter().copied().flat_map(u64::to_le_bytes).collect();
    tail.resize(shape.extent() - shape.bytes as usize, 0);
    tail
}
