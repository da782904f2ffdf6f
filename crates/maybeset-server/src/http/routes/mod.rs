//! Every route. `openapi.json` describes each under its id.

mod batch;
mod filters;
mod openapi;
mod pages;
mod snapshot;

use axum::http::Method;
use maybeset::Change;

use self::batch::Lookup;
use crate::config::Grade::{self, Admin, Query, Snapshot};
use crate::http::call::{Handler, Route};

const fn route(
    id: &'static str,
    method: Method,
    path: &'static str,
    grade: Option<Grade>,
    handler: Handler,
) -> Route {
    Route { id, method, path, grade, writes: false, reads_query: false, handler }
}

const fn with_query(id: &'static str, path: &'static str, handler: Handler) -> Route {
    let (method, grade) = (Method::GET, Some(Query));
    Route { id, method, path, grade, writes: false, reads_query: true, handler }
}

const fn writing(id: &'static str, method: Method, path: &'static str, handler: Handler) -> Route {
    Route { id, method, path, grade: Some(Admin), writes: true, reads_query: false, handler }
}

#[rustfmt::skip]
pub static ROUTES: [Route; 20] = [
    route("status", Method::GET, "/", None, |_| Box::pin(pages::status())),
    route("health", Method::GET, "/healthz", None, |_| Box::pin(pages::health())),
    route("openapi", Method::GET, "/openapi.json", None, |call| Box::pin(openapi::document(call))),
    route("metrics", Method::GET, "/metrics", Some(Query), |call| Box::pin(pages::metrics(call))),
    with_query("list", "/filters", |call| Box::pin(filters::list(call))),
    with_query("describe", "/filters/{name}", |call| Box::pin(filters::describe(call))),
    with_query("check_one", "/filters/{name}/check", |call| Box::pin(batch::check_one(call))),
    route("check", Method::POST, "/filters/{name}/check", Some(Query),
        |call| Box::pin(batch::look_up(call, Lookup::Check))),
    route("count", Method::POST, "/filters/{name}/count", Some(Query),
        |call| Box::pin(batch::look_up(call, Lookup::Count))),
    route("download", Method::GET, "/filters/{name}/snapshot", Some(Snapshot),
        |call| Box::pin(snapshot::download(call))),
    // A false report can mark a filter as degraded for everyone.
    route("false_positives", Method::POST, "/filters/{name}/false-positives", Some(Admin),
        |call| Box::pin(batch::look_up(call, Lookup::Report))),
    writing("create", Method::PUT, "/filters/{name}", |call| Box::pin(filters::create(call))),
    writing("delete", Method::DELETE, "/filters/{name}", |call| Box::pin(filters::delete(call))),
    writing("add", Method::POST, "/filters/{name}/add",
        |call| Box::pin(batch::change(call, Change::Insert))),
    writing("add_if_absent", Method::POST, "/filters/{name}/add-if-absent",
        |call| Box::pin(batch::change(call, Change::InsertIfAbsent))),
    writing("remove", Method::POST, "/filters/{name}/remove",
        |call| Box::pin(batch::change(call, Change::Remove))),
    writing("clear", Method::POST, "/filters/{name}/clear", |call| Box::pin(filters::clear(call))),
    writing("flush", Method::POST, "/filters/{name}/flush", |call| Box::pin(filters::flush(call))),
    writing("time", Method::POST, "/filters/{name}/time", |call| Box::pin(filters::time(call))),
    writing("upload", Method::PUT, "/filters/{name}/snapshot",
        |call| Box::pin(snapshot::upload(call))),
];
