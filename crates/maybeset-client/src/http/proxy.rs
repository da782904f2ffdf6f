//! Choosing a proxy from the environment, by curl's rules.

use std::net::IpAddr;

use maybeset::{Error, Result};
use ureq::{Proxy, ProxyProtocol};
use url::{Host, Url};

/// The port of an `http://` proxy that names none.
const DEFAULT_PORT: u16 = 1080;

/// The proxy for `url`, given a way to read variables.
pub(super) fn proxy_for(
    url: &Url,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Proxy>> {
    let first_of = |names: &[&'static str]| {
        names.iter().find_map(|&name| Some((name, variable(name).filter(|text| !text.is_empty())?)))
    };
    // `HTTP_PROXY` is not read, since a CGI program gets it from a request's header.
    let chosen = match url.scheme() {
        "https" => first_of(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
        _ => first_of(&["http_proxy", "all_proxy", "ALL_PROXY"]),
    };
    let (Some((name, proxy)), Some(host)) = (chosen, url.host()) else { return Ok(None) };
    let exceptions = first_of(&["no_proxy", "NO_PROXY"]).map(|(_, list)| list).unwrap_or_default();
    // Unlike curl, it skips the proxy for loopback: that would connect to its own machine, and be
    // shown the token.
    if is_loopback(&host) || is_excepted(&host, &exceptions) {
        return Ok(None);
    }
    // The value may hold a password.
    let invalid = || Error::invalid(name, "(not shown)", "an http:// or https:// proxy");
    parse(&proxy).map(Some).ok_or_else(invalid)
}

fn parse(text: &str) -> Option<Proxy> {
    let proxy = Proxy::new(text).ok()?;
    match proxy.protocol() {
        ProxyProtocol::Http if proxy.uri().port().is_none() => {
            Proxy::new(&format!("http://{}:{DEFAULT_PORT}", proxy.uri().authority()?)).ok()
        }
        ProxyProtocol::Http | ProxyProtocol::Https => Some(proxy),
        _ => None,
    }
}

fn is_loopback(host: &Host<&str>) -> bool {
    match host {
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
        Host::Domain(name) => *name == "localhost",
    }
}

/// The list is `*`, or has domains, addresses and networks such as `10.0.0.0/8`.
fn is_excepted(host: &Host<&str>, list: &str) -> bool {
    let matches = |entry: &str| match *host {
        Host::Ipv4(address) => is_in_network(address.into(), entry),
        Host::Ipv6(address) => is_in_network(address.into(), entry),
        Host::Domain(name) => {
            let domain = entry.trim_matches('.').to_ascii_lowercase();
            let rest = name.trim_end_matches('.').strip_suffix(&domain);
            rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        }
    };
    list == "*" || list.split(',').map(str::trim).any(matches)
}

fn is_in_network(address: IpAddr, entry: &str) -> bool {
    let (network, prefix) = match entry.split_once('/') {
        Some((network, prefix)) => (network, Some(prefix)),
        None => (entry, None),
    };
    let (common_bits, all_bits) = match (address, network.parse()) {
        (IpAddr::V4(a), Ok(IpAddr::V4(b))) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 32),
        (IpAddr::V6(a), Ok(IpAddr::V6(b))) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 128),
        _ => return false,
    };
    prefix.map_or(Ok(all_bits), str::parse).is_ok_and(|prefix| common_bits >= prefix)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The proxy's host and port, under variables that are given as `NAME=VALUE;NAME=VALUE`.
    fn chosen(url: &str, variables: &str) -> Result<String> {
        let variable = |name: &str| {
            let mut pairs = variables.split(';').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
        };
        let proxy = proxy_for(&Url::parse(url).unwrap(), variable)?;
        Ok(proxy.map(|proxy| format!("{}:{}", proxy.host(), proxy.port())).unwrap_or_default())
    }

    #[test]
    fn each_scheme_has_variables_of_its_own() {
        for (variables, for_http, for_https) in [
            ("HTTPS_PROXY=a:1", "", "a:1"),
            ("HTTP_PROXY=a:1", "", ""),
            ("http_proxy=http://me:hush@a", "a:1080", ""),
            ("ALL_PROXY=a:1;http_proxy=b:2", "b:2", "a:1"),
            ("HTTPS_PROXY=a:1;https_proxy=https://b;all_proxy=c:3", "c:3", "b:443"),
            ("https_proxy=;HTTPS_PROXY=a:1", "", "a:1"),
        ] {
            assert_eq!(chosen("http://x.test/f", variables).unwrap(), for_http, "{variables}");
            assert_eq!(chosen("https://x.test/f", variables).unwrap(), for_https, "{variables}");
        }
    }

    #[test]
    fn exceptions_are_domains_addresses_and_networks() {
        for (host, list, is_direct) in [
            ("a.x.test", "*", true),
            ("a.x.test", "y.test, X.test", true),
            ("x.test.", ".x.test", true),
            ("ax.test", "x.test,", false),
            ("192.0.2.7", "192.0.2.0/24", true),
            ("192.0.2.7", "192.0.2.0/30,2.7,192.0.2.7/33", false),
            ("192.0.2.7", "192.0.2.7", true),
            ("[2001:db8::1]", "2001:db8::/32", true),
            ("localhost", "", true),
        ] {
            let proxy =
                chosen(&format!("http://{host}/f"), &format!("all_proxy=a:1;NO_PROXY={list}"));
            assert_eq!(proxy.unwrap().is_empty(), is_direct, "{host} {list}");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_not_bypassed() {
        for proxy in ["socks5://me:hush@a", "http://me:hush@a b"] {
            let error = chosen("http://x.test/f", &format!("all_proxy={proxy}")).unwrap_err();
            assert!(error.to_string().contains("all_proxy") && !error.to_string().contains("hush"));
        }
    }
}
