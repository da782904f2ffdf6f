//! [`ForeignFilter`]: a filter in memory, and the file that its keys are to reach.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use maybeset::integration::{self, MAGIC, Replace};
use maybeset::{Error, Info, Options, Query, Result, Stopped, WhenFull};

use crate::Format;
use crate::formats::source::Source;
use crate::fullness::put_or_refuse;
use crate::layout::Layout;
use crate::settings::Settings;
use crate::sys::{self, FileVersion};

/// No gzip stream expands by more than this factor.
const MOST_EXPANSION: u64 = 1040;

/// Keys are flushed unasked once they take more memory than this and than the filter.
const MOST_UNFLUSHED: usize = 64 << 20;

/// A filter in another tool's format, which gives exactly that tool's answers.
///
/// It is held in memory. One that was [opened](Self::open) writes its keys back when it is
/// [flushed](Self::flush) or dropped, and until then other processes do not see them and a crash loses
/// them.
pub struct ForeignFilter {
    /// What messages call it.
    pub(crate) name: PathBuf,
    pub(crate) format: Format,
    pub(crate) settings: Settings,
    state: RwLock<State>,
}

pub(crate) struct State {
    pub(crate) layout: Box<dyn Layout>,
    backing: Option<BackingFile>,
}

/// The file that a filter was read from.
struct BackingFile {
    path: PathBuf,
    /// Kept open, so that no later file can have its inode number.
    file: File,
    version: FileVersion,
    is_gzip: bool,
    /// The keys since the last flush, end to end, and where each ends.
    unflushed: (Vec<u8>, Vec<usize>),
}

fn version_of(file: &File, path: &Path) -> Result<FileVersion> {
    sys::version_of(file).map_err(Error::io("read", path))
}

/// The contents of a file that has just been opened, and whether it is in gzip.
fn read(
    file: &File,
    path: &Path,
    format: Format,
    settings: &Settings,
) -> Result<(Box<dyn Layout>, bool)> {
    let left = file.metadata().map_err(Error::io("read", path))?.len();
    let mut start = vec![0; left.min(MAGIC.len() as u64) as usize];
    sys::read_start(file, &mut start).map_err(Error::io("read", path))?;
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
    Ok((format.read(&mut source, settings)?, is_gzip))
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
    written.and_then(|()| out.flush()).map_err(Error::io("write", path))
}

impl ForeignFilter {
    /// An empty filter in memory, sized as the other tool would size it. Of the options it takes the
    /// capacity with its headroom, the rate, the key type, and for pybloom the kind `scalable`.
    pub fn new(format: Format, options: &Options) -> Result<Self> {
        let settings = format.settings(options)?;
        Ok(Self {
            state: RwLock::new(State { layout: format.create(&settings)?, backing: None }),
            name: "(memory)".into(),
            format,
            settings,
        })
    }

