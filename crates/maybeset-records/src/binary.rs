//! Telling binary data that has no mark from text.
//!
//! Text in any 8-bit or multi-byte encoding has only a few of the control bytes, and packed data soon has
//! most of them. Brotli can be too short to show that, and so is tried.

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};

use crate::marks::{BROTLI, Mark};
use crate::message::{Message, Result};
use crate::{advice, mistakes};

/// Only the start is looked at, so that a log may have some junk further down.
const SAMPLE: usize = 2048;

/// The control bytes other than white space and the escape, as bits. There are 26.
const RARE_CONTROLS: u32 = !(0x1f << b'\t' | 1 << 0x1b);

/// Chat logs and terminals' transcripts use up to nine of those. Nearly any 256 random bytes have ten.
const MOST_IN_TEXT: u32 = 9;

/// Text that decodes as Brotli at all fails long before it has given this much.
const BROTLI_PROOF: usize = 1 << 20;

/// Why data that starts like this is not text, if it is not.
pub fn complaint(data: &[u8]) -> Option<Message> {
    let start = &data[..data.len().min(SAMPLE)];
    let is_rare = |byte: u8| (byte < b' ') & !(b'\t'..=b'\r').contains(&byte) & (byte != 0x1b);
    if start.iter().fold(true, |is_plain, &byte| is_plain & !is_rare(byte) & byte.is_ascii()) {
        return None;
    }
    let bit = |byte: &u8| 1_u32.checked_shl((*byte).into()).unwrap_or(0);
    let controls = start.iter().map(bit).fold(0, |all, bit| all | bit) & RARE_CONTROLS;
    if (controls != 0 || str::from_utf8(start).is_err()) && is_brotli(start) {
        return Some(mistakes::unreadable(BROTLI));
    }
    // Packed data has 26 of them to a line. A list may have one in each key.
    let count = |test: &dyn Fn(u8) -> bool| start.iter().filter(|&&byte| test(byte)).count();
    let is_dense = || count(&is_rare) > 2 * count(&|byte| byte == b'\n');
    (controls.count_ones() > MOST_IN_TEXT && is_dense()).then(|| {
        Message::new(
            "it is binary data, not text; if it is compressed with Brotli, pipe it through `brotli -dc`",
        )
    })
}

/// Whether the data is one whole stream, or the start of a long one.
fn is_brotli(data: &[u8]) -> bool {
    let heap = StandardAlloc::default();
    let (mut state, mut output) = (BrotliState::new_strict(heap, heap, heap), vec![0; 16 << 10]);
    let (mut unread, mut read, mut total) = (data.len(), 0, 0);
    loop {
        let (mut room, mut written) = (output.len(), 0);
        match BrotliDecompressStream(
            &mut unread,
            &mut read,
            data,
            &mut room,
            &mut written,
            &mut output,
            &mut total,
            &mut state,
        ) {
            BrotliResult::NeedsMoreOutput if total < BROTLI_PROOF => {}
            BrotliResult::NeedsMoreOutput => return true,
            BrotliResult::ResultSuccess => return unread == 0,
            BrotliResult::NeedsMoreInput | BrotliResult::ResultFailure => return false,
        }
    }
}

/// The start of a source, which may come in pieces.
#[derive(Default)]
pub struct Start(Vec<u8>);

impl Start {
    /// Takes the next bytes, and fails as soon as those so far show that the source is not text.
    pub fn check(&mut self, name: &str, more: &[u8]) -> Result<()> {
        let more = &more[..more.len().min(SAMPLE - self.0.len())];
        self.0.extend(more);
        let Some(complaint) = (!more.is_empty()).then(|| complaint(&self.0)).flatten() else {
            return Ok(());
        };
        let message = (Mark::of(&self.0).map(mistakes::unreadable))
            .or_else(|| mistakes::unmarked(name, &self.0))
            .or_else(|| mistakes::unnamed_utf_16(&self.0))
            .unwrap_or_else(|| complaint.advise(advice::BYTES));
        Err(message.within(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_in_an_8_bit_encoding_is_never_taken_for_binary_data() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let byte = |_| if random.u8(..9) == 0 { b'\n' } else { random.u8(b' '..) };
            let mut text = Vec::from_iter((0..40).map(byte));
            text.truncate(random.usize(4..40));
            text.push(b'\n');
            assert!(complaint(&text).is_none(), "{text:?}");
        }
    }

    #[test]
    fn a_few_hundred_random_bytes_are_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            assert!(complaint(&Vec::from_iter((0..400).map(|_| random.u8(..)))).is_some());
        }
    }
}
