//! A reverse proxy that takes payment before it calls its upstream. No client is trusted.

mod forward;
mod go_nitro;
mod meter;
mod offer;
mod prices;
mod sale;
mod server;
mod till;

use std::{net::IpAddr, sync::Arc, time::Duration};

use http::{HeaderValue, Method, StatusCode, header};
use hyper::body::Incoming;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use url::Url;

use self::{meter::Streams, offer::problem, prices::Access};
pub(crate) use self::{
    prices::{Prices, Rule},
    server::tls,
    till::Till,
};
use crate::web::{self, Body};

type Request = http::Request<Incoming>;
type Response = http::Response<Body>;

pub(crate) struct Options {
    pub(crate) upstream: Url,
    pub(crate) prices: Prices,
    pub(crate) realm: Option<String>,
    pub(crate) tls: Option<tokio_rustls::TlsAcceptor>,
    pub(crate) cors: bool,
    pub(crate) go_nitro_vouchers: bool,
    pub(crate) upstream_timeout: Duration,
    pub(crate) top_up_timeout: Duration,
}

pub(crate) struct Paywall {
    options: Options,
    pub(crate) till: Till,
    client: web::Client,
    /// Binds a challenge's id to its parameters.
    secret: [u8; 32],
    streams: Streams,
    /// Whatever may still owe a refund.
    tasks: TaskTracker,
}

/// The client's end of a request.
#[derive(Clone)]
struct Caller {
    ip: IpAddr,
    /// Closes the connection.
    cut: CancellationToken,
}

impl Paywall {
    pub(crate) fn new(options: Options, till: Till) -> anyhow::Result<Arc<Self>> {
        let (streams, tasks) = Default::default();
        let (client, secret) = (web::client(None)?, rand::random());
        Ok(Arc::new(Self { options, till, client, secret, streams, tasks }))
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
        let credential = sale::credential(request.headers());
        if let Some(Ok(credential)) = &credential
            && let Some(stream) = &credential.payload.extends
        {
            return self.top_up(&request.into_parts().0, credential, stream).await;
        }
        match self.options.prices.access(request.method(), request.uri().path()) {
            Access::Priced(price) => self.sell(request, caller, price, credential).await,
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
        }
    }
}
