//! The routes that hold keys until they are committed or released.
//!
//! A claim's id is its holder's, and after the holder's first claim also a dot and its number.

use maybeset::integration::{ClaimId, Holder};
use maybeset::{Claimed, Code};
use serde_json::json;

use crate::http::body;
use crate::http::call::{Call, Reply};
use crate::http::keys::{Batch, decode};
use crate::http::media::Format;
use crate::http::response::{self, JSON, TEXT, header_value, with_metadata};
use crate::model::Error;

const ID: &str = "the id that a claim was answered with";

fn parse_id(text: &str) -> Option<ClaimId> {
    let (holder, number) = text.split_once('.').unwrap_or((text, "0"));
    Some(ClaimId { holder: holder.parse().ok()?, number: number.parse().ok()? })
}

fn id_text(ClaimId { holder, number }: ClaimId) -> String {
    if number == 0 { holder.to_string() } else { format!("{holder}.{number}") }
}

/// An empty line has no answer of its own. It is called seen, as there is nothing to act on.
fn answers_text(answers: &[Option<&str>], as_json: bool, id: &str) -> Vec<u8> {
    let words = answers.iter().map(|answer| answer.unwrap_or(Claimed::Seen.name()));
    if as_json {
        return format!("{{\"results\":{},\"claim\":\"{id}\"}}\n", json!(Vec::from_iter(words)))
            .into();
    }
    let mut text = Vec::with_capacity(5 * answers.len());
    for word in words {
        text.extend_from_slice(word.as_bytes());
        text.push(b'\n');
    }
    text
}

pub async fn claim(call: Call) -> Reply {
    let (format, limits) = (Format::of(call.request.headers())?, call.front.service.limits);
    let query = call.query();
    let (given, continued) = (query.parsed("claim", ID, parse_id)?, query.flag("continued")?);
    let lease = query.lease()?;
    let (service, name, received, memory) = call.read_body().await?;
    let answer = service.write(&name, move |writer| {
        let id = match given {
            Some(id) => id,
            None => ClaimId { holder: Holder::random()?, number: 0 },
        };
        let bytes = decode(format, &received)?;
        let batch = Batch::parse(format, &bytes, limits.batch_keys, None)?;
        let claimed = writer.claim(id, continued, lease, &batch.keys);
        let answer = |claimed: Claimed| Some(claimed.name());
        let answers = batch.by_line(claimed.map(|all| all.into_iter().map(answer).collect()))?;
        let metadata = writer.metadata()?;
        drop(writer);
        let (id, as_json) = (id_text(id), format == Format::Json);
        let text = body::from_bytes(answers_text(&answers, as_json, &id), memory);
        let mut response = response::new(if as_json { JSON } else { TEXT }, text);
        response.headers_mut().insert("maybeset-claim", header_value(&id));
        Ok(with_metadata(response, &metadata))
    });
    Ok(answer.await?)
}

pub async fn commit(call: Call) -> Reply {
    let id = call.query().required("claim", ID, parse_id)?;
    if call.front.service.catalog.folder.is_some() {
        call.write_without_body(move |writer| writer.commit(id)).await?;
        return Ok(response::empty());
    }
    let (format, limits) = (Format::of(call.request.headers())?, call.front.service.limits);
    let (service, name, received, _memory) = call.read_body().await?;
    let without_keys = Error::new(
        Code::Unsupported,
        "in front of Valkey or Redis, a commit takes the claim's new keys as its body",
    );
    if received.is_empty() {
        return Err(without_keys.into());
    }
    let was_held = service.write(&name, move |writer| {
        let bytes = decode(format, &received)?;
        let batch = Batch::parse(format, &bytes, limits.batch_keys, None)?;
        if batch.keys.is_empty() {
            Err(without_keys)
        } else {
            writer.commit_with_keys(id, &batch.keys)
        }
    });
    Ok(response::flags(&[was_held.await?]))
}

pub async fn release(call: Call) -> Reply {
    let id = call.query().required("claim", ID, parse_id)?;
    call.write_without_body(move |writer| writer.release(id.holder)).await?;
    Ok(response::empty())
}

pub async fn renew(call: Call) -> Reply {
    let parse = |ids: &str| ids.split(',').map(|id| Some(parse_id(id)?.holder)).collect();
    let holders: Vec<_> = call.query().required("claim", ID, parse)?;
    let lease = call.query().lease()?;
    let have_claims = call.write_without_body(move |writer| writer.renew(&holders, lease)).await?;
    Ok(response::flags(&have_claims))
}
