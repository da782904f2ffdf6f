//! The thread that keeps an edge copy equal to its origin.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use axum::http::Uri;
use maybeset::Code;
use maybeset::integration::copying::Summary;
use maybeset_client::http::Client;
use serde_json::json;

use super::origin::{Origin, Report, failure};
use crate::config::Follow;
use crate::log;
use crate::model::{Catalog, Edge, Error, LastSync, Name, Result, Service, overlapping};

/// A copy of up to this many chunks sends all their checksums, in 8 KiB, without asking which are needed.
const FEW_CHUNKS: usize = 1024;

/// Each sync opens this many of the copy's files afresh, in turn, to find damage that leaves the version as it is.
const CHECKED_EACH_SYNC: usize = 16;

/// A `Date` header is in whole seconds, and a server may reuse it for one more second.
const DATE_ERROR: Duration = Duration::from_secs(2);

/// The filters that a sync fetches at once.
const FETCHED_AT_ONCE: usize = 16;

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
        let follower =
            Follower { edge, catalog: &service.catalog, origin: Origin { edge, client } };
        for round in 0.. {
            follower.sync(round);
            if dropped.recv_timeout(edge.follow.sync_every) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    })?;
    Ok(following)
}

struct Follower<'a> {
    edge: &'a Edge,
    catalog: &'a Catalog,
    origin: Origin<'a>,
}

impl Follower<'_> {
    fn sync(&self, round: usize) {
        let (names, mut reports) = self.list().unwrap_or_else(|error| {
            self.report(None, &error);
            Default::default()
        });
        // Those that are up to date go first, so that they do not age behind a long download.
        let mut changed = Vec::new();
        for name in &names {
            match self.confirm(name, reports.remove(name)) {
                Ok(true) => {}
                Ok(false) => changed.push(name),
                Err(error) => self.report(Some(name), &error),
            }
        }
        // The rest wait for the next sync, so that the copies which were confirmed do not grow too old meanwhile.
        let started = Instant::now();
        changed.sort_by_cached_key(|name| self.edge.last_sync(name).ok().map(|last| last.at));
        overlapping(FETCHED_AT_ONCE, &changed, |name| {
            if started.elapsed() < self.edge.follow.max_age / 4 {
                self.copy(name).unwrap_or_else(|error| self.report(Some(name), &error));
            }
        });
        let turns = names.len().div_ceil(CHECKED_EACH_SYNC).max(1);
        let checked = names.iter().skip(round % turns).step_by(turns);
        for name in checked.filter(|name| self.catalog.is_damaged(name)) {
            let whole = self.fetch(name, &Summary::default());
            whole.unwrap_or_else(|error| self.report(Some(name), &error));
        }
        self.edge.save().unwrap_or_else(|error| self.report(None, &error));
    }

    fn report(&self, name: Option<&str>, error: &Error) {
        self.edge.failures.fetch_add(1, Relaxed);
        log::warn("sync_failed", json!({"filter": name, "error": error.message}));
    }

    /// Learns which filters to copy, and what the origin says of them.
    fn list(&self) -> Result<(Vec<Name>, HashMap<Name, Report>)> {
        let (listing, reports) = self.origin.list()?;
        let names = self.edge.take_listing(listing, self.catalog)?;
        let is_missing = |wanted: &&String| {
            Name::new(wanted).is_ok_and(|name| names.binary_search(&name).is_err())
        };
        for name in self.edge.follow.only.iter().filter(is_missing) {
            self.report(Some(name), &failure("the origin has no such filter"));
        }
        Ok((names, reports))
    }

    /// Records a sync, if the listing shows that the copy is equal to the origin's, and says whether it does.
    fn confirm(&self, name: &Name, report: Option<Report>) -> Result<bool> {
        let Ok(last) = self.edge.last_sync(name) else { return Ok(false) };
        let version = self.catalog.version_of(name);
        if !self.edge.vouches_for(&last, version) {
            self.edge.set_sync(name, None);
        }
        match report {
            // The origin looks at a breaker afresh only when it is asked for the filter.
            Some(report)
                if is_same(&last, version, &report) && report.degraded == last.degraded =>
            {
                self.record(name, report, last.local).map(|()| true)
            }
            _ => Ok(false),
        }
    }

    fn copy(&self, name: &Name) -> Result<()> {
        // A file that something else has changed may still have most of the chunks.
        let Ok(mut held) = self.catalog.summarize(name) else {
            return self.fetch(name, &Summary::default());
        };
        if held.chunks() > FEW_CHUNKS {
            held.narrow(&self.origin.digests(name)?);
        }
        match self.fetch(name, &held) {
            // The file is damaged or has changed meanwhile, or the summary is over the origin's --max-body.
            Err(error) if matches!(error.code, Code::Damaged | Code::TooLarge) => {
                self.fetch(name, &Summary::default())
            }
            fetched => fetched,
        }
    }

    fn fetch(&self, name: &Name, held: &Summary) -> Result<()> {
        let (report, mut delta) = self.origin.changes(name, held)?;
        let last = self.edge.last_sync(name).ok();
        if let Some(last) = last.as_deref().filter(|_| held.chunks() > 0)
            && is_same(last, self.catalog.version_of(name), &report)
        {
            return self.record(name, report, last.local);
        }
        // The file is not asked for its version afterwards, as something else may have replaced it by then.
        let local = self.edge.next_version(last.as_deref());
        self.catalog.update(name, &mut delta, local)?;
        self.record(name, report, local)
    }

    fn record(&self, name: &Name, report: Report, local: u64) -> Result<()> {
        let Report { version, degraded, at, ahead } = report;
        if ahead > DATE_ERROR
            && let info = self.catalog.info(name)?
            && let Some(window) = info.window.filter(|_| info.max_jump.is_none())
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
}

/// Whether both the copy's file, which has the `local` version, and the origin's are as they were at that sync.
fn is_same(last: &LastSync, local: Option<u64>, report: &Report) -> bool {
    local == Some(last.local) && report.version == last.version
}
