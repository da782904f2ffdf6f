//! Writing records as the elements of a JSON array, one to a line.

/// Only the brackets of the array stand at the start of a line.
const INDENT: &[u8] = b"  ";

#[derive(Default)]
pub struct Array {
    has_elements: bool,
}

impl Array {
    /// The text for the next records, each of which is one line. A comma has to wait for the element
    /// that follows it, and the line's ending waits with it.
    pub fn elements<'a>(&mut self, records: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
        let mut text = Vec::new();
        for record in records {
            let is_first = !std::mem::replace(&mut self.has_elements, true);
            text.extend(if is_first { b"[\n" } else { b",\n" });
            text.extend(INDENT);
            text.extend(record.strip_suffix(b"\n").unwrap_or(record));
        }
        text
    }

    pub fn end(self) -> &'static [u8] {
        if self.has_elements { b"\n]\n" } else { b"[]\n" }
    }
}

/// Turns a line of such an array back into its record. It answers `false` for a line of brackets.
pub fn to_record(line: &mut Vec<u8>) -> bool {
    if matches!(&line[..], b"[\n" | b"]\n" | b"[]\n") {
        return false;
    }
    if line.starts_with(INDENT) {
        line.drain(..INDENT.len());
        if line.ends_with(b",\n") {
            line.remove(line.len() - 2);
        }
    }
    true
}
