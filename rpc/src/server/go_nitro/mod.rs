//! go-nitro's JSON-RPC API, translated to calls on the engine's handle. All of that dialect's
//! methods and shapes are in this folder, and `http.rs` sends it the paths under `/api/v1`.
//!
//! As in go-nitro, anyone who reaches this API can get its token and its notifications. So
//! [`admit`] lets in only programs on this machine. Once the node has had a scoped token, such a
//! program could use this API to bypass its scopes, so an admin's token is then required too.

mod methods;
mod notifications;
mod request;
mod shapes;

use std::collections::BTreeSet;

use http::{Request, header::HOST, uri::Authority};
use nitro_protocols::keccak;

use super::{access::Access, browsers::is_same_origin, fault::Fault};
use crate::server::prelude::*;

pub(super) use self::notifications::push;

pub(super) enum Route {
    Call,
    Health,
    Subscribe,
}

impl Route {
    pub(super) fn of(path: &str) -> Option<Self> {
        match path.strip_prefix("/api/v1")?.trim_end_matches('/') {
            "" => Some(Self::Call),
            "/health" => Some(Self::Health),
            "/subscribe" => Some(Self::Subscribe),
            _ => None,
        }
    }
}

pub(super) struct Api {
    engine: Handle,
    me: Address,
    /// What `get_auth_token` returns. It survives a restart, as go-nitro's does, and is valid only
    /// for this API.
    token: String,
    /// Closing ledgers that a client has asked about as payment channels, as go-nitro's command line
    /// does. That client then expects a `payment_channel_updated` when the ledger has closed.
    mistaken: Mutex<BTreeSet<ChannelId>>,
}

impl Api {
    pub(super) fn new(engine: Handle, me: Address, admin_token: &str) -> Self {
        let token = keccak(format!("go-nitro {admin_token}").as_bytes()).to_string();
        Self { engine, me, token, mistaken: Mutex::default() }
    }

    /// The admin who calls, or none while the node has never had a scoped token and anyone may.
    pub(super) fn caller<B>(
        &self,
        access: &Access,
        request: &Request<B>,
    ) -> Result<Option<Handle>, Fault> {
        match access.require(request, Scope::Admin) {
            Ok(caller) => Ok(Some(caller.into_owned())),
            Err(_) if !self.engine.has_had_tokens() => Ok(None),
            Err(Fault::NoToken) => Err(Fault::GoNitroGuarded),
            Err(fault) => Err(fault),
        }
    }

    /// Waits until `caller` loses access: its token lapses, or it has none and the node gets its
    /// first scoped token.
    async fn shut_out(&self, caller: Option<Handle>) {
        match caller {
            Some(caller) => drop(caller.lapsed().await),
            None => self.engine.until_it_has_tokens().await,
        }
    }
}

/// Admits only programs on this machine. A web page also connects from loopback, so it is refused by
/// its `Origin`, or by its `Host` after DNS rebinding. Proxied requests could be from anywhere.
pub(super) fn admit<B>(peer: Option<IpAddr>, request: &Request<B>) -> Result<(), Fault> {
    let is_loopback = |ip: IpAddr| ip.to_canonical().is_loopback();
    let headers = request.headers();
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let names_loopback = host.is_some_and(|host| {
        let name = host.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(is_loopback)
    });
    if !peer.is_some_and(is_loopback) || !names_loopback || super::browsers::is_proxied(headers) {
        return Err(Fault::NotLoopback);
    }
    if is_same_origin(request) { Ok(()) } else { Err(Fault::ForeignOrigin) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_program_on_this_machine_is_admitted() {
        let local = ("host", "127.0.0.1:4005");
        for (peer, headers, is_admitted) in [
            ("127.0.0.1", &[local][..], true),
            ("::ffff:127.0.0.1", &[("host", "LocalHost")], true),
            ("::1", &[("host", "[::1]:4005"), ("origin", "https://[::1]:4005")], true),
            ("192.0.2.7", &[local], false),
            ("127.0.0.1", &[], false),
            ("127.0.0.1", &[local, ("origin", "https://page.example")], false),
            ("127.0.0.1", &[local, ("origin", "null")], false),
            ("127.0.0.1", &[local, ("x-forwarded-for", "192.0.2.7")], false),
            ("127.0.0.1", &[("host", "page.example"), ("origin", "http://page.example")], false),
        ] {
            let request = headers.iter().fold(Request::builder(), |r, (k, v)| r.header(*k, *v));
            let verdict = admit(peer.parse().ok(), &request.body(()).unwrap());
            assert_eq!(verdict.is_ok(), is_admitted, "{peer} {headers:?}");
        }
    }
}
