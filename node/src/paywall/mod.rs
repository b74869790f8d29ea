//! The seller's reverse proxy behind `nitro paywall`: it takes payment before it calls the upstream
//! server, and trusts no client.
//!
//! It owns the clients' connections and the responses under way, and stores nothing. The seller's
//! node does the accounting, and only `seller_node` holds the RPC connection to it.

mod delivery;
mod forward;
mod go_nitro;
mod hold;
mod meter;
mod offer;
mod prices;
mod redirect;
mod sale;
mod seller_node;
mod server;
mod site_name;
mod socket;
mod upload;

use std::{
    net::{IpAddr, SocketAddr},
    sync::{Arc, Once},
    time::Duration,
};

use http::{HeaderValue, Method, StatusCode, header, uri::Authority};
use hyper::body::Incoming;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use url::Url;

use self::{delivery::Deliveries, meter::Streams, offer::problem, prices::Access};
pub(crate) use self::{
    prices::{Prices, Rule},
    seller_node::SellerNode,
    server::tls,
};
use crate::web::{self, Body};

/// How long a client may keep the upstream waiting and still be refunded if the upstream fails. A
/// longer delay could be a way to make the upstream give up after it has done the work.
const BLAMELESS_DELAY: Duration = Duration::from_secs(1);

type Request = http::Request<Incoming>;
type Response = http::Response<Body>;

pub(crate) struct Options {
    pub(crate) upstream: Url,
    pub(crate) prices: Prices,
    pub(crate) site_names: Vec<Authority>,
    pub(crate) tls: Option<tokio_rustls::TlsAcceptor>,
    pub(crate) cors: bool,
    pub(crate) go_nitro_vouchers: bool,
    pub(crate) upstream_timeout: Duration,
    pub(crate) top_up_timeout: Duration,
}

pub(crate) struct Paywall {
    options: Options,
    pub(crate) node: SellerNode,
    client: web::Client,
    /// The HMAC key that binds a challenge's id to its parameters.
    secret: [u8; 32],
    streams: Streams,
    deliveries: Deliveries,
    /// The requests under way. The tracker is closed once the paywall takes no new ones.
    tasks: TaskTracker,
    /// Cuts off the requests under way, because the paywall is stopping.
    halt: CancellationToken,
    warned_of_site_name: Once,
}

/// The client's end of a request.
#[derive(Clone)]
struct Caller {
    ip: IpAddr,
    /// The paywall's address on this connection.
    local: SocketAddr,
    /// Closes the connection, and is cancelled when it has closed.
    gone: CancellationToken,
    /// Closes the connection once all that was written has been sent.
    cut_when_sent: CancellationToken,
}

impl Paywall {
    pub(crate) fn new(options: Options, node: SellerNode) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            options,
            node,
            client: web::client(None)?,
            secret: rand::random(),
            streams: Streams::default(),
            deliveries: Deliveries::default(),
            tasks: TaskTracker::new(),
            halt: CancellationToken::new(),
            warned_of_site_name: Once::new(),
        }))
    }

    fn scheme(&self) -> &'static str {
        if self.options.tls.is_some() { "https" } else { "http" }
    }

    async fn answer(self: Arc<Self>, request: Request, caller: Caller) -> Response {
        if !self.options.cors {
            return self.route(request, caller).await;
        }
        let is_preflight = request.method() == Method::OPTIONS
            && request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD);
        let mut response =
            if is_preflight { offer::no_content() } else { self.route(request, caller).await };
        for (name, value) in [
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
            (header::ACCESS_CONTROL_ALLOW_METHODS, "*"),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, "*, authorization"),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, "*"),
        ] {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }

    async fn route(self: Arc<Self>, request: Request, caller: Caller) -> Response {
        if let Some(request_id) = request.headers().get(web::DELIVERY) {
            return self.deliveries.answer(request_id.as_bytes());
        }
        let credential = sale::credential(request.headers());
        if let Some(Ok(credential)) = &credential
            && let Some(stream) = &credential.payload.extends
        {
            return self.top_up(&request.into_parts().0, &caller, credential, stream).await;
        }
        if self.tasks.is_closed() {
            return offer::unavailable("the paywall is stopping");
        }
        let response = match self.options.prices.access(request.method(), request.uri().path()) {
            Access::Priced(price) => return self.sell(request, caller, price, credential).await,
            Access::Free => match self.call_upstream(request, &caller, None).await {
                Ok(response) => self.relay(response, caller, None).await,
                Err(failure) => failure.into(),
            },
            Access::OtherMethods(methods) => {
                let allowed = methods.iter().map(Method::as_str).collect::<Vec<_>>().join(", ");
                let detail = format!("this path is sold only for {allowed}");
                let mut response = problem(StatusCode::METHOD_NOT_ALLOWED, &detail);
                offer::set(response.headers_mut(), header::ALLOW, allowed);
                response
            }
            Access::Ambiguous => problem(
                StatusCode::BAD_REQUEST,
                "the path can be read in more than one way: spell it plainly, with no . or .. segment",
            ),
        };
        if credential.is_some() { offer::uncharged(response) } else { response }
    }
}
