//! Pays for one URL: it asks the node to authorise each payment, and keeps their sum within the
//! limit.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use http::{Method, StatusCode, header};
use nitro_rpc::{
    Amount, Authorize, AuthorizeExact, Authorized, ErrorKind, Refund,
    scheme::{self, Challenge, Price},
};
use sha2::{Digest, Sha256};
use url::{Host, Origin, Url};

use super::{Fetcher, Request, Response, User, exact::Offer, refusal, request::Payment};
use crate::web;

pub(super) const NO_PAYMENT: &str =
    "the server takes no Nitro payment, and no x402 payment on this chain";
/// How many credentials are tried for one request before its 402 is taken as final.
const ATTEMPTS: u32 = 4;
const PAUSE: Duration = Duration::from_millis(100);
/// The bytes that one top-up pays for. What a body of unknown length does not use stays as credit.
const MIN_TOP_UP_BYTES_UNSIZED: u64 = 1 << 10;
const MIN_TOP_UP_BYTES: u64 = 64 << 10;
const MAX_TOP_UP_BYTES: u64 = 32 << 20;

pub(super) struct Purchase<'a> {
    fetcher: &'a Fetcher,
    /// The origin of the URL that the user gave. A redirect to another origin is never paid.
    origin: Origin,
    limit: Amount,
    /// What the seller may charge for the requests sent so far.
    cost: Amount,
    /// What we have paid over channels. It is less than `cost` if earlier credit was used.
    paid: Amount,
    /// What hubs were paid for new channels. It counts against the budget alone.
    fee: Amount,
    challenge: String,
    /// The latest authorisation. Passing it back to the node restricts the site to one payee, and
    /// limits its new channels.
    authorization: Option<String>,
    meter: Option<Meter>,
    /// A payment of the most that its response can cost, while the real cost is unknown.
    ceiling: Option<Authorized>,
    /// An x402 transfer has been signed, which cannot be taken back.
    has_transferred: bool,
}

/// A response that is paid by the byte.
struct Meter {
    price: Price,
    request_id: String,
    latest: Authorized,
    /// All that has been paid for bytes.
    paid: Amount,
}

impl Meter {
    fn bytes(&self) -> u64 {
        self.price.bytes_for(self.paid)
    }
}

pub(super) fn challenge_of(response: &Response) -> String {
    let values = response.headers().get_all(header::WWW_AUTHENTICATE).iter();
    values.map(|value| String::from_utf8_lossy(value.as_bytes())).collect::<Vec<_>>().join(", ")
}

pub(super) fn figure(error: &nitro_rpc::Error, name: &str) -> Option<Amount> {
    let nitro_rpc::Error::Call(refusal) = error else { return None };
    refusal.data.get(name)?.as_str()?.parse().ok()
}

fn kind_of(error: &anyhow::Error) -> Option<ErrorKind> {
    error.downcast_ref::<nitro_rpc::Error>()?.kind()
}

/// Whether others cannot read a request to it.
pub(crate) fn is_private(url: &Url) -> bool {
    url.scheme() == "https"
        || match url.host() {
            Some(Host::Ipv4(ip)) => ip.is_loopback(),
            Some(Host::Ipv6(ip)) => ip.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        }
}

impl<'a> Purchase<'a> {
    pub(super) fn new(fetcher: &'a Fetcher, url: &Url) -> Self {
        let (origin, limit) = (url.origin(), fetcher.max_price.min(fetcher.budget));
        let (cost, paid, fee, challenge, authorization) = Default::default();
        Self {
            fetcher,
            origin,
            limit,
            cost,
            paid,
            fee,
            challenge,
            authorization,
            meter: None,
            ceiling: None,
            has_transferred: false,
        }
    }

    /// What was paid, and what counts against the budget.
    pub(super) fn totals(&self) -> (Amount, Amount) {
        (self.paid.saturating_add(self.fee), self.used().saturating_add(self.fee))
    }

    /// What counts against the limit.
    fn used(&self) -> Amount {
        self.paid.max(self.cost)
    }

