//! Bodies in and out, within limits of size, time and memory.

use std::convert::Infallible;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Frame;
use maybeset::Code;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout, timeout_at};

use super::media::Charset;
use super::response::HttpError;
use crate::config::Limits;
use crate::model::{Budget, Error, Result, Share};

/// The time that a client has to send a batch, or to move each next piece of a snapshot or
/// an answer.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Bodies up to this size take milliseconds to answer. The limit on connections bounds their memory.
pub const SMALL: usize = 256 << 10;

/// Larger ones share the memory that this many of the largest would take, and wait for room in it.
const LARGEST_AT_ONCE: u64 = 8;

/// What a key takes while it is parsed and answered. It can be sent in two bytes.
const BYTES_A_KEY: u64 = 64;

const PIECE: usize = 256 << 10;

/// Snapshots on their way in share the disk space that this many of the largest filters would take,
/// and so do those on their way out.
const LARGEST_SNAPSHOTS_AT_ONCE: u64 = 4;

/// Each snapshot takes a thread too, so it counts as at least this part of the largest.
const SMALLEST_SNAPSHOT: u64 = 16;

/// A body that keeps as much of `memory` as its own size needs, until the client has been sent it.
pub fn from_bytes(answer: Vec<u8>, mut memory: Share) -> Body {
    struct Held {
        answer: Vec<u8>,
        _memory: Share,
    }
    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            &self.answer
        }
    }
    if memory.is_empty() {
        return answer.into();
    }
    memory.shrink(answer.capacity() as u64);
    Bytes::from_owner(Held { answer, _memory: memory }).into()
}

/// The disk space for the temporary files of the snapshots that go one way.
#[derive(Clone)]
pub struct SnapshotSpace {
    budget: Budget,
    least: u64,
}

impl SnapshotSpace {
    pub fn new(limits: Limits) -> Self {
        let largest = limits.filter_bytes.max(Limits::default().filter_bytes);
        let budget = Budget::new(largest.saturating_mul(LARGEST_SNAPSHOTS_AT_ONCE));
        Self { budget, least: largest / SMALLEST_SNAPSHOT }
    }

    /// Waits until `share` covers a file of this length.
    pub async fn grow(&self, mut share: Share, len: u64) -> Share {
        self.budget.grow(&mut share, len.max(self.least)).await;
        share
    }
}

/// Reads whole bodies into memory.
pub struct BodyReader {
    limits: Limits,
    memory: Budget,
}

/// The memory for a body of this length, with as many keys as it could hold.
fn memory_for(limits: &Limits, len: u64) -> u64 {
    let keys = (len / 2).min(limits.batch_keys as u64);
    len.saturating_add(keys.saturating_mul(BYTES_A_KEY))
}

impl BodyReader {
    pub fn new(limits: Limits) -> Self {
        let all = memory_for(&limits, limits.body_bytes).saturating_mul(LARGEST_AT_ONCE);
        Self { limits, memory: Budget::new(all) }
    }

    /// Takes memory for the bytes as they arrive, and for their keys only once all have.
    pub async fn read(
        &self,
        mut body: Body,
        charset: Charset,
    ) -> Result<(Bytes, Share), HttpError> {
        let declared = body.size_hint().exact();
        self.check(declared.unwrap_or(0))?;
        let (mut bytes, mut memory) = (Vec::new(), Share::default());
        let mut deadline = Instant::now() + TIMEOUT;
        let bytes: Bytes = loop {
            let Some(piece) = next(&mut body, deadline).await? else { break bytes.into() };
            let len = (bytes.len() + piece.len()) as u64;
            self.check(len)?;
            if bytes.is_empty() && declared == Some(len) {
                break piece;
            }
            if len > bytes.capacity() as u64 {
                let capacity = (2 * len).min(declared.unwrap_or(self.limits.body_bytes)).max(len);
                if capacity > SMALL as u64 {
                    let waiting_since = Instant::now();
                    self.memory.grow(&mut memory, capacity).await;
                    deadline += waiting_since.elapsed();
                }
                bytes.reserve_exact(capacity as usize - bytes.len());
            }
            bytes.extend_from_slice(&piece);
        };
        if bytes.len() > SMALL {
            let len = bytes.len() as u64;
            self.memory
                .grow(&mut memory, memory_for(&self.limits, len) + charset.memory(len))
                .await;
        }
        Ok((bytes, memory))
    }

    fn check(&self, len: u64) -> Result<()> {
        if len <= self.limits.body_bytes {
            return Ok(());
        }
        let message = format!(
            "the body is over the limit of {} bytes (--max-body); send smaller batches",
            self.limits.body_bytes
        );
        Err(Error::new(Code::TooLarge, message))
    }
}

