//! What the guards of a filter on an HTTP server share. The server keeps it with the filter's file.

use std::time::Duration;

use maybeset::integration::{GuardStatus, Guarding, Holder, NextSecret, Trust};
use maybeset::{Filter, Keys, Query, Result};
use ureq::http::{HeaderMap, Method};

use super::batch::flag;
use super::client::Transfer;
use super::connection::Http;

fn status_in(headers: &HeaderMap) -> Option<GuardStatus> {
    let text = |name| headers.get(name)?.to_str().ok();
    let identity = u64::from_str_radix(text("Maybeset-Identity")?, 16).ok()?;
    Some(GuardStatus { identity, trust: text("Maybeset-Trust")?.parse().ok()? })
}

fn with_lease(call: &str, id: Holder, lease: Duration) -> String {
    format!("/guard/{call}?id={id}&lease={}", lease.as_secs_f64())
}

impl Http {
    /// Makes a call that is answered with 1 or 0.
    fn ask_whether(&self, call: &str, body: &[u8]) -> Result<bool> {
        let mut answer = [false];
        self.post(call, body, &mut answer, flag)?;
        Ok(answer[0])
    }
}

impl Guarding for Http {
    fn status(&self) -> Result<GuardStatus> {
        self.look_up(Keys::Any(&[]), &mut [])
    }

    fn look_up(&self, keys: Keys<'_>, found: &mut [bool]) -> Result<GuardStatus> {
        let mut parts = Vec::new();
        let looked_up = self.in_parts(keys, |body, part| {
            let headers = self.post("/check?guard", body, &mut found[part], flag)?;
            parts.push(status_in(&headers).ok_or_else(|| self.unreadable())?);
            Ok(())
        });
        looked_up.map_err(|stopped| stopped.cause)?;
        let last = *parts.last().ok_or_else(|| self.unreadable())?;
        // One filter's trust only rises, so its last answer speaks for all of its parts.
        let is_one_filter = parts.iter().all(|part| part.identity == last.identity);
        if is_one_filter || parts.iter().all(|part| part.trust == Trust::Filled) {
            return Ok(last);
        }
        Ok(GuardStatus { trust: Trust::Unfilled, ..last })
    }

    fn mark(&self, trust: Trust) -> Result<()> {
        Ok(self.tell(&format!("/guard/mark?trust={}", trust.name()))?)
    }

    fn begin_write(&self, id: Holder, lease: Duration) -> Result<bool> {
        self.ask_whether(&with_lease("begin-write", id, lease), &[])
    }

    fn end_write(&self, id: Holder) -> Result<bool> {
        self.ask_whether(&format!("/guard/end-write?id={id}"), &[])
    }

    fn open_writes(&self) -> Result<Vec<Holder>> {
        let answer = self.send(self.request(Method::GET, "/guard/writes"), (), Transfer::Small)?;
        let text = self.text_of(answer.into_body())?;
        text.lines().map(|id| id.parse().map_err(|_| self.unreadable().error)).collect()
    }

    fn start_rebuild(&self, id: Holder, secret: NextSecret, lease: Duration) -> Result<bool> {
        self.ask_whether(&with_lease("start-rebuild", id, lease), &secret.0)
    }

    fn renew_rebuild(&self, id: Holder, lease: Duration) -> Result<bool> {
        self.ask_whether(&with_lease("renew-rebuild", id, lease), &[])
    }

    fn records(&self, id: Holder, page: u32) -> Result<Vec<u8>> {
        let request = self.request(Method::GET, &format!("/guard/records?id={id}&page={page}"));
        let mut answer = self.send(request, (), Transfer::Large)?.into_body();
        Ok(answer.read_to_vec().map_err(|error| self.broken(error))?)
    }

    fn finish_rebuild(&self, id: Holder, filter: &Filter) -> Result<bool> {
        let request = self.request(Method::POST, &format!("/guard/finish-rebuild?id={id}"));
        let answer = self.send_file(request, &|writer| filter.write_to(writer))?;
        Ok(flag(self.text_of(answer)?.trim_end()).ok_or_else(|| self.unreadable())?)
    }

    fn cancel_rebuild(&self, id: Option<Holder>) -> Result<()> {
        let query = id.map(|id| format!("?id={id}")).unwrap_or_default();
        Ok(self.tell(&format!("/guard/cancel-rebuild{query}"))?)
    }
}
