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

use crate::service::{Service, blocking};
use crate::{Config, body, edge, flushing, log, routes};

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
        runtime.spawn(survey(service.clone()));
        if !flush_every.is_zero() {
            runtime.spawn(flushing::every(flush_every, service.clone()));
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
        if !flushing::all(&service.folder) {
            return Err(io::Error::other("some filters could not be flushed"));
        }
        log::info("stopped", json!({}));
        Ok(())
    }
}

async fn survey(service: Arc<Service>) {
    loop {
        sleep(SURVEY).await;
        let service = service.clone();
        let _ = blocking(move || service.folder.list()).await;
    }
}

async fn accept(listener: TcpListener, router: Router, told: watch::Receiver<()>) {
    let places = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let conversation = converse(stream, router.clone(), told.clone(), body::PATIENCE);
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

/// A client that takes nothing of its answer for as long as `patience` is cut off, or it would keep its
/// place and the answer's memory for ever.
async fn converse(
    mut stream: TcpStream,
    router: Router,
    mut told: watch::Receiver<()>,
    patience: Duration,
) {
    let _ = stream.set_nodelay(true);
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(patience));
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

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_client_that_never_reads_its_answer_is_cut_off() {
        Runtime::new().unwrap().block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            client.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
            let (stream, _) = listener.accept().await.unwrap();
            let router = Router::new().fallback(async || vec![0u8; 64 << 20]);
            let (_stopping, told) = watch::channel(());
            let conversation = converse(stream, router, told, Duration::from_millis(100));
            assert!(timeout(IDLE / 2, conversation).await.is_ok());
        });
    }
}
