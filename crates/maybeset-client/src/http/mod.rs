//! A filter on a `maybeset serve` server.

mod batch;
mod connection;
mod methods;

use std::io::{ErrorKind, Seek};

pub use connection::{agent, explained};
use maybeset::prelude::*;
use maybeset::{Error, Result};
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
        match self.info() {
            // With a file's defaults, which a filter that exists already must not be held to.
            Err(Error::Io { source, .. }) if source.kind() == ErrorKind::NotFound => {
                let body = options.clone().or_growing().to_json().into();
                let created = self.connection.json(Method::PUT, "", Some(body));
                // If another client has just made it, it is there all the same.
                options.expect(&self.info().or_else(|error| created.and(Err(error)))?)
            }
            info => options.expect(&info?),
        }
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
