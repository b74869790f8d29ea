//! Sells to a stock x402 buyer, whose `exact` payment is one transfer on chain.
//!
//! A transfer cannot be taken back, so the order is: reserve the authorization, read the upstream's
//! whole response, collect, and only then send the response. Whatever fails before the collection costs
//! the buyer nothing. After it the buyer is served, unless the chain shows that it cannot pay.

use std::{sync::Arc, time::Duration};

use http::{HeaderName, StatusCode, header, request::Parts};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use nitro_rpc::{
    Authorization, CollectAuthorization, Error, ErrorKind, ReleaseAuthorization,
    ReserveAuthorization, Sale, SaleStatus, StoreAuthorization, Timestamp,
    scheme::x402::{self, ExactPayload, Refusal, Requirements},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Caller, Paywall, Response, facilitator,
    forward::{Failure, Paid},
    offer::{self, Unpaid, problem, set},
    rule::Tariff,
    seller_node::{is_away, with_timeout},
    spool::Spool,
    upload::Upload,
};

pub(super) use crate::web::{PAYMENT_REQUIRED as REQUIRED, PAYMENT_SIGNATURE as SIGNATURE};

const SETTLEMENT: HeaderName = HeaderName::from_static("payment-response");
/// What an authorization must last beyond the upstream's time, for the chain and for clocks.
const SPARE_SECONDS: u64 = 180;
/// How much of that a buyer's slow clock, or its retries, may have used.
const SLACK_SECONDS: u64 = 120;
const MOST_SECONDS: u64 = 80_000;
/// Just under the minute for which nginx and most load balancers wait for a response.
const PROXIES_WAIT: Duration = Duration::from_secs(55);
/// For a block, if a proxy is about to give up or the paywall is stopping.
const SHORTEST_WAIT: Duration = Duration::from_secs(2);
/// The node waits for a block for 20 s.
const COLLECT_WITHIN: Duration = Duration::from_secs(30);
const INSIST_EVERY: Duration = Duration::from_millis(250);
/// With its other headers, a 402 must fit in nginx's buffer of 4 KiB.
const MOST_URL_BYTES: usize = 768;

/// One attempt to pay.
struct Attempt {
    payment: Value,
    required: Requirements,
    authorization: Authorization,
    hold: String,
    began: Instant,
}

enum Unsold {
    /// The buyer needs another authorization.
    Refused(Refusal),
    Answered(Box<Response>),
}

impl From<Refusal> for Unsold {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Response> for Unsold {
    fn from(response: Response) -> Self {
        Self::Answered(response.into())
    }
}

impl From<Error> for Unsold {
    fn from(error: Error) -> Self {
        let Error::Call(refusal) = error else {
            return offer::unavailable("the seller's node cannot take payments now").into();
        };
        match (refusal.kind, Refusal::of(&refusal)) {
            // A 402 would have a buyer who merely repeats a request sign a second payment.
            (ErrorKind::AlreadyCharged, _) => {
                problem(StatusCode::CONFLICT, &refusal.message).into()
            }
            (_, Some(refusal)) => refusal.into(),
            (ErrorKind::Busy, None) => offer::unavailable(&refusal.message).into(),
            (_, None) => {
                tracing::warn!(error = %refusal, "cannot take an x402 payment");
                offer::unavailable("the seller cannot take x402 payments now").into()
            }
        }
    }
}

impl Paywall {
    fn requirements(&self, tariff: &Tariff) -> Option<Requirements> {
        let (node, amount) = (&self.shared.node, tariff.exact?);
        let terms = node.exact_terms(tariff.price.asset)?;
        // The upload, the response's headers and its body each have this long.
        let upstreams_time = self.upstream_timeout(Some(tariff)).as_secs().saturating_mul(3);
        Some(Requirements {
            scheme: x402::EXACT.into(),
            network: x402::network(node.info.chain_id),
            amount,
            asset: terms.asset,
            pay_to: node.info.address,
            max_timeout_seconds: upstreams_time.saturating_add(SPARE_SECONDS).min(MOST_SECONDS),
            extra: json!({"name": terms.name, "version": terms.version}),
        })
    }

