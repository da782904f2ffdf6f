//! The places that are files.

use std::io::Read;
use std::path::{Path, PathBuf};

use maybeset::integration::{self, MAGIC};
use maybeset::{Code, Error, Filter, FilterFile, Handle, KeyType, Load, Options, Query, Result};
use maybeset_foreign::{ForeignFilter, Format};

use crate::place::Place;

/// A file in maybeset's own format.
pub(crate) struct OwnFile(pub(crate) PathBuf);

impl Place for OwnFile {
    fn name(&self) -> &Path {
        &self.0
    }

    fn open(&self, writable: bool) -> Result<Handle> {
        let file =
            if writable { FilterFile::open(&self.0) } else { FilterFile::open_read_only(&self.0) };
        file.map(Handle::new)
    }

    fn open_or_create(&self, options: &Options) -> Result<Handle> {
        FilterFile::open_or_create(&self.0, options).map(Handle::new)
    }

    fn load(&self) -> Result<Filter> {
        Filter::load(&self.0)
    }

    fn delete(&self) -> Result<()> {
        let mut start = Vec::new();
        if self.0.metadata().map_err(Error::io("open", &self.0))?.is_file() {
            let read = integration::open(&self.0)?.take(MAGIC.len() as u64).read_to_end(&mut start);
            read.map_err(Error::io("read", &self.0))?;
        }
        if start != MAGIC {
            let reason = "not a maybeset filter, so it is left alone";
            return Err(Error::refused(&self.0.to_string_lossy(), Code::Invalid, reason, None));
        }
        integration::delete(&self.0).map_err(Error::io("delete", &self.0))
    }
}

/// The place of another tool's file, with what that file does not say about itself.
#[derive(Clone, Debug)]
pub struct ForeignFile {
    /// The file.
    pub path: PathBuf,
    /// Its format.
    pub format: Format,
    /// What [`ForeignFilter::open`] needs.
    pub options: Options,
}

impl Place for ForeignFile {
    fn name(&self) -> &Path {
        &self.path
    }

    fn open(&self, writable: bool) -> Result<Handle> {
        let filter = Handle::new(ForeignFilter::open(&self.path, self.format, &self.options)?);
        Ok(if writable { filter } else { filter.read_only() })
    }

    /// A new one is sized as the other tool would size it, and so needs a capacity.
    fn open_or_create(&self, options: &Options) -> Result<Handle> {
        let mut options = options.clone();
        if !self.exists()? {
            let new = ForeignFilter::new(self.format, &options)?;
            match new.save_new(&self.path) {
                Ok(()) => options.keys = Some(new.info()?.keys),
                Err(Error::Exists { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        ForeignFilter::open(&self.path, self.format, &options).map(Handle::new)
    }

    fn delete(&self) -> Result<()> {
        ForeignFilter::open(&self.path, self.format, &self.options.clone().keys(KeyType::Bytes))?;
        std::fs::remove_file(&self.path).map_err(Error::io("delete", &self.path))
    }
}
