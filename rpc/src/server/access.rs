//! Who may call: the operator, with `admin.token`, or the holder of a token that it has made.

use std::borrow::Cow;

use http::{
    Request,
    header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL},
};
use nitro_protocols::{Hash, keccak};
use subtle::ConstantTimeEq;

use super::{fault::Fault, prelude::*};

/// The subprotocol that a browser offers beside `bearer.HEX`, which holds its token.
pub(super) const PROTOCOL: &str = "nitro";

pub(super) struct Access {
    /// The token's hash, so that comparing gives away not even its length.
    admin: Hash,
    engine: Handle,
}

impl Access {
    pub(super) fn new(token: &str, engine: Handle) -> Self {
        Self { admin: digest(token), engine }
    }

    /// The engine, as the request's token may use it.
    pub(super) fn caller<B>(&self, request: &Request<B>) -> Result<Cow<'_, Handle>, Fault> {
        let token = token(request).filter(|token| !trim(token).is_empty());
        let hash = digest(&token.ok_or(Fault::NoToken)?);
        if hash.0.ct_eq(&self.admin.0).into() {
            return Ok(Cow::Borrowed(&self.engine));
        }
        Ok(Cow::Owned(self.engine.acting_for(hash).ok_or(Fault::WrongToken)??))
    }

    /// As [`Access::caller`], for a path that needs `scope`.
    pub(super) fn require<B>(
        &self,
        request: &Request<B>,
        scope: Scope,
    ) -> Result<Cow<'_, Handle>, Fault> {
        let caller = self.caller(request)?;
        caller.pass().map_or(Ok(()), |pass| pass.check(request.uri().path(), &[scope]))?;
        Ok(caller)
    }
}

fn digest(token: &str) -> Hash {
    keccak(trim(token).as_bytes())
}

/// The request's token. It is never read from the URL, which proxies and browsers keep in their logs.
fn token<B>(request: &Request<B>) -> Option<Cow<'_, str>> {
    bearer(request).map(Cow::from).or_else(|| in_protocol(request).map(Cow::from))
}

fn bearer<B>(request: &Request<B>) -> Option<&str> {
    let header = str::from_utf8(request.headers().get(AUTHORIZATION)?.as_bytes()).ok()?;
    let (scheme, token) = header.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

/// The websocket subprotocols that the request offers.
pub(super) fn protocols<B>(request: &Request<B>) -> impl Iterator<Item = &str> {
    let headers = request.headers().get_all(SEC_WEBSOCKET_PROTOCOL).iter();
    headers.filter_map(|header| header.to_str().ok()).flat_map(|list| list.split(',')).map(trim)
}

/// The token from the subprotocol `bearer.HEX`. That is the only header that a web page can set on a
/// websocket.
fn in_protocol<B>(request: &Request<B>) -> Option<String> {
    let hex = protocols(request).find_map(|protocol| protocol.strip_prefix("bearer."))?;
    let byte = |at: usize| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    String::from_utf8((0..hex.len()).step_by(2).map(byte).collect::<Option<_>>()?).ok()
}