    /// The value of `PAYMENT-REQUIRED`, unless this cannot be sold by `exact`.
    pub(super) fn exact_offer(
        &self,
        head: &Parts,
        site_name: &str,
        tariff: &Tariff,
        error: &str,
    ) -> Option<String> {
        let required = self.requirements(tariff)?;
        let least = self.shared.node.exact_terms(required.asset)?.least_price;
        if self.options.facilitator.is_none() && least.is_none_or(|least| required.amount < least) {
            self.warned_of_gas.call_once(|| {
                let least = least.map(|least| self.options.units.show(least, required.asset));
                tracing::warn!(
                    path = head.uri.path(),
                    least,
                    "x402 buyers get no offer, since the price may not cover the gas: raise it, give the node a --coin-price, or use a --facilitator"
                );
            });
            return None;
        }
        let is_behind_tls = head.headers.get("x-forwarded-proto").is_some_and(|it| it == "https");
        let scheme = if is_behind_tls { "https" } else { self.scheme() };
        let target =
            head.uri.path_and_query().map(|it| it.as_str()).filter(|it| it.len() <= MOST_URL_BYTES);
        let url = format!("{scheme}://{site_name}{}", target.unwrap_or("/"));
        let offer = json!({"x402Version": x402::VERSION, "error": error, "resource": {"url": url}, "accepts": [required]});
        Some(x402::encode(&offer))
    }

    pub(super) async fn sell_exact(
        self: &Arc<Self>,
        head: Parts,
        body: Incoming,
        caller: Caller,
        tariff: &Tariff,
    ) -> Response {
        let sold = async {
            let attempt = self.read_attempt(&head, tariff)?;
            let sold = self.serve(&attempt, &head, body, &caller, tariff).await;
            if sold.is_err() {
                let release =
                    ReleaseAuthorization::new(attempt.authorization.request_id(), attempt.hold);
                with_timeout(self.shared.node.client().release_authorization(release)).await.ok();
            }
            sold
        };
        match sold.await {
            Ok(response) => response,
            Err(Unsold::Answered(response)) => *response,
            Err(Unsold::Refused(refusal)) => {
                self.refuse(&head, &caller, tariff, Unpaid::Exact(refusal))
            }
        }
    }

    fn read_attempt(&self, head: &Parts, tariff: &Tariff) -> Result<Attempt, Refusal> {
        let not_offered = || Refusal {
            reason: "unsupported_scheme",
            message: "this is sold only over a channel".into(),
        };
        let required = self.requirements(tariff).ok_or_else(not_offered)?;
        let payment =
            x402::decode(head.headers.get(SIGNATURE).map(|it| it.as_bytes()).unwrap_or_default())?;
        let authorization = x402::payload::<ExactPayload>(&payment)?.meeting(&required)?;
        // One that expired while the upstream worked would have had that work for nothing.
        let (left, wanted) = (
            authorization.valid_before.saturating_sub(Timestamp::now().0 / 1000),
            required.max_timeout_seconds,
        );
        if left + SLACK_SECONDS < wanted {
            let message = format!("the authorization expires in {left} s: sign one for {wanted} s");
            return Err(Refusal {
                reason: "invalid_exact_evm_payload_authorization_valid_before",
                message,
            });
        }
        let hold = format!("{:032x}", rand::random::<u128>());
        Ok(Attempt { payment, required, authorization, hold, began: Instant::now() })
    }

    async fn serve(
        self: &Arc<Self>,
        attempt: &Attempt,
        head: &Parts,
        body: Incoming,
        caller: &Caller,
        tariff: &Tariff,
    ) -> Result<Response, Unsold> {
        self.verify(attempt).await?;
        let (payer, request_id) = (attempt.authorization.from, attempt.authorization.request_id());
        let (paid, upload) = (Paid { payer, request_id, channel: None }, Upload::default());
        let body = upload.clone().pass(body, None);
        let answer = self.call_upstream(head, body, &upload, caller, Some((&paid, tariff))).await;
        let mut response = match self.unless_served(answer, head, caller, tariff).await {
            Ok(response) => response,
            Err(unserved) => return Err(offer::uncharged(unserved).into()),
        };
        let spool = self.read_whole(response.body_mut(), tariff).await?;
        // A client that leaves a request with effects still pays, unless a proxy may have given up on
        // a slow upstream.
        if caller.gone.is_cancelled()
            && (head.method.is_safe() || attempt.began.elapsed() >= PROXIES_WAIT)
        {
            return Err(Response::from(Failure::Abandoned).into());
        }
        let (length, body) =
            (spool.length, spool.into_body().map_err(|_| Response::from(Failure::Failed))?);
        let sale = self.collect(attempt, head).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            caller.tunnel.lead_to(&mut response);
        }
        let mut response = response.map(|_| body);
        let headers = response.headers_mut();
        offer::keep_private(headers);
        if length > 0 {
            set(headers, header::CONTENT_LENGTH, length);
        }
        set(
            headers,
            SETTLEMENT,
            x402::encode(&x402::settled(&attempt.authorization, sale.as_ref(), &attempt.required)),
        );
        response.extensions_mut().insert(paid);
        Ok(response)
    }

