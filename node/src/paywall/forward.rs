//! Forwards a request to the upstream server, without the hop-by-hop headers and those that a
//! client could use to forge its identity or its payment.

use std::{error::Error, io};

use http::{HeaderMap, HeaderName, StatusCode, Uri, Version, header, request::Parts};
use hyper::body::Incoming;
use nitro_rpc::{Address, ChannelId, scheme::Credential};
use url::Position;

use super::{
    Caller, Paywall, Request, Response, go_nitro,
    offer::{problem, set},
    sale::FALSE_BODY,
    site_name,
    upload::Upload,
};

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

pub(super) struct Paid {
    pub(super) payer: Address,
    pub(super) channel: ChannelId,
    /// The digest of the request body that the payer signed for.
    pub(super) digest: Option<String>,
    pub(super) upload: Upload,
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
}

impl From<Failure> for Response {
    fn from(failure: Failure) -> Self {
        let status = match failure {
            Failure::TimedOut => StatusCode::GATEWAY_TIMEOUT,
            Failure::Abandoned => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_GATEWAY,
        };
        problem(status, &failure.to_string())
    }
}

impl Paywall {
    pub(super) async fn call_upstream(
        &self,
        request: Request,
        caller: &Caller,
        paid: Option<Paid>,
    ) -> Result<http::Response<Incoming>, Failure> {
        let (head, body) = request.into_parts();
        let (digest, upload) =
            paid.as_ref().map(|p| (p.digest.clone(), p.upload.clone())).unwrap_or_default();
        let host =
            self.site_name(&head, caller).or_else(|| Some(site_name::host(&head)?.to_string()));
        let host = host.unwrap_or_else(|| caller.local.to_string());
        let mut request = http::Request::new(upload.clone().pass(body, digest));
        *request.uri_mut() = self.upstream_uri(&head.uri).ok_or(Failure::Failed)?;
        *request.headers_mut() = self.upstream_headers(&head, caller, &host, paid);
        // Only a request that changes nothing is abandoned when its client leaves. Any other may
        // take effect at the upstream, so it runs to its end and is charged.
        let only_reads = head.method.is_safe();
        *request.method_mut() = head.method;

        let answer = tokio::select! {
            biased;
            () = self.halt.cancelled() => return Err(Failure::Abandoned),
            () = caller.gone.cancelled(), if only_reads => return Err(Failure::Abandoned),
            answer = self.client.request(request) => answer,
            () = upload.overdue(self.options.upstream_timeout) => return Err(Failure::TimedOut),
        };
        let mut response = answer.map_err(|error| {
            // The upstream was never reached, so the client's upload is not to blame.
            if error.is_connect() {
                upload.finish();
            }
            let causes = std::iter::successors(error.source(), |cause| (*cause).source());
            let mut inner = causes.filter_map(|cause| cause.downcast_ref::<io::Error>()?.get_ref());
            if inner.any(|cause| cause.is::<Failure>()) {
                return Failure::FalseBody;
            }
            tracing::warn!(error = format!("{:#}", anyhow::anyhow!(error)), "the upstream failed");
            Failure::Failed
        })?;
        *response.headers_mut() = end_to_end(response.headers(), &[]);
        self.relocate(response.headers_mut(), &host);
        // An HTTP/1.0 body ends with its connection, which would hide that it was cut off.
        *response.version_mut() = Version::HTTP_11;
        Ok(response)
    }

    fn upstream_uri(&self, uri: &Uri) -> Option<Uri> {
        let base = self.options.upstream[..Position::AfterPath].trim_end_matches('/');
        let voucher = go_nitro::split(uri).filter(|_| self.options.go_nitro_vouchers);
        let query = match &voucher {
            Some(voucher) => Some(voucher.rest.as_str()).filter(|rest| !rest.is_empty()),
            None => uri.query(),
        };
        let query = query.map(|query| format!("?{query}")).unwrap_or_default();
        format!("{base}{}{query}", uri.path()).parse().ok()
    }

    fn upstream_headers(
        &self,
        head: &Parts,
        caller: &Caller,
        host: &str,
        paid: Option<Paid>,
    ) -> HeaderMap {
        let mut headers = end_to_end(&head.headers, &FORGEABLE);
        let mut add = |name, value: &dyn std::fmt::Display| {
            set(&mut headers, HeaderName::from_static(name), value);
        };
        add("x-forwarded-for", &caller.ip);
        add("x-forwarded-host", &host);
        add("x-forwarded-proto", &self.scheme());
        if let Some(Paid { payer, channel, .. }) = paid {
            add("nitro-payer", &payer);
            add("nitro-channel", &channel);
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
