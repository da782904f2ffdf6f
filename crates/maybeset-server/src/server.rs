//! Listening, the work that goes on between requests, and stopping.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use serde_json::json;
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};
use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::config::Config;
use crate::model::{Service, flushing};
use crate::{http, log, sys};

/// How long the requests in hand may take, once the server is told to stop.
const GRACE: Duration = Duration::from_secs(10);

/// How often the server looks for open filters whose files have been deleted.
const CLOSE_DELETED_EVERY: Duration = Duration::from_secs(1);

/// A server that is bound to its address.
pub struct Server {
    runtime: Runtime,
    listener: TcpListener,
    address: SocketAddr,
    service: Arc<Service>,
    config: Config,
    stopper: Stopper,
}

/// Stops a [`Server`] from another thread.
#[derive(Clone, Debug)]
pub struct Stopper(Arc<Notify>);

impl Stopper {
    /// Has the server finish the requests in hand, flush, and return from [`Server::run`].
    pub fn stop(&self) {
        self.0.notify_one();
    }
}

/// Has a [`Server`] read its [file of tokens](Config::tokens_file) again, from another thread.
#[derive(Clone)]
pub struct Reloader(Weak<Service>);

impl Reloader {
    /// Puts the file's tokens in force, and logs the outcome. After a failure the earlier ones stay.
    pub fn reload(&self) {
        if let Some(service) = self.0.upgrade() {
            service.tokens.reload();
        }
    }
}

impl Server {
    /// Checks the settings and starts to listen. It also raises the process's limit on open files
    /// as far as it may, since each connection and each filter takes one.
    pub fn bind(config: Config) -> io::Result<Self> {
        let start = || {
            http::check_exposure(&config)?;
            if let Some(follow) = &config.follow {
                http::follower::check_settings(follow)?;
            }
            Service::new(&config)
        };
        let service =
            start().map_err(|error| io::Error::new(ErrorKind::InvalidInput, error.message))?;
        sys::raise_open_file_limit();
        let mut builder = runtime::Builder::new_multi_thread();
        if let Some(threads) = config.threads {
            builder.worker_threads(threads.get());
        }
        let runtime = builder.enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(config.listen)).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {}: {error}", config.listen))
        })?;
        Ok(Self {
            address: listener.local_addr()?,
            runtime,
            listener,
            service: Arc::new(service),
            config,
            stopper: Stopper(Arc::default()),
        })
    }

    /// The address, with the port that the system chose if it was given as 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A way to end [`run`](Self::run).
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// A way to change its tokens while it runs.
    pub fn reloader(&self) -> Reloader {
        Reloader(Arc::downgrade(&self.service))
    }

    /// Serves until it is stopped, and fails if a filter cannot then be flushed.
    pub fn run(self) -> io::Result<()> {
        let Self { runtime, listener, address, service, config, stopper } = self;
        let folder = service.folder.path.to_string_lossy();
        log::info("listening", json!({"url": format!("http://{address}"), "folder": folder}));
        let _following = http::follower::start(service.clone())?;
        runtime.spawn(close_deleted_filters(service.clone()));
        if !config.flush_every.is_zero() {
            runtime.spawn(flushing::every(config.flush_every, service.clone()));
        }
        let (stopping, shutdown) = watch::channel(());
        let router = http::router(service.clone(), &config);
        let needs_peers = !service.tokens.are_required();
        let accepting = runtime.spawn(http::accept(listener, router, needs_peers, shutdown));
        runtime.block_on(async {
            stopper.0.notified().await;
            accepting.abort();
            let _ = accepting.await;
            log::info("stopping", json!({}));
            stopping.send_replace(());
            if timeout(GRACE, stopping.closed()).await.is_err() {
                log::warn("requests_abandoned", json!({"after_seconds": GRACE.as_secs()}));
            }
        });
        runtime.shutdown_timeout(GRACE);
        if !flushing::all(&service.folder) {
            return Err(io::Error::other("some filters could not be flushed"));
        }
        log::info("stopped", json!({}));
        Ok(())
    }
}

async fn close_deleted_filters(service: Arc<Service>) {
    loop {
        sleep(CLOSE_DELETED_EVERY).await;
        let service = service.clone();
        let _ = spawn_blocking(move || service.folder.close_deleted()).await;
    }
}
