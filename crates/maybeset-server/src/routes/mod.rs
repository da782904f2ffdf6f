//! Routing, and what is done around each request: access, metrics and the log.

mod batch;
mod filters;
mod openapi;
mod pages;
mod snapshot;
mod table;
pub mod trust;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::HttpBody;
use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, Request};
use axum::http::header::{CONNECTION, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::response::Response;
use axum::routing::{MethodFilter, on};
use serde_json::json;
pub use table::ROUTES;

use crate::name::Name;
use crate::refusal::{Code, Refusal, Result};
use crate::service::Service;
use crate::{Grade, log};

type Handler = fn(Call) -> Pin<Box<dyn Future<Output = Result<Response>> + Send>>;

pub struct Route {
    /// Its name in the metrics, the log and the OpenAPI document.
    pub id: &'static str,
    method: Method,
    path: &'static str,
    /// The grade of token that it needs, if it tells anything about the filters.
    grade: Option<Grade>,
    /// Whether it changes a file, which an edge copy refuses to do.
    writes: bool,
    /// If not, and it names a filter, a query is refused: `add?key=a` must not seem to succeed.
    reads_query: bool,
    handler: Handler,
}

/// A request that has been let through.
struct Call {
    service: Arc<Service>,
    request: Request,
    name: Option<Name>,
}

impl Call {
    /// The parts of a call on a route that names a filter.
    fn named(self) -> (Arc<Service>, Name, Request) {
        (self.service, self.name.expect("the route's path has a name"), self.request)
    }

    /// Whether the query has `name=true`.
    fn flag(&self, name: &str) -> Result<bool> {
        match parameter(&self.request, name)?.as_deref() {
            Some(b"true") => Ok(true),
            Some(b"false") | None => Ok(false),
            Some(_) => Err(Refusal::invalid(format!("invalid {name}: expected true or false"))),
        }
    }
}

/// The bytes of the one parameter that a route takes, decoded as a form's are.
fn parameter(request: &Request, name: &str) -> Result<Option<Vec<u8>>> {
    let Some(query) = request.uri().query().filter(|query| !query.is_empty()) else {
        return Ok(None);
    };
    let value = query.strip_prefix(name).and_then(|rest| rest.strip_prefix('='));
    let value = value.filter(|value| !value.contains('&')).ok_or_else(|| {
        Refusal::invalid(format!("invalid query: expected only `{name}=`, with any `&` as %26"))
    })?;
    Ok(Some(percent_encoding::percent_decode_str(&value.replace('+', " ")).collect()))
}

pub fn router(service: &Arc<Service>) -> Router {
    let mut router = Router::new();
    for (index, route) in ROUTES.iter().enumerate() {
        let service = service.clone();
        let method = MethodFilter::try_from(route.method.clone()).expect("a usual method");
        let handler = move |names, request| answer(service, index, names, request);
        router = router.route(route.path, on(method, handler));
    }
    let unknown = |code, status| {
        let service = service.clone();
        move |request: Request| async move {
            let (method, path) = (request.method(), request.uri().path());
            let message = format!("there is no route {method} {path}; see /openapi.json");
            let refusal = service.access.admit(&request, None).err();
            let refusal = refusal.unwrap_or(Refusal::new(code, message).with_status(status));
            service.requests.count_unknown(refusal.status);
            refuse(refusal, !request.body().is_end_stream())
        }
    };
    router
        .fallback(unknown(Code::NotFound, StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(unknown(Code::Invalid, StatusCode::METHOD_NOT_ALLOWED))
        .with_state(())
}

async fn answer(
    service: Arc<Service>,
    index: usize,
    names: Result<RawPathParams, RawPathParamsRejection>,
    request: Request,
) -> Response {
    let (route, started) = (&ROUTES[index], Instant::now());
    let name = names.as_ref().map_or(Some("?"), |names| Some(names.iter().next()?.1));
    let has_body = !request.body().is_end_stream();
    let result = match admit(&service, route, name, request) {
        Ok(call) => (route.handler)(call).await,
        Err(refusal) => Err(refusal),
    };
    let response = result.unwrap_or_else(|refusal| {
        if matches!(refusal.status, StatusCode::INTERNAL_SERVER_ERROR) {
            log::error(
                "failed",
                json!({"route": route.id, "filter": name, "error": refusal.message}),
            );
        }
        refuse(refusal, has_body)
    });
    let (status, took) = (response.status(), started.elapsed());
    service.requests.count(index, status, took);
    if service.log_requests {
        let (status, seconds) = (status.as_u16(), took.as_secs_f64());
        log::info(
            "request",
            json!({"route": route.id, "filter": name, "status": status, "seconds": seconds}),
        );
    }
    response
}

/// A body that was left unread ends the connection, and a client that is not told so would lose its
/// next request.
fn refuse(refusal: Refusal, has_body: bool) -> Response {
    let mut response = refusal.into_response();
    if has_body {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

fn admit(
    service: &Arc<Service>,
    route: &Route,
    name: Option<&str>,
    request: Request,
) -> Result<Call> {
    service.access.admit(&request, route.grade)?;
    if route.writes && service.edge.is_some() {
        let message = "this is a read-only edge copy; send changes to its origin";
        return Err(Refusal::new(Code::ReadOnly, message));
    }
    let has_query = request.uri().query().is_some_and(|query| !query.is_empty());
    if has_query && name.is_some() && !route.reads_query {
        return Err(Refusal::invalid("this route takes no query; keys and options go in the body"));
    }
    Ok(Call { service: service.clone(), name: name.map(Name::new).transpose()?, request })
}
