//! A filter on an HTTP server as a backend.

use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use maybeset::integration::{
    Abilities, Backend, Claims, Guarding, Match, Properties, changed_meanwhile,
};
use maybeset::{Change, Code, Error, Estimate, Info, KeyRef, Keys, Kind, Options, Result, Stopped};
use serde_json::json;
use ureq::Body;
use ureq::http::Method;

use super::client::Transfer;
use super::connection::Http;
use crate::server::{Server, WriteFile};

static PROPERTIES: Properties = Properties {
    description: "a filter on a maybeset server",
    abilities: Abilities {
        insert: true,
        remove: true,
        count: true,
        clear: true,
        merge: false,
        set_time: true,
    },
    in_process: false,
    is_remote: true,
    has_checksums: true,
};

impl Http {
    fn describe(&self) -> Result<(Info, Estimate)> {
        let fields = self.json(Method::GET, "", None)?;
        Ok(fields.as_object().and_then(Info::from_json).ok_or_else(|| self.unreadable())?)
    }

    /// Uploads a file, with a header that makes that conditional, and gives the answer.
    fn put_snapshot(
        &self,
        write: WriteFile<'_>,
        condition: Option<(&str, String)>,
    ) -> Result<Body> {
        let mut request = self.request(Method::PUT, "/snapshot");
        if let Some((name, value)) = condition {
            request = request.header(name, value);
        }
        self.send_file(request, write)
    }

    /// A full cuckoo filter gives the errors that a local one does.
    pub(super) fn as_local(&self, cause: Error) -> Error {
        match (cause.code() == Code::Full).then(|| self.report()) {
            Some(Ok(info)) if info.kind == Kind::Cuckoo && info.overfull => {
                Error::Full { capacity: info.capacity }
            }
            Some(Ok(info)) if info.kind == Kind::Cuckoo => Error::Repeated,
            _ => cause,
        }
    }
}

/// Whether a server's spans are in order and lie between the characters of a batch's one text.
fn are_spans_of(key: Keys<'_>, spans: &[Range<usize>]) -> bool {
    let Some(KeyRef::Bytes(text)) = key.iter().next().filter(|_| !spans.is_empty()) else {
        return true;
    };
    let utf8 = str::from_utf8(text).ok();
    let fits = |span: &Range<usize>| match utf8 {
        Some(text) => text.get(span.clone()).is_some(),
        None => text.get(span.clone()).is_some(),
    };
    spans.is_sorted_by_key(|span| span.start) && spans.iter().all(fits)
}

