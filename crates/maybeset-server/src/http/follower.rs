//! The thread that keeps an edge copy equal to its origin.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, SystemTime};

use axum::http::header::{AUTHORIZATION, DATE, ETAG, IF_NONE_MATCH};
use axum::http::{Request, Response, StatusCode, Uri};
use maybeset::Code;
use maybeset::integration::Replace;
use maybeset_client::http::{Client, Transfer, explained};
use serde_json::{Value, json};
use ureq::Body;

use super::response::{AGE, DEGRADED};
use crate::config::Follow;
use crate::log;
use crate::model::{Edge, Error, Folder, LastSync, Listing, Name, Result, Service, is_printable};

/// A `Date` header is in whole seconds, and a server may reuse it for one more second.
const DATE_ERROR: Duration = Duration::from_secs(2);

pub fn check_settings(follow: &Follow) -> Result<()> {
    let url = follow.origin.parse::<Uri>();
    let usable = url.is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")));
    if !usable || follow.origin.contains('@') {
        let expected = "a URL such as http://127.0.0.1:8080, with no password";
        return Err(Error::invalid(format!("invalid origin: expected {expected}")));
    }
    Client::new(&follow.origin)?;
    if follow.sync_every.is_zero() || follow.max_age <= follow.sync_every {
        return Err(Error::invalid(format!(
            "invalid sync period {:?}: expected more than zero, and less than {:?} (--max-age)",
            follow.sync_every, follow.max_age
        )));
    }
    follow.only.iter().try_for_each(|name| Name::new(name).map(drop))
}

/// Syncs until the result is dropped, if the service is an edge copy.
pub fn start(service: Arc<Service>) -> io::Result<Sender<()>> {
    let (following, dropped) = mpsc::channel();
    let Some(edge) = &service.edge else { return Ok(following) };
    let client = Client::new(&edge.follow.origin).map_err(io::Error::other)?;
    std::thread::Builder::new().name("sync".into()).spawn(move || {
        let Some(edge) = &service.edge else { return };
        let follower = Follower { edge, folder: &service.folder, client };
        loop {
            follower.sync();
            if dropped.recv_timeout(edge.follow.sync_every) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    })?;
    Ok(following)
}

struct Follower<'a> {
    edge: &'a Edge,
    folder: &'a Folder,
    client: Client,
}

fn failure(why: impl std::fmt::Display) -> Error {
    Error::new(Code::Internal, why)
}

impl Follower<'_> {
    fn sync(&self) {
        let names = self.list().unwrap_or_else(|error| {
            self.report(None, &error);
            Vec::new()
        });
        for name in names {
            self.copy(&name).unwrap_or_else(|error| self.report(Some(&name), &error));
        }
        self.edge.save().unwrap_or_else(|error| self.report(None, &error));
    }

    fn report(&self, name: Option<&str>, error: &Error) {
        self.edge.failures.fetch_add(1, Relaxed);
        log::warn("sync_failed", json!({"filter": name, "error": error.message}));
    }

    /// Learns which filters to copy.
    fn list(&self) -> Result<Vec<Name>> {
        let listing = json_in(self.get("/filters?names=true", None, Transfer::Small)?)?;
        let read = |filter: &Value| {
            Some((Name::new(filter["name"].as_str()?).ok()?, filter["new"] == true))
        };
        let filters = listing["filters"].as_array().and_then(|all| all.iter().map(read).collect());
        let listing = Listing {
            epoch: listing["epoch"].as_str().map(Into::into),
            filters: filters.ok_or_else(|| failure("the origin sent no list of filters"))?,
        };
        let names = self.edge.take_listing(listing, self.folder)?;
        let is_missing = |wanted: &&String| names.iter().all(|name| **name != **wanted);
        for name in self.edge.follow.only.iter().filter(is_missing) {
            self.report(Some(name), &failure("the origin has no such filter"));
        }
        Ok(names)
    }

    fn copy(&self, name: &Name) -> Result<()> {
        let held =
            self.edge.last_sync(name).ok().filter(|held| held.matches_file(self.folder, name));
        if held.is_none() {
            self.edge.set_sync(name, None);
        }
        let asked = SystemTime::now();
        let response =
            self.get(&format!("/filters/{name}/snapshot"), held.as_deref(), Transfer::Snapshot)?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let version = header(ETAG)
            .map(|tag| tag.trim_start_matches("W/").trim_matches('"').to_owned())
            .filter(|version| is_printable(version))
            .ok_or_else(|| failure("the origin sent a snapshot without an ETag"))?;
        let degraded = header(DEGRADED) == Some("true");
        // The origin may be an edge copy itself.
        let age = header(AGE).unwrap_or("0").parse().ok();
        let at = age
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .and_then(|age| asked.checked_sub(age))
            .ok_or_else(|| failure("the origin sent an invalid age"))?;
        let date = header(DATE).and_then(|date| httpdate::parse_http_date(date).ok());
        let ahead = date.and_then(|date| asked.duration_since(date).ok()).unwrap_or_default();
        // The file is not asked for its version, as something else may have just replaced it.
        let local = match held {
            Some(held) if response.status() == StatusCode::NOT_MODIFIED => held.local,
            _ => self.download(name, response.into_body())?,
        };
        let info = self.folder.info(name)?;
        if let Some(window) = info.window.filter(|_| info.max_jump.is_none())
            && ahead > DATE_ERROR + window / 20
        {
            self.edge.set_sync(name, None);
            return Err(failure(format!(
                "this machine's clock is {} s ahead of the origin's, so the window would forget keys \
                 too soon; set the clocks",
                ahead.as_secs()
            )));
        }
        self.edge.set_sync(name, Some(LastSync { version, degraded, local, at }));
        Ok(())
    }

    /// Gives the version of the file that it has put in place.
    fn download(&self, name: &Name, body: Body) -> Result<Option<u64>> {
        let (len, mut reader) = (body.content_length().unwrap_or(0), body.into_reader());
        let pieces = std::iter::from_fn(|| {
            let mut piece = Vec::new();
            match reader.by_ref().take(1 << 20).read_to_end(&mut piece) {
                Ok(0) => None,
                read => Some(read.map(|_| piece).map_err(Error::io("download the snapshot"))),
            }
        });
        let file = self.folder.receive(name, true, len, pieces)?;
        Ok(self.folder.install(name, &file, Replace::Anything)?.version)
    }

    /// Gives a response of 200, or 304 if the origin still has the version that is `held`.
    fn get(&self, path: &str, held: Option<&LastSync>, size: Transfer) -> Result<Response<Body>> {
        let mut request = Request::get(format!("{}{path}", self.edge.origin));
        if let Some(token) = &self.edge.follow.token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        if let Some(LastSync { version, .. }) = held {
            request = request.header(IF_NONE_MATCH, format!("\"{version}\""));
        }
        let response = self
            .client
            .send(request, (), size)
            .map_err(|error| failure(format!("cannot reach the origin: {}", explained(error))))?;
        match response.status() {
            StatusCode::OK | StatusCode::NOT_MODIFIED => Ok(response),
            status => {
                let error = json_in(response).unwrap_or_default();
                let why = error["error"].as_str().unwrap_or("is it a maybeset server?");
                Err(failure(format!("the origin answered {status}: {why}")))
            }
        }
    }
}

fn json_in(response: Response<Body>) -> Result<Value> {
    let bytes = response.into_body().read_to_vec().map_err(failure)?;
    serde_json::from_slice(&bytes)
        .map_err(|_| failure("the origin's answer is not JSON; is it a maybeset server?"))
}
