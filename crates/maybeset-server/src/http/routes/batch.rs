//! The routes that take keys.

use std::io::Write;

use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CACHE_CONTROL};
use axum::response::Response;
use maybeset::{Change, Code};
use serde_json::json;

use crate::http::body;
use crate::http::call::{Call, Reply};
use crate::http::keys::{Batch, decode};
use crate::http::media::Format;
use crate::http::response::{self, JSON, TEXT, with_guard_status, with_header, with_metadata};
use crate::model::{Error, Metadata, Share};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    Check,
    Count,
    /// The client has found that the filter reports these keys wrongly.
    Report,
}

enum Answers {
    Flags(Vec<bool>),
    Counts(Vec<u32>),
}

impl Answers {
    fn into_response(self, as_json: bool, metadata: &Metadata, memory: Share) -> Response {
        let mut text = Vec::new();
        let end = if as_json { b',' } else { b'\n' };
        if as_json {
            text.extend(b"{\"results\":[");
        }
        match self {
            Self::Flags(flags) if as_json => {
                text.reserve(6 * flags.len() + 128);
                for flag in flags {
                    text.extend(if flag { "true," } else { "false," }.as_bytes());
                }
            }
            Self::Flags(flags) => text = response::flag_lines(&flags),
            Self::Counts(counts) => {
                for count in counts {
                    text.extend(itoa::Buffer::new().format(count).bytes().chain([end]));
                }
            }
        }
        if as_json {
            json_end(&mut text, metadata);
        }
        let media = if as_json { JSON } else { TEXT };
        with_metadata(response::new(media, body::from_bytes(text, memory)), metadata)
    }
}

/// Closes the array of results, whose items are each followed by a comma, and then the answer.
pub fn json_end(text: &mut Vec<u8>, metadata: &Metadata) {
    text.pop_if(|last| *last == b',');
    let (version, age) = (json!(metadata.version()), json!(metadata.age()));
    let (rate, degraded) = (&metadata.state.rate, metadata.is_degraded());
    // Writing to memory cannot fail.
    let _ = writeln!(
        text,
        r#"],"version":{version},"estimated_rate":{rate},"degraded":{degraded},"age":{age}}}"#
    );
}

pub fn accepts_json(headers: &HeaderMap) -> bool {
    headers.get(ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(JSON.as_bytes()))
}

pub async fn check_one(call: Call) -> Reply {
    let key = call.query().bytes("key").ok_or_else(|| Error::invalid("expected `?key=KEY`"))?;
    let (front, name, request) = call.into_parts();
    let as_json = accepts_json(request.headers());
    let answer = front.service.read(&name, true, move |reader| {
        let (found, metadata) = (reader.check_one(key)?, &reader.metadata);
        Ok(if as_json {
            Answers::Flags(vec![found]).into_response(true, metadata, Share::default())
        } else {
            with_metadata(response::new(TEXT, if found { "1\n" } else { "0\n" }), metadata)
        })
    });
    // A cached "absent" would outlive the key's arrival.
    Ok(with_header(answer.await?, CACHE_CONTROL, "no-store"))
}

pub async fn look_up(call: Call, lookup: Lookup) -> Reply {
    let (format, limits) = (Format::of(call.request.headers())?, call.front.service.limits);
    let is_for_guard = call.query().flag("guard")?;
    let (service, name, received, memory) = call.read_body().await?;
    let is_quick = received.bytes.len() <= body::SMALL && lookup != Lookup::Report;
    let answer = service.read(&name, is_quick, move |reader| {
        let bytes = decode(format, &received)?;
        let batch = Batch::parse(format, &bytes, limits.batch_keys, None)?;
        let keys = &batch.keys;
        let mut status = None;
        let answers = match lookup {
            Lookup::Check if is_for_guard => {
                let found = reader.check_for_guard(keys);
                status = found.as_ref().ok().map(|(_, status)| *status);
                let found = found.map(|(found, _)| found);
                Answers::Flags(batch.by_line(found)?)
            }
            Lookup::Check => Answers::Flags(batch.by_line(reader.check(keys))?),
            Lookup::Count => Answers::Counts(batch.by_line(reader.count(keys))?),
            Lookup::Report => Answers::Flags(batch.by_line(reader.report_false_positives(keys))?),
        };
        let response = answers.into_response(format == Format::Json, &reader.metadata, memory);
        Ok(match status {
            Some(status) => with_guard_status(response, status),
            None => response,
        })
    });
    Ok(answer.await?)
}

pub async fn change(call: Call, how: Change) -> Reply {
    let (format, limits) = (Format::of(call.request.headers())?, call.front.service.limits);
    let is_careful = how == Change::Remove && !call.query().flag("force")?;
    let (service, name, received, memory) = call.read_body().await?;
    let answer = service.write(&name, move |writer| {
        let bytes = decode(format, &received)?;
        let batch = Batch::parse(format, &bytes, limits.batch_keys, Some(writer.rules()?))?;
        let flags = batch.by_line(match is_careful {
            true => writer.remove_with_care(&batch.keys).map_err(with_advice_to_force),
            false => writer.change(how, &batch.keys),
        })?;
        let metadata = writer.metadata()?;
        drop(writer);
        let mut response =
            Answers::Flags(flags).into_response(format == Format::Json, &metadata, memory);
        if batch.skipped > 0 {
            response.headers_mut().insert("maybeset-skipped", batch.skipped.into());
        }
        Ok(response)
    });
    Ok(answer.await?)
}

fn with_advice_to_force(mut error: Error) -> Error {
    if error.code == Code::Mismatch {
        error.message += "; remove only keys that you added, once each, or add `?force`";
    }
    error
}