async fn next(body: &mut Body, deadline: Instant) -> Result<Option<Bytes>, HttpError> {
    let Ok(frame) = timeout_at(deadline, body.frame()).await else {
        let error = Error::invalid(format!("the body did not come within {TIMEOUT:?}"));
        return Err(HttpError { status: StatusCode::REQUEST_TIMEOUT, error });
    };
    let frame = frame.transpose().map_err(unreadable)?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

fn unreadable(why: impl std::fmt::Display) -> HttpError {
    Error::invalid(format!("cannot read the body: {why}")).into()
}

/// Waits on a blocking thread for a task, and gives `None` if the server stops first. Polling a
/// timer on the thread itself would then panic.
fn wait<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> Option<T> {
    Handle::current().block_on(tokio::spawn(task)).ok()
}

/// The pieces of a snapshot, for a thread that may block. `share` grows to cover each as it comes.
pub fn pieces(
    body: Body,
    space: &SnapshotSpace,
    share: &mut Share,
) -> impl Iterator<Item = Result<Bytes, HttpError>> {
    let (mut rest, mut len) = (Some(body), 0);
    std::iter::from_fn(move || {
        let (mut body, space, held) = (rest.take()?, space.clone(), std::mem::take(share));
        let read = wait(async move {
            let piece = next(&mut body, Instant::now() + TIMEOUT).await.transpose();
            let len = len + piece.iter().flatten().map(|piece| piece.len() as u64).sum::<u64>();
            (piece, body, len, space.grow(held, len).await)
        });
        let Some((piece, body, so_far, held)) = read else {
            return Some(Err(unreadable("the server stopped")));
        };
        (rest, len, *share) = (Some(body), so_far, held);
        piece
    })
}

/// A body of what `write` writes, on a thread that may block. It keeps `space` until that is sent or the
/// client stalls. `write` is dropped there too, as closing a large temporary file takes time.
pub fn from_writer(
    space: Share,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
) -> Body {
    let (sender, pieces) = mpsc::channel(2);
    spawn_blocking(move || {
        let (mut out, _space) = (BufWriter::with_capacity(PIECE, PieceSender(Some(sender))), space);
        // After a failure the body ends short of its Content-Length, or inside its compressed frame.
        let _ = write(&mut out).and_then(|()| out.flush());
    });
    Body::new(Pieces(pieces))
}

/// It is `None` once a piece could not be sent.
struct PieceSender(Option<mpsc::Sender<Bytes>>);

impl Write for PieceSender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = Bytes::copy_from_slice(&bytes[..bytes.len().min(PIECE)]);
        let (sender, len) = (self.0.take().ok_or(ErrorKind::BrokenPipe)?, piece.len());
        let sent = wait(async move { (timeout(TIMEOUT, sender.send(piece)).await, sender) });
        let Some((Ok(Ok(())), sender)) = sent else { return Err(ErrorKind::BrokenPipe.into()) };
        self.0 = Some(sender);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The `Channel` of http-body-util drops a last piece that arrives in the middle of a poll.
struct Pieces(mpsc::Receiver<Bytes>);

impl HttpBody for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.poll_recv(context).map(|piece| piece.map(Frame::data).map(Ok))
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::Waker;

    use super::*;

    /// How many bodies of 2 MB are let in before one must wait, if `keep` is kept of each.
    fn admitted<T>(keep: impl Fn((Bytes, Share)) -> T) -> usize {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let _entered = runtime.enter();
        let (reader, body) =
            (BodyReader::new(Limits::default()), Bytes::from("a\n".repeat(1_000_000)));
        let mut context = Context::from_waker(Waker::noop());
        let read =
            |_| match pin!(reader.read(body.clone().into(), Charset::Native)).poll(&mut context) {
                Poll::Ready(received) => Some(keep(received.unwrap())),
                Poll::Pending => None,
            };
        (0..1000).map_while(read).collect::<Vec<T>>().len()
    }

    #[test]
    fn the_last_piece_of_a_file_is_sent_whenever_it_arrives() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let (_entered, mut context) = (runtime.enter(), Context::from_waker(Waker::noop()));
        for _ in 0..1000 {
            let mut whole =
                pin!(from_writer(Share::default(), |out| out.write_all(b"piece")).collect());
            let sent = loop {
                if let Poll::Ready(sent) = whole.as_mut().poll(&mut context) {
                    break sent.unwrap().to_bytes();
                }
            };
            assert_eq!(sent, "piece");
        }
    }

    #[test]
    fn short_keys_and_unsent_answers_count_towards_the_memory() {
        assert_eq!(admitted(|received| received), 13);
        let unsent = admitted(|(_, memory)| from_bytes(vec![0; 6_000_000], memory));
        assert!((100..140).contains(&unsent), "{unsent}");
        assert_eq!(admitted(drop), 1000);
    }
}
