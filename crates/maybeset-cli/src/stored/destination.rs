//! Where a new filter will go, checked before the work of making it.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use maybeset::prelude::*;
use maybeset_client::Remote;

use crate::magic::{self, Contents};
use crate::messages::Overfull;

pub struct Destination<'a> {
    name: &'a Path,
    remote: Option<Remote>,
    force: bool,
}

impl<'a> Destination<'a> {
    pub fn new(name: &'a Path, force: bool) -> Result<Self> {
        let destination = Self { name, remote: super::remote(name)?, force };
        let exists = if destination.remote.is_some() {
            super::exists(name)?
        } else {
            let folder = destination.folder();
            if name.is_dir() {
                bail!("{}: is a folder; name a file in it", name.display());
            }
            if !folder.is_dir() {
                bail!("{}: there is no folder {}", name.display(), folder.display());
            }
            refuse_other_data(name)?;
            name.symlink_metadata().is_ok()
        };
        if exists && !force {
            bail!("{}: already exists; use --force to replace it", name.display());
        }
        Ok(destination)
    }

    /// A folder for temporary files.
    pub fn folder(&self) -> PathBuf {
        if self.remote.is_some() {
            return std::env::temp_dir();
        }
        self.name.parent().filter(|folder| *folder != Path::new("")).unwrap_or(".".as_ref()).into()
    }

    pub fn save(&self, filter: &impl Query) -> Result<()> {
        if let Some(remote) = &self.remote {
            remote.upload(filter, self.force)?;
        } else if self.force {
            refuse_other_data(self.name)?;
            filter.save(self.name)?;
        } else {
            filter.save_new(self.name)?;
        }
        Overfull::report(filter)
    }
}

fn refuse_other_data(path: &Path) -> Result<()> {
    if magic::contents(path)? == Contents::Other {
        bail!(
            "{}: not a maybeset filter, so it is never replaced; see --help for the order of the \
             arguments",
            path.display()
        );
    }
    Ok(())
}
