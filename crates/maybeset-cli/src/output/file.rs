//! `--output`: a file that appears whole or not at all, and never takes the place of a fuller one.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use maybeset::integration::{Replace, Staged};
use maybeset_records::{Compression, Compressor, compress, decompress};

use super::array::{self, Array};
use super::earlier::{Comparison, Earlier};
use crate::magic::{self, Contents};
use crate::messages::say;
use crate::overlap::FileId;
use crate::{interrupt, sys};

/// Plain text under one of these extensions would mislead whoever opens it.
const OTHER_FORMATS: [&str; 9] =
    ["7z", "br", "lz4", "lzma", "parquet", "tar", "tgz", "xlsx", "zip"];

pub struct OutputFile {
    path: PathBuf,
    staged: Staged,
    writer: Box<dyn Compressor>,
    /// The JSON array that the records go into.
    array: Option<Array>,
    written: u64,
    force: bool,
    resumes: bool,
    /// The file that had the name at the start, unless it is to be replaced regardless.
    earlier: Option<(FileId, Earlier)>,
}

impl OutputFile {
    pub fn create(path: &Path, force: bool, resumes: bool) -> Result<Self> {
        expect_suitable(path)?;
        let earlier = match FileId::at(path).filter(|_| !force) {
            Some(id) => Some((id, Earlier::open(path).with_context(|| unreadable(path, resumes))?)),
            None => None,
        };
        Ok(Self { earlier, ..Self::new(path, Staged::beside(path, false)?, force, resumes)? })
    }

    /// One that starts with the records of the file that it replaces. Every format of compression may have
    /// several streams in a row.
    pub fn longer_than(path: &Path) -> Result<Self> {
        let staged = Staged::beside(path, false)?;
        let copied = File::open(path).and_then(|mut file| io::copy(&mut file, &mut staged.file()));
        copied.with_context(|| {
            format!("{}: cannot add the lines of a run that failed", path.display())
        })?;
        Self::new(path, staged, true, true)
    }

    /// One whose array starts with the elements of the file that it replaces.
    pub fn longer_array_than(path: &Path) -> Result<Self> {
        let mut longer = Self::new(path, Staged::beside(path, false)?, true, true)?;
        longer.open_array();
        let failed = || format!("{}: cannot add the records of a run that failed", path.display());
        let earlier = decompress(File::open(path).with_context(failed)?).with_context(failed)?;
        let (mut earlier, mut line) = (BufReader::new(earlier), Vec::new());
        while earlier.read_until(b'\n', &mut line).with_context(failed)? > 0 {
            if array::to_record(&mut line) {
                longer.records(&line)?;
            }
            line.clear();
        }
        Ok(Self { written: 0, ..longer })
    }

    fn new(path: &Path, staged: Staged, force: bool, resumes: bool) -> Result<Self> {
        let writer = staged.file().try_clone();
        let writer = writer.and_then(|file| compress(file, Compression::of_file(path)));
        let writer = writer.with_context(|| unwritable(path))?;
        let (path, array) = (path.into(), None);
        Ok(Self { path, staged, writer, array, written: 0, force, resumes, earlier: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the records the elements of a JSON array.
    pub fn open_array(&mut self) {
        self.array.get_or_insert_default();
        if let Some((_, earlier)) = &mut self.earlier {
            earlier.expect_array();
        }
    }

    pub fn is_array(&self) -> bool {
        self.array.is_some()
    }

    /// Writes records that stand end to end, and gives the number of bytes written so far, before compression.
    pub fn records(&mut self, records: &[u8]) -> Result<u64> {
        if let Some((_, earlier)) = &mut self.earlier {
            earlier.compare(records).with_context(|| unreadable(&self.path, self.resumes))?;
        }
        let lines = records.split_inclusive(|&byte| byte == b'\n');
        let elements = self.array.as_mut().map(|array| array.elements(lines));
        let text = elements.as_deref().unwrap_or(records);
        self.writer.write_all(text).with_context(|| unwritable(&self.path))?;
        self.written += text.len() as u64;
        Ok(self.written)
    }

    /// Says whether the records are now on disk under the file's name, as they are unless a signal came.
    pub fn finish(mut self) -> Result<bool> {
        let last = self.array.take().map(Array::end).unwrap_or_default();
        let ended = self.writer.write_all(last).and_then(|()| self.writer.end());
        let ended = ended.and_then(|()| sys::sync_data(self.staged.file()));
        ended.with_context(|| unwritable(&self.path))?;
        if interrupt::requested() {
            return Ok(false);
        }
        let (path, name) = (&self.path, self.path.display());
        let Some((id, earlier)) = self.earlier else {
            self.staged.put(path, self.force.into())?;
            return Ok(true);
        };
        ensure!(FileId::at(path) == Some(id), "{name}: another process has replaced it meanwhile");
        match earlier.finish().with_context(|| unreadable(path, self.resumes))? {
            Comparison::NewHasAll => self.staged.put(path, Replace::Anything)?,
            Comparison::EarlierHasAll if self.resumes => {
                // The run that wrote it may have been killed before its name was on disk.
                sync(path).with_context(|| unwritable(path))?;
                say(format_args!("{name}: has every new record already, and is left as it is"));
            }
            _ => bail!(
                "{name}: already exists, with records that the new output lacks, so nothing was \
                 written or recorded; {}",
                way_out(self.resumes)
            ),
        }
        Ok(true)
    }
}

fn expect_suitable(path: &Path) -> Result<()> {
    let name = path.display();
    ensure!(path != Path::new("-"), "--output is for a file; leave it out for standard output");
    ensure!(
        path.metadata().ok().is_none_or(|metadata| metadata.is_file()),
        "{name}: --output is for a regular file; for anything else, use standard output"
    );
    ensure!(
        magic::contents(path)? != Contents::Filter,
        "{name}: is a filter, which --output would overwrite"
    );
    let extension = path.extension().unwrap_or_default();
    ensure!(
        !OTHER_FORMATS.iter().any(|other| extension.eq_ignore_ascii_case(other)),
        "{name}: --output writes text, plain or as .gz, .zst, .xz or .bz2"
    );
    Ok(())
}

fn sync(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    sys::sync_data(&file).and_then(|()| sys::sync_name(&file))
}

fn unwritable(path: &Path) -> String {
    format!("{}: cannot write", path.display())
}

fn unreadable(path: &Path, resumes: bool) -> String {
    format!("{}: already exists and cannot be read; {}", path.display(), way_out(resumes))
}

/// The lines that a state has recorded would never be written again, so nothing replaces them.
fn way_out(resumes: bool) -> &'static str {
    match resumes {
        true => "name another file, or move this one away",
        false => "name another file, or use --force to replace it",
    }
}
