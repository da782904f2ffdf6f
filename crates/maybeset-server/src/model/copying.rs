//! Both ends of a sync: what a server tells and sends to an edge copy, and what that does with it.

use std::io::Read;

use maybeset::integration::copying::{self, Capture, Summary, Update};
use maybeset::{Code, FilterFile};
use serde_json::json;

use super::error::Result;
use super::folder::Folder;
use super::name::Name;
use super::service::Service;
use super::view::Reader;
use crate::log;

/// What an edge copy must know to tell that a filter needs no sync.
pub struct ListedState {
    pub version: String,
    pub degraded: bool,
    /// The seconds since it was last synced, if this server is an edge copy too.
    pub age: Option<f64>,
}

impl Service {
    /// A filter's state for a listing, which does not open the filter. There is none if the file is no
    /// filter, or a copy that is too old.
    pub fn listed_state(&self, name: &Name) -> Option<ListedState> {
        let degraded = self.folder.already_open(name).is_some_and(|filter| filter.is_degraded());
        let Some(edge) = &self.edge else {
            let version = format!("{:016x}", self.folder.version_of(name)?);
            return Some(ListedState { version, degraded, age: None });
        };
        let sync = edge.recent_sync(name).ok()?;
        let (degraded, age) = (degraded || sync.degraded, Some(sync.age().as_secs_f64()));
        Some(ListedState { version: sync.version.clone(), degraded, age })
    }

    /// Copies aside what a receiver lacks, and gives that with the version to tell it. Writers go on
    /// meanwhile, but for short steps. It blocks.
    pub fn capture(&self, reader: &Reader, held: &Summary) -> Result<(Capture, String)> {
        let (filter, spool) = (reader.filter, self.folder.temporary_file()?);
        // The file's lock is not fair, so this waits for it in line with the server's writers.
        let capture =
            copying::capture(&filter.file, held, spool, || filter.write_queue.blocking_lock())?;
        let version = match &reader.metadata.sync {
            Some(sync) => sync.version.clone(),
            None => format!("{:016x}", capture.version()),
        };
        Ok((capture, version))
    }
}

impl Folder {
    /// The version in a filter's file, if that is there. The filter is not opened.
    pub fn version_of(&self, name: &Name) -> Option<u64> {
        copying::read_version(&self.path_of(name)).ok()
    }

    /// Whether a filter's file fails the checks that it gets when it is opened.
    pub fn is_damaged(&self, name: &Name) -> bool {
        FilterFile::open_read_only(self.path_of(name))
            .is_err_and(|error| error.code() == Code::Damaged)
    }

    pub fn summarize(&self, name: &Name) -> Result<Summary> {
        Ok(copying::summarize(&self.open(name)?.file)?)
    }

    /// Reads all of a delta, and then makes the filter equal to the sender's, under this version. Lookups
    /// move on by themselves, as they do when another program changes the file.
    pub fn update(&self, name: &Name, delta: &mut dyn Read, version: u64) -> Result<()> {
        let (path, old) = (self.path_of(name), self.open(name).ok());
        let is_new = !path.exists();
        let (update, _reservation) =
            Update::receive(delta, &path, |bytes| self.reserve(name, bytes))?;
        if update.apply(old.as_ref().map(|old| &*old.file), version)? {
            log::info(if is_new { "created" } else { "replaced" }, json!({"filter": **name}));
        }
        Ok(())
    }
}
