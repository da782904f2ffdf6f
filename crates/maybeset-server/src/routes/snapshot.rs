//! Whole filters in and out. Both ways they pass through a temporary file, so that a slow client
//! holds neither memory nor the filter's lock.

use std::io::Seek;
use std::sync::Arc;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, ETAG, IF_MATCH, IF_NONE_MATCH};
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use maybeset::{FilterFile, Query};

use super::trust::Trust;
use super::{Call, filters};
use crate::body;
use crate::name::Name;
use crate::refusal::{Code, Refusal, Result};
use crate::served::header;
use crate::service::{Service, blocking};

/// Whether an `If-None-Match` header names this version.
fn names(tags: &HeaderValue, version: &HeaderValue) -> bool {
    let tags = tags.to_str().unwrap_or_default();
    tags.split(',')
        .map(str::trim)
        .any(|tag| tag == "*" || version == tag.trim_start_matches("W/").trim_matches('"'))
}

fn tagged(mut response: Response, trust: Trust) -> Response {
    let tag = header(format!("\"{}\"", trust.version.to_str().unwrap_or_default()));
    response.headers_mut().insert(ETAG, tag);
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    trust.stamp(response)
}

/// Does `work` on a filter that nobody is changing, and says what an answer about it should carry.
async fn at_rest<T: Send + 'static>(
    service: &Arc<Service>,
    name: &Name,
    work: impl FnOnce(&Service, &FilterFile) -> Result<T> + Send + 'static,
) -> Result<(T, Trust)> {
    let (served, synced) = service.trusted(name).await?;
    let (service, turn) = (service.clone(), served.turn().await);
    blocking(move || {
        turn.at_rest(|version| {
            let mut trust = Trust::of(&*turn.standing()?, synced.as_ref());
            if synced.is_none() {
                trust.version = version;
            }
            Ok((work(&service, &served.file)?, trust))
        })
    })
    .await
}

pub async fn download(call: Call) -> Result<Response> {
    let (service, name, request) = call.named();
    if let Some(tags) = request.headers().get(IF_NONE_MATCH).cloned()
        && let ((), trust) = at_rest(&service, &name, |_, _| Ok(())).await?
        && names(&tags, &trust.version)
    {
        let mut response = Response::new(Body::empty());
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        return Ok(tagged(response, trust));
    }
    let share = service.downloads.start().await;
    let ((spool, len), trust) = at_rest(&service, &name, |service, file| {
        let mut spool = service.folder.spool()?;
        file.write_to(&mut spool)?;
        let len = spool.stream_position().and_then(|len| spool.rewind().map(|()| len));
        Ok((spool, len.map_err(Refusal::io("read the snapshot"))?))
    })
    .await?;
    Ok(tagged(body::response(body::BINARY, body::stream(spool, len, share)), trust))
}

pub async fn upload(call: Call) -> Result<Response> {
    let (service, name, request) = call.named();
    if request.headers().contains_key(IF_MATCH) {
        return Err(Refusal::invalid("an upload takes no If-Match: it replaces whatever is there"));
    }
    let replace = match request.headers().get(IF_NONE_MATCH) {
        None => true,
        Some(tags) if tags == "*" => false,
        Some(_) => return Err(Refusal::invalid("an upload's If-None-Match can only be `*`")),
    };
    let share = service.uploads.start().await;
    let (room, spool) = {
        let (service, name) = (service.clone(), name.clone());
        blocking(move || {
            if !replace && service.folder.list()?.contains_key(&name) {
                return Err(Refusal::new(Code::Exists, format!("{}: already exists", name.file())));
            }
            Ok((service.folder.room_for(&name)?, service.folder.spool()?))
        })
        .await?
    };
    let spool = body::spool(request.into_body(), spool, move |len| room.check_file(len)).await?;
    blocking(move || {
        let _share = share;
        let new = service.folder.install(&name, &spool, replace)?;
        filters::described(&service, &name, new)
    })
    .await
}
