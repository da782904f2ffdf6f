//! The routes that say what matched.

use std::io::Write;

use axum::http::header::CACHE_CONTROL;
use axum::response::Response;
use maybeset::{Code, Unit};
use serde_json::json;

use super::batch::{accepts_json, json_end};
use crate::http::body;
use crate::http::call::{Call, Reply};
use crate::http::keys::{Batch, RawKey, decode};
use crate::http::media::Format;
use crate::http::response::{self, JSON, TEXT, with_header, with_metadata};
use crate::model::{Error, Reader, Result, Share};

/// The texts that are searched at a time.
const PART: usize = 1024;

const UNITS: [(&str, Unit); 3] =
    [("bytes", Unit::Bytes), ("chars", Unit::Chars), ("utf16", Unit::Utf16)];

/// What the answer is to be like.
#[derive(Clone, Copy)]
struct Wanted {
    as_json: bool,
    unit: (&'static str, Unit),
    overlapping: bool,
    most_spans: usize,
}

impl Wanted {
    /// JSON has strings and not bytes, so there the offsets count characters by default.
    fn of(call: &Call, as_json: bool) -> Result<Self> {
        let unit = match call.query().bytes("unit") {
            None => UNITS[usize::from(as_json)],
            Some(name) => (UNITS.into_iter().find(|(known, _)| known.as_bytes() == name))
                .ok_or_else(|| Error::invalid("expected `unit` to be bytes, chars or utf16"))?,
        };
        let most_spans = call.front.service.limits.batch_keys;
        Ok(Self { as_json, unit, overlapping: call.query().flag("overlapping")?, most_spans })
    }

    /// Gives the entry of each text: a JSON array, or a line.
    fn entries(self, reader: &Reader<'_>, texts: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
        let (mut entries, mut count) = (Vec::with_capacity(texts.len()), 0);
        for texts in texts.chunks(PART) {
            let matches = reader.matches(texts)?;
            for (index, text) in texts.iter().enumerate() {
                let spans: Vec<_> = match self.overlapping {
                    true => matches.overlapping(index).collect(),
                    false => matches.spans(index).collect(),
                };
                count += spans.len();
                if count > self.most_spans {
                    let message = format!(
                        "there are over {} matches (--max-batch); send less text",
                        self.most_spans
                    );
                    return Err(Error::new(Code::TooLarge, message));
                }
                let mut entry = Vec::new();
                for (bytes, span) in
                    spans.iter().zip(self.unit.1.convert(text, spans.iter().cloned()))
                {
                    let (start, end) = (span.start, span.end);
                    // Writing to memory cannot fail.
                    let _ = match (self.as_json, self.overlapping) {
                        (false, _) => write!(entry, "{start}-{end} "),
                        // Their texts together could be many times the size of the request.
                        (true, true) => write!(entry, r#"{{"start":{start},"end":{end}}},"#),
                        (true, false) => {
                            let text = json!(String::from_utf8_lossy(&text[bytes.clone()]));
                            write!(entry, r#"{{"start":{start},"end":{end},"text":{text}}},"#)
                        }
                    };
                }
                entry.pop();
                entries.push(entry);
            }
        }
        Ok(entries)
    }

    fn response(self, entries: &[Vec<u8>], reader: &Reader<'_>, memory: Share) -> Response {
        let mut text = Vec::new();
        if self.as_json {
            text.extend(format!(r#"{{"unit":"{}","results":["#, self.unit.0).bytes());
            entries.iter().for_each(|entry| text.extend([b"[", &entry[..], b"],"].concat()));
            json_end(&mut text, &reader.metadata);
        } else {
            entries.iter().for_each(|entry| text.extend(entry.iter().chain(b"\n")));
        }
        let media = if self.as_json { JSON } else { TEXT };
        with_metadata(response::new(media, body::from_bytes(text, memory)), &reader.metadata)
    }
}

pub async fn of_one(call: Call) -> Reply {
    let text = call.query().bytes("key").ok_or_else(|| Error::invalid("expected `?key=TEXT`"))?;
    let wanted = Wanted::of(&call, accepts_json(call.request.headers()))?;
    let (front, name, _) = call.into_parts();
    let answer = front.service.read(&name, false, move |reader| {
        Ok(wanted.response(&wanted.entries(reader, &[&text])?, reader, Share::default()))
    });
    Ok(with_header(answer.await?, CACHE_CONTROL, "no-store"))
}

pub async fn of_batch(call: Call) -> Reply {
    let format = Format::of(call.request.headers())?;
    let wanted = Wanted::of(&call, format == Format::Json)?;
    let (service, name, received, memory) = call.read_body().await?;
    let answer = service.read(&name, false, move |reader| {
        let bytes = decode(format, &received)?;
        let batch = Batch::parse(format, &bytes, wanted.most_spans, None)?;
        let texts = batch.keys.iter().enumerate().map(|(index, key)| match key {
            RawKey::Bytes(text) => Ok(&**text),
            _ => Err(Error::bad_key(index, "expected text, as a number has no spans")),
        });
        let entries =
            texts.collect::<Result<Vec<_>>>().and_then(|texts| wanted.entries(reader, &texts));
        Ok(wanted.response(&batch.by_line(entries)?, reader, memory))
    });
    Ok(answer.await?)
}
