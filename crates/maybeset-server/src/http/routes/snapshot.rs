//! Whole filters in and out. Both ways they pass through a temporary file, so that a slow client
//! holds neither memory nor the filter's lock.

use std::fs::File;

use axum::body::HttpBody;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_LENGTH, ETAG, IF_NONE_MATCH};
use axum::response::Response;
use maybeset::Code;
use maybeset::integration::Replace;

use super::filters::description;
use crate::http::body;
use crate::http::call::{Call, Reply};
use crate::http::conditions::{has_version, replaceable};
use crate::http::response::{self, BINARY, HttpError, with_header, with_metadata, with_status};
use crate::model::{Metadata, Name, Result, Service, Share, blocking};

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
    let size = front.service.read(&name, true, |reader| Ok(reader.metadata.state.info.bytes));
    let space = front.downloads.grow(Share::default(), size.await?).await;
    let (file, len, metadata) = front.service.write(&name, |writer| writer.export()).await?;
    let mut response = response::new(BINARY, body::from_file(file, space));
    response.headers_mut().insert(CONTENT_LENGTH, len.into());
    Ok(with_etag(response, &metadata))
}

/// Copies the body to a temporary file, and has `install` use that on a thread that may block.
pub async fn receive<T: Send + 'static>(
    call: Call,
    may_replace: bool,
    install: impl FnOnce(&Service, &Name, &File) -> Result<T> + Send + 'static,
) -> Result<T, HttpError> {
    let (front, name, request) = call.into_parts();
    let mut space = front.uploads.grow(Share::default(), 0).await;
    let work = move || {
        let len = request.body().size_hint().lower();
        let pieces = body::pieces(request.into_body(), &front.uploads, &mut space);
        let file = front.service.folder.receive(&name, may_replace, len, pieces)?;
        install(&front.service, &name, &file).map_err(|error| match error.code {
            // The damage is in what the client sent, not in the server's file.
            Code::Damaged => HttpError { status: StatusCode::BAD_REQUEST, error },
            _ => error.into(),
        })
    };
    blocking(|| Ok(work())).await?
}

pub async fn upload(call: Call) -> Reply {
    let replace = replaceable(call.request.headers())?;
    let installed = receive(call, replace != Replace::Nothing, move |service, name, file| {
        description(service, name, service.folder.install(name, file, replace)?.new)
    });
    installed.await
}
