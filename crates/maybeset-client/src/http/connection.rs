//! Requests about one filter, and what their failures mean.

use std::io::{self, ErrorKind, Seek};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use maybeset::{Code, Error, Result};
use serde_json::Value;
use ureq::http::{Method, Request, Response, request};
use ureq::{AsSendBody, Body, Timeout};
use url::{Position, Url};

use super::client::{Client, Transfer, explained};
use crate::server::WriteFile;

/// The most keys in one request.
const MOST_KEYS: usize = 65_536;

pub(crate) struct Http {
    pub(crate) locator: String,
    /// The filter's own route.
    pub(super) route: String,
    token: Option<String>,
    client: Client,
    pub(crate) degraded: AtomicBool,
    /// The keys to send at once, which falls if the server refuses that many.
    pub(crate) most_keys: AtomicUsize,
}

/// A request that failed.
pub(crate) struct Failure {
    pub(crate) error: Error,
    /// The server's refusal, if it sent one.
    pub(crate) body: Value,
    /// The request may have taken effect, beyond what the body says.
    pub(crate) in_doubt: bool,
}

impl Failure {
    fn new(error: Error, in_doubt: bool) -> Box<Self> {
        Box::new(Self { error, body: Value::Null, in_doubt })
    }
}

impl From<Box<Failure>> for Error {
    fn from(failure: Box<Failure>) -> Self {
        failure.error
    }
}

impl Http {
    pub(crate) fn is_locator(name: &str) -> bool {
        let scheme = name.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        matches!(scheme.as_deref(), Some("http" | "https"))
    }

