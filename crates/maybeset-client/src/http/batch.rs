//! Sending any number of keys, in requests of a size that the server takes.

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

use maybeset::{Error, Key, KeyRef, Kind, Query, Result};
use ureq::http::Method;

use super::Http;
use super::connection::Failure;

pub(crate) const MOST_KEYS: usize = 65_536;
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
    let too_long = |_| Error::Invalid {
        name: "key length",
        value: len.to_string(),
        expected: "under 4 GiB".into(),
    };
    body[start - 4..start].copy_from_slice(&u32::try_from(len).map_err(too_long)?.to_le_bytes());
    Ok(())
}

impl Http {
    /// Appends one number for each key. With no keys it asks all the same, so that what would be
    /// refused is. After a failure, the numbers are there for the keys that took effect.
    pub(crate) fn ask<K: Key>(&self, call: &str, keys: &[K], answers: &mut Vec<u32>) -> Result<()> {
        let mut body = Vec::new();
        loop {
            let (done, mut count) = (answers.len(), 0);
            body.clear();
            for key in keys[done..].iter().take(self.connection.most_keys.load(Relaxed)) {
                let before = body.len();
                encode(key.as_key(), &mut body)?;
                if count > 0 && body.len() > MOST_BYTES {
                    body.truncate(before);
                    break;
                }
                count += 1;
            }
            match self.post(call, &body, count) {
                Ok(numbers) => answers.extend(numbers),
                // Such a refusal changes nothing, so the keys can be sent again.
                Err(failure) if failure.body["code"] == "too_large" && count > 1 => {
                    self.connection.most_keys.store(count / 2, Relaxed);
                }
                Err(failure) => return Err(self.stopped(*failure, count, answers)),
            }
            if answers.len() == keys.len() {
                return Ok(());
            }
        }
    }

    fn post(&self, call: &str, body: &[u8], count: usize) -> Result<Vec<u32>, Box<Failure>> {
        let connection = &self.connection;
        let request = connection
            .request(Method::POST, call)
            .header("Content-Type", "application/octet-stream");
        let text = connection
            .send(request, body)?
            .read_to_string()
            .map_err(|error| connection.broken(error))?;
        let numbers: Option<Vec<_>> = text.lines().map(|line| line.parse().ok()).collect();
        Ok(numbers.filter(|numbers| numbers.len() == count).ok_or_else(|| connection.strange())?)
    }

    /// Takes the answers that came with a refusal, and counts a bad key's place from the first request.
    fn stopped(
        &self,
        Failure { mut error, body }: Failure,
        sent: usize,
        answers: &mut Vec<u32>,
    ) -> Error {
        if let Error::Refused { index: Some(index), .. } = &mut error {
            *index += answers.len();
        }
        let given = body["results"].as_array().into_iter().flatten().take(sent);
        answers.extend(given.map(|new| u32::from(*new == true || *new == 1)));
        match (body["code"] == "full").then(|| self.info()) {
            Some(Ok(info)) if info.kind == Kind::Cuckoo && info.overfull => {
                Error::Full { capacity: info.capacity }
            }
            Some(Ok(info)) if info.kind == Kind::Cuckoo => Error::Repeated,
            _ => error,
        }
    }

    /// A call that answers yes or no for each key, and changes the filter.
    pub(crate) fn change<K: Key>(&self, call: &str, keys: &[K]) -> Result<Vec<bool>> {
        let mut numbers = Vec::new();
        let result = self.ask(call, keys, &mut numbers);
        let answers: Vec<bool> = numbers.into_iter().map(|number| number != 0).collect();
        match result {
            Ok(()) => Ok(answers),
            Err(cause) if answers.is_empty() => Err(cause),
            Err(cause) => Err(Error::Partial { answers, cause: Box::new(cause) }),
        }
    }
}
