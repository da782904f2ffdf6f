//! Requests about one filter, and what their failures mean.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use maybeset::{Error, Result};
use serde_json::Value;
use ureq::http::{Method, Request, Response, request};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody, Body, Proxy};
use url::{Host, Position, Url};

/// An HTTP client for the server at `url`. It trusts the system's certificates, follows no redirect
/// and never repeats a request: a repeated add would turn "new" into "seen".
pub fn agent(url: &str) -> Agent {
    // To a proxy, loopback is its own machine, and it would be sent the token for nothing.
    let is_local = Url::parse(url).is_ok_and(|url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    });
    #[allow(deprecated)] // For lack of post-quantum key exchange; see the workspace's manifest.
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider);
    Agent::config_builder()
        .proxy(Proxy::try_from_env().filter(|_| !is_local))
        .tls_config(tls.build())
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(Duration::from_secs(10)))
        .timeout_per_read(Some(Duration::from_secs(120)))
        .timeout_per_write(Some(Duration::from_secs(120)))
        .build()
        .new_agent()
}

/// Why a request failed, with advice where the cause is a certificate.
pub fn explained(error: ureq::Error) -> io::Error {
    use rustls::Error::InvalidCertificate;
    if matches!(error, ureq::Error::Timeout(_)) {
        return io::Error::new(ErrorKind::TimedOut, error);
    }
    let error = error.into_io();
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(InvalidCertificate(why)) => io::Error::other(format!(
            "its certificate is not trusted ({:.120}); if it is self-signed, make it with CA:FALSE \
             and name it in SSL_CERT_FILE",
            why.to_string().split(" {").next().unwrap_or_default()
        )),
        _ => error,
    }
}

pub(crate) struct Connection {
    pub(crate) locator: String,
    /// The filter's own route.
    route: String,
    pub(crate) token: Option<String>,
    agent: maybeset::PerProcess<Agent>,
    pub(crate) degraded: AtomicBool,
    /// The keys to send at once, which falls if the server refuses that many.
    pub(crate) most_keys: AtomicUsize,
}

/// The codes that fault the request, and not the server or the access to it.
const REFUSALS: [&str; 6] = ["invalid", "bad_key", "mismatch", "unsupported", "full", "too_large"];

/// A refusal, with the body that explains it.
pub(crate) struct Failure {
    pub(crate) error: Error,
    pub(crate) body: Value,
}

impl From<Error> for Box<Failure> {
    fn from(error: Error) -> Self {
        Box::new(Failure { error, body: Value::Null })
    }
}

impl From<Box<Failure>> for Error {
    fn from(failure: Box<Failure>) -> Self {
        failure.error
    }
}