    pub(crate) fn at(locator: &str) -> Result<Self> {
        let invalid = |expected: &str| {
            // It may hold a password.
            let shown = if locator.contains('@') { "(not shown)" } else { locator };
            Error::invalid("locator", shown, expected)
        };
        let form =
            || invalid("one that ends in the filter's name, as in http://127.0.0.1:8080/seen");
        let url = Url::parse(locator).map_err(|_| form())?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("no user or password in it; put the token in MAYBESET_TOKEN"));
        }
        let (folder, name) = url[..Position::AfterPath].rsplit_once('/').ok_or_else(form)?;
        let is_http = matches!(url.scheme(), "http" | "https");
        if !is_http || name.is_empty() || url.fragment().is_some() {
            return Err(form());
        }
        let route = format!("{}/filters/{name}", folder.strip_suffix("/filters").unwrap_or(folder));
        let token = std::env::var("MAYBESET_TOKEN").ok().filter(|token| !token.is_empty());
        Ok(Self::new(locator.into(), route, token, Client::new(locator)?))
    }

    pub(super) fn using_token(&self, token: String) -> Self {
        Self::new(self.locator.clone(), self.route.clone(), Some(token), self.client.clone())
    }

    fn new(locator: String, route: String, token: Option<String>, client: Client) -> Self {
        Self { locator, route, token, client, degraded: false.into(), most_keys: MOST_KEYS.into() }
    }

    /// `rest` follows the filter's route.
    pub(crate) fn request(&self, method: Method, rest: &str) -> request::Builder {
        let request = Request::builder().method(method).uri(format!("{}{rest}", self.route));
        match &self.token {
            Some(token) => request.header("Authorization", format!("Bearer {}", token.trim())),
            None => request,
        }
    }

    pub(crate) fn send(
        &self,
        request: request::Builder,
        body: impl AsSendBody,
        size: Transfer,
    ) -> Result<Response<Body>, Box<Failure>> {
        let response = self.client.send(request, body, size).map_err(|error| self.broken(error))?;
        if !response.status().is_success() {
            return Err(self.refusal(response));
        }
        if let Some(degraded) = response.headers().get("Maybeset-Degraded") {
            self.degraded.store(degraded == "true", Relaxed);
        }
        Ok(response)
    }

    /// Sends a filter's file, and gives the answer.
    pub(super) fn send_file(
        &self,
        request: request::Builder,
        write: WriteFile<'_>,
    ) -> Result<Body> {
        let failed = |error| self.failed("hold a copy to upload", error);
        let mut copy = tempfile::tempfile().map_err(failed)?;
        write(&mut copy)?;
        copy.rewind().map_err(failed)?;
        // So that a refusal comes before the body is sent, and can be read.
        let request = request.header("Expect", "100-continue");
        Ok(self.send(request, copy, Transfer::Snapshot)?.into_body())
    }

    pub(super) fn text_of(&self, mut answer: Body) -> Result<String, Box<Failure>> {
        answer
            .with_config()
            .limit(64 << 20)
            .lossy_utf8(true)
            .read_to_string()
            .map_err(|error| self.broken(error))
    }

    pub(crate) fn json(&self, method: Method, rest: &str, body: Option<Value>) -> Result<Value> {
        let request = self.request(method, rest);
        let answer = match body {
            Some(body) => self.send(
                request.header("Content-Type", "application/json"),
                body.to_string(),
                Transfer::Small,
            ),
            None => self.send(request, (), Transfer::Small),
        }?;
        let text = self.text_of(answer.into_body())?;
        if text.is_empty() {
            Ok(Value::Null)
        } else {
            serde_json::from_str(&text).map_err(|_| self.unreadable().error)
        }
    }

    pub(crate) fn failed(&self, action: &'static str, source: io::Error) -> Error {
        Error::Io { path: self.locator.clone().into(), action, source }
    }

    pub(crate) fn broken(&self, error: ureq::Error) -> Box<Failure> {
        use ureq::Error::{ConnectionFailed, HostNotFound, Io, Timeout as TimedOut};
        let was_never_sent = match &error {
            HostNotFound | ConnectionFailed | TimedOut(Timeout::Resolve | Timeout::Connect) => true,
            Io(error) => error.kind() == ErrorKind::ConnectionRefused,
            _ => false,
        };
        Failure::new(self.failed("reach the server", explained(error)), !was_never_sent)
    }

    pub(crate) fn unreadable(&self) -> Box<Failure> {
        let cause = io::Error::other("it is not that of a maybeset server");
        Failure::new(self.failed("read the answer", cause), true)
    }

    fn refusal(&self, mut response: Response<Body>) -> Box<Failure> {
        let text = response.body_mut().read_to_vec().unwrap_or_default();
        let body: Value = serde_json::from_slice(&text).unwrap_or_default();
        let status = || format!("the server answered {}", response.status());
        let reason = body["error"].as_str().map_or_else(status, Into::into);
        let failed = |kind, reason| self.failed("use the filter", io::Error::new(kind, reason));
        let index = body["index"].as_u64().map(|index| index as usize);
        let refused = |code, reason| Error::refused(&self.locator, code, reason, index);
        let error = match body["code"].as_str().and_then(Code::from_name) {
            _ if reason.starts_with("there is no route POST")
                || reason.contains("takes no query") =>
            {
                let advice =
                    "the server is of an earlier release, which cannot do this; upgrade it";
                refused(Code::Unsupported, format!("{advice} ({reason})"))
            }
            Some(Code::Exists) => Error::Exists { path: self.locator.clone().into() },
            Some(Code::NotFound) => failed(ErrorKind::NotFound, reason),
            Some(code @ Code::Unauthorized) => {
                refused(code, format!("{reason} (set MAYBESET_TOKEN)"))
            }
            Some(Code::Internal) | None => failed(ErrorKind::Other, reason),
            Some(code) => refused(code, reason),
        };
        // A server, or a proxy in front of it, may fail after the change was made.
        let in_doubt = response.status().is_server_error()
            && matches!(error.code(), Code::Internal | Code::Damaged);
        Box::new(Failure { error, body, in_doubt })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_locator_names_its_route() {
        for (locator, route) in [
            ("http://127.0.0.1:8080/seen", "http://127.0.0.1:8080/filters/seen"),
            ("http://127.0.0.1:8080/filters/seen", "http://127.0.0.1:8080/filters/seen"),
            ("http://a.test/seen?timeout=10ms", "http://a.test/filters/seen"),
            ("HTTPS://example.test/a/b/seen", "https://example.test/a/b/filters/seen"),
        ] {
            assert_eq!(Http::at(locator).unwrap().route, route);
        }
        for locator in [
            "http://a.test",
            "http://a.test/b/",
            "http://a.test/b?token=hush",
            "http://:hush@a.test/b",
            "ftp://a/b",
        ] {
            let message = Http::at(locator).err().unwrap().to_string();
            assert!(
                message.starts_with("invalid locator") && !message.contains("hush"),
                "{message}"
            );
        }
    }
}
