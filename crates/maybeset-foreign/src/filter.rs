//! The handle: a filter in memory, and the file that its keys are to reach.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use maybeset::foreign::{self, Asked};
use maybeset::{Error, MAGIC, Options, Query, Result};

use crate::Format;
use crate::layout::Layout;
use crate::source::Source;

/// No gzip stream grows by more.
const MOST_EXPANSION: u64 = 1040;

/// Keys are flushed unasked once they take more memory than this and than the filter.
const MOST_UNFLUSHED: usize = 64 << 20;

/// A filter in another tool's format, which gives exactly that tool's answers.
///
/// It is held in memory. One that was [opened](Self::open) writes its keys back when it is
/// [flushed](Self::flush) or dropped, and until then other processes do not see them and a crash loses
/// them.
pub struct ForeignFilter {
    pub(crate) format: Format,
    pub(crate) asked: Asked,
    state: RwLock<State>,
}

pub(crate) struct State {
    pub(crate) layout: Box<dyn Layout>,
    home: Option<Home>,
}

/// The file that a filter was read from.
struct Home {
    path: PathBuf,
    /// Kept open, so that no later file can have its number.
    file: File,
    stamp: Stamp,
    is_gzip: bool,
    /// The keys since the last flush, end to end, and where each ends.
    unflushed: (Vec<u8>, Vec<usize>),
}

/// Changes when a file is replaced or written to.
type Stamp = (u64, u64, u64, i64, i64);

fn failed<'a>(action: &'static str, path: &'a Path) -> impl Fn(std::io::Error) -> Error + 'a {
    move |source| Error::Io { path: path.into(), action, source }
}

fn stamp(file: &File, path: &Path) -> Result<Stamp> {
    let data = file.metadata().map_err(failed("read", path))?;
    Ok((data.dev(), data.ino(), data.len(), data.mtime(), data.mtime_nsec()))
}

/// The contents of a file that has just been opened, and whether it is in gzip.
fn read(
    file: &File,
    path: &Path,
    format: Format,
    asked: &Asked,
) -> Result<(Box<dyn Layout>, bool)> {
    let left = file.metadata().map_err(failed("read", path))?.len();
    let mut start = vec![0; left.min(MAGIC.len() as u64) as usize];
    file.read_exact_at(&mut start, 0).map_err(failed("read", path))?;
    // A plain DCSO file starts with 1.
    let is_gzip = format == Format::Dcso && start.starts_with(&[0x1f, 0x8b]);
    let (mut reader, left): (Box<dyn Read>, _) = match is_gzip {
        true => (Box::new(MultiGzDecoder::new(file)), left.saturating_mul(MOST_EXPANSION)),
        false => (Box::new(BufReader::new(file)), left),
    };
    let mut source = Source { reader: &mut reader, left, path, format };
    if start == MAGIC {
        return Err(source.wrong("it is a maybeset filter, which needs no format"));
    }
    Ok((format.read(&mut source, asked)?, is_gzip))
}

pub(crate) fn write(
    layout: &dyn Layout,
    out: impl Write,
    is_gzip: bool,
    path: &Path,
) -> Result<()> {
    let mut out = BufWriter::new(out);
    let written = if is_gzip {
        let mut encoder = GzEncoder::new(&mut out, Compression::fast());
        layout.write(&mut encoder).and_then(|()| encoder.try_finish())
    } else {
        layout.write(&mut out)
    };
    written.and_then(|()| out.flush()).map_err(failed("write", path))
}

impl ForeignFilter {
    /// An empty filter in memory, sized as the other tool would size it. Of the options it takes the
    /// capacity with its headroom, the rate, the key type, and for pybloom the kind `scalable`.
    pub fn new(format: Format, options: &Options) -> Result<Self> {
        let asked = format.asked(options)?;
        Ok(Self {
            state: RwLock::new(State { layout: format.create(&asked)?, home: None }),
            format,
            asked,
        })
    }

