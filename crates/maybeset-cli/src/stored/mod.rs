//! The filter that a FILTER argument names: a file, or a locator of one on a server. Each way to open
//! one gives any warnings that the filter calls for.

mod destination;
pub mod foreign;
mod locating;
pub mod passwords;
pub mod redisbloom;

use std::path::Path;

use anyhow::{Result, bail};
use maybeset::integration::AsBackend;
use maybeset::{Code, Error, Filter, Handle};

pub use destination::Destination;
pub use foreign::Foreign;
pub use locating::{is_locator, is_remote, locate};

use crate::messages;
use crate::overlap::{self, FileId};

/// Starts an error's message with the filter's name, unless the error names a filter already.
pub fn naming<T>(name: &Path, result: Result<T, impl Into<anyhow::Error>>) -> Result<T> {
    result.map_err(|error| {
        let error = error.into();
        match error.downcast_ref().and_then(Error::path) {
            Some(_) => error,
            None => error.context(name.display().to_string()),
        }
    })
}

fn refuse_as_output(name: &Path) -> Result<()> {
    let output = ("standard output", FileId::of_standard_output());
    overlap::refuse(&[("the filter", FileId::at(name)), output])
}

/// Opens it for changes.
pub fn open(name: &Path) -> Result<Handle> {
    match locate(name)?.open(true) {
        Err(error) if error.code() == Code::NotFound => {
            bail!("{}: no such filter; make one with `maybeset build`", name.display())
        }
        filter => with_warnings(filter?),
    }
}

/// Opens it for a command that prints what it finds there.
pub fn open_for_reading(name: &Path) -> Result<Handle> {
    refuse_as_output(name)?;
    with_warnings(locate(name)?.open(false)?)
}

/// Opens it for work that needs its bits or its hash, and so downloads one that is on a server.
pub fn open_whole(name: &Path) -> Result<Handle> {
    if is_remote(name)? { open_copy(name) } else { open_for_reading(name) }
}

/// Opens a copy in memory, for work whose changes must not last.
pub fn open_copy(name: &Path) -> Result<Handle> {
    refuse_as_output(name)?;
    load(name).map(Handle::new)
}

/// Opens it as another tool's file if the flags say so, and otherwise with `open`.
pub fn open_as(
    name: &Path,
    foreign: &Foreign,
    open: fn(&Path) -> Result<Handle>,
) -> Result<Handle> {
    let Some(place) = foreign.place(name)? else { return open(name) };
    refuse_as_output(name)?;
    let lacks_key_type = place.format.needs_key_type() && place.options.keys.is_none();
    match maybeset_client::Place::open(&place, true) {
        Err(error) if lacks_key_type && error.code() == Code::Invalid => {
            bail!("{}: {error}; give --keys bytes or --keys int", name.display())
        }
        opened => naming(name, opened),
    }
}

/// A verified copy in memory.
pub fn load(name: &Path) -> Result<Filter> {
    let filter = locate(name)?.load()?;
    messages::warn_of_state(&filter, name)?;
    Ok(filter)
}

pub fn with_warnings(filter: Handle) -> Result<Handle> {
    messages::warn_of_state(&filter, filter.name())?;
    if filter.backend().is_degraded() {
        messages::say(format_args!(
            "warning: {}: degraded: clients have reported far more false positives than its \
             rate allows; replace it",
            filter.name().display()
        ));
    }
    Ok(filter)
}