    /// Reads a file. The options must give the key type of a Guava or Spark file, and the capacity and the
    /// rate of an `mmh3` file. If they give those for a file that records them, they must agree with it.
    pub fn open(path: impl AsRef<Path>, format: Format, options: &Options) -> Result<Self> {
        let (path, settings) = (path.as_ref(), format.settings(options)?);
        let file = integration::open(path)?;
        let version = version_of(&file, path)?;
        let (layout, is_gzip) = read(&file, path, format, &settings)?;
        format.expect_key_type(options)?;
        let is_implied = layout.stages().iter().any(|stage| stage.is_implied);
        let name = path.into();
        let path = std::path::absolute(path).map_err(Error::io("open", path))?;
        let backing = BackingFile { path, file, version, is_gzip, unflushed: Default::default() };
        let filter = Self {
            state: RwLock::new(State { layout, backing: Some(backing) }),
            name,
            format,
            settings,
        };
        if !is_implied {
            filter.settings.expect(&filter.info()?)?;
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

    pub(crate) fn put(&self, keys: &[&[u8]], new: &mut [bool]) -> Result<(), Stopped> {
        let (mut state, mut answers) = (self.state_mut(), Vec::with_capacity(keys.len()));
        let held =
            state.backing.as_ref().map_or(0, |BackingFile { unflushed: (bytes, ends), .. }| {
                bytes.len() + size_of_val(&ends[..])
            });
        if held > MOST_UNFLUSHED
            && held > state.layout.stages().iter().map(|stage| stage.bits.bytes().len()).sum()
        {
            self.flush_state(&mut state)?;
        }
        let mut info = Info::default();
        state.layout.describe(&mut info);
        // One in memory alone overfills by default, as maybeset's own fixed kinds do.
        let default = if state.backing.is_some() { WhenFull::Refuse } else { WhenFull::Overfill };
        let result = match self.settings.when_full.unwrap_or(default) {
            WhenFull::Refuse if !info.kind.grows() => {
                put_or_refuse(&mut *state.layout, keys, &mut answers)
            }
            _ => state.layout.put(keys, &mut answers),
        };
        // Repeats are kept too, as a file that another process saves meanwhile may lack them.
        if let Some(BackingFile { unflushed: (bytes, ends), .. }) = &mut state.backing {
            for key in &keys[..answers.len()] {
                bytes.extend_from_slice(key);
                ends.push(bytes.len());
            }
        }
        new[..answers.len()].copy_from_slice(&answers);
        result.map_err(|cause| Stopped::from(cause).after(answers.len()))
    }

    /// Writes the keys that were added to its file, which after any failure is the whole old one or the
    /// whole new one. If another process has changed the file meanwhile, they are added to that.
    pub fn flush(&self) -> Result<()> {
        self.flush_state(&mut self.state_mut())
    }

    fn flush_state(&self, State { layout, backing }: &mut State) -> Result<()> {
        let Some(backing) = backing.as_mut().filter(|backing| !backing.unflushed.1.is_empty())
        else {
            return Ok(());
        };
        let (path, (bytes, ends)) = (&backing.path, &backing.unflushed);
        let (file, merged) = integration::rewrite(path, |old, new| {
            let mut merged = None;
            if version_of(old, path)? != backing.version {
                let (layout, _) = merged.insert(read(old, path, self.format, &self.settings)?);
                let starts = [&0].into_iter().chain(ends);
                let keys: Vec<&[u8]> =
                    starts.zip(ends).map(|(&start, &end)| &bytes[start..end]).collect();
                layout.put(&keys, &mut Vec::new())?;
            }
            let (layout, is_gzip) = merged
                .as_ref()
                .map_or((&*layout, backing.is_gzip), |(layout, is_gzip)| (layout, *is_gzip));
            write(&**layout, new, is_gzip, path)?;
            Ok((
                (new.try_clone().map_err(Error::io("write", path))?, version_of(new, path)?),
                merged,
            ))
        })?;
        ((backing.file, backing.version), backing.unflushed) = (file, Default::default());
        if let Some(merged) = merged {
            (*layout, backing.is_gzip) = merged;
        }
        Ok(())
    }

    pub(crate) fn save_file(&self, path: &Path, mut replace: Replace) -> Result<()> {
        let is_backing = |backing: &BackingFile| {
            path.canonicalize()
                .is_ok_and(|path| backing.path.canonicalize().is_ok_and(|backing| backing == path))
        };
        if replace != Replace::Nothing && self.state().backing.as_ref().is_some_and(is_backing) {
            // A copy renamed over the original would lose what others add meanwhile.
            return self.flush();
        }
        let is_in_format = |file| read(&file, path, self.format, &self.settings).is_ok();
        if replace == Replace::Filter && integration::open(path).is_ok_and(is_in_format) {
            replace = Replace::Anything;
        }
        let is_gzip = self.format == Format::Dcso
            && path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz"));
        integration::save_with(path, false, replace, |file| {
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