impl Backend for Http {
    fn properties(&self) -> &'static Properties {
        &PROPERTIES
    }

    fn name(&self) -> &Path {
        self.locator.as_ref()
    }

    fn address(&self) -> Option<String> {
        Some(self.route.replacen("://localhost", "://127.0.0.1", 1))
    }

    fn report(&self) -> Result<Info> {
        Ok(self.describe()?.0)
    }

    fn fullness(&self, _scan: bool) -> Result<Estimate> {
        Ok(self.describe()?.1)
    }

    fn find(&self, keys: Keys<'_>, found: &mut [bool]) -> Result<()> {
        self.ask("/check", keys, found).map_err(|stopped| stopped.cause)
    }

    fn find_matches(&self, keys: Keys<'_>) -> Result<Vec<Match>> {
        let span = |text: &str| {
            let (start, end) = text.split_once('-')?;
            Some(start.parse().ok()?..end.parse().ok()?)
        };
        let mut matches = Vec::new();
        let found = self.in_parts(keys, |body, part| {
            let mut lines: Vec<Vec<Range<usize>>> = vec![Vec::new(); part.len()];
            self.post("/spans?overlapping", body, &mut lines, |line| {
                line.split_whitespace().map(span).collect()
            })?;
            for (key, spans) in part.zip(lines) {
                if !are_spans_of(keys.slice(key..key + 1), &spans) {
                    return Err(self.unreadable());
                }
                matches.extend(spans.into_iter().map(|span| Match { key, span }));
            }
            Ok(())
        });
        found.map(|()| matches).map_err(|stopped| stopped.cause)
    }

    fn change(&self, how: Change, keys: Keys<'_>, answers: &mut [bool]) -> Result<(), Stopped> {
        let call = match how {
            Change::Insert => "/add",
            Change::InsertIfAbsent => "/add-if-absent",
            // Callers that want a list checked use `Removal`, which sees all of it.
            Change::Remove => "/remove?force",
        };
        let result = self.ask(call, keys, answers);
        result.map_err(|stopped| Stopped { cause: self.as_local(stopped.cause), ..stopped })
    }

    fn claims(&self) -> Result<&dyn Claims> {
        Ok(self)
    }

    fn guarding(&self) -> Option<&dyn Guarding> {
        Some(self)
    }

    fn counts(&self, keys: Keys<'_>, counts: &mut [u32]) -> Result<()> {
        let counted = self.in_parts(keys, |body, part| {
            self.post("/count", body, &mut counts[part], |line| line.parse().ok()).map(drop)
        });
        counted.map_err(|stopped| stopped.cause)
    }

    fn remove_all(&self) -> Result<()> {
        self.json(Method::POST, "/clear", Some(json!({}))).map(drop)
    }

    fn set_time(&self, time: Option<SystemTime>, max_jump: Option<Duration>) -> Result<()> {
        let mut body = json!({});
        if let Some(time) = time {
            let before_1970 = |_| Error::invalid("time", format!("{time:?}"), "1970 or later");
            body["time"] =
                time.duration_since(UNIX_EPOCH).map_err(before_1970)?.as_secs_f64().into();
        }
        if let Some(limit) = max_jump {
            body["max_jump"] = limit.as_secs_f64().into();
        }
        self.json(Method::POST, "/time", Some(body)).map(drop)
    }

    fn write_file(&self, writer: &mut dyn Write) -> Result<()> {
        let answer = self.send(self.request(Method::GET, "/snapshot"), (), Transfer::Snapshot)?;
        let copied = std::io::copy(&mut answer.into_body().into_reader(), writer);
        copied.map(drop).map_err(|error| self.failed("download", error))
    }

    fn flush(&self) -> Result<()> {
        self.json(Method::POST, "/flush", Some(json!({}))).map(drop)
    }

    fn report_false_positives(&self, keys: Keys<'_>) -> Result<()> {
        self.ask("/false-positives", keys, &mut vec![false; keys.len()])
            .map_err(|stopped| stopped.cause)
    }

    fn is_degraded(&self) -> bool {
        self.degraded.load(Relaxed)
    }

    fn expect_writable(&self) -> Result<()> {
        if self.json(Method::GET, "", None)?["writable"] != false {
            return Ok(());
        }
        let reason = "it is read-only on this server, or the token does not allow changes";
        Err(Error::refused(&self.locator, Code::ReadOnly, reason, None))
    }
}

impl Server for Http {
    fn with_token(&self, token: String) -> Arc<dyn Server> {
        Arc::new(self.using_token(token))
    }

    fn create(&self, options: &Options) -> Result<()> {
        match self.report() {
            // Only a new filter gets the defaults, as one that exists need not match them.
            Err(error) if error.code() == Code::NotFound => {
                let created =
                    self.json(Method::PUT, "", Some(options.clone().or_growing().to_json().into()));
                // If another client has just made it, it is there all the same.
                options.expect(&self.report().or_else(|error| created.and(Err(error)))?)
            }
            info => options.expect(&info?),
        }
    }

    /// Strangers may reach a server, so its filters are keyed by default.
    fn prepare(&self, options: &Options) -> Result<Options> {
        let is_unset = options.seed.is_none() && options.keyed.is_none();
        Ok(if is_unset { options.clone().keyed() } else { options.clone() })
    }

    fn upload(&self, write: WriteFile<'_>, replace: bool) -> Result<()> {
        self.put_snapshot(write, (!replace).then(|| ("If-None-Match", "*".into()))).map(drop)
    }

    fn replace(&self, write: WriteFile<'_>, expected: Option<u64>) -> Result<u64> {
        let condition = expected.map(|version| ("If-Match", format!("\"{version:016x}\"")));
        let mut answer = self.put_snapshot(write, condition).map_err(|error| match error {
            Error::Exists { path } => changed_meanwhile(&path),
            error => error,
        })?;
        let text = answer.read_to_vec().map_err(|error| self.broken(error))?;
        let report = serde_json::from_slice(&text).ok().and_then(|fields| Info::from_json(&fields));
        Ok(report.and_then(|(info, _)| info.version).ok_or_else(|| self.unreadable())?)
    }

    fn delete(&self) -> Result<()> {
        self.json(Method::DELETE, "", None).map(drop)
    }
}
