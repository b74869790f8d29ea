//! A request as the user gave it, and as it is sent.

use std::{io, sync::Arc, time::Duration};

use anyhow::Context;
use bytes::Bytes;
use futures::stream;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::{sync::Notify, time::timeout};
use url::Url;

use crate::web;

/// As in curl, a larger body waits for `100 Continue`, so that it is not sent just to get a 402.
const SENT_UNASKED: usize = 1 << 20;
/// Some servers never say `100 Continue`.
const CONTINUE_WITHIN: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

#[derive(Clone, Copy)]
pub(super) enum Payment<'a> {
    Channel {
        authorization: &'a str,
        /// The challenge has asked for it in `Payment-Authorization`.
        has_own_header: bool,
    },
    Exact(&'a str),
}

impl Request {
    /// Another request for the same URL. It keeps the user's headers, which a proxy may need.
    pub(super) fn without_body(&self, method: Method) -> Self {
        let mut headers = self.headers.clone();
        for name in [header::CONTENT_LENGTH, header::CONTENT_TYPE, header::EXPECT] {
            headers.remove(name);
        }
        Self { method, url: self.url.clone(), headers, body: Bytes::new() }
    }

    pub(super) fn message(
        &self,
        payment: Option<Payment>,
    ) -> anyhow::Result<http::Request<web::Body>> {
        let mut message = http::Request::new(web::full(self.body.clone()));
        *message.method_mut() = self.method.clone();
        *message.uri_mut() = self.url.as_str().parse().context("the URL cannot be sent")?;
        let headers = message.headers_mut();
        headers.clone_from(&self.headers);
        let agent = HeaderValue::from_static(concat!("nitro/", env!("CARGO_PKG_VERSION")));
        headers.entry(header::USER_AGENT).or_insert(agent);
        if let Some(Payment::Exact(payment)) = payment {
            headers.insert(web::PAYMENT_SIGNATURE, payment.try_into()?);
        } else if let Some(Payment::Channel { authorization, has_own_header }) = payment {
            // A second `Authorization` is not valid HTTP, and nginx refuses it.
            let is_taken = has_own_header || headers.contains_key(header::AUTHORIZATION);
            let name = if is_taken { web::PAYMENT_AUTHORIZATION } else { header::AUTHORIZATION };
            headers.insert(name, authorization.try_into()?);
        }
        if self.body.len() > SENT_UNASKED {
            hold_back(&mut message, self.body.clone());
        }
        Ok(message)
    }
}

fn hold_back(message: &mut http::Request<web::Body>, body: Bytes) {
    message.headers_mut().insert(header::EXPECT, HeaderValue::from_static("100-continue"));
    message.headers_mut().insert(header::CONTENT_LENGTH, body.len().into());
    let go_on = Arc::new(Notify::new());
    let told = go_on.clone();
    hyper::ext::on_informational(message, move |response| {
        if response.status() == StatusCode::CONTINUE {
            go_on.notify_one();
        }
    });
    let frame = async move {
        timeout(CONTINUE_WITHIN, told.notified()).await.ok();
        Ok::<_, io::Error>(Frame::data(body))
    };
    *message.body_mut() = StreamBody::new(stream::once(frame)).boxed_unsync();
}
