//! Records end to end, ready for one write.

use std::ops::Range;

/// A record up to this long is copied with whatever follows it. A copy of a fixed size takes no call and no
/// branch on the length.
const SHORT: usize = 32;

/// Records, each with its ending, in one run of bytes. Reuse it to save allocations.
#[derive(Default)]
pub struct Gathered {
    /// The records, and then spare room.
    buffer: Vec<u8>,
    len: usize,
    ends: Vec<usize>,
}

impl Gathered {
    /// Forgets its records.
    pub fn clear(&mut self) {
        self.len = 0;
        self.ends.clear();
    }

    /// Adds a record.
    pub fn push(&mut self, record: &[u8]) {
        self.push_from(record, 0..record.len());
    }

    /// Adds the record that is this range of `buffer`.
    #[inline(always)]
    pub(crate) fn push_from(&mut self, buffer: &[u8], record: Range<usize>) {
        let (start, end) = (self.len, self.len + record.len());
        if self.buffer.len() < end + SHORT {
            self.grow(end);
        }
        match buffer[record.start..].first_chunk::<SHORT>() {
            Some(short) if record.len() <= SHORT => {
                self.buffer[start..start + SHORT].copy_from_slice(short);
            }
            _ => self.buffer[start..end].copy_from_slice(&buffer[record]),
        }
        self.len = end;
        self.ends.push(end);
    }

    #[cold]
    fn grow(&mut self, len: usize) {
        self.buffer.resize(len + 4096, 0);
    }

    /// All of the records.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    /// Each of the records.
    pub fn records(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.buffer[start..end])
    }
}

/// The copy has no spare room.
impl Clone for Gathered {
    fn clone(&self) -> Self {
        Self { buffer: self.bytes().into(), len: self.len, ends: self.ends.clone() }
    }
}

impl<'a> FromIterator<&'a [u8]> for Gathered {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(records: I) -> Self {
        let mut gathered = Self::default();
        records.into_iter().for_each(|record| gathered.push(record));
        gathered
    }
}