    /// What fees leave of the budget.
    fn budget(&self) -> Amount {
        self.fetcher.budget.saturating_sub(self.fee)
    }

    fn count_fee(&mut self, fee: Amount) {
        self.fee = self.fee.saturating_add(fee);
        self.limit = self.limit.min(self.budget());
    }

    /// Sends the request again, with payment. Returns the response, and the request's id unless the
    /// payment was credited back.
    pub(super) async fn buy(
        &mut self,
        request: &Request,
        asked: Response,
    ) -> anyhow::Result<(Response, Option<String>)> {
        self.challenge = challenge_of(&asked);
        let (challenge, exact) =
            (Challenge::find(&self.challenge), self.fetcher.exact_offer(&asked));
        if challenge.is_none() && exact.is_none() {
            return Err(refusal(asked).await.context(NO_PAYMENT));
        }
        if request.url.origin() != self.origin {
            bail!("a redirect led to {}, which asks for payment: fetch it by name", request.url);
        }
        if self.has_transferred {
            bail!("the seller was paid by x402, and its redirect to {} asks for more", request.url);
        }
        if !is_private(&request.url) && !self.fetcher.allow_http {
            bail!("others could take a payment over plain HTTP: use https, or --allow-http");
        }
        let paid = match challenge {
            Some(challenge) => {
                challenge
                    .terms()
                    .map_or(Ok(()), |terms| self.fetcher.check_asset(terms.price()))?;
                Some(self.pay(request, 1, None).await)
            }
            None => None,
        };
        let (response, latest) = match (paid, exact) {
            (Some(Err(error)), Some(offer)) if self.lacks_channel(&error) => {
                let paid = self.pay_exact(request, &offer).await;
                let is_unpayable = |it: &anyhow::Error| {
                    matches!(kind_of(it), Some(ErrorKind::UnacceptableTerms | ErrorKind::Forbidden))
                };
                return Ok((paid.map_err(|it| if is_unpayable(&it) { error } else { it })?, None));
            }
            (None, Some(offer)) => return Ok((self.pay_exact(request, &offer).await?, None)),
            (paid, _) => paid.context(NO_PAYMENT)??,
        };
        let request_id = latest.as_ref().map(|paid| paid.request_id.clone());
        let price =
            Challenge::find(&self.challenge).and_then(|it| it.terms().ok()).map(|it| it.price());
        let price = price.unwrap_or_default();
        self.ceiling = latest.clone().filter(|_| price.is_ceiling);
        self.meter = latest.filter(|_| price.is_metered()).map(|latest| Meter {
            price,
            request_id: latest.request_id.clone(),
            latest,
            paid: price.of_bytes(1),
        });
        Ok((response, request_id))
    }

    /// Whether no channel to the seller could be had, and nothing has been signed or paid for one.
    fn lacks_channel(&self, error: &anyhow::Error) -> bool {
        use ErrorKind::*;
        let is_lacking = matches!(
            kind_of(error),
            Some(InsufficientFunds | NoLedger | NoRoute | PeerUnreachable | UnacceptableTerms)
        );
        is_lacking && self.authorization.is_none() && self.fee.is_zero()
    }

    async fn pay_exact(&mut self, request: &Request, offer: &Offer) -> anyhow::Result<Response> {
        let Fetcher { node, asset, payee, .. } = self.fetcher;
        self.fetcher.check_asset(offer.price)?;
        let (method, url) = (request.method.to_string(), request.url.to_string());
        let left = self.limit.saturating_sub(self.used());
        let mut params = AuthorizeExact::new(offer.required.clone(), method, url, left, *asset);
        params.payee = *payee;
        let payment = node.authorize_exact(params).await.map_err(|error| match error.kind() {
            Some(ErrorKind::InsufficientFunds) => self.fetcher.wallet_lacks(&error),
            _ => self.explained(error),
        })?;
        self.has_transferred = true;
        self.paid = self.paid.saturating_add(payment.amount);
        self.cost = self.cost.saturating_add(payment.amount);
        self.fetcher.send_exact(request, &payment).await
    }

