//! The routes that act on whole filters.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use maybeset::Plan;
use maybeset::prelude::*;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::Call;
use super::trust::Trust;
use crate::keys::{Batch, text_in};
use crate::name::Name;
use crate::refusal::{Code, Refusal, Result};
use crate::room::Room;
use crate::served::Turn;
use crate::service::{Service, blocking};
use crate::{body, log};

pub async fn list(call: Call) -> Result<Response> {
    let (names_only, service) = (call.flag("names")?, call.service);
    blocking(move || {
        if let Some(edge) = &service.edge {
            edge.expect_listed()?;
        }
        let entry = |name: &Name| match (!names_only).then(|| description(&service, name, false)) {
            None => Some(json!({"name": **name})),
            Some(Ok((fields, _))) => Some(fields),
            Some(Err(refusal)) if refusal.code == Code::NotFound => None,
            Some(Err(Refusal { code, message, .. })) => {
                Some(json!({"name": **name, "error": message, "code": code.name()}))
            }
        };
        let filters: Vec<Value> = service.names()?.iter().filter_map(entry).collect();
        Ok(body::json(&json!({"filters": filters})))
    })
    .await
}

/// With `scan`, the estimates come from reading every bit. An edge copy describes a filter at any age.
fn description(service: &Service, name: &Name, scan: bool) -> Result<(Value, Trust)> {
    let synced = service.edge.as_ref().map(|edge| edge.last(name)).transpose()?;
    let served = service.folder.open(name)?;
    let standing = served.standing()?;
    let estimate = if scan { served.file.estimate()? } else { standing.estimate };
    let trust = Trust::of(&standing, synced.as_ref());
    let mut fields = trust.description(name, &standing, estimate);
    if let Some(edge) = &service.edge {
        fields.insert("stale".into(), edge.fresh(name).is_err().into());
    }
    Ok((fields.into(), trust))
}

/// The answer to a request that made the filter, if it is `new`, or found it there.
pub fn described(service: &Service, name: &Name, new: bool) -> Result<Response> {
    let (fields, trust) = description(service, name, false)?;
    let mut response = trust.stamp(body::json(&fields));
    *response.status_mut() = if new { StatusCode::CREATED } else { StatusCode::OK };
    Ok(response)
}

pub async fn describe(call: Call) -> Result<Response> {
    let scan = call.flag("scan")?;
    let (service, name, _) = call.named();
    let (fields, trust) = blocking(move || description(&service, &name, scan)).await?;
    Ok(trust.stamp(body::json(&fields)))
}

/// The fields of a JSON object, each as it was written. No body is an object without any.
fn fields_in(bytes: &[u8]) -> Result<BTreeMap<String, &RawValue>> {
    let bytes = text_in(bytes)?;
    let bytes = if bytes.trim_ascii().is_empty() { b"{}" } else { bytes };
    serde_json::from_slice(bytes)
        .map_err(|error| Refusal::invalid(format!("invalid JSON: {error}")))
}

/// What a client asks of a filter.
struct Wanted<'a> {
    /// The options that were given, which a filter that exists must agree with.
    given: Options,
    /// Those with the defaults, for a new one.
    new: Options,
    entries: Option<Batch<'a>>,
}

impl<'a> Wanted<'a> {
    fn parse(bytes: &'a [u8], most_entries: usize) -> Result<Self> {
        /// No option is longer, and parsing a long value takes many times its size in memory.
        const LONGEST: usize = 100;
        let (mut fields, mut entries) = (Map::new(), None);
        for (field, value) in fields_in(bytes)? {
            match value.get() {
                "null" => {}
                text if field == "entries" => {
                    entries = Some(Batch::parse_array(text.as_bytes(), most_entries)?)
                }
                text if text.len() > LONGEST => {
                    return Err(Refusal::invalid(format!("the value of {field:?} is too long")));
                }
                text => {
                    _ = fields.insert(field, serde_json::from_str(text).map_err(Refusal::invalid)?)
                }
            }
        }
        if entries.is_some() && *fields.entry("kind").or_insert("static".into()) != "static" {
            return Err(Refusal::invalid(
                "only a static filter takes entries; to others, add the keys",
            ));
        }
        let given = Options::from_json(&fields)?;
        given.validate()?;
        let mut new = given.clone();
        if !fields.contains_key("kind") && !fields.contains_key("capacity") {
            new = new.or_growing();
        }
        if !fields.contains_key("keyed") && !fields.contains_key("seed") {
            new = new.keyed();
        }
        let is_static =
            fields.get("kind").and_then(Value::as_str).and_then(|kind| kind.parse().ok())
                == Some(Kind::Static);
        if is_static && entries.is_none() {
            entries = Some(Batch::parse_array(b"[]", 0)?);
        }
        Ok(Self { given, new, entries })
    }

