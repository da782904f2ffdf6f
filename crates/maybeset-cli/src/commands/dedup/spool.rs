//! A queue of lists of byte strings, which goes on in a temporary file once it is large.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result};

const MAX_IN_MEMORY: usize = 16 << 20;

const NO_ROOM: &str = "cannot keep the lines that are not yet recorded in a temporary file";

/// Byte strings end to end, each after its length.
#[derive(Default)]
pub struct List(Vec<u8>);

impl List {
    pub fn items(&self) -> Vec<&[u8]> {
        let (mut items, mut rest) = (Vec::new(), &self.0[..]);
        while let Some((&len, after)) = rest.split_first_chunk() {
            let item;
            (item, rest) = after.split_at(u32::from_le_bytes(len) as usize);
            items.push(item);
        }
        items
    }
}

impl<'a> FromIterator<&'a [u8]> for List {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(items: I) -> Self {
        let mut bytes = Vec::new();
        for item in items {
            bytes.extend((item.len() as u32).to_le_bytes());
            bytes.extend_from_slice(item);
        }
        Self(bytes)
    }
}

enum Stored {
    InMemory(List),
    InFile { offset: u64, len: usize },
}

#[derive(Default)]
pub struct Spool {
    lists: VecDeque<Stored>,
    bytes_in_memory: usize,
    file: Option<File>,
    /// The lists in the file, and the end of the last.
    lists_in_file: usize,
    end: u64,
}

impl Spool {
    pub fn is_empty(&self) -> bool {
        self.lists.is_empty()
    }

    pub fn push_back(&mut self, list: List) -> Result<()> {
        let len = list.0.len();
        if self.bytes_in_memory + len <= MAX_IN_MEMORY {
            self.bytes_in_memory += len;
            self.lists.push_back(Stored::InMemory(list));
            return Ok(());
        }
        let offset = self.end;
        self.file_at(offset).and_then(|mut file| file.write_all(&list.0)).context(NO_ROOM)?;
        (self.lists_in_file, self.end) = (self.lists_in_file + 1, offset + len as u64);
        self.lists.push_back(Stored::InFile { offset, len });
        Ok(())
    }

    pub fn push_front(&mut self, list: List) {
        self.bytes_in_memory += list.0.len();
        self.lists.push_front(Stored::InMemory(list));
    }

    pub fn pop_front(&mut self) -> Result<Option<List>> {
        match self.lists.pop_front() {
            None => Ok(None),
            Some(Stored::InMemory(list)) => {
                self.bytes_in_memory -= list.0.len();
                Ok(Some(list))
            }
            Some(Stored::InFile { offset, len }) => {
                let mut bytes = vec![0; len];
                self.file_at(offset)
                    .and_then(|mut file| file.read_exact(&mut bytes))
                    .context(NO_ROOM)?;
                self.lists_in_file -= 1;
                if self.lists_in_file == 0 {
                    self.end = 0;
                }
                Ok(Some(List(bytes)))
            }
        }
    }

    fn file_at(&mut self, offset: u64) -> io::Result<&File> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.seek(SeekFrom::Start(offset))?;
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_keep_their_order_in_and_out_of_the_file() {
        let list = |byte: u8| List::from_iter([&vec![byte; MAX_IN_MEMORY / 3][..], b"", &[byte]]);
        let (mut spool, mut expected) = (Spool::default(), 0..);
        for round in 0..3 {
            (5 * round..5 * round + 5).for_each(|byte| spool.push_back(list(byte)).unwrap());
            for byte in expected.by_ref().take(4 + usize::from(round)) {
                assert!(spool.pop_front().unwrap().unwrap().items() == list(byte).items());
            }
        }
        assert!(spool.is_empty());
    }
}
