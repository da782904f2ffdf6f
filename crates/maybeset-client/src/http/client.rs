//! How to reach a server: certificates, proxies and timeouts.

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use maybeset::integration::PerProcess;
use maybeset::{Error, Result};
use ureq::config::Config;
use ureq::http::{Response, request};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::unversioned::transport::DefaultConnector;
use ureq::{Agent, AsSendBody, Body};
use url::Url;

use super::proxy::proxy_for;
use super::resolver::CachingResolver;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(10)..=Duration::from_secs(3600);

/// A server says nothing while it copies or checks a whole filter, so it is given at least this long.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(120);

/// How much a request moves, which decides what its timeout bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// The timeout bounds the whole request, from finding the host to the end of the answer.
    Small,
    /// It bounds each wait, so the request goes on for as long as it makes progress.
    Large,
    /// A whole filter, for which each wait may also last two minutes.
    Snapshot,
}

impl Transfer {
    /// That of a request with a body of this length.
    pub(crate) fn of(len: usize) -> Self {
        if len <= 64 << 10 { Self::Small } else { Self::Large }
    }
}

/// An HTTP client for one server. It trusts the system's certificates, follows no redirect and never
/// repeats a request: a repeated add would turn "new" into "seen".
pub struct Client {
    config: Config,
    timeout: Duration,
    agent: PerProcess<Agent>,
}

/// The clone has connections of its own.
impl Clone for Client {
    fn clone(&self) -> Self {
        Self { config: self.config.clone(), timeout: self.timeout, agent: PerProcess::default() }
    }
}

impl Client {
    /// A client for the server at `url`, which may end in a timeout, as in `?timeout=250ms`.
    pub fn new(url: &str) -> Result<Self> {
        let url = Url::parse(url).map_err(|_| Error::invalid("server", "(not shown)", "a URL"))?;
        let timeout = timeout_in(&url)?;
        #[allow(deprecated)] // For lack of post-quantum key exchange; see the workspace's manifest.
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider);
        let config = Agent::config_builder()
            .proxy(proxy_for(&url, |name| std::env::var(name).ok())?)
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(timeout))
            .build();
        Ok(Self { config, timeout, agent: PerProcess::default() })
    }

    /// Sends a request, and gives the response whatever its status.
    pub fn send(
        &self,
        request: request::Builder,
        body: impl AsSendBody,
        size: Transfer,
    ) -> Result<Response<Body>, ureq::Error> {
        let agent = self.agent.get_or(|| {
            let (connector, resolver) = (DefaultConnector::new(), CachingResolver::default());
            Agent::with_parts(self.config.clone(), connector, resolver)
        });
        let request = request.body(body)?;
        let each_wait = match size {
            Transfer::Small => return agent.run(request),
            Transfer::Large => self.timeout,
            Transfer::Snapshot => self.timeout.max(SNAPSHOT_TIMEOUT),
        };
        let request = agent
            .configure_request(request)
            .timeout_global(None)
            .timeout_resolve(Some(self.timeout))
            .timeout_connect(Some(self.timeout))
            .timeout_per_read(Some(each_wait))
            .timeout_per_write(Some(each_wait));
        agent.run(request.build())
    }
}

fn timeout_in(url: &Url) -> Result<Duration> {
    let mut timeout = DEFAULT_TIMEOUT;
    for (option, value) in url.query_pairs() {
        if option != "timeout" {
            // The value may be a token.
            return Err(Error::invalid("locator option", option, "no option but timeout"));
        }
        let seconds = || Duration::try_from_secs_f64(value.parse().ok()?).ok();
        let given = humantime::parse_duration(&value).ok().or_else(seconds);
        timeout = given
            .filter(|given| TIMEOUTS.contains(given))
            .ok_or_else(|| Error::invalid("timeout", &value, "one from 10ms to 1h"))?;
    }
    Ok(timeout)
}

/// Why a request failed, with advice where the cause is a timeout or a certificate.
pub fn explained(error: ureq::Error) -> io::Error {
    use rustls::Error::InvalidCertificate;
    if matches!(error, ureq::Error::Timeout(_)) {
        let message = "it did not answer in time; to wait longer, end its URL with ?timeout=TIME";
        return io::Error::new(ErrorKind::TimedOut, message);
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
}
