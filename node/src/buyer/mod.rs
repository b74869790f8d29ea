//! The buyer behind `nitro fetch` and `nitro mcp`: an HTTP client that pays when a server answers 402.
//!
//! It owns the price limit and the budget, which nothing that a server says can raise. It reaches
//! its node only through the RPC client, and writes bodies only to a [`Sink`].

mod advice;
mod delivery;
mod exact;
mod purchase;
mod request;

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use futures::future::OptionFuture;
use http::{HeaderValue, Method, StatusCode, header};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use nitro_rpc::{
    Address, Amount, Client,
    scheme::{Challenge, Price},
};
use tokio::time::timeout;

use self::{
    delivery::AnnouncedLength,
    purchase::{NO_PAYMENT, Purchase, challenge_of},
    request::Payment,
};
pub(crate) use self::{purchase::is_private, request::Request};
use crate::{units::Units, web};

const MAX_REDIRECTS: usize = 10;
/// How much of a refusal's body is read, and how much is quoted in the error.
const QUOTED_BYTES: usize = 4096;
const QUOTED_CHARS: usize = 300;
/// How long to wait for the rest of a body that we cannot pay more for, or of a refusal.
const FINAL_WAIT: Duration = Duration::from_secs(2);

type Response = http::Response<Incoming>;

/// Who has set the limits, and reads the errors.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum User {
    Shell,
    /// A model, which sets only a price limit. Hubs' fees are within the node's default limit.
    Agent,
}

pub(crate) struct Fetcher {
    pub(crate) http: web::Client,
    pub(crate) node: Client,
    pub(crate) units: Units,
    pub(crate) chain_id: u64,
    pub(crate) user: User,
    pub(crate) asset: Address,
    pub(crate) max_price: Amount,
    /// What is left of the budget.
    pub(crate) budget: Amount,
    pub(crate) payee: Option<Address>,
    pub(crate) deposit: Option<Amount>,
    pub(crate) follow_redirects: bool,
    pub(crate) allow_http: bool,
    pub(crate) timeout: Duration,
}

/// Where a body goes.
pub(crate) trait Sink {
    fn begin(&mut self, length: Option<u64>) -> anyhow::Result<()>;
    fn write(&mut self, chunk: &[u8]) -> anyhow::Result<()>;
}

pub(crate) struct Fetched {
    /// The status and the size of a whole, successful response.
    pub(crate) result: anyhow::Result<(StatusCode, u64)>,
    pub(crate) paid: Amount,
}

impl Fetcher {
    pub(crate) async fn fetch(&mut self, request: Request, sink: &mut impl Sink) -> Fetched {
        let mut purchase = Purchase::new(self, &request.url);
        let result = self.download(request, &mut purchase, sink).await;
        let (paid, used) = purchase.totals();
        self.budget = self.budget.saturating_sub(used);
        Fetched { result, paid }
    }

    /// Sends the request without payment. Gives its status, and its price and payee if it is for sale.
    pub(crate) async fn ask(
        &self,
        request: &Request,
    ) -> anyhow::Result<(StatusCode, Option<(Price, Address)>)> {
        let response = self.send(request, None).await?;
        if response.status() != StatusCode::PAYMENT_REQUIRED {
            return Ok((response.status(), None));
        }
        let offer = match Challenge::find(&challenge_of(&response)) {
            Some(challenge) => {
                challenge.terms().map(|it| (it.price(), it.recipient)).map_err(|it| anyhow!(it))?
            }
            None => {
                self.exact_offer(&response).map(|it| (it.price, it.payee)).context(NO_PAYMENT)?
            }
        };
        Ok((response.status(), Some(offer)))
    }

