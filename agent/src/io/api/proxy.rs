//! Which proxy leads to an API server, by kubectl's rules.
//!
//! kube's rules differ: it lets `NO_PROXY` overrule `proxy-url`, fails on a trailing comma there, and sends
//! loopback through the proxy. So the matcher and the tunnels that it builds on are used directly.

use std::env;
use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

/// The proxy that a kubeconfig's `proxy-url` names. Nothing overrules it.
pub(super) fn named(url: &str, server: &Uri) -> Result<Intercept, String> {
    // The URL is not shown, since it may hold a password.
    let unusable = "the proxy's URL cannot be used; write http://, https:// or socks5://, then HOST:PORT";
    let proxy = Matcher::builder().all(url.trim()).build().intercept(server);
    proxy
        .filter(|proxy| !matches!(proxy.uri().scheme_str(), Some("socks4" | "socks4a")))
        .ok_or(unusable.to_owned())
}

/// The proxy that `HTTPS_PROXY` or `HTTP_PROXY` names, unless `NO_PROXY` covers `server`.
pub(super) fn from_variables(server: &Uri) -> Result<Option<Intercept>, String> {
    let variable = |name: &str| {
        [name.to_owned(), name.to_lowercase()].into_iter().flat_map(env::var).find(|value| !value.is_empty())
    };
    let url = variable(if server.scheme_str() == Some("https") { "HTTPS_PROXY" } else { "HTTP_PROXY" });
    let url = url.filter(|_| !is_exempt(server, &variable("NO_PROXY").unwrap_or_default()));
    url.map(|url| named(&url, server)).transpose()
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default();
    let port = server.port_u16().unwrap_or(if server.scheme_str() == Some("https") { 443 } else { 80 });
    let covers = |entry: &str| {
        // The matcher knows no ports and no `*.`, and takes `.example.com` to cover `example.com` too.
        let entry = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry);
        let entry = entry.trim_start_matches('*').trim_matches(['[', ']']);
        let is_parent = entry.strip_prefix('.').is_some_and(|parent| parent.eq_ignore_ascii_case(host));
        !is_parent && Matcher::builder().all("proxy").no(entry).build().intercept(server).is_none()
    };
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
        || no_proxy.split(',').map(str::trim).any(|entry| entry == "*" || covers(entry))
}
