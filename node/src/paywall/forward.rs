//! Forwards a request to the upstream server, without the hop-by-hop headers and those that a
//! client could use to forge its identity or its payment.

use std::{error::Error, io, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, Version, header, request::Parts};
use hyper::body::Incoming;
use nitro_rpc::{Address, ChannelId, scheme::Credential};

use super::{
    Caller, Paywall, Request, Response, go_nitro,
    offer::{problem, set},
    rule::Tariff,
    sale::FALSE_BODY,
    site_name, tunnel,
    upload::Upload,
    upstream::Upstream,
};
use crate::web::{self, Body};

const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
/// A completion that is not streamed has no headers until it is whole, and the seller pays for it even
/// if the paywall has given up. OpenAI's and Anthropic's own clients wait this long.
const CEILING_TIMEOUT: Duration = Duration::from_secs(600);
const HOP_BY_HOP: [&str; 6] =
    ["connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"];
/// Prefixes of the headers that only the paywall may write.
const OURS: [&str; 3] = ["nitro-", "payment-", "proxy-"];
/// Prefixes of those that say who is asking, or would change the method or path that was priced.
const FORGEABLE: [&str; 10] = [
    "accept-payment",
    "expect",
    "forwarded",
    "host",
    "x-forwarded-",
    "x-http-method",
    "x-method-override",
    "x-original-",
    "x-real-ip",
    "x-rewrite-url",
];

/// What the upstream is told of a payment, and the access log too.
#[derive(Clone)]
pub(super) struct Paid {
    pub(super) payer: Address,
    pub(super) request_id: String,
    /// None for x402's `exact`.
    pub(super) channel: Option<ChannelId>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the upstream failed")]
    Failed,
    #[error("the upstream did not answer in time")]
    TimedOut,
    #[error("the request was given up before the upstream answered")]
    Abandoned,
    #[error("{FALSE_BODY}")]
    FalseBody,
    #[error("the request's body is larger than {0} MiB")]
    TooLarge(usize),
    #[error("the paywall has no room for this request's body now")]
    NoRoom,
}

/// The upstream's `Nitro-Cost` header, which the client does not get.
#[derive(Clone)]
pub(super) struct StatedCost(pub(super) HeaderValue);

impl Failure {
    /// Whether `error` was caused by a body that is not the one that its payer signed for.
    pub(super) fn is_false_body(error: &(dyn Error + 'static)) -> bool {
        let causes = std::iter::successors(Some(error), |cause| (*cause).source());
        causes
            .filter_map(|cause| cause.downcast_ref::<io::Error>()?.get_ref())
            .any(|cause| cause.is::<Self>())
    }
}

impl From<Failure> for Response {
    fn from(failure: Failure) -> Self {
        let status = match failure {
            Failure::TimedOut => StatusCode::GATEWAY_TIMEOUT,
            Failure::Abandoned | Failure::NoRoom => StatusCode::SERVICE_UNAVAILABLE,
            Failure::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::BAD_GATEWAY,
        };
        problem(status, &failure.to_string())
    }
}

impl Paywall {
    pub(super) fn upstream_timeout(&self, tariff: Option<&Tariff>) -> Duration {
        let has_ceiling = tariff.is_some_and(|tariff| tariff.price.is_ceiling);
        self.options.upstream_timeout.unwrap_or(if has_ceiling {
            CEILING_TIMEOUT
        } else {
            USUAL_TIMEOUT
        })
    }

    pub(super) async fn call_for_free(
        &self,
        request: Request,
        caller: &Caller,
    ) -> Result<http::Response<Incoming>, Failure> {
        let ((head, body), upload) = (request.into_parts(), Upload::default());
        self.call_upstream(&head, upload.clone().pass(body, None), &upload, caller, None).await
    }