impl Connection {
    pub(crate) fn new(locator: &str) -> Result<Self> {
        let invalid = |expected: &str| {
            // It may hold a password.
            let shown = if locator.contains('@') { "(not shown)" } else { locator };
            Error::Invalid { name: "locator", value: shown.into(), expected: expected.into() }
        };
        let form =
            || invalid("one that ends in the filter's name, as in http://127.0.0.1:8080/seen");
        let url = Url::parse(locator).map_err(|_| form())?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("no user or password in it; put the token in MAYBESET_TOKEN"));
        }
        let (folder, name) = url[..Position::AfterPath].rsplit_once('/').ok_or_else(form)?;
        let is_http = matches!(url.scheme(), "http" | "https");
        if !is_http || name.is_empty() || !url[Position::AfterPath..].is_empty() {
            return Err(form());
        }
        Ok(Self {
            locator: locator.into(),
            route: format!("{}/filters/{name}", folder.strip_suffix("/filters").unwrap_or(folder)),
            token: std::env::var("MAYBESET_TOKEN").ok().filter(|token| !token.is_empty()),
            agent: Default::default(),
            degraded: AtomicBool::new(false),
            most_keys: AtomicUsize::new(super::batch::MOST_KEYS),
        })
    }

    pub(crate) fn has_route_of(&self, other: &Self) -> bool {
        let plain = |route: &str| route.replacen("://localhost", "://127.0.0.1", 1);
        plain(&self.route) == plain(&other.route)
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
    ) -> Result<Body, Box<Failure>> {
        let agent = self.agent.get_or(|| agent(&self.route));
        let response =
            request.body(body).map_err(Into::into).and_then(|request| agent.run(request));
        let response = response.map_err(|error| self.broken(error))?;
        if !response.status().is_success() {
            return Err(self.refusal(response));
        }
        if let Some(degraded) = response.headers().get("Maybeset-Degraded") {
            self.degraded.store(degraded == "true", Relaxed);
        }
        Ok(response.into_body())
    }

    pub(crate) fn json(&self, method: Method, rest: &str, body: Option<Value>) -> Result<Value> {
        let request = self.request(method, rest);
        let mut answer = match body {
            Some(body) => {
                self.send(request.header("Content-Type", "application/json"), body.to_string())
            }
            None => self.send(request, ()),
        }?;
        let text = answer.read_to_vec().map_err(|error| self.broken(error))?;
        if text.is_empty() {
            Ok(Value::Null)
        } else {
            serde_json::from_slice(&text).map_err(|_| self.strange())
        }
    }

    pub(crate) fn failed(&self, action: &'static str, source: io::Error) -> Error {
        Error::Io { path: self.locator.clone().into(), action, source }
    }

    pub(crate) fn broken(&self, error: ureq::Error) -> Error {
        self.failed("reach the server", explained(error))
    }

    pub(crate) fn strange(&self) -> Error {
        self.failed("read the answer", io::Error::other("it is not that of a maybeset server"))
    }

    fn refusal(&self, mut response: Response<Body>) -> Box<Failure> {
        let text = response.body_mut().read_to_vec().unwrap_or_default();
        let body: Value = serde_json::from_slice(&text).unwrap_or_default();
        let status = || format!("the server answered {}", response.status());
        let reason = body["error"].as_str().map_or_else(status, Into::into);
        let failed = |kind, reason| self.failed("use the filter", io::Error::new(kind, reason));
        let code = body["code"].as_str().unwrap_or_default();
        let error = match code {
            "exists" => Error::Exists { path: self.locator.clone().into() },
            "not_found" => failed(ErrorKind::NotFound, reason),
            "unauthorized" => {
                failed(ErrorKind::PermissionDenied, format!("{reason} (set MAYBESET_TOKEN)"))
            }
            "forbidden" | "read_only" => failed(ErrorKind::PermissionDenied, reason),
            _ => match REFUSALS.into_iter().find(|&known| known == code) {
                Some(code) => {
                    let index = body["index"].as_u64().map(|index| index as usize);
                    Error::refused(&self.locator, code, reason, index)
                }
                None => failed(ErrorKind::Other, reason),
            },
        };
        Box::new(Failure { error, body })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_certificate_comes_with_advice() {
        let cause = rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer);
        let message = explained(io::Error::other(cause).into()).to_string();
        assert!(
            message.contains("UnknownIssuer") && message.contains("SSL_CERT_FILE"),
            "{message}"
        );
    }

    #[test]
    fn a_locator_names_its_route() {
        for (locator, route) in [
            ("http://127.0.0.1:8080/seen", "http://127.0.0.1:8080/filters/seen"),
            ("http://127.0.0.1:8080/filters/seen", "http://127.0.0.1:8080/filters/seen"),
            ("HTTPS://example.test/a/b/seen", "https://example.test/a/b/filters/seen"),
        ] {
            assert_eq!(Connection::new(locator).unwrap().route, route);
        }
        for locator in [
            "http://a.test",
            "http://a.test/b/",
            "http://a.test/b?c",
            "http://:hush@a.test/b",
            "ftp://a/b",
        ] {
            let message = Connection::new(locator).err().unwrap().to_string();
            assert!(
                message.starts_with("invalid locator") && !message.contains("hush"),
                "{message}"
            );
        }
    }
}
