//! Listening, the work that goes on between requests, and stopping.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{self, Runtime};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::service::Service;
use crate::{Config, edge, log, routes};

/// Further connections wait to be accepted.
const CONNECTIONS: usize = 2048;

/// A connection that takes this long to send its next request's head is closed.
const IDLE: Duration = Duration::from_secs(75);

/// How long the requests in hand may take, once the server is told to stop.
const GRACE: Duration = Duration::from_secs(10);

/// How long a client may go on sending a body that was refused.
const LINGER: Duration = Duration::from_secs(5);

/// How often the folder is listed, to close deleted files and to learn the others' sizes.
const SURVEY: Duration = Duration::from_secs(1);

/// A server that is bound to its address.
pub struct Server {
    runtime: Runtime,
    listener: TcpListener,
    address: SocketAddr,
    service: Arc<Service>,
    flush_every: Duration,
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

impl Server {
    /// Checks the settings and starts to listen. It also raises the process's limit on open files
    /// as far as it may, since each connection and each filter takes one.
    pub fn bind(config: Config) -> io::Result<Self> {
        let service =
            Service::new(&config).map_err(|why| io::Error::new(ErrorKind::InvalidInput, why))?;
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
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
            flush_every: config.flush_every,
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

    /// Serves until it is stopped, and fails if a filter cannot then be flushed.
    pub fn run(self) -> io::Result<()> {
        let Self { runtime, listener, address, service, flush_every, stopper } = self;
        let folder = service.folder.path.to_string_lossy();
        log::info("listening", json!({"url": format!("http://{address}"), "folder": folder}));
        let _following = edge::follow(&service)?;
        runtime.spawn(repeat(service.clone(), SURVEY, |service| _ = service.folder.list()));
        if !flush_every.is_zero() {
            runtime
                .spawn(repeat(service.clone(), flush_every, |service| _ = service.folder.flush()));
        }
        // Each connection holds a receiver until its last request is answered.
        let (stopping, told) = watch::channel(());
        let accepting = runtime.spawn(accept(listener, routes::router(&service), told));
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
        if !service.folder.flush() {
            return Err(io::Error::other("some filters could not be flushed"));
        }
        log::info("stopped", json!({}));
        Ok(())
    }
}

async fn repeat(service: Arc<Service>, pause: Duration, work: fn(&Service)) {
    loop {
        sleep(pause).await;
        let service = service.clone();
        let _ = tokio::task::spawn_blocking(move || work(&service)).await;
    }
}

async fn accept(listener: TcpListener, router: Router, told: watch::Receiver<()>) {
    let places = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let conversation = converse(stream, router.clone(), told.clone());
                tokio::spawn(async move {
                    conversation.await;
                    drop(place);
                });
            }
            Err(error) => {
                log::error("accept_failed", json!({"error": error.to_string()}));
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(mut stream: TcpStream, router: Router, mut told: watch::Receiver<()>) {
    let _ = stream.set_nodelay(true);
    let ended = {
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE)
                .serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router))
        );
        let (mut stop, mut stopping) = (pin!(told.changed()), false);
        poll_fn(|context| {
            if !stopping && stop.as_mut().poll(context).is_ready() {
                stopping = true;
                connection.as_mut().graceful_shutdown();
            }
            connection.as_mut().poll(context)
        })
        .await
    };
    drop(told);
    if ended.is_ok() {
        let _ = timeout(LINGER, drain(&stream)).await;
    }
}

/// Closing a socket with unread bytes resets it, and a client that is still sending a refused body
/// would see that in place of the refusal.
async fn drain(stream: &TcpStream) -> io::Result<()> {
    let mut unwanted = vec![0; 64 << 10];
    loop {
        stream.readable().await?;
        match stream.try_read(&mut unwanted) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            _ => tokio::task::yield_now().await,
        }
    }
}
