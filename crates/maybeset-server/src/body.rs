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

use crate::Limits;
use crate::refusal::{Code, Refusal, Result};
use crate::service::blocking;

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";
pub const BINARY: &str = "application/octet-stream";

/// The time that a client has to send a batch, or to move each next piece of a snapshot or
/// an answer.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Bodies up to this size take milliseconds to answer, and are bounded by the number of connections.
pub const SMALL: usize = 256 << 10;

/// Larger ones wait until they fit in the memory of this many of the largest.
const LARGEST_AT_ONCE: u64 = 8;

/// What a key takes while it is parsed and answered. It can be sent in two bytes.
const BYTES_A_KEY: u64 = 64;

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
    limits: Limits,
    /// One permit for each `SMALL` bytes.
    memory: Arc<Semaphore>,
}

pub struct Received {
    pub bytes: Bytes,
    pub share: Share,
}

/// A request's part of the memory.
#[derive(Default)]
pub struct Share(Option<OwnedSemaphorePermit>);

impl Share {
    /// A body that keeps as much of the share as it takes, until the client has been sent it.
    pub fn into_body(self, answer: Vec<u8>) -> Body {
        struct Held {
            answer: Vec<u8>,
            _kept: OwnedSemaphorePermit,
        }
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.answer
            }
        }
        let Some(mut share) = self.0 else { return answer.into() };
        let _kept = share.split(answer.capacity().div_ceil(SMALL)).unwrap_or(share);
        Bytes::from_owner(Held { answer, _kept }).into()
    }
}

/// The permits for a body of this length, with as many keys as it could hold.
fn permits(limits: &Limits, len: u64) -> u32 {
    let keys = (len / 2).min(limits.batch_keys as u64);
    let bytes = len.saturating_add(keys.saturating_mul(BYTES_A_KEY));
    bytes.div_ceil(SMALL as u64).try_into().unwrap_or(u32::MAX)
}

impl Reader {
    pub fn new(limits: Limits) -> Self {
        let all = u64::from(permits(&limits, limits.body_bytes)) * LARGEST_AT_ONCE;
        Self { limits, memory: Arc::new(Semaphore::new(all as usize)) }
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
                let wanted = permits(&self.limits, declared.unwrap_or(self.limits.body_bytes));
                share = self.memory.clone().acquire_many_owned(wanted).await.ok();
                deadline = Instant::now() + PATIENCE;
            }
            if bytes.is_empty() && declared == Some(len) {
                return Ok(Received { bytes: piece, share: Share(share) });
            }
            bytes.reserve(declared.unwrap_or(len) as usize - bytes.len());
            bytes.extend_from_slice(&piece);
        }
        Ok(Received { bytes: bytes.into(), share: Share(share) })
    }

    fn check(&self, len: u64) -> Result<()> {
        if len <= self.limits.body_bytes {
            return Ok(());
        }
        let message = format!(
            "the body is over the limit of {} bytes (--max-body); send smaller batches",
            self.limits.body_bytes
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

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::Waker;

    use super::*;

    /// How many bodies of 2 MB are let in before one must wait, if `keep` is kept of each.
    fn admitted<T>(keep: impl Fn(Received) -> T) -> usize {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let _entered = runtime.enter();
        let (reader, body) = (Reader::new(Limits::default()), Bytes::from("a\n".repeat(1_000_000)));
        let mut context = Context::from_waker(Waker::noop());
        let read = |_| match pin!(reader.read(body.clone().into())).poll(&mut context) {
            Poll::Ready(received) => Some(keep(received.unwrap())),
            Poll::Pending => None,
        };
        (0..1000).map_while(read).collect::<Vec<T>>().len()
    }

    #[test]
    fn short_keys_and_unsent_answers_count_towards_the_memory() {
        assert_eq!(admitted(|received| received), 11);
        let unsent = admitted(|received| received.share.into_body(vec![0; 6_000_000]));
        assert!((100..130).contains(&unsent), "{unsent}");
        assert_eq!(admitted(drop), 1000);
    }
}
