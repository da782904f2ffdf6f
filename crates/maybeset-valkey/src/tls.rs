//! TLS: whom to trust, and the client's own certificate.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

#[derive(Clone)]
pub(crate) struct Tls(pub(crate) Arc<ClientConfig>);

fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().ok()?;
    (!all.is_empty()).then_some(all)
}

impl Tls {
    /// From the PEM of the certificates to trust, and of the client's certificate and key. The error
    /// says what was expected.
    pub(crate) fn new(
        trusted: Option<Vec<u8>>,
        client: Option<(Vec<u8>, Vec<u8>)>,
    ) -> Result<Self, &'static str> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match trusted {
            Some(pem) => certificates(&pem).ok_or("a cacert file of certificates in PEM")?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        #[allow(deprecated)] // For lack of post-quantum key exchange; see the workspace's manifest.
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring has TLS 1.2 and 1.3")
            .with_root_certificates(roots);
        let config = match client {
            None => builder.with_no_client_auth(),
            Some((cert, key)) => certificates(&cert)
                .zip(PrivateKeyDer::from_pem_slice(&key).ok())
                .and_then(|(cert, key)| builder.with_client_auth_cert(cert, key).ok())
                .ok_or("cert and key files in PEM that belong together")?,
        };
        Ok(Self(Arc::new(config)))
    }
}
