//! Adding a field to each record, in the record's own syntax.

use crate::batch::{Batch, Row, slice, without_ending};
use crate::cells::TableForm;
use crate::gathered::Gathered;
use crate::parquet::reference::{self, Change};

impl Batch {
    /// Whether its records are to get a [mark](crate::ReadOptions::mark).
    pub fn has_marks(&self) -> bool {
        self.marking.is_some()
    }

    /// Replaces the records of `gathered` with all those that have a flag or no key, each with its
    /// [mark](crate::ReadOptions::mark). That is true if its flag equals `marked`.
    pub fn gather_marked(&self, (flags, marked): (&[bool], bool), gathered: &mut Gathered) {
        gathered.clear();
        let mut scratch = Vec::new();
        for (row, bytes) in self.selected_bytes(&vec![true; flags.len()], true) {
            let is_marked = matches!(row, Row::Keyed(index) if flags[index] == marked);
            let mark: &[u8] = if is_marked { b"true" } else { b"false" };
            gathered.push(self.marked((row, bytes), mark, &mut scratch));
        }
    }

    /// A row with its mark. A header gets the mark's name, and a comment or a bad record stays as it is.
    pub(crate) fn marked<'a>(
        &'a self,
        (row, bytes): (Row, &std::ops::Range<u32>),
        mark: &[u8],
        marked: &'a mut Vec<u8>,
    ) -> &'a [u8] {
        let record = slice(&self.buffer, bytes);
        let Some(marking) = &self.marking else { return record };
        let mark = match row {
            Row::Header if self.header == Some(bytes.start) => marking.name.as_bytes(),
            Row::Header | Row::Passed => return record,
            Row::EmptyKey | Row::Keyed(_) => mark,
        };
        marked.clear();
        if self.has_references() {
            reference::change(record, Change::Mark, mark, marked);
            return marked;
        }
        let text = without_ending(record);
        let rest = match &self.table {
            Some(table) => {
                add_cell(table, text, mark, marked);
                text.len()
            }
            None => {
                let brace = text.trim_ascii_end().len() - 1;
                marked.extend_from_slice(text[..brace].trim_ascii_end());
                marked.push(b',');
                add_string(marking.name.as_bytes(), marked);
                marked.push(b':');
                if marking.is_text {
                    add_string(mark, marked)
                } else {
                    marked.extend(mark)
                }
                brace
            }
        };
        marked.extend_from_slice(&record[rest..]);
        marked
    }
}

fn add_string(text: &[u8], json: &mut Vec<u8>) {
    serde_json::to_writer(json, &String::from_utf8_lossy(text)).expect("a vector takes any write");
}

/// Appends a row and one more cell, which stands in the same column however many cells the row has.
fn add_cell(table: &TableForm, mut row: &[u8], cell: &[u8], longer: &mut Vec<u8>) {
    let (delimiter, count) = (table.delimiter(), table.count_cells(row));
    // Under a header, any further cells are blank.
    for _ in (table.width..count).filter(|_| table.has_header) {
        row = &row[..memchr::memrchr(delimiter, row).unwrap_or(row.len())];
    }
    longer.extend_from_slice(row);
    longer.extend(std::iter::repeat_n(delimiter, 1 + table.width.saturating_sub(count)));
    let is_special = |byte: &u8| [delimiter, b'"', b'\n', b'\r'].contains(byte);
    if !table.has_quotes() || !cell.iter().any(is_special) {
        return longer.extend_from_slice(cell);
    }
    longer.push(b'"');
    for &byte in cell {
        longer.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"')));
    }
    longer.push(b'"');
}
