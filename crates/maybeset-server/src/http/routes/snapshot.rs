//! Whole filters in and out. Both ways they pass through a temporary file, so that a slow client
//! holds neither memory nor the filter's lock.

use axum::body::HttpBody;
use axum::http::header::{CACHE_CONTROL, CONTENT_LENGTH, ETAG, IF_MATCH, IF_NONE_MATCH};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::Response;
use maybeset::Code;
use maybeset::integration::Replace;

use super::filters::description;
use crate::http::body;
use crate::http::call::{Call, Reply};
use crate::http::response::{self, BINARY, HttpError, with_header, with_metadata, with_status};
use crate::model::{Error, Metadata, blocking};

/// Whether an `If-None-Match` header names this version.
fn has_version(tags: &HeaderValue, version: &str) -> bool {
    let mut tags = tags.to_str().unwrap_or_default().split(',').map(str::trim);
    tags.any(|tag| tag == "*" || version == tag.trim_start_matches("W/").trim_matches('"'))
}

fn with_etag(mut response: Response, metadata: &Metadata) -> Response {
    let tag = response::header_value(&format!("\"{}\"", metadata.version()));
    response.headers_mut().insert(ETAG, tag);
    with_metadata(with_header(response, CACHE_CONTROL, "no-store"), metadata)
}

pub async fn download(call: Call) -> Reply {
    let (front, name, request) = call.into_parts();
    if let Some(tags) = request.headers().get(IF_NONE_MATCH).cloned() {
        let metadata = front.service.write(&name, |writer| writer.settled_metadata()).await?;
        if has_version(&tags, metadata.version()) {
            let response = with_status(Response::default(), StatusCode::NOT_MODIFIED);
            return Ok(with_etag(response, &metadata));
        }
    }
    let permit = front.downloads.clone().acquire_owned().await;
    let (file, len, metadata) = front.service.write(&name, |writer| writer.export()).await?;
    let mut response = response::new(BINARY, body::from_file(file, permit));
    response.headers_mut().insert(CONTENT_LENGTH, len.into());
    Ok(with_etag(response, &metadata))
}

/// What an upload's headers allow it to replace.
fn condition(headers: &HeaderMap) -> Result<Replace, Error> {
    let version =
        |tag: &HeaderValue| u64::from_str_radix(tag.to_str().ok()?.trim_matches('"'), 16).ok();
    let invalid =
        || Error::invalid("an upload takes If-Match with one version, or If-None-Match: *");
    match (headers.get(IF_MATCH), headers.get(IF_NONE_MATCH)) {
        (None, None) => Ok(Replace::Anything),
        (None, Some(tags)) if tags == "*" => Ok(Replace::Nothing),
        (Some(tag), None) => version(tag).map(Replace::Version).ok_or_else(invalid),
        _ => Err(invalid()),
    }
}

pub async fn upload(call: Call) -> Reply {
    let (front, name, request) = call.into_parts();
    let replace = condition(request.headers())?;
    let permit = front.uploads.clone().acquire_owned().await;
    let work = move || -> Reply {
        let (_permit, folder) = (permit, &front.service.folder);
        let len = request.body().size_hint().lower();
        let file = folder.receive(
            &name,
            replace != Replace::Nothing,
            len,
            body::pieces(request.into_body()),
        )?;
        let new = folder.install(&name, &file, replace).map_err(|error| match error.code {
            // The damage is in what the client sent, not in the server's file.
            Code::Damaged => HttpError { status: StatusCode::BAD_REQUEST, error },
            _ => error.into(),
        })?;
        Ok(description(&front.service, &name, new)?)
    };
    blocking(|| Ok(work())).await?
}