    async fn verify(&self, attempt: &Attempt) -> Result<(), Unsold> {
        let reserve =
            ReserveAuthorization::new(attempt.authorization.clone(), attempt.hold.clone())
                .by_others(self.options.facilitator.is_some());
        with_timeout(self.shared.node.client().reserve_authorization(reserve)).await?;
        let Some(facilitator) = &self.options.facilitator else { return Ok(()) };
        match facilitator
            .verify(&self.shared.client, facilitator::body(&attempt.payment, &attempt.required))
            .await
        {
            Ok(None) => Ok(()),
            Ok(Some(reason)) => Err(Refusal {
                reason: "invalid_payload",
                message: format!("the facilitator refuses it: {reason}"),
            }
            .into()),
            Err(error) => {
                tracing::warn!(error = format!("{error:#}"), "the x402 facilitator failed");
                Err(offer::unavailable("the seller cannot take x402 payments now").into())
            }
        }
    }

    async fn read_whole(&self, body: &mut Incoming, tariff: &Tariff) -> Result<Spool, Unsold> {
        let read = async {
            let mut spool = Spool::new();
            while let Some(frame) = body.frame().await {
                spool.push(&frame?.into_data().unwrap_or_default())?;
            }
            anyhow::Ok(spool)
        };
        let failure = match self
            .shared
            .halt
            .run_until_cancelled(timeout(self.upstream_timeout(Some(tariff)), read))
            .await
        {
            Some(Ok(Ok(spool))) => return Ok(spool),
            Some(Ok(Err(error))) => {
                tracing::warn!(%error, "cannot read the whole response for an x402 buyer");
                Failure::Failed
            }
            Some(Err(_)) => Failure::TimedOut,
            None => Failure::Abandoned,
        };
        Err(offer::uncharged(failure.into()).into())
    }

    /// Has the node store the authorization, and then take it to the chain. Gives no sale if the answer to
    /// the second call was lost: the node may be collecting, so the buyer is served.
    async fn collect(
        self: &Arc<Self>,
        attempt: &Attempt,
        head: &Parts,
    ) -> Result<Option<Sale>, Unsold> {
        let by_others = self.options.facilitator.is_some();
        let store = StoreAuthorization::new(attempt.authorization.clone(), attempt.hold.clone())
            .method(head.method.as_str())
            .path(head.uri.path())
            .by_others(by_others);
        let stored = with_timeout(self.shared.node.client().store_authorization(store)).await?;
        if self.shared.halt.is_cancelled() {
            return Err(offer::unavailable("the paywall is stopping").into());
        }
        if by_others {
            let (paywall, body) =
                (self.clone(), facilitator::body(&attempt.payment, &attempt.required));
            self.shared.tasks.spawn(async move { paywall.ask_facilitator_to_settle(body).await });
        }
        let left = PROXIES_WAIT.saturating_sub(attempt.began.elapsed());
        let wait =
            if self.shared.tasks.is_closed() { SHORTEST_WAIT } else { left.max(SHORTEST_WAIT) };
        let answer = self.ask_to_collect(stored.sale_id, wait).await?;
        match &answer {
            Some(sale) if sale.status == SaleStatus::Unpaid => return Err(Refusal::unpaid().into()),
            Some(_) => {}
            None => drop(self.shared.tasks.spawn(self.clone().insist(stored.sale_id))),
        }
        Ok(answer)
    }

    /// None if the node may or may not have begun.
    async fn ask_to_collect(&self, sale_id: u64, wait: Duration) -> Result<Option<Sale>, Error> {
        let (client, params) = (self.shared.node.client(), CollectAuthorization::new(sale_id));
        let asked = timeout(
            COLLECT_WITHIN,
            client.collect_authorization(params.wait_ms(wait.as_millis() as u64)),
        );
        match self.shared.halt.run_until_cancelled(asked).await {
            Some(Ok(Ok(sale))) => Ok(Some(sale)),
            Some(Ok(Err(error)))
                if error.kind().is_some_and(|kind| kind != ErrorKind::ShuttingDown) =>
            {
                Err(error)
            }
            _ => Ok(None),
        }
    }

    /// Repeats a collection whose buyer has been served, until the node has answered.
    async fn insist(self: Arc<Self>, sale_id: u64) {
        while self.shared.halt.run_until_cancelled(sleep(INSIST_EVERY)).await.is_some() {
            match self.ask_to_collect(sale_id, Duration::ZERO).await {
                Ok(Some(_)) => return,
                Err(error) if !is_away(&error) => {
                    return tracing::warn!(%error, "an x402 buyer was served, and cannot be charged");
                }
                _ => {}
            }
        }
    }

    async fn ask_facilitator_to_settle(&self, body: String) {
        let Some(facilitator) = &self.options.facilitator else { return };
        if let Err(error) = facilitator.settle(&self.shared.client, body).await {
            let error = format!("{error:#}");
            tracing::warn!(
                error,
                "the x402 facilitator may not have settled, so the node will if it is worth the gas"
            );
        }
    }
}
