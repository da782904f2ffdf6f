//! Skipping to the end of a batch of rows, while a copy of the table reads them on another thread.
//!
//! Only the row that is still open at the end matters to the next batch. Nearly every line that has a
//! quotation mark ends outside the marks however it starts, so the search goes back to the last such line.

use super::{Table, ends_in_quotes};
use crate::batch::{Batch, slice, without_ending};

impl Table {
    /// Gives a table that reads the lines of this batch, and goes on as if it had read them itself. `None`
    /// means that it has to read them itself.
    pub fn fork(&mut self, batch: &mut Batch) -> Option<Self> {
        self.schema.as_ref()?;
        let open_row = self.open_row.take();
        let Some(closed) = self.lines_in_closed_rows(batch, open_row.is_some()) else {
            self.open_row = open_row;
            return None;
        };
        // Under the header, it only matters whether there were any.
        self.comments.truncate(1);
        let fork = Self { open_row, ..self.clone() };
        let mut buffer = std::mem::take(&mut batch.buffer);
        for index in closed..batch.records.len() {
            let (bytes, line) = (batch.records[index].clone(), batch.first_line + index as u64);
            // The fork meets the same error, and reports it.
            let _ = self.join(&mut buffer, bytes, line, batch);
        }
        batch.buffer = buffer;
        Some(fork)
    }

    /// The number of lines up to the end of the batch's last whole row. It is `None` if one row runs through
    /// the whole batch, or if the first row of several lines is due its note.
    fn lines_in_closed_rows(&mut self, batch: &Batch, starts_inside: bool) -> Option<usize> {
        let (buffer, lines) = (&batch.buffer, &batch.records);
        let last_mark = memchr::memrchr(b'"', batch.whole_text()).map(|at| batch.text_start + at);
        let marked = match last_mark {
            Some(mark) if !self.options.no_quotes => {
                &lines[..lines.partition_point(|line| line.start as usize <= mark)]
            }
            _ => &[],
        };
        let has_note = self.delimiters == b"\t" && !self.has_joined;
        let mut ends_inside = |line, inside| self.ends_inside(slice(buffer, line), inside);
        if has_note && (starts_inside || marked.iter().any(|line| ends_inside(line, false))) {
            return None;
        }
        let certain =
            marked.iter().rposition(|line| !ends_inside(line, true) && !ends_inside(line, false));
        let mut closed = certain.map_or(0, |index| index + 1);
        let mut inside = starts_inside && certain.is_none();
        for (index, line) in marked.iter().enumerate().skip(closed) {
            inside = ends_inside(line, inside);
            closed = if inside { closed } else { index + 1 };
        }
        let closed = if inside { closed } else { lines.len() };
        (closed > 0).then_some(closed)
    }

    fn ends_inside(&mut self, line: &[u8], starts_inside: bool) -> bool {
        let padded = self.schema.as_ref().is_some_and(|schema| schema.dialect.padded);
        (starts_inside || !self.take_comment(without_ending(line)))
            && ends_in_quotes(line, starts_inside, &self.delimiters, padded)
    }
}
