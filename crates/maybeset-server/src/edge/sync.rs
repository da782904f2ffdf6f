//! The thread that keeps an edge copy equal to its origin.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, SystemTime};

use axum::http::header::{AUTHORIZATION, DATE, ETAG, IF_NONE_MATCH};
use axum::http::{Response, StatusCode};
use maybeset::Query;
use serde_json::{Value, json};
use ureq::{Agent, Body};

use super::{Edge, Synced, local_version};
use crate::folder::Folder;
use crate::log;
use crate::name::Name;
use crate::refusal::{Code, Refusal, Result};
use crate::routes::trust::{AGE, DEGRADED};
use crate::service::Service;

/// A `Date` header is in whole seconds, and may be kept for one more.
const DATE_ERROR: Duration = Duration::from_secs(2);

/// Syncs until the result is dropped, if the service is an edge copy.
pub fn follow(service: &Arc<Service>) -> io::Result<Sender<()>> {
    let (following, dropped) = mpsc::channel();
    let service = service.clone();
    std::thread::Builder::new().name("sync".into()).spawn(move || {
        let Some(edge) = &service.edge else { return };
        let follower = Follower {
            edge,
            folder: &service.folder,
            agent: maybeset_client::http::agent(&edge.follow.origin),
        };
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
    agent: Agent,
}

fn failure(why: impl std::fmt::Display) -> Refusal {
    Refusal::new(Code::Internal, why)
}

impl Follower<'_> {
    fn sync(&self) {
        let names = self.list().unwrap_or_else(|refusal| {
            self.report(None, &refusal);
            Vec::new()
        });
        for name in names {
            self.copy(&name).unwrap_or_else(|refusal| self.report(Some(&name), &refusal));
        }
        self.edge.save().unwrap_or_else(|refusal| self.report(None, &refusal));
    }

    fn report(&self, name: Option<&str>, refusal: &Refusal) {
        self.edge.failures.fetch_add(1, Relaxed);
        log::warn("sync_failed", json!({"filter": name, "error": refusal.message}));
    }

    /// Learns which filters should be here, and deletes the others.
    fn list(&self) -> Result<Vec<Name>> {
        let listing = json_in(self.get("/filters?names=true", None)?)?;
        let names = listing["filters"].as_array().and_then(|filters| {
            filters.iter().map(|filter| Name::new(filter["name"].as_str()?).ok()).collect()
        });
        let mut names: Vec<Name> =
            names.ok_or_else(|| failure("the origin sent no list of filters"))?;
        names.retain(|name| self.edge.wants(name));
        self.edge.update(|known| {
            let last = |name: &Name| (name.clone(), known.filters.get(name).cloned().flatten());
            (known.filters, known.listed) = (names.iter().map(last).collect(), true);
        });
        for name in self.folder.list()?.into_keys().filter(|name| !names.contains(name)) {
            self.folder.delete(&name)?;
        }
        for name in self.edge.only.iter().filter(|name| !names.contains(name)) {
            self.report(Some(name), &failure("the origin has no such filter"));
        }
        Ok(names)
    }

    fn copy(&self, name: &Name) -> Result<()> {
        let held = self.edge.last(name).ok().filter(|held| held.is_of_the_file(self.folder, name));
        if held.is_none() {
            self.edge.update(|known| _ = known.filters.insert(name.clone(), None));
        }
        let asked = SystemTime::now();
        let response = self.get(&format!("/filters/{name}/snapshot"), held.as_deref())?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let version = header(ETAG)
            .and_then(|tag| tag.trim_start_matches("W/").trim_matches('"').try_into().ok())
            .ok_or_else(|| failure("the origin sent a snapshot without an ETag"))?;
        let degraded = header(DEGRADED) == Some("true");
        // The origin may be an edge copy itself.
        let at = header(AGE)
            .map_or(Some(asked), |age| {
                asked.checked_sub(Duration::try_from_secs_f64(age.parse().ok()?).ok()?)
            })
            .ok_or_else(|| failure("the origin sent an age that is not one"))?;
        let date = header(DATE).and_then(|date| httpdate::parse_http_date(date).ok());
        let ahead = date.and_then(|date| asked.duration_since(date).ok()).unwrap_or_default();
        if response.status() != StatusCode::NOT_MODIFIED || held.is_none() {
            self.download(name, response.into_body())?;
        }
        let info = self.folder.open(name)?.file.info()?;
        if let Some(window) = info.window.filter(|_| info.max_jump.is_none())
            && ahead > DATE_ERROR + window / 20
        {
            self.edge.update(|known| _ = known.filters.insert(name.clone(), None));
            return Err(failure(format!(
                "this machine's clock is {} s ahead of the origin's, so the window would forget keys \
                 too soon; set the clocks",
                ahead.as_secs()
            )));
        }
        let synced = Synced { version, degraded, local: local_version(self.folder, name)?, at };
        self.edge.update(|known| _ = known.filters.insert(name.clone(), Some(Arc::new(synced))));
        Ok(())
    }

    fn download(&self, name: &Name, body: Body) -> Result<()> {
        let room = self.folder.room_for(name)?;
        room.check_file(body.content_length().unwrap_or(0))?;
        let (mut spool, mut reader, mut len) = (self.folder.spool()?, body.into_reader(), 0);
        loop {
            let copied = io::copy(&mut reader.by_ref().take(1 << 20), &mut spool);
            match copied.map_err(Refusal::io("download the snapshot"))? {
                0 => return self.folder.install(name, &spool, true).map(drop),
                more => len += more,
            }
            room.check_file(len)?;
        }
    }

    /// Gives a response of 200, or 304 if the origin still has the version that is `held`.
    fn get(&self, path: &str, held: Option<&Synced>) -> Result<Response<Body>> {
        let mut request = self.agent.get(format!("{}{path}", self.edge.follow.origin));
        if let Some(token) = &self.edge.follow.token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        if let Some(version) = held.and_then(|held| held.version.to_str().ok()) {
            request = request.header(IF_NONE_MATCH, format!("\"{version}\""));
        }
        let response = request.call().map_err(|error| {
            failure(format!("cannot reach the origin: {}", maybeset_client::http::explained(error)))
        })?;
        match response.status() {
            StatusCode::OK | StatusCode::NOT_MODIFIED => Ok(response),
            status => {
                let refusal = json_in(response).unwrap_or_default();
                let why = refusal["error"].as_str().unwrap_or("is it a maybeset server?");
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
