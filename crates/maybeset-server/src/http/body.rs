//! Bodies in and out, within limits of size, time and memory.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::{BodyExt, Channel};
use maybeset::Code;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout, timeout_at};

use super::response::HttpError;
use crate::config::Limits;
use crate::model::{Error, Result};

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

/// Reads whole bodies into memory.
pub struct BodyReader {
    limits: Limits,
    /// One permit for each `SMALL` bytes.
    memory: Arc<Semaphore>,
}

/// The memory that is set aside for a request with a large body.
#[derive(Default)]
pub struct MemoryPermit(Option<OwnedSemaphorePermit>);

impl MemoryPermit {
    /// A body that keeps enough of the permit for its own size, until the client has been sent it.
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
        let Some(mut permit) = self.0 else { return answer.into() };
        let _kept = permit.split(answer.capacity().div_ceil(SMALL)).unwrap_or(permit);
        Bytes::from_owner(Held { answer, _kept }).into()
    }
}

/// The permits for a body of this length, with as many keys as it could hold.
fn permits(limits: &Limits, len: u64) -> u32 {
    let keys = (len / 2).min(limits.batch_keys as u64);
    let bytes = len.saturating_add(keys.saturating_mul(BYTES_A_KEY));
    bytes.div_ceil(SMALL as u64).try_into().unwrap_or(u32::MAX)
}

impl BodyReader {
    pub fn new(limits: Limits) -> Self {
        let all = u64::from(permits(&limits, limits.body_bytes)) * LARGEST_AT_ONCE;
        Self { limits, memory: Arc::new(Semaphore::new(all as usize)) }
    }

    pub async fn read(&self, mut body: Body) -> Result<(Bytes, MemoryPermit), HttpError> {
        let declared = body.size_hint().exact();
        self.check(declared.unwrap_or(0))?;
        let (mut bytes, mut permit) = (Vec::new(), None);
        let mut deadline = Instant::now() + TIMEOUT;
        while let Some(piece) = next(&mut body, deadline).await? {
            let len = (bytes.len() + piece.len()) as u64;
            self.check(len)?;
            if permit.is_none() && declared.unwrap_or(len) > SMALL as u64 {
                let wanted = permits(&self.limits, declared.unwrap_or(self.limits.body_bytes));
                permit = self.memory.clone().acquire_many_owned(wanted).await.ok();
                deadline = Instant::now() + TIMEOUT;
            }
            if bytes.is_empty() && declared == Some(len) {
                return Ok((piece, MemoryPermit(permit)));
            }
            bytes.reserve(declared.unwrap_or(len) as usize - bytes.len());
            bytes.extend_from_slice(&piece);
        }
        Ok((bytes.into(), MemoryPermit(permit)))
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

/// The pieces of a body, for a thread that may block.
pub fn pieces(body: Body) -> impl Iterator<Item = Result<Bytes, HttpError>> {
    let mut rest = Some(body);
    std::iter::from_fn(move || {
        let mut body = rest.take()?;
        let read = wait(async move { (next(&mut body, Instant::now() + TIMEOUT).await, body) });
        let Some((piece, body)) = read else { return Some(Err(unreadable("the server stopped"))) };
        rest = Some(body);
        piece.transpose()
    })
}

/// A body of the rest of `file`. It keeps `permit` until that is sent or the client stalls. One
/// blocking thread reads the file and closes it, which takes time for a large temporary one.
pub fn from_file(mut file: File, permit: impl Send + 'static) -> Body {
    let (mut sender, body) = Channel::<Bytes>::new(2);
    spawn_blocking(move || {
        let (mut piece, _permit) = (vec![0; PIECE], permit);
        // After a failure the body ends short of its Content-Length, which cuts the connection.
        while let Ok(len @ 1..) = file.read(&mut piece) {
            let piece = Bytes::copy_from_slice(&piece[..len]);
            let sent =
                wait(async move { (timeout(TIMEOUT, sender.send_data(piece)).await, sender) });
            let Some((Ok(Ok(())), returned)) = sent else { return };
            sender = returned;
        }
    });
    Body::new(body)
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Poll, Waker};

    use super::*;

    /// How many bodies of 2 MB are let in before one must wait, if `keep` is kept of each.
    fn admitted<T>(keep: impl Fn((Bytes, MemoryPermit)) -> T) -> usize {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let _entered = runtime.enter();
        let (reader, body) =
            (BodyReader::new(Limits::default()), Bytes::from("a\n".repeat(1_000_000)));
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
        let unsent = admitted(|(_, memory)| memory.into_body(vec![0; 6_000_000]));
        assert!((100..130).contains(&unsent), "{unsent}");
        assert_eq!(admitted(drop), 1000);
    }
}
