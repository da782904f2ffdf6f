//! The way in for every front. It decides which thread does a request's work, so that an async
//! worker never waits for a file or a lock.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use maybeset::{Code, Query};
use serde_json::{Value, json};

use super::catalog::Catalog;
use super::edge::{self, Edge, LastSync};
use super::epoch::{Epochs, Listing};
use super::error::{Error, Result};
use super::flushing;
use super::name::Name;
use super::open_filter::OpenFilter;
use super::reader::{Metadata, Reader};
use super::source::Source;
use super::tokens::{Access, Tokens};
use super::traffic::Traffic;
use super::writer::Writer;
use crate::config::{Config, Grade, Limits};

pub struct Service {
    pub catalog: Catalog,
    pub tokens: Tokens,
    pub edge: Option<Edge>,
    pub limits: Limits,
    epochs: Option<Epochs>,
    pub(super) flush_each_change: bool,
}

impl Service {
    pub fn new(config: &Config) -> Result<Self> {
        let tokens = Tokens::new(config)?;
        let catalog = Catalog::new(config)?;
        if config.follow.is_some() {
            catalog.folder_to(edge::BE_A_COPY)?;
        }
        let prepare = || {
            let epochs = catalog.folder.as_deref().map(Epochs::new).transpose()?;
            let edge = config.follow.as_ref().map(|follow| Edge::new(follow, &catalog));
            Ok((epochs, edge.transpose()?))
        };
        let (epochs, edge) = prepare().map_err(|error: Error| error.in_place(&config.folder))?;
        if let Some(folder) = catalog.folder.as_deref().filter(|_| edge.is_none()) {
            edge::remove_record(folder);
        }
        let flush_each_change = config.flush_every.is_zero();
        Ok(Self { catalog, tokens, edge, limits: config.limits, epochs, flush_each_change })
    }

    /// A front must call this before any request that changes a file. It never blocks.
    pub fn expect_origin(&self) -> Result<()> {
        let message = "this is a read-only edge copy; send changes to its origin";
        if self.edge.is_some() { Err(Error::new(Code::ReadOnly, message)) } else { Ok(()) }
    }

    /// The filters that the server has, or as an edge copy should have, and that a client may use.
    pub fn names(&self, access: &Access) -> Result<Vec<Name>> {
        let mut names = match &self.edge {
            Some(edge) => edge.names(),
            None => self.catalog.names()?,
        };
        names.retain(|name| access.covers(name));
        Ok(names)
    }

    /// The [`names`](Self::names), unless this is an edge copy that has yet to learn them.
    pub fn known_names(&self, access: &Access) -> Result<Vec<Name>> {
        self.edge.as_ref().map_or(Ok(()), Edge::expect_listed)?;
        self.names(access)
    }

    /// Whether a filter has the name, even if it is damaged.
    pub fn exists(&self, name: &Name) -> Result<bool> {
        match self.edge.as_ref().map(|edge| edge.recent_sync(name)).transpose() {
            Err(error) if error.code == Code::NotFound => Ok(false),
            synced => synced.and_then(|_| self.catalog.exists(name)),
        }
    }

    /// The [`names`](Self::names), with what an edge copy needs to tell a deletion from a loss.
    pub fn listing(&self, access: &Access) -> Result<Listing> {
        let names = self.known_names(access)?;
        match self.epochs.as_ref().zip(self.catalog.folder.as_deref()) {
            Some((epochs, folder)) => epochs.listing(folder, names),
            // A front cannot tell whether a filter that has left Valkey was deleted or lost.
            None => Ok(Listing {
                epoch: None,
                filters: names.into_iter().map(|name| (name, false)).collect(),
            }),
        }
    }

    /// Fails if this is an edge copy that cannot answer for all of its filters. It never blocks.
    pub fn expect_ready(&self) -> Result<()> {
        let Some(edge) = &self.edge else { return Ok(()) };
        edge.expect_listed()?;
        edge.names().iter().try_for_each(|name| match edge.recent_sync(name) {
            Err(error) if error.code == Code::Stale => Err(error),
            _ => Ok(()),
        })
    }

    /// Whether this is an edge copy that is too old to answer for the filter.
    pub fn is_stale(&self, name: &Name) -> bool {
        self.edge.as_ref().is_some_and(|edge| edge.recent_sync(name).is_err())
    }

    /// A filter that may be answered from, and on an edge copy its last sync.
    async fn find(
        self: &Arc<Self>,
        name: &Name,
    ) -> Result<(Arc<OpenFilter>, Option<Arc<LastSync>>)> {
        let sync = self.edge.as_ref().map(|edge| edge.recent_sync(name)).transpose()?;
        if let Some(filter) = self.catalog.already_open(name) {
            return Ok((filter, sync));
        }
        let (service, name) = (self.clone(), name.clone());
        Ok((blocking(move || service.catalog.open(&name)).await?, sync))
    }

