//! What a handler is given and what it returns.

use std::pin::Pin;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::Request;
use axum::http::Method;
use axum::response::Response;
use tokio::sync::Semaphore;

use super::body::{BodyReader, MemoryPermit};
use super::metrics::{Requests, Samples};
use super::response::HttpError;
use crate::config::Grade;
use crate::model::{Error, Name, Result, Service};

pub type Reply = Result<Response, HttpError>;
pub type Handler = fn(Call) -> Pin<Box<dyn Future<Output = Reply> + Send>>;

pub struct Route {
    /// Its name in the metrics, the log and the OpenAPI document.
    pub id: &'static str,
    pub method: Method,
    pub path: &'static str,
    /// The grade of token that it needs, if it tells anything about the filters.
    pub grade: Option<Grade>,
    /// Whether it changes a file, which an edge copy refuses to do.
    pub writes: bool,
    /// If not, and it names a filter, a query is refused: `add?key=a` must not seem to succeed.
    pub reads_query: bool,
    pub handler: Handler,
}

/// What every request shares.
pub struct Front {
    pub service: Arc<Service>,
    pub routes: &'static [Route],
    /// On loopback, the names other than its own that the server answers to.
    pub hosts: Option<Vec<String>>,
    pub bodies: BodyReader,
    pub uploads: Arc<Semaphore>,
    pub downloads: Arc<Semaphore>,
    pub requests: Requests,
    pub samples: Samples,
    pub log_requests: bool,
}

/// A request that has passed the checks of access.
pub struct Call {
    pub front: Arc<Front>,
    pub request: Request,
    pub name: Option<Name>,
    /// The grade of its token.
    pub grade: Grade,
}

impl Call {
    /// The parts of a call on a route that names a filter.
    pub fn into_parts(self) -> (Arc<Front>, Name, Request) {
        (self.front, self.name.expect("the route's path has a name"), self.request)
    }

    /// The parts of a call on a route that names a filter, with all of its body.
    pub async fn read_body(self) -> Result<(Arc<Service>, Name, Bytes, MemoryPermit), HttpError> {
        let (front, name, request) = self.into_parts();
        let (body, memory) = front.bodies.read(request.into_body()).await?;
        Ok((front.service.clone(), name, body, memory))
    }

    /// The bytes of the one parameter that a route takes, decoded as a form's are.
    pub fn parameter(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(query) = self.request.uri().query().filter(|query| !query.is_empty()) else {
            return Ok(None);
        };
        let value = query.strip_prefix(name).and_then(|rest| rest.strip_prefix('='));
        let value = value.filter(|value| !value.contains('&')).ok_or_else(|| {
            Error::invalid(format!("invalid query: expected only `{name}=`, with any `&` as %26"))
        })?;
        Ok(Some(percent_encoding::percent_decode_str(&value.replace('+', " ")).collect()))
    }

    /// Whether the query is `name`, `name=` or `name=true`.
    pub fn flag(&self, name: &str) -> Result<bool> {
        if self.request.uri().query() == Some(name) {
            return Ok(true);
        }
        match self.parameter(name)?.as_deref() {
            Some(b"" | b"true") => Ok(true),
            Some(b"false") | None => Ok(false),
            Some(_) => Err(Error::invalid(format!("invalid {name}: expected true or false"))),
        }
    }
}
