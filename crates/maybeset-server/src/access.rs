//! Who may ask for what: bearer tokens, and the checks that keep web pages away from the server.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::{HeaderMap, Method};
use subtle::ConstantTimeEq;

use crate::Config;
use crate::refusal::{Code, Refusal, Result};

/// What a token allows. Each grade includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Grade {
    /// Checking and counting keys, describing filters, and metrics.
    Query,
    /// Downloading snapshots, which hold the secret of a keyed filter.
    Snapshot,
    /// Everything.
    Admin,
}

impl Grade {
    /// Every grade, from the lowest.
    pub const ALL: &[Self] = &[Self::Query, Self::Snapshot, Self::Admin];

    /// `query`, `snapshot` or `admin`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Query => "query",
            Self::Snapshot => "snapshot",
            Self::Admin => "admin",
        }
    }
}

pub struct Access {
    tokens: Vec<(Grade, String)>,
    /// On loopback, the names other than its own that the server answers to.
    hosts: Option<Vec<String>>,
}

/// Refuses a token that no header could carry.
pub fn check_token(token: &str, whose: &str) -> Result<(), String> {
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(format!(
            "the {whose} token must be printable ASCII without spaces, and not empty"
        ));
    }
    Ok(())
}

impl Access {
    pub fn new(config: &Config) -> Result<Self, String> {
        for (grade, token) in &config.tokens {
            check_token(token, grade.name())?;
            if config.tokens.iter().any(|other| other.1 == *token && other.0 != *grade) {
                return Err("two grades have the same token; give each its own".into());
            }
        }
        let loopback = config.listen.ip().to_canonical().is_loopback();
        let outside =
            if loopback { config.hosts.first().cloned() } else { Some(config.listen.to_string()) };
        if let Some(outside) = outside.filter(|_| config.tokens.is_empty()) {
            return Err(format!(
                "{outside} can be reached from other machines, so it needs a token; set \
                 MAYBESET_ADMIN_TOKEN, MAYBESET_SNAPSHOT_TOKEN or MAYBESET_QUERY_TOKEN"
            ));
        }
        Ok(Self { tokens: config.tokens.clone(), hosts: loopback.then(|| config.hosts.clone()) })
    }

    pub fn needs_token(&self) -> bool {
        !self.tokens.is_empty()
    }

    /// Lets a request through if it may do what takes the grade `needed`.
    pub fn admit(&self, request: &Request, needed: Option<Grade>) -> Result<()> {
        let host = text(request.headers(), HOST.as_str());
        self.check_host(host)?;
        check_site(request, host)?;
        match needed {
            Some(needed) if self.needs_token() => self.check_grade(request.headers(), needed),
            _ => Ok(()),
        }
    }

    /// A page whose name has been pointed at 127.0.0.1 is same-origin, and only its Host shows it.
    fn check_host(&self, host: Option<&str>) -> Result<()> {
        let (Some(allowed), Some(host)) = (&self.hosts, host) else { return Ok(()) };
        let port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        let name = port.map_or(host, |(name, _)| name);
        if name
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
            || name.eq_ignore_ascii_case("localhost")
            || allowed.iter().any(|allowed| name.eq_ignore_ascii_case(allowed))
        {
            return Ok(());
        }
        let advice = "call it localhost, or behind a proxy start it with --allow-host";
        Err(Refusal::new(Code::Forbidden, format!("this server is not {host:?}; {advice}")))
    }

    fn check_grade(&self, headers: &HeaderMap, needed: Grade) -> Result<()> {
        let sent = text(headers, AUTHORIZATION.as_str())
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim().as_bytes())
            .ok_or_else(|| {
                let message = "this server needs a token, sent as `Authorization: Bearer TOKEN`";
                Refusal::new(Code::Unauthorized, message)
            })?;
        match self.tokens.iter().find(|(_, token)| token.as_bytes().ct_eq(sent).into()) {
            None => Err(Refusal::new(Code::Unauthorized, "this server does not know that token")),
            Some((grade, _)) if *grade >= needed => Ok(()),
            Some((grade, _)) => Err(Refusal::new(
                Code::Forbidden,
                format!(
                    "that token has the grade {}, and this needs {}",
                    grade.name(),
                    needed.name()
                ),
            )),
        }
    }
}

/// A header that is not text must fail the checks, not pass for a missing one.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// Refuses what a browser sends for another site's page, except for a link to the status page.
fn check_site(request: &Request, host: Option<&str>) -> Result<()> {
    let headers = request.headers();
    let own = match (text(headers, "sec-fetch-site"), text(headers, ORIGIN.as_str())) {
        (Some(site), _) => site == "same-origin" || site == "none",
        (None, Some(origin)) => {
            origin.split_once("://").is_some_and(|(_, name)| Some(name) == host)
        }
        (None, None) => true,
    };
    if own
        || request.method() == Method::GET
            && request.uri().path() == "/"
            && text(headers, "sec-fetch-mode") == Some("navigate")
    {
        return Ok(());
    }
    Err(Refusal::new(Code::Forbidden, "requests from the pages of other sites are refused"))
}