    /// `body` is the client's, as `upload` passes it on.
    pub(super) async fn call_upstream(
        &self,
        head: &Parts,
        body: Body,
        upload: &Upload,
        caller: &Caller,
        sold: Option<(&Paid, &Tariff)>,
    ) -> Result<http::Response<Incoming>, Failure> {
        let (paid, tariff) = sold.unzip();
        let upstream = self.options.upstreams.serving(head.uri.path()).ok_or(Failure::Failed)?;
        let host =
            self.site_name(head, caller).or_else(|| Some(site_name::host(head)?.to_string()));
        let host = host.unwrap_or_else(|| caller.local.to_string());
        let mut request = http::Request::new(body);
        *request.uri_mut() = self.upstream_uri(upstream, &head.uri).ok_or(Failure::Failed)?;
        *request.headers_mut() = self.upstream_headers(head, caller, &host, paid);
        request.headers_mut().extend(upstream.headers.clone());
        // Only a request that changes nothing is abandoned when its client leaves. Any other may
        // take effect at the upstream, so it runs to its end and is charged.
        let only_reads = head.method.is_safe();
        *request.method_mut() = head.method.clone();

        let answer = tokio::select! {
            biased;
            () = self.shared.halt.cancelled() => return Err(Failure::Abandoned),
            () = caller.gone.cancelled(), if only_reads => return Err(Failure::Abandoned),
            answer = self.shared.client.request(request) => answer,
            () = upload.overdue(self.upstream_timeout(tariff)) => return Err(Failure::TimedOut),
        };
        let mut response = answer.map_err(|error| {
            // The upstream was never reached, so the client's upload is not to blame.
            if error.is_connect() {
                upload.finish();
            }
            if Failure::is_false_body(&error) {
                return Failure::FalseBody;
            }
            tracing::warn!(error = format!("{:#}", anyhow::anyhow!(error)), "the upstream failed");
            Failure::Failed
        })?;
        let is_switching = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if is_switching && !tunnel::is_asked(head) {
            return Err(Failure::Failed);
        }
        if let Some(cost) = response.headers().get(web::COST).cloned() {
            response.extensions_mut().insert(StatedCost(cost));
        }
        *response.headers_mut() = end_to_end(response.headers(), &[]);
        if is_switching {
            tunnel::name_upgrade(response.headers_mut());
        }
        upstream.relocate(response.headers_mut(), &format!("{}://{host}", self.scheme()));
        // An HTTP/1.0 body ends with its connection, which would hide that it was cut off.
        *response.version_mut() = Version::HTTP_11;
        Ok(response)
    }

    fn upstream_uri(&self, upstream: &Upstream, uri: &Uri) -> Option<Uri> {
        let voucher = go_nitro::split(uri).filter(|_| self.options.go_nitro_vouchers);
        let query = match &voucher {
            Some(voucher) => Some(voucher.rest.as_str()).filter(|rest| !rest.is_empty()),
            None => uri.query(),
        };
        upstream.uri(uri.path(), query)
    }

    fn upstream_headers(
        &self,
        head: &Parts,
        caller: &Caller,
        host: &str,
        paid: Option<&Paid>,
    ) -> HeaderMap {
        let mut headers = end_to_end(&head.headers, &FORGEABLE);
        let mut add = |name, value: &dyn std::fmt::Display| {
            set(&mut headers, HeaderName::from_static(name), value);
        };
        add("x-forwarded-for", &caller.ip);
        add("x-forwarded-host", &host);
        add("x-forwarded-proto", &self.scheme());
        if let Some(Paid { payer, request_id, channel }) = paid {
            add("nitro-payer", payer);
            add("nitro-request-id", request_id);
            channel.iter().for_each(|channel| add("nitro-channel", channel));
            // Some servers send a trailer, such as `Nitro-Cost`, only when asked.
            add("te", &"trailers");
            add("connection", &"te");
        }
        if tunnel::is_asked(head) {
            tunnel::name_upgrade(&mut headers);
        }
        headers
    }
}

/// The headers that are meant for the far end, less those with a `barred` prefix.
fn end_to_end(headers: &HeaderMap, barred: &[&str]) -> HeaderMap {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let listed: Vec<_> = listed.flat_map(|list| list.split(',')).map(str::trim).collect();
    let is_chunked = headers.contains_key(header::TRANSFER_ENCODING);
    let kept = headers.iter().filter(|(name, value)| {
        // CGI, WSGI and the like read `Nitro_Payer` as `Nitro-Payer`.
        let plain = name.as_str().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        !(HOP_BY_HOP.iter().chain(&listed).any(|hop| hop.eq_ignore_ascii_case(&plain))
            || OURS.iter().chain(barred).any(|prefix| plain.starts_with(prefix))
            || (is_chunked && plain == "content-length")
            || (plain == "authorization" && Credential::token(value.as_bytes()).is_some()))
    });
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}
