//! Checks that a paid body arrived whole, since a proxy can pass on a truncated body as if it had
//! ended normally. If the length was not known in advance, it asks the seller afterwards.

use anyhow::{Context, bail, ensure};
use http::{Method, StatusCode, header};
use nitro_rpc::Amount;

use super::{Fetcher, Request, Response};
use crate::web;

/// What the seller said of a body's length, for the request with this id.
pub(super) struct AnnouncedLength {
    request_id: String,
    length: Option<u64>,
    /// A proxy may have compressed it, so the count of its bytes proves nothing.
    is_encoded: bool,
    cost: Option<Amount>,
}

fn cost(response: &Response) -> Option<Amount> {
    response.headers().get(web::CHARGED)?.to_str().ok()?.parse().ok()
}

fn length(response: &Response) -> Option<u64> {
    response.headers().get(web::LENGTH)?.to_str().ok()?.parse().ok()
}

impl AnnouncedLength {
    pub(super) fn of(response: &Response, request_id: String) -> Option<Self> {
        let headers = response.headers();
        let is_encoded =
            headers.get(header::CONTENT_ENCODING).is_some_and(|name| name != "identity");
        let announced =
            Self { request_id, length: length(response), is_encoded, cost: cost(response) };
        headers.contains_key(web::LENGTH).then_some(announced)
    }
}

impl Fetcher {
    /// Gives the response's cost, if the seller states one.
    pub(super) async fn confirm(
        &self,
        request: &Request,
        announced: Option<AnnouncedLength>,
        received: u64,
    ) -> anyhow::Result<Option<Amount>> {
        let Some(announced) = announced else { return Ok(None) };
        let sent = match announced.length {
            Some(length) => Ok((length, announced.cost)),
            None => self.ask_length(request, &announced.request_id).await,
        };
        let (sent, cost) = sent.with_context(|| format!("stopped after {received} bytes"))?;
        ensure!(
            received >= sent || announced.is_encoded,
            "stopped after {received} bytes of {sent}"
        );
        Ok(cost)
    }

    async fn ask_length(
        &self,
        request: &Request,
        request_id: &str,
    ) -> anyhow::Result<(u64, Option<Amount>)> {
        const UNSURE: &str = "the seller cannot confirm that this was all";
        let mut question = request.without_body(Method::HEAD);
        question.headers.insert(web::DELIVERY, request_id.try_into()?);
        let answer = self.send(&question, None).await.context(UNSURE)?;
        match (answer.status(), length(&answer)) {
            (StatusCode::NO_CONTENT, Some(length)) => Ok((length, cost(&answer))),
            (StatusCode::GONE, _) => bail!("the seller cut the body off"),
            (status, _) => bail!("{UNSURE}: it answered {status}"),
        }
    }
}