    fn make(&self, room: Room) -> Result<Filter> {
        let Some(entries) = &self.entries else {
            room.check(Plan::new(&self.new)?.bytes)?;
            return Ok(Filter::from_options(&self.new)?);
        };
        let filter = Static::from_options(&entries.keys, &self.new)?;
        room.check(filter.info()?.bytes)?;
        Ok(Filter::Static(filter))
    }

    fn check(&self, file: &FilterFile) -> Result<()> {
        file.expect(&self.given)?;
        let entries = self.entries.as_ref().map_or(&[][..], |entries| &entries.keys);
        match file.contains_many(entries)?.iter().position(|found| !found) {
            None => Ok(()),
            index => {
                let message = "the filter exists and lacks some of these entries; to replace it, \
                               upload a snapshot";
                Err(Refusal { index, ..Refusal::new(Code::Mismatch, message) })
            }
        }
    }
}

pub async fn create(call: Call) -> Result<Response> {
    let (service, name, request) = call.named();
    let received = service.bodies.read(request.into_body()).await?;
    blocking(move || {
        let received = received;
        let wanted = Wanted::parse(&received.bytes, service.limits.batch_keys)?;
        let new = service.folder.create(&name, |room| wanted.make(room))?;
        if !new {
            wanted.check(&service.folder.open(&name)?.file)?;
        }
        described(&service, &name, new)
    })
    .await
}

/// A client that sends keys to `clear` or `delete` does not mean to lose all the others.
async fn without_body(call: Call) -> Result<(Arc<Service>, Name)> {
    let (service, name, request) = call.named();
    let received = service.bodies.read(request.into_body()).await?;
    if !matches!(received.bytes.trim_ascii(), b"" | b"{}") {
        return Err(Refusal::invalid(format!(
            "this acts on the whole filter, and takes no body; to remove keys, send them to \
             /filters/{name}/remove"
        )));
    }
    Ok((service, name))
}

pub async fn delete(call: Call) -> Result<Response> {
    let (service, name) = without_body(call).await?;
    blocking(move || service.folder.delete(&name)).await?;
    let mut response = Response::new(Body::empty());
    *response.status_mut() = StatusCode::NO_CONTENT;
    Ok(response)
}

/// Does `work` in the filter's turn, and answers with its description.
async fn in_turn(
    service: Arc<Service>,
    name: Name,
    work: impl FnOnce(&Service, Turn) -> Result<()> + Send + 'static,
) -> Result<Response> {
    let turn = service.trusted(&name).await?.0.turn().await;
    blocking(move || work(&service, turn).and_then(|()| described(&service, &name, false))).await
}

pub async fn clear(call: Call) -> Result<Response> {
    let (service, name) = without_body(call).await?;
    in_turn(service, name, |service, turn| {
        turn.change(service.flush_each_change, Insert::clear)?;
        log::info("cleared", json!({"filter": *turn.served.name}));
        turn.restart()
    })
    .await
}

pub async fn flush(call: Call) -> Result<Response> {
    let (service, name, request) = call.named();
    service.bodies.read(request.into_body()).await?;
    in_turn(service, name, |_, turn| turn.flush()).await
}

pub async fn time(call: Call) -> Result<Response> {
    let (service, name, request) = call.named();
    let received = service.bodies.read(request.into_body()).await?;
    let mut fields = fields_in(&received.bytes)?;
    let mut seconds = |field| fields.remove(field).map(|value| duration(field, value)).transpose();
    let (time, max_jump) = (seconds("time")?, seconds("max_jump")?);
    if !fields.is_empty() || time.or(max_jump).is_none() {
        return Err(Refusal::invalid(r#"expected "time", "max_jump" or both, and no other field"#));
    }
    in_turn(service, name, move |service, turn| {
        turn.change(service.flush_each_change, |file| {
            max_jump.map_or(Ok(()), |limit| file.set_max_jump(limit))?;
            time.map_or(Ok(()), |time| file.advance_to(UNIX_EPOCH + time))
        })
    })
    .await
}

/// Rounds to a microsecond, lest 0.3 seconds be read as a hair less and lose a millisecond.
fn duration(field: &str, seconds: &RawValue) -> Result<Duration> {
    let seconds = seconds.get().parse().ok().filter(|seconds| (0.0..=1e12).contains(seconds));
    let seconds: f64 = seconds.ok_or_else(|| {
        Refusal::invalid(format!("invalid {field}: expected seconds, from 0 to 10^12"))
    })?;
    Ok(Duration::from_micros((seconds * 1e6).round() as u64))
}
