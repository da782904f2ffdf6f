//! A record that stands for a row of a Parquet file, and says what is to be changed in it.
//!
//! It has the file's id, the row's number, any changes, and a line feed, as every record ends with one.

/// What a change replaces or adds.
#[derive(Clone, Copy)]
pub enum Change {
    /// The text of the key's column.
    Text,
    Mark,
}

#[inline]
pub fn write(file: u32, row: u64, record: &mut Vec<u8>) {
    record.extend_from_slice(&file.to_le_bytes());
    record.extend_from_slice(&row.to_le_bytes());
    record.push(b'\n');
}

/// Appends a reference with one more change.
pub fn change(reference: &[u8], change: Change, value: &[u8], record: &mut Vec<u8>) {
    record.extend_from_slice(&reference[..reference.len() - 1]);
    record.push(change as u8);
    record.extend((value.len() as u32).to_le_bytes());
    record.extend_from_slice(value);
    record.push(b'\n');
}

pub struct Reference<'a> {
    pub file: u32,
    pub row: u64,
    pub text: Option<&'a [u8]>,
    pub mark: Option<&'a [u8]>,
}

#[inline]
pub fn read(record: &[u8]) -> Option<Reference<'_>> {
    let (&file, rest) = record.split_first_chunk()?;
    let (&row, mut rest) = rest.split_first_chunk()?;
    let mut changes = [None; 2];
    while let Some((&[change, a, b, c, d], after)) = rest.split_first_chunk() {
        let value;
        (value, rest) = after.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize)?;
        *changes.get_mut(usize::from(change))? = Some(value);
    }
    let [text, mark] = changes;
    Some(Reference { file: u32::from_le_bytes(file), row: u64::from_le_bytes(row), text, mark })
}
