//! The filter that a FILTER argument names: a file, or a locator of one on a server.

mod destination;
pub mod foreign;
mod methods;
pub mod passwords;

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Result, bail};
use maybeset::Error;
use maybeset::prelude::*;
use maybeset_client::Remote;
use maybeset_foreign::ForeignFilter;

pub use destination::Destination;
pub use foreign::Foreign;

use crate::messages;
use crate::overlap::{self, FileId};

#[allow(clippy::large_enum_variant)] // A command has one or two.
pub enum Stored {
    File(FilterFile),
    Server(Remote),
    Foreign(ForeignFilter),
    /// In memory, and changed only there.
    Copy(Filter),
}

/// The filter on a server, if `name` is a locator.
pub fn remote(name: &Path) -> Result<Option<Remote>> {
    let locator = name.to_str().filter(|name| Remote::is_locator(name));
    let scheme = name.to_str().and_then(|name| name.split_once(":/")).map(|(scheme, _)| scheme);
    let is_mistyped = locator.is_none()
        && scheme.is_some_and(|scheme| {
            !Path::new(&format!("{scheme}:")).exists() && !scheme.contains('/')
        });
    if is_mistyped {
        bail!("{}: a locator starts with redis://, rediss://, http:// or https://", name.display());
    }
    Ok(locator.map(passwords::restore).map(Remote::at).transpose()?)
}

pub fn exists(name: &Path) -> Result<bool> {
    match remote(name)?.map(|remote| remote.info()) {
        None => Ok(!matches!(name.try_exists(), Ok(false))),
        Some(Err(Error::Io { source, .. })) if source.kind() == ErrorKind::NotFound => Ok(false),
        Some(Err(Error::Damaged { .. })) => Ok(true),
        Some(info) => Ok(info.map(|_| true)?),
    }
}

/// A verified copy in memory, with any warnings that it calls for.
pub fn load(name: &Path) -> Result<Filter> {
    let filter = remote(name)?.map_or_else(|| Filter::load(name), |remote| remote.download())?;
    messages::warn_of_state(&filter, name)?;
    Ok(filter)
}

/// Starts an error's message with the filter's name, unless it does so already.
pub fn naming<T>(name: &Path, result: Result<T, impl Into<anyhow::Error>>) -> Result<T> {
    result.map_err(|error| {
        let (error, name) = (error.into(), name.display().to_string());
        if error.to_string().starts_with(&format!("{name}:")) { error } else { error.context(name) }
    })
}

fn refuse_as_output(name: &Path) -> Result<()> {
    let output = ("standard output", FileId::of_standard_output());
    overlap::refuse(&[("the filter", FileId::at(name)), output])
}

/// Each way to open one gives any warnings that the filter calls for.
impl Stored {
    pub fn open(name: &Path) -> Result<Self> {
        if !exists(name)? {
            bail!("{}: no such filter; make one with `maybeset build`", name.display());
        }
        match remote(name)? {
            Some(remote) => Self::Server(remote),
            None => Self::File(FilterFile::open(name)?),
        }
        .watched(name)
    }

    /// Opens it as another tool's file if the flags say so, and otherwise with `open`.
    pub fn open_as(
        name: &Path,
        foreign: &Foreign,
        open: fn(&Path) -> Result<Self>,
    ) -> Result<Self> {
        foreign.open(name)?.map_or_else(|| open(name), |filter| Ok(Self::Foreign(filter)))
    }

    /// For a command that prints what it finds there.
    pub fn open_for_reading(name: &Path) -> Result<Self> {
        refuse_as_output(name)?;
        match remote(name)? {
            Some(remote) => Self::Server(remote),
            None => Self::File(FilterFile::open_read_only(name)?),
        }
        .watched(name)
    }

    /// The same, for work that needs the filter's bits or its hash.
    pub fn open_whole(name: &Path) -> Result<Self> {
        match remote(name)? {
            Some(_) => Self::open_copy(name),
            None => Self::open_for_reading(name),
        }
    }

    /// The same, for work whose changes must not last.
    pub fn open_copy(name: &Path) -> Result<Self> {
        refuse_as_output(name)?;
        load(name).map(Self::Copy)
    }

    /// Opens it, after putting `new` there unless another process was quicker.
    pub fn open_or_put(name: &Path, new: Filter) -> Result<Self> {
        match remote(name)? {
            Some(remote) => match remote.upload(&new, false) {
                Ok(()) | Err(Error::Exists { .. }) => Self::Server(remote),
                Err(error) => return Err(error.into()),
            },
            None => Self::File(FilterFile::open_or_else(name, || Ok(new))?),
        }
        .watched(name)
    }

    fn watched(self, name: &Path) -> Result<Self> {
        messages::warn_of_state(&self, name)?;
        if matches!(&self, Self::Server(remote) if remote.is_degraded()) {
            messages::say(format_args!(
                "warning: {}: degraded: clients have reported far more false positives than its \
                 rate allows; replace it",
                name.display()
            ));
        }
        Ok(self)
    }

    /// A server flushes on a period of its own.
    pub fn flush(&self) -> maybeset::Result<()> {
        match self {
            Self::File(file) => file.flush(),
            Self::Foreign(filter) => filter.flush(),
            Self::Server(_) | Self::Copy(_) => Ok(()),
        }
    }
}