    /// Reads a file. It cannot say whether its keys are integers, so the options must. They must also
    /// give the capacity and the rate of an `mmh3` file, which must agree with any other file that records them.
    pub fn open(path: impl AsRef<Path>, format: Format, options: &Options) -> Result<Self> {
        let (path, asked) = (path.as_ref(), format.asked(options)?);
        let file = foreign::open(path)?;
        let stamp = stamp(&file, path)?;
        let (layout, is_gzip) = read(&file, path, format, &asked)?;
        let is_implied = layout.stages().iter().any(|stage| stage.is_implied);
        let path = std::path::absolute(path).map_err(failed("open", path))?;
        let home = Home { path, file, stamp, is_gzip, unflushed: Default::default() };
        let filter = Self { state: RwLock::new(State { layout, home: Some(home) }), format, asked };
        if !is_implied {
            filter.asked.expect(&filter.info()?)?;
        }
        Ok(filter)
    }

    /// Its format.
    pub fn format(&self) -> Format {
        self.format
    }

    pub(crate) fn state(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn state_mut(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn put(&self, keys: &[&[u8]]) -> Result<Vec<bool>> {
        let (mut state, mut answers) = (self.state_mut(), Vec::with_capacity(keys.len()));
        let held = state.home.as_ref().map_or(0, |Home { unflushed: (bytes, ends), .. }| {
            bytes.len() + size_of_val(&ends[..])
        });
        if held > MOST_UNFLUSHED
            && held > state.layout.stages().iter().map(|stage| stage.bits.bytes().len()).sum()
        {
            self.flush_state(&mut state)?;
        }
        let result = state.layout.put(keys, &mut answers);
        // Those that were not new here may be in the file, should another process change it.
        if let Some(Home { unflushed: (bytes, ends), .. }) = &mut state.home {
            for key in &keys[..answers.len()] {
                bytes.extend_from_slice(key);
                ends.push(bytes.len());
            }
        }
        match result {
            Err(cause) if !answers.is_empty() => {
                Err(Error::Partial { answers, cause: cause.into() })
            }
            result => result.map(|()| answers),
        }
    }

    /// Writes the keys that were added to its file, which after any failure is the whole old one or the
    /// whole new one. If another process has changed the file meanwhile, they are added to that.
    pub fn flush(&self) -> Result<()> {
        self.flush_state(&mut self.state_mut())
    }

    fn flush_state(&self, State { layout, home }: &mut State) -> Result<()> {
        let Some(home) = home.as_mut().filter(|home| !home.unflushed.1.is_empty()) else {
            return Ok(());
        };
        let (path, (bytes, ends)) = (&home.path, &home.unflushed);
        let (file, merged) = foreign::rewrite(path, |old, new| {
            let mut merged = None;
            if stamp(old, path)? != home.stamp {
                let (layout, _) = merged.insert(read(old, path, self.format, &self.asked)?);
                let starts = [&0].into_iter().chain(ends);
                let keys: Vec<&[u8]> =
                    starts.zip(ends).map(|(&start, &end)| &bytes[start..end]).collect();
                layout.put(&keys, &mut Vec::new())?;
            }
            let (layout, is_gzip) = merged
                .as_ref()
                .map_or((&*layout, home.is_gzip), |(layout, is_gzip)| (layout, *is_gzip));
            write(&**layout, new, is_gzip, path)?;
            Ok(((new.try_clone().map_err(failed("write", path))?, stamp(new, path)?), merged))
        })?;
        ((home.file, home.stamp), home.unflushed) = (file, Default::default());
        if let Some(merged) = merged {
            (*layout, home.is_gzip) = merged;
        }
        Ok(())
    }

    pub(crate) fn save_as(&self, path: &Path, replace: bool) -> Result<()> {
        let is_home = |home: &Home| {
            path.canonicalize()
                .is_ok_and(|path| home.path.canonicalize().is_ok_and(|home| home == path))
        };
        if replace && self.state().home.as_ref().is_some_and(is_home) {
            // A copy renamed over the original would lose what others add meanwhile.
            return self.flush();
        }
        let is_gzip = self.format == Format::Dcso
            && path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz"));
        maybeset::save_with(path, false, replace, |file| {
            write(&*self.state().layout, file, is_gzip, path)
        })
    }
}

/// Call [`flush`](Self::flush) first to learn of a failure.
impl Drop for ForeignFilter {
    fn drop(&mut self) {
        let _ = self.flush();
    }
}

impl std::fmt::Debug for ForeignFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ForeignFilter").field(&self.info()).finish()
    }
}
