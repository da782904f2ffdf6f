//! Bodies in and out, within limits of size, time and memory.

use std::fs::File;
use std::io::{self, Read, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, HeaderValue};
use axum::response::Response;
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, timeout, timeout_at};

use crate::refusal::{Code, Refusal, Result};
use crate::service::blocking;

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";
pub const BINARY: &str = "application/octet-stream";

/// The time that a client has to send a batch, or to move each next piece of a snapshot.
const PATIENCE: Duration = Duration::from_secs(60);

/// Bodies up to this size take milliseconds to answer, and are bounded by the number of connections.
pub const SMALL: usize = 256 << 10;

/// Larger ones wait until they fit in the memory of this many of the largest.
const LARGEST_AT_ONCE: u64 = 8;

const PIECE: u64 = 256 << 10;

pub fn response(content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn json(value: &Value) -> Response {
    response(JSON, format!("{value}\n"))
}

/// Reads whole bodies into memory.
pub struct Reader {
    limit: u64,
    /// One permit for each `SMALL` bytes.
    memory: Arc<Semaphore>,
}

/// A body, and its share of the memory.
pub struct Received {
    pub bytes: Bytes,
    _share: Option<OwnedSemaphorePermit>,
}

fn permits(bytes: u64) -> u32 {
    bytes.div_ceil(SMALL as u64).try_into().unwrap_or(u32::MAX)
}

impl Reader {
    pub fn new(limit: u64) -> Self {
        let all = u64::from(permits(limit)) * LARGEST_AT_ONCE;
        Self { limit, memory: Arc::new(Semaphore::new(all as usize)) }
    }

    pub async fn read(&self, mut body: Body) -> Result<Received> {
        let declared = body.size_hint().exact();
        self.check(declared.unwrap_or(0))?;
        let (mut bytes, mut share) = (Vec::new(), None);
        let mut deadline = Instant::now() + PATIENCE;
        while let Some(piece) = timeout_at(deadline, next(&mut body)).await.map_err(too_slow)?? {
            let len = (bytes.len() + piece.len()) as u64;
            self.check(len)?;
            if share.is_none() && declared.unwrap_or(len) > SMALL as u64 {
                let wanted = permits(declared.unwrap_or(self.limit));
                share = self.memory.clone().acquire_many_owned(wanted).await.ok();
                deadline = Instant::now() + PATIENCE;
            }
            if bytes.is_empty() && declared == Some(len) {
                return Ok(Received { bytes: piece, _share: share });
            }
            bytes.reserve(declared.unwrap_or(len) as usize - bytes.len());
            bytes.extend_from_slice(&piece);
        }
        Ok(Received { bytes: bytes.into(), _share: share })
    }

    fn check(&self, len: u64) -> Result<()> {
        if len <= self.limit {
            return Ok(());
        }
        let message = format!(
            "the body is over the limit of {} bytes (--max-body); send smaller batches",
            self.limit
        );
        Err(Refusal::new(Code::TooLarge, message))
    }
}

async fn next(body: &mut Body) -> Result<Option<Bytes>> {
    let frame = body.frame().await.transpose();
    let frame =
        frame.map_err(|error| Refusal::invalid(format!("cannot read the body: {error}")))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

fn too_slow<E>(_: E) -> Refusal {
    Refusal::invalid(format!("the body did not come within {PATIENCE:?}"))
        .with_status(StatusCode::REQUEST_TIMEOUT)
}

/// Copies a body to `file`. `check` is told each length that it is about to reach.
pub async fn spool(
    mut body: Body,
    mut file: File,
    check: impl Fn(u64) -> Result<()>,
) -> Result<File> {
    check(body.size_hint().lower())?;
    let mut len = 0;
    while let Some(piece) = timeout(PATIENCE, next(&mut body)).await.map_err(too_slow)?? {
        len += piece.len() as u64;
        check(len)?;
        file = blocking(move || {
            file.write_all(&piece).map(|()| file).map_err(Refusal::io("store the upload"))
        })
        .await?;
    }
    Ok(file)
}

/// A body of the next `len` bytes of `file`. It keeps `share` until they are sent or the client stalls.
pub fn stream(file: File, len: u64, share: OwnedSemaphorePermit) -> Body {
    let (sender, pieces) = mpsc::channel(2);
    tokio::spawn(async move {
        let (file, _share) = (Arc::new(file), share);
        for start in (0..len).step_by(PIECE as usize) {
            let file = file.clone();
            let piece = blocking(move || {
                let mut piece = vec![0; PIECE.min(len - start) as usize];
                Ok((&*file).read_exact(&mut piece).map(|()| Bytes::from(piece)))
            });
            let Ok(piece) = piece.await else { return };
            if sender.send_timeout(piece, PATIENCE).await.is_err() {
                return;
            }
        }
    });
    Body::new(Pieces { pieces, len })
}

struct Pieces {
    pieces: mpsc::Receiver<io::Result<Bytes>>,
    len: u64,
}

impl http_body::Body for Pieces {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.pieces.poll_recv(context).map(|piece| piece.map(|piece| piece.map(Frame::data)))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.len)
    }
}