    async fn download(
        &self,
        mut request: Request,
        purchase: &mut Purchase<'_>,
        sink: &mut impl Sink,
    ) -> anyhow::Result<(StatusCode, u64)> {
        for _ in 0..=MAX_REDIRECTS {
            let mut response = self.send(&request, None).await?;
            let mut announced = None;
            if response.status() == StatusCode::PAYMENT_REQUIRED {
                let request_id;
                (response, request_id) = purchase.buy(&request, response).await?;
                announced = request_id.and_then(|id| AnnouncedLength::of(&response, id));
            }
            let (status, mut received) = (response.status(), 0);
            let result = if status.is_success() {
                let whole = async {
                    let body = response.into_body();
                    self.receive(&request, body, purchase, sink, &mut received).await?;
                    let cost = self.confirm(&request, announced, received).await?;
                    OptionFuture::from(cost.map(|cost| purchase.note_cost(cost))).await;
                    Ok(())
                };
                whole.await.map(|()| None)
            } else if status.is_redirection() && response.headers().contains_key(header::LOCATION) {
                self.redirected(request, &response).map(Some)
            } else {
                Err(refusal(response).await)
            };
            purchase.credit_unused_bytes(received).await;
            match result? {
                Some(next) => request = next,
                None => return Ok((status, received)),
            }
        }
        bail!("more than {MAX_REDIRECTS} redirects")
    }

    async fn send(
        &self,
        request: &Request,
        payment: Option<Payment<'_>>,
    ) -> anyhow::Result<Response> {
        let message = request.message(payment)?;
        let host = request.url.authority();
        let answer = timeout(self.timeout, self.http.request(message)).await;
        let answer = answer.map_err(|_| anyhow!("{host} did not answer in time"))?;
        answer.with_context(|| format!("the request to {host} failed"))
    }

    async fn receive(
        &self,
        request: &Request,
        mut body: Incoming,
        purchase: &mut Purchase<'_>,
        sink: &mut impl Sink,
        received: &mut u64,
    ) -> anyhow::Result<()> {
        let length = body.size_hint().exact();
        purchase.check_length(length)?;
        sink.begin(length)?;
        let mut unpaid = None;
        while !body.is_end_stream() {
            // After a top-up has failed, the seller may still send the end, or bytes that it charged.
            if unpaid.is_none() {
                unpaid = purchase.top_up_if_due(request, *received, length).await.err();
            }
            let patience = if unpaid.is_some() { FINAL_WAIT } else { self.timeout };
            let frame = match timeout(patience, body.frame()).await {
                Ok(None) => break,
                Ok(Some(Ok(frame))) => Ok(frame),
                Ok(Some(Err(error))) => Err(unpaid.take().unwrap_or(error.into())),
                Err(_) => Err(unpaid.take().unwrap_or(anyhow!("the server fell silent"))),
            };
            let frame = frame.with_context(|| format!("stopped after {received} bytes"))?;
            if let Some(data) = frame.data_ref() {
                *received += data.len() as u64;
                sink.write(data)?;
            }
        }
        Ok(())
    }

    fn redirected(&self, mut request: Request, response: &Response) -> anyhow::Result<Request> {
        let location = response.headers().get(header::LOCATION).map(HeaderValue::as_bytes);
        let url = request.url.join(&String::from_utf8_lossy(location.unwrap_or_default()));
        let url = url.map_err(Into::into).and_then(web::checked).context("a bad redirect")?;
        let status = response.status();
        if !self.follow_redirects {
            // Show the whole URL, since a signed link may be what was paid for.
            let remedy = if self.user == User::Shell { "; -L follows it" } else { "" };
            bail!("the server answered {status}, for {url}{remedy}");
        }
        if url.origin() != request.url.origin() {
            request.headers.clear();
        }
        if !matches!(status.as_u16(), 307 | 308) && request.method != Method::HEAD {
            request = request.without_body(Method::GET);
        }
        Ok(Request { url, ..request })
    }
}

/// An error with the status, and the start of what the server says about it.
async fn refusal(response: Response) -> anyhow::Error {
    let (status, mut body, mut text) = (response.status(), response.into_body(), Vec::new());
    let read = async {
        while text.len() < QUOTED_BYTES
            && let Some(Ok(frame)) = body.frame().await
        {
            text.extend(frame.into_data().unwrap_or_default());
        }
    };
    timeout(FINAL_WAIT, read).await.ok();
    let problem = serde_json::from_slice::<serde_json::Value>(&text).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    match clip(problem["detail"].as_str().unwrap_or(&text).trim()) {
        "" => anyhow!("the server answered {status}"),
        text => anyhow!("the server answered {status}: {text}"),
    }
}

fn clip(text: &str) -> &str {
    text.char_indices().nth(QUOTED_CHARS).map_or(text, |(end, _)| &text[..end])
}
