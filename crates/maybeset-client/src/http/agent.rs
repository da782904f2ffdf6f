//! How to reach a server: certificates, proxies and timeouts.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};
use url::{Host, Url};

/// An HTTP client for the server at `url`. It trusts the system's certificates, follows no redirect
/// and never repeats a request: a repeated add would turn "new" into "seen".
pub fn agent(url: &str) -> Agent {
    // Loopback skips any proxy, which would connect to its own machine and be shown the token.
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