    /// Takes the seller's word for what a request under a ceiling has cost. The rest is credit, and
    /// goes back when the channel closes.
    pub(super) async fn note_cost(&mut self, cost: Amount) {
        if let Some(payment) = self.ceiling.take() {
            let unused = payment.amount.saturating_sub(cost);
            self.take_back(&payment, unused).await;
        }
    }

    /// Refuses a body whose stated length would cost more than the limit.
    pub(super) fn check_length(&self, length: Option<u64>) -> anyhow::Result<()> {
        let (Some(meter), Some(length)) = (&self.meter, length) else { return Ok(()) };
        let cost =
            self.cost.saturating_add(meter.price.of_bytes(length).saturating_sub(meter.paid));
        if cost > self.limit { Err(self.over_limit(cost, "it costs")) } else { Ok(()) }
    }

    /// Pays for more bytes, if all that were paid for have arrived.
    pub(super) async fn top_up_if_due(
        &mut self,
        request: &Request,
        received: u64,
        length: Option<u64>,
    ) -> anyhow::Result<()> {
        let Some(meter) = self.meter.as_ref().filter(|meter| received >= meter.bytes()) else {
            return Ok(());
        };
        let least = if length.is_some() { MIN_TOP_UP_BYTES } else { MIN_TOP_UP_BYTES_UNSIZED };
        let bytes = (received / 2)
            .clamp(least, MAX_TOP_UP_BYTES)
            .min(length.unwrap_or(u64::MAX).saturating_sub(meter.bytes()))
            .min(meter.price.bytes_for(self.limit.saturating_sub(self.used())));
        if bytes == 0 {
            return Err(self.over_limit(self.cost, "it costs more than"));
        }
        let top_up = request.without_body(Method::HEAD);
        let (response, latest) = self.pay(&top_up, bytes, Some(meter.request_id.clone())).await?;
        match (latest, &mut self.meter) {
            (Some(latest), Some(meter)) if response.status().is_success() => {
                meter.paid = meter.paid.saturating_add(latest.amount);
                meter.latest = latest;
                Ok(())
            }
            _ => Err(refusal(response).await.context("a top-up was refused")),
        }
    }

    /// Tells our node that what was paid beyond the end of the body is credit with the seller. If
    /// the seller counts differently, its next 402 corrects that.
    pub(super) async fn credit_unused_bytes(&mut self, received: u64) {
        if let Some(Meter { price, latest, paid, .. }) = self.meter.take() {
            let unused = paid.saturating_sub(price.of_bytes(received));
            self.take_back(&latest, unused.min(latest.amount)).await;
        }
    }

