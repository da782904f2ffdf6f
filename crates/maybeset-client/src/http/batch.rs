//! Sending any number of keys, in requests of a size that the server takes.

use std::io::Write;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use maybeset::{Code, Error, KeyRef, Keys, Result, Stopped};
use serde_json::Value;
use ureq::http::{HeaderMap, Method};

use super::client::Transfer;
use super::connection::{Failure, Http};

const MOST_BYTES: usize = 8 << 20;

/// Appends a key as its length and its bytes. Under either key type, an integer equals its text.
fn encode(key: KeyRef<'_>, body: &mut Vec<u8>) -> Result<()> {
    let start = body.len() + 4;
    body.resize(start, 0);
    match key {
        KeyRef::Bytes(bytes) => body.extend_from_slice(bytes),
        KeyRef::Signed(int) => _ = write!(body, "{int}"),
        KeyRef::Unsigned(int) => _ = write!(body, "{int}"),
        _ => return Err(Error::OtherHasher),
    }
    let len = body.len() - start;
    let too_long = |_| Error::invalid("key length", len, "under 4 GiB");
    body[start - 4..start].copy_from_slice(&u32::try_from(len).map_err(too_long)?.to_le_bytes());
    Ok(())
}

pub(super) fn flag(line: &str) -> Option<bool> {
    match line {
        "0" => Some(false),
        "1" => Some(true),
        _ => None,
    }
}

/// The answers that a refusal has for the keys that took effect, of the `sent` ones.
fn results(failure: &Failure, sent: usize) -> &[Value] {
    let results = failure.body["results"].as_array().map_or(&[][..], Vec::as_slice);
    &results[..results.len().min(sent)]
}

impl Http {
    /// Has the server give a flag for each key.
    pub(super) fn ask(
        &self,
        call: &str,
        keys: Keys<'_>,
        answers: &mut [bool],
    ) -> Result<(), Stopped> {
        self.in_parts(keys, |body, part| {
            let answers = &mut answers[part];
            self.post(call, body, answers, flag).map(drop).inspect_err(|failure| {
                let taken = results(failure, answers.len());
                answers.iter_mut().zip(taken).for_each(|(answer, taken)| *answer = *taken == true);
            })
        })
    }

    /// Gives `send` the body of each request, and the places of its keys. With no keys there is one
    /// request all the same, so that a filter that is not there is an error.
    pub(super) fn in_parts(
        &self,
        keys: Keys<'_>,
        mut send: impl FnMut(&[u8], Range<usize>) -> Result<(), Box<Failure>>,
    ) -> Result<(), Stopped> {
        let (mut body, mut done) = (Vec::new(), 0);
        loop {
            let mut count = 0;
            body.clear();
            for key in keys.slice(done..keys.len()).iter().take(self.most_keys.load(Relaxed)) {
                let before = body.len();
                encode(key, &mut body).map_err(|error| Stopped::from(error).after(done))?;
                if count > 0 && body.len() > MOST_BYTES {
                    body.truncate(before);
                    break;
                }
                count += 1;
            }
            match send(&body, done..done + count) {
                Ok(()) => done += count,
                // Such a refusal changes nothing, so the keys can be sent again.
                Err(failure) if failure.error.code() == Code::TooLarge && count > 1 => {
                    self.most_keys.store(count / 2, Relaxed);
                }
                Err(failure) => {
                    let (taken, in_doubt) = (results(&failure, count).len(), failure.in_doubt);
                    return Err(Stopped { done: taken, in_doubt, cause: failure.error }.after(done));
                }
            }
            if done == keys.len() {
                return Ok(());
            }
        }
    }

    /// Reads one line of the answer into each of `answers`, and gives its headers.
    pub(super) fn post<T>(
        &self,
        call: &str,
        body: &[u8],
        answers: &mut [T],
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<HeaderMap, Box<Failure>> {
        let request =
            self.request(Method::POST, call).header("Content-Type", "application/octet-stream");
        let (head, answer) = self.send(request, body, Transfer::of(body.len()))?.into_parts();
        let text = self.text_of(answer)?;
        let mut lines = text.lines();
        for answer in answers {
            *answer = lines.next().and_then(&parse).ok_or_else(|| self.unreadable())?;
        }
        lines.next().map_or(Ok(head.headers), |_| Err(self.unreadable()))
    }

    /// Makes a call that has no body and no answer.
    pub(super) fn tell(&self, call: &str) -> Result<(), Box<Failure>> {
        self.post(call, &[], &mut [], flag).map(drop)
    }
}
