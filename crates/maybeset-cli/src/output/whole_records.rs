//! Keeping a file of output to whole records, so that half of one never runs into another.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{OFlags, fcntl_getfl};

/// A file that can take back the start of a record if it cannot take the rest.
pub struct WholeRecords {
    pub file: File,
    pub written: u64,
    failed: bool,
}

impl WholeRecords {
    pub fn new(file: File) -> Self {
        Self { file, written: 0, failed: false }
    }

    /// Whether it appends to a file that can be read, and whose last record has no ending.
    pub fn appends_to_unfinished_record(&self, terminator: u8) -> bool {
        let last_byte = || {
            let metadata = self.file.metadata().ok().filter(|metadata| metadata.is_file())?;
            let at = metadata.len().checked_sub(1)?;
            // The descriptor itself is only for writing.
            let readable = File::open(format!("/dev/fd/{}", self.file.as_raw_fd())).ok()?;
            let mut byte = [0];
            readable.read_exact_at(&mut byte, at).ok().map(|()| byte[0])
        };
        fcntl_getfl(&self.file).is_ok_and(|flags| flags.contains(OFlags::APPEND))
            && last_byte().is_some_and(|byte| byte != terminator)
    }

    /// Takes back the last bytes that were written, unless anyone else's follow them.
    pub fn cut(&mut self, bytes: u64) -> io::Result<()> {
        let (end, metadata) = (self.file.stream_position()?, self.file.metadata()?);
        if bytes > 0 && metadata.is_file() && metadata.len() == end {
            let whole = end.saturating_sub(bytes);
            self.file.set_len(whole)?;
            self.file.seek(SeekFrom::Start(whole))?;
        }
        Ok(())
    }
}

impl Write for WholeRecords {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A buffer tries again when it is dropped, from the middle of the record that was cut.
        if self.failed {
            return Err(ErrorKind::Other.into());
        }
        let written = self.file.write(bytes);
        match &written {
            &Ok(len) => self.written += len as u64,
            Err(error) => self.failed = error.kind() != ErrorKind::Interrupted,
        }
        written
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
