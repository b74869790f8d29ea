//! Which web pages may reach the node.
//!
//! A browser lets any page send requests to any host, and names that page in `Origin`. A page can
//! also point its own name at this machine, and then shows only by the name in `Host`. Other
//! programs send no `Origin`, and with a token they may use any name.

use http::{
    HeaderMap, Request,
    header::{
        ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
        ACCESS_CONTROL_MAX_AGE, HOST, ORIGIN, SEC_WEBSOCKET_KEY, USER_AGENT, VARY,
    },
    uri::Authority,
};
use url::{Position, Url};

use super::{Extras, fault::Fault, prelude::*};

pub(super) struct Browsers {
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl Extras {
    /// Refuses a host or an origin that no request could match.
    pub fn check(&self) -> Result<(), String> {
        if !self.hosts.iter().all(|host| host_name(host).is_some()) {
            return Err("allow-host takes a whole name, like node.example".into());
        }
        if !self.origins.iter().all(|text| origin(text).is_some()) {
            let like = "like https://shop.example or http://localhost:3000";
            return Err(format!("allow-origin takes a scheme and a whole name, {like}"));
        }
        Ok(())
    }
}

fn url(text: &str) -> Option<Url> {
    let is_whole = |name: &str| !name.is_empty() && !name.contains(['*', ',']);
    Url::parse(trim(text)).ok().filter(|url| url.host_str().is_some_and(is_whole))
}

/// A name as typed, perhaps with a scheme or a port, as a browser would send it.
fn host_name(text: &str) -> Option<String> {
    let text = trim(text);
    let url = url(&format!("http://{}", text.split_once("://").map_or(text, |(_, rest)| rest)))?;
    Some(url.host_str()?.trim_end_matches('.').to_owned())
}

/// An origin as typed, perhaps with a path or its default port, as a browser would send it.
fn origin(text: &str) -> Option<String> {
    let url = url(text)?;
    Some(format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort]))
}

impl Browsers {
    pub(super) fn new(extras: &Extras) -> Self {
        Self {
            hosts: extras.hosts.iter().filter_map(|host| host_name(host)).collect(),
            origins: extras.origins.iter().filter_map(|text| origin(text)).collect(),
        }
    }

    /// Checks the `Host` and `Origin` of a request for a path that needs a token.
    pub(super) fn check<B>(&self, peer: Option<IpAddr>, request: &Request<B>) -> Result<(), Fault> {
        if !request.headers().contains_key(ORIGIN) || self.allowed_origin(request).is_some() {
            Ok(())
        } else if is_same_origin(request) {
            if may_rebind(peer, request) { self.check_host(request) } else { Ok(()) }
        } else {
            Err(Fault::ForeignOrigin)
        }
    }

    /// Refuses a name that a stranger's DNS could have pointed here.
    pub(super) fn check_host<B>(&self, request: &Request<B>) -> Result<(), Fault> {
        let header = request.headers().get(HOST);
        let host = header.and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let name = host.as_ref().map_or("", |host| host.host().trim_end_matches('.'));
        let is_ours = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name.eq_ignore_ascii_case("localhost")
            || self.hosts.iter().any(|host| host.eq_ignore_ascii_case(name));
        if is_ours { Ok(()) } else { Err(Fault::ForeignHost(clip(name).to_owned())) }
    }

    /// Whether it may come from a page that has pointed its own name here.
    pub(super) fn may_be_rebound<B>(&self, request: &Request<B>) -> bool {
        let agent = request.headers().get(USER_AGENT).map(HeaderValue::as_bytes);
        let is_browser = agent.is_some_and(|agent| agent.starts_with(b"Mozilla/"))
            || request.headers().contains_key(ORIGIN);
        is_browser && self.check_host(request).is_err() && self.allowed_origin(request).is_none()
    }

    /// The request's origin, if it is not the node's own and is allowed to call.
    pub(super) fn allowed_origin<'a, B>(&self, request: &'a Request<B>) -> Option<&'a HeaderValue> {
        let mut origins = request.headers().get_all(ORIGIN).iter();
        let only = origins.next().filter(|_| origins.next().is_none())?;
        let is_it = |origin: &String| origin.as_bytes().eq_ignore_ascii_case(only.as_bytes());
        self.origins.iter().any(is_it).then_some(only)
    }
}

/// Whether DNS rebinding, by which a foreign page reaches a loopback port, could have produced this
/// request. Such a page cannot use TLS, nor put a proxy's headers on a websocket.
fn may_rebind<B>(peer: Option<IpAddr>, request: &Request<B>) -> bool {
    let headers = request.headers();
    let is_secure = headers.get(ORIGIN).is_some_and(|it| it.as_bytes().starts_with(b"https://"));
    let is_relayed = is_proxied(headers) && headers.contains_key(SEC_WEBSOCKET_KEY);
    peer.is_none_or(|ip| ip.to_canonical().is_loopback()) && !is_secure && !is_relayed
}

pub(super) fn is_proxied(headers: &HeaderMap) -> bool {
    ["forwarded", "x-forwarded-for", "x-real-ip"].iter().any(|name| headers.contains_key(*name))
}

pub(super) fn is_same_origin<B>(request: &Request<B>) -> bool {
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok());
    request.headers().get_all(ORIGIN).iter().all(|origin| {
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        origin.zip(host).is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host))
    })
}

/// Lets a page of `origin` read the response.
pub(super) fn share(headers: &mut HeaderMap, origin: HeaderValue) {
    headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.append(VARY, HeaderValue::from_static("Origin"));
}

/// What a browser asks before it lets a page of another origin send a token.
pub(super) fn preflight(headers: &mut HeaderMap) {
    let value = HeaderValue::from_static;
    headers.insert(ACCESS_CONTROL_ALLOW_METHODS, value("GET, POST"));
    headers.insert(ACCESS_CONTROL_ALLOW_HEADERS, value("Authorization, Content-Type"));
    headers.insert("access-control-allow-private-network", value("true"));
    headers.insert(ACCESS_CONTROL_MAX_AGE, value("600"));
}
