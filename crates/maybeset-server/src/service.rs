//! What every request shares.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::access::Access;
use crate::edge::{Edge, Synced};
use crate::folder::Folder;
use crate::metrics::Requests;
use crate::name::Name;
use crate::refusal::{Code, Refusal, Result};
use crate::served::Served;
use crate::{Config, Limits, body};

/// Each snapshot on its way in or out takes a file of its own size, so only a few go each way at once.
const TRANSFERS: usize = 4;

pub struct Service {
    pub folder: Folder,
    pub access: Access,
    pub edge: Option<Edge>,
    pub limits: Limits,
    pub bodies: body::Reader,
    pub requests: Requests,
    pub uploads: Transfers,
    pub downloads: Transfers,
    pub flush_each_change: bool,
    pub log_requests: bool,
}

impl Service {
    pub fn new(config: &Config) -> Result<Self, String> {
        let access = Access::new(config)?;
        config.follow.iter().try_for_each(crate::edge::validate)?;
        let place = config.folder.display();
        std::fs::create_dir_all(&config.folder)
            .map_err(|error| format!("{place}: cannot use it as a folder: {error}"))?;
        let folder = Folder::new(config.folder.clone(), config.limits);
        let edge = folder
            .list()
            .and_then(|_| {
                config.follow.as_ref().map(|follow| Edge::new(follow, &folder)).transpose()
            })
            .map_err(|refusal| format!("{place}: {refusal}"))?;
        if edge.is_none() {
            crate::edge::disown(&folder);
        }
        Ok(Self {
            folder,
            access,
            edge,
            limits: config.limits,
            bodies: body::Reader::new(config.limits),
            requests: Requests::default(),
            uploads: Transfers::default(),
            downloads: Transfers::default(),
            flush_each_change: config.flush_every.is_zero(),
            log_requests: config.log_requests,
        })
    }

    /// The filters that the server has, or as an edge copy should have. It blocks.
    pub fn names(&self) -> Result<Vec<Name>> {
        match &self.edge {
            Some(edge) => Ok(edge.names()),
            None => Ok(self.folder.list()?.into_keys().collect()),
        }
    }

    /// A filter that may be believed, and on an edge copy its last sync, which the filter is never
    /// older than.
    pub async fn trusted(
        self: &Arc<Self>,
        name: &Name,
    ) -> Result<(Arc<Served>, Option<Arc<Synced>>)> {
        let synced = self.edge.as_ref().map(|edge| edge.fresh(name)).transpose()?;
        if let Some(served) = self.folder.opened(name) {
            return Ok((served, synced));
        }
        let (service, name) = (self.clone(), name.clone());
        Ok((blocking(move || service.folder.open(&name)).await?, synced))
    }
}

pub struct Transfers(Arc<Semaphore>);

impl Default for Transfers {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(TRANSFERS)))
    }
}

impl Transfers {
    pub async fn start(&self) -> OwnedSemaphorePermit {
        self.0.clone().acquire_owned().await.expect("it is never closed")
    }
}

/// Runs work that may wait for a disk or a lock, on a thread where that delays no other request.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Refusal::new(Code::Internal, error))?
}
