//! The site name for which the paywall asks payment, which HTTP calls the challenge's `realm`.
//!
//! A buyer signs only a challenge that names the site which it asked. If the paywall took that name
//! from a request's `Host`, any site could get a challenge in its own name, have its buyers sign
//! it, and spend their money here.

use std::net::{IpAddr, SocketAddr};

use http::{StatusCode, header, request::Parts, uri::Authority};

use super::{Caller, Paywall, Response, offer::problem};

pub(super) fn host(head: &Parts) -> Option<Authority> {
    head.headers.get(header::HOST)?.as_bytes().try_into().ok()
}

impl Paywall {
    /// The `--realm` value that matches the request's `Host`, or else the first one. Without any,
    /// it is `Host` itself, but only if that names the address on which the request arrived.
    pub(super) fn site_name(&self, head: &Parts, caller: &Caller) -> Option<String> {
        let (site_names, asked) = (&self.options.site_names, host(head));
        let named = asked.as_ref().and_then(|asked| {
            let same_host = |name: &&Authority| name.host().eq_ignore_ascii_case(asked.host());
            site_names
                .iter()
                .find(|name| *name == asked)
                .or_else(|| site_names.iter().find(same_host))
        });
        let default_port = if self.options.tls.is_some() { 443 } else { 80 };
        let own = asked.filter(|asked| names(asked, default_port, caller.local));
        named.or(site_names.first()).or(own.as_ref()).map(Authority::to_string)
    }

    pub(super) fn misdirected(&self) -> Response {
        const WHY: &str = "this paywall was not told the name by which buyers reach it: \
            its seller must start it with --realm HOST[:PORT]";
        self.warned_of_site_name.call_once(|| tracing::warn!("{WHY}"));
        problem(StatusCode::MISDIRECTED_REQUEST, WHY)
    }
}

fn names(asked: &Authority, default_port: u16, local: SocketAddr) -> bool {
    let (host, ip) = (asked.host(), local.ip().to_canonical());
    let is_host = host.trim_matches(['[', ']']).parse::<IpAddr>() == Ok(ip)
        || (ip.is_loopback() && host.eq_ignore_ascii_case("localhost"));
    is_host && asked.port_u16().unwrap_or(default_port) == local.port()
}
