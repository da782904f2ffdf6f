//! Our own dumps, which are a filter's file in chunks.
//!
//! The first chunk is a constant header. The next call takes a snapshot, which the later cursors name, so a dump is of
//! one moment however the filter changes and whichever connection asks. Each further chunk says where it belongs.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use maybeset::integration::Holder;

use super::recipe::Family;
use super::reply::{Refusal, Result};
use crate::model::{Error, Name};

/// The bytes of the file in each chunk but the last.
pub const CHUNK: u64 = 4 << 20;

/// A dump or a load that gets no command for this long is dropped.
pub const PATIENCE: Duration = Duration::from_secs(600);

/// Each takes a temporary file, and the oldest makes room for a new one.
const MOST_DUMPS: usize = 32;

/// A cursor has a dump's id above this many bits, and the number of the next chunk below them. It stays under 2^53,
/// as some clients keep it in a double.
const CHUNK_BITS: u32 = 24;
const ID_BITS: u32 = 28;

pub fn header(family: Family) -> &'static [u8] {
    match family {
        Family::Bloom => b"maybeset dump 1 BF",
        Family::Cuckoo => b"maybeset dump 1 CF",
    }
}

/// The start of each chunk after the header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Label {
    pub id: u64,
    /// The length of the whole file.
    pub len: u64,
    pub index: u64,
}

impl Label {
    fn to_bytes(self) -> Vec<u8> {
        [self.id, self.len, self.index].map(u64::to_le_bytes).concat()
    }

    pub fn chunks(self) -> u64 {
        self.len.div_ceil(CHUNK)
    }

    fn chunk_len(self) -> u64 {
        self.len.saturating_sub(self.index.saturating_mul(CHUNK)).min(CHUNK)
    }

    /// A chunk's label and the rest of it, if they agree.
    pub fn read(chunk: &[u8]) -> Option<(Self, &[u8])> {
        let (start, rest) = chunk.split_first_chunk::<24>()?;
        let [id, len, index] =
            std::array::from_fn(|word| u64::from_le_bytes(start.as_chunks().0[word]));
        let label = Self { id, len, index };
        (!rest.is_empty() && rest.len() as u64 == label.chunk_len()).then_some((label, rest))
    }
}

struct Dump {
    name: Name,
    file: File,
    len: u64,
    used: Instant,
}

#[derive(Default)]
pub struct Dumps(Mutex<HashMap<u64, Dump>>);

impl Dumps {
    fn all(&self) -> MutexGuard<'_, HashMap<u64, Dump>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps a snapshot, and gives the cursor of its first chunk. The dumps may take `most_bytes` in all.
    pub fn start(&self, name: &Name, (file, len): (File, u64), most_bytes: u64) -> Result<u64> {
        let (id, mut dumps) = (Holder::random()?.0 as u64 >> (64 - ID_BITS) | 1, self.all());
        while dumps.len() >= MOST_DUMPS
            || dumps.values().map(|dump| dump.len).sum::<u64>() + len > most_bytes
        {
            let Some((&oldest, _)) = dumps.iter().min_by_key(|(_, dump)| dump.used) else { break };
            dumps.remove(&oldest);
        }
        dumps.insert(id, Dump { name: name.clone(), file, len, used: Instant::now() });
        Ok(id << CHUNK_BITS)
    }

    /// The chunk at a cursor, with the next cursor, unless the dump has ended.
    pub fn chunk(&self, name: &Name, cursor: u64) -> Result<Option<(u64, Vec<u8>)>> {
        let (id, index, mut dumps) = (cursor >> CHUNK_BITS, cursor % (1 << CHUNK_BITS), self.all());
        let unknown = Refusal::text(
            "ERR this server has no dump with that cursor, or has dropped it; start again from 0",
        );
        let dump = dumps.get_mut(&id).filter(|dump| dump.name == *name).ok_or(unknown)?;
        let label = Label { id, len: dump.len, index };
        if index >= label.chunks() {
            dumps.remove(&id);
            return Ok(None);
        }
        let (mut chunk, mut file) = (label.to_bytes(), &dump.file);
        let read = file
            .seek(SeekFrom::Start(index * CHUNK))
            .and_then(|_| file.take(CHUNK).read_to_end(&mut chunk));
        read.map_err(Error::io("read the snapshot"))?;
        dump.used = Instant::now();
        Ok(Some((cursor + 1, chunk)))
    }

    pub fn drop_abandoned(&self) {
        self.all().retain(|_, dump| dump.used.elapsed() < PATIENCE);
    }
}
