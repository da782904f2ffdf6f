//! The served folder: which filters it has, and making, replacing and deleting them.
//!
//! The files are the only record, so other programs may add, change and remove them. All but
//! [`Folder::opened`], [`Folder::unflushed`] and [`Folder::room_to_grow`] may block.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwap;
use axum::http::StatusCode;
use maybeset::prelude::*;
use serde_json::json;

use crate::name::Name;
use crate::refusal::{Code, Refusal, Result, path_in};
use crate::room::Room;
use crate::served::{Served, Turn};
use crate::{Limits, log};

pub struct Folder {
    pub path: PathBuf,
    limits: Limits,
    open: ArcSwap<HashMap<Name, Arc<Served>>>,
    /// The bytes of all the files when they were last listed, and of any growth since.
    total: AtomicU64,
    /// Held from finding room for a file until it is there.
    placing: Mutex<()>,
}

impl Folder {
    pub fn new(path: PathBuf, limits: Limits) -> Self {
        Self { path, limits, open: ArcSwap::default(), total: 0.into(), placing: Mutex::default() }
    }

    fn path_of(&self, name: &Name) -> PathBuf {
        self.path.join(name.file())
    }

    /// The size of each filter's file. Those that have vanished are closed.
    pub fn list(&self) -> Result<BTreeMap<Name, u64>> {
        let failed = Refusal::io("list the folder");
        let mut sizes = BTreeMap::new();
        for entry in fs::read_dir(&self.path).map_err(&failed)? {
            let entry = entry.map_err(&failed)?;
            if let Some(name) = entry.file_name().to_str().and_then(Name::of_file)
                && let Ok(metadata) = entry.path().metadata()
                && metadata.is_file()
            {
                sizes.insert(name, metadata.len());
            }
        }
        self.total.store(sizes.values().sum(), Relaxed);
        for name in self.open.load().keys().filter(|name| !sizes.contains_key(name)) {
            self.close_if_gone(name);
        }
        Ok(sizes)
    }

    fn close_if_gone(&self, name: &Name) -> bool {
        let gone = !self.path_of(name).is_file();
        if gone && self.opened(name).is_some() {
            self.open.rcu(|open| {
                let mut open = HashMap::clone(open);
                open.remove(name);
                open
            });
        }
        gone
    }

    /// The filter, if it is open already.
    pub fn opened(&self, name: &Name) -> Option<Arc<Served>> {
        self.open.load().get(name).cloned()
    }

    /// The filter whose file is there now.
    pub fn open(&self, name: &Name) -> Result<Arc<Served>> {
        if self.close_if_gone(name) {
            return Err(Refusal::no_filter(name));
        }
        if let Some(served) = self.opened(name) {
            return Ok(served);
        }
        let served = Arc::new(Served::open(name.clone(), &self.path_of(name))?);
        let earlier = self.open.rcu(|open| {
            let mut open = HashMap::clone(open);
            open.entry(name.clone()).or_insert_with(|| served.clone());
            open
        });
        Ok(earlier.get(name).cloned().unwrap_or(served))
    }

    /// The room for a file of this name, in place of any that is there.
    pub fn room_for(&self, name: &Name) -> Result<Room> {
        let mut others = self.list()?;
        if others.remove(name).is_none() && others.len() >= self.limits.filters {
            let message = format!(
                "the limit of {} filters (--max-filters) is reached; delete one",
                self.limits.filters
            );
            return Err(Refusal::new(Code::TooLarge, message));
        }
        Ok(Room::new(self.limits, others.values().sum()))
    }

    /// The room for a filter that now has `bytes`.
    pub fn room_to_grow(&self, bytes: u64) -> Room {
        Room::new(self.limits, self.total.load(Relaxed).saturating_sub(bytes))
    }

    pub fn note_growth(&self, bytes: u64) {
        self.total.fetch_add(bytes, Relaxed);
    }

    fn placing(&self) -> MutexGuard<'_, ()> {
        self.placing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Saves the filter from `make` unless the name is taken, and says whether it did.
    pub fn create(&self, name: &Name, make: impl FnOnce(Room) -> Result<Filter>) -> Result<bool> {
        let path = self.path_of(name);
        let Some(_placing) = (!path.exists()).then(|| self.placing()).filter(|_| !path.exists())
        else {
            return Ok(false);
        };
        match make(self.room_for(name)?)?.save_new(path) {
            Err(maybeset::Error::Exists { .. }) => return Ok(false),
            saved => saved?,
        }
        log::info("created", json!({"filter": **name}));
        self.list().map(|_| true)
    }

    /// A file for a snapshot on its way in or out. It has no name, so a kill leaves no litter.
    pub fn spool(&self) -> Result<File> {
        match tempfile::tempfile_in(&self.path) {
            Err(error) if error.kind() != ErrorKind::StorageFull => tempfile::tempfile(),
            spool => spool,
        }
        .map_err(Refusal::io("make a temporary file"))
    }

    /// Checks the whole snapshot in `spool`, puts it in place in one step, and says whether the name
    /// is new. Without `replace`, it must be.
    pub fn install(&self, name: &Name, spool: &File, replace: bool) -> Result<bool> {
        let snapshot = verified(spool)?;
        let turn = self.opened(name).map(|served| served.blocking_turn());
        let _placing = self.placing();
        self.room_for(name)?.check(snapshot.info()?.bytes)?;
        let path = self.path_of(name);
        let new = !path.exists();
        if replace { snapshot.save(path) } else { snapshot.save_new(path) }?;
        turn.as_ref().map(Turn::restart).transpose()?;
        log::info(if new { "created" } else { "replaced" }, json!({"filter": **name}));
        self.list().map(|_| new)
    }

    pub fn delete(&self, name: &Name) -> Result<()> {
        let _turn = self.opened(name).map(|served| served.blocking_turn());
        match fs::remove_file(self.path_of(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Refusal::no_filter(name)),
            removed => removed
                .and_then(|()| File::open(&self.path)?.sync_all())
                .map_err(Refusal::io("delete the filter")),
        }?;
        log::info("deleted", json!({"filter": **name}));
        self.list().map(drop)
    }

    /// The filters that the server has changed since it flushed them.
    pub fn unflushed(&self) -> Vec<Arc<Served>> {
        self.open.load().values().filter(|served| served.is_unflushed()).cloned().collect()
    }
}

/// Opens a snapshot of which every byte has a checksum that holds.
fn verified(spool: &File) -> Result<FilterFile> {
    let refuse = |mut error| {
        path_in(&mut error).into_iter().for_each(|path| *path = "the snapshot".into());
        match Refusal::from(error) {
            refusal if refusal.code == Code::Damaged => {
                refusal.with_status(StatusCode::BAD_REQUEST)
            }
            refusal => refusal,
        }
    };
    let path = format!("/dev/fd/{}", spool.as_raw_fd());
    let snapshot = FilterFile::open_read_only(path).map_err(refuse)?;
    if snapshot.verify(|_| {}).map_err(refuse)?.dirty_chunks > 0 {
        return Err(Refusal::invalid(
            "the snapshot has changes without checksums, as it was read from a file in use; send it \
             with `maybeset copy`",
        ));
    }
    Ok(snapshot)
}
