//! Calling the upstream, with nothing that a client could forge or that concerns only one hop.

use std::{error::Error, io, time::Duration};

use futures::{TryStreamExt, stream};
use http::{HeaderMap, HeaderName, StatusCode, Uri, Version, header, request::Parts};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use nitro_rpc::{
    Address, ChannelId,
    scheme::{self, Credential},
};
use sha2::{Digest, Sha256};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use url::Position;

use super::{
    Caller, Paywall, Request, Response, go_nitro,
    offer::{problem, set},
    sale::FALSE_BODY,
};
use crate::web::{self, Body};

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
    /// Of the body that the payer signed for.
    pub(super) digest: Option<String>,
    pub(super) upload: Upload,
}

/// Whether the client has done its part. Until then it can make the upstream fail at will, after
/// it has been served, so a failure earns it no refund.
#[derive(Clone, Default)]
pub(super) struct Upload(CancellationToken);

impl Upload {
    fn finish(&self) {
        self.0.cancel();
    }

    pub(super) fn is_finished(&self) -> bool {
        self.0.is_cancelled()
    }

    /// The upstream's time starts anew after the upload, or a client could use it up for a refund.
    async fn overdue(&self, patience: Duration) {
        if timeout(patience, self.0.cancelled()).await.is_ok() {
            sleep(patience).await;
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the upstream failed")]
    Failed,
    #[error("the upstream did not answer in time")]
    TimedOut,
    #[error("{FALSE_BODY}")]
    FalseBody,
}

impl From<Failure> for Response {
    fn from(failure: Failure) -> Self {
        let status = match failure {
            Failure::TimedOut => StatusCode::GATEWAY_TIMEOUT,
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
        let mut request = http::Request::new(if body.is_end_stream() {
            upload.finish();
            web::full("")
        } else {
            checked(body, digest, upload.clone())
        });
        *request.uri_mut() = self.upstream_uri(&head.uri).ok_or(Failure::Failed)?;
        *request.headers_mut() = self.upstream_headers(&head, caller, paid);
        *request.method_mut() = head.method;

        let answer = tokio::select! {
            biased;
            () = caller.cut.cancelled() => return Err(Failure::TimedOut),
            answer = self.client.request(request) => answer,
            () = upload.overdue(self.options.upstream_timeout) => return Err(Failure::TimedOut),
        };
        let mut response = answer.map_err(|error| {
            // The upstream has seen nothing.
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

    fn upstream_headers(&self, head: &Parts, caller: &Caller, paid: Option<Paid>) -> HeaderMap {
        let mut headers = end_to_end(&head.headers, &FORGEABLE);
        let mut add = |name, value: &dyn std::fmt::Display| {
            set(&mut headers, HeaderName::from_static(name), value);
        };
        add("x-forwarded-for", &caller.ip);
        add("x-forwarded-host", &self.realm(head));
        add("x-forwarded-proto", &if self.options.tls.is_some() { "https" } else { "http" });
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
        // CGI and its heirs read `Nitro_Payer` as `Nitro-Payer`.
        let plain = name.as_str().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        !(HOP_BY_HOP.iter().chain(&listed).any(|hop| hop.eq_ignore_ascii_case(&plain))
            || OURS.iter().chain(barred).any(|prefix| plain.starts_with(prefix))
            || (is_chunked && plain == "content-length")
            || (plain == "authorization" && Credential::token(value.as_bytes()).is_some()))
    });
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// The body without its trailers. Given a digest, each chunk waits for the next, so that the last
/// can be withheld if the whole does not match.
fn checked(body: Incoming, digest: Option<String>, upload: Upload) -> Body {
    let Some(digest) = digest else {
        let frames = stream::try_unfold((body, upload), |(mut body, upload)| async move {
            let frame = body.frame().await.transpose().map_err(io::Error::other)?;
            let data = frame.and_then(|frame| frame.into_data().ok());
            if data.is_none() || body.is_end_stream() {
                upload.finish();
            }
            Ok(data.map(|data| (Frame::data(data), (body, upload))))
        });
        return StreamBody::new(frames).boxed_unsync();
    };
    let chunks = body.into_data_stream().map_err(io::Error::other);
    let start = Some((chunks, Sha256::new(), None, (digest, upload)));
    let frames = stream::try_unfold(start, |state| async move {
        let Some((mut chunks, mut hash, mut held, goal)) = state else { return Ok(None) };
        while let Some(chunk) = chunks.try_next().await? {
            hash.update(&chunk);
            if let Some(earlier) = held.replace(chunk) {
                return Ok(Some((Frame::data(earlier), Some((chunks, hash, held, goal)))));
            }
        }
        let (digest, upload) = goal;
        if scheme::digest(&hash.finalize()) != digest {
            return Err(io::Error::other(Failure::FalseBody));
        }
        upload.finish();
        Ok(held.map(|last| (Frame::data(last), None)))
    });
    StreamBody::new(frames).boxed_unsync()
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_late_upload_takes_none_of_the_upstreams_time() {
        let (upload, start, patience) =
            (Upload::default(), Instant::now(), Duration::from_secs(60));
        upload.overdue(patience).await;
        assert_eq!(start.elapsed().as_secs(), 60);

        let late = async {
            tokio::time::advance(Duration::from_secs(59)).await;
            upload.finish();
        };
        tokio::join!(biased; upload.overdue(patience), late);
        assert_eq!(start.elapsed().as_secs(), 60 + 59 + 60);
    }
}
