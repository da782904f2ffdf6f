//! Finding a host's addresses within a timeout.
//!
//! ureq resolves the host for every request, even on a connection that it has kept, and starts a thread
//! each time if there is a timeout. That would take longer than a lookup on a nearby server does.

use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;

/// How long an answer is reused.
const LIFE: Duration = Duration::from_secs(5);

/// It keeps one answer, as a client connects either to its server or to its proxy.
#[derive(Debug, Default)]
pub(super) struct CachingResolver(Mutex<Option<(Instant, ResolvedSocketAddrs)>>);

impl Resolver for CachingResolver {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let cache = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((found, addresses)) = &*cache()
            && found.elapsed() < LIFE
        {
            return Ok(addresses.clone());
        }
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let timeout = if host.parse::<IpAddr>().is_ok() { NextTimeout::default() } else { timeout };
        let addresses = DefaultResolver::default().resolve(uri, config, timeout)?;
        *cache() = Some((Instant::now(), addresses.clone()));
        Ok(addresses)
    }
}
