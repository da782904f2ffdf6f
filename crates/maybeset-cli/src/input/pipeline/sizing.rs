//! How much of the input goes into a batch. It never depends on the number of threads.

use maybeset_records::Block;

/// Less text than this says little about the length of its lines.
pub const SAMPLE: usize = 4 << 10;

/// The length that lines are taken to have until there is a sample.
const GUESSED_LINE: usize = 16;

#[derive(Clone)]
pub struct Sizing {
    /// The most bytes in a batch, unless a line is longer.
    pub limit: usize,
    /// Whether each batch is small beside those before it.
    pub is_gradual: bool,
    lines: usize,
    len_of_lines: usize,
    done: u64,
}

impl Sizing {
    pub fn new() -> Self {
        let (lines, len_of_lines) = (usize::MAX, usize::MAX);
        Self { limit: Block::MAX_LEN, is_gradual: false, lines, len_of_lines, done: 0 }
    }

    /// Keeps batches to about this many lines.
    pub fn limit_lines(&mut self, lines: usize) {
        (self.lines, self.len_of_lines) = (lines, lines.saturating_mul(GUESSED_LINE));
    }

    pub fn learn_from(&mut self, block: &Block) {
        if block.text().len() >= SAMPLE {
            self.len_of_lines = block.len_of_lines(self.lines);
        }
    }

    /// Notes that so many more bytes have been read.
    pub fn count(&mut self, bytes: usize) {
        self.done += bytes as u64;
    }

    pub fn next_len(&self) -> usize {
        let gradual = if self.is_gradual { 256 + self.done / 16 } else { u64::MAX };
        gradual.min(self.limit.min(self.len_of_lines).max(1) as u64) as usize
    }
}
