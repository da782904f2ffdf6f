//! TLS: whom to trust, and the names that a node's certificate may have.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{CertificateError, ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::locator::Address;
use crate::nodes::{Socket, Stream};

#[derive(Clone)]
pub(crate) struct Tls(Arc<ClientConfig>);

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

    /// Connects to a node whose certificate is for any of `names`. A cluster's nodes mostly announce
    /// addresses, while their certificates are for the name that clients are given.
    pub(crate) fn connect(
        &self,
        address: &Address,
        names: &[&str],
        timeout: Duration,
    ) -> io::Result<Box<dyn Stream>> {
        let mut failure = io::Error::other("no certificate can have its name");
        for name in names.iter().filter_map(|&name| ServerName::try_from(name.to_owned()).ok()) {
            let mut session =
                ClientConnection::new(self.0.clone(), name).map_err(io::Error::other)?;
            let mut socket = Socket::connect(address, timeout)?;
            failure = match session.complete_io(&mut socket) {
                Ok(_) => return Ok(Box::new(StreamOwned::new(session, socket))),
                Err(error) if is_for_another_name(&error) => error,
                Err(error) => return Err(explained(error)),
            };
        }
        Err(failure)
    }
}

fn is_for_another_name(error: &io::Error) -> bool {
    use CertificateError::{NotValidForName, NotValidForNameContext};
    matches!(
        error.get_ref().and_then(|cause| cause.downcast_ref()),
        Some(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
    )
}

/// A server at `maxclients` cannot say so over TLS, and closes the connection.
fn explained(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
            let reason =
                "it closed the connection before the TLS handshake, as it does at maxclients";
            io::Error::new(ErrorKind::ResourceBusy, reason)
        }
        _ => error,
    }
}
