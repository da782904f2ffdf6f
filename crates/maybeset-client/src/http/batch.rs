//! Sending any number of keys, in requests of a size that the server takes.

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

use maybeset::{Code, Error, KeyRef, Keys, Result, Stopped};
use ureq::http::Method;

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

impl Http {
    /// Has the server give one number for each key, and passes each on with the key's index. With no
    /// keys it asks all the same, so that a filter that is not there is an error.
    pub(super) fn ask(
        &self,
        call: &str,
        keys: Keys<'_>,
        mut answer: impl FnMut(usize, u32),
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
            match self.post(call, &body, count) {
                Ok(numbers) => {
                    for (index, number) in (done..).zip(numbers) {
                        answer(index, number);
                    }
                    done += count;
                }
                // Such a refusal changes nothing, so the keys can be sent again.
                Err(failure) if failure.error.code() == Code::TooLarge && count > 1 => {
                    self.most_keys.store(count / 2, Relaxed);
                }
                Err(failure) => {
                    let Failure { error, body, in_doubt } = *failure;
                    let results = body["results"].as_array().map_or(&[][..], Vec::as_slice);
                    let results = &results[..results.len().min(count)];
                    for (index, new) in (done..).zip(results) {
                        answer(index, u32::from(*new == true || *new == 1));
                    }
                    return Err(Stopped { done: results.len(), in_doubt, cause: error }.after(done));
                }
            }
            if done == keys.len() {
                return Ok(());
            }
        }
    }

    fn post(&self, call: &str, body: &[u8], count: usize) -> Result<Vec<u32>, Box<Failure>> {
        let request =
            self.request(Method::POST, call).header("Content-Type", "application/octet-stream");
        let mut answer = self.send(request, body, Transfer::of(body.len()))?;
        let text = answer.read_to_string().map_err(|error| self.broken(error))?;
        let numbers: Option<Vec<_>> = text.lines().map(|line| line.parse().ok()).collect();
        numbers.filter(|numbers| numbers.len() == count).ok_or_else(|| self.unreadable())
    }
}
