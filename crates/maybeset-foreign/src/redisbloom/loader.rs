//! Putting the chunks of a dump together, and knowing when all have come.

use std::collections::BTreeMap;
use std::fmt;

use maybeset::integration::Import;
use maybeset::{Code, Error, Filter, Result};

use super::header::Header;

/// Why a chunk was refused. It prints as RedisBloom's error does, without `ERR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadChunk {
    /// It starts after the last layer.
    Offset,
    /// It reaches past the end of its layer, or there is no memory for the filter.
    TooBig,
    /// It is empty, or longer than its cursor allows.
    Data,
}

impl fmt::Display for BadChunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Offset => "invalid offset - no link found",
            Self::TooBig => "invalid chunk - Too big for current filter",
            Self::Data => "received bad data",
        })
    }
}

impl std::error::Error for BadChunk {}

/// Makes a filter of the replies of `BF.SCANDUMP`. It gives none until every byte has come, as the keys of
/// a missing chunk would be reported absent.
pub struct Loader {
    header: Header,
    import: Import,
    /// The offset at which each layer ends.
    ends: Vec<u64>,
    /// The start and the end of each run of bytes that have come. No two runs touch.
    runs: BTreeMap<u64, u64>,
    has_lost_bits: bool,
}

impl Loader {
    /// From the header, which comes with cursor 1. It validates, and allocates nothing large.
    ///
    /// The header of a cuckoo filter or of an old filter fails with [`Code::Unsupported`].
    pub fn new(header: &[u8]) -> Result<Self> {
        let header = Header::parse(header)?;
        let import = Import::new(header.arrays.clone(), header.rate)?;
        let ends = header.arrays.iter().scan(0, |end, array| {
            *end += array.bytes;
            Some(*end)
        });
        Ok(Self {
            ends: ends.collect(),
            header,
            import,
            runs: BTreeMap::new(),
            has_lost_bits: false,
        })
    }

    pub(crate) fn header(&self) -> &Header {
        &self.header
    }

    /// The bytes of the filter that it will make, so that a server can check its limits first.
    pub fn bytes(&self) -> u64 {
        self.import.bytes()
    }

    /// RedisBloom's expansion, or `None` for a fixed filter.
    pub fn expansion(&self) -> Option<u32> {
        self.header.expansion
    }

    /// The keys that RedisBloom had counted.
    pub fn keys(&self) -> u64 {
        self.header.keys()
    }

    /// The cursor that comes with the last chunk.
    pub fn last_cursor(&self) -> u64 {
        self.header.bytes() + 1
    }

    /// Allocates the memory that the first chunk otherwise would, with an error that says more than a [`BadChunk`].
    pub fn reserve(&mut self) -> Result<()> {
        self.import.reserve()
    }

    /// Takes a chunk with the cursor that `BF.SCANDUMP` returned with it, in any order. A chunk may be repeated,
    /// and a bit is then set if any copy has it.
    pub fn load(&mut self, cursor: u64, chunk: &[u8]) -> Result<(), BadChunk> {
        let start = cursor.checked_sub(chunk.len() as u64 + 1).filter(|_| !chunk.is_empty());
        let (mut start, mut end) = (start.ok_or(BadChunk::Data)?, cursor - 1);
        let layer = self.ends.partition_point(|&end| end <= start);
        if end > *self.ends.get(layer).ok_or(BadChunk::Offset)? {
            return Err(BadChunk::TooBig);
        }
        self.has_lost_bits |= !self.import.add(start, chunk).map_err(|_| BadChunk::TooBig)?;
        while let Some((&from, &to)) = self.runs.range(..=end).next_back()
            && to >= start
        {
            self.runs.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.runs.insert(start, end);
        Ok(())
    }

    /// Whether a repeated chunk has lacked a bit that an earlier copy had. RedisBloom never clears a bit, so
    /// copies that were fetched in that order are of different filters.
    pub fn has_lost_bits(&self) -> bool {
        self.has_lost_bits
    }

    /// The keys that the filter has gained by a later header, or `None` if that is of another filter.
    pub fn keys_added_by(&self, later_header: &[u8]) -> Option<u64> {
        let later = Header::parse(later_header).ok()?;
        self.header.leads_to(&later).then(|| later.keys() - self.keys())
    }

    /// Whether every byte has come.
    pub fn is_complete(&self) -> bool {
        self.runs.get(&0) == self.ends.last()
    }

    pub(super) fn expect_complete(&self) -> Result<()> {
        if self.is_complete() {
            return Ok(());
        }
        let present: u64 = self.runs.iter().map(|(start, end)| end - start).sum();
        let reason = format!(
            "a chunk is missing: it has {present} of its {} bytes, and none for the cursor {}",
            self.header.bytes(),
            self.runs.get(&0).map_or(1, |end| end + 1)
        );
        Err(Error::refused("the dump", Code::Damaged, reason, None))
    }

    /// The filter. It fails unless the dump is complete.
    pub fn finish(self) -> Result<Filter> {
        self.expect_complete()?;
        self.import.finish()
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("bytes", &self.bytes()).finish_non_exhaustive()
    }
}
