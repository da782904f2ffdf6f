//! Every route. `openapi.json` describes each under its id.

mod batch;
mod changes;
mod claims;
mod filters;
mod guard;
mod openapi;
mod pages;
mod snapshot;
mod spans;

use axum::http::Method;
use maybeset::Change;

use self::batch::Lookup;
use crate::config::Grade::{self, Add, Admin, Query, Snapshot};
use crate::http::call::{Handler, Route};

const fn route(
    id: &'static str,
    method: Method,
    path: &'static str,
    grade: Option<Grade>,
    handler: Handler,
) -> Route {
    Route {
        id,
        method,
        path,
        grade,
        writes: false,
        parameters: &[],
        is_conditional: false,
        handler,
    }
}

const fn writing(
    id: &'static str,
    method: Method,
    path: &'static str,
    grade: Grade,
    handler: Handler,
) -> Route {
    let mut route = route(id, method, path, Some(grade), handler);
    route.writes = true;
    route
}

impl Route {
    const fn taking(mut self, parameters: &'static [&'static str]) -> Self {
        self.parameters = parameters;
        self
    }

    const fn conditional(mut self) -> Self {
        self.is_conditional = true;
        self
    }
}

#[rustfmt::skip]
pub static ROUTES: [Route; 38] = [
    route("status", Method::GET, "/", None, |_| Box::pin(pages::status())),
    route("health", Method::GET, "/healthz", None, |_| Box::pin(pages::health())),
    route("ready", Method::GET, "/readyz", None, |call| Box::pin(pages::ready(call))),
    route("openapi", Method::GET, "/openapi.json", None, |call| Box::pin(openapi::document(call))),
    route("metrics", Method::GET, "/metrics", Some(Query), |call| Box::pin(pages::metrics(call))),
    route("list", Method::GET, "/filters", Some(Query),
        |call| Box::pin(filters::list(call))).taking(&["names", "limit"]),
    route("describe", Method::GET, "/filters/{name}", Some(Query),
        |call| Box::pin(filters::describe(call))).taking(&["scan"]),
    route("check_one", Method::GET, "/filters/{name}/check", Some(Query),
        |call| Box::pin(batch::check_one(call))).taking(&["key"]),
    route("check", Method::POST, "/filters/{name}/check", Some(Query),
        |call| Box::pin(batch::look_up(call, Lookup::Check))).taking(&["guard"]),
    route("spans_of_one", Method::GET, "/filters/{name}/spans", Some(Query),
        |call| Box::pin(spans::of_one(call))).taking(&["key", "unit", "overlapping"]),
    route("spans", Method::POST, "/filters/{name}/spans", Some(Query),
        |call| Box::pin(spans::of_batch(call))).taking(&["unit", "overlapping"]),
    route("count", Method::POST, "/filters/{name}/count", Some(Query),
        |call| Box::pin(batch::look_up(call, Lookup::Count))),
    route("download", Method::GET, "/filters/{name}/snapshot", Some(Snapshot),
        |call| Box::pin(snapshot::download(call))).conditional(),
    route("digests", Method::GET, "/filters/{name}/digests", Some(Snapshot),
        |call| Box::pin(changes::digests(call))),
    route("changes", Method::POST, "/filters/{name}/changes", Some(Snapshot),
        |call| Box::pin(changes::changes(call))),
    // A false report can mark a filter as degraded for everyone.
    route("false_positives", Method::POST, "/filters/{name}/false-positives", Some(Admin),
        |call| Box::pin(batch::look_up(call, Lookup::Report))),
    writing("add", Method::POST, "/filters/{name}/add", Add,
        |call| Box::pin(batch::change(call, Change::Insert))),
    writing("add_if_absent", Method::POST, "/filters/{name}/add-if-absent", Add,
        |call| Box::pin(batch::change(call, Change::InsertIfAbsent))),
    writing("flush", Method::POST, "/filters/{name}/flush", Add,
        |call| Box::pin(filters::flush(call))),
    writing("create", Method::PUT, "/filters/{name}", Admin,
        |call| Box::pin(filters::create(call))),
    writing("delete", Method::DELETE, "/filters/{name}", Admin,
        |call| Box::pin(filters::delete(call))).conditional(),
    writing("remove", Method::POST, "/filters/{name}/remove", Admin,
        |call| Box::pin(batch::change(call, Change::Remove))).taking(&["force"]),
    writing("clear", Method::POST, "/filters/{name}/clear", Admin,
        |call| Box::pin(filters::clear(call))).conditional(),
    // A later time makes a window forget keys.
    writing("time", Method::POST, "/filters/{name}/time", Admin,
        |call| Box::pin(filters::time(call))),
    writing("upload", Method::PUT, "/filters/{name}/snapshot", Admin,
        |call| Box::pin(snapshot::upload(call))).conditional(),
    writing("claim", Method::POST, "/filters/{name}/claim", Add,
        |call| Box::pin(claims::claim(call))).taking(&["lease", "claim", "continued"]),
    writing("commit", Method::POST, "/filters/{name}/commit", Add,
        |call| Box::pin(claims::commit(call))).taking(&["claim"]),
    writing("release", Method::POST, "/filters/{name}/release", Add,
        |call| Box::pin(claims::release(call))).taking(&["claim"]),
    writing("renew", Method::POST, "/filters/{name}/renew", Add,
        |call| Box::pin(claims::renew(call))).taking(&["claim", "lease"]),
    writing("mark", Method::POST, "/filters/{name}/guard/mark", Add,
        |call| Box::pin(guard::mark(call))).taking(&["trust"]),
    writing("open_writes", Method::GET, "/filters/{name}/guard/writes", Add,
        |call| Box::pin(guard::open_writes(call))),
    writing("begin_write", Method::POST, "/filters/{name}/guard/begin-write", Add,
        |call| Box::pin(guard::begin_write(call))).taking(&["id", "lease"]),
    writing("end_write", Method::POST, "/filters/{name}/guard/end-write", Add,
        |call| Box::pin(guard::end_write(call))).taking(&["id"]),
    writing("start_rebuild", Method::POST, "/filters/{name}/guard/start-rebuild", Admin,
        |call| Box::pin(guard::start_rebuild(call))).taking(&["id", "lease"]),
    writing("renew_rebuild", Method::POST, "/filters/{name}/guard/renew-rebuild", Add,
        |call| Box::pin(guard::renew_rebuild(call))).taking(&["id", "lease"]),
    writing("records", Method::GET, "/filters/{name}/guard/records", Admin,
        |call| Box::pin(guard::records(call))).taking(&["id", "page"]),
    writing("finish_rebuild", Method::POST, "/filters/{name}/guard/finish-rebuild", Admin,
        |call| Box::pin(guard::finish_rebuild(call))).taking(&["id"]),
    writing("cancel_rebuild", Method::POST, "/filters/{name}/guard/cancel-rebuild", Add,
        |call| Box::pin(guard::cancel_rebuild(call))).taking(&["id"]),
];