    /// Sends `request` with a payment for `bytes`, and tries again after a 402. Returns the
    /// response, and its payment unless that was credited back.
    async fn pay(
        &mut self,
        request: &Request,
        bytes: u64,
        extends: Option<String>,
    ) -> anyhow::Result<(Response, Option<Authorized>)> {
        let mut params = self.params(request).bytes(bytes);
        (params.extends, params.follows) = (extends, self.authorization.clone());
        let (mut refused, mut attempt) = (None::<(Authorized, anyhow::Error)>, 0);
        loop {
            params.challenge.clone_from(&self.challenge);
            params.max_pay = Some(self.limit.saturating_sub(self.paid));
            params.budget = Some(self.budget().saturating_sub(self.paid));
            params.replaces = refused.as_ref().map(|(old, _)| old.authorization.clone());
            let answer = self.fetcher.node.authorize(params.clone()).await;
            let [fee, voided] = match &answer {
                Ok(payment) => [payment.fee, payment.voided],
                Err(error) => ["feePaid", "voided"].map(|it| figure(error, it).unwrap_or_default()),
            };
            self.count_fee(fee);
            self.paid = self.paid.saturating_sub(voided);
            let payment = match (answer, refused) {
                (Ok(payment), _) => payment,
                (Err(error), None) => return Err(self.explained(error)),
                (Err(error), Some((old, why))) => {
                    self.refund(&old, old.amount).await;
                    return Err(why.context(format!("{:#}", self.explained(error))));
                }
            };
            self.authorization = Some(payment.authorization.clone());
            self.paid = self.paid.saturating_add(payment.added);
            self.cost = self.cost.saturating_add(payment.amount);
            let has_own_header =
                Challenge::find(&self.challenge).is_some_and(|it| it.header.is_some());
            let sent = Payment::Channel { authorization: &payment.authorization, has_own_header };
            let response = match self.fetcher.send(request, Some(sent)).await {
                Ok(response) => response,
                Err(error) => {
                    self.refund(&payment, payment.amount).await;
                    return Err(error);
                }
            };
            if response.status() != StatusCode::PAYMENT_REQUIRED {
                if response.headers().get(web::CHARGED).is_some_and(|charged| charged == "0") {
                    self.take_back(&payment, payment.amount).await;
                    return Ok((response, None));
                }
                // Without a receipt we cannot tell whether the seller charged. Count it as credit:
                // our node checks that with the seller's node.
                if !response.headers().contains_key(web::RECEIPT) {
                    self.refund(&payment, payment.amount).await;
                }
                return Ok((response, Some(payment)));
            }
            attempt += 1;
            if attempt == ATTEMPTS {
                self.take_back(&payment, payment.amount).await;
                return Ok((response, None));
            }
            self.cost = self.cost.saturating_sub(payment.amount);
            self.challenge = challenge_of(&response);
            refused = Some((payment, refusal(response).await));
            tokio::time::sleep(PAUSE * (attempt - 1)).await;
        }
    }

    fn params(&self, request: &Request) -> Authorize {
        let (method, url) = (request.method.to_string(), request.url.to_string());
        let mut params =
            Authorize::new(String::new(), method, url, self.limit.saturating_sub(self.cost))
                .asset(self.fetcher.asset)
                .digest(scheme::digest(&Sha256::digest(&request.body)));
        (params.payee, params.deposit) = (self.fetcher.payee, self.fetcher.deposit);
        params.default_fee = (self.fetcher.user == User::Agent).then_some(true);
        params
    }

    async fn take_back(&mut self, payment: &Authorized, amount: Amount) {
        self.cost = self.cost.saturating_sub(amount);
        self.refund(payment, amount).await;
    }

    /// Tells our node that `amount` is credit again. A failure is harmless, because our node also
    /// learns the credit from the seller's node.
    async fn refund(&self, payment: &Authorized, amount: Amount) {
        if !amount.is_zero() {
            let refund = Refund::new(payment.channel_id, payment.request_id.clone()).amount(amount);
            self.fetcher.node.refund(refund).await.ok();
        }
    }

    fn explained(&self, error: nitro_rpc::Error) -> anyhow::Error {
        let figures = ["amount", "fee", "channelSize"].map(|name| figure(&error, name));
        match (error.kind(), figures) {
            (Some(ErrorKind::PriceTooHigh), [_, Some(fee), Some(size)]) => {
                self.fetcher.fee_too_high(fee, size, self.limit)
            }
            (Some(ErrorKind::PriceTooHigh), [Some(amount), ..]) => {
                self.over_limit(self.used().saturating_add(amount), "it costs")
            }
            (Some(ErrorKind::SpendingLimit), [Some(amount), ..]) => {
                self.fetcher.over_token_limit(&error, amount).context("cannot pay")
            }
            _ => anyhow::Error::from(error).context("cannot pay"),
        }
    }

    fn over_limit(&self, cost: Amount, costs: &str) -> anyhow::Error {
        let Fetcher { units, asset, max_price, .. } = self.fetcher;
        let [cost, limit] = [cost, self.limit].map(|amount| units.show(amount, *asset));
        match self.budget() < *max_price {
            true => anyhow!("{costs} {cost}, and --budget leaves {limit}"),
            false => anyhow!("{costs} {cost}, and {} allows {limit}", self.fetcher.price_option()),
        }
    }
}
