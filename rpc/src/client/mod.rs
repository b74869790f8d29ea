//! The typed client. It owns one websocket, and its methods are generated from the table in
//! `engine/src/api/methods.rs`.

mod connection;
mod error;
mod socket;
mod subscription;

use std::{fmt, time::Duration};

use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use jsonrpsee::client_transport::ws::{WsHandshakeError, WsTransportClientBuilder};
use nitro_engine::api::{rpc_methods, types::*};
use nitro_protocols::text::trim;
use url::Url;

use self::connection::Connection;
pub use self::{error::Error, subscription::Subscription};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// One websocket to a node. Clones share it, and calls on it may overlap.
///
/// It does not reconnect. A call that ends in [`Error::Connection`], or is dropped, may still have
/// taken effect: give it an idempotency key, and it is safe to repeat on a new client.
#[derive(Clone)]
pub struct Client {
    connection: Connection,
}

type ParamsOrNone<T = ()> = T;

macro_rules! calls {
    ($($section:ident {$(
        $(#[doc = $doc:literal])* $name:literal $effect:ident for $($scope:ident)|+:
        fn $function:ident($($arg:ident: $params:ty)?) -> $result:ty $(=> $variant:ident)?;
    )*})*) => {$($(
        $(#[doc = $doc])*
        pub async fn $function(&self $(, $arg: $params)?) -> Result<$result, Error> {
            let params: [ParamsOrNone<$($params)?>; _] = [$($arg)?];
            self.connection.call($name, params).await
        }
    )*)*};
}

impl Client {
    /// Connects to a `ws://` or `wss://` URL. An `http(s)://` URL or a bare `host:port` works too.
    pub async fn connect(url: &str, token: &str) -> Result<Self, Error> {
        let url = websocket_url(url)?;
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", trim(token)))
            .map_err(|_| Error::Unauthorized)?;
        bearer.set_sensitive(true);
        let builder = WsTransportClientBuilder::default()
            .set_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)]))
            // One attempt, so that the token never follows a redirection.
            .max_redirections(1);
        let connecting = async {
            if url.scheme() == "wss" {
                let (sender, receiver) = builder.build(url.clone()).await?;
                return Ok(Connection::start(sender, receiver));
            }
            let socket = socket::connect(&url).await?;
            let (sender, receiver) = builder.build_with_stream(url.clone(), socket).await?;
            Ok::<_, WsHandshakeError>(Connection::start(sender, receiver))
        };
        match tokio::time::timeout(CONNECT_TIMEOUT, connecting).await {
            Ok(Ok(connection)) => Ok(Self { connection }),
            Ok(Err(error)) => Err(Error::of_handshake(&url, &error)),
            Err(_) => Err(Error::Connection(format!("{url} does not answer"))),
        }
    }

    /// Waits until the connection has ended.
    pub async fn closed(&self) {
        self.connection.closed().await;
    }

    rpc_methods!(calls);

    pub async fn subscribe(&self, params: Subscribe) -> Result<Subscription, Error> {
        let after = params.after;
        let (id, events) = self.connection.subscribe(params).await?;
        Ok(Subscription::new(self.connection.clone(), id, events, after))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

/// The URL without its query and credentials, which would reach logs and error messages.
fn websocket_url(text: &str) -> Result<Url, Error> {
    let text = trim(text);
    let (scheme, rest) = text.split_once("://").unwrap_or(("ws", text));
    let invalid = |cause: &dyn fmt::Display| {
        Error::Connection(format!("the node's URL is not like ws://127.0.0.1:4005: {cause}"))
    };
    let scheme = match scheme.to_ascii_lowercase().as_str() {
        "ws" | "http" => "ws",
        "wss" | "https" => "wss",
        _ => return Err(invalid(&"unknown scheme")),
    };
    let mut url = Url::parse(&format!("{scheme}://{rest}")).map_err(|error| invalid(&error))?;
    url.set_query(None);
    url.set_password(None).and(url.set_username("")).map_err(|()| invalid(&"no host"))?;
    Ok(url)
}

/// The URL of `path` at the node that [`Client::connect`] finds at `node`.
pub fn http_url(node: &str, path: &str) -> Result<String, Error> {
    let mut url = websocket_url(node)?;
    url.set_fragment(None);
    Ok(format!("{}/{path}", url.as_str().replacen("ws", "http", 1).trim_end_matches('/')))
}
