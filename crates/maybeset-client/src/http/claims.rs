//! Claims on a filter on an HTTP server, which keeps their keys.

use std::time::Duration;

use maybeset::integration::{Backend, ClaimId, Claims, Holder};
use maybeset::{Change, Claimed, Code, Keys, Result, Stopped};

use super::batch::flag;
use super::connection::Http;

/// Their ids then take under 4 KiB of a URL, which proxies allow.
const HOLDERS_A_REQUEST: usize = 100;

fn parse(word: &str) -> Option<Claimed> {
    [Claimed::New, Claimed::Seen, Claimed::Held].into_iter().find(|answer| answer.name() == word)
}

impl Http {
    /// Commits a claim on a front for Valkey. Only the last part of the keys ends it, once the others are stored.
    fn commit_with_keys(&self, call: &str, keys: Keys<'_>) -> Result<bool, Stopped> {
        let mut was_held = [false];
        self.in_parts(keys, |body, part| match part.end == keys.len() {
            true if keys.is_empty() => Ok(()),
            true => self.post(call, body, &mut was_held, flag).map(drop),
            false => self.post("/add", body, &mut vec![false; part.len()], flag).map(drop),
        })?;
        Ok(was_held[0])
    }
}

impl Claims for Http {
    fn claim(
        &self,
        ClaimId { holder, number }: ClaimId,
        lease: Duration,
        keys: Keys<'_>,
        answers: &mut [Claimed],
    ) -> Result<()> {
        let first = format!("/claim?claim={holder}.{number}&lease={}", lease.as_secs_f64());
        let claimed = self.in_parts(keys, |body, part| {
            // The server refuses to continue a claim that it has lost, which a commit could not tell.
            let continued = answers[..part.start].contains(&Claimed::New);
            let call = if continued { &format!("{first}&continued") } else { &first };
            self.post(call, body, &mut answers[part], parse).map(drop)
        });
        claimed.map_err(|stopped| stopped.cause)
    }

    /// The keys are sent only if the claim has lapsed, or the server does not keep them.
    fn commit(&self, id: ClaimId, keys: Option<Keys<'_>>) -> Result<bool, Stopped> {
        let call = format!("/commit?claim={}.{}", id.holder, id.number);
        match (self.tell(&call), keys) {
            (Ok(()), _) => Ok(true),
            (Err(failure), Some(keys)) if failure.error.code() == Code::Unsupported => {
                self.commit_with_keys(&call, keys)
            }
            (Err(failure), _) if failure.error.code() != Code::Mismatch => {
                // A filter that has filled up may have taken some of the keys.
                let in_doubt = failure.in_doubt || failure.error.code() == Code::Full;
                Err(Stopped { done: 0, in_doubt, cause: self.as_local(failure.error) })
            }
            (Err(_), None) => Ok(false),
            (Err(_), Some(keys)) => {
                // An insert-if-absent would leave a key to whoever has claimed it since.
                self.change(Change::Insert, keys, &mut vec![false; keys.len()])?;
                Ok(false)
            }
        }
    }

    fn release(&self, holder: Holder) -> Result<()> {
        Ok(self.tell(&format!("/release?claim={holder}"))?)
    }

    fn renew(&self, holders: &[Holder], lease: Duration) -> Result<Vec<bool>> {
        let mut have_claims = vec![false; holders.len()];
        let parts =
            holders.chunks(HOLDERS_A_REQUEST).zip(have_claims.chunks_mut(HOLDERS_A_REQUEST));
        for (holders, answers) in parts {
            let ids = Vec::from_iter(holders.iter().map(Holder::to_string)).join(",");
            let call = format!("/renew?claim={ids}&lease={}", lease.as_secs_f64());
            self.post(&call, &[], answers, flag)?;
        }
        Ok(have_claims)
    }
}
