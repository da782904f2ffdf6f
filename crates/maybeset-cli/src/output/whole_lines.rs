//! Keeping a file of output to whole lines, so that half of one never runs into another.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{OFlags, fcntl_getfl};

/// A file that takes back the start of a line if it cannot take the rest.
pub struct WholeLines {
    pub file: File,
    /// The bytes written since the last newline.
    unfinished: u64,
    failed: bool,
}

impl WholeLines {
    pub fn new(file: File) -> Self {
        Self { file, unfinished: 0, failed: false }
    }

    /// Whether it appends to a file that can be read, and whose last line has no ending.
    pub fn appends_to_unfinished_line(&self) -> bool {
        let last_byte = || {
            let metadata = self.file.metadata().ok().filter(|metadata| metadata.is_file())?;
            let at = metadata.len().checked_sub(1)?;
            // The descriptor itself is only for writing.
            let readable = File::open(format!("/dev/fd/{}", self.file.as_raw_fd())).ok()?;
            let mut byte = [0];
            readable.read_exact_at(&mut byte, at).ok().map(|()| byte[0])
        };
        fcntl_getfl(&self.file).is_ok_and(|flags| flags.contains(OFlags::APPEND))
            && last_byte().is_some_and(|byte| byte != b'\n')
    }

    /// Leaves the file alone if anyone else's bytes follow.
    fn cut_unfinished_line(&mut self) -> io::Result<()> {
        let (end, metadata) = (self.file.stream_position()?, self.file.metadata()?);
        if self.unfinished > 0 && metadata.is_file() && metadata.len() == end {
            let whole = end.saturating_sub(self.unfinished);
            self.file.set_len(whole)?;
            self.file.seek(SeekFrom::Start(whole))?;
        }
        Ok(())
    }
}

impl Write for WholeLines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A buffer tries again when it is dropped, from the middle of the line that was cut.
        if self.failed {
            return Err(ErrorKind::Other.into());
        }
        let written = self.file.write(bytes);
        match &written {
            &Ok(len) => {
                self.unfinished = match memchr::memrchr(b'\n', &bytes[..len]) {
                    Some(newline) => (len - newline - 1) as u64,
                    None => self.unfinished + len as u64,
                }
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(_) => {
                self.failed = true;
                // The failed write is the error to report.
                let _ = self.cut_unfinished_line();
            }
        }
        written
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
