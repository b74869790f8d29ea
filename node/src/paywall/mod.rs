//! The seller's reverse proxy behind `nitro paywall`: it takes payment before it calls the upstream
//! server, and trusts no client.
//!
//! It owns the clients' connections and the responses under way, and stores nothing. The seller's
//! node does the accounting, and only `seller_node` holds the RPC connection to it.

mod ceiling;
mod delivery;
mod discovery;
mod exact;
mod facilitator;
mod forward;
mod go_nitro;
mod hold;
mod meter;
mod observe;
mod offer;
mod prices;
mod redirect;
mod relay;
mod rule;
mod sale;
mod seller_node;
mod server;
mod siblings;
mod site_name;
mod socket;
mod spool;
mod tunnel;
mod upload;
mod upstream;
mod usage;

use std::{
    net::{IpAddr, SocketAddr},
    sync::{Arc, Once},
    time::Duration,
};

use http::{HeaderValue, Method, StatusCode, header, uri::Authority};
use hyper::body::Incoming;
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    delivery::Deliveries, meter::Streams, observe::Metrics, offer::problem, prices::Access,
    tunnel::Tunnel,
};
pub(crate) use self::{
    facilitator::Facilitator,
    observe::AccessLog,
    prices::Prices,
    rule::Rule,
    seller_node::SellerNode,
    server::{Service, tls},
    upstream::{Upstream, Upstreams},
};
use crate::{
    units::Units,
    web::{self, Body},
};

/// How long a client may keep the upstream waiting and still be refunded if the upstream fails. A
/// longer delay could be a way to make the upstream give up after it has done the work.
const BLAMELESS_DELAY: Duration = Duration::from_secs(1);

type Request = http::Request<Incoming>;
type Response = http::Response<Body>;

pub(crate) struct Options {
    pub(crate) upstreams: Upstreams,
    pub(crate) prices: Prices,
    pub(crate) units: Units,
    pub(crate) site_names: Vec<Authority>,
    pub(crate) tls: Option<tokio_rustls::TlsAcceptor>,
    pub(crate) cors: bool,
    pub(crate) go_nitro_vouchers: bool,
    pub(crate) facilitator: Option<Facilitator>,
    pub(crate) access_log: Option<Arc<AccessLog>>,
    pub(crate) upstream_timeout: Option<Duration>,
    pub(crate) top_up_timeout: Duration,
}

/// The paywall under one set of options. A reload makes another, and each request keeps the one that
/// it began with.
struct Paywall {
    options: Options,
    shared: Arc<Shared>,
    warned_of_site_name: Once,
    warned_of_gas: Once,
}

/// What outlasts a reload.
struct Shared {
    node: SellerNode,
    client: web::Client,
    streams: Streams,
    deliveries: Deliveries,
    metrics: Metrics,
    /// One permit for each byte of request bodies that may yet be held in memory.
    body_room: Arc<Semaphore>,
    /// One permit for each question that may yet be put to the node's other paywalls.
    question_room: Semaphore,
    /// The requests under way. The tracker is closed once the paywall takes no new ones.
    tasks: TaskTracker,
    /// Cuts off the requests under way, because the paywall is stopping.
    halt: CancellationToken,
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
    tunnel: Tunnel,
}

impl Caller {
    fn new(ip: IpAddr, local: SocketAddr) -> Self {
        let (gone, cut_when_sent, tunnel) = Default::default();
        Self { ip, local, gone, cut_when_sent, tunnel }
    }
}

impl Paywall {
    fn new(options: Options, shared: Arc<Shared>) -> Arc<Self> {
        Arc::new(Self {
            options,
            shared,
            warned_of_site_name: Once::new(),
            warned_of_gas: Once::new(),
        })
    }

    fn scheme(&self) -> &'static str {
        if self.options.tls.is_some() { "https" } else { "http" }
    }

    async fn answer(self: Arc<Self>, request: Request, caller: Caller) -> Response {
        let visit = self.visit(&request, &caller);
        let is_preflight = self.options.cors
            && request.method() == Method::OPTIONS
            && request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD);
        let mut response =
            if is_preflight { offer::no_content() } else { self.route(request, caller).await };
        if self.options.cors {
            for (name, value) in [
                (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
                (header::ACCESS_CONTROL_ALLOW_METHODS, "*"),
                (header::ACCESS_CONTROL_ALLOW_HEADERS, "*, authorization"),
                (header::ACCESS_CONTROL_EXPOSE_HEADERS, "*"),
            ] {
                response.headers_mut().insert(name, HeaderValue::from_static(value));
            }
        }
        visit.follow(response)
    }

    async fn route(self: &Arc<Self>, request: Request, caller: Caller) -> Response {
        let credential = sale::credential(request.headers());
        let is_top_up = matches!(&credential, Some(Ok(given)) if given.payload.extends.is_some());
        if is_top_up || request.headers().contains_key(web::DELIVERY) {
            return self.answer_follow_up(&request.into_parts().0, &caller).await;
        }
        if self.shared.tasks.is_closed() {
            return offer::unavailable("the paywall is stopping");
        }
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let upstream = self.options.upstreams.serving(uri.path());
        let has_secrets = upstream.is_some_and(Upstream::has_secrets);
        let description = || self.describe(&method, uri.path());
        let not_found = || {
            description()
                .unwrap_or_else(|| problem(StatusCode::NOT_FOUND, "this path is not for sale"))
        };
        // An upstream answers these with the request's headers.
        let is_echo = ["TRACE", "TRACK"].iter().any(|it| it.eq_ignore_ascii_case(method.as_str()));
        let response = match self.options.prices.access(&method, uri.path()) {
            Access::Ambiguous => problem(
                StatusCode::BAD_REQUEST,
                "the path can be read in more than one way: spell it plainly, with no . or .. segment",
            ),
            _ if upstream.is_none() => not_found(),
            _ if has_secrets && is_echo => {
                problem(StatusCode::NOT_IMPLEMENTED, "the paywall does not pass this method on")
            }
            // Anyone could otherwise use the seller's key on the rest of the upstream's API.
            Access::Unlisted if has_secrets => not_found(),
            Access::Priced(tariff) => return self.sell(request, caller, tariff, credential).await,
            Access::Free | Access::Unlisted => match self.call_for_free(request, &caller).await {
                Ok(response) => {
                    match (response.status() == StatusCode::NOT_FOUND).then(description).flatten() {
                        Some(description) => description,
                        None => self.relay(response, caller, None).await,
                    }
                }
                Err(failure) => failure.into(),
            },
            Access::OtherMethods(methods) => {
                let allowed = methods.iter().map(Method::as_str).collect::<Vec<_>>().join(", ");
                let detail = format!("this path is sold only for {allowed}");
                let mut response = problem(StatusCode::METHOD_NOT_ALLOWED, &detail);
                offer::set(response.headers_mut(), header::ALLOW, allowed);
                response
            }
        };
        if credential.is_some() { offer::uncharged(response) } else { response }
    }
}
