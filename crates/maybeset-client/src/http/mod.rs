//! A filter on a `maybeset serve` server.

mod batch;
mod connection;
mod methods;

use std::io::Seek;

pub use connection::{agent, explained};
use maybeset::Result;
use maybeset::prelude::*;
use ureq::http::Method;

use connection::Connection;

pub(crate) const NO_HASHER: &str =
    "this needs the filter's hash, which stays on the server; use a copy in a file";

pub(crate) struct Http {
    pub(crate) connection: Connection,
}

impl Http {
    pub(crate) fn is_locator(name: &str) -> bool {
        let scheme = name.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        matches!(scheme.as_deref(), Some("http" | "https"))
    }

    pub(crate) fn at(locator: &str) -> Result<Self> {
        Ok(Self { connection: Connection::new(locator)? })
    }

    pub(crate) fn locator(&self) -> &str {
        &self.connection.locator
    }

    pub(crate) fn create(&self, options: &Options) -> Result<()> {
        self.connection.json(Method::PUT, "", Some(options.to_json().into())).map(drop)
    }

    pub(crate) fn upload(&self, filter: &impl Query, replace: bool) -> Result<()> {
        let failed = |error| self.connection.failed("hold a copy to upload", error);
        let mut copy = tempfile::tempfile().map_err(failed)?;
        filter.write_to(&mut copy)?;
        copy.rewind().map_err(failed)?;
        // So that a refusal comes before the body is sent, and can be read.
        let request =
            self.connection.request(Method::PUT, "/snapshot").header("Expect", "100-continue");
        let request = if replace { request } else { request.header("If-None-Match", "*") };
        Ok(self.connection.send(request, copy).map(drop)?)
    }

    pub(crate) fn download(&self) -> Result<Filter> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes)?;
        Filter::from_bytes(&bytes)
    }

    pub(crate) fn delete(&self) -> Result<()> {
        self.connection.json(Method::DELETE, "", None).map(drop)
    }

    pub(crate) fn flush(&self) -> Result<()> {
        self.connection.json(Method::POST, "/flush", Some(serde_json::json!({}))).map(drop)
    }
}
