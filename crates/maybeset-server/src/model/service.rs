//! The way in for every front. It decides which thread does a request's work, so that an async
//! worker never waits for a file or a lock.

use std::sync::Arc;

use maybeset::{Code, Query};
use serde_json::{Value, json};

use super::edge::{self, Edge, LastSync};
use super::epoch::{Epochs, Listing};
use super::error::{Error, Result};
use super::folder::Folder;
use super::name::Name;
use super::open_filter::OpenFilter;
use super::tokens::{Access, Tokens};
use super::view::{Metadata, Reader, Writer};
use crate::config::{Config, Grade, Limits};

pub struct Service {
    pub folder: Folder,
    pub tokens: Tokens,
    pub edge: Option<Edge>,
    pub limits: Limits,
    epochs: Epochs,
    flush_each_change: bool,
}

impl Service {
    pub fn new(config: &Config) -> Result<Self> {
        let tokens = Tokens::new(config)?;
        let folder = Folder::new(config.folder.clone(), config.limits);
        let prepare = || {
            std::fs::create_dir_all(&folder.path).map_err(Error::io("use it as a folder"))?;
            let epochs = Epochs::new(&folder)?;
            let edge = config.follow.as_ref().map(|follow| Edge::new(follow, &folder));
            Ok((epochs, edge.transpose()?))
        };
        let (epochs, edge) = prepare().map_err(|error: Error| {
            Error::new(error.code, format!("{}: {}", folder.path.display(), error.message))
        })?;
        if edge.is_none() {
            edge::remove_record(&folder);
        }
        let flush_each_change = config.flush_every.is_zero();
        Ok(Self { folder, tokens, edge, limits: config.limits, epochs, flush_each_change })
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
            None => self.folder.list()?.into_keys().collect(),
        };
        names.retain(|name| access.covers(name));
        Ok(names)
    }

    /// The [`names`](Self::names), with what an edge copy needs to tell a deletion from a loss.
    pub fn listing(&self, access: &Access) -> Result<Listing> {
        self.edge.as_ref().map_or(Ok(()), Edge::expect_listed)?;
        self.epochs.listing(&self.folder, self.names(access)?)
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
        if let Some(filter) = self.folder.already_open(name) {
            return Ok((filter, sync));
        }
        let (service, name) = (self.clone(), name.clone());
        Ok((blocking(move || service.folder.open(&name)).await?, sync))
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
            && let Some(snapshot) = filter.file.try_snapshot()
            && let Some(state) = filter.cached_state(&snapshot)?
        {
            return work(&Reader { filter: &filter, snapshot, metadata: Metadata { state, sync } });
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
        let job = move || {
            let (guard, Self { folder, flush_each_change, .. }) =
                (filter.blocking_lock(), &*service);
            work(Writer { guard, folder, sync, flush_each_change: *flush_each_change })
        };
        writes.run(job).await
    }

    /// Runs work that reports on a filter, which an edge copy does however old the filter is.
    pub fn inspect<T>(&self, name: &Name, work: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        let sync = self.edge.as_ref().map(|edge| edge.last_sync(name)).transpose()?;
        work(&Reader::new(&self.folder.open(name)?, sync)?)
    }

    /// The fields of `maybeset info --json`, and those that the server adds for a client of this
    /// grade. With `scan`, the estimates come from reading every bit.
    pub fn describe(&self, name: &Name, grade: Grade, scan: bool) -> Result<(Value, Metadata)> {
        self.inspect(name, |Reader { filter, snapshot, metadata }| {
            let state = &metadata.state;
            let estimate = if scan { snapshot.estimate()? } else { state.estimate };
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