    /// Runs lookups. Work that `is_quick` runs on this thread, unless the file must be looked at
    /// first. Such work must not block, and must take no more than milliseconds.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        name: &Name,
        is_quick: bool,
        work: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (filter, sync) = self.find(name).await?;
        if is_quick
            && let Some(source) =
                filter.file.as_ref().and_then(|file| file.try_snapshot()).map(Source::File)
            && let Some(state) = filter.cached_state(&source)?
        {
            return work(&Reader { filter: &filter, source, metadata: Metadata { state, sync } });
        }
        let turn = filter.reopen_queue.clone().lock_owned().await;
        blocking(move || {
            let reader = Reader::new(&filter, sync)?;
            drop(turn);
            work(&reader)
        })
        .await
    }

    /// Runs work that needs the file's lock, once the requests before it have finished theirs.
    pub async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        name: &Name,
        work: impl FnOnce(Writer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (filter, sync) = self.find(name).await?;
        let (service, writes) = (self.clone(), filter.writes.clone());
        writes.run(move || work(service.writer(filter, sync))).await
    }

    fn writer(&self, filter: Arc<OpenFilter>, sync: Option<Arc<LastSync>>) -> Writer<'_> {
        let (catalog, flush_each_change) = (&self.catalog, self.flush_each_change);
        Writer { guard: filter.blocking_lock(), catalog, sync, flush_each_change }
    }

    /// Does what [`write`](Self::write) does, on a thread that may block.
    pub fn write_here<T>(&self, name: &Name, work: impl FnOnce(&Writer) -> Result<T>) -> Result<T> {
        let sync = self.edge.as_ref().map(|edge| edge.recent_sync(name)).transpose()?;
        work(&self.writer(self.catalog.open(name)?, sync))
    }

    /// Does what [`read`](Self::read) does, on a thread that may block, and with the state as it is now.
    pub fn read_here<T>(&self, name: &Name, work: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        self.edge.as_ref().map(|edge| edge.recent_sync(name)).transpose()?;
        self.inspect(name, work)
    }

    /// Flushes every filter that has changed.
    pub fn flush(&self) -> Result<()> {
        match flushing::all(&self.catalog) {
            true => Ok(()),
            false => Err(Error::new(Code::Internal, "some filters could not be flushed")),
        }
    }

    /// About the size of the filters that are open. It never blocks.
    pub fn open_bytes(&self) -> u64 {
        self.catalog.open.all().iter().map(|filter| filter.state.load().info.bytes).sum()
    }

    /// The filters that are open now, with the most recently used first. It never blocks.
    pub fn open_names(&self) -> Vec<Name> {
        let mut filters = self.catalog.open.all();
        filters.sort_by_cached_key(|filter| Reverse(filter.last_used.load(Relaxed)));
        filters.iter().map(|filter| filter.name.clone()).collect()
    }

    /// Runs work that reports on a filter, which an edge copy does however old the filter is.
    pub fn inspect<T>(&self, name: &Name, work: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        let sync = self.edge.as_ref().map(|edge| edge.last_sync(name)).transpose()?;
        let filter = self.catalog.open(name)?;
        if filter.file.is_none() {
            filter.clone().blocking_lock().refresh(true)?;
        }
        work(&Reader::new(&filter, sync)?)
    }

    /// The fields of `maybeset info --json`, and those that the server adds for a client of this
    /// grade. With `scan`, the estimates come from reading every bit.
    pub fn describe(&self, name: &Name, grade: Grade, scan: bool) -> Result<(Value, Metadata)> {
        self.inspect(name, |Reader { filter, source, metadata }| {
            let state = &metadata.state;
            let estimate = if scan { source.estimate()? } else { state.estimate };
            let observed = state.breaker.observed();
            let mut fields = json!({"name": **name});
            for (field, value) in state.info.to_json(estimate) {
                fields[field] = value;
            }
            fields["version"] = metadata.version().into();
            fields["degraded"] = metadata.is_degraded().into();
            fields["age"] = metadata.age().into();
            fields["observed"] = json!({
                "absent": observed.absent,
                "false_positives": observed.false_positives,
                "rate": observed.rate,
            });
            let Traffic { checked, hits, added, duplicates, .. } = &filter.traffic;
            let [checked, hits, added, duplicates] =
                [checked, hits, added, duplicates].map(|keys| keys.load(Relaxed));
            fields["traffic"] =
                json!({"checked": checked, "hits": hits, "added": added, "duplicates": duplicates});
            let may_write = grade.includes(Grade::Add) && self.edge.is_none();
            fields["writable"] = (may_write && filter.is_writable).into();
            if let Some(edge) = &self.edge {
                fields["stale"] = self.is_stale(name).into();
                fields["missing_at_origin"] = edge.is_missing_at_origin(name).into();
            }
            Ok((fields, metadata.clone()))
        })
    }
}

/// Runs work that may wait for a disk or a lock, on a thread where that delays no other request.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::new(Code::Internal, error))?
}
