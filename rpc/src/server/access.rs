//! Who may call.

use http::{
    Request,
    header::{AUTHORIZATION, HOST, ORIGIN},
};
use nitro_protocols::{Hash, keccak};
use subtle::ConstantTimeEq;

use super::fault::Fault;
use crate::params::trim;

/// Holds the token's hash, so that comparing gives away not even its length.
pub(super) struct Access(Hash);

impl Access {
    pub(super) fn new(token: &str) -> Self {
        Self(digest(token))
    }

    pub(super) fn check<B>(&self, request: &Request<B>) -> Result<(), Fault> {
        if !is_same_origin(request) {
            return Err(Fault::ForeignOrigin);
        }
        let query = request.uri().query().unwrap_or_default().as_bytes();
        let in_query = url::form_urlencoded::parse(query).find(|(name, _)| name == "token");
        let token = bearer(request).or(in_query.as_ref().map(|(_, token)| token.as_ref()));
        match token.filter(|token| !trim(token).is_empty()) {
            None => Err(Fault::NoToken),
            Some(token) if digest(token).0.ct_eq(&self.0.0).into() => Ok(()),
            Some(_) => Err(Fault::WrongToken),
        }
    }
}

fn digest(token: &str) -> Hash {
    keccak(trim(token).as_bytes())
}

fn bearer<B>(request: &Request<B>) -> Option<&str> {
    let header = str::from_utf8(request.headers().get(AUTHORIZATION)?.as_bytes()).ok()?;
    let (scheme, token) = header.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

/// A browser lets any page open a websocket to any host, and names that page in `Origin`.
pub(super) fn is_same_origin<B>(request: &Request<B>) -> bool {
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok());
    request.headers().get_all(ORIGIN).iter().all(|origin| {
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        origin.zip(host).is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host))
    })
}
