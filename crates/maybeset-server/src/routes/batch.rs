//! The routes that take keys.

use std::sync::atomic::Ordering::Relaxed;

use axum::http::header::{ACCEPT, CACHE_CONTROL, HeaderValue};
use axum::response::Response;
use maybeset::prelude::*;
use serde_json::json;

use super::trust::Trust;
use super::{Call, parameter};
use crate::body::{Received, Share};
use crate::keys::{Batch, Format, Sent};
use crate::refusal::{Refusal, Result};
use crate::served::{Served, Standing, Turn};
use crate::service::{Service, blocking};
use crate::{body, log};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    Check,
    Count,
    /// The client has found that the filter reports these keys wrongly.
    Report,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Add,
    AddIfAbsent,
    Remove,
}

enum Answers {
    Flags(Vec<bool>),
    Counts(Vec<u32>),
}

impl Answers {
    fn into_response(self, as_json: bool, trust: Trust, share: Share) -> Response {
        let mut text = Vec::new();
        let end = if as_json { b',' } else { b'\n' };
        if as_json {
            text.extend(b"{\"results\":[");
        }
        match self {
            Self::Flags(flags) if as_json => {
                text.reserve(6 * flags.len() + 128);
                flags
                    .into_iter()
                    .for_each(|flag| text.extend(if flag { "true," } else { "false," }.as_bytes()));
            }
            Self::Flags(flags) => {
                text.extend(flags.into_iter().flat_map(|flag| [b'0' + u8::from(flag), end]))
            }
            Self::Counts(counts) => {
                for count in counts {
                    text.extend(itoa::Buffer::new().format(count).bytes().chain([end]));
                }
            }
        }
        if as_json {
            text.pop_if(|last| *last == end);
            text.push(b']');
            trust.finish_json(&mut text);
        }
        let media = if as_json { body::JSON } else { body::TEXT };
        trust.stamp(body::response(media, share.into_body(text)))
    }
}

pub async fn check_one(call: Call) -> Result<Response> {
    let (service, name, request) = call.named();
    let key = parameter(&request, "key")?.ok_or_else(|| Refusal::invalid("expected `?key=KEY`"))?;
    let (served, synced) = service.trusted(&name).await?;
    let standing = served.standing()?;
    let found = served.file.contains(key)?;
    count_lookups(&served, &standing, &[found]);
    let as_json = request
        .headers()
        .get(ACCEPT)
        .is_some_and(|accept| accept.as_bytes().starts_with(body::JSON.as_bytes()));
    let trust = Trust::of(&standing, synced.as_ref());
    let mut response = if as_json {
        Answers::Flags(vec![found]).into_response(true, trust, Share::default())
    } else {
        trust.stamp(body::response(body::TEXT, if found { "1\n" } else { "0\n" }))
    };
    // A cached "absent" would outlive the key's arrival.
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

pub async fn look_up(call: Call, lookup: Lookup) -> Result<Response> {
    let (service, name, request) = call.named();
    let format = Format::of(request.headers())?;
    let received = service.bodies.read(request.into_body()).await?;
    let (served, synced) = service.trusted(&name).await?;
    let small = received.bytes.len() <= body::SMALL;
    let work = move || {
        let Received { bytes, share } = received;
        let batch = Batch::parse(format, &bytes, service.limits.batch_keys)?;
        let standing = served.standing()?;
        let answers =
            answer(&served, &standing, &batch, lookup).map_err(|refusal| batch.locate(refusal))?;
        let trust = Trust::of(&standing, synced.as_ref());
        Ok(answers.into_response(format == Format::Json, trust, share))
    };
    if small { work() } else { blocking(work).await }
}

fn answer(served: &Served, standing: &Standing, batch: &Batch, lookup: Lookup) -> Result<Answers> {
    Ok(match lookup {
        Lookup::Count => Answers::Counts(batch.align(served.file.count_many(&batch.keys)?)),
        Lookup::Check => {
            let found = served.file.contains_many(&batch.keys)?;
            count_lookups(served, standing, &found);
            Answers::Flags(batch.align(found))
        }
        Lookup::Report => Answers::Flags(batch.align(report(served, standing, &batch.keys)?)),
    })
}

fn count_lookups(served: &Served, standing: &Standing, found: &[bool]) {
    let absent = found.iter().filter(|found| !**found).count() as u64;
    served.usage.checked.fetch_add(found.len() as u64, Relaxed);
    standing.breaker.absent(absent);
}

/// Tells the breaker of each key that the filter does report, and says which ones counted.
fn report(served: &Served, standing: &Standing, keys: &[Sent]) -> Result<Vec<bool>> {
    let Standing { breaker, info, .. } = standing;
    let was_open = breaker.is_open();
    let counted = (keys.iter().zip(served.file.contains_many(keys)?))
        .map(|(key, found)| Ok(found && breaker.false_positive(key)?))
        .collect();
    if breaker.is_open() && !was_open {
        let observed = breaker.observed().rate;
        log::warn(
            "degraded",
            json!({"filter": *served.name, "observed_rate": observed, "rate": info.rate}),
        );
    }
    counted
}

pub async fn change(call: Call, change: Change) -> Result<Response> {
    let (service, name, request) = call.named();
    let format = Format::of(request.headers())?;
    let received = service.bodies.read(request.into_body()).await?;
    let turn = service.trusted(&name).await?.0.turn().await;
    blocking(move || {
        let Received { bytes, share } = received;
        let batch = Batch::parse(format, &bytes, service.limits.batch_keys)?;
        let flags =
            apply(&service, &turn, &batch.keys, change).map_err(|refusal| batch.locate(refusal))?;
        let trust = Trust::of(&*turn.standing()?, None);
        drop(turn);
        Ok(Answers::Flags(batch.align(flags)).into_response(format == Format::Json, trust, share))
    })
    .await
}

fn apply(service: &Service, turn: &Turn, keys: &[Sent], change: Change) -> Result<Vec<bool>> {
    let before = turn.standing()?;
    if change != Change::Remove {
        service.folder.room_to_grow(before.info.bytes).check_growth(&before, keys.len())?;
    }
    let flags = turn.change(service.flush_each_change, |file| match change {
        Change::Add => file.insert_many(keys),
        Change::AddIfAbsent => file.insert_many_if_absent(keys),
        Change::Remove => file.remove_many(keys),
    })?;
    service.folder.note_growth(turn.standing()?.info.bytes.saturating_sub(before.info.bytes));
    let usage = &turn.served.usage;
    let counter = if change == Change::Remove { &usage.removed } else { &usage.added };
    counter.fetch_add(keys.len() as u64, Relaxed);
    Ok(flags)
}
