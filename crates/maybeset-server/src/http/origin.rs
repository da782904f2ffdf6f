//! The requests that an edge copy makes of its origin.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use axum::http::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, DATE, ETAG,
};
use axum::http::{HeaderMap, HeaderName, Request, StatusCode};
use maybeset::Code;
use maybeset::integration::copying::Summary;
use maybeset_client::http::{Client, Transfer, explained};
use serde_json::Value;
use serde_json::value::RawValue;
use ureq::BodyReader;

use super::compression::{ZSTD, decompress};
use super::response::{AGE, BINARY, DEGRADED};
use crate::model::{Edge, Error, Listing, Name, Result, is_printable};

/// The longest answer that is read into memory. It is a list of about a million filters with long names.
const LONGEST_ANSWER: u64 = 256 << 20;

pub struct Origin<'a> {
    pub edge: &'a Edge,
    pub client: Client,
}

/// What the origin says of one filter.
pub struct Report {
    pub version: String,
    pub degraded: bool,
    /// A time when that was true. The origin may be an edge copy itself.
    pub at: SystemTime,
    /// How far this machine's clock is ahead of the origin's.
    pub ahead: Duration,
}

/// An answer of 200.
struct Answer<'a> {
    headers: HeaderMap,
    body: Counted<'a>,
    asked: SystemTime,
    ahead: Duration,
}

struct Counted<'a> {
    body: BodyReader<'static>,
    bytes: &'a AtomicU64,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.body.read(buffer)?;
        self.bytes.fetch_add(len as u64, Relaxed);
        Ok(len)
    }
}

pub fn failure(why: impl std::fmt::Display) -> Error {
    Error::new(Code::Internal, why)
}

impl Answer<'_> {
    fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name).and_then(|value| value.to_str().ok())
    }

    fn report(&self, version: &str, degraded: bool, age: f64) -> Option<Report> {
        let at = self.asked.checked_sub(Duration::try_from_secs_f64(age).ok()?)?;
        is_printable(version).then(|| Report {
            version: version.into(),
            degraded,
            at,
            ahead: self.ahead,
        })
    }

    fn read_all(&mut self) -> Result<Vec<u8>> {
        let (mut bytes, failed) = (Vec::new(), Error::io("read the origin's answer"));
        let is_compressed = self.header(CONTENT_ENCODING) == Some(ZSTD);
        let body: &mut dyn Read = match is_compressed {
            true => &mut decompress(&mut self.body).map_err(&failed)?,
            false => &mut self.body,
        };
        body.take(LONGEST_ANSWER).read_to_end(&mut bytes).map_err(&failed)?;
        Ok(bytes)
    }
}

impl<'a> Origin<'a> {
    /// Its filters, and a report on each that it could tell about.
    pub fn list(&self) -> Result<(Listing, HashMap<Name, Report>)> {
        let mut answer = self.send("/filters?names=true", None, Transfer::Large)?;
        let (bytes, mut reports) = (answer.read_all()?, HashMap::new());
        let mut parse = || {
            let fields: HashMap<&str, &RawValue> = serde_json::from_slice(&bytes).ok()?;
            let entries: Vec<&RawValue> =
                serde_json::from_str(fields.get("filters")?.get()).ok()?;
            let epoch =
                fields.get("epoch").and_then(|epoch| serde_json::from_str(epoch.get()).ok());
            let mut filters = Vec::new();
            for entry in entries {
                let entry: Value = serde_json::from_str(entry.get()).ok()?;
                let name = Name::new(entry["name"].as_str()?).ok()?;
                let (degraded, age) =
                    (entry["degraded"] == true, entry["age"].as_f64().unwrap_or(0.0));
                let report = entry["version"]
                    .as_str()
                    .and_then(|version| answer.report(version, degraded, age));
                reports.extend(report.map(|report| (name.clone(), report)));
                filters.push((name, entry["new"] == true));
            }
            Some(Listing { epoch, filters })
        };
        let listing = parse().ok_or_else(|| {
            failure("the origin sent no list of filters; is it a maybeset server?")
        })?;
        Ok((listing, reports))
    }

    pub fn digests(&self, name: &Name) -> Result<Summary> {
        let mut answer =
            self.send(&format!("/filters/{name}/digests"), None, Transfer::Snapshot)?;
        Ok(Summary::from_bytes(&answer.read_all()?)?)
    }

    /// The delta from a file that is `held` to the origin's.
    pub fn changes(&self, name: &Name, held: &Summary) -> Result<(Report, impl Read + use<'a>)> {
        let path = format!("/filters/{name}/changes");
        let answer = self.send(&path, Some(&held.to_bytes()), Transfer::Snapshot)?;
        let read_report = || {
            let version = answer.header(ETAG)?.trim_start_matches("W/").trim_matches('"');
            let age = answer.header(AGE).unwrap_or("0").parse().ok()?;
            answer.report(version, answer.header(DEGRADED) == Some("true"), age)
        };
        let report =
            read_report().ok_or_else(|| failure("the origin sent no valid ETag and age"))?;
        Ok((report, decompress(answer.body).map_err(Error::io("read the origin's answer"))?))
    }

    /// Posts the body, if there is one, and otherwise gets.
    fn send(&self, path: &str, body: Option<&[u8]>, size: Transfer) -> Result<Answer<'a>> {
        let Edge { origin, follow, sent, received, .. } = self.edge;
        let mut request = Request::get(format!("{origin}{path}")).header(ACCEPT_ENCODING, ZSTD);
        if let Some(token) = &follow.token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let asked = SystemTime::now();
        let response = match body {
            Some(body) => {
                self.client.send(request.method("POST").header(CONTENT_TYPE, BINARY), body, size)
            }
            None => self.client.send(request, (), size),
        };
        let response = response
            .map_err(|error| failure(format!("cannot reach the origin: {}", explained(error))))?;
        sent.fetch_add(body.map_or(0, |body| body.len() as u64), Relaxed);
        let (head, body) = response.into_parts();
        let date = head
            .headers
            .get(DATE)
            .and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
        let ahead = date.and_then(|date| asked.duration_since(date).ok()).unwrap_or_default();
        let body = Counted { body: body.into_reader(), bytes: received };
        let mut answer = Answer { headers: head.headers, body, asked, ahead };
        if head.status == StatusCode::OK {
            return Ok(answer);
        }
        let refusal: Value = serde_json::from_slice(&answer.read_all()?).unwrap_or_default();
        let why = refusal["error"].as_str().unwrap_or("is it a maybeset server?");
        let code = if head.status == StatusCode::PAYLOAD_TOO_LARGE {
            Code::TooLarge
        } else {
            Code::Internal
        };
        Err(Error::new(code, format!("the origin answered {}: {why}", head.status)))
    }
}
