//! The input of `dedup`, and the check of its output.
//!
//! Exactly half of the lines are distinct. New lines and repeats are mixed evenly through the
//! file, and a repeat is any earlier line with equal chance. The new lines are those of 0, 1, 2 and so
//! on, which makes the right output known without running another de-duplicator.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use anyhow::Result;

use crate::keys::{push_short_line, push_url_line, scramble};
use crate::scratch::ScratchFile;

const BUFFER_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub enum Lines {
    /// About 66 bytes each.
    Urls,
    /// 10 bytes each.
    Short,
}

impl Lines {
    fn push(self, text: &mut String, index: u64) {
        match self {
            Self::Urls => push_url_line(text, index),
            Self::Short => push_short_line(text, index),
        }
    }
}

pub struct Log {
    file: ScratchFile,
    pub lines: Lines,
    pub distinct: u64,
    pub bytes: u64,
}

impl Log {
    /// Writes the log, and waits for the disk so that write-back disturbs no timing.
    pub fn write(kind: Lines, lines: u64, keep: bool) -> Result<Self> {
        let file = ScratchFile::new(&format!("{kind:?}-{lines}.txt"), keep)?;
        let mut output = File::create(&file.path)?;
        let distinct = lines / 2;
        let (mut seen, mut text) = (0, String::new());
        for line in 0..lines {
            // Picking "new" with the share of the remaining lines that must be new ends exactly.
            let is_new = seen == 0 || scramble(!(2 * line)) % (lines - line) < distinct - seen;
            let index = if is_new { seen } else { scramble(!(2 * line + 1)) % seen };
            seen += u64::from(is_new);
            kind.push(&mut text, index);
            if text.len() >= BUFFER_BYTES {
                output.write_all(text.as_bytes())?;
                text.clear();
            }
        }
        output.write_all(text.as_bytes())?;
        output.sync_all()?;
        let bytes = output.metadata()?.len();
        Ok(Self { file, lines: kind, distinct, bytes })
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }
}

/// Reads all of `output`. Returns the number of the first line at which it differs from the first
/// `distinct` lines in order, or `None` if it is exactly those.
pub fn first_wrong_line(output: impl Read, lines: Lines, distinct: u64) -> Result<Option<u64>> {
    let mut output = BufReader::with_capacity(BUFFER_BYTES, output);
    let (mut expected, mut actual) = (String::new(), Vec::new());
    // The last pass expects the end of the output.
    for index in 0..=distinct {
        expected.clear();
        if index < distinct {
            lines.push(&mut expected, index);
        }
        actual.clear();
        output.read_until(b'\n', &mut actual)?;
        if actual != expected.as_bytes() {
            io::copy(&mut output, &mut io::sink())?;
            return Ok(Some(index + 1));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::fs;

    use super::*;

    #[test]
    fn the_check_passes_only_the_distinct_lines_in_order() -> Result<()> {
        let log = Log::write(Lines::Urls, 100_000, false)?;
        let text = fs::read_to_string(log.path())?;
        let mut seen = HashSet::new();
        let right: Vec<_> = text.split_inclusive('\n').filter(|line| seen.insert(*line)).collect();
        assert_eq!((text.lines().count(), right.len()), (100_000, 50_000));

        let check =
            |lines: &[&str]| first_wrong_line(lines.concat().as_bytes(), log.lines, log.distinct);
        assert_eq!(check(&right)?, None);
        assert_eq!(check(&right[..49_999])?, Some(50_000));
        assert_eq!(check(&[&right[..7], &right[8..]].concat())?, Some(8));
        assert_eq!(check(&[&right[..], &right[..1]].concat())?, Some(50_001));
        Ok(())
    }
}
